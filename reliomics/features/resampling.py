"""Resampling of an image and its masks to `resampledPixelSpacing`, by pyradiomics' convention or by IBSI's."""

import math
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from reliomics.features.geometry import CroppedMask, ImageCrop, MaskRegion, VoxelBox
from reliomics.features.grouping import group_by_key
from reliomics.features.interpolation import TargetGrid, interpolate_source
from reliomics.features.settings import ImageSettings
from reliomics.features.task_pool import TaskPool


def resample_regions(
    regions: list[MaskRegion], settings: ImageSettings, has_filters: bool, pool: TaskPool
) -> list[MaskRegion]:
    """Resample regions to `settings.resampledPixelSpacing`.

    Args:
        regions: Regions of one image crop.
        settings: The `setting` section.
        has_filters: Whether filters will read the image outside the masks.
        pool: Runs the per-mask work.

    Returns:
        The regions whose masks are not empty on the new grid, in any order.

    Raises:
        InputError: If a resampled box would have more than `interpolation.MAX_RESAMPLED_VOXELS` voxels.
    """
    assert settings.resampledPixelSpacing is not None
    requested_spacing_mm = settings.resampledPixelSpacing[::-1]

    def get_target_spacing(region: MaskRegion) -> tuple[float, ...]:
        """An axis keeps its spacing if 0 is requested, and in pyradiomics also if the mask is one voxel thick."""
        axes = zip(requested_spacing_mm, region.crop.spacing_mm, region.intensity_mask.box.shape, strict=True)
        return tuple(new if new and (settings.ibsi or extent > 1) else old for new, old, extent in axes)

    resampled = []
    for group in group_by_key(regions, get_target_spacing):
        source, spacing_mm = group[0].crop, get_target_spacing(group[0])
        if np.allclose(source.spacing_mm, spacing_mm):
            resampled += group
            continue
        grid = TargetGrid.from_spacing(source, spacing_mm, settings.ibsi, pool.thread_count)
        if settings.ibsi:
            resampled += _resample_as_ibsi(group, grid, settings, has_filters, pool)
        else:
            resampled += _resample_as_pyradiomics(group, grid, settings, pool)
    return resampled


def _create_index_image(source: ImageCrop, inner: VoxelBox, outer: VoxelBox) -> sitk.Image:
    """Create an image of `outer` that has the 1-based flat index of each voxel of `inner`, and 0 elsewhere."""
    indices = np.zeros(outer.shape, np.uint32)
    indices[inner.to_slices(outer)] = np.arange(1, math.prod(inner.shape) + 1).reshape(inner.shape)
    return source.create_image(indices, outer)


def _resample_as_ibsi(
    regions: list[MaskRegion], grid: TargetGrid, settings: ImageSettings, has_filters: bool, pool: TaskPool
) -> list[MaskRegion]:
    """Round intensities that were integers; interpolate the masks linearly and threshold them at 0.5."""
    source, should_round = grid.source, settings.roundIntensities
    masks_box = VoxelBox.enclose(region.intensity_mask.box for region in regions)
    image_box = grid.box if has_filters else grid.transform_box(masks_box.expand(1), max(settings.padDistance, 1))
    values = interpolate_source(grid, image_box, settings).values
    if should_round is None:
        should_round = source.values.dtype.kind != "f" or all((plane % 1 == 0).all() for plane in source.values)
    if should_round:
        values += 0.5 + 1e-8  # rounds halves up, whatever the sign of the interpolation's rounding error
        np.floor(values, out=values)
    crop = grid.create_crop(values, image_box)

    def resample_mask(region: MaskRegion) -> MaskRegion | None:
        source_box = region.intensity_mask.box.expand(1, source.box)
        box = grid.transform_box(source_box, 1)
        indicator = source.create_image(region.intensity_mask.to_array(source_box).view(np.uint8), source_box)
        fraction = grid.resample_image(indicator, box, sitk.sitkLinear, sitk.sitkFloat64, extrapolate=True)
        mask = CroppedMask.from_array(fraction >= 0.5 - 1e-9, box.start)
        return MaskRegion(region.row, crop, crop.box, mask, mask) if mask else None

    return [region for region in pool.map(resample_mask, regions) if region]


