"""Evaluation of the per-band families: sorts and discretises each band once, and passes it to their calculators."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from reliomics.features import kernels
from reliomics.features.base_settings import MAX_GRAY_LEVELS
from reliomics.features.batches import MaskedBand, Tile, TileStack
from reliomics.features.catalog import ORIGINAL_BAND
from reliomics.features.columns import Calculators, Selection, select_calculators
from reliomics.features.discretisation import compute_shared_bins
from reliomics.features.families.base import (
    AggregatedCalculator,
    GrayLevelBatch,
    GrayLevelCalculator,
    IntensityBatch,
    IntensityCalculator,
)
from reliomics.features.grouping import split_by_load
from reliomics.features.neighbourhoods import TextureGrid
from reliomics.features.settings import ImageSettings

MIN_SHARED_LANES = 4
"""Fewer masks are counted faster in a tile each, which has no boundary voxels, than together."""


class BandFeatures(NamedTuple):
    """The features of several masked bands.

    Attributes:
        calculators: The calculators that ran, in the order of the rows of `values`.
        values: A row for each of their features, and a column for each mask of each masked band.
        max_level_count: The largest gray level count of a non-constant mask, or 0 if none was discretised.
    """

    calculators: Calculators
    values: np.ndarray
    max_level_count: int


def compute_band_features(
    bands: Sequence[MaskedBand], grid: TextureGrid, settings: ImageSettings, selection: Selection
) -> BandFeatures:
    """Run the calculators of the selected features. A mask that contains a non-finite value gets NaN.

    Args:
        bands: Masked bands with at most `LANE_COUNT` masks in total.
        grid: The grid on which their masks were packed.
        settings: The settings of their image types.
        selection: The features that are requested on any of the bands.
    """
    calculators = select_calculators(selection)
    intensity_calculators = tuple(pair for pair in calculators if isinstance(pair[1], IntensityCalculator))
    level_calculators = tuple(pair for pair in calculators if isinstance(pair[1], GrayLevelCalculator))
    aggregated_calculators = tuple((name, item) for name, item in calculators if isinstance(item, AggregatedCalculator))
    intensity_table, ranges = _compute_intensity_features(intensity_calculators, bands, grid, settings, selection)
    lane_count, is_finite = ranges.shape[1], np.isfinite(ranges).all(axis=0)
    intensity_table[:, ~is_finite] = np.nan
    needs_levels = bool(level_calculators or aggregated_calculators)
    tiles = list(_generate_tiles(bands, ranges, is_finite, settings)) if needs_levels else []
    build_batch = partial(build_gray_level_batch, selection=selection)

    level_table, level_counts = _allocate_table(level_calculators, lane_count), np.zeros(lane_count)
    for stack_tiles in split_by_load(tiles, Tile.get_load) if level_calculators else ():
        stack = TileStack.from_tiles(stack_tiles, int(grid.distance_steps.max()))
        batch = build_batch(stack, lane_count, grid, settings)
        stack_table = np.concatenate([calculator.compute(batch)[:, :lane_count] for _, calculator in level_calculators])
        is_in_stack = stack.lane_word >> np.arange(lane_count) & 1 != 0
        np.copyto(level_table, stack_table, where=is_in_stack)
        np.copyto(level_counts, (stack.level_bounds[1] - stack.level_bounds[0])[:lane_count] + 1, where=is_in_stack)

    tables = [intensity_table, level_table]
    if aggregated_calculators:
        from reliomics.features.aggregation import compute_aggregated_features

        aggregated_table, level_counts = compute_aggregated_features(
            [calculator for _, calculator in aggregated_calculators], tiles, lane_count, grid, settings, build_batch
        )
        tables.append(aggregated_table)
    return BandFeatures(
        intensity_calculators + level_calculators + aggregated_calculators,
        np.concatenate(tables),
        int(level_counts.max(where=ranges[0] < ranges[1], initial=0)),
    )


def _allocate_table(calculators: Calculators, lane_count: int) -> np.ndarray:
    return np.full((sum(len(calculator.names) for _, calculator in calculators), lane_count), np.nan)


def _compute_intensity_features(
    calculators: Calculators,
    bands: Sequence[MaskedBand],
    grid: TextureGrid,
    settings: ImageSettings,
    selection: Selection,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the table of the intensity calculators, and each lane's minimum and maximum as (2, lane_count)."""
    lane_count = sum(len(band.masks.rows) for band in bands)
    table, ranges, lanes = _allocate_table(calculators, lane_count), np.empty((2, lane_count)), slice(0, 0)
    for band in bands:
        batch = _build_intensity_batch(band, grid, settings, selection)
        lanes, rows = slice(lanes.stop, lanes.stop + batch.mask_count), slice(0, 0)
        ranges[:, lanes] = kernels.packing.find_value_ranges(batch.values, batch.words, batch.mask_count)
        for _, calculator in calculators:
            rows = slice(rows.stop, rows.stop + len(calculator.names))
            table[rows, lanes] = calculator.compute(batch)[:, : batch.mask_count]
    return table, ranges


