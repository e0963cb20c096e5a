"""The convex hull of a mask's surface mesh, and the smallest box and ellipsoid that enclose it."""

import numpy as np
from scipy import special
from scipy.spatial import ConvexHull

from reliomics.features import kernels

ELLIPSOID_TOLERANCE = 1e-4
"""The stopping criterion of Khachiyan's algorithm. The volume is at most twice this fraction above the minimum."""

_CHORD_OFFSETS = [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0), (1, 2), (2, 1), (1, -2), (2, -1), (0, 4), (4, 0)]
_CHORD_MARGIN = 4


def build_convex_hull(mask: np.ndarray, spacing_mm: np.ndarray) -> ConvexHull:
    """Return the hull, in mm, of a mask's mesh, whose vertices are half a step from voxel centres along one axis."""
    z, y, x = _find_extreme_voxels(mask).T
    vertices = []
    for axis in range(3):
        for sign in (-1, 1):
            points = np.stack([z, y, x], axis=1)
            points[:, axis] += sign
            is_in_box = (points[:, axis] >= 0) & (points[:, axis] < mask.shape[axis])
            is_outside = ~is_in_box
            is_outside[is_in_box] = ~mask[tuple(points[is_in_box].T)]
            vertices.append(points[is_outside] - np.eye(3)[axis] * sign / 2)
    return ConvexHull(np.concatenate(vertices) * spacing_mm)


def _find_extreme_voxels(mask: np.ndarray) -> np.ndarray:
    """Return the (z, y, x) indices of a superset of the hull's voxels.

    Those are the ends of rows, except each that is no further out than the midpoint of the ends of two other rows.
    """
    (depth, height, width), is_occupied, margin = mask.shape, mask.any(axis=2), _CHORD_MARGIN
    insets = np.full((2, depth + 2 * margin, height + 2 * margin), np.inf)

    def get_shifted_insets(dz: int, dy: int) -> np.ndarray:
        return insets[:, margin + dz : margin + dz + depth, margin + dy : margin + dy + height]

    centre = get_shifted_insets(0, 0)
    np.copyto(centre, [mask.argmax(axis=2), mask[:, :, ::-1].argmax(axis=2)], where=is_occupied)
    is_extreme = np.isfinite(centre)
    for dz, dy in _CHORD_OFFSETS:
        is_extreme &= 2 * centre < get_shifted_insets(dz, dy) + get_shifted_insets(-dz, -dy)
    side, z, y = is_extreme.nonzero()
    inset = centre[is_extreme].astype(int)
    return np.stack([z, y, np.where(side, width - 1 - inset, inset)], axis=1)


def find_minimum_box(hull: ConvexHull) -> np.ndarray:
    """Return the sides of the smallest enclosing box that is axis-aligned or has a face on a face of the hull."""
    faces, corners = np.nonzero(hull.neighbors > np.arange(len(hull.neighbors))[:, None])
    ends = [np.searchsorted(hull.vertices, hull.simplices[faces, (corners + offset) % 3]) for offset in (1, 2)]
    edges = np.stack([*ends, faces, hull.neighbors[faces, corners]], axis=1).astype(np.int64)
    normals = hull.equations[:, :3]
    # Opposite faces, and the triangles of one face, give the same box.
    _, distinct_faces = np.unique(np.abs(normals @ [1, np.pi, np.e]).round(12), return_index=True)
    directions = np.concatenate([np.eye(3), normals[distinct_faces]])
    points = hull.points[hull.vertices]
    return np.array(kernels.optional.enclosing.find_minimum_box(points.T.copy(), directions, normals.T.copy(), edges))


def find_minimum_ellipsoid(hull: ConvexHull) -> np.ndarray:
    """Return the semi-axes of the minimum volume enclosing ellipsoid."""
    points = hull.points[hull.vertices]
    homogeneous = np.vstack([(points - points.mean(axis=0)).T, np.ones(len(points))]).copy()
    weights = np.full(len(points), 1 / len(points))
    inverse = np.linalg.inv(homogeneous * weights @ homogeneous.T)
    distances = (inverse @ homogeneous * homogeneous).sum(axis=0)
    kernels.optional.enclosing.optimise_ellipsoid_weights(homogeneous, inverse, weights, distances, ELLIPSOID_TOLERANCE)
    centred = points - weights @ points
    return np.sqrt(np.linalg.eigvalsh(centred.T * weights @ centred) * (distances.max() - 1))


def measure_box(sides: np.ndarray) -> tuple[float, float]:
    """Return the volume and the surface area of a box."""
    a, b, c = sides
    return a * b * c, 2 * (a * b + b * c + c * a)


def measure_ellipsoid(semi_axes: np.ndarray) -> tuple[float, float]:
    """Return the volume of an ellipsoid, and its surface area as IBSI defines it.

    IBSI's Legendre series, with the eccentricities sqrt(1 - b^2 / a^2) and sqrt(1 - c^2 / a^2), sums to this elliptic
    integral. It differs from the geometric area by some percent, but IBSI's reference values require it.
    """
    c, b, a = np.sort(semi_axes)
    return 4 / 3 * np.pi * a * b * c, 4 * np.pi * b * special.elliprg(a**2, b**2, c**2)