def _resample_as_pyradiomics(
    regions: list[MaskRegion], grid: TargetGrid, settings: ImageSettings, pool: TaskPool
) -> list[MaskRegion]:
    """Resample a window around each mask, truncate it to the image's dtype, and take the nearest mask voxel.

    The windows lie on one grid, so one resampling serves all, except where rounding error decides a value: an
    intensity within 1e-9 of an integer, or a voxel midway between two of the mask's. That error depends on the window's
    origin, so such a window is resampled on its own, exactly as pyradiomics does.
    """
    source = grid.source
    windows = [grid.transform_box(region.intensity_mask.box, settings.padDistance) for region in regions]
    box = VoxelBox.enclose(windows)
    crops = _resample_windows(windows, box, grid, settings, pool)
    has_ties = any((np.abs(coordinates % 1 - 0.5) < 1e-6).any() for coordinates in grid.compute_centres(box))
    masks_box = VoxelBox.enclose(region.intensity_mask.box for region in regions)
    index_image = _create_index_image(source, masks_box, source.box if has_ties else masks_box)

    def find_nearest_indices(window: VoxelBox) -> np.ndarray:
        return grid.resample_image(index_image, window, sitk.sitkNearestNeighbor, sitk.sitkUInt32)

    shared_indices = None if has_ties else find_nearest_indices(box).astype(np.intp)

    def resample_mask(region_and_window: tuple[MaskRegion, VoxelBox]) -> MaskRegion | None:
        region, window = region_and_window
        mask_box = grid.transform_box(region.intensity_mask.box, 0)
        if shared_indices is None:
            indices = find_nearest_indices(window)[mask_box.to_slices(window)]
        else:
            indices = shared_indices[mask_box.to_slices(box)]
        lookup_table = np.append(False, region.intensity_mask.to_array(masks_box))
        mask = CroppedMask.from_array(lookup_table.take(indices), mask_box.start)
        return MaskRegion(region.row, crops[window], window, mask, mask) if mask else None

    return [region for region in pool.map(resample_mask, list(zip(regions, windows, strict=True))) if region]


def _truncate(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        values = values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


class _WindowChanges(NamedTuple):
    """The voxels of a window that differ from the shared values: their flat indices in the box, and their values."""

    window: VoxelBox
    indices: np.ndarray
    values: np.ndarray


class _Variant:
    """The resampled values of a box, with the changes of some of its windows."""

    def __init__(self, shared_values: np.ndarray, box: VoxelBox) -> None:
        self.values, self._box = shared_values.copy(), box
        self.windows: list[VoxelBox] = []
        self._is_fixed, self._is_changed = np.zeros((2, *box.shape), bool)

    def agrees_with(self, changes: _WindowChanges) -> bool:
        """Return whether a window has this variant's values wherever it overlaps one of `windows`."""
        for step in (64, 1):  # a sample rejects most variants
            indices, values = changes.indices[::step], changes.values[::step]
            is_fixed = self._is_fixed.take(indices)
            if (is_fixed & (self.values.take(indices) != values)).any():
                return False
        return np.count_nonzero(self._is_changed[changes.window.to_slices(self._box)]) == np.count_nonzero(is_fixed)

    def add_window(self, changes: _WindowChanges) -> None:
        """Fix the values of a window that agrees with this variant."""
        self.values.put(changes.indices, changes.values)
        self._is_changed.put(changes.indices, True)
        self._is_fixed[changes.window.to_slices(self._box)] = True
        self.windows.append(changes.window)


def _resample_windows(
    windows: list[VoxelBox], box: VoxelBox, grid: TargetGrid, settings: ImageSettings, pool: TaskPool
) -> dict[VoxelBox, ImageCrop]:
    """Return a crop of `box` for each window. Windows share a crop if they agree on every voxel of both."""
    windows, dtype = list(dict.fromkeys(windows)), grid.source.values.dtype
    interpolation = interpolate_source(grid, box, settings, has_windows=len(windows) > 1)
    shared_values = _truncate(interpolation.values, dtype)
    if len(windows) == 1:
        return {box: grid.create_crop(shared_values, box)}
    is_near_integer = np.abs(interpolation.values - np.rint(interpolation.values)) < 1e-9
    for axis, centres in enumerate(grid.compute_centres(box)):  # values beyond the end of the image are exactly zero
        is_near_integer.swapaxes(0, axis)[centres > grid.source.box.shape[axis] - 0.5 + 1e-6] = False
    if not is_near_integer.any():
        return dict.fromkeys(windows, grid.create_crop(shared_values, box))
    voxels, flat_indices = np.argwhere(is_near_integer).astype(np.int32, order="C"), np.flatnonzero(is_near_integer)

    def find_changes(window: VoxelBox) -> _WindowChanges:
        rows, values = interpolation.resample_window(window, voxels)
        indices, values = flat_indices[rows], _truncate(values, dtype)
        is_changed = values != shared_values.take(indices)
        return _WindowChanges(window, indices[is_changed], values[is_changed])

    variants: list[_Variant] = []
    for changes in sorted(pool.map(find_changes, windows), key=lambda changes: changes.indices.size):
        variant = next((variant for variant in variants if variant.agrees_with(changes)), None)
        if variant is None:
            variants.append(variant := _Variant(shared_values, box))
        variant.add_window(changes)
    crops: dict[VoxelBox, ImageCrop] = {}
    while variants:
        variant = variants.pop()
        crops |= dict.fromkeys(variant.windows, grid.create_crop(variant.values, box))
    return crops