def _build_intensity_batch(
    band: MaskedBand, grid: TextureGrid, settings: ImageSettings, selection: Selection
) -> IntensityBatch:
    words, mask_count = band.masks.words, len(band.masks.rows)
    values = band.values.astype(np.result_type(band.values, np.float32), copy=False)  # float32 sorts twice as fast
    if mask_count == 1:  # all words are equal, so they need no permutation
        values = np.sort(values)
    else:
        order = values.argsort()
        values, words = values[order], words[order]
    return IntensityBatch(
        values.astype(float, copy=False),
        words,
        mask_count,
        grid.spacing_mm,
        settings,
        selection,
        band.band == ORIGINAL_BAND,
    )


def _generate_tiles(
    bands: Sequence[MaskedBand], ranges: np.ndarray, is_finite: np.ndarray, settings: ImageSettings
) -> Iterator[Tile]:
    lanes = slice(0, 0)
    for band, masks, values in bands:
        lanes = slice(lanes.stop, lanes.stop + len(masks.rows))
        if finite_lanes := is_finite[lanes].nonzero()[0].tolist():
            band_ranges, float_values = ranges[:, lanes].copy(), values.astype(float, copy=False)
            typed_ranges = band_ranges.astype(values.dtype)
            for bins in compute_shared_bins(band, typed_ranges, finite_lanes, settings, settings.ibsi):
                for word in _split_sparse_word(bins.word):
                    yield Tile(masks, float_values, band_ranges, lanes.start, bins._replace(word=word))


def _split_sparse_word(word: int) -> list[int]:
    if 1 < word.bit_count() < MIN_SHARED_LANES:
        return [1 << lane for lane in range(word.bit_length()) if word >> lane & 1]
    return [word]


def build_gray_level_batch(
    stack: TileStack, lane_count: int, grid: TextureGrid, settings: ImageSettings, selection: Selection
) -> GrayLevelBatch:
    """Summarise the neighbours and the histogram of a stack, for the gray level calculators."""
    arrays = stack.words, stack.voxels, stack.levels
    has_fixed_origin = settings.binCount or settings.lowerBinEdge is not None
    tolerance = min(settings.gldm_a, MAX_GRAY_LEVELS)
    summarise = partial(kernels.neighbours.summarise_neighbours, *arrays, stack.tiles)
    adjacent_summary, partition = summarise(grid.adjacent_steps, tolerance)
    distance_summary = adjacent_summary
    if settings.distances != (1,):
        distance_summary, partition = summarise(grid.distance_steps, tolerance)
    return GrayLevelBatch(
        stack=stack,
        grid=grid,
        lane_count=lane_count,
        base_levels=stack.level_bounds[2 if has_fixed_origin else 0],
        histogram=kernels.firstorder.compute_histogram(*arrays, partition, int(stack.tiles[:, 2].max())),
        adjacent_summary=adjacent_summary,
        distance_summary=distance_summary,
        distance_partition=partition,
        dependence_tolerance=tolerance,
        settings=settings,
        selection=selection,
    )
