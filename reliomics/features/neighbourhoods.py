"""The directions between neighbouring voxels, as (z, y, x) offsets and as steps between flat indices."""

import itertools
from functools import cache

import numpy as np

from reliomics.features.base_settings import TextureSettings
from reliomics.features.geometry import GridIndex

_NORM_ORDERS = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}


@cache
def list_directions(axes: tuple[int, ...], distances: tuple[int, ...] = (1,)) -> np.ndarray:
    """Return one of each pair of opposite offsets along `axes` whose Chebyshev length is in `distances`, as (n, 3)."""
    span = range(-max(distances), max(distances) + 1)
    offsets = itertools.product(*(span if axis in axes else (0,) for axis in range(3)))
    return np.array([offset for offset in offsets if offset > (0, 0, 0) and max(map(abs, offset)) in distances])


def compute_flat_steps(offsets: np.ndarray, shape: GridIndex) -> np.ndarray:
    """Convert (n, 3) offsets to differences between the flat indices of a C-ordered grid of `shape`."""
    _, height, width = shape
    return offsets @ np.array([height * width, width, 1])


@cache
def _list_signed_directions(axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each adjacent offset followed by its opposite, and for each the bits of the links that it makes redundant.

    Two neighbours that precede a voxel and touch each other are already in one zone, so the voxel needs a link to only
    one of them. The neighbour that touches the most others is preferred.
    """
    offsets = np.stack([list_directions(axes), -list_directions(axes)], axis=1).reshape(-1, 3)
    precedes = np.arange(len(offsets)) % 2 == 1
    touches = (np.abs(offsets[:, None] - offsets).max(axis=2) == 1) & precedes & precedes[:, None]
    rank = np.argsort(-touches.sum(axis=1), kind="stable").argsort()
    return offsets, (touches & (rank[:, None] < rank)) @ (1 << np.arange(len(offsets)))


class TextureGrid:
    """A padded grid on which texture is measured. Batches on one grid have the same steps, so they can be stacked.

    With `skips_flat_axes`, as in pyradiomics, there are no steps along an axis on which `shape` is 1.

    Attributes:
        shape: The shape without the margin.
        spacing_mm: The voxel spacing.
        margin: The number of empty voxels on every side, so that no step leaves the grid.
        adjacent_steps: One of each pair of opposite steps to an adjacent voxel.
        distance_steps: The same for the neighbours at the setting `distances`.
        signed_steps: Each of `adjacent_steps` followed by its opposite: the bit order of `kernels.neighbours`.
        redundant_bits: For each of `signed_steps`, the bits of the steps that a zone need not follow besides it.
        merges_directions: Whether the matrices of all directions are summed, instead of their features averaged.
        run_weights: The weight of each of `adjacent_steps` in a merged run length matrix.
        pair_weights: The weight of each of `distance_steps` in a merged co-occurrence matrix.
    """

    def __init__(
        self, shape: GridIndex, spacing_mm: tuple[float, ...], settings: TextureSettings, skips_flat_axes: bool = True
    ) -> None:
        self.shape, self.spacing_mm = shape, spacing_mm
        self.margin = max(settings.distances)
        padded_shape = tuple(size + 2 * self.margin for size in shape)
        axes = tuple(axis for axis in settings.axes if shape[axis] > 1 or not skips_flat_axes) or settings.axes
        adjacent_offsets, distance_offsets = list_directions(axes), list_directions(axes, settings.distances)
        signed_offsets, self.redundant_bits = _list_signed_directions(axes)
        self.adjacent_steps = compute_flat_steps(adjacent_offsets, padded_shape)
        self.distance_steps = compute_flat_steps(distance_offsets, padded_shape)
        self.signed_steps = compute_flat_steps(signed_offsets, padded_shape)
        self.merges_directions = settings.weightingNorm is not None
        self.run_weights, self.pair_weights = np.ones(len(adjacent_offsets)), np.ones(len(distance_offsets))
        if settings.weightingNorm in _NORM_ORDERS:
            order = _NORM_ORDERS[settings.weightingNorm]
            self.run_weights = np.linalg.norm(adjacent_offsets * spacing_mm, order, axis=1)
            self.pair_weights = np.exp(-(np.linalg.norm(distance_offsets * spacing_mm, order, axis=1) ** 2))
