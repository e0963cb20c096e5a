"""Moran's I and Geary's C, with inverse distance weights over all pairs of voxels.

A weighted sum over pairs is a convolution, so by Parseval's theorem it is a weighted sum over frequencies. That takes
O(n log n) time instead of O(n^2).
"""

from functools import lru_cache

import numpy as np
from scipy import fft

_CHUNK_SIZE = 50_000
"""The number of frequencies that are transformed at a time, so that they stay in the CPU cache."""


@lru_cache(maxsize=8)
def _compute_weight_spectrum(half_shape: tuple[int, ...], spacing_mm: tuple[float, ...]) -> np.ndarray:
    """Return the non-negative frequencies of 1 / distance on a periodic grid of twice `half_shape`, as (x, z, y)."""
    z, y, x = (np.arange(size + 1) * spacing for size, spacing in zip(half_shape, spacing_mm, strict=True))
    distances = np.sqrt(x[:, None, None] ** 2 + z[:, None] ** 2 + y**2)
    distances[0, 0, 0] = np.inf
    spectrum = fft.dctn(1 / distances, type=1, overwrite_x=True)
    spectrum[1:-1] *= 2  # a real transform omits the negative frequencies along x
    return spectrum.astype(np.float32)


def compute_autocorrelation(
    mask: np.ndarray, intensities: np.ndarray, spacing_mm: tuple[float, ...]
) -> tuple[float, float]:
    """Return Moran's I and Geary's C, or NaN if the intensities are constant.

    The transforms are in single precision, which gives an absolute error of about 1e-7.

    Args:
        mask: A boolean array of shape (z, y, x).
        intensities: The finite float64 values of its voxels, in C order.
        spacing_mm: The (z, y, x) voxel spacing.
    """
    if intensities.min() == intensities.max():
        return np.nan, np.nan
    fields = np.zeros((3, *mask.shape), np.float32)
    fields[0], fields[1][mask] = mask, (intensities - intensities.mean()) / intensities.std()
    np.square(fields[1], out=fields[2])
    depth, height, width = half_shape = tuple(fft.next_fast_len(max(size - 1, 1), real=True) for size in mask.shape)
    spectrum = _compute_weight_spectrum(half_shape, spacing_mm)
    z_frequencies, y_frequencies = (size - np.abs(np.arange(-size, size)) for size in (depth, height))
    planes, sums = fft.rfft(fields, 2 * width).transpose(0, 3, 1, 2), np.zeros(3)
    plane_count = max(_CHUNK_SIZE // (4 * depth * height), 1)
    for start in range(0, width + 1, plane_count):
        chunk = slice(start, start + plane_count)
        ones, scores, squares = fft.fft(fft.fft(planes[:, chunk], 2 * height), 2 * depth, axis=2, overwrite_x=True)
        weights = spectrum[chunk].take(y_frequencies, axis=2).take(z_frequencies, axis=1)
        weighted_ones = ones * weights
        for index, pair in enumerate([(weighted_ones, ones), (scores * weights, scores), (weighted_ones, squares)]):
            sums[index] += np.vecdot(*(factor.view(np.float32) for factor in pair)).sum(dtype=float)
    weight_sum, product_sum, square_sum = sums
    return product_sum / weight_sum, (1 - 1 / intensities.size) * (square_sum - product_sum) / weight_sum
