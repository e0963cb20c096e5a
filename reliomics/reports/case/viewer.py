"""The data of the three-plane viewer: the image around a lesion, and its outlines, on one grid of bounded size."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib

from reliomics.imaging.dicom.frames import read_frames
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_bounding_box, crop_image, make_image_like
from reliomics.imaging.units import format_unit
from reliomics.pipeline.assessment_types import SampledAssessment
from reliomics.pipeline.windows import DisplayWindow, list_display_windows
from reliomics.reports.probability_map import compute_probability_map

MAX_PAGE_VOXELS = 1_500_000
"""Shared by the lesions of one page. The page holds about two bytes for each."""
MIN_LESION_VOXELS = 60_000
MAX_SAMPLED_OUTLINES = 15
"""The bits of a 16-bit word that remain beside the given outline."""
MARGIN_MM = 24.0
_INTENSITY_LEVELS = 4095


@dataclass(frozen=True)
class ViewerVolume:
    """What the viewer and the montage show. Every array has the shape (z, y, x), in LPS orientation.

    Attributes:
        voxels: The unprocessed image.
        outline_bits: Bit 0 is the given outline, and bit k is sampled outline k.
        probabilities: The fraction of all outlines that contain each voxel, scaled to 255.
        spacing_mm: The voxel size along (z, y, x).
        sampled_count: The number of sampled outlines in `outline_bits`.
        slice_labels: For each axis, the label of each slice.
        windows: The window presets, the default first.
        unit: The display name of the intensity unit.
        is_subsampled: Whether voxels of the image were omitted to limit the size.
    """

    voxels: np.ndarray
    outline_bits: np.ndarray
    probabilities: np.ndarray
    spacing_mm: tuple[float, ...]
    sampled_count: int
    slice_labels: list[list[str]]
    windows: list[DisplayWindow]
    unit: str
    is_subsampled: bool

    @classmethod
    def from_assessment(
        cls, assessment: SampledAssessment, lesion_count: int = 1, windows: list[DisplayWindow] | None = None
    ) -> Self:
        """Resample a measured lesion to the grid of its image.

        Args:
            assessment: The lesion.
            lesion_count: The number of viewers on the page.
            windows: The result of `list_display_windows`, if the caller has it.
        """
        lesion, draws = assessment.lesion, assessment.draws
        crop = crop_image(lesion.image, compute_bounding_box(lesion.mask, MARGIN_MM))
        image = _subsample_image(crop, max(MAX_PAGE_VOXELS // lesion_count, MIN_LESION_VOXELS))

        def resample(source: sitk.Image, interpolator: int) -> np.ndarray:
            return sitk.GetArrayFromImage(sitk.Resample(source, image, sitk.Transform(), interpolator))

        probability_map = compute_probability_map(assessment)
        sampled_masks = draws.masks[:MAX_SAMPLED_OUTLINES]
        sampled_bits = np.zeros(sampled_masks.shape[1:], np.uint16)
        for bit, mask in enumerate(sampled_masks, 1):
            sampled_bits |= mask * np.uint16(1 << bit)
        outline_bits = resample(make_image_like(sampled_bits, probability_map), sitk.sitkNearestNeighbor)
        return cls(
            voxels=sitk.GetArrayFromImage(image),
            outline_bits=outline_bits | (resample(lesion.mask, sitk.sitkNearestNeighbor) != 0),
            probabilities=np.around(255 * resample(probability_map, sitk.sitkLinear)).astype(np.uint8),
            spacing_mm=image.GetSpacing()[::-1],
            sampled_count=len(sampled_masks),
            slice_labels=_label_slices(lesion, image),
            windows=windows or list_display_windows(lesion, assessment.settings.anatomy),
            unit=format_unit(lesion.intensity_unit),
            is_subsampled=image.GetSize() != crop.GetSize(),
        )

    @property
    def given_mask(self) -> np.ndarray:
        """The given outline."""
        return (self.outline_bits & 1).astype(bool)

    def encode_metadata(self) -> str:
        """Return the JSON that viewer.js needs to interpret `encode_voxels`."""
        offset, scale = self._compute_quantisation()
        return json.dumps(
            {
                "shape": self.voxels.shape,
                "spacing": self.spacing_mm,
                "start": self._find_start_position(),
                "offset": offset,
                "scale": scale,
                "sampledCount": self.sampled_count,
                "labels": self.slice_labels,
                "windows": self.windows,
                "unit": self.unit,
            }
        )

    def encode_voxels(self) -> bytes:
        """Return five byte planes, deflated: the intensity and `outline_bits`, low byte first, and `probabilities`."""
        offset, scale = self._compute_quantisation()
        levels = np.around((self.voxels - offset) / scale).astype(np.uint16)
        planes = [levels & 255, levels >> 8, self.outline_bits & 255, self.outline_bits >> 8, self.probabilities]
        return isal_zlib.compress(np.array(planes, np.uint8).tobytes())

    def _compute_quantisation(self) -> tuple[float, float]:
        """Return an offset and a scale. Integers, such as HU, are kept exactly if they fit 16 bits."""
        low, span = float(self.voxels.min()), float(self.voxels.max()) - float(self.voxels.min())
        is_exact = span < 2**16 and np.array_equal(self.voxels, np.around(self.voxels))
        return low, 1.0 if is_exact or not span else span / _INTENSITY_LEVELS

    def _find_start_position(self) -> list[int]:
        """Return the voxel of the given outline's largest slice that is nearest to that slice's centroid."""
        z = int(self.given_mask.sum(axis=(1, 2)).argmax())
        indices = np.argwhere(self.given_mask[z])
        if not len(indices):  # subsampling can omit a very thin outline
            return [size // 2 for size in self.voxels.shape]
        return [z, *indices[np.linalg.norm(indices - indices.mean(axis=0), axis=1).argmin()].tolist()]


def _subsample_image(image: sitk.Image, max_voxel_count: int) -> sitk.Image:
    """Keep every n-th voxel, along the axes with the finest spacing first."""
    strides = np.ones(3, int)
    while np.prod(np.ceil(np.divide(image.GetSize(), strides))) > max_voxel_count:
        spacings = np.where(strides < image.GetSize(), strides * image.GetSpacing(), np.inf)
        strides[np.isclose(spacings, spacings.min())] += 1
    return image[tuple(slice(None, None, stride) for stride in strides.tolist())]


def _label_slices(lesion: Lesion, image: sitk.Image) -> list[list[str]]:
    """Label each slice with its patient coordinate and, in the acquired plane, with its number in the series."""
    directions = np.reshape(image.GetDirection(), (3, 3)).T[::-1]
    origins_mm, spacings_mm = directions @ image.GetOrigin(), image.GetSpacing()[::-1]
    labels = [
        [f"{origin + index * spacing:.1f} mm" for index in range(size)]
        for origin, spacing, size in zip(origins_mm, spacings_mm, image.GetSize()[::-1], strict=True)
    ]
    names: dict[tuple[int, int], str] = {}
    for header in lesion.dicom.images if lesion.dicom else ():
        frames = read_frames(Path(), header)
        axis = int(np.abs(directions @ np.cross(frames[0].layout[:3], frames[0].layout[3:6])).argmax())
        for frame in frames:
            index = (directions[axis] @ frame.position - origins_mm[axis]) / spacings_mm[axis]
            number = frame.index + 1 if len(frames) > 1 else header.get("InstanceNumber")
            if abs(index - round(index)) < 0.1 and 0 <= round(index) < len(labels[axis]) and number not in (None, ""):
                names.setdefault((axis, round(index)), f"{'Frame' if len(frames) > 1 else 'Image'} {number}")
    for (axis, index), name in names.items():
        labels[axis][index] = f"{name}, {labels[axis][index]}"
    return labels
