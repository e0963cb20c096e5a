"""Gaussian noise that is smooth within a slice and correlated between slices."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

TILE_SIZE = 128
"""All draws read one periodic tile, each at its own offset, so the cost of smoothing is independent of their number."""
STYLE_CORRELATION_LENGTH_PX = 8.0
"""The axial distance at which the autocorrelation of the varying part of a style latent falls to 1/e."""


def generate_autoregressive_noise(
    rng: np.random.Generator, shape: tuple[int, ...], step: float | np.ndarray
) -> Iterator[np.ndarray]:
    """Yield an infinite, stationary sequence of standard normal arrays.

    The process is AR(2) with a double root. An AR(1) process would make outlines jagged across thin slices.

    Args:
        rng: The source of randomness.
        shape: The shape of each array.
        step: The distance between consecutive arrays, broadcastable to `shape`, in units of the distance at which the
            autocorrelation is about 1/e.
    """
    root = np.exp(-2.15 * step)
    previous = rng.standard_normal(shape)
    yield previous
    lag_one_correlation = 2 * root / (1 + root**2)
    current = lag_one_correlation * previous + np.sqrt(1 - lag_one_correlation**2) * rng.standard_normal(shape)
    innovation_sd = np.sqrt((1 - root**2) ** 3 / (1 + root**2))
    while True:
        yield current
        innovation = innovation_sd * rng.standard_normal(shape)
        previous, current = current, 2 * root * current - root**2 * previous + innovation


def generate_style_latents(
    rng: np.random.Generator, shape: tuple[int, ...], coherence: float, slice_step_px: float
) -> Iterator[np.ndarray]:
    """Yield a standard normal latent for each slice. It encodes a reader's style, such as tight or wide outlines.

    Args:
        rng: The source of randomness.
        shape: The shape of each latent.
        coherence: The fraction of the variance that is constant across slices. The rest is autocorrelated.
        slice_step_px: The slice spacing in working pixels.
    """
    constant_part = np.sqrt(coherence) * rng.standard_normal(shape)
    for varying_part in generate_autoregressive_noise(rng, shape, slice_step_px / STYLE_CORRELATION_LENGTH_PX):
        yield constant_part + np.sqrt(1 - coherence) * varying_part


@lru_cache(maxsize=8)
def _compute_filter_spectra(sigmas_px: tuple[float, ...]) -> np.ndarray:
    """Compute the real-FFT spectrum of each Gaussian filter."""
    squared_frequency = np.fft.fftfreq(TILE_SIZE)[:, None] ** 2 + np.fft.fftfreq(TILE_SIZE) ** 2
    gain = np.exp(-2 * (np.pi * np.reshape(sigmas_px, (-1, 1, 1))) ** 2 * squared_frequency)
    return gain[..., : TILE_SIZE // 2 + 1].astype(np.float32)


class SmoothNoise:
    """Generates, slice by slice, a Gaussian random field for each draw at each of several scales.

    Args:
        rng: The source of randomness.
        draw_count: The number of draws.
        sigmas_px: The sigma of the Gaussian filter of each scale, in working pixels.
        slice_step_px: The slice spacing in working pixels.

    Attributes:
        tile_offsets: The (row, column) at which each draw reads the tiles, of shape (2, draws).
    """

    def __init__(
        self, rng: np.random.Generator, draw_count: int, sigmas_px: Sequence[float], slice_step_px: float = 1.0
    ) -> None:
        sigmas = np.reshape(sigmas_px, (-1, 1, 1))
        self._filter_spectra = _compute_filter_spectra(tuple(sigmas_px))
        self.tile_offsets = rng.integers(TILE_SIZE, size=(2, draw_count))
        # The in-plane autocorrelation falls to 1/e at two sigmas, and the axial one is matched to it.
        self._white_noise = generate_autoregressive_noise(
            rng, (len(sigmas), TILE_SIZE, TILE_SIZE), slice_step_px / (2 * sigmas)
        )

    def generate_tiles(self) -> np.ndarray:
        """Generate the periodic tiles of the next slice, as float32 of shape (scales, TILE_SIZE, TILE_SIZE).

        Each has exactly zero mean and unit variance, because all draws would share any sampling error in those.
        """
        spectra = fft.rfft2(next(self._white_noise).astype(np.float32)) * self._filter_spectra
        spectra[:, 0, 0] = 0
        tiles = fft.irfft2(spectra)
        return tiles / np.sqrt(np.square(tiles).mean(axis=(1, 2), keepdims=True))

    def generate_slice(self, corner: Sequence[int], shape: Sequence[int]) -> np.ndarray:
        """Generate the fields of the next slice.

        Args:
            corner: The (row, column) of the window's first working pixel.
            shape: The (height, width) of the window.

        Returns:
            Float32 of shape (scales, draws, height, width).
        """
        tiles = np.pad(self.generate_tiles(), ((0, 0), (0, shape[0]), (0, shape[1])), mode="wrap")
        rows, columns = (self.tile_offsets + np.reshape(corner, (2, 1))) % TILE_SIZE
        return np.stack([sliding_window_view(tile, tuple(shape))[rows, columns] for tile in tiles])
