"""The gray level dependence matrix, which IBSI calls the neighbouring grey level dependence matrix."""

import numpy as np

from reliomics.features.kernels.jit import PARTITION_TYPE, STACK_TYPES, SUMMARY_TYPE, kernel, leaf
from reliomics.features.kernels.lanes import accumulate, load, load_strip, store_strip
from reliomics.features.kernels.neighbours import DEPENDENT_COUNT, IS_PARTIAL, Partition
from reliomics.features.kernels.size_matrix import FEATURE_COUNT, add_cells, add_features, allocate_sums
from reliomics.features.kernels.tables import (
    allocate_key_buffers,
    allocate_matrix,
    allocate_zero_table,
    count_cell,
    count_keys,
    flush_counters,
)

_BLOCK_LENGTH = 256
"""The number of consecutive voxels, inside a mask or not, that are compared with their neighbours at a time."""


@leaf
def _count_dependents(
    words: np.ndarray,
    levels: np.ndarray,
    start: int,
    size: int,
    steps: np.ndarray,
    tolerance: int,
    digits: np.ndarray,
    carry: np.ndarray,
) -> None:
    """Count with bit-sliced adders: bit m of digits[d, x] is binary digit d of mask m's count for voxel start + x."""
    for digit in range(len(digits)):
        for x in range(size):
            digits[digit, x] = 0
    centre_levels = levels[start:]
    for k in range(2 * steps.size):
        neighbour = start + (steps[k // 2] if k % 2 else -steps[k // 2])
        neighbour_words, neighbour_levels = words[neighbour:], levels[neighbour:]
        for x in range(size):
            dependent = neighbour_words[x] & -(abs(neighbour_levels[x] - centre_levels[x]) <= tolerance)
            digits[0, x], carry[x] = digits[0, x] ^ dependent, digits[0, x] & dependent
        digit = 1
        while (k + 1) >> digit:
            for x in range(size):
                digits[digit, x], carry[x] = digits[digit, x] ^ carry[x], digits[digit, x] & carry[x]
            digit += 1


@kernel(f"{STACK_TYPES}, f8[::1], i8, {SUMMARY_TYPE}, {PARTITION_TYPE}, i8[::1], i8")
def compute_features(
    words: np.ndarray,
    voxels: np.ndarray,
    levels: np.ndarray,
    base_levels: np.ndarray,
    level_count: int,
    summary: np.ndarray,
    partition: Partition,
    steps: np.ndarray,
    tolerance: int,
) -> np.ndarray:
    """Return a table of the features, and a last row with the sum of the squared cells.

    A voxel depends on itself and on its neighbours within `tolerance` levels.
    """
    matrix = allocate_matrix((2 * steps.size + 2) * level_count, (2 * steps.size + 2) * level_count)
    (interiors, strips, boundary), (keys, scratch) = partition, allocate_key_buffers(matrix, voxels.size)
    dependent_counts = summary[DEPENDENT_COUNT]
    for word, first_strip, strip_stop, _, _ in interiors:
        key_count = 0
        for strip in range(first_strip, strip_stop):
            sizes = load_strip(dependent_counts, strips[strip, 0]) + 1
            store_strip(keys, key_count, sizes * level_count + load_strip(levels, strips[strip, 1]))
            key_count += strips[strip, 2]
        count_keys(matrix, keys[:key_count], scratch, word, 1.0)
    digit_count = 1
    while 2 * steps.size >> digit_count:
        digit_count += 1
    digits, carry = np.empty((digit_count, _BLOCK_LENGTH), np.int64), np.empty(_BLOCK_LENGTH, np.int64)
    start = -_BLOCK_LENGTH
    for k in boundary:
        voxel = voxels[k]
        if not summary[IS_PARTIAL, k]:
            count_cell(matrix, (dependent_counts[k] + 1) * level_count + levels[voxel], words[voxel], 1.0, 1)
            continue
        if voxel >= start + _BLOCK_LENGTH:
            start = int(voxel)
            size = min(_BLOCK_LENGTH, voxels[-1] + 1 - start)
            _count_dependents(words, levels, start, size, steps, tolerance, digits, carry)
        remaining, x = words[voxel], np.uint64(voxel - start)
        while remaining:  # read one mask's count, and find all masks that have the same
            lane_bit, same_count, dependent_count = remaining & -remaining, remaining, 0
            for digit in range(digit_count):
                bit = digits[digit, x] & lane_bit != 0
                dependent_count |= bit << digit
                same_count &= digits[digit, x] ^ (bit - 1)
            count_cell(matrix, (dependent_count + 1) * level_count + levels[voxel], same_count, 1.0, 1)
            remaining ^= same_count
    flush_counters(matrix, 1.0)
    sums, out = allocate_sums(level_count), allocate_zero_table(FEATURE_COUNT + 1)
    _, _, totals, last_row = matrix
    for row in range(1, last_row[0] + 1):
        accumulate(out, FEATURE_COUNT, load(totals, row) * load(totals, row))
    add_cells(sums, matrix, level_count)
    add_features(sums, base_levels, out)
    return out
