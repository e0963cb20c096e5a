"""Local binary patterns (LBP), slice by slice."""

import math
import warnings
from typing import Literal

import numpy as np

from reliomics.features.base_settings import PositiveInteger, PositiveReal, TextureSettings
from reliomics.features.filters.base import Bands, FilterInput, ImageFilter, group_by_window
from reliomics.features.geometry import MaskRegion


class Lbp2dSettings(TextureSettings):
    """The radius in pixels, sample count and method of `skimage.feature.local_binary_pattern`."""

    lbp2DRadius: PositiveReal = 1
    lbp2DSamples: PositiveInteger = 8
    lbp2DMethod: Literal["default", "ror", "uniform", "var"] = "uniform"


class Lbp2dFilter(ImageFilter[Lbp2dSettings]):
    """scikit-image's LBP on the slices along `force2Ddimension`. As in pyradiomics, it keeps the image's dtype."""

    settings_type = Lbp2dSettings
    in_pyradiomics = True

    def list_band_names(self, settings: Lbp2dSettings) -> list[str]:
        return ["lbp-2D"]

    def get_radius(self, settings: Lbp2dSettings) -> int:
        return math.ceil(settings.lbp2DRadius)

    def group_regions(self, regions: list[MaskRegion], settings: Lbp2dSettings) -> list[list[MaskRegion]]:
        """Keep windows apart: the rounding error of an interpolated sample depends on its index in the window."""
        return group_by_window(regions)

    def apply(self, source: FilterInput, settings: Lbp2dSettings) -> Bands:
        from skimage.feature import local_binary_pattern

        values, axis = source.crop.get_values(source.window), settings.force2Ddimension
        slices = list(source.box.to_slices(source.window))
        slices[0], slices[axis] = slices[axis], slices[0]
        # `catch_warnings` is not thread-safe: overlapping calls could leave all of the program's warnings disabled.
        warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating-point images", UserWarning)
        with np.errstate(invalid="ignore"):  # the method "var" gives NaN in a flat neighbourhood
            planes = [
                local_binary_pattern(plane.copy(), settings.lbp2DSamples, settings.lbp2DRadius, settings.lbp2DMethod)
                for plane in values.swapaxes(0, axis)[slices[0]]
            ]
            band = np.array([plane[slices[1], slices[2]] for plane in planes]).astype(values.dtype)
        yield "lbp-2D", band.swapaxes(0, axis)
