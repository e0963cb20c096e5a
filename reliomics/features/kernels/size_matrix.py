"""The formulas shared by the run length, size zone and dependence matrices, which count by size and gray level.

`add_cell` and `finish_size` accumulate a matrix size by size into a table of sums, which `add_features` evaluates.
"""

import numpy as np

from reliomics.features.kernels.jit import helper, inline, leaf
from reliomics.features.kernels.lanes import Lanes, accumulate, broadcast, load, maximum, store, where
from reliomics.features.kernels.tables import (
    SparseMatrix,
    allocate_zero_table,
    clear_table,
    compute_entropy,
    compute_n_log_n,
    drain_cells,
)

FEATURE_COUNT = 16

# The rows of the table. From _LEVELS on there are three for each level: its sums of n, n / size^2 and n size^2.
_N_LOG_N, _CURRENT_SIZE_COUNT, _SIZE_SQUARES, _SUM_OF_SIZES, _LEVELS = range(5)


@helper
def allocate_sums(level_count: int) -> np.ndarray:
    """Allocate the table of sums for a matrix with `level_count` levels."""
    return allocate_zero_table(_LEVELS + 3 * level_count)


@inline
def add_cell(sums: np.ndarray, size: float, level: int, n: Lanes) -> None:
    """Add a cell with count `n`. Cells of equal size must be added consecutively."""
    accumulate(sums, _LEVELS + 3 * level, n)
    accumulate(sums, _LEVELS + 3 * level + 1, n * (1 / size**2))
    accumulate(sums, _LEVELS + 3 * level + 2, n * size**2)
    accumulate(sums, _CURRENT_SIZE_COUNT, n)
    if n > 1 or (n > 0) & (n < 1):
        accumulate(sums, _N_LOG_N, compute_n_log_n(n))


@leaf
def finish_size(sums: np.ndarray, size: float) -> None:
    """Complete the marginal sums after the last cell of `size`."""
    n = load(sums, _CURRENT_SIZE_COUNT)
    accumulate(sums, _SIZE_SQUARES, n * n)
    accumulate(sums, _SUM_OF_SIZES, n * size)
    store(sums, _CURRENT_SIZE_COUNT, 0.0)


@helper
def add_cells(sums: np.ndarray, matrix: SparseMatrix, level_count: int) -> None:
    """Drain a matrix whose keys are size * level_count + level into `sums`."""
    sizes, levels, rows = drain_cells(matrix, level_count)
    totals = matrix[2]
    for cell in range(rows.size):
        add_cell(sums, float(sizes[cell]), np.int64(levels[cell]), load(totals, rows[cell]))
        if cell == rows.size - 1 or sizes[cell + 1] != sizes[cell]:
            finish_size(sums, float(sizes[cell]))


@leaf
def add_features(sums: np.ndarray, base_levels: np.ndarray, out: np.ndarray) -> int:
    """Add the features to `out`, and clear `sums`. Return the word of the masks whose matrix is not empty.

    The comments give IBSI's names for runs, and its codes for runs, zones and dependence.
    """
    level_count = (len(sums) - _LEVELS) // 3
    total = sum_i = squares = small = large = low = high = small_low = small_high = large_low = large_high = broadcast(
        0
    )
    for level in range(level_count):
        row, i = _LEVELS + 3 * level, maximum(level + 1 - load(base_levels, 0), 1)
        n, n_small, n_large, inverse_i2 = load(sums, row), load(sums, row + 1), load(sums, row + 2), 1 / (i * i)
        total += n
        sum_i += n * level
        squares += n * n
        small += n_small
        large += n_large
        low += n * inverse_i2
        high += n * i * i
        small_low += n_small * inverse_i2
        small_high += n_small * i * i
        large_low += n_large * inverse_i2
        large_high += n_large * i * i
    non_empty = total > 0
    inverse_total = where(non_empty, 1 / total, 0)
    mean_level, level_scatter = sum_i / maximum(total, 1e-300), broadcast(0)
    for level in range(level_count):
        level_scatter += load(sums, _LEVELS + 3 * level) * (level - mean_level) * (level - mean_level)
    sum_j, size_squares = load(sums, _SUM_OF_SIZES), load(sums, _SIZE_SQUARES)

    accumulate(out, 0, small * inverse_total)  # short runs emphasis, 22OV 5QRC SODN
    accumulate(out, 1, large * inverse_total)  # long runs emphasis, W4KF 48P8 IMOQ
    accumulate(out, 2, low * inverse_total)  # low grey level run emphasis, V3SW XMSY TL9H
    accumulate(out, 3, high * inverse_total)  # high grey level run emphasis, G3QZ 5GN9 OAE7
    accumulate(out, 4, small_low * inverse_total)  # short run low grey level emphasis, HTZT 5RAI EQ3F
    accumulate(out, 5, small_high * inverse_total)  # short run high grey level emphasis, GD3A HW1V JA6D
    accumulate(out, 6, large_low * inverse_total)  # long run low grey level emphasis, IVPO YH51 NBZI
    accumulate(out, 7, large_high * inverse_total)  # long run high grey level emphasis, 3KUM J17V 9QMG
    accumulate(out, 8, squares * inverse_total)  # grey level non-uniformity, R5YN JNSA FP8K
    accumulate(out, 9, squares * inverse_total * inverse_total)  # normalised grey level non-uniformity, OVBL Y1RO
    accumulate(out, 10, size_squares * inverse_total)  # run length non-uniformity, W92Y 4JP3 Z87G
    accumulate(
        out, 11, size_squares * inverse_total * inverse_total
    )  # normalised run length non-uniformity, IC23 VB3A OKJI
    accumulate(out, 12, where(non_empty, total / sum_j, 0))  # run percentage, 9ZK5 P30P
    accumulate(out, 13, level_scatter * inverse_total)  # grey level variance, 8CE5 BYLV 1PFV
    accumulate(
        out, 14, maximum(large * total - sum_j * sum_j, 0) * inverse_total * inverse_total
    )  # run length variance, SXLW 3NSA DNX2
    accumulate(
        out, 15, where(non_empty, compute_entropy(load(sums, _N_LOG_N), total), 0)
    )  # run entropy, HJ9O GU8N FCBV
    clear_table(sums)
    return non_empty
