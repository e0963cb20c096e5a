"""The gray level distance zone matrix."""

import numpy as np

from reliomics.features.kernels.jit import TABLE_TYPE, kernel
from reliomics.features.kernels.lanes import broadcast, load, lowest_bit, store
from reliomics.features.kernels.size_matrix import FEATURE_COUNT, add_cell, add_features, allocate_sums, finish_size
from reliomics.features.kernels.tables import allocate_zero_table

_PERCENTAGE_ROW = 12
_MAX_DISTANCE = 2**16 - 1


@kernel("i8[::1], i8[::1], u4[::1], u2[:, ::1]")
def compute_edge_distances(words: np.ndarray, steps: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> None:
    """Compute each voxel's city-block distance to the nearest voxel outside each mask, in two raster scans.

    Args:
        words: The flattened words, with an empty margin.
        steps: The flat step along each axis. It has three elements, which need not be distinct.
        rows: Zeros. Receives each voxel's row of `distances`, which stays 0 outside all masks.
        distances: Zeros, with a column for each mask and one row more than there are voxels in any mask.
    """
    row = 0
    for voxel in range(words.size):
        word = words[voxel]
        if word:
            row += 1
            rows[voxel] = row
            a, b, c = rows[voxel - steps[0]], rows[voxel - steps[1]], rows[voxel - steps[2]]
            for lane in range(distances.shape[1]):
                nearest = min(distances[a, lane], distances[b, lane], distances[c, lane])
                distances[np.uint64(row), lane] = (nearest + 1) * (word >> lane & 1)
    for voxel in range(words.size - 1, -1, -1):
        centre = rows[voxel]
        if centre:
            a, b, c = rows[voxel + steps[0]], rows[voxel + steps[1]], rows[voxel + steps[2]]
            for lane in range(distances.shape[1]):
                nearest = min(distances[a, lane], distances[b, lane], distances[c, lane])
                distances[centre, lane] = min(distances[centre, lane], nearest + 1)


@kernel("u4[::1], i4[::1], i8[::1], i8[::1], i4[::1], i8[::1], u4[::1], u2[:, ::1], i8, f8[:, :, ::1]")
def count_zones(
    seeds: np.ndarray,
    levels: np.ndarray,
    unvisited: np.ndarray,
    pending: np.ndarray,
    same_level_bits: np.ndarray,
    signed_steps: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    first_lane: int,
    counts: np.ndarray,
) -> None:
    """Count the zones of one tile by their smallest distance. One flood fill serves all masks that contain its seed.

    Args:
        seeds: The tile's voxels, in the order in which flood fills start from them.
        levels: The stack's levels.
        unvisited: A copy of the stack's words. The tile's are cleared.
        pending: Zeros of the same size, for the masks that have reached a voxel but are not yet propagated.
        same_level_bits: For each voxel of the stack, the bits of the `signed_steps` that lead to its level.
        signed_steps: The steps to the adjacent voxels.
        rows: For each voxel of the stack, its row of `distances`.
        distances: The result of `compute_edge_distances`.
        first_lane: The lane of the stack that corresponds to column 0 of `distances`.
        counts: The matrix, indexed by distance, level and lane, which is incremented.
    """
    queue, minima = np.empty(seeds.size + 1, np.uint32), np.empty(distances.shape[1], np.uint16)
    for seed in seeds:
        seed_word = unvisited[seed]
        if not seed_word:
            continue
        first_column, has_one_lane = lowest_bit(seed_word >> first_lane), seed_word & (seed_word - 1) == 0
        for column in range(minima.size):
            minima[column] = _MAX_DISTANCE
        pending[seed], unvisited[seed], queue[0], head, tail = seed_word, 0, seed, 0, 1
        while head != tail:  # a ring buffer, in which no voxel occurs twice
            voxel = queue[np.uint64(head)]
            head = head + 1 if head < seeds.size else 0
            arrived, pending[voxel], row = pending[voxel], 0, rows[voxel]
            if has_one_lane:
                minima[first_column] = min(minima[first_column], distances[row, first_column])
            else:
                for column in range(minima.size):
                    absent_bits = np.uint16((arrived >> first_lane >> column & 1) - 1)
                    minima[column] = min(minima[column], np.uint16(distances[row, column] | absent_bits))
            directions = np.int64(same_level_bits[voxel])
            while directions:
                neighbour = np.uint64(voxel + signed_steps[lowest_bit(directions)])
                directions &= directions - 1
                newly_reached = arrived & unvisited[neighbour]
                queue[np.uint64(tail)] = neighbour
                tail += (newly_reached != 0) & (pending[neighbour] == 0)
                tail = tail if tail <= seeds.size else 0
                unvisited[neighbour] ^= newly_reached
                pending[neighbour] |= newly_reached
        while seed_word:
            lane, seed_word = np.int64(lowest_bit(seed_word)), seed_word & (seed_word - 1)
            counts[minima[lane - first_lane], levels[seed], lane] += 1


@kernel(f"{TABLE_TYPE}, f8[::1], {TABLE_TYPE}")
def compute_features(counts: np.ndarray, base_levels: np.ndarray, histogram: np.ndarray) -> np.ndarray:
    """Return a table of the features, from a table whose row is distance * level_count + level."""
    level_count = len(histogram)
    sums, out = allocate_sums(level_count), allocate_zero_table(FEATURE_COUNT)
    zone_count = voxel_count = broadcast(0)
    for distance in range(1, len(counts) // level_count):
        for level in range(level_count):
            n = load(counts, distance * level_count + level)
            if n > 0:
                add_cell(sums, float(distance), level, n)
                zone_count += n
        finish_size(sums, float(distance))
    for level in range(level_count):
        voxel_count += load(histogram, level)
    add_features(sums, base_levels, out)
    store(out, _PERCENTAGE_ROW, zone_count / voxel_count)  # unlike sizes, distances do not sum to the voxel count
    return out
