"""The mean, Laplacian of Gaussian, Laws and separable wavelet filters."""

import itertools
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import numpy as np
import pywt
from pydantic import Field, field_validator

from reliomics.core.errors import InputError
from reliomics.features.base_settings import NonNegativeInteger, PositiveInteger, PositiveReal
from reliomics.features.filters.base import FilterInput
from reliomics.features.filters.ibsi.base import (
    BandFunction,
    IbsiFilter,
    Padding,
    PaddingSettings,
    PoolingSettings,
    evaluate_padded,
    expand_box,
    format_band_name,
    read_padded,
)
from reliomics.features.filters.ibsi.convolution import Taps, convolve_pooled, convolve_sum, sum_neighbourhoods
from reliomics.features.filters.laplacian import LaplacianOfGaussianSettings
from reliomics.features.filters.wavelet import WaveletSettings
from reliomics.features.geometry import VoxelBox

MAX_KERNEL_RADIUS = 128
"""The limit in voxels on a kernel's radius, which bounds the memory of the padded image."""
_LAWS_TAPS: dict[str, Taps] = {
    "L3": (1, 2, 1),
    "E3": (-1, 0, 1),
    "S3": (-1, 2, -1),
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "W5": (-1, 2, 0, -2, 1),
    "R5": (1, -4, 6, -4, 1),
}


class MeanSettings(PaddingSettings):
    """The edge lengths of the averaged cubes or squares, in voxels."""

    meanSupport: tuple[Annotated[PositiveInteger, Field(le=2 * MAX_KERNEL_RADIUS + 1)], ...] = ()

    @field_validator("meanSupport")
    @classmethod
    def _check_supports(cls, supports: tuple[int, ...]) -> tuple[int, ...]:
        if any(support % 2 == 0 for support in supports):
            raise ValueError(f"expected odd numbers of voxels, got {list(supports)}")
        return supports


