"""The longest diameters of a mask.

They join points of its surface, which lies halfway between the voxels inside and outside, as in a marching cubes mesh.
"""

import numpy as np
import SimpleITK as sitk
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from reliomics.imaging.masks import compute_bounding_box


def compute_longest_diameters_mm(mask: sitk.Image) -> tuple[float, float]:
    """Return the longest diameter of a non-empty `mask` within any one axial slice, and in three dimensions."""
    voxels = sitk.GetArrayViewFromImage(mask)[compute_bounding_box(mask)] != 0
    z_points, y_points, x_points = (_find_line_ends(voxels, axis) * mask.GetSpacing()[::-1] for axis in range(3))
    in_plane_points = np.concatenate([y_points, x_points])
    slice_positions = in_plane_points[:, 0]
    axial_diameter_mm = max(
        _compute_diameter(in_plane_points[slice_positions == z, 1:]) for z in np.unique(slice_positions)
    )
    return axial_diameter_mm, _compute_diameter(np.concatenate([z_points, in_plane_points]))


def _find_line_ends(voxels: np.ndarray, axis: int) -> np.ndarray:
    """Return the (z, y, x) indices at which each line along `axis` first enters and last leaves the mask."""
    is_hit = voxels.any(axis=axis)
    entries = voxels.argmax(axis=axis)[is_hit] - 0.5
    exits = voxels.shape[axis] - np.flip(voxels, axis).argmax(axis=axis)[is_hit] - 0.5
    lines = np.argwhere(is_hit).astype(float)
    return np.concatenate([np.insert(lines, axis, ends, axis=1) for ends in (entries, exits)])


def _compute_diameter(points: np.ndarray) -> float:
    return float(pdist(points[ConvexHull(points).vertices]).max())
