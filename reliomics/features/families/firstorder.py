"""The first-order family: statistics of the intensities, and of their histogram."""

import math

import numpy as np

from reliomics.features import kernels
from reliomics.features.base_settings import Real, TextureSettings
from reliomics.features.families.base import (
    Feature,
    FeatureFamily,
    FeatureUnit,
    GrayLevelBatch,
    GrayLevelCalculator,
    IntensityBatch,
    IntensityCalculator,
    is_ibsi_mode,
)


class FirstOrderSettings(TextureSettings):
    """The offset that is added to the intensities for Energy, TotalEnergy and RootMeanSquared."""

    voxelArrayShift: Real = 0


def _is_unshifted(settings: FirstOrderSettings) -> bool:
    return not settings.voxelArrayShift


_STATISTICS = [
    Feature("Minimum", "1GSF", FeatureUnit.INTENSITY),
    Feature("10Percentile", "QG58", FeatureUnit.INTENSITY),
    Feature("Median", "Y12H", FeatureUnit.INTENSITY),
    Feature("90Percentile", "8DWT", FeatureUnit.INTENSITY),
    Feature("Maximum", "84IY", FeatureUnit.INTENSITY),
    Feature("InterquartileRange", "SALO", FeatureUnit.INTENSITY),
    Feature("Range", "2OJQ", FeatureUnit.INTENSITY),
    Feature("Mean", "Q4LE", FeatureUnit.INTENSITY),
    Feature("Variance", "ECT3", FeatureUnit.INTENSITY2),
    Feature("StandardDeviation", None, FeatureUnit.INTENSITY, is_default=False),
    Feature("Skewness", "KE2A"),
    Feature("Kurtosis", "IPH6", ibsi_condition=is_ibsi_mode),
    Feature("MeanAbsoluteDeviation", "4FUA", FeatureUnit.INTENSITY),
    Feature("RobustMeanAbsoluteDeviation", "1128", FeatureUnit.INTENSITY),
    Feature("Energy", "N8CA", FeatureUnit.INTENSITY2, ibsi_condition=_is_unshifted),
    Feature("TotalEnergy", None, FeatureUnit.INTENSITY2_MM3),
    Feature("RootMeanSquared", "5ZWQ", FeatureUnit.INTENSITY, ibsi_condition=_is_unshifted),
]
_KURTOSIS_ROW = [feature.name for feature in _STATISTICS].index("Kurtosis")


def _compute_statistics(batch: IntensityBatch) -> np.ndarray:
    statistics = kernels.firstorder.compute_statistics(
        batch.values, batch.words, batch.mask_count, batch.settings.voxelArrayShift, math.prod(batch.spacing_mm)
    ).T
    if batch.settings.ibsi:  # IBSI defines the excess kurtosis; that of a constant region stays 0
        kurtosis = statistics[_KURTOSIS_ROW]
        kurtosis[kurtosis > 0] -= 3
    return statistics


def _compute_histogram_features(batch: GrayLevelBatch) -> np.ndarray:
    return kernels.firstorder.compute_histogram_features(batch.histogram)


FIRST_ORDER = FeatureFamily(
    "firstorder",
    IntensityCalculator(_compute_statistics, _STATISTICS),
    GrayLevelCalculator(_compute_histogram_features, [Feature("Entropy", "TLU2"), Feature("Uniformity", "BJ5W")]),
    settings_type=FirstOrderSettings,
    in_pyradiomics=True,
)
