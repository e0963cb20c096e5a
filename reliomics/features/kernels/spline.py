"""Cubic B-spline interpolation with ITK's arithmetic, operation for operation.

pyradiomics truncates the result to the image's integer type. Where a new voxel coincides with an old one, the last bit
therefore decides its value. Vectors and matrices are in ITK's (x, y, z) order here, and arrays in (z, y, x) order.

A *geometry* is an (8, 3) array that locates an output grid in the source: the three rows of the output's
index-to-point matrix, the output's origin, the three rows of the source's point-to-index matrix, and its origin.
"""

import math

import numpy as np

from reliomics.features.kernels.jit import exact, kernel

Point = tuple[float, float, float]
Spline = tuple[np.ndarray, tuple[int, int, int], tuple[int, int, int]]
"""The coefficients of a box of the source, the (z, y, x) index at which that box starts, and the source's shape."""

ORIGIN_ROW = 3
"""The row of a geometry that has the output's origin."""

_SPLINE_TYPE = "Tuple((Array(f8, 3, 'C', readonly=True), UniTuple(i8, 3), UniTuple(i8, 3)))"


@exact
def _add_product(total: float, row: np.ndarray, x: float, y: float, z: float) -> float:
    return total + row[0] * x + row[1] * y + row[2] * z


@exact
def _transform_index(geometry: np.ndarray, i: float, j: float, k: float) -> Point:
    """Return the continuous index in the source of an index of the output."""
    x = _add_product(geometry[3, 0], geometry[0], i, j, k) - geometry[7, 0]
    y = _add_product(geometry[3, 1], geometry[1], i, j, k) - geometry[7, 1]
    z = _add_product(geometry[3, 2], geometry[2], i, j, k) - geometry[7, 2]
    return (
        _add_product(0.0, geometry[4], x, y, z),
        _add_product(0.0, geometry[5], x, y, z),
        _add_product(0.0, geometry[6], x, y, z),
    )


@exact
def _locate_row(geometry: np.ndarray, z: int, y: int, width: int) -> tuple[Point, Point]:
    """Return the continuous indices of a row's first voxel, and of the one after its last."""
    return _transform_index(geometry, 0.0, float(y), float(z)), _transform_index(
        geometry, float(width), float(y), float(z)
    )


@exact
def _locate_voxel(row: tuple[Point, Point], x: int, width: int) -> Point:
    (x0, y0, z0), (x1, y1, z1) = row
    fraction = x / width
    return x0 + fraction * (x1 - x0), y0 + fraction * (y1 - y0), z0 + fraction * (z1 - z0)


@exact
def _mirror(index: int, size: int) -> int:
    while not 0 <= index < size:
        index = (-index if index < 0 else 2 * size - 2 - index) if size > 1 else 0
    return index


@exact
def _find_support(position: float, start: int, size: int) -> tuple[tuple[np.uint64, ...], tuple[float, ...]]:
    """Return the four coefficients' indices relative to `start`, and their weights."""
    index = math.floor(np.float32(position))
    t = position - index
    w3 = 1 / 6 * t * t * t
    w0 = 1 / 6 + 0.5 * t * (t - 1) - w3
    w2 = t + w0 - 2 * w3
    i0, i1, i2, i3 = index - 1, index, index + 1, index + 2
    if i0 < 0 or i3 >= size:
        i0, i1, i2, i3 = _mirror(i0, size), _mirror(i1, size), _mirror(i2, size), _mirror(i3, size)
    indices = np.uint64(i0 - start), np.uint64(i1 - start), np.uint64(i2 - start), np.uint64(i3 - start)
    return indices, (w0, 1 - w0 - w2 - w3, w2, w3)


@exact
def _add_row(
    total: float,
    row: np.ndarray,
    columns: tuple[np.uint64, ...],
    weights: tuple[float, ...],
    y_weight: float,
    z_weight: float,
) -> float:
    for i in range(4):
        total += weights[i] * y_weight * z_weight * row[columns[i]]
    return total