class MeanFilter(IbsiFilter[MeanSettings]):
    """One band for each support."""

    settings_type = MeanSettings
    required_keys = ("meanSupport",)
    ibsi_code = "S60F"

    def define_bands(self, settings: MeanSettings) -> dict[str, BandFunction]:
        def compute_band(support: int, source: FilterInput) -> np.ndarray:
            radii = [support // 2 * (axis in settings.axes) for axis in range(3)]
            values = read_padded(source, radii, self.get_padding(settings), np.float32)
            return sum_neighbourhoods(values, support // 2, settings.axes) / support ** len(settings.axes)

        return {
            format_band_name("mean", f"support{support}", settings=settings): partial(compute_band, support)
            for support in settings.meanSupport
        }


class TruncatedLaplacianSettings(LaplacianOfGaussianSettings, PaddingSettings):
    """The radius of the kernel, in standard deviations."""

    logCutoff: Annotated[PositiveReal, Field(le=10)] = 4


class TruncatedLaplacianFilter(IbsiFilter[TruncatedLaplacianSettings]):
    """One band for each sigma. Unlike pyradiomics' LoG, it is a finite kernel, and is not normalised across scale."""

    settings_type = TruncatedLaplacianSettings
    required_keys = ("sigma",)
    ibsi_code = "L6PA"

    def define_bands(self, settings: TruncatedLaplacianSettings) -> dict[str, BandFunction]:
        return {
            format_band_name("ibsilog", f"sigma{sigma_mm:g}", settings=settings): partial(
                compute_truncated_laplacian, sigma_mm=sigma_mm, settings=settings, padding=self.get_padding(settings)
            )
            for sigma_mm in settings.sigma
        }


def compute_truncated_laplacian(
    source: FilterInput, sigma_mm: float, settings: TruncatedLaplacianSettings, padding: Padding
) -> np.ndarray:
    """Return the Laplacian of Gaussian on `source.box`, per square of the smallest filtered voxel edge.

    IBSI defines it for isotropic voxels. On others, the second derivatives are weighted to be isotropic in space.
    """
    spacings_mm = [source.crop.spacing_mm[axis] for axis in settings.axes]
    gaussians, derivatives = [], []
    for spacing_mm in spacings_mm:
        sigma = sigma_mm / spacing_mm
        radius = check_kernel_radius(max(1, math.floor(settings.logCutoff * sigma + 0.5)), "sigma")
        squares = np.arange(-radius, radius + 1.0) ** 2
        gaussian = np.exp(-squares / (2 * sigma**2))
        gaussian /= gaussian.sum()
        gaussians.append(tuple(gaussian))
        # The discrete variance replaces sigma^2, so that a constant has no response even where sigma is below a voxel.
        derivatives.append(tuple(gaussian * (squares - gaussian @ squares) / sigma**4))
    weights = {
        (*gaussians[:index], derivative, *gaussians[index + 1 :]): (min(spacings_mm) / spacings_mm[index]) ** 2
        for index, derivative in enumerate(derivatives)
    }
    return convolve_sum(source, weights, settings.axes, padding)


def check_kernel_radius(radius: int, key: str) -> int:
    """Return `radius`.

    Raises:
        InputError: If it exceeds `MAX_KERNEL_RADIUS`. The message names the setting `key`.
    """
    if radius > MAX_KERNEL_RADIUS:
        raise InputError(
            f"{key} gives a kernel radius of {radius:,} voxels, and the limit is {MAX_KERNEL_RADIUS}: "
            "use a smaller value, or resample to larger voxels"
        )
    return radius


class LawsSettings(PoolingSettings):
    """The kernels, each named in (x, y, z) order, and the radius in voxels of the texture energy, if any."""

    lawsKernels: tuple[str, ...] = ()
    lawsEnergyDistance: Annotated[NonNegativeInteger, Field(le=MAX_KERNEL_RADIUS)] | None = None


class LawsFilter(IbsiFilter[LawsSettings]):
    """One band for each kernel: its response, or the local mean of that response's magnitude."""

    settings_type = LawsSettings
    required_keys = ("lawsKernels",)
    ibsi_code = "JTXT"

    def define_bands(self, settings: LawsSettings) -> dict[str, BandFunction]:
        _check_axis_names("lawsKernels", settings.lawsKernels, list(_LAWS_TAPS), settings.axes)
        energy = None if settings.lawsEnergyDistance is None else f"energy{settings.lawsEnergyDistance}"
        return {
            format_band_name("laws", name, settings.rotationPooling, energy, settings=settings): partial(
                self._compute_band, name, settings
            )
            for name in settings.lawsKernels
        }

    def _compute_band(self, name: str, settings: LawsSettings, source: FilterInput) -> np.ndarray:
        axes, padding, distance = settings.axes, self.get_padding(settings), settings.lawsEnergyDistance
        # The taps are integers until the last step, so that a flat region has a response of exactly zero.
        kernel = tuple(_LAWS_TAPS[part] for part in reversed(re.findall("..", name)))
        norm = math.prod(math.hypot(*taps) for taps in kernel)

        def compute_response(box: VoxelBox) -> np.ndarray:
            return convolve_pooled(source._replace(box=box), kernel, axes, padding, settings.rotationPooling)

        if distance is None:
            return compute_response(source.box) / norm
        support = expand_box(source.box, [distance * (axis in axes) for axis in range(3)])
        magnitudes = np.abs(evaluate_padded(compute_response, support, source.window, padding), order="C")
        return sum_neighbourhoods(magnitudes, distance, axes) / (norm * (2 * distance + 1) ** len(axes))


class SeparableWaveletSettings(WaveletSettings, PoolingSettings):
    """The bands, each named in (x, y, z) order. If empty, all that differ under `rotationPooling`."""

    waveletBands: tuple[str, ...] = ()


class SeparableWaveletFilter(IbsiFilter[SeparableWaveletSettings]):
    """The undecimated transform at each level up to `level`. Unlike pyradiomics', each level doubles the scale."""

    settings_type = SeparableWaveletSettings

    def define_bands(self, settings: SeparableWaveletSettings) -> dict[str, BandFunction]:
        _check_axis_names("waveletBands", settings.waveletBands, "LH", settings.axes)
        check_kernel_radius(pywt.Wavelet(settings.wavelet).dec_len // 2 * (2 ** settings.levels[-1] - 1), "level")
        bands = settings.waveletBands or [
            "".join(letters)
            for letters in itertools.product("LH", repeat=len(settings.axes))
            if not settings.rotationPooling or letters == tuple(sorted(letters, reverse=True))
        ]

        def compute_band(level: int, letters: str, source: FilterInput) -> np.ndarray:
            kernel = tuple(_compute_wavelet_taps(settings.wavelet, level, letter) for letter in reversed(letters))
            return convolve_pooled(source, kernel, settings.axes, self.get_padding(settings), settings.rotationPooling)

        return {
            format_band_name(
                "swt", settings.wavelet, f"level{level}", letters, settings.rotationPooling, settings=settings
            ): partial(compute_band, level, letters)
            for level in settings.levels
            for letters in bands
        }


def _compute_wavelet_taps(wavelet_name: str, level: int, letter: str) -> Taps:
    """Return the cascade of the low-pass filters of the earlier levels, and then filter L or H, with holes."""
    wavelet, cascade = pywt.Wavelet(wavelet_name), np.ones(1)
    for index in range(level):
        taps = wavelet.dec_hi if letter == "H" and index == level - 1 else wavelet.dec_lo
        dilated = np.kron(taps, np.arange(2**index) == 0)
        cascade = np.convolve(cascade, np.append(dilated, 0))
    return tuple(cascade)


def _check_axis_names(key: str, names: Sequence[str], parts: Sequence[str], axes: Sequence[int]) -> None:
    for name in names:
        if not re.fullmatch(f"({'|'.join(parts)}){{{len(axes)}}}", name):
            raise ValueError(
                f"{key} must have one of {', '.join(parts)} for each of {len(axes)} axes (2 with force2D, "
                f"otherwise 3), got {name!r}"
            )
