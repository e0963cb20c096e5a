"""Subregions of an outline: a peritumoral ring around it, or an intensity habitat inside it."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Self

import numpy as np
import pandas as pd
import SimpleITK as sitk
from pydantic import Field, model_validator

from reliomics.core.settings import Settings
from reliomics.features.catalog import select_band_features
from reliomics.features.kernels import LANE_COUNT
from reliomics.imaging.masks import compute_array_bounding_box, count_voxels
from reliomics.preprocessing.resampling import Resample
from reliomics.preprocessing.steps import Clip, PreprocessingStep

MAX_RING_MM = 30.0
MAX_SLAB_RING_MM = 12.0
"""The widest ring that fits in the default slab of slices that is loaded around an outline."""
MIN_VOXELS = 8
FRACTION_FEATURE_NAME = "original_region_Fraction"
"""The fraction of the outline, or of its ring, that is in a habitat. It is 0, not NaN, for an empty habitat."""

VoxelIndex = tuple[int, int, int]
FeatureExtractor = Callable[[np.ndarray, VoxelIndex, list[str]], pd.DataFrame]
"""Maps masks, the (z, y, x) index of their first voxel, and feature names to a table with a row for each mask."""
_Distance = Annotated[float, Field(ge=0, le=MAX_RING_MM)]
_Percentile = Annotated[float, Field(ge=0, le=100)]


class Subregion(Settings):
    """The outline or a ring around it, optionally restricted to an intensity range, which makes it a habitat.

    Attributes:
        ring_mm: Selects the voxels whose distance from the outline's nearest voxel is in (from, to].
        intensity: Selects the preprocessed intensities in [from, to). None leaves an end open.
        percentile: The same, with the limits as percentiles of each outline's (or ring's) own voxels.
    """

    ring_mm: tuple[_Distance, _Distance] | None = None
    intensity: tuple[float | None, float | None] | None = None
    percentile: tuple[_Percentile, _Percentile] | None = None

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        if self.intensity and self.percentile:
            raise ValueError("intensity and percentile are mutually exclusive")
        if not (self.ring_mm or self.is_habitat) or self.intensity == (None, None):
            raise ValueError("a subregion requires ring_mm, intensity or percentile, each as [from, to]")
        for key, limits in self:
            if limits and None not in limits and limits[0] >= limits[1]:
                raise ValueError(f"{key} must be [from, to] with from < to, got [{limits[0]:g}, {limits[1]:g}]")
        return self

    @property
    def is_habitat(self) -> bool:
        """Whether the subregion is restricted by intensity."""
        return bool(self.intensity or self.percentile)

    def select_voxels(self, values: np.ndarray) -> np.ndarray:
        """Return which of the intensities `values` of one outline or ring are in the range."""
        low, high = self.intensity or (None, None)
        if self.percentile and values.size:
            low, high = np.percentile(values, self.percentile)
            high = None if self.percentile[1] == 100 else high
        return (values >= (-np.inf if low is None else low)) & (values < (np.inf if high is None else high))


Subregions = Mapping[str, Subregion]


def get_max_ring_distance_mm(subregions: Subregions) -> float:
    """Return how far the widest ring extends beyond the outline, or 0 if there is no ring."""
    return max((subregion.ring_mm[1] for subregion in subregions.values() if subregion.ring_mm), default=0)


def check_subregions(subregions: Subregions, steps: Sequence[PreprocessingStep]) -> None:
    """Check subregions against the naming rule and the preprocessing steps.

    Raises:
        ValueError: If a name cannot prefix a feature name, or an intensity limit is outside the range of a `Clip`.
    """
    if invalid_names := [name for name in subregions if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,15}", name)]:
        raise ValueError(
            f"subregions: a name must be a letter followed by up to 15 letters, digits and hyphens, "
            f"got {invalid_names[0]!r}"
        )
    scale_preserving_steps = itertools.takewhile(lambda step: isinstance(step, Clip | Resample), reversed(steps))
    for step, (name, subregion) in itertools.product(scale_preserving_steps, subregions.items()):
        for limit in subregion.intensity or ():
            if isinstance(step, Clip) and limit is not None and not step.low < limit <= step.high:
                raise ValueError(
                    f"subregions.{name}: the image is clipped to {step.low:g}..{step.high:g}, so intensities on either "
                    f"side of {limit:g} are indistinguishable; widen the clip, or use null for an open end"
                )


def split_subregion_name(feature_name: str) -> tuple[str, str]:
    """Split a name such as `ring.original_glcm_Contrast` into the subregion ("" for the outline) and the feature."""
    subregion_name, _, base_name = feature_name.rpartition(".")
    return subregion_name, base_name


def list_subregion_feature_names(subregions: Subregions, feature_names: Sequence[str]) -> list[str]:
    """Return the columns that the subregions add to `feature_names`, the features of the outline itself.

    The per-region families are omitted: a ring's shape repeats the outline's, and a habitat is disconnected.
    """
    return [
        f"{name}.{feature}"
        for name, subregion in subregions.items()
        for feature in [FRACTION_FEATURE_NAME] * subregion.is_habitat + select_band_features(feature_names)
    ]


def measure_subregions(
    subregions: Subregions,
    image: sitk.Image,
    masks: np.ndarray,
    start: VoxelIndex,
    feature_names: Sequence[str],
    extract: FeatureExtractor,
    *,
    planar: bool,
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Compute the features of every subregion of every mask.

    Args:
        subregions: The subregions by name.
        image: The preprocessed image.
        masks: Non-empty boolean masks of shape (mask_count, z, y, x): the given outline, then the sampled ones.
        start: The index in the image of the masks' first voxel.
        feature_names: The features of the outline itself.
        extract: Computes the features of a subregion's masks.
        planar: Keep rings within the slice. That is always so in an image of one slice.

    Returns:
        A row for each mask with the columns of `list_subregion_feature_names`, and a note on each cause of NaN in it.
    """
    intensities, band_feature_names = sitk.GetArrayViewFromImage(image), select_band_features(feature_names)
    spacing_mm = np.array(image.GetSpacing()[::-1])
    if planar or len(intensities) == 1:
        spacing_mm[0] = 2 * MAX_RING_MM  # no ring reaches the next slice

    def measure_batch(subregion: Subregion, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the features, and for each mask whether its subregion is truncated, and whether it is too small."""
        batch, batch_start = _crop_to_bounding_box(batch, start)
        is_truncated = np.zeros(len(batch), bool)
        if subregion.ring_mm:
            batch, batch_start, is_truncated = _compute_rings(
                batch, batch_start, subregion.ring_mm, spacing_mm, intensities.shape
            )
        total_counts = count_voxels(batch)
        if subregion.is_habitat:
            values = intensities[tuple(map(slice, batch_start, np.add(batch_start, batch.shape[1:])))]
            for mask in batch:
                mask[mask] = subregion.select_voxels(values[mask])
        voxel_counts = count_voxels(batch)
        is_too_small = (voxel_counts < MIN_VOXELS) & ~is_truncated
        batch[is_too_small | is_truncated] = False
        features = extract(batch, batch_start, band_feature_names) if band_feature_names else np.empty((len(batch), 0))
        fraction = voxel_counts / np.where(is_truncated | (total_counts == 0), np.nan, total_counts)
        return np.column_stack([fraction, features] if subregion.is_habitat else [features]), is_truncated, is_too_small

    tables, notes = [], []
    for name, subregion in subregions.items():
        batches = (masks[first : first + LANE_COUNT] for first in range(0, len(masks), LANE_COUNT))
        results = [measure_batch(subregion, batch) for batch in batches]
        table, is_truncated, is_too_small = map(np.concatenate, zip(*results, strict=True))
        tables.append(table)
        causes = {"reaches past the edge of the image": is_truncated, f"has under {MIN_VOXELS} voxels": is_too_small}
        notes += [
            f"The region {name} {cause} with {_describe_outlines(is_affected)}, and has no features there."
            for cause, is_affected in causes.items()
            if is_affected.any()
        ]
    columns = list_subregion_feature_names(subregions, feature_names)
    return pd.DataFrame(np.hstack(tables), columns=columns), tuple(notes)


def _describe_outlines(is_affected: np.ndarray) -> str:
    parts = ["the given outline"] if is_affected[0] else []
    if draw_count := np.count_nonzero(is_affected[1:]):
        parts.append(f"{draw_count} of {len(is_affected) - 1} draws")
    return " and ".join(parts)


def _crop_to_bounding_box(masks: np.ndarray, start: VoxelIndex) -> tuple[np.ndarray, VoxelIndex]:
    """Return a copy of the masks cropped to their common bounding box, and the index of its first voxel."""
    z, y, x = compute_array_bounding_box(masks.max(axis=0))
    return masks[:, z, y, x].copy(), (start[0] + z.start, start[1] + y.start, start[2] + x.start)


def _compute_rings(
    masks: np.ndarray,
    start: VoxelIndex,
    ring_mm: tuple[float, float],
    spacing_mm: np.ndarray,
    image_shape: tuple[int, ...],
) -> tuple[np.ndarray, VoxelIndex, np.ndarray]:
    """Return the rings cropped to the image, the index of their first voxel, and which of them that truncates."""
    padding = _convert_to_voxels(ring_mm[1], spacing_mm)
    packed = np.zeros((-(-len(masks) // 8), *masks.shape[1:]), np.uint8)  # eight masks to a byte
    for row, mask in enumerate(masks):
        packed[row // 8] |= mask * np.uint8(1 << row % 8)
    bits = _dilate(packed, ring_mm[1], spacing_mm, padding) & ~_dilate(packed, ring_mm[0], spacing_mm, padding)
    crop_start = np.maximum(padding - start, 0)
    image_slices = (slice(None), *map(slice, crop_start, np.add(image_shape, padding) - start))
    rings = np.array([bits[image_slices][row // 8] & np.uint8(1 << row % 8) for row in range(len(masks))], bool)
    bits[image_slices] = 0
    is_truncated = np.unpackbits(np.bitwise_or.reduce(bits, axis=(1, 2, 3)), count=len(masks), bitorder="little")
    z, y, x = (crop_start - padding + start).tolist()
    return rings, (z, y, x), is_truncated.astype(bool)


def _dilate(bits: np.ndarray, radius_mm: float, spacing_mm: np.ndarray, padding: np.ndarray) -> np.ndarray:
    """Dilate by a ball, into a box that is larger by `padding` on every side.

    The ball is decomposed into rows along x, and the dilation by each row width is computed once.
    """
    depth, height, width = bits.shape[1:]
    dilated = np.zeros((len(bits), *(bits.shape[1:] + 2 * padding)), np.uint8)
    offsets = np.mgrid[-padding[0] : padding[0] + 1, -padding[1] : padding[1] + 1].reshape(2, -1).T
    remaining_mm2 = (radius_mm + 1e-6) ** 2 - np.square(offsets * spacing_mm[:2]).sum(axis=1)
    offsets, half_widths = offsets[remaining_mm2 >= 0], np.sqrt(remaining_mm2[remaining_mm2 >= 0]) // spacing_mm[2]
    dilated_rows = np.zeros((*bits.shape[:3], dilated.shape[3]), np.uint8)
    for half_width in range(int(min(half_widths.max(), padding[2])) + 1):
        for x in (padding[2] - half_width, padding[2] + half_width):
            dilated_rows[..., x : x + width] |= bits
        for z, y in offsets[half_widths == half_width] + padding[:2]:
            dilated[:, z : z + depth, y : y + height] |= dilated_rows
    return dilated


def _convert_to_voxels(distance_mm: float, spacing_mm: np.ndarray) -> np.ndarray:
    return ((distance_mm + 1e-6) // spacing_mm).astype(int)
