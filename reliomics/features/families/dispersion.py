"""IBSI's intensity statistics that the first-order family lacks."""

import numpy as np

from reliomics.features.families.base import Feature, FeatureFamily, FeatureUnit, IntensityCalculator


def compute_dispersion(values: np.ndarray) -> tuple[float, float, float]:
    """Return the family's features for ascending, finite `values`. A ratio with a zero denominator is NaN."""
    indices, fractions = np.divmod((values.size - 1) * np.array([0.25, 0.5, 0.75]), 1)
    below, above = (values.take(indices.astype(int) + offset, mode="clip") for offset in (0, 1))
    lower_quartile, median, upper_quartile = below + (above - below) * fractions
    return (
        np.abs(values - median).mean(),
        values.std() / (values.mean() or np.nan),
        (upper_quartile - lower_quartile) / (upper_quartile + lower_quartile or np.nan),
    )


DISPERSION = FeatureFamily(
    "dispersion",
    IntensityCalculator(
        lambda batch: batch.map_masks(compute_dispersion, 3),
        [
            Feature("MedianAbsoluteDeviation", "N72L", FeatureUnit.INTENSITY),
            Feature("CoefficientOfVariation", "7TET"),
            Feature("QuartileCoefficientOfDispersion", "9S40"),
        ],
    ),
)
