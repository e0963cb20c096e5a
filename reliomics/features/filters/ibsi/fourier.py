"""The filters that are defined in the frequency domain: the Simoncelli wavelet and the Riesz transform."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from reliomics.features.base_settings import NonNegativeInteger
from reliomics.features.filters.base import FilterInput
from reliomics.features.filters.ibsi.base import (
    BandFunction,
    IbsiFilter,
    Padding,
    PaddingSettings,
    expand_box,
    format_band_name,
    read_padded,
)
from reliomics.features.filters.ibsi.separable import TruncatedLaplacianSettings, compute_truncated_laplacian
from reliomics.features.filters.wavelet import WaveletLevelSettings
from reliomics.features.geometry import VoxelBox

RieszOrder = tuple[Annotated[NonNegativeInteger, Field(le=3)], ...]
"""The order of the derivative along each filtered axis, in (x, y, z) order."""

_PADDING_WIDTH = 32
"""The number of voxels added at each end of an axis for any padding but the FFT's own, which is periodic."""


class SimoncelliSettings(WaveletLevelSettings, PaddingSettings):
    """The levels of the Simoncelli wavelet."""


class RieszSettings(PaddingSettings):
    """The orders of the Riesz transforms."""

    rieszOrders: tuple[RieszOrder, ...] = ()


class RieszLaplacianSettings(TruncatedLaplacianSettings, RieszSettings):
    """The Riesz transforms of the Laplacian of Gaussian."""


class RieszSimoncelliSettings(SimoncelliSettings, RieszSettings):
    """The Riesz transforms of the Simoncelli wavelet."""


class SimoncelliFilter(IbsiFilter[SimoncelliSettings]):
    """One isotropic band-pass band for each level."""

    settings_type = SimoncelliSettings
    default_padding = "periodic"
    ibsi_code = "PRT7"

    def define_bands(self, settings: SimoncelliSettings) -> dict[str, BandFunction]:
        compute_band = partial(_filter_image, axes=settings.axes, padding=self.get_padding(settings))
        return {
            format_band_name("simoncelli", f"level{level}", settings=settings): partial(compute_band, level=level)
            for level in settings.levels
        }


class RieszFilter(IbsiFilter[RieszSettings]):
    """One all-pass derivative of the image for each order."""

    settings_type = RieszSettings
    required_keys: ClassVar[tuple[str, ...]] = ("rieszOrders",)
    default_padding: ClassVar[Padding] = "periodic"
    ibsi_code = "AYRS"

    def define_bands(self, settings: RieszSettings) -> dict[str, BandFunction]:
        for order in settings.rieszOrders:
            if len(order) != len(settings.axes) or not any(order):
                raise ValueError(
                    f"rieszOrders must have an integer for each of {len(settings.axes)} axes (2 with force2D, "
                    f"otherwise 3), and not all zero, got {list(order)}"
                )
        return {
            format_band_name(name, f"order{''.join(map(str, order))}", settings=settings): partial(compute, order=order)
            for name, compute in self.define_inputs(settings).items()
            for order in settings.rieszOrders
        }

    def define_inputs(self, settings: RieszSettings) -> dict[str, partial[np.ndarray]]:
        """Return a function of the source and an order for each transformed image, by the start of its band names."""
        return {"riesz": partial(_filter_image, axes=settings.axes, padding=self.get_padding(settings))}


class RieszSimoncelliFilter(RieszFilter):
    """One band for each level and order."""

    settings_type = RieszSimoncelliSettings

    def define_inputs(self, settings: RieszSettings) -> dict[str, partial[np.ndarray]]:
        assert isinstance(settings, RieszSimoncelliSettings)
        compute_band = partial(_filter_image, axes=settings.axes, padding=self.get_padding(settings))
        return {f"rieszsimoncelli-level{level}": partial(compute_band, level=level) for level in settings.levels}


class RieszLaplacianFilter(RieszFilter):
    """One band for each sigma and order."""

    settings_type = RieszLaplacianSettings
    required_keys = ("sigma", "rieszOrders")
    default_padding = "mirror"

    def define_inputs(self, settings: RieszSettings) -> dict[str, partial[np.ndarray]]:
        assert isinstance(settings, RieszLaplacianSettings)
        padding = self.get_padding(settings)

        def compute_band(sigma_mm: float, source: FilterInput, order: RieszOrder) -> np.ndarray:
            laplacian = compute_truncated_laplacian(source._replace(box=source.window), sigma_mm, settings, padding)
            output_slices = source.box.to_slices(source.window)
            return _filter_periodic(laplacian, output_slices, source.crop.spacing_mm, settings.axes, None, order)

        return {f"rieszlog-sigma{sigma_mm:g}": partial(compute_band, sigma_mm) for sigma_mm in settings.sigma}


