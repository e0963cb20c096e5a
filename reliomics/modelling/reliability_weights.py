"""Reliability as a prior on coefficients, for any penalised model and any kind of outcome."""

import numpy as np

from reliomics.modelling.dataset import FeatureDataset

MIN_RELIABILITY_WEIGHT = 0.1


def compute_reliability_weights(*iccs: np.ndarray) -> np.ndarray:
    """Return the relative prior variance of each standardised feature's coefficient.

    Measurement error attenuates a standardised coefficient by the square root of the ICC, so the prior variance is the
    ICC itself. Of two equally informative features a model then prefers the reliable one, and no feature is excluded.
    A ridge penalty is divided by the weight, which equals multiplying the column by its square root.

    Args:
        *iccs: Each feature's ICC under one or more independent sources of variation, each of shape (features,).
            NaN, an unknown ICC, counts as 1.

    Returns:
        The product of the ICCs, limited to the range from `MIN_RELIABILITY_WEIGHT` to 1.
    """
    return np.prod(np.nan_to_num(iccs, nan=1).clip(0, 1), axis=0).clip(MIN_RELIABILITY_WEIGHT)


def describe_reliability_weights(dataset: FeatureDataset) -> list[str]:
    """Return a sentence on the ICCs that weight the features of `dataset`, or none if it has no ICC."""
    sources = ["over segmentations"] * dataset.has_replicates + ["under sub-voxel shifts"] * dataset.has_perturbations
    product = " times its ICC ".join(sources)
    sentence = f"Each feature was weighted by its ICC {product}, with a minimum weight of {MIN_RELIABILITY_WEIGHT:g}."
    return [sentence] if sources else []
