"""The smallest box and the smallest ellipsoid around a convex hull."""

import math

import numpy as np

from reliomics.features.kernels.jit import kernel, leaf

_MAX_ITERATIONS = 1_000_000


@leaf
def _compute_extent(points: np.ndarray, point_count: int, a: float, b: float, c: float) -> float:
    """Return the extent along the unit vector (a, b, c) of the first `point_count` columns of `points`."""
    low, high = math.inf, -math.inf
    for k in range(point_count):
        position = a * points[0, k] + b * points[1, k] + c * points[2, k]
        low, high = position if position < low else low, position if position > high else high
    return high - low


@kernel("f8[:, ::1], f8[:, ::1], f8[:, ::1], i8[:, ::1]")
def find_minimum_box(
    points: np.ndarray, directions: np.ndarray, normals: np.ndarray, edges: np.ndarray
) -> tuple[float, float, float]:
    """Return the sides of the smallest enclosing box that has a face perpendicular to one of `directions`.

    The smallest rectangle around a projection has a side along an edge of the hull's silhouette.

    Args:
        points: The hull's vertices, with shape (3, n).
        directions: Unit vectors, with shape (m, 3).
        normals: The outward normal of each face, with shape (3, face_count).
        edges: For each edge, its two vertices and its two faces, with shape (edge_count, 4).
    """
    silhouette, silhouette_edges = np.empty(points.shape), np.empty(len(edges), np.int64)
    is_visible, last_index = np.empty(normals.shape[1], np.int64), np.empty(points.shape[1], np.int64)
    for vertex in range(last_index.size):
        last_index[vertex] = -1
    min_volume, sides = math.inf, (math.nan, math.nan, math.nan)
    for index in range(len(directions)):
        a, b, c = directions[index, 0], directions[index, 1], directions[index, 2]
        for face in range(is_visible.size):
            is_visible[face] = a * normals[0, face] + b * normals[1, face] + c * normals[2, face] > 1e-9
        edge_count = vertex_count = 0
        for edge in range(len(edges)):
            silhouette_edges[np.uint64(edge_count)] = edge
            edge_count += is_visible[np.uint64(edges[edge, 2])] ^ is_visible[np.uint64(edges[edge, 3])]
        for k in range(2 * edge_count):
            vertex = edges[silhouette_edges[k // 2], k % 2]
            if last_index[vertex] < index:
                for axis in range(3):
                    silhouette[axis, vertex_count] = points[axis, vertex]
                last_index[vertex], vertex_count = index, vertex_count + 1
        height = _compute_extent(points, points.shape[1], a, b, c)
        for k in range(edge_count):
            start, stop = edges[silhouette_edges[k], 0], edges[silhouette_edges[k], 1]
            p, q = points[0, stop] - points[0, start], points[1, stop] - points[1, start]
            r = points[2, stop] - points[2, start]
            u, v, w = b * r - c * q, c * p - a * r, a * q - b * p  # perpendicular to the direction and the edge
            norm = math.sqrt(u * u + v * v + w * w)
            u, v, w = u / norm, v / norm, w / norm
            width = _compute_extent(silhouette, vertex_count, u, v, w)
            length = _compute_extent(silhouette, vertex_count, b * w - c * v, c * u - a * w, a * v - b * u)
            if height * width * length < min_volume:
                min_volume, sides = height * width * length, (height, width, length)
    return sides


@kernel("f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], f8")
def optimise_ellipsoid_weights(
    points: np.ndarray, inverse: np.ndarray, weights: np.ndarray, distances: np.ndarray, tolerance: float
) -> None:
    """Update `weights` until the weighted covariance of the points gives their minimum volume enclosing ellipsoid.

    This is Khachiyan's algorithm with Wolfe and Atwood's away steps. All arrays but `points` are updated.

    Args:
        points: Homogeneous coordinates, with shape (4, n).
        inverse: The inverse of the weighted sum of the points' outer products.
        weights: Non-negative weights that sum to 1.
        distances: Each point's quadratic form under `inverse`. At the optimum none exceeds 4.
        tolerance: The fraction by which a distance may finally exceed 4.
    """
    for _ in range(_MAX_ITERATIONS):
        farthest, nearest, max_distance, min_distance = 0, 0, 0.0, math.inf
        for k in range(weights.size):
            if distances[k] > max_distance:
                farthest, max_distance = k, distances[k]
            if (distances[k] < min_distance) & (weights[k] > 0):
                nearest, min_distance = k, distances[k]
        if max_distance <= 4 * (1 + tolerance):
            return
        index = farthest if max_distance - 4 > 4 - min_distance else nearest
        min_step = -weights[index] / (1 - weights[index])
        step = max((distances[index] - 4) / (4 * max(distances[index] - 1, 1e-12)), min_step)
        a = b = c = d = 0.0
        for axis in range(4):
            x = points[axis, index]
            a, b = a + inverse[0, axis] * x, b + inverse[1, axis] * x
            c, d = c + inverse[2, axis] * x, d + inverse[3, axis] * x
        gain, scale = step / (1 - step + step * distances[index]), 1 / (1 - step)  # Sherman-Morrison update
        for k in range(weights.size):
            product = a * points[0, k] + b * points[1, k] + c * points[2, k] + d * points[3, k]
            distances[k] = (distances[k] - gain * product * product) * scale
            weights[k] *= 1 - step
        weights[index] = weights[index] + step if step > min_step else 0.0
        vector = (a, b, c, d)
        for row in range(4):
            for column in range(4):
                inverse[row, column] = (inverse[row, column] - gain * vector[row] * vector[column]) * scale
