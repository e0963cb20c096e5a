"""The gray level co-occurrence matrix."""

import numpy as np

from reliomics.features.kernels import LANE_COUNT
from reliomics.features.kernels.jit import PARTITION_TYPE, STACK_TYPES, TABLE_TYPE, kernel, leaf
from reliomics.features.kernels.lanes import (
    Lanes,
    accumulate,
    broadcast,
    exp,
    load,
    load_strip,
    maximum,
    sqrt,
    store,
    store_strip,
    where,
)
from reliomics.features.kernels.mcc import compute_maximal_correlation
from reliomics.features.kernels.neighbours import Partition
from reliomics.features.kernels.tables import (
    SparseMatrix,
    allocate_key_buffers,
    allocate_matrix,
    allocate_table,
    allocate_zero_table,
    average_directions,
    clear_table,
    compute_entropy,
    compute_n_log_n,
    count_cell,
    count_keys,
    drain_cells,
    flush_counters,
    repeat_lanes,
)

FEATURE_COUNT = 24
_MCC_ROW = 23


@leaf
def _count_boundary_pairs(
    words: np.ndarray,
    voxels: np.ndarray,
    levels: np.ndarray,
    level_count: int,
    step: int,
    lane_shift: int,
    weight: float,
    symmetric: bool,
    matrix: SparseMatrix,
) -> None:
    """Count pairs for each mask separately. A symmetric matrix is counted in its upper triangle only."""
    neighbour_words, neighbour_levels = words[step:], levels[step:]
    for voxel in voxels:
        pair_word = words[voxel] & neighbour_words[voxel]
        if pair_word:
            i, j = levels[voxel], neighbour_levels[voxel]
            if symmetric:
                i, j = min(i, j), max(i, j)
            count_cell(matrix, i * level_count + j, pair_word << lane_shift, weight, 1)


@leaf
def _list_interior_pairs(
    strips: np.ndarray, levels: np.ndarray, level_count: int, step: int, symmetric: bool, keys: np.ndarray
) -> int:
    """Store the key of each voxel's pair, and return their number. One that leaves the masks gets the ignored key."""
    size = 0
    for strip in range(len(strips)):
        i, j = load_strip(levels, strips[strip, 1]), load_strip(levels, strips[strip, 1] + step)
        swapped = i > j if symmetric else 0
        store_strip(
            keys, size, where(j > -1, where(swapped, j, i) * level_count + where(swapped, i, j), level_count**2)
        )
        size += strips[strip, 2]
    return size


