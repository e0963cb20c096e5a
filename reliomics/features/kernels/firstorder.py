"""Statistics of the intensities, and of their histogram."""

import math

import numpy as np

from reliomics.features.kernels.jit import PARTITION_TYPE, STACK_TYPES, TABLE_TYPE, exact, kernel, leaf
from reliomics.features.kernels.lanes import broadcast, load, load_strip, store, store_strip
from reliomics.features.kernels.neighbours import Partition
from reliomics.features.kernels.tables import (
    allocate_key_buffers,
    allocate_matrix,
    allocate_table,
    allocate_zero_table,
    compute_entropy,
    compute_n_log_n,
    count_cell,
    count_keys,
    flush_counters,
)

STATISTIC_COUNT = 17


@exact
def _compute_quantile(x: np.ndarray, probability: float) -> float:
    """Return the quantile of sorted values. It is bit-identical to NumPy's, since it selects the robust values."""
    position = (x.size - 1) * probability
    index = int(position)
    low, high, t = x[index], x[min(index + 1, x.size - 1)], position - index
    return low + (high - low) * t if t < 0.5 else high - (high - low) * (1 - t)


@leaf
def _compute_mean_and_deviation(x: np.ndarray) -> tuple[float, float]:
    """Return the mean, and the mean absolute deviation from it."""
    total = deviation = 0.0
    for k in range(x.size):
        total += x[k]
    mean = total / x.size
    for k in range(x.size):
        deviation += abs(x[k] - mean)
    return mean, deviation / x.size


@leaf
def _compute_mask_statistics(x: np.ndarray, shift: float, voxel_volume: float, out: np.ndarray) -> None:
    n = x.size
    mean, deviation = _compute_mean_and_deviation(x)
    m2 = m3 = m4 = energy = 0.0
    for k in range(n):
        d = x[k] - mean
        m2 += d * d
        m3 += d * d * d
        m4 += d * d * d * d
        energy += (x[k] + shift) ** 2
    is_constant = x[0] == x[-1]
    variance = 0.0 if is_constant else m2 / n
    p10, p90 = _compute_quantile(x, 0.1), _compute_quantile(x, 0.9)
    start, stop = int((n - 1) * 0.1) + 1, int((n - 1) * 0.9)
    while start > 0 and x[start - 1] >= p10:
        start -= 1
    while stop < n and x[stop] <= p90:
        stop += 1

    out[0] = x[0]  # minimum intensity, 1GSF
    out[1] = p10  # 10th intensity percentile, QG58
    out[2] = _compute_quantile(x, 0.5)  # median intensity, Y12H
    out[3] = p90  # 90th intensity percentile, 8DWT
    out[4] = x[-1]  # maximum intensity, 84IY
    out[5] = _compute_quantile(x, 0.75) - _compute_quantile(x, 0.25)  # intensity interquartile range, SALO
    out[6] = x[-1] - x[0]  # intensity range, 2OJQ
    out[7] = mean  # mean intensity, Q4LE
    out[8] = variance  # intensity variance, ECT3
    out[9] = math.sqrt(variance)
    out[10] = 0.0 if is_constant else m3 / n / (variance * math.sqrt(variance))  # intensity skewness, KE2A
    out[11] = 0.0 if is_constant else m4 / n / variance**2  # 3 above the excess intensity kurtosis, IPH6
    out[12] = deviation  # mean absolute deviation, 4FUA
    out[13] = _compute_mean_and_deviation(x[start:stop])[1]  # robust mean absolute deviation, 1128
    out[14] = energy  # energy, N8CA, where there is no shift
    out[15] = energy * voxel_volume
    out[16] = math.sqrt(energy / n)  # root mean square intensity, 5ZWQ, where there is no shift


@kernel("f8[::1], i8[::1], i8, f8, f8")
def compute_statistics(
    values: np.ndarray, words: np.ndarray, mask_count: int, shift: float, voxel_volume: float
) -> np.ndarray:
    """Return an array of shape (mask_count, STATISTIC_COUNT), from ascending `values` and their `words`.

    `shift` is added to the values for the energies, and `voxel_volume` is in mm3.
    """
    out = np.empty((mask_count, STATISTIC_COUNT))
    if mask_count == 1:
        _compute_mask_statistics(values, shift, voxel_volume, out[0])
        return out
    mask_values = np.empty(values.size + 1)
    for lane in range(mask_count):
        n = 0
        for k in range(values.size):
            mask_values[np.uint64(n)] = values[k]
            n += words[k] >> lane & 1
        _compute_mask_statistics(mask_values[:n], shift, voxel_volume, out[lane])
    return out


@kernel(f"{STACK_TYPES}, {PARTITION_TYPE}, i8")
def compute_histogram(
    words: np.ndarray, voxels: np.ndarray, levels: np.ndarray, partition: Partition, level_count: int
) -> np.ndarray:
    """Return a table of the number of voxels at each level."""
    matrix, out = allocate_matrix(level_count, level_count), allocate_zero_table(level_count)
    (interiors, strips, boundary), (keys, scratch) = partition, allocate_key_buffers(matrix, voxels.size)
    for word, first_strip, strip_stop, _, _ in interiors:
        key_count = 0
        for strip in range(first_strip, strip_stop):
            store_strip(keys, key_count, load_strip(levels, strips[strip, 1]))
            key_count += strips[strip, 2]
        count_keys(matrix, keys[:key_count], scratch, word, 1.0)
    for column in boundary:
        count_cell(matrix, levels[voxels[column]], words[voxels[column]], 1.0, 1)
    flush_counters(matrix, 1.0)
    key_rows, _, totals, _ = matrix
    for level in range(level_count):
        if key_rows[level]:
            store(out, level, load(totals, key_rows[level]))
    return out


@kernel(TABLE_TYPE)
def compute_histogram_features(histogram: np.ndarray) -> np.ndarray:
    """Return a table of the entropy and the uniformity."""
    total = squares = sum_n_log_n = broadcast(0)
    for level in range(len(histogram)):
        n = load(histogram, level)
        total += n
        squares += n * n
        sum_n_log_n += compute_n_log_n(n)
    out = allocate_table(2)
    store(out, 0, compute_entropy(sum_n_log_n, total))  # discretised intensity entropy, TLU2
    store(out, 1, squares / (total * total))  # discretised intensity uniformity, BJ5W
    return out
