"""The undecimated wavelet transform. It is bit-identical to PyWavelets', since rounding decides a flat region's bin."""

import itertools
import math
from collections.abc import Collection
from functools import cache
from typing import Annotated

import numpy as np
import pywt
from pydantic import Field, field_validator

from reliomics.features import kernels
from reliomics.features.base_settings import NonNegativeInteger, PositiveInteger, TextureSettings
from reliomics.features.filters.base import Bands, FilterInput, ImageFilter, group_by_window_ends
from reliomics.features.geometry import MaskRegion


class WaveletLevelSettings(TextureSettings):
    """The number of levels, and the number of low-pass levels that precede them."""

    level: Annotated[PositiveInteger, Field(le=10)] = 1
    start_level: Annotated[NonNegativeInteger, Field(le=10)] = 0

    @property
    def levels(self) -> range:
        """The numbers of the levels that yield bands, counted from the image."""
        return range(self.start_level + 1, self.start_level + self.level + 1)


class WaveletSettings(WaveletLevelSettings):
    """The wavelet's name in PyWavelets."""

    wavelet: str = "coif1"

    @field_validator("wavelet")
    @classmethod
    def _check_wavelet_name(cls, name: str) -> str:
        if name not in pywt.wavelist(kind="discrete"):
            raise ValueError(f"{name!r} is not a discrete wavelet of PyWavelets, such as coif1, haar or db2")
        return name


class WaveletFilter(ImageFilter[WaveletSettings]):
    """The detail bands of every level, and the approximation of the last. A band's first letter is for x."""

    settings_type = WaveletSettings
    in_pyradiomics = True

    def list_band_names(self, settings: WaveletSettings) -> list[str]:
        approximation, *details = map("".join, itertools.product("LH", repeat=len(settings.axes)))
        names = [_format_band_name(level, letters) for level in range(1, settings.level + 1) for letters in details]
        return [*names, _format_band_name(settings.level, approximation)]

    def get_radius(self, settings: WaveletSettings) -> int:
        return max(_get_support(settings))

    def group_regions(self, regions: list[MaskRegion], settings: WaveletSettings) -> list[list[MaskRegion]]:
        """Use the exact support, which is asymmetric, and planar with `force2D`."""
        return group_by_window_ends(regions, settings.axes, *_get_support(settings))

    def apply(self, source: FilterInput, settings: WaveletSettings) -> Bands:
        values = source.crop.get_values(source.window)
        return compute_wavelet_bands(values, source.box.to_slices(source.window), settings, source.band_names)


def compute_wavelet_bands(
    values: np.ndarray, output_slices: tuple[slice, ...], settings: WaveletSettings, band_names: Collection[str]
) -> Bands:
    """Yield the requested bands, with only the filter passes that they need.

    Args:
        values: The 3D input. It is extended periodically, after its first voxel is appended on each axis of odd size.
        output_slices: The part of `values` for which the bands are computed.
        settings: The wavelet, its levels and the axes.
        band_names: The requested bands.
    """
    (before, after), axes = _get_support(settings), settings.axes[::-1]
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    indices, end_distances = [], []
    for axis, (span, size) in enumerate(zip(output_slices, values.shape, strict=True)):
        support = np.arange(span.start - before * (axis in axes), span.stop + after * (axis in axes))
        period = size + size % 2
        indices.append(support % period % size)
        end_distances.append(~support % period)

    def decompose(block: np.ndarray, letters: str, required: list[str], shift: int) -> Bands:
        if len(letters) == len(axes):
            yield letters, block
            return
        axis = axes[len(letters)]
        for letter, taps in _compute_taps(settings.wavelet, dtype).items():
            if any(name.startswith(letters + letter) for name in required):
                filtered = _filter_axis(block, taps, axis, end_distances[axis][shift:])
                yield from decompose(filtered, letters + letter, required, shift)

    approximation, low_pass = values[np.ix_(*indices)].astype(dtype, order="C", copy=False), "L" * len(axes)
    levels = range(1 - settings.start_level, settings.level + 1)
    for pass_count, level in enumerate(levels, 1):
        shift = pass_count * before // len(levels)  # each pass shifts the values towards index 0
        starts = [(before - shift) * (axis in axes) for axis in range(3)]
        inner = tuple(
            slice(start, start + span.stop - span.start) for start, span in zip(starts, output_slices, strict=True)
        )
        prefix = _format_band_name(level, "")
        requested = [name.removeprefix(prefix) for name in band_names if level > 0 and name.startswith(prefix)]
        required = requested if level == settings.level else [low_pass, *requested]
        for letters, block in decompose(approximation, "", required, shift):
            if letters in requested:
                yield _format_band_name(level, letters), block[inner]
            if letters == low_pass:
                approximation = block


def _format_band_name(level: int, letters: str) -> str:
    return f"wavelet{level if level > 1 else ''}-{letters}"


def _get_support(settings: WaveletSettings) -> tuple[int, int]:
    """Return how many voxels a band reads before and after each output voxel."""
    half_length, pass_count = pywt.Wavelet(settings.wavelet).dec_len // 2, settings.start_level + settings.level
    return (half_length - 1) * pass_count, half_length * pass_count


@cache
def _compute_taps(wavelet: str, dtype: type) -> dict[str, np.ndarray]:
    """Return the low-pass and high-pass taps from an impulse response, since PyWavelets rounds them for each dtype."""
    length = pywt.Wavelet(wavelet).dec_len
    impulse = np.zeros(length, dtype)
    impulse[length // 2] = 1
    return dict(zip("LH", pywt.swt(impulse, wavelet, level=1)[0], strict=True))


def _filter_axis(values: np.ndarray, taps: np.ndarray, axis: int, end_distances: np.ndarray) -> np.ndarray:
    """Convolve along one axis. Output p reads the input from p on, and is `end_distances[p]` before the period's end.

    PyWavelets adds the terms beyond that end in reverse order, which can round differently if there are three or more.
    """
    output = kernels.filters.convolve(values.ravel(), taps, math.prod(values.shape[axis + 1 :])).reshape(values.shape)
    input_planes, output_planes, last_tap = values.swapaxes(0, axis), output.swapaxes(0, axis), taps.size - 1
    for plane in (end_distances[: len(input_planes) - last_tap] <= taps.size // 2 - 3).nonzero()[0]:
        wrapped_count = taps.size // 2 - end_distances[plane]
        order = [*reversed(range(wrapped_count)), *range(wrapped_count, taps.size)]
        output_planes[plane] = sum(taps[k] * input_planes[plane + last_tap - k] for k in order)
    return output
