"""Moments of masks, and pattern counts and diameters of their surface meshes."""

import math

import numpy as np

from reliomics.features.kernels import LANE_COUNT, STRIP_LENGTH
from reliomics.features.kernels.jit import helper, inline, kernel, leaf
from reliomics.features.kernels.lanes import (
    Lanes,
    accumulate,
    broadcast,
    broadcast_strip,
    load,
    load_strip,
    lowest_bit,
    max_element,
    maximum,
    store,
    where,
)
from reliomics.features.kernels.tables import allocate_zero_table

Point = tuple[float, float, float]

_STRIP_INDICES = np.arange(STRIP_LENGTH, dtype=float)


@kernel("i8[:, :, ::1]")
def compute_moments(words: np.ndarray) -> np.ndarray:
    """Return a table whose row 4 a + b, for b <= a, is the sum of u[a] u[b] over a mask, where u = (1, z, y, x)."""
    sums = allocate_zero_table(16)
    for z in range(words.shape[0]):
        for y in range(words.shape[1]):
            n = sum_x = sum_xx = broadcast(0)
            for x in range(words.shape[2]):
                if words[z, y, x]:
                    inside_lanes = where(words[z, y, x], 1, 0)
                    n += inside_lanes
                    sum_x += inside_lanes * x
                    sum_xx += inside_lanes * (x * x)
            u = (1, z, y)
            for a in range(3):
                accumulate(sums, 12 + a, sum_x * u[a])
                for b in range(a + 1):
                    accumulate(sums, 4 * a + b, n * (u[a] * u[b]))
            accumulate(sums, 15, sum_xx)
    return sums


