"""A lesion with several readers' outlines, and the split of patients into training, validation and test."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_bounding_box, resample_mask
from reliomics.preprocessing.steps import PreprocessingStep
from reliomics.sampling.window import compute_diameter_mm

SPLITS = ("train", "validation", "test")
CROP_MARGIN_MM = 25.0


@dataclass(frozen=True)
class MultiReaderLesion:
    """A cropped volume or a single slice, with each reader's outline."""

    image: np.ndarray
    """Intensities, of shape (z, y, x)."""
    masks: np.ndarray
    """Booleans of shape (readers, z, y, x). An empty mask is a reader who read the image and outlined nothing."""
    spacing_mm: tuple[float, ...]
    """The voxel size along (z, y, x)."""
    patient_id: str
    split: str
    has_units: bool = True
    """False if each slice was rescaled independently, which makes intensity features meaningless."""
    preprocessed_image: np.ndarray | None = None
    """The image from which features are computed, if it differs from `image`, the samplers' input."""
    has_image: bool = True
    """False if the data have only masks. `image` is then all zeros."""

    @classmethod
    def from_masks(cls, masks: np.ndarray, spacing_mm: tuple[float, ...], patient_id: str, split: str) -> Self:
        """Build a lesion without an image."""
        image = np.zeros(masks.shape[1:], np.uint8)
        return cls(image, masks, spacing_mm, patient_id, split, has_units=False, has_image=False)

    @classmethod
    def from_images(cls, image: sitk.Image, masks: Sequence[sitk.Image], patient_id: str, split: str) -> Self:
        """Crop `image` and `masks`, which share a grid, to the union of the masks plus `CROP_MARGIN_MM`."""
        box = compute_bounding_box(sitk.NaryMaximum(list(masks)), CROP_MARGIN_MM)
        voxels, *mask_arrays = (sitk.GetArrayViewFromImage(volume)[box].copy() for volume in (image, *masks))
        return cls(voxels, np.stack(mask_arrays) > 0, image.GetSpacing()[::-1], patient_id, split)

    @property
    def nonempty_masks(self) -> np.ndarray:
        """The masks of the readers who outlined the lesion."""
        return self.masks[self.masks.any(axis=(1, 2, 3))]

    @property
    def diameter_mm(self) -> float:
        """The mean diameter over `nonempty_masks`."""
        return float(np.mean([compute_diameter_mm(mask, self.spacing_mm) for mask in self.nonempty_masks]))

    def to_image(self, voxels: np.ndarray) -> sitk.Image:
        """Convert (z, y, x) intensities or booleans to an image with the lesion's spacing."""
        image = sitk.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels)
        image.SetSpacing(self.spacing_mm[::-1])
        return image

    def preprocess(self, steps: Sequence[PreprocessingStep]) -> Self:
        """Apply `steps` with the first reader's mask, which determines the output grid.

        Returns:
            A lesion on that grid. Its `image` is only resampled, and its `preprocessed_image` is the steps' output.
        """
        masks = [self.to_image(mask) for mask in self.nonempty_masks]
        preprocessed, first_mask = self.to_image(self.image), masks[0]
        for step in steps:
            preprocessed, first_mask = step.apply(preprocessed, first_mask)
        masks = [resample_mask(mask, preprocessed) for mask in masks]
        resampled = sitk.Resample(
            self.to_image(self.image), preprocessed, sitk.Transform(), sitk.sitkLinear, 0, sitk.sitkFloat32
        )
        return replace(
            self.from_images(resampled, masks, self.patient_id, self.split),
            preprocessed_image=self.from_images(preprocessed, masks, self.patient_id, self.split).image,
        )

    def extract_largest_slice(self) -> Self | None:
        """Extract the slice with the largest total outlined area among those with at least two readers, if any."""
        areas = self.masks.sum(axis=(2, 3))
        total_areas = areas.sum(axis=0) * (np.count_nonzero(areas, axis=0) > 1)
        z = total_areas.argmax()
        if not total_areas[z]:
            return None
        preprocessed = None if self.preprocessed_image is None else self.preprocessed_image[z, None]
        return replace(self, image=self.image[z, None], masks=self.masks[:, z, None], preprocessed_image=preprocessed)


def extract_largest_slices(lesions: Sequence[MultiReaderLesion]) -> list[MultiReaderLesion]:
    """Extract each lesion's largest slice, and skip the lesions that have no slice with two readers."""
    return [largest for lesion in lesions if (largest := lesion.extract_largest_slice())]


def assign_split(patient_id: str) -> str:
    """Assign 70% of patients to train, 15% to validation and 15% to test, by a hash of the ID alone."""
    percentile = int.from_bytes(hashlib.sha256(patient_id.encode()).digest()) % 100
    return SPLITS[(percentile >= 70) + (percentile >= 85)]


def require_images(lesions: Sequence[MultiReaderLesion], kind: str, option: str) -> None:
    """Raise `InputError` if the sampler `kind` needs images that `lesions` lack. `option` selects the sampler."""
    if kind != "geometric" and not all(lesion.has_image for lesion in lesions):
        raise InputError(f"the data have masks but no images, which the sampler {kind!r} needs: use {option} geometric")
