"""The maximal correlation coefficient of a co-occurrence matrix, for a strip of lanes at once.

It is the second singular value of A[i, j] = p(i, j) / sqrt(px(i) py(j)). The first is 1, with the vector sqrt(px).
Lanczos iteration on A A', with that vector deflated, finds it in a few dozen products with the non-zero cells.
Arrays have `STRIP_LENGTH` columns here: whole tables would not stay in the CPU cache, and would converge no sooner than
their slowest lane.
"""

import math

import numpy as np

from reliomics.features.kernels import LANE_COUNT, STRIP_LENGTH
from reliomics.features.kernels.jit import helper, inline, leaf
from reliomics.features.kernels.lanes import Lanes, broadcast_strip, load_strip, maximum, sqrt, store_strip, where
from reliomics.features.kernels.tables import allocate_table

_EPSILON = float(np.spacing(1))
_RESIDUAL_TOLERANCE = 1e-7


@helper
def _allocate(row_count: int) -> np.ndarray:
    return allocate_table(row_count * STRIP_LENGTH // LANE_COUNT + 1).reshape(-1, STRIP_LENGTH)[:row_count]


@inline
def _load(rows: np.ndarray, row: int) -> Lanes:
    return load_strip(rows, row * STRIP_LENGTH)


@inline
def _store(rows: np.ndarray, row: int, value: Lanes) -> None:
    store_strip(rows, row * STRIP_LENGTH, value)


@leaf
def _multiply(a: np.ndarray, i: np.ndarray, j: np.ndarray, symmetric: bool, x: np.ndarray, y: np.ndarray) -> None:
    """Compute y = A x. If `symmetric`, A is the sum of the stored cells and their transpose."""
    for level in range(len(y)):
        _store(y, level, broadcast_strip(0.0))
    cell = np.uint64(0)
    while cell < i.size:
        row = i[cell]
        total, mirrored = broadcast_strip(0.0), _load(x, row)
        while cell < i.size and i[cell] == row:
            column, value = j[cell], _load(a, np.int64(cell))
            total += value * _load(x, column)
            if symmetric:
                _store(y, column, _load(y, column) + value * mirrored)
            cell += np.uint64(1)
        _store(y, row, _load(y, row) + total)


@leaf
def _orthonormalise(y: np.ndarray, x: np.ndarray, deflated: np.ndarray) -> tuple[Lanes, Lanes]:
    """Orthogonalise y against x and `deflated`, and normalise it. Return its component along x, and the remaining norm.

    A lane in which only rounding error remains has exhausted its Krylov space, and is set to zero.
    """
    along_x = along_deflated = squares = broadcast_strip(0.0)
    for level in range(len(y)):
        along_x += _load(y, level) * _load(x, level)
    for level in range(len(y)):
        _store(y, level, _load(y, level) - along_x * _load(x, level))
        along_deflated += _load(y, level) * _load(deflated, level)
    for level in range(len(y)):  # last, since the iteration amplifies any remainder of this component
        remainder = _load(y, level) - along_deflated * _load(deflated, level)
        _store(y, level, remainder)
        squares += remainder * remainder
    length = where(squares > 1e-26, sqrt(squares), 0)
    scale = where(length > 0, 1 / length, 0)
    for level in range(len(y)):
        _store(y, level, _load(y, level) * scale)
    return along_x, length


@leaf
def _find_largest_eigenvalue(alpha: np.ndarray, beta: np.ndarray, size: int, active_lanes: int) -> Lanes:
    """Return the largest eigenvalue of the tridiagonal matrix with diagonal alpha[k] and subdiagonal beta[k].

    Laguerre's method converges to it from above. The characteristic polynomial is the product of the pivots d.
    """
    x = broadcast_strip(0.0)
    for k in range(size):
        x = maximum(x, _load(alpha, k) + _load(beta, k) + _load(beta, k + 1) + 1e-15)
    for _ in range(100):
        inverse = slope = curvature = g = h = broadcast_strip(0.0)
        for k in range(size):
            coupling = _load(beta, k) * _load(beta, k) * inverse
            d = x - _load(alpha, k) - coupling
            slope, curvature = (
                1 + coupling * slope * inverse,
                coupling * inverse * (curvature - 2 * slope * slope * inverse),
            )
            active_lanes &= d > 0
            inverse = 1 / d
            g += slope * inverse
            h += (slope * slope * inverse - curvature) * inverse
        step = size / (g + sqrt(maximum((size - 1) * (size * h - g * g), 0)))
        x = where(active_lanes, x - step, x)
        active_lanes &= step > 1e-13 * x
        if not active_lanes:
            break
    return x


@leaf
def _compute_residual(alpha: np.ndarray, beta: np.ndarray, size: int, value: Lanes) -> Lanes:
    """Return the residual norm of the Ritz vector for `value`, which is built by backward recurrence."""
    below, element, squares = broadcast_strip(0.0), broadcast_strip(1.0), broadcast_strip(1.0)
    for k in range(size - 1, 0, -1):
        below, element = element, ((value - _load(alpha, k)) * element - _load(beta, k + 1) * below) / _load(beta, k)
        squares += element * element
    return _load(beta, size) / sqrt(squares)


@helper
def _find_second_singular_value(
    a: np.ndarray, i: np.ndarray, j: np.ndarray, symmetric: bool, deflated: np.ndarray, unfinished: int
) -> Lanes:
    """Return the value for the lanes in `unfinished`. `deflated` is the first singular vector."""
    level_count = len(deflated)
    max_iterations = 2 * level_count + 8
    x, y, previous, intermediate = (
        _allocate(level_count),
        _allocate(level_count),
        _allocate(level_count),
        _allocate(level_count),
    )
    alpha, beta, zero = _allocate(max_iterations), _allocate(max_iterations + 1), broadcast_strip(0.0)
    for level in range(level_count):
        pseudorandom = math.sin(1.0 + level * level)
        _store(x, level, where(_load(deflated, level) > 0, pseudorandom + math.copysign(0.5, pseudorandom), zero))
        _store(previous, level, zero)
    _orthonormalise(x, previous, deflated)
    _store(beta, 0, zero)

    result = zero
    for size in range(1, max_iterations + 1):
        _multiply(a, i if symmetric else j, j if symmetric else i, symmetric, x, intermediate)
        _multiply(a, i, j, symmetric, intermediate, y)
        for level in range(level_count):
            _store(y, level, _load(y, level) - _load(beta, size - 1) * _load(previous, level))
        along_x, length = _orthonormalise(y, x, deflated)
        _store(alpha, size - 1, along_x)
        _store(beta, size, length)
        previous, x, y = x, y, previous
        if size % 2 == 0:
            value = _find_largest_eigenvalue(alpha, beta, size, unfinished)
            result = where(unfinished, sqrt(maximum(value, 0)), result)
            unfinished &= _compute_residual(alpha, beta, size, value) > _RESIDUAL_TOLERANCE * result
            if not unfinished:
                break
    return result


@helper
def compute_maximal_correlation(
    counts: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    rows: np.ndarray,
    symmetric: bool,
    px: np.ndarray,
    py: np.ndarray,
    out: np.ndarray,
) -> None:
    """Store the coefficients in `out`, from the cells (i, j), whose `counts` are in `rows`, and the marginals."""
    a, deflated, cells = _allocate(i.size + 1), _allocate(len(px)), np.empty((2, i.size + 1), np.uint32)
    for lane in range(0, LANE_COUNT, STRIP_LENGTH):
        total, size = broadcast_strip(0.0), 0
        for level in range(len(px)):
            total += load_strip(px, level * LANE_COUNT + lane)
        if not total > 0:
            continue
        for level in range(len(px)):
            _store(deflated, level, sqrt(load_strip(px, level * LANE_COUNT + lane) / maximum(total, 1e-300)))
        for cell in range(i.size):  # the epsilon is pyradiomics', and affects the sixth digit for large masks
            n = load_strip(counts, rows[cell] * LANE_COUNT + lane)
            margins = load_strip(px, i[cell] * LANE_COUNT + lane) * load_strip(py, j[cell] * LANE_COUNT + lane)
            multiplicity = 2 if symmetric and i[cell] == j[cell] else 1
            _store(a, size, n / (multiplicity * sqrt(maximum(margins + _EPSILON * total * total, 1e-300))))
            cells[0, size], cells[1, size] = i[cell], j[cell]
            size += (n > 0) != 0
        value = _find_second_singular_value(a, cells[0, :size], cells[1, :size], symmetric, deflated, total > 0)
        store_strip(out, lane, value)
