"""Alignment of a mask with an image volume, and the validation that all formats share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.geometry import RoiMask, SpatialRegion, VoxelGrid, describe_extent, orient_to_lps
from reliomics.imaging.lesion import SourceFrame


@dataclass(frozen=True, eq=False)
class Volume:
    """Real-world values on a grid, in the axis order of the source file.

    Attributes:
        values: Array of shape (z, y, x).
        grid: The grid of `values`.
        padding: For each slice, a boolean mask of the pixels outside the field of view, or None if there are none.
        headers: The source DICOM instances, without pixel data. Empty for a volume file.
        thickness_mm: The SliceThickness, if present.
        keep_stored_precision: Whether the file's pixel type and unrounded spacing are preserved.
        source_frames: The DICOM frame of each slice. Empty for a volume file.
        erased_slices: The indices of the slices whose stored values a RescaleSlope of 0 has erased.
        intensity_unit: See `Lesion`.
        is_quantitative: See `Lesion`.
        is_lossy_compressed: See `Lesion`.
    """

    values: np.ndarray
    grid: VoxelGrid
    padding: list[np.ndarray | None]
    headers: tuple[Dataset, ...] = ()
    thickness_mm: float | None = None
    keep_stored_precision: bool = False
    source_frames: tuple[SourceFrame, ...] = ()
    erased_slices: tuple[int, ...] = ()
    intensity_unit: str = ""
    is_quantitative: bool = False
    is_lossy_compressed: bool = False

    @cached_property
    def image(self) -> sitk.Image:
        """The volume in LPS orientation."""
        return orient_to_lps(self.grid.make_image(self.values), self.keep_stored_precision)


@dataclass(frozen=True, eq=False)
class MaskedVolume:
    """A volume, and a mask on the grid of `volume.image`."""

    volume: Volume
    mask: sitk.Image
    cut_by_field_of_view: bool

    def get_lesion_fields(self) -> dict[str, Any]:
        """Return the fields of `Lesion` that depend only on the voxels and on their headers."""
        volume = self.volume
        slice_spacing_mm = float(volume.grid.spacing_mm[2]) if volume.headers else max(volume.image.GetSpacing())
        return {
            "image": volume.image,
            "mask": self.mask,
            "cut_by_field_of_view": self.cut_by_field_of_view,
            "slice_thickness_mm": volume.thickness_mm or slice_spacing_mm,
            "intensity_unit": volume.intensity_unit,
            "is_quantitative": volume.is_quantitative,
            "is_lossy_compressed": volume.is_lossy_compressed,
            "file_orientation": "LPS" if volume.headers else volume.grid.orientation,
        }


def make_outside_image_error(region: SpatialRegion, grid: VoxelGrid) -> InputError:
    """Create the error for a `region` that does not intersect `grid`, with both extents."""
    return InputError(
        f"the outline lies outside the image: it spans {describe_extent(region.points)}, "
        f"and the image {describe_extent(grid.compute_corners())}"
    )


def rasterise_regions(regions: list[SpatialRegion], grid: VoxelGrid) -> RoiMask:
    """Rasterise an outline onto `grid`.

    Args:
        regions: The outline as read from each duplicate of its file.
        grid: The image's grid.

    Returns:
        A non-empty mask.

    Raises:
        InputError: If the duplicates differ, or the outline contains no voxel centre of `grid`.
    """
    start, stop = grid.compute_bounding_box(regions[0].points)
    if (start == stop).any():
        raise make_outside_image_error(regions[0], grid)
    mask, *duplicates = (region.rasterise(grid) for region in regions)
    if not all(mask.equals(duplicate) for duplicate in duplicates):
        raise InputError("two files with the same SOPInstanceUID contain different outlines: remove the wrong one")
    if mask.is_empty:
        if regions[0].extends_beyond(grid):
            raise make_outside_image_error(regions[0], grid)
        raise InputError("the mask is empty: the outline is too small to contain a voxel centre")
    return mask


def compute_slab_bounds(mask: RoiMask, grid: VoxelGrid, margin_mm: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop (i, j, k) of the whole slices within `margin_mm` of `mask`, or of all if it is None."""
    start, stop = np.zeros(3, int), grid.size.copy()
    if margin_mm is not None:
        margin_slices = int(np.ceil(margin_mm / grid.spacing_mm[2] - 1e-6))
        start[2], stop[2] = max(mask.start[2] - margin_slices, 0), min(mask.stop[2] + margin_slices, stop[2])
    return start, stop


def align_mask(
    region: SpatialRegion, cropped: RoiMask, full_grid: VoxelGrid, slab: Volume, slab_start: np.ndarray
) -> MaskedVolume:
    """Expand a rasterised outline to the size of a slab, and remove its padding pixels.

    Args:
        region: The outline.
        cropped: The outline rasterised on `full_grid`.
        full_grid: The grid of the entire image.
        slab: The loaded slices, which contain `cropped`.
        slab_start: The (i, j, k) index of the slab's first voxel in `full_grid`.

    Raises:
        InputError: If the outline spans an erased slice, or fewer than `limits.MIN_MASK_VOXELS` voxels remain.
    """
    slice_indices = range(cropped.start[2] - slab_start[2], cropped.stop[2] - slab_start[2])
    if any(index in slice_indices for index in slab.erased_slices):
        raise InputError("a slice within the outline has RescaleSlope 0, which erases its stored values")
    mask = np.zeros(slab.values.shape, bool)
    cropped.paste_into(mask, slab_start)
    # Every mask spans the single slice of a 2D image.
    touches_boundary = bool((((cropped.start == 0) | (cropped.stop == full_grid.size)) & (full_grid.size > 1)).any())
    is_cut = touches_boundary or region.extends_beyond(full_grid)
    for index in slice_indices:
        if (padding := slab.padding[index]) is not None:
            is_cut = is_cut or _touches_padding(mask[index], padding)
            mask[index] &= ~padding
    voxel_count = int(np.count_nonzero(mask))
    if voxel_count == 0:
        raise InputError("the outline lies outside the field of view, where the image contains only padding")
    if voxel_count < limits.MIN_MASK_VOXELS:
        raise InputError(
            f"the mask is too small to measure: {voxel_count} voxel{'s' * (voxel_count > 1)}, "
            f"expected at least {limits.MIN_MASK_VOXELS}"
        )
    return MaskedVolume(slab, orient_to_lps(slab.grid.make_image(mask), slab.keep_stored_precision), is_cut)


def _touches_padding(mask: np.ndarray, padding: np.ndarray) -> bool:
    """Return whether two 2D masks overlap or are 4-adjacent."""
    pairs = [(mask, padding), (mask[1:], padding[:-1]), (mask[:-1], padding[1:])]
    pairs += [(mask[:, 1:], padding[:, :-1]), (mask[:, :-1], padding[:, 1:])]
    return any((first & second).any() for first, second in pairs)
