"""Decide where a mask file lies on an image, where their headers are incomplete or contradict themselves."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from reliomics.core.errors import InputError
from reliomics.imaging.geometry import VoxelGrid, describe_extent

_ALIGNMENT_TOLERANCE_VOXELS = 0.25


def resolve_mask_grid(
    mask_grids: Sequence[VoxelGrid], image_grids: Sequence[VoxelGrid], geometry_tolerance: float = 0
) -> VoxelGrid:
    """Return the mask's grid in the coordinates of `image_grids[0]`.

    Args:
        mask_grids: `VolumeFile.grids` of the mask.
        image_grids: `VolumeFile.grids` of the image, or the one grid of a DICOM series.
        geometry_tolerance: pyradiomics' geometryTolerance: a mask of the image's size whose header differs by no
            more than this is on the image's grid.

    Raises:
        InputError: If the mask was saved without its position, or a file has two grids and the other file does not
            show which one applies.
    """
    mask_grid, image_grid = mask_grids[0], image_grids[0]
    if geometry_tolerance and _is_within_tolerance(mask_grid, image_grid, geometry_tolerance):
        return image_grid
    if len(mask_grids) == len(image_grids) == 1:
        if _is_geometry_missing(mask_grid, image_grid):
            raise InputError(
                "the mask has the image's size but not its origin, spacing and direction: "
                f"it spans {describe_extent(mask_grid.compute_corners())}, "
                f"and the image {describe_extent(image_grid.compute_corners())}; copy the image's header to the mask"
            )
        return mask_grid
    mappings = {mapping for pair in product(mask_grids, image_grids) if (mapping := _find_index_mapping(*pair))}
    # A mask that fills the image's grid under one pair of transforms was drawn on it.
    mappings = {mapping for mapping in mappings if _covers_grid(mapping, mask_grid, image_grid)} or mappings
    if len(mappings) != 1:
        raise InputError(
            f"the qform and the sform of the {'image' if len(image_grids) > 1 else 'mask'} disagree, and the other "
            "file's grid does not show which applies: save both files with one transform"
        )
    matrix = np.reshape(mappings.pop(), (3, 4))
    return VoxelGrid(
        image_grid.origin + image_grid.axes @ matrix[:, 3], image_grid.axes @ matrix[:, :3], mask_grid.size
    )


def _find_index_mapping(mask: VoxelGrid, image: VoxelGrid) -> tuple[int, ...] | None:
    """Return the flattened 3 x 4 affine from mask to image indices if the mask's voxels are voxels of the image."""
    matrix = np.column_stack([np.linalg.solve(image.axes, mask.axes), image.points_to_indices(mask.origin)])
    rounded = np.rint(matrix)
    max_error_voxels = np.abs(matrix - rounded) @ [*(mask.size - 1), 1]
    is_permutation = (np.abs(rounded[:, :3]).sum(axis=0) == 1).all() and (np.abs(matrix - rounded)[:, :3] < 0.01).all()
    is_aligned = is_permutation and (max_error_voxels < _ALIGNMENT_TOLERANCE_VOXELS).all()
    return tuple(rounded.astype(int).ravel().tolist()) if is_aligned else None


def _covers_grid(mapping: tuple[int, ...], mask: VoxelGrid, image: VoxelGrid) -> bool:
    first, last = np.array([[0, 0, 0, 1], [*(mask.size - 1), 1]]) @ np.reshape(mapping, (3, 4)).T
    return not np.minimum(first, last).any() and np.array_equal(np.maximum(first, last), image.size - 1)


def _is_within_tolerance(mask: VoxelGrid, image: VoxelGrid, tolerance: float) -> bool:
    """Compare as ITK does: the tolerance of the origin and the spacing is relative to the first axis' spacing."""
    differences_mm = np.abs([mask.origin - image.origin, mask.spacing_mm - image.spacing_mm])
    difference = max(differences_mm.max() / image.spacing_mm[0], np.abs(mask.direction - image.direction).max())
    return np.array_equal(mask.size, image.size) and difference <= tolerance


def _is_geometry_missing(mask: VoxelGrid, image: VoxelGrid) -> bool:
    """Detect a mask saved without the image's header. It may still overlap the image, at the wrong voxels."""
    if sorted(mask.size) != sorted(image.size):
        return False
    if image.contains_points(mask.compute_corners(0)) and mask.contains_points(image.compute_corners(0)):
        return False
    is_translated = np.allclose(mask.axes, image.axes, atol=1e-3) and mask.origin.any() and image.origin.any()
    return not is_translated