@exact
def _interpolate(spline: Spline, point: Point, extrapolate: bool) -> float:
    """Return the spline's value. Outside the source it is 0, or that of the nearest voxel if `extrapolate`."""
    (coefficients, (z0, y0, x0), (depth, height, width)), (x, y, z) = spline, point
    if not (-0.5 <= x < width - 0.5 and -0.5 <= y < height - 0.5 and -0.5 <= z < depth - 0.5):
        if not extrapolate:
            return 0.0
        x = min(max(np.floor(x + 0.5), 0), width - 1)
        y = min(max(np.floor(y + 0.5), 0), height - 1)
        z = min(max(np.floor(z + 0.5), 0), depth - 1)
    columns, x_weights = _find_support(x, x0, width)
    rows, y_weights = _find_support(y, y0, height)
    planes, z_weights = _find_support(z, z0, depth)
    total = 0.0
    for k in range(4):
        plane = coefficients[planes[k]]
        total = _add_row(total, plane[rows[0]], columns, x_weights, y_weights[0], z_weights[k])
        total = _add_row(total, plane[rows[1]], columns, x_weights, y_weights[1], z_weights[k])
        total = _add_row(total, plane[rows[2]], columns, x_weights, y_weights[2], z_weights[k])
        total = _add_row(total, plane[rows[3]], columns, x_weights, y_weights[3], z_weights[k])
    return total


@kernel(f"{_SPLINE_TYPE}, f8[:, ::1], UniTuple(i8, 3), i8, b1")
def resample(
    spline: Spline, geometry: np.ndarray, shape: tuple[int, int, int], row_length: int, extrapolate: bool
) -> np.ndarray:
    """Return the spline's values on an output grid of `shape`, with the rounding of rows of `row_length` voxels."""
    out, (depth, height, width) = np.empty(shape), shape
    for z in range(depth):
        for y in range(height):
            row = _locate_row(geometry, z, y, row_length)
            for x in range(width):
                out[z, y, x] = _interpolate(spline, _locate_voxel(row, x, row_length), extrapolate)
    return out


@kernel(f"{_SPLINE_TYPE}, f8[:, ::1], f8[:, ::1], i8, i4[:, ::1], i8[:, ::1]")
def resample_window(
    spline: Spline,
    geometry: np.ndarray,
    outer_geometry: np.ndarray,
    outer_width: int,
    voxels: np.ndarray,
    window: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate those of some voxels whose position is rounded differently in a window than in an outer grid.

    Args:
        spline: The spline.
        geometry: The window's geometry.
        outer_geometry: The geometry of the outer grid.
        outer_width: Its `row_length`.
        voxels: The voxels' (z, y, x) indices in the outer grid, with shape (n, 3), in ascending order.
        window: The start and the stop of the window in the outer grid, with shape (2, 3).

    Returns:
        The rows of `voxels` that were interpolated, and their values.
    """
    (z0, y0, x0), (z1, y1, x1) = window
    indices, values, count, k = np.empty(len(voxels), np.int64), np.empty(len(voxels)), 0, 0
    while k < len(voxels):
        z, y = voxels[k, 0], voxels[k, 1]
        is_in_window = z0 <= z < z1 and y0 <= y < y1
        row, outer_row = _locate_row(geometry, z - z0, y - y0, x1 - x0), _locate_row(outer_geometry, z, y, outer_width)
        while k < len(voxels) and voxels[k, 1] == y and voxels[k, 0] == z:
            x = voxels[k, 2]
            if is_in_window and x0 <= x < x1:
                point = _locate_voxel(row, x - x0, x1 - x0)
                if point != _locate_voxel(outer_row, x, outer_width):
                    indices[count], values[count] = k, _interpolate(spline, point, False)
                    count += 1
            k += 1
    return indices[:count], values[:count]
