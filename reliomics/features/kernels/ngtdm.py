"""The neighbourhood gray tone difference matrix."""

import numpy as np

from reliomics.features.kernels.jit import PARTITION_TYPE, STACK_TYPES, SUMMARY_TYPE, TABLE_TYPE, helper, kernel, leaf
from reliomics.features.kernels.lanes import (
    absolute,
    accumulate,
    broadcast,
    floor,
    load,
    load_strip,
    maximum,
    store,
    store_strip,
    to_float64,
    where,
)
from reliomics.features.kernels.neighbours import IS_PARTIAL, LEVEL_SUM, NEIGHBOUR_COUNT, Partition
from reliomics.features.kernels.tables import allocate_table, allocate_zero_table

FEATURE_COUNT = 5

_COUNT_UNIT = 2**32
"""Packs two sums into one float: each neighbour adds this constant and its level."""


@leaf
def _evaluate_formulas(counts: np.ndarray, differences: np.ndarray, base_levels: np.ndarray, out: np.ndarray) -> None:
    """Store the features, from each level's voxel count n and its sum s of differences from the neighbours' mean."""
    total = occupied_count = sum_s = sum_ns = contrast = busyness = complexity = strength = broadcast(0)
    for a in range(len(counts)):
        n_a, s_a, i_a = load(counts, a), load(differences, a), a + 1 - load(base_levels, 0)
        total += n_a
        occupied_count += where(n_a > 0, 1, 0)
        sum_s += s_a
        sum_ns += n_a * s_a
        for b in range(a if n_a > 0 else 0):
            n_b, s_b, level_gap = load(counts, b), load(differences, b), a - b
            both_occupied = (n_a > 0) & (n_b > 0)
            if both_occupied:
                contrast += n_a * n_b * (2 * level_gap * level_gap)
                busyness += where(both_occupied, 2 * absolute(i_a * n_a - (i_a - level_gap) * n_b), 0)
                complexity += where(both_occupied, 2 * level_gap * (n_a * s_a + n_b * s_b) / (n_a + n_b), 0)
                strength += where(both_occupied, (n_a + n_b) * (2 * level_gap * level_gap), 0)
    pair_count = occupied_count * (occupied_count - 1)
    store(out, 0, where(sum_ns > 0, total / sum_ns, 1e6))  # coarseness, QCDE
    store(out, 1, where(pair_count > 0, contrast * sum_s / (total * total * total * pair_count), 0))  # contrast, 65HE
    store(out, 2, where(busyness > 0, sum_ns / busyness, 0))  # busyness, NQ30
    store(out, 3, complexity / total)  # complexity, HDEZ
    store(out, 4, where(sum_s > 0, strength / (total * sum_s), 0))  # strength, 1X9X


@helper
def _add_interior_differences(
    levels: np.ndarray, summary: np.ndarray, partition: Partition, differences: np.ndarray
) -> None:
    """Sum the differences by level once for each tile. Four partial sums keep successive additions independent."""
    (interiors, strips, _), sums = partition, np.zeros((len(differences), 4))
    neighbour_counts, level_sums = summary[NEIGHBOUR_COUNT], summary[LEVEL_SUM]
    keys, values = np.empty(summary.shape[1], np.int32), np.empty(summary.shape[1])
    for word, first_strip, strip_stop, _, _ in interiors:
        size = 0
        for strip in range(first_strip, strip_stop):
            level, count = load_strip(levels, strips[strip, 1]), load_strip(neighbour_counts, strips[strip, 0])
            excess = level * count - load_strip(level_sums, strips[strip, 0])
            store_strip(values, size, to_float64(maximum(excess, 0 - excess)) / to_float64(maximum(count, 1)))
            store_strip(keys, size, level)
            size += strips[strip, 2]
        for k in range(size):
            sums[np.uint32(keys[k]), k & 3] += values[k]
        for row in range(len(sums) if size else 0):
            accumulate(differences, row, where(word, sums[row, 0] + sums[row, 1] + sums[row, 2] + sums[row, 3], 0))
            sums[row] = 0


@kernel(f"{STACK_TYPES}, f8[::1], {TABLE_TYPE}, {SUMMARY_TYPE}, {PARTITION_TYPE}, i8[::1]")
def compute_features(
    words: np.ndarray,
    voxels: np.ndarray,
    levels: np.ndarray,
    base_levels: np.ndarray,
    histogram: np.ndarray,
    summary: np.ndarray,
    partition: Partition,
    steps: np.ndarray,
) -> np.ndarray:
    """Return a table of the features. A voxel without neighbours has a difference of zero."""
    differences = allocate_zero_table(len(histogram))
    _add_interior_differences(levels, summary, partition, differences)
    for k in partition[2]:
        voxel = voxels[k]
        word, level = words[voxel], levels[voxel]
        if summary[IS_PARTIAL, k]:
            packed_sum = broadcast(0)
            for step in steps:
                for neighbour in (np.uint64(voxel + step), np.uint64(voxel - step)):
                    packed_sum = where(words[neighbour], packed_sum + (levels[neighbour] + _COUNT_UNIT), packed_sum)
            neighbour_count = floor(packed_sum * (1 / _COUNT_UNIT))
            lane_differences = absolute((level + _COUNT_UNIT) * neighbour_count - packed_sum) / maximum(
                neighbour_count, 1
            )
            accumulate(differences, level, where(word, lane_differences, 0))
        else:
            shared_difference = abs(level * summary[NEIGHBOUR_COUNT, k] - summary[LEVEL_SUM, k]) / max(
                summary[NEIGHBOUR_COUNT, k], 1
            )
            accumulate(differences, level, where(word, shared_difference, 0))
    out = allocate_table(FEATURE_COUNT)
    _evaluate_formulas(histogram, differences, base_levels, out)
    return out
