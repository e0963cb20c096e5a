"""The Laplacian of Gaussian (LoG), with the values of ITK's recursive filter, computed only in the masks' box.

Both run Deriche's recursive approximation of a Gaussian along lines. Like ITK, this rounds every pass to single
precision, which hides the difference in arithmetic and nearly always gives the same bits.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from reliomics.features import kernels
from reliomics.features.base_settings import PositiveNumber, TextureSettings
from reliomics.features.filters.base import Bands, FilterInput, ImageFilter
from reliomics.features.geometry import ImageCrop, VoxelBox
from reliomics.features.kernels import STRIP_LENGTH

# ITK's constants. The response at a distance of n voxels is the real part of the sum of weight * exp(pole * n / sigma).
_POLES = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
_GAUSSIAN_WEIGHTS = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
_SECOND_DERIVATIVE_WEIGHTS = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])
_TRUNCATION_SIGMAS = 30
"""Beyond this many sigmas, the response is below the rounding error."""


class LaplacianOfGaussianSettings(TextureSettings):
    """The standard deviations of the Gaussians, in mm."""

    sigma: tuple[PositiveNumber, ...] = ()


class LaplacianOfGaussianFilter(ImageFilter[LaplacianOfGaussianSettings]):
    """One band for each sigma, normalised across scale. A band is NaN if the window is too small for its sigma."""

    settings_type = LaplacianOfGaussianSettings
    in_pyradiomics = True

    def check_settings(self, settings: LaplacianOfGaussianSettings) -> None:
        if not settings.sigma:
            raise ValueError("imageType.LoG requires sigma, a list of standard deviations in mm")

    def list_band_names(self, settings: LaplacianOfGaussianSettings) -> list[str]:
        return list(dict.fromkeys(map(_format_band_name, settings.sigma)))

    def get_radius(self, settings: LaplacianOfGaussianSettings) -> None:
        return None  # the impulse response is infinite

    def apply(self, source: FilterInput, settings: LaplacianOfGaussianSettings) -> Bands:
        sigmas_mm = [
            sigma_mm
            for sigma_mm in settings.sigma
            if _format_band_name(sigma_mm) in source.band_names and _is_window_large_enough(source, sigma_mm)
        ]
        if sigmas_mm:
            bands = compute_laplacians_of_gaussians(source.crop, source.window, source.box, sigmas_mm)
            yield from zip(map(_format_band_name, sigmas_mm), bands, strict=True)


def compute_laplacians_of_gaussians(
    crop: ImageCrop, window: VoxelBox, box: VoxelBox, sigmas_mm: Sequence[float]
) -> list[np.ndarray]:
    """Filter `window` of `crop` at each sigma, and return the part `box` of each result as float32."""
    spacing_mm = crop.spacing_mm
    window = box.expand(math.ceil(_TRUNCATION_SIGMAS * max(sigmas_mm) / min(spacing_mm)), window)
    shape, size = window.shape, math.prod(window.shape)
    spans = np.array(
        [(length, span.start, span.stop) for length, span in zip(shape, box.to_slices(window), strict=True)]
    )
    values = np.zeros(size + STRIP_LENGTH * (shape[2] + 1), np.result_type(crop.values.dtype, np.float32))
    values[:size].reshape(shape)[:] = crop.get_values(window)
    weights, buffers = 1 / np.square(spacing_mm), np.empty((2, values.size), np.float32)
    return [
        kernels.gaussian.compute_laplacian(
            values, spans, _compute_coefficients(sigma_mm, spacing_mm), weights, buffers
        ).reshape(box.shape)
        for sigma_mm in sigmas_mm
    ]


def _format_band_name(sigma_mm: float) -> str:
    return f"log-sigma-{str(sigma_mm).replace('.', '-')}-mm-3D"


def _is_window_large_enough(source: FilterInput, sigma_mm: float) -> bool:
    """Apply pyradiomics' minimum size: on each axis, 4 voxels and sigma plus one voxel."""
    axes = zip(source.window.shape, source.crop.spacing_mm, strict=True)
    return all(size >= max(4, math.ceil(sigma_mm / spacing_mm) + 1) for size, spacing_mm in axes)


@lru_cache(maxsize=64)
def _compute_coefficients(sigma_mm: float, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """Return the coefficients of `kernels.gaussian.compute_laplacian`, from the impulse responses on each axis."""
    coefficients = np.empty((3, 2, 12))
    for axis, sigma in enumerate(sigma_mm / np.array(spacing_mm)):
        n = np.arange(math.ceil(_TRUNCATION_SIGMAS * sigma) + 5)
        modes = np.exp(np.outer(n / sigma, _POLES))
        gaussian, derivative = (modes @ _GAUSSIAN_WEIGHTS).real, (modes @ _SECOND_DERIVATIVE_WEIGHTS).real
        gaussian /= 2 * gaussian.sum() - gaussian[0]
        derivative -= gaussian * (2 * derivative.sum() - derivative[0])  # the second derivative of a constant is 0
        derivative *= sigma_mm**2 / (derivative @ n**2)  # and that of n^2 is 2, before normalisation across scale
        denominator = np.poly([*modes[1], *modes[1].conj()]).real
        for row, response in zip(coefficients[axis], (gaussian, derivative), strict=True):
            numerators = (np.convolve(response[lag : lag + 4], denominator)[:4] for lag in (0, 1))
            row[:] = np.concatenate([-denominator[1:], *numerators])
    return coefficients
