"""IBSI's intensity histogram family: statistics of the gray levels. `firstorder` has its entropy and uniformity."""

import numpy as np

from reliomics.features.families.base import Feature, FeatureFamily, GrayLevelBatch, GrayLevelCalculator, IntensityBatch
from reliomics.features.families.dispersion import DISPERSION, compute_dispersion
from reliomics.features.families.firstorder import FIRST_ORDER

_STATISTIC_CODES = {
    "Mean": "X6K6",
    "Variance": "CH89",
    "Skewness": "88K1",
    "Kurtosis": "C3I7",
    "Median": "WIFQ",
    "Minimum": "1PR8",
    "10Percentile": "GPMT",
    "90Percentile": "OZ0C",
    "Maximum": "3NCY",
    "InterquartileRange": "WR0O",
    "Range": "5Z3W",
    "MeanAbsoluteDeviation": "D2ZX",
    "RobustMeanAbsoluteDeviation": "WRZB",
}
"""The features that are first-order features of the gray levels."""
_FEATURES = [
    *map(Feature, _STATISTIC_CODES, _STATISTIC_CODES.values()),
    *map(Feature, DISPERSION.calculators[0].names, ["4RNL", "CWYJ", "SLWD"]),
    Feature("Mode", "AMMC"),
    Feature("MaximumGradient", "12CE"),
    Feature("MaximumGradientLevel", "8E6O"),
    Feature("MinimumGradient", "VQB3"),
    Feature("MinimumGradientLevel", "RHQZ"),
]


def _find_extreme_gradients(levels: np.ndarray, counts: np.ndarray) -> tuple[float, ...]:
    """Return the largest gradient and its lowest level, then the smallest. The histogram starts at level 1."""
    empty_count = int(min(levels[0] - 1, 2))  # any further empty bins have the gradient 0, as level 1 then does
    levels, counts = np.append([1, levels[0] - 1][:empty_count], levels), np.append([0] * empty_count, counts)
    gradients = np.gradient(counts) if counts.size > 1 else np.zeros(1)
    return gradients.max(), levels[gradients.argmax()], gradients.min(), levels[gradients.argmin()]


def _compute_features(batch: GrayLevelBatch) -> np.ndarray:
    calculator, table = FIRST_ORDER.calculators[0], np.full((len(_FEATURES), batch.lane_count), np.nan)
    rows = [calculator.names.index(name) for name in _STATISTIC_CODES]
    settings = batch.settings.model_copy(update={"ibsi": True})  # selects the excess kurtosis
    for lane in np.flatnonzero(batch.histogram.any(axis=0)):
        first, last = np.flatnonzero(batch.histogram[:, lane])[[0, -1]]
        levels = np.arange(first, last + 1) + 1 - batch.base_levels[lane]
        counts = batch.histogram[first : last + 1, lane]
        values = levels.repeat(counts.astype(int))
        level_batch = IntensityBatch(values, np.ones(values.size, np.int64), 1, batch.grid.spacing_mm, settings, {})
        statistics, modes = calculator.compute(level_batch)[rows, 0], levels[counts == counts.max()]
        mode = modes[np.abs(modes * values.size - levels @ counts).argmin()]  # the nearest to the mean
        table[:, lane] = *statistics, *compute_dispersion(values), mode, *_find_extreme_gradients(levels, counts)
    return table


HISTOGRAM = FeatureFamily("histogram", GrayLevelCalculator(_compute_features, _FEATURES))
