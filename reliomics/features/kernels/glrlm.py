"""The gray level run length matrix."""

import numpy as np

from reliomics.features.kernels import LANE_COUNT, STRIP_LENGTH
from reliomics.features.kernels.jit import PARTITION_TYPE, STACK_TYPES, SUMMARY_TYPE, TABLE_TYPE, kernel, leaf
from reliomics.features.kernels.lanes import (
    Lanes,
    accumulate,
    bit_count,
    broadcast,
    compress,
    load,
    load_strip,
    lowest_bit,
    store,
    store_strip,
    where,
)
from reliomics.features.kernels.neighbours import COVERING_BITS, SAME_LEVEL_BITS, Partition
from reliomics.features.kernels.size_matrix import FEATURE_COUNT, add_cells, add_features, allocate_sums
from reliomics.features.kernels.tables import (
    SparseMatrix,
    allocate_key_buffers,
    allocate_matrix,
    allocate_zero_table,
    average_directions,
    count_cell,
    count_keys,
    flush_counters,
    repeat_lanes,
)

_BLOCK_LENGTH = 4096
"""The runs that start in this many voxels are extended together, which keeps their neighbours in the CPU cache."""
_STRIP_INDICES = np.arange(STRIP_LENGTH, dtype=np.int32)


@kernel("i8[:, :, ::1], i8[::1], i8")
def find_direction_words(words: np.ndarray, steps: np.ndarray, mask_count: int) -> np.ndarray:
    """Return, for each direction, the word of the masks that have two voxels on some line in that direction."""
    depth, height, width = words.shape
    flat = words.reshape(words.size)
    direction_words = np.zeros(steps.size, np.int64)
    middle = (depth // 2 * height + height // 2) * width
    for direction, step in enumerate(steps):  # neighbours around the middle row nearly always settle it
        for voxel in range(max(middle - 4 * width, 0), min(middle + 4 * width, flat.size - step)):
            direction_words[direction] |= flat[voxel] & flat[voxel + step]
    visited = np.zeros(0, np.int64)  # the masks seen so far on each line; the margin stays zero
    for direction in range(steps.size):
        if bit_count(direction_words[direction]) == mask_count:
            continue
        if not visited.size:
            visited = np.zeros(words.size, np.int64)
        for z in range(1, depth - 1):
            for y in range(1, height - 1):
                if bit_count(direction_words[direction]) < mask_count:
                    start = (z * height + y) * width
                    for voxel in range(start + 1, start + width - 1):
                        direction_words[direction] |= flat[voxel] & visited[voxel - steps[direction]]
                        visited[voxel] = flat[voxel] | visited[voxel - steps[direction]]
    return direction_words


@leaf
def _start_runs(
    words: np.ndarray,
    voxels: np.ndarray,
    levels: np.ndarray,
    same_level_bits: np.ndarray,
    covering_bits: np.ndarray,
    direction: int,
    step: int,
    direction_word: int,
    run_ends: np.ndarray,
    run_words: np.ndarray,
) -> int:
    """List the runs of two or more voxels: their second voxel in `run_ends`, and their masks in `run_words`.

    Return the number of runs.
    """
    run_count, forward_bit, backward_bit = 0, 1 << 2 * direction, 2 << 2 * direction
    for start in range(0, voxels.size, 4 * STRIP_LENGTH):
        start_bits, size = 0, min(4 * STRIP_LENGTH, voxels.size - start)
        for k in range(0, size, STRIP_LENGTH):  # the level continues forwards, and starts here in some mask
            level_bits = load_strip(same_level_bits, start + k)
            start_bits |= (
                (level_bits & forward_bit > 0) & (level_bits & load_strip(covering_bits, start + k) & backward_bit == 0)
            ) << k
        start_bits &= ~(-2 << size - 1)
        while start_bits:
            run_ends[np.uint64(run_count)] = voxels[np.uint64(start) + lowest_bit(start_bits)]
            run_count, start_bits = run_count + 1, start_bits & (start_bits - 1)
    for k in range(run_count):
        voxel = run_ends[k]
        previous_voxel, run_ends[k] = np.uint64(voxel - step), voxel + step
        run_words[k] = (
            direction_word
            & words[voxel]
            & words[run_ends[k]]
            & ~(words[previous_voxel] & -(levels[previous_voxel] == levels[voxel]))
        )
    return run_count


@leaf
def _count_runs(
    words: np.ndarray,
    levels: np.ndarray,
    level_count: int,
    step: int,
    lane_shift: int,
    weight: float,
    matrix: SparseMatrix,
    run_ends: np.ndarray,
    run_words: np.ndarray,
) -> None:
    """Extend all runs by one voxel per iteration, to avoid branch mispredictions."""
    active_count, length = run_ends.size, 1
    while active_count:
        run_count, active_count, length = active_count, 0, length + 1
        for k in range(run_count):
            level, next_voxel = levels[run_ends[k]], np.uint64(run_ends[k] + step)
            continuing = run_words[k] & words[next_voxel] & -(levels[next_voxel] == level)
            count_cell(matrix, length * level_count + level, (run_words[k] ^ continuing) << lane_shift, weight, 1)
            run_ends[np.uint64(active_count)], run_words[np.uint64(active_count)] = next_voxel, continuing
            active_count += continuing != 0


@leaf
def _list_runs(
    strips: np.ndarray, levels: np.ndarray, level_count: int, step: int, prefix_keys: np.ndarray, keys: np.ndarray
) -> int:
    """Store the keys of the runs of two or more voxels in a tile of one mask, and return their number.

    `prefix_keys` receives the key of the run up to each voxel. `step` must be at least `STRIP_LENGTH`.
    """
    run_count = 0
    for strip in range(len(strips)):
        start, level = strips[strip, 1], load_strip(levels, strips[strip, 1])
        continues = load_strip(levels, start - step) == level
        key = where(continues, load_strip(prefix_keys, start - step), level) + level_count
        store_strip(prefix_keys, start, key)
        ends = continues & ~(load_strip(levels, start + step) == level) & ~(-1 << strips[strip, 2])
        store_strip(keys, run_count, compress(ends, key))
        run_count += bit_count(ends)
    return run_count


@leaf
def _list_row_runs(
    strips: np.ndarray, levels: np.ndarray, level_count: int, origins: np.ndarray, keys: np.ndarray
) -> int:
    """Do as `_list_runs` for a step of 1. Runs then end in the order in which they start, which pairs their ends."""
    start_count = run_count = 0
    for strip in range(len(strips)):
        start, level, in_strip = strips[strip, 1], load_strip(levels, strips[strip, 1]), ~(-1 << strips[strip, 2])
        continues, is_continued = load_strip(levels, start - 1) == level, load_strip(levels, start + 1) == level
        starts, ends = in_strip & is_continued & ~continues, in_strip & continues & ~is_continued
        position = (load_strip(_STRIP_INDICES, 0) + start) * level_count  # overflow cancels in the difference
        store_strip(origins, start_count, compress(starts, position))
        store_strip(keys, run_count, compress(ends, position + level + level_count))
        start_count, run_count = start_count + bit_count(starts), run_count + bit_count(ends)
    for k in range(run_count):
        keys[k] -= origins[k]
    return run_count


@leaf
def _count_unit_runs(histogram: np.ndarray, total_weight: Lanes, matrix: SparseMatrix) -> None:
    """Count the voxels that are in no longer run. `total_weight` is the sum of the weights of the directions."""
    (key_rows, _, totals, _), level_count = matrix, len(histogram)
    for level in range(level_count):
        if load(histogram, level) * total_weight > 0:
            count_cell(matrix, level_count + level, 0, 0.0, 1)
            store(totals, key_rows[level_count + level], load(histogram, level) * total_weight)
    for key in range(2 * level_count, key_rows.size):
        if key_rows[key]:
            accumulate(
                totals, key_rows[level_count + key % level_count], -(key // level_count) * load(totals, key_rows[key])
            )


@kernel(
    f"{STACK_TYPES}, f8[::1], {TABLE_TYPE}, {SUMMARY_TYPE}, {PARTITION_TYPE}, i8, i8[::1], f8[::1], b1, i8[::1], i8"
)
def compute_features(
    words: np.ndarray,
    voxels: np.ndarray,
    levels: np.ndarray,
    base_levels: np.ndarray,
    histogram: np.ndarray,
    summary: np.ndarray,
    partition: Partition,
    lane_count: int,
    steps: np.ndarray,
    weights: np.ndarray,
    merge: bool,
    direction_words: np.ndarray,
    extent: int,
) -> np.ndarray:
    """Return a table of the features, averaged over the directions.

    The package's docstring describes the parameters that are not listed here.

    Args:
        lane_count: The number of lanes that the masks use. The other lanes process further directions.
        weights: The weight of each of `steps`.
        merge: Compute the features of the weighted sum of the matrices, instead of averaging.
        direction_words: For each of `steps`, the word of the masks that use it.
        extent: An upper bound on the length of a run.
    """
    level_count = len(histogram)
    matrix = allocate_matrix((extent + 1) * level_count, (extent + 1) * level_count)
    run_ends, run_words = np.empty(_BLOCK_LENGTH, np.uint32), np.empty(_BLOCK_LENGTH, np.int64)
    (interiors, strips, _), (keys, scratch) = partition, allocate_key_buffers(matrix, voxels.size)
    prefix_keys, sums = np.empty(levels.size, np.int32), allocate_sums(level_count)
    feature_sums = allocate_zero_table(FEATURE_COUNT + 1)  # the last row counts the matrices
    histogram, lane_bases = (
        repeat_lanes(histogram, lane_count),
        repeat_lanes(base_levels.reshape(1, LANE_COUNT), lane_count),
    )
    directions_per_matrix, total_weight = steps.size if merge else LANE_COUNT // lane_count, broadcast(0)
    for k, step in enumerate(steps):
        lane_shift = 0 if merge else k % directions_per_matrix * lane_count
        for tile_word, first_strip, strip_stop, first_column, column_stop in interiors:
            word, tile_strips = tile_word & direction_words[k], strips[first_strip:strip_stop]
            if bit_count(tile_word) == 1 and not 1 < step < STRIP_LENGTH:
                if step == 1:
                    size = _list_row_runs(tile_strips, levels, level_count, prefix_keys, keys)
                else:
                    size = _list_runs(tile_strips, levels, level_count, step, prefix_keys, keys)
                count_keys(matrix, keys[:size], scratch, word << lane_shift, weights[k])
                continue
            for start in range(first_column, column_stop, _BLOCK_LENGTH):
                block = voxels[start : min(start + _BLOCK_LENGTH, column_stop)]
                bits = summary[SAME_LEVEL_BITS, start:], summary[COVERING_BITS, start:]
                size = _start_runs(words, block, levels, *bits, k, step, word, run_ends, run_words)
                _count_runs(
                    words, levels, level_count, step, lane_shift, weights[k], matrix, run_ends[:size], run_words
                )
        total_weight += where(direction_words[k] << lane_shift, weights[k], 0)
        is_complete = (k + 1) % directions_per_matrix == 0 or k + 1 == steps.size
        if is_complete or weights[k + 1] != weights[k]:
            flush_counters(matrix, weights[k])
        if is_complete:
            _count_unit_runs(histogram, total_weight, matrix)
            add_cells(sums, matrix, level_count)
            accumulate(feature_sums, FEATURE_COUNT, where(add_features(sums, lane_bases[0], feature_sums), 1, 0))
            total_weight = broadcast(0)
    return average_directions(feature_sums, lane_count)
