"""The patient-level bootstrap behind the intervals of the ICC, the C-index and the AUROC.

A resample is a vector of row weights, not a copy of the data, so a metric evaluates all resamples in one call.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from reliomics.stats.estimate import Z95, Estimate

RESAMPLE_COUNT = 1000
_INTERVAL_PERCENTILES = (2.5, 97.5)
_MIN_DEGREES_OF_FREEDOM = 4


def draw_bootstrap_weights(patient_ids: ArrayLike, resample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Resample patients with replacement. All rows of a patient are drawn together.

    Args:
        patient_ids: The patient of each row, shape (rows,).
        resample_count: Number of resamples.
        rng: Source of randomness.

    Returns:
        How many times each row occurs in each resample, shape (resample_count, rows).
    """
    unique_ids, patient_indices = np.unique(np.asarray(patient_ids), return_inverse=True)
    patient_count = len(unique_ids)
    resamples = rng.integers(patient_count, size=(resample_count, patient_count))
    counts = np.array([np.bincount(resample, minlength=patient_count) for resample in resamples])
    return counts[:, patient_indices].astype(float)


def count_effective_patients(patient_codes: np.ndarray, mask: np.ndarray) -> float:
    """Return Kish's effective number of patients, which is below their count if their numbers of rows differ.

    Args:
        patient_codes: The non-negative integer code of each row's patient, shape (rows,).
        mask: The rows to count, shape (rows,), or (rounds, rows) for the mean over rounds.
    """
    sizes = np.array([np.bincount(patient_codes, round_mask) for round_mask in np.atleast_2d(mask)])
    return float(np.mean(sizes.sum(axis=1) ** 2 / np.maximum(np.sum(sizes**2, axis=1), 1)))


def compute_student_inflation(patient_count: float) -> float:
    """Return Student's 97.5% quantile over the normal one, for a variance estimated from `patient_count` patients."""
    return float(stdtrit(max(patient_count - 1, _MIN_DEGREES_OF_FREEDOM), 0.975) / Z95)


def compute_percentile_interval(resampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the 95% percentile interval of each column, ignoring NaN.

    Args:
        resampled: A statistic in each resample, shape (resamples, columns).

    Returns:
        The lower and upper limits, each of shape (columns,). NaN for a column that is NaN in every resample.
    """
    is_missing = np.isnan(resampled)
    limits = np.percentile(resampled, _INTERVAL_PERCENTILES, axis=0)
    # nanpercentile loops over columns in Python, so it is given only those that need it.
    is_partial = is_missing.any(axis=0) & ~is_missing.all(axis=0)
    if is_partial.any():
        limits[:, is_partial] = np.nanpercentile(resampled[:, is_partial], _INTERVAL_PERCENTILES, axis=0)
    return limits[0], limits[1]


@dataclass(frozen=True)
class PairedBootstrap:
    """One metric of several models, evaluated on the same resamples of patients.

    Attributes:
        observed: The metric on the original sample, by model name.
        resampled: The metric in each resample, shape (resamples,), by model name. NaN where it is undefined.
    """

    observed: dict[str, float]
    resampled: dict[str, np.ndarray]

    def __contains__(self, model: str) -> bool:
        return model in self.observed

    def get_estimate(self, model: str) -> Estimate:
        """Return the metric of `model` with its 95% interval."""
        return _build_estimate(self.observed[model], self.resampled[model])

    def compute_gain(self, model: str, comparator: str) -> Estimate:
        """Compute the paired difference, `model` minus `comparator`, with its 95% interval."""
        difference = self.observed[model] - self.observed[comparator]
        return _build_estimate(difference, self.resampled[model] - self.resampled[comparator])


def run_paired_bootstrap(
    models: Sequence[str],
    compute_metric: Callable[[np.ndarray], np.ndarray],
    patient_count: int,
    rng: np.random.Generator,
    resample_count: int = RESAMPLE_COUNT,
) -> PairedBootstrap:
    """Evaluate a metric for several models on shared resamples of a table with one row per patient.

    Args:
        models: The model names, in the order of the rows that `compute_metric` returns.
        compute_metric: Maps weights of shape (resamples, patients) to metric values of shape (models, resamples),
            with NaN where the metric is undefined.
        patient_count: Number of patients.
        rng: Source of randomness.
        resample_count: Number of resamples.
    """
    weights = draw_bootstrap_weights(np.arange(patient_count), resample_count, rng)
    metrics = compute_metric(prepend_original_sample(weights))
    return PairedBootstrap(
        observed=dict(zip(models, metrics[:, 0].tolist(), strict=True)),
        resampled=dict(zip(models, metrics[:, 1:], strict=True)),
    )


def prepend_original_sample(weights: np.ndarray) -> np.ndarray:
    """Insert a first row of ones in `weights` (resamples, rows), so that one call also gives the point estimate."""
    return np.vstack([np.ones(weights.shape[1]), weights])


def build_proportion_estimate(values: np.ndarray, fallback_count: float, scale: float = 1.0) -> Estimate:
    """Give a statistic between 0 and 1 Wilson's interval, with the sample size that matches its bootstrap variance.

    Unlike a percentile interval, it does not collapse near 0 or 1.

    Args:
        values: The statistic in the original sample and then in each resample. NaN resamples are ignored.
        fallback_count: The sample size to use if the statistic does not vary.
        scale: Multiplies the standard error.
    """
    value, resampled = float(values[0]), values[1:][np.isfinite(values[1:])]
    variance = resampled.var() if len(resampled) else 0
    is_variable = variance > 1e-12 and 0 < value < 1
    weight = (scale * Z95) ** 2 * (variance / (value * (1 - value)) if is_variable else 1 / max(fallback_count, 1))
    half_width = np.sqrt(weight * max(value * (1 - value), 0) + weight**2 / 4)
    low, high = np.clip((value + weight / 2 + np.array([-half_width, half_width])) / (1 + weight), 0, 1)
    return Estimate(value=value, low=low, high=high)


def _build_estimate(value: float, resampled: np.ndarray) -> Estimate:
    low, high = compute_percentile_interval(resampled[:, None])
    return Estimate(value=value, low=low[0], high=high[0])