@kernel("i8[:, :, ::1], i8[::1], f8[:, ::1]")
def count_cube_patterns(words: np.ndarray, corners: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return a table of how many cubes (or squares) on each mask's surface have each pattern of inside corners.

    `corners` has the flat step to each corner. An extra last row sums the dot products of those cubes' positions with
    their patterns' `normals`.
    """
    _, height, width = words.shape
    flat, pattern_count = words.reshape(words.size), len(normals)
    counts = allocate_zero_table(pattern_count + 1)
    for cube in range(words.size - corners[-1]):
        any_inside, all_inside = 0, -1
        for corner in corners:
            any_inside |= flat[cube + corner]
            all_inside &= flat[cube + corner]
        crossing = any_inside & ~all_inside
        if not crossing:
            continue
        z, y, x = cube // (height * width), cube // width % height, cube % width
        while crossing:
            lane_bit, pattern, same_pattern = crossing & -crossing, 0, crossing
            for k in range(corners.size):
                inside = flat[cube + corners[k]] & lane_bit != 0
                pattern |= inside << k
                same_pattern &= flat[cube + corners[k]] ^ (inside - 1)
            accumulate(counts, pattern, where(same_pattern, 1, 0))
            moment = z * normals[pattern, 0] + y * normals[pattern, 1] + x * normals[pattern, 2]
            accumulate(counts, pattern_count, where(same_pattern, moment, 0))
            crossing ^= same_pattern
    return counts


@inline
def _get_point(points: np.ndarray, k: int) -> Point:
    """Return a column of `points`, which has a row for each coordinate, and a spare strip of columns."""
    return points[0, k], points[1, k], points[2, k]


@inline
def _compute_squared_distances(points: np.ndarray, start: int, count: int, origin: Point) -> Lanes:
    """Return the values for a strip of points, with -1 from index `count` on."""
    z, y = load_strip(points[0], start) - origin[0], load_strip(points[1], start) - origin[1]
    x = load_strip(points[2], start) - origin[2]
    return where(load_strip(_STRIP_INDICES, 0) < count - start, z * z + y * y + x * x, -1)


@leaf
def _find_farthest_point(points: np.ndarray, count: int, origin: Point) -> tuple[float, int]:
    """Return the largest distance from `origin` to any of the first `count` points, and that point's index."""
    max_squares = starts = broadcast_strip(-1.0)
    for start in range(0, count, STRIP_LENGTH):
        squares = _compute_squared_distances(points, start, count, origin)
        starts, max_squares = where(squares > max_squares, start, starts), maximum(squares, max_squares)
    max_square = max_element(max_squares)
    index = max_element(where(max_squares == max_square, starts + load_strip(_STRIP_INDICES, 0), 0))
    return math.sqrt(max_square), int(index)


@leaf
def _compute_diameter(points: np.ndarray, count: int, max_distance: float) -> float:
    """Return the larger of `max_distance` and the diameter of the first `count` points, which are overwritten."""
    if count < 2:
        return max_distance
    # Two far points give a lower bound, and a centre. The ends of a longer chord are far from that centre.
    first = _get_point(points, _find_farthest_point(points, count, _get_point(points, 0))[1])
    distance, index = _find_farthest_point(points, count, first)
    second, max_distance = _get_point(points, index), max(max_distance, distance)
    centre = (first[0] + second[0]) / 2, (first[1] + second[1]) / 2, (first[2] + second[2]) / 2
    while count > 1:
        radius, index = _find_farthest_point(points, count, centre)
        if 2 * radius <= max_distance:
            break
        max_distance = max(max_distance, _find_farthest_point(points, count, _get_point(points, index))[0])
        count, kept_count = count - 1, 0
        points[0, index], points[1, index], points[2, index] = _get_point(points, count)
        for start in range(0, count, STRIP_LENGTH):
            kept = _compute_squared_distances(points, start, count, centre) > (max_distance - radius) ** 2
            while kept:
                point, kept = _get_point(points, start + np.int64(lowest_bit(kept))), kept & (kept - 1)
                points[0, kept_count], points[1, kept_count], points[2, kept_count] = point
                kept_count += 1
        count = kept_count
    return max_distance


@leaf
def _mark_interior_vertices(lines: np.ndarray, out: np.ndarray) -> None:
    """Store, at each position, the word of the masks that have a vertex both before and after it on the middle axis."""
    for a in range(lines.shape[0]):
        for c in range(lines.shape[2]):
            before = after = 0
            for b in range(lines.shape[1]):
                out[a, b, c] = before
                before |= lines[a, b, c]
            for b in range(lines.shape[1] - 1, -1, -1):
                out[a, b, c] &= after
                after |= lines[a, b, c]


@helper
def _find_extreme_vertices(words: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return mesh vertices in half voxels, and the masks in which each may end a diameter at fixed z, y, x, or in 3D.

    A vertex is the midpoint between neighbours along one of `axes`. One that lies between two others ends no diameter.
    """
    depth, height, width = words.shape
    flat, size = words.reshape(words.size), words.size
    coordinates, masks = np.empty((size * axes.size, 3), np.int32), np.empty((4, size * axes.size), np.int64)
    surface, interior = np.zeros(size, np.int64), np.empty((3, size), np.int64)
    n = 0
    for axis in axes:
        step = (height * width, width, 1)[axis]
        for voxel in range(size - step):
            surface[voxel] = flat[voxel] ^ flat[voxel + step]
        for k, lines in enumerate(((1, depth, height * width), (depth, height, width), (depth * height, width, 1))):
            _mark_interior_vertices(surface.reshape(lines), interior[k].reshape(lines))
        for voxel in range(size - step):
            z, y, x = ~interior[0, voxel], ~interior[1, voxel], ~interior[2, voxel]
            inside_lanes = surface[voxel]
            if inside_lanes & (y & x | z & x | z & y):
                masks[0, n], masks[1, n], masks[2, n] = inside_lanes & y & x, inside_lanes & z & x, inside_lanes & z & y
                masks[3, n] = inside_lanes & z & y & x
                coordinates[n, 0], coordinates[n, 1] = voxel // (height * width) * 2, voxel // width % height * 2
                coordinates[n, 2] = voxel % width * 2
                coordinates[n, axis] += 1
                n += 1
    return coordinates[:n], masks


@helper
def _update_diameters(
    coordinates_mm: np.ndarray, masks: np.ndarray, vertices: np.ndarray, max_distance: np.ndarray
) -> None:
    """Raise each mask's `max_distance` to the largest distance between two of `vertices` that belong to that mask."""
    z = y = x = 0.0
    for vertex in vertices:
        z, y, x = z + coordinates_mm[vertex, 0], y + coordinates_mm[vertex, 1], x + coordinates_mm[vertex, 2]
    z, y, x = z / vertices.size, y / vertices.size, x / vertices.size
    radii, max_radius = np.empty(vertices.size), broadcast(0)
    for k, vertex in enumerate(vertices):
        dz, dy, dx = coordinates_mm[vertex, 0] - z, coordinates_mm[vertex, 1] - y, coordinates_mm[vertex, 2] - x
        radii[k] = math.sqrt(dz * dz + dy * dy + dx * dx)
        max_radius = where(masks[vertex], maximum(max_radius, radii[k]), max_radius)
    min_radius = load(max_distance, 0) - max_radius  # a vertex nearer to the centre ends no longer chord
    lane_vertices, counts = np.empty((LANE_COUNT, vertices.size), np.uint32), np.zeros(LANE_COUNT, np.uint32)
    for k, vertex in enumerate(vertices):
        candidate_lanes = masks[vertex] & (min_radius < radii[k])
        while candidate_lanes:
            lane = lowest_bit(candidate_lanes)
            lane_vertices[lane, counts[lane]] = vertex
            counts[lane] += 1
            candidate_lanes &= candidate_lanes - 1
    points, open_lanes = np.zeros((3, vertices.size + STRIP_LENGTH)), min_radius < max_radius
    while open_lanes:
        lane, open_lanes = lowest_bit(open_lanes), open_lanes & (open_lanes - 1)
        for k in range(counts[lane]):
            for axis in range(3):
                points[axis, k] = coordinates_mm[lane_vertices[lane, k], axis]
        max_distance[lane] = _compute_diameter(points, np.int64(counts[lane]), max_distance[lane])


@kernel("i8[:, :, ::1], i8[::1], f8[::1]")
def compute_diameters(words: np.ndarray, axes: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Return a table of the largest distance between mesh vertices with equal z, equal y, equal x, and between any.

    The last is IBSI's maximum 3D diameter, L0JK. With two `axes` the mesh is a contour, and only the last is computed.
    """
    coordinates, masks = _find_extreme_vertices(words, axes)
    coordinates_mm, order, out = (
        np.empty((len(coordinates), 3)),
        np.empty(len(coordinates), np.uint32),
        allocate_zero_table(4),
    )
    for vertex in range(len(coordinates)):
        for axis in range(3):
            coordinates_mm[vertex, axis] = coordinates[vertex, axis] * spacing_mm[axis] / 2
    for row in range(0 if axes.size == 3 else 3, 4):
        plane_count = 2 * words.shape[row] if row < 3 else 1
        plane_ends = np.zeros(plane_count + 2, np.int64)  # a counting sort by plane
        for vertex in range(len(coordinates)):
            plane_ends[coordinates[vertex, row] + 2 if row < 3 else 2] += masks[row, vertex] != 0
        for plane in range(2, plane_ends.size):
            plane_ends[plane] += plane_ends[plane - 1]
        for vertex in range(len(coordinates)):
            if masks[row, vertex]:
                plane = coordinates[vertex, row] + 1 if row < 3 else 1
                order[plane_ends[plane]] = vertex
                plane_ends[plane] += 1
        for k in range(plane_count):  # from the middle outwards, since a wide plane rules out most of the others
            plane = plane_count // 2 + (k // 2 if k % 2 == 0 else -1 - k // 2)
            if plane_ends[plane + 1] > plane_ends[plane]:
                _update_diameters(
                    coordinates_mm, masks[row], order[plane_ends[plane] : plane_ends[plane + 1]], out[row]
                )
        store(out, 3, maximum(load(out, 3), load(out, row)))
    return out
