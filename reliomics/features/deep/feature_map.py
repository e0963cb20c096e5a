"""An encoder's output, and its mean over masks."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FeatureMap:
    """A vector at each node of a rectilinear grid, which is coarser than the image's.

    Attributes:
        values: Shape (z, y, x, feature).
        positions: For z, y and x, the increasing positions of the nodes in the image's voxel indices.
    """

    values: np.ndarray
    positions: tuple[np.ndarray, ...]

    def pool(self, masks: np.ndarray, first_slice: int = 0) -> np.ndarray:
        """Return the mean of the linearly interpolated map over each of `masks`, of shape (mask, z, y, x).

        The masks are reduced to weights on the nodes, so the map is never upsampled. An empty mask gives NaN.
        `first_slice` is the index of the masks' first slice in the image.
        """
        z, y, x = (
            np.array([np.interp(start + np.arange(size), nodes, row) for row in np.eye(len(nodes))], np.float32)
            for start, size, nodes in zip((first_slice, 0, 0), masks.shape[1:], self.positions, strict=True)
        )
        weights = np.array([np.tensordot(z, y @ (mask.astype(np.float32) @ x.T), 1).ravel() for mask in masks], float)
        with np.errstate(invalid="ignore"):
            return weights / weights.sum(axis=1, keepdims=True) @ self.values.reshape(weights.shape[1], -1)


def compute_cell_centres(voxel_count: int, cell_count: int) -> np.ndarray:
    """Return the centres of `cell_count` equal cells that cover `voxel_count` voxels, in voxel indices."""
    return (np.arange(cell_count) + 0.5) * voxel_count / cell_count - 0.5
