"""Intervals and tests for statistics of out-of-fold predictions, for any kind of outcome.

The usual standard error treats the folds' models as fixed. But each patient also trains the models that score the
others, and without signal that adds up to as much variance again (Bengio and Grandvalet 2004). The functions here add
that variance. They are conservative for a stable model of a strong signal.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr

from reliomics.stats.bootstrap import RESAMPLE_COUNT, PairedBootstrap, draw_bootstrap_weights, prepend_original_sample
from reliomics.stats.estimate import Z95, Estimate

REFIT_INFLATION = float(np.sqrt(2))
"""The upper limit of a cross-validated statistic's standard error, as a multiple of that with fixed models."""
_SLOPE_INFLATION = 2.0
"""A sample that overstates an effect raises the estimated slope and lowers the true one, so the two errors add."""


@dataclass(frozen=True)
class CrossValidatedBootstrap(PairedBootstrap):
    """A `PairedBootstrap` of a C-index or an AUROC, whose intervals include the variance from fitting the models.

    Attributes:
        by_round: The metric in each round and resample, shape (rounds, resamples), by model name.
        unfitted: The models that are the same in every fold, such as volume alone.
        final_by_round: As `by_round`, for final models with terms that some of their folds' models lack. Those folds
            equal a comparator and add no variance to the gain over it, so the final model gives a lower limit.
    """

    by_round: dict[str, np.ndarray]
    unfitted: Collection[str] = ()
    final_by_round: dict[str, np.ndarray] = field(default_factory=dict)

    def get_estimate(self, model: str) -> Estimate:
        """Return the metric of `model` with its 95% interval."""
        if model in self.unfitted:
            return super().get_estimate(model)
        estimate = extend_to_chance(_build_normal_estimate(self.observed[model], self.by_round[model]))
        return Estimate(value=estimate.value, low=max(estimate.low, 0), high=min(estimate.high, 1))

    def compute_gain(self, model: str, comparator: str) -> Estimate:
        """Compute the paired difference, `model` minus `comparator`, with its 95% interval."""
        difference = self.observed[model] - self.observed[comparator]
        estimates = [
            _build_normal_estimate(difference, by_round[model] - self.by_round[comparator])
            for by_round in (self.by_round, self.final_by_round)
            if model in by_round
        ]
        return max(estimates, key=lambda estimate: estimate.high)

    def mark_as_final(self, name: str, model: str) -> "CrossValidatedBootstrap":
        """Return a copy in which the entry `name` is no model of its own, but the final fit of `model`."""
        observed, resampled, by_round = dict(self.observed), dict(self.resampled), dict(self.by_round)
        del observed[name], resampled[name]
        final_by_round = self.final_by_round | {model: by_round.pop(name)}
        return replace(self, observed=observed, resampled=resampled, by_round=by_round, final_by_round=final_by_round)


def run_cross_validated_bootstrap(
    models: Sequence[str],
    compute_round_metrics: Callable[[np.ndarray], np.ndarray],
    patient_ids: np.ndarray,
    rng: np.random.Generator,
    *,
    unfitted: Collection[str] = (),
) -> CrossValidatedBootstrap:
    """Evaluate a cross-validated metric for several models on shared resamples of patients.

    Args:
        models: The model names, in the order of the first axis that `compute_round_metrics` returns.
        compute_round_metrics: Maps weights of shape (resamples, rows) to metric values of shape
            (models, rounds, resamples), with NaN where the metric is undefined.
        patient_ids: The patient of each row.
        rng: Source of randomness.
        unfitted: The models that are the same in every fold.
    """
    metrics = compute_round_metrics(prepend_original_sample(draw_bootstrap_weights(patient_ids, RESAMPLE_COUNT, rng)))
    means = metrics.mean(axis=1)
    return CrossValidatedBootstrap(
        observed=dict(zip(models, means[:, 0].tolist(), strict=True)),
        resampled=dict(zip(models, means[:, 1:], strict=True)),
        by_round=dict(zip(models, metrics[..., 1:], strict=True)),
        unfitted=unfitted,
    )


def extend_to_chance(estimate: Estimate, chance: float = 0.5) -> Estimate:
    """Raise the upper limit of a cross-validated `estimate` to at least `chance`.

    Without signal, an association in a fold's training rows is offset by the opposite one in its test rows. A value far
    below chance therefore says nothing about the final model.
    """
    return estimate.model_copy(update={"high": max(estimate.high, chance)})


def pool_round_slopes(estimates: Sequence[Estimate]) -> Estimate:
    """Combine one calibration slope per round, each with its Wald interval, by inverse-variance weights."""
    values = np.array([estimate.value for estimate in estimates])
    precisions = np.array([(estimate.high - estimate.value) ** -2 for estimate in estimates])
    value, half_width = np.average(values, weights=precisions), _SLOPE_INFLATION / np.sqrt(precisions.mean())
    return extend_to_chance(Estimate(value=value, low=value - half_width, high=value + half_width), 0)


def pool_round_tests(z_statistics: Sequence[float]) -> float:
    """Return the two-sided p-value of one signed z statistic per round, each computed as if the models were fixed."""
    return float(2 * ndtr(-abs(np.mean(z_statistics)) / REFIT_INFLATION))


def _build_normal_estimate(value: float, by_round: np.ndarray) -> Estimate:
    """The variance is that of one round, which does not assume that rounds cancel, plus that of the rounds' mean."""
    resampled = by_round[:, np.isfinite(by_round).all(axis=0)]
    variance = resampled.var(axis=1).mean() + resampled.mean(axis=0).var() if resampled.size else 1.0
    half_width = Z95 * np.sqrt(variance)
    return Estimate(value=value, low=value - half_width, high=value + half_width)
