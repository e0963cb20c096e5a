"""Filters that transform each voxel's intensity separately."""

import itertools
from collections.abc import Callable

import numpy as np

from reliomics.features.base_settings import TextureSettings
from reliomics.features.filters.base import Bands, FilterInput, ImageFilter, group_by_window
from reliomics.features.geometry import MaskRegion
from reliomics.features.grouping import group_by_key


class IdentityFilter(ImageFilter[TextureSettings]):
    """The unfiltered image."""

    in_pyradiomics = True

    def list_band_names(self, settings: TextureSettings) -> list[str]:
        return ["original"]

    def get_radius(self, settings: TextureSettings) -> int:
        return 0

    def apply(self, source: FilterInput, settings: TextureSettings) -> Bands:
        yield "original", source.crop.get_values(source.box)


class PointwiseFilter(ImageFilter[TextureSettings]):
    """An intensity transform that is scaled to preserve the largest magnitude in the window.

    Args:
        band_name: The name of its only band.
        transform: Maps the intensities and that magnitude to the band's values.
    """

    in_pyradiomics = True

    def __init__(self, band_name: str, transform: Callable[[np.ndarray, float], np.ndarray]) -> None:
        self._band_name = band_name
        self._transform = transform

    def list_band_names(self, settings: TextureSettings) -> list[str]:
        return [self._band_name]

    def get_radius(self, settings: TextureSettings) -> None:
        return None

    def group_regions(self, regions: list[MaskRegion], settings: TextureSettings) -> list[list[MaskRegion]]:
        """Merge windows that have the same largest magnitude."""
        groups = group_by_window(regions)
        if len(groups) == 1:
            return groups
        groups_by_magnitude = group_by_key(groups, lambda group: _find_max_magnitude(group[0]))
        return [list(itertools.chain(*same_magnitude)) for same_magnitude in groups_by_magnitude]

    def apply(self, source: FilterInput, settings: TextureSettings) -> Bands:
        values = source.crop.get_values(source.box).astype(float)
        with np.errstate(all="ignore"):  # a window of zeros has no scale, and its features are NaN
            band = self._transform(values, _find_max_magnitude(source.regions[0]))
        yield self._band_name, band


def _find_max_magnitude(region: MaskRegion) -> float:
    values = region.crop.get_values(region.window)
    return max(abs(float(values.min())), abs(float(values.max())))


SQUARE = PointwiseFilter("square", lambda x, peak: (1 / np.sqrt(peak) * x) ** 2)
SQUARE_ROOT = PointwiseFilter("squareroot", lambda x, peak: np.sign(x) * np.sqrt(np.abs(x) * peak))
LOGARITHM = PointwiseFilter("logarithm", lambda x, peak: np.sign(x) * np.log(np.abs(x) + 1) * (peak / np.log(peak + 1)))
EXPONENTIAL = PointwiseFilter("exponential", lambda x, peak: np.exp(np.log(peak) / peak * x))
