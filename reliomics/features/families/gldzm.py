"""The gray level distance zone matrix (GLDZM), which counts zones by their distance to the edge of the shape mask."""

from typing import NamedTuple

import numpy as np

from reliomics.features import kernels
from reliomics.features.batches import PackedMasks, pack_masks
from reliomics.features.families.base import AggregatedBatch, Feature
from reliomics.features.geometry import VoxelBox
from reliomics.features.neighbourhoods import compute_flat_steps

FEATURES = [
    Feature("SmallDistanceEmphasis", "0GBI"),
    Feature("LargeDistanceEmphasis", "MB4I"),
    Feature("LowGrayLevelZoneEmphasis", "S1RA"),
    Feature("HighGrayLevelZoneEmphasis", "K26C"),
    Feature("SmallDistanceLowGrayLevelEmphasis", "RUVG"),
    Feature("SmallDistanceHighGrayLevelEmphasis", "DKNJ"),
    Feature("LargeDistanceLowGrayLevelEmphasis", "A7WM"),
    Feature("LargeDistanceHighGrayLevelEmphasis", "KLTH"),
    Feature("GrayLevelNonUniformity", "VFT7"),
    Feature("GrayLevelNonUniformityNormalized", "7HP3"),
    Feature("ZoneDistanceNonUniformity", "V294"),
    Feature("ZoneDistanceNonUniformityNormalized", "IATH"),
    Feature("ZonePercentage", "VIWW"),
    Feature("GrayLevelVariance", "QK93"),
    Feature("ZoneDistanceVariance", "7WT1"),
    Feature("ZoneDistanceEntropy", "GBDU"),
]


class _EdgeDistances(NamedTuple):
    """For each flat index of a batch's grid, a row of `table`, which has each mask's distance to its edge."""

    rows: np.ndarray
    table: np.ndarray
    max_distance: int


def _get_edge_distances(masks: PackedMasks, axes: tuple[int, ...]) -> _EdgeDistances:
    """Return the distances along `axes`, which are computed once for all bands."""
    if (key := ("edge distances", axes)) not in masks.cache:
        shape_masks = [region.shape_mask for region in masks.regions]
        box = VoxelBox.enclose([masks.box, *(mask.box.expand(1) for mask in shape_masks)])
        words, rows = pack_masks(shape_masks, box), np.zeros(box.shape, np.uint32)
        table = np.zeros((np.count_nonzero(words) + 1, len(shape_masks)), np.uint16)
        steps = compute_flat_steps(np.eye(3, dtype=int)[np.resize(axes, 3)], box.shape)
        kernels.optional.gldzm.compute_edge_distances(words.ravel(), steps, rows.ravel(), table)
        masks.cache[key] = _EdgeDistances(rows[masks.box.to_slices(box)].ravel(), table, int(table.max()))
    return masks.cache[key]


def compute_features(batch: AggregatedBatch) -> np.ndarray:
    """Return a table of `FEATURES`."""
    levels, stack = batch.levels, batch.levels.stack
    tile_distances = [_get_edge_distances(tile.masks, levels.settings.axes) for tile in batch.tiles]
    max_distance = max(distances.max_distance for distances in tile_distances)
    counts = np.zeros((max_distance + 1, *levels.histogram.shape))
    unvisited, pending = stack.words.copy(), np.zeros_like(stack.words)
    same_level_bits, rows = np.empty(stack.words.size, np.int32), np.empty(stack.words.size, np.uint32)
    same_level_bits[stack.voxels] = levels.adjacent_summary[kernels.neighbours.SAME_LEVEL_BITS, : stack.voxels.size]
    tile_voxels = np.split(stack.voxels, stack.tiles[:-1, 1])
    for tile, distances, seeds in zip(batch.tiles, tile_distances, tile_voxels, strict=True):
        words = tile.masks.words.view(np.uint64) & np.uint64(tile.bins.word)
        rows[seeds] = distances.rows[tile.masks.voxels[words != 0]]
        if tile.bins.word.bit_count() > 1:  # seeds that are in many masks come first, so that those share a flood fill
            seeds = seeds[np.argsort(~np.bitwise_count(words[words != 0]), kind="stable")]
        graph = stack.levels, unvisited, pending, same_level_bits, levels.grid.signed_steps
        kernels.optional.gldzm.count_zones(seeds, *graph, rows, distances.table, tile.first_lane, counts)
    table = counts.reshape(-1, kernels.LANE_COUNT)
    return kernels.optional.gldzm.compute_features(table, levels.base_levels, levels.histogram)
