"""IBSI's intensity-volume histogram (IVH) family.

The curve gives the fraction of a mask whose intensity is at least each value of an evenly spaced grid. The features
are read from the sorted intensities, so the grid is never built.
"""

import math
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reliomics.features.base_settings import PositiveInteger, PositiveNumber, TextureSettings
from reliomics.features.families.base import Feature, FeatureFamily, FeatureUnit, IntensityBatch, IntensityCalculator

if TYPE_CHECKING:
    from reliomics.features.settings import ImageSettings

_FEATURES = [
    Feature("VolumeAtIntensity10", "BC2M", percentage=10),
    Feature("VolumeAtIntensity90", "BC2M", percentage=90),
    Feature("VolumeDifference", "DDTU"),
    Feature("IntensityAtVolume10", "GBPN", FeatureUnit.INTENSITY_OR_BIN, percentage=10),
    Feature("IntensityAtVolume90", "GBPN", FeatureUnit.INTENSITY_OR_BIN, percentage=90),
    Feature("IntensityDifference", "CNV2", FeatureUnit.INTENSITY_OR_BIN),
    Feature("AreaUnderCurve", "9CMM"),
]


class IvhSettings(TextureSettings):
    """The bins of the intensity-volume histogram. `ivhBinCount` overrides `ivhBinWidth`; by default there are none."""

    ivhBinWidth: PositiveNumber | None = None
    ivhBinCount: PositiveInteger | None = None


class _Curve(NamedTuple):
    """Ascending intensities as positions from 0 to `length`, where position p is the intensity origin + p * scale.

    `step` is the distance between positions: 1, or 0 for continuous intensities.
    """

    positions: np.ndarray
    length: float
    origin: float
    scale: float = 1
    step: int = 1


def _discretise(values: np.ndarray, limits: list[float], settings: "ImageSettings") -> _Curve:
    """Place ascending `values` on the grid, which spans as many of the lower and upper `limits` as are given."""
    if bin_count := settings.ivhBinCount:
        positions = np.floor(bin_count * (values - values[0]) / (values[-1] - values[0] or 1))
        return _Curve(positions.clip(max=bin_count - 1), bin_count - 1, 1)
    low, high = limits[0] if limits else values[0], limits[1] if len(limits) > 1 else values[-1]
    if width := settings.ivhBinWidth:  # each bin stands for its centre
        length = max(math.ceil((high - low) / width) - 1, 0)
        return _Curve(np.floor((values - low) / width).clip(0, length), length, low + width / 2, width)
    if (values == np.floor(values)).all():
        return _Curve(values - math.ceil(low), math.floor(high) - math.ceil(low), math.ceil(low))
    return _Curve(values - low, high - low, low, step=0)


def _compute_mask_features(values: np.ndarray, limits: list[float], settings: "ImageSettings") -> tuple[float, ...]:
    positions, length, origin, scale, step = _discretise(values, limits, settings)
    size = positions.size
    v10, v90, top_fraction = 1 - positions.searchsorted([length / 10, length * 9 / 10, length]) / size
    # The lowest intensity that at most a given fraction reaches is one step above the highest that more reach.
    i10, i90 = origin + (positions[[size - 1 - size // 10, size - 1 - size * 9 // 10]] + step) * scale
    area = (positions.mean() + step * (1 - top_fraction) / 2) / length if length else 0  # the trapezoidal rule
    return v10, v90, v10 - v90, i10, i90, i10 - i90, area


def _compute_features(batch: IntensityBatch) -> np.ndarray:
    settings = batch.settings
    has_limits = batch.is_unfiltered and settings.resegmentMode == "absolute"
    limits = sorted(settings.resegmentRange or ()) if has_limits else []
    return batch.map_masks(partial(_compute_mask_features, limits=limits, settings=settings), len(_FEATURES))


IVH = FeatureFamily("ivh", IntensityCalculator(_compute_features, _FEATURES), settings_type=IvhSettings)
