"""Tables and sparse count matrices with a lane for each mask, and their entropy."""

import math

import numpy as np

from reliomics.features.kernels import LANE_COUNT, STRIP_LENGTH
from reliomics.features.kernels.jit import helper, inline, leaf
from reliomics.features.kernels.lanes import (
    Lanes,
    accumulate,
    drain_counters,
    exponent,
    increment_counters,
    load,
    load_strip,
    lowest_bit,
    mantissa,
    store,
    store_strip,
    where,
)

SparseMatrix = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""A sparse count matrix for each mask. A cell has an integer key, and is assigned a row when it is first counted.

The elements are each key's row (0 for none), the rows' byte counters, their totals, and the last row in use.
"""

_MIN_DENSE_OCCUPANCY = 1 / 8
"""With fewer counts for each possible key, scanning a dense histogram costs more than it saves."""
_MAX_REPLICATED_KEYS = 2**14
"""A histogram up to this size has four copies, so that successive counts of one key do not wait for each other."""


@helper
def _allocate_aligned(size: int) -> np.ndarray:
    """Allocate `size` bytes on a cache line boundary. Pages are committed only when they are written."""
    buffer = np.empty(size + 64, np.uint8)
    start = -np.int64(buffer.ctypes.data) % 64
    return buffer[start : start + size]


@helper
def allocate_table(row_count: int) -> np.ndarray:
    """Allocate an uninitialised table."""
    return _allocate_aligned(row_count * LANE_COUNT * 8).view(np.float64).reshape(row_count, LANE_COUNT)


@leaf
def clear_table(table: np.ndarray) -> None:
    """Set a table to zero."""
    for row in range(len(table)):
        store(table, row, 0.0)


@helper
def allocate_zero_table(row_count: int) -> np.ndarray:
    """Allocate a table of zeros."""
    table = allocate_table(row_count)
    clear_table(table)
    return table


@helper
def repeat_lanes(table: np.ndarray, lane_count: int) -> np.ndarray:
    """Return a table in which the first `lane_count` lanes repeat, so that spare lanes can serve other directions."""
    out = allocate_table(len(table))
    for lane in range(LANE_COUNT):
        source_lane = lane % lane_count
        for row in range(len(table)):
            out[row, lane] = table[row, source_lane]
    return out


@helper
def average_directions(sums: np.ndarray, lane_count: int) -> np.ndarray:
    """Add up the repeats of the first `lane_count` lanes, and return the rows divided by the last, which is a count."""
    for row in range(len(sums)):
        for lane in range(LANE_COUNT - 1, lane_count - 1, -1):
            sums[row, lane - lane_count] += sums[row, lane]
    for row in range(len(sums) - 1):
        store(sums, row, load(sums, row) / load(sums, len(sums) - 1))
    return sums[:-1]


@helper
def allocate_matrix(key_count: int, max_cell_count: int) -> SparseMatrix:
    """Allocate an empty matrix for keys below `key_count`, of which at most `max_cell_count` will be counted."""
    row_count = min(key_count, max_cell_count) + 1
    return (
        np.zeros(key_count, np.uint32),
        _allocate_aligned(row_count * LANE_COUNT),
        allocate_table(row_count),
        np.zeros(1, np.uint32),
    )


@inline
def count_cell(matrix: SparseMatrix, key: int, word: int, weight: float, n: int) -> None:
    """Count one cell `n` times for the masks in `word`. `weight` must be constant until `flush_counters`."""
    key_rows, counters, totals, last_row = matrix
    row = key_rows[np.uint64(key)]
    if not row:
        last_row[0] += 1
        row = key_rows[np.uint64(key)] = last_row[0]
        drain_counters(counters, row)
        store(totals, row, 0.0)
    if n > 128:
        accumulate(totals, row, where(word, weight * n, 0))
    elif increment_counters(counters, row, word, n):
        accumulate(totals, row, weight * drain_counters(counters, row))


@helper
def allocate_key_buffers(matrix: SparseMatrix, max_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Allocate an array for `max_size` keys and a spare strip, and the scratch histogram for `count_keys`."""
    key_count = matrix[0].size
    copy_count = 0 if max_size < key_count * _MIN_DENSE_OCCUPANCY else 4 if key_count <= _MAX_REPLICATED_KEYS else 1
    return np.empty(max_size + STRIP_LENGTH, np.int32), np.zeros(copy_count * (key_count + STRIP_LENGTH), np.int32)