def _filter_image(
    source: FilterInput, axes: Sequence[int], padding: Padding, level: int | None = None, order: RieszOrder = ()
) -> np.ndarray:
    """Pad the window along `axes`, and return the part `source.box` of its response."""
    bounds = [(source.window if axis in axes else source.box) for axis in range(3)]
    box = VoxelBox(*zip(*((bound.start[axis], bound.stop[axis]) for axis, bound in enumerate(bounds)), strict=True))
    radii = [_PADDING_WIDTH * (padding != "periodic" and axis in axes and box.shape[axis] > 1) for axis in range(3)]
    values = read_padded(source._replace(box=box), radii, padding, np.float32)
    output_slices = source.box.to_slices(expand_box(box, radii))
    return _filter_periodic(values, output_slices, source.crop.spacing_mm, axes, level, order)


def _filter_periodic(
    values: np.ndarray,
    output_slices: Sequence[slice],
    spacing_mm: Sequence[float],
    axes: Sequence[int],
    level: int | None,
    order: RieszOrder,
) -> np.ndarray:
    """Apply the Simoncelli wavelet of `level`, if any, and the Riesz transform of `order`, if any.

    Each forward pass drops the frequencies that the wavelet rejects, and each inverse pass drops the voxels outside
    `output_slices`, so that the later passes have less to transform.
    """
    from scipy import fft

    spectrum = values[tuple(slice(None) if axis in axes else span for axis, span in enumerate(output_slices))]
    spectrum, sizes, frequencies = spectrum.astype(np.float32, copy=False), values.shape, {}
    # On anisotropic voxels, the wavelet's scale is in units of the smallest filtered voxel edge.
    scales = {axis: min(spacing_mm[index] for index in axes) / spacing_mm[axis] for axis in axes}
    for axis in reversed(axes):
        size, is_real = sizes[axis], axis == axes[-1]
        spectrum = fft.rfft(spectrum, axis=axis) if is_real else fft.fft(spectrum, axis=axis, overwrite_x=True)
        indices = np.arange(size // 2 + 1) if is_real else fft.ifftshift(np.arange(size) - size // 2)
        if level and not (is_passed := np.abs(indices) * scales[axis] <= size / 2**level + 1).all():
            indices, spectrum = indices[is_passed], spectrum.compress(is_passed, axis)
        frequencies[axis] = indices.reshape([-1 if index == axis else 1 for index in range(3)])
    if level:
        spectrum *= _compute_simoncelli_gain(frequencies, sizes, scales, level)
    if order:
        spectrum *= _compute_riesz_gain(frequencies, sizes, scales, dict(zip(reversed(axes), order, strict=True)))
    for axis in axes[:-1]:
        if spectrum.shape[axis] < sizes[axis]:
            pruned, spectrum = spectrum, np.zeros_like(spectrum, shape=_replace_size(spectrum, axis, sizes[axis]))
            spectrum[(slice(None),) * axis + (frequencies[axis].ravel(),)] = pruned
        spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True)[(slice(None),) * axis + (output_slices[axis],)]
    return fft.irfft(spectrum, sizes[axes[-1]], axes[-1])[(slice(None),) * axes[-1] + (output_slices[axes[-1]],)]


def _replace_size(array: np.ndarray, axis: int, size: int) -> tuple[int, ...]:
    return (*array.shape[:axis], size, *array.shape[axis + 1 :])


def _compute_simoncelli_gain(
    frequencies: dict[int, np.ndarray], sizes: Sequence[int], scales: dict[int, float], level: int
) -> np.ndarray:
    """Return the transfer function at integer `frequencies`.

    IBSI's reference maps sample it from minus to plus the Nyquist frequency inclusive, which on an axis of even size
    is half a sample off centre. They keep the real part of the response, whose gain is the mean over both signs.
    """

    def evaluate(sign: int) -> np.ndarray:
        squares = []
        for axis, indices in frequencies.items():
            size = sizes[axis]
            positions = np.linspace(-1, 1, size) * (size > 1) * scales[axis] * 2**level
            squares.append(positions[(sign * indices + size // 2) % size].astype(np.float32) ** 2)
        gain = sum(squares[1:], squares[0])
        np.log2(gain.clip(1 / 4, 4, out=gain), out=gain)
        gain *= np.pi / 4
        return np.cos(gain, out=gain)

    gain = (evaluate(1) + evaluate(-1)) / 2
    gain.flat[0] = 0
    return gain


def _compute_riesz_gain(
    frequencies: dict[int, np.ndarray], sizes: Sequence[int], scales: dict[int, float], powers: dict[int, int]
) -> np.ndarray:
    """Return the transfer function at integer `frequencies`, for a derivative of order `powers[axis]` on each axis."""
    components = {axis: (frequencies[axis] * scales[axis] / sizes[axis]).astype(np.float32) for axis in powers}
    total_power = sum(powers.values())
    denominator = np.sqrt(sum(component**2 for component in components.values())) ** total_power
    denominator.flat[0] = 1
    numerator = math.prod(  # the Nyquist frequency has no sign, so an odd power of it has no real response
        components[axis] ** power * ((2 * np.abs(frequencies[axis]) != sizes[axis]) | (power % 2 == 0))
        for axis, power in powers.items()
    )
    multinomial = math.factorial(total_power) / math.prod(map(math.factorial, powers.values()))
    return numerator / denominator * ((-1j) ** total_power * math.sqrt(multinomial))
