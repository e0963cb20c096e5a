"""The native engine: groups the masks into batches that can share work, and schedules those on a thread pool."""

import logging
import math
import operator
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from reliomics.features.bands import compute_band_features
from reliomics.features.batches import MAX_STACK_VOXELS, MaskedBand, PackedMasks
from reliomics.features.catalog import FAMILIES
from reliomics.features.columns import ColumnLayout, Selection, select_calculators
from reliomics.features.families.base import RegionBatch, RegionCalculator
from reliomics.features.filters import FILTERS
from reliomics.features.filters.base import FilterInput, ImageFilter
from reliomics.features.geometry import CroppedMask, GridIndex, MaskRegion, VoxelBox
from reliomics.features.grouping import group_by_key, split_by_load, split_into_batches
from reliomics.features.kernels import LANE_COUNT
from reliomics.features.neighbourhoods import TextureGrid
from reliomics.features.preparation import prepare_regions
from reliomics.features.settings import FeatureSettings, ImageSettings
from reliomics.features.task_pool import Task, TaskPool

logger = logging.getLogger(__name__)

MIN_PARALLEL_VOXEL_PAIRS = 50_000
"""A smaller job takes a few milliseconds, mostly in Python, and a second thread would only slow it down."""
MIN_INFORMATIVE_LEVELS = 4
"""A warning is logged if no mask has this many gray levels in any band."""


def compute_feature_table(
    image: sitk.Image,
    masks: np.ndarray,
    start: GridIndex,
    settings: FeatureSettings,
    layout: ColumnLayout,
    thread_count: int,
) -> np.ndarray:
    """Compute features with the compiled kernels.

    Args:
        image: A 3D scalar image.
        masks: Booleans of shape (mask_count, z, y, x).
        start: The (z, y, x) index in the image of the masks' first voxel.
        settings: The feature settings.
        layout: The requested columns.
        thread_count: The maximum number of threads.

    Returns:
        An array of shape (mask_count, column_count), with NaN where a feature is undefined.
    """
    cropped_masks = [CroppedMask.from_array(mask, start) for mask in masks]
    is_parallel = _estimate_voxel_pairs(cropped_masks) >= MIN_PARALLEL_VOXEL_PAIRS
    with TaskPool(thread_count if is_parallel else 1) as pool:
        job = _ExtractionJob(settings, layout, len(masks), pool)
        has_filters = any(image_type != "Original" for image_type in settings.imageType)
        regions = prepare_regions(image, cropped_masks, settings.setting, pool, has_filters=has_filters)
        for same_spacing in group_by_key(regions, lambda region: region.crop.spacing_mm):
            pool.submit_tasks(job.generate_tasks(same_spacing))
        for family_name, calculator in job.list_deferred_calculators():
            padded_settings = _pad_settings(settings.setting, image, calculator.margin_mm)
            regions = prepare_regions(image, cropped_masks, padded_settings, pool, has_filters=False)
            for same_spacing in group_by_key(regions, lambda region: region.crop.spacing_mm):
                pool.submit_tasks(job.generate_region_tasks(family_name, calculator, same_spacing))
        pool.wait_for_tasks()
    job.warn_about_few_levels()
    return job.table[:, :-1]


def _pad_settings(settings: ImageSettings, image: sitk.Image, margin_mm: float) -> ImageSettings:
    """Return settings under which the unfiltered image is resampled up to `margin_mm` beyond the masks."""
    min_spacing_mm = min(filter(None, (*image.GetSpacing(), *(settings.resampledPixelSpacing or ()))))
    return settings.model_copy(update={"padDistance": math.ceil(margin_mm / min_spacing_mm)})


def _estimate_voxel_pairs(masks: list[CroppedMask | None]) -> int:
    """Estimate how many pairs of voxels the kernels visit on each band."""
    boxes = [mask.box for mask in masks if mask]
    if not boxes:
        return 0
    shape = VoxelBox.enclose(boxes).shape
    direction_count = 4 if 1 in shape else 13
    return math.prod(shape) * direction_count * len(split_into_batches(boxes))


@cache
def _get_settings_key(family_names: tuple[str, ...]) -> operator.attrgetter:
    """Return a getter of the settings that the families read. Bands are stacked only if those are equal."""
    fields = {field for name in family_names for field in FAMILIES[name].settings_type.model_fields}
    return operator.attrgetter(*fields)


class _FilterGroup(NamedTuple):
    """Regions that share one application of a filter. `box` encloses their intensity masks."""

    image_filter: ImageFilter
    settings: ImageSettings
    band_names: list[str]
    regions: list[MaskRegion]
    box: VoxelBox

    def get_load(self) -> float:
        """Return the fraction of a task that this takes. Small groups share stacks, and large ones run in parallel."""
        return max(len(self.regions) / LANE_COUNT, math.prod(self.box.shape) / (4 * MAX_STACK_VOXELS))