@leaf
def count_keys(matrix: SparseMatrix, keys: np.ndarray, histogram: np.ndarray, word: int, weight: float) -> None:
    """Count the cells in `keys` for the masks in `word`. A key equal to the matrix's key count is ignored."""
    key_count = matrix[0].size
    if keys.size < key_count * _MIN_DENSE_OCCUPANCY:
        for key in keys:
            if key < key_count:
                count_cell(matrix, key, word, weight, 1)
        return
    step = key_count + STRIP_LENGTH if key_count <= _MAX_REPLICATED_KEYS else 0
    second, third, fourth = histogram[step:], histogram[2 * step :], histogram[3 * step :]
    for k in range(keys.size // 4):
        histogram[np.uint32(keys[4 * k])] += 1
        second[np.uint32(keys[4 * k + 1])] += 1
        third[np.uint32(keys[4 * k + 2])] += 1
        fourth[np.uint32(keys[4 * k + 3])] += 1
    for key in keys[keys.size // 4 * 4 :]:
        histogram[key] += 1
    for copy in range(4):
        histogram[copy * step + key_count] = 0
    for start in range(0, key_count, STRIP_LENGTH):
        counts = load_strip(histogram, start)
        if step:
            counts += load_strip(second, start) + load_strip(third, start) + load_strip(fourth, start)
        occupied = counts > 0
        if occupied:
            store_strip(histogram, start, counts)
            while occupied:
                key, occupied = start + np.int64(lowest_bit(occupied)), occupied & (occupied - 1)
                count_cell(matrix, key, word, weight, histogram[key])
            for copy in range(4):
                store_strip(histogram, start + copy * step, counts * 0)


@leaf
def flush_counters(matrix: SparseMatrix, weight: float) -> None:
    """Add the byte counters, multiplied by `weight`, to the totals."""
    _, counters, totals, last_row = matrix
    for row in range(1, last_row[0] + 1):
        accumulate(totals, row, weight * drain_counters(counters, row))


@helper
def drain_cells(matrix: SparseMatrix, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return i, j and the row of each counted cell, in order of the key i * width + j, and reset the matrix."""
    key_rows, _, _, last_row = matrix
    size, last_row[0] = np.int64(last_row[0]), 0
    cells = np.empty((3, size + 1), np.uint32)
    cell_count = i = 0
    while cell_count < size:
        rows = key_rows[i * width : (i + 1) * width]
        for j in range(width):
            index = np.uint64(cell_count)
            cells[0, index], cells[1, index], cells[2, index] = i, j, rows[j]
            cell_count += rows[j] != 0
            rows[j] = 0
        i += 1
    return cells[0, :size], cells[1, :size], cells[2, :size]


@inline
def compute_n_log_n(n: Lanes) -> Lanes:
    """Return n log2 n, or zero for zero.

    With n = m 2^e, r = sqrt(2) and s = (m - r) / (m + r), ln(m / r) = 2 (s + s^3 / 3 + s^5 / 5 + ...).
    """
    m = mantissa(n)
    s = (m - math.sqrt(2)) / (m + math.sqrt(2))
    t = s * s
    series = 1 / 9 + t * (1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17))))
    series = 1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * series)))
    return n * (exponent(n) + 0.5 + 2 / math.log(2) * s * series)


@leaf
def compute_entropy(sum_n_log_n: Lanes, total: Lanes) -> Lanes:
    """Return -sum(p log2 p), where p = n / total."""
    bits = (compute_n_log_n(total) - sum_n_log_n) / total
    return where(bits < 1e-13, 0.0, bits)
