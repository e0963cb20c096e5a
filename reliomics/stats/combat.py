"""ComBat harmonisation (Johnson, Li and Rabinovic 2007): per-batch location and scale, shrunk by empirical Bayes."""

import numpy as np

_MIN_FEATURES_FOR_PRIOR = 3
_MAX_ITERATIONS = 100


def fit_combat(values: np.ndarray, batches: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Estimate the affine map that harmonises each batch.

    Args:
        values: Finite feature values, shape (patients, features).
        batches: The batch label of each patient, shape (patients,).

    Returns:
        By batch label, (shift, scale), each of shape (features,). The harmonised value is (value - shift) / scale.
    """
    labels, codes = np.unique(batches, return_inverse=True)
    batch_means = np.array([values[codes == code].mean(axis=0) for code in range(len(labels))])
    grand_mean = values.mean(axis=0)
    pooled_sd = np.sqrt(np.maximum(np.mean((values - batch_means[codes]) ** 2, axis=0), 1e-12))
    adjustments = {}
    for code, label in enumerate(labels):
        location, scale = estimate_batch_effects((values[codes == code] - grand_mean) / pooled_sd)
        adjustments[str(label)] = (grand_mean + pooled_sd * location - grand_mean * scale, scale)
    return adjustments


def estimate_batch_effects(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate one batch's mean and SD of each feature, shrunk towards those of its other features.

    The priors are normal and inverse gamma, fitted by the method of moments. There is no shrinkage with fewer than
    three features, or if their variances are equal.

    Args:
        z: The batch's standardised values, shape (patients, features).

    Returns:
        The location and the scale, each of shape (features,).
    """
    patient_count, feature_count = z.shape
    mean, variance = z.mean(axis=0), np.maximum(z.var(axis=0, ddof=1), 1e-6)
    if feature_count < _MIN_FEATURES_FOR_PRIOR or variance.var() < 1e-12:
        return mean, np.sqrt(variance)
    prior_mean, prior_variance = mean.mean(), mean.var(ddof=1)
    prior_shape = 2 + variance.mean() ** 2 / variance.var(ddof=1)
    prior_scale = variance.mean() * (prior_shape - 1)
    data_weight = patient_count * prior_variance
    posterior_variance = variance
    for _ in range(_MAX_ITERATIONS):
        location = (data_weight * mean + posterior_variance * prior_mean) / (data_weight + posterior_variance)
        sum_of_squares = (patient_count - 1) * variance + patient_count * (mean - location) ** 2
        previous_variance = posterior_variance
        posterior_variance = (prior_scale + sum_of_squares / 2) / (patient_count / 2 + prior_shape - 1)
        if np.allclose(posterior_variance, previous_variance, rtol=1e-8):
            break
    return location, np.sqrt(posterior_variance)
