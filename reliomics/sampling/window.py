"""Resampling between a slice's pixels and a sampler's working pixels, and distance maps.

A *working pixel* is the pixel size at which a sampler operates. It depends on the image and on the lesion's size.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from threadpoolctl import ThreadpoolController

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_array_bounding_box, count_voxels

MAX_DISTANCE_MAP_VOXELS = 2_000_000
"""A larger distance map is computed in slabs, because SciPy needs about 60 bytes per voxel."""

_blas_controller = ThreadpoolController().select(user_api="blas")
_blas_lock = threading.Lock()
"""The BLAS thread limit is process-wide, so concurrent callers could otherwise restore the wrong value."""


@contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread. A window's products are too small to gain from more, and idle threads busy-wait."""
    with _blas_lock, _blas_controller.limit(limits=1):
        yield


def compute_diameter_mm(mask: np.ndarray, spacing_mm: tuple[float, ...]) -> float:
    """Compute the diameter of the circle with the area of the largest slice. Both arguments are ordered (z, y, x)."""
    return float(2 * np.sqrt(count_voxels(mask).max() * spacing_mm[1] * spacing_mm[2] / np.pi))


def compute_signed_distance(mask: np.ndarray, spacing: tuple[float, ...], max_distance: float) -> np.ndarray:
    """Compute the distance of each voxel to the boundary of `mask`, which lies between voxels.

    Args:
        mask: Booleans of any dimension.
        spacing: The voxel size along each axis, which sets the unit of the result.
        max_distance: The bound to which distances are clipped.

    Returns:
        A float32 array of the shape of `mask`, positive inside and negative outside.
    """
    slab_size = max(MAX_DISTANCE_MAP_VOXELS // mask[0].size, 1)
    overlap, distance = int(max_distance / spacing[0]) + 2, np.empty(mask.shape, np.float32)
    for start in range(0, len(mask), slab_size):
        first = max(start - overlap, 0)
        slab = _compute_slab_distance(mask[first : start + slab_size + overlap], spacing, max_distance)
        distance[start : start + slab_size] = slab[start - first :][:slab_size]
    return distance


def _compute_slab_distance(mask: np.ndarray, spacing: tuple[float, ...], max_distance: float) -> np.ndarray:
    if mask.all() or not mask.any():
        return np.where(mask, max_distance, -max_distance).astype(np.float32)
    half_voxel = min(spacing) / 2
    inside, outside = (ndimage.distance_transform_edt(region, spacing) - half_voxel for region in (mask, ~mask))
    return np.where(mask, inside, -outside).clip(-max_distance, max_distance).astype(np.float32)


def nest_box(outer_box: tuple[slice, ...], inner_box: tuple[slice, ...]) -> tuple[slice, ...]:
    """Convert `inner_box`, which indexes the content of `outer_box`, to the coordinates of `outer_box` itself."""
    return tuple(
        slice(outer.start + inner.start, outer.start + inner.stop)
        for outer, inner in zip(outer_box, inner_box, strict=True)
    )


def _build_interpolation_matrix(positions: np.ndarray, sample_count: int, filter_radius: float) -> np.ndarray:
    """Build the (positions, samples) weights of a triangle filter. Positions out of range take the edge value."""
    distances = np.abs(positions.clip(0, sample_count - 1)[:, None] - np.arange(sample_count))
    weights = np.maximum(1 - distances / max(filter_radius, 1), 0)
    return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class SliceWindow:
    """A rectangle of working pixels. Working pixel (i, j) lies at image pixel (i, j) times the pixel ratio."""

    corner: tuple[int, ...]
    """The (row, column) of the first working pixel."""
    shape: tuple[int, ...]
    """The (height, width) in working pixels."""
    box: tuple[slice, ...]
    """The (rows, columns) of the image that the window covers."""
    to_window_matrices: tuple[np.ndarray, ...]
    """For rows and for columns, the interpolation matrix from `box` to the window."""
    to_image_matrices: tuple[np.ndarray, ...]
    """For rows and for columns, the interpolation matrix from the window to `box`."""
    is_native: bool
    """Whether working pixels equal image pixels."""

    @classmethod
    def from_mask(cls, mask: np.ndarray, pixel_ratio: tuple[float, ...], shape: tuple[int, ...]) -> Self:
        """Centre a window on a mask. Where it extends past the image, the edge pixels are repeated.

        Args:
            mask: One whole slice, as booleans of shape (y, x).
            pixel_ratio: The size of a working pixel in image pixels, along (y, x).
            shape: The (height, width) of the window in working pixels.
        """
        corner, box, to_window, to_image = [], [], [], []
        axes = zip(compute_array_bounding_box(mask), mask.shape, pixel_ratio, shape, strict=True)
        for extent, image_size, ratio, window_size in axes:
            offset = round(((extent.start + extent.stop - 1) / ratio - window_size + 1) / 2)
            start = min(max(int(np.ceil(offset * ratio)), 0), extent.start)
            stop = max(min(int((offset + window_size - 1) * ratio) + 1, image_size), extent.stop)
            corner.append(offset)
            box.append(slice(start, stop))
            image_positions = (offset + np.arange(window_size)) * ratio - start
            window_positions = np.arange(start, stop) / ratio - offset
            to_window.append(_build_interpolation_matrix(image_positions, stop - start, ratio))
            to_image.append(_build_interpolation_matrix(window_positions, window_size, 1).astype(np.float32))
        return cls(tuple(corner), shape, tuple(box), tuple(to_window), tuple(to_image), set(pixel_ratio) == {1})

    def resample_to_window(self, slices: np.ndarray) -> np.ndarray:
        """Resample whole slices of shape (..., y, x) to float32 of shape (..., height, width).

        Raises:
            InputError: If a value in `box` is NaN or infinite.
        """
        values = slices[..., self.box[0], self.box[1]]
        if not np.isfinite(values).all():
            raise InputError("image contains NaN or infinite values near the outline: replace them with finite values")
        row_matrix, column_matrix = self.to_window_matrices
        with _limit_blas_threads():
            return (row_matrix @ values @ column_matrix.T).astype(np.float32)

    def resample_to_image(self, fields: np.ndarray) -> np.ndarray:
        """Resample fields of shape (..., height, width) to the image pixels in `box`."""
        row_matrix, column_matrix = self.to_image_matrices
        if self.is_native:
            top, left = row_matrix[0].argmax(), column_matrix[0].argmax()
            return fields[..., top : top + len(row_matrix), left : left + len(column_matrix)]
        with _limit_blas_threads():
            flat_rows = fields.reshape(-1, fields.shape[-1]) @ column_matrix.T
            return row_matrix @ flat_rows.reshape(*fields.shape[:-1], -1)