class _ExtractionJob:
    """The tasks of one call, which write disjoint cells of `table`."""

    def __init__(self, settings: FeatureSettings, layout: ColumnLayout, mask_count: int, pool: TaskPool) -> None:
        self._common_settings = settings.setting
        self._image_types = settings.resolve_image_types()
        self._layout = layout
        self._pool = pool
        self._region_calculators = [
            (family_name, calculator)
            for family_name, calculator in select_calculators(layout.region_selection)
            if isinstance(calculator, RegionCalculator)
        ]
        self._level_counts_and_widths: list[tuple[int, float]] = []
        # The extra column, at index -1, receives the features that a calculator returns but that are not requested.
        self.table = np.full((mask_count, len(layout.names) + 1), np.nan)

    def generate_tasks(self, regions: list[MaskRegion]) -> Iterator[Task]:
        """Yield the tasks for regions of one spacing. Filters are the critical path, and come last to run first."""
        deferred_calculators = self.list_deferred_calculators()
        for family_name, calculator in self._region_calculators:
            if (family_name, calculator) not in deferred_calculators:
                yield from self.generate_region_tasks(family_name, calculator, regions)
        get_key = _get_settings_key(tuple(FAMILIES))
        for compatible in group_by_key(self._generate_filter_groups(regions), lambda group: get_key(group.settings)):
            for groups in split_by_load(compatible, _FilterGroup.get_load):
                yield partial(self._apply_filters, groups)

    def list_deferred_calculators(self) -> list[tuple[str, RegionCalculator]]:
        """Return the calculators that need a wider resampled image. Widening it for all would change filtered bands."""
        return [pair for pair in self._region_calculators if pair[1].margin_mm and self._common_settings.is_resampled]

    def generate_region_tasks(
        self, family_name: str, calculator: RegionCalculator, regions: list[MaskRegion]
    ) -> Iterator[Task]:
        """Yield the tasks of one calculator, for regions of one spacing."""
        if eligible := [region for region in regions if calculator.is_defined(region, self._common_settings)]:
            for batch in split_into_batches(eligible):
                yield partial(self._compute_region_features, family_name, calculator, batch)

    def warn_about_few_levels(self) -> None:
        """Log one warning if `binWidth` is too wide for every band."""
        level_count, bin_width = max(self._level_counts_and_widths, default=(MIN_INFORMATIVE_LEVELS, 0))
        if level_count < MIN_INFORMATIVE_LEVELS:
            logger.warning(
                "binWidth %g leaves at most %d gray level(s) in any mask, so texture features are uninformative: "
                "use a smaller binWidth, or binCount.",
                bin_width,
                level_count,
            )

    def _generate_filter_groups(self, regions: list[MaskRegion]) -> Iterator[_FilterGroup]:
        regions_by_crop = group_by_key(regions, lambda region: region.crop)
        for image_type, settings in self._image_types.items():
            image_filter = FILTERS[image_type]
            band_names = [
                band for band in image_filter.list_band_names(settings) if band in self._layout.band_selections
            ]
            for same_crop in regions_by_crop if band_names else ():
                for group in image_filter.group_regions(same_crop, settings):
                    box = VoxelBox.enclose(region.intensity_mask.box for region in group)
                    yield _FilterGroup(image_filter, settings, band_names, group, box)

    def _compute_region_features(
        self, family_name: str, calculator: RegionCalculator, regions: list[MaskRegion]
    ) -> None:
        batch = RegionBatch(regions, regions[0].crop.spacing_mm, self._common_settings, self._layout.region_selection)
        columns = self._layout.get_column_indices(((family_name, calculator),))
        self.table[[[region.row] for region in regions], columns] = calculator.compute(batch)[:, : len(regions)].T

    def _apply_filters(self, groups: list[_FilterGroup]) -> None:
        """Filter groups with compatible settings, and start a task for each stack of their bands."""
        shape = tuple(map(max, zip(*(group.box.shape for group in groups), strict=True)))
        settings = groups[0].settings
        grid = TextureGrid(shape, groups[0].regions[0].crop.spacing_mm, settings)
        bands = (band for group in groups for band in self._generate_masked_bands(group, grid))
        self._pool.run_or_submit_tasks(
            partial(self._compute_band_features, stack, grid, settings)
            for stack in split_by_load(bands, MaskedBand.get_load)
        )

    def _generate_masked_bands(self, group: _FilterGroup, grid: TextureGrid) -> Iterator[MaskedBand]:
        image_filter, settings, band_names, regions, box = group
        batches = [PackedMasks.from_regions(batch, box, grid) for batch in split_into_batches(regions)]
        window = VoxelBox.enclose(region.window for region in regions)
        source = FilterInput(regions[0].crop, window, box, regions, band_names, self._pool.thread_count)
        for band, values in image_filter.apply(source, settings):
            if band in band_names:
                contiguous = np.ascontiguousarray(values)  # a boolean index is several times slower on a strided view
                yield from (MaskedBand(band, masks, contiguous[masks.union]) for masks in batches)

    def _compute_band_features(self, bands: list[MaskedBand], grid: TextureGrid, settings: ImageSettings) -> None:
        selection: Selection = {}
        for band_name in dict.fromkeys(band.band for band in bands):
            for family_name, feature_names in self._layout.band_selections[band_name].items():
                selection.setdefault(family_name, set()).update(feature_names)
        calculators, values, max_level_count = compute_band_features(bands, grid, settings, selection)
        rows = np.concatenate([band.masks.rows for band in bands])
        columns = np.array([self._layout.get_column_indices(calculators, band.band) for band in bands])
        lane_columns = columns.T.repeat([len(band.masks.rows) for band in bands], axis=1)
        # Flat indices are faster than index pairs. Column -1 is still some row's extra column.
        self.table.reshape(-1)[rows * self.table.shape[1] + lane_columns] = values
        if max_level_count and not settings.binCount:
            self._level_counts_and_widths.append((max_level_count, settings.binWidth))