@leaf
def _sum_cells(
    counts: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    rows: np.ndarray,
    symmetric: bool,
    margins: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Sum by i, j, i + j and |i - j| into `margins`. Return the total, the largest n, sum(n^2) and sum(n log n)."""
    px, py, sums, differences = margins
    for table in margins:
        clear_table(table)
    total = max_count = squares = sum_n_log_n = broadcast(0)
    for cell in range(i.size):
        a, b, n = np.int64(i[cell]), np.int64(j[cell]), load(counts, rows[cell])
        if symmetric and a == b:  # the diagonal is its own mirror image
            n *= 2
            store(counts, rows[cell], n)
        else:
            accumulate(py, b, n)
        accumulate(px, a, n)
        multiplicity = 2.0 if symmetric and a != b else 1.0
        accumulate(sums, a + b, multiplicity * n)
        accumulate(differences, abs(a - b), multiplicity * n)
        total += multiplicity * n
        max_count = maximum(max_count, n)
        squares += multiplicity * n * n
        if n > 1 or (n > 0) & (n < 1):
            sum_n_log_n += multiplicity * compute_n_log_n(n)
    return total, max_count, squares, sum_n_log_n


@leaf
def _compute_moments(counts: np.ndarray, total: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Return the mean, the second to fourth central moments and the entropy of the distribution over a table's rows."""
    mean = sum_n_log_n = m2 = m3 = m4 = broadcast(0)
    occupied_lanes = varying_lanes = 0
    for k in range(len(counts)):
        n = load(counts, k)
        if n > 0:
            mean += k * n
            sum_n_log_n += compute_n_log_n(n)
            varying_lanes |= occupied_lanes & (n > 0)
            occupied_lanes |= n > 0
    mean /= total
    for k in range(len(counts)):
        d = k - mean
        square = load(counts, k) * d * d
        m2 += square
        m3 += square * d
        m4 += square * d * d
    inverse_total = where(varying_lanes, 1 / total, 0)
    return mean, m2 * inverse_total, m3 * inverse_total, m4 * inverse_total, compute_entropy(sum_n_log_n, total)


@leaf
def _evaluate_formulas(
    joint: tuple[Lanes, Lanes, Lanes, Lanes],
    margins: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    symmetric: bool,
    base_levels: Lanes,
    max_gray_level: Lanes,
    out: np.ndarray,
) -> None:
    """Store all features except MCC in `out`."""
    (total, max_count, squares, sum_n_log_n), (px, py, sums, differences) = joint, margins
    x = _compute_moments(px, total)
    y = x if symmetric else _compute_moments(py, total)
    mean_x, variance_x, entropy_x = x[0] - base_levels + 1, x[1], x[4]
    mean_y, variance_y, entropy_y = y[0] - base_levels + 1, y[1], y[4]
    _, tendency, shade, prominence, sum_entropy = _compute_moments(sums, total)
    mean_difference, difference_variance, _, _, difference_entropy = _compute_moments(differences, total)
    inverse = inverse_normalised = moment = moment_normalised = inverse_variance = broadcast(0)
    for k in range(len(differences)):
        n = load(differences, k)
        if n > 0:
            inverse += n * (1 / (1 + k))
            inverse_normalised += n * max_gray_level / (max_gray_level + k)
            moment += n * (1 / (1 + k * k))
            moment_normalised += n * max_gray_level * max_gray_level / (max_gray_level * max_gray_level + k * k)
            inverse_variance += n * (1 / (k * k) if k else 0.0)
    covariance, variances = (tendency - variance_x - variance_y) / 2, variance_x * variance_y
    joint_entropy = compute_entropy(sum_n_log_n, total)
    information = entropy_x + entropy_y - joint_entropy  # both HXY1 and HXY2 equal HX + HY
    informative = information > 1e-13

    store(out, 0, max_count / total)  # joint maximum, GYBY
    store(out, 1, mean_x)  # joint average, 60VM
    store(out, 2, variance_x)  # joint variance, UR99
    store(out, 3, joint_entropy)  # joint entropy, TU9B
    store(out, 4, mean_difference)  # difference average, TF7R
    store(out, 5, difference_variance)  # difference variance, D3YU
    store(out, 6, difference_entropy)  # difference entropy, NTRS
    store(out, 7, mean_x + mean_y)  # sum average, ZGXS
    store(out, 8, sum_entropy)  # sum entropy, P6QZ
    store(out, 9, squares / (total * total))  # angular second moment, 8ZQL
    store(out, 10, difference_variance + mean_difference * mean_difference)  # contrast, ACUI
    store(out, 11, inverse / total)  # inverse difference, IB1Z
    store(out, 12, inverse_normalised / total)  # normalised inverse difference, NDRX
    store(out, 13, moment / total)  # inverse difference moment, WF0Z
    store(out, 14, moment_normalised / total)  # normalised inverse difference moment, 1QCO
    store(out, 15, inverse_variance / total)  # inverse variance, E8JP
    store(out, 16, where(variances > 0, covariance / sqrt(variances), 1))  # correlation, NI2N
    store(out, 17, covariance + mean_x * mean_y)  # autocorrelation, QWB0
    store(out, 18, tendency)  # cluster tendency, DG8W
    store(out, 19, shade)  # cluster shade, 7NFM
    store(out, 20, prominence)  # cluster prominence, AE86
    store(out, 21, where(informative, -1 * information / maximum(entropy_x, entropy_y), 0))  # first measure, R8DG
    store(out, 22, where(informative, sqrt(1 - exp(-2 * information)), 0))  # second measure, JN9H


@kernel(f"{STACK_TYPES}, f8[::1], {TABLE_TYPE}, i8, {PARTITION_TYPE}, i8, i8[::1], f8[::1], b1, b1, b1")
def compute_features(
    words: np.ndarray,
    voxels: np.ndarray,
    levels: np.ndarray,
    base_levels: np.ndarray,
    level_bounds: np.ndarray,
    level_count: int,
    partition: Partition,
    lane_count: int,
    steps: np.ndarray,
    weights: np.ndarray,
    merge: bool,
    symmetric: bool,
    with_mcc: bool,
) -> np.ndarray:
    """Return a table of the features, averaged over the directions in which a mask has pairs of voxels.

    The package's docstring describes the parameters that are not listed here.

    Args:
        level_bounds: A table of each mask's lowest level and its highest.
        lane_count: The number of lanes that the masks use. The other lanes process further directions.
        weights: The weight of each of `steps`.
        merge: Compute the features of the weighted sum of the matrices, instead of averaging.
        symmetric: Count each pair in both orders.
        with_mcc: Compute the maximal correlation coefficient. Otherwise its row is meaningless.
    """
    directions_per_matrix = steps.size if merge else LANE_COUNT // lane_count
    matrix = allocate_matrix(level_count**2, voxels.size * directions_per_matrix)
    (interiors, strips, boundary_columns), (keys, scratch) = partition, allocate_key_buffers(matrix, voxels.size)
    boundary = np.empty(boundary_columns.size, np.uint32)
    for k, column in enumerate(boundary_columns):
        boundary[k] = voxels[column]
    counts, px = matrix[2], allocate_table(level_count)
    py = px if symmetric else allocate_table(level_count)
    margins = px, py, allocate_table(2 * level_count - 1), allocate_table(level_count)
    lane_bases = load(repeat_lanes(base_levels.reshape(1, LANE_COUNT), lane_count), 0)
    max_gray_level = load(repeat_lanes(level_bounds, lane_count), 1) - lane_bases + 1
    direction_features = allocate_zero_table(FEATURE_COUNT + 1)  # the last row counts the matrices
    sums = allocate_zero_table(FEATURE_COUNT + 1)
    for k, step in enumerate(steps):
        lane_shift = 0 if merge else k % directions_per_matrix * lane_count
        _count_boundary_pairs(words, boundary, levels, level_count, step, lane_shift, weights[k], symmetric, matrix)
        for word, first_strip, strip_stop, _, _ in interiors:
            size = _list_interior_pairs(strips[first_strip:strip_stop], levels, level_count, step, symmetric, keys)
            count_keys(matrix, keys[:size], scratch, word << lane_shift, weights[k])
        is_complete = (k + 1) % directions_per_matrix == 0 or k + 1 == steps.size
        if is_complete or weights[k + 1] != weights[k]:
            flush_counters(matrix, weights[k])
        if is_complete:
            i, j, rows = drain_cells(matrix, level_count)
            joint = _sum_cells(counts, i, j, rows, symmetric, margins)
            _evaluate_formulas(joint, margins, symmetric, lane_bases, max_gray_level, direction_features)
            if with_mcc:
                compute_maximal_correlation(counts, i, j, rows, symmetric, px, py, direction_features[_MCC_ROW])
            store(direction_features, FEATURE_COUNT, 1.0)
            for feature in range(len(direction_features)):
                accumulate(sums, feature, where(joint[0] > 0, load(direction_features, feature), 0))
    out = average_directions(sums, lane_count)
    has_one_level = (load(level_bounds, 0) == load(level_bounds, 1)) & (load(sums, FEATURE_COUNT) > 0)
    store(out, _MCC_ROW, where(has_one_level, 1, load(out, _MCC_ROW)))
    return out
