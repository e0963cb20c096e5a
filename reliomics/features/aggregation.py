"""Evaluation of the families that have their own aggregation: in 3D, in 2.5D, or slice by slice.

Gray levels always come from the whole mask. For the 2D aggregations each slice of a tile becomes a tile, and as many
slices as fit share the lanes, so the kernels need no notion of a slice.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from reliomics.features.batches import MAX_STACK_VOXELS, PackedMasks, Tile, TileStack
from reliomics.features.families.base import AggregatedBatch, AggregatedCalculator, Extent, GrayLevelBatch
from reliomics.features.grouping import group_by_key, split_by_load
from reliomics.features.kernels import LANE_COUNT
from reliomics.features.neighbourhoods import TextureGrid
from reliomics.features.settings import ImageSettings

BatchBuilder = Callable[[TileStack, int, TextureGrid, ImageSettings], GrayLevelBatch]


def compute_aggregated_features(
    calculators: Sequence[AggregatedCalculator],
    tiles: Sequence[Tile],
    lane_count: int,
    grid: TextureGrid,
    settings: ImageSettings,
    build_batch: BatchBuilder,
) -> tuple[np.ndarray, np.ndarray]:
    """Run calculators on the tiles of some bands. Calculators of one extent share their stacks.

    Args:
        calculators: The calculators.
        tiles: The tiles.
        lane_count: The number of lanes of the bands.
        grid: The grid on which the tiles' masks were packed.
        settings: The settings of the bands.
        build_batch: Builds the batch of a stack, from its lane count, grid and settings.

    Returns:
        An array with a row for each feature of the calculators and a column for each lane, with NaN where a lane has
        no matrix; and each lane's gray level count.
    """
    sums = {calculator: np.zeros((len(calculator.names), lane_count)) for calculator in calculators}
    weight_sums = {calculator: np.zeros(lane_count) for calculator in calculators}
    level_counts = np.zeros(lane_count)
    for group in group_by_key(calculators, lambda calculator: calculator.get_extent(settings)):
        extent = group[0].get_extent(settings)
        averaged_settings, merged_settings = (
            settings.model_copy(update={"force2D": extent is not Extent.VOLUME, "weightingNorm": norm})
            for norm in (None, "no_weighting")
        )
        averaged_grid, merged_grid = (
            TextureGrid(grid.shape, grid.spacing_mm, grid_settings, skips_flat_axes=False)
            for grid_settings in (averaged_settings, merged_settings)
        )
        passes: Iterable[tuple[Sequence[Tile], int]] = [(tiles, 1)]
        if extent is Extent.SLICE:
            passes = _generate_slice_passes(tiles, lane_count, settings.force2Ddimension)
        for pass_tiles, slice_count in passes:
            for stack_tiles in split_by_load(pass_tiles, _get_load):
                stack = TileStack.from_tiles(stack_tiles, int(averaged_grid.distance_steps.max()))
                # Unlike pyradiomics, IBSI counts runs in a direction along which the mask is one voxel wide.
                stack = replace(stack, direction_words=np.full(averaged_grid.adjacent_steps.size, stack.lane_word))
                batch = build_batch(stack, slice_count * lane_count, averaged_grid, averaged_settings)
                lowest, highest = stack.level_bounds[:2, : batch.lane_count].reshape(2, slice_count, lane_count)
                level_counts = np.maximum(level_counts, (highest - lowest).max(axis=0) + 1)
                for calculator in group:
                    levels = batch._replace(grid=merged_grid) if calculator.merges_directions else batch
                    table, weights = _compute_weighted_table(calculator, AggregatedBatch(levels, stack_tiles))
                    sums[calculator] += table.reshape(-1, slice_count, lane_count).sum(axis=1)
                    weight_sums[calculator] += weights.reshape(slice_count, lane_count).sum(axis=0)
    means = [sums[calculator] / np.where(weights, weights, np.nan) for calculator, weights in weight_sums.items()]
    return np.concatenate(means), level_counts


def _compute_weighted_table(calculator: AggregatedCalculator, batch: AggregatedBatch) -> tuple[np.ndarray, np.ndarray]:
    """Return the features multiplied by each lane's number of matrices, and those numbers."""
    lanes = slice(batch.levels.lane_count)
    table = calculator.compute(batch)[:, lanes]
    has_matrix = batch.levels.histogram[:, lanes].any(axis=0) & ~np.isnan(table).any(axis=0)
    weights = has_matrix * (calculator.count_matrices(batch.levels) if calculator.count_matrices else 1)
    return np.where(has_matrix, table, 0) * weights, weights


def _get_load(tile: Tile) -> float:
    """A slice along y or x has few voxels, but they span the whole grid."""
    return max(tile.get_load(), int(tile.masks.voxels[-1] - tile.masks.voxels[0]) / (4 * MAX_STACK_VOXELS))


def _get_slices(masks: PackedMasks, axis: int) -> list[tuple[np.ndarray, PackedMasks, int]]:
    """Return, for each occupied slice, its indices into `masks.voxels`, its masks, and the union of its words."""
    if (key := ("slices", axis)) not in masks.cache:
        positions = masks.voxels // np.uint32(np.prod(masks.box.shape[axis + 1 :])) % np.uint32(masks.box.shape[axis])
        order = positions.argsort(kind="stable")
        slices = []
        for indices in np.split(order, np.flatnonzero(np.diff(positions[order])) + 1):
            words = masks.words[indices]
            slices.append((indices, masks.voxels[indices], words, int(np.bitwise_or.reduce(words.view(np.uint64)))))
        masks.cache[key] = slices
    return [
        (indices, masks._replace(voxels=voxels, words=words), union)
        for indices, voxels, words, union in masks.cache[key]
    ]


def _generate_slice_passes(tiles: Sequence[Tile], lane_count: int, axis: int) -> Iterator[tuple[list[Tile], int]]:
    """Yield the tiles of as many slices as fill the lanes, and that slice count. Slice k starts at k * lane_count."""
    bands = group_by_key(tiles, lambda tile: tile.first_lane)
    band_slices = [_get_slices(band[0].masks, axis) for band in bands]
    total_count, max_count = max(map(len, band_slices), default=0), LANE_COUNT // lane_count
    for start in range(0, total_count, max_count):
        pass_tiles = []
        for band, slices in zip(bands, band_slices, strict=True):
            for offset, (indices, masks, union) in enumerate(slices[start : start + max_count]):
                values, first_lane = band[0].values[indices], band[0].first_lane + offset * lane_count
                pass_tiles += [
                    tile._replace(masks=masks, values=values, first_lane=first_lane, bins=tile.bins._replace(word=word))
                    for tile in band
                    if (word := tile.bins.word & union)
                ]
        yield pass_tiles, min(max_count, total_count - start)
