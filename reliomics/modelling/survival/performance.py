"""Censoring-weighted discrimination, calibration and net benefit of out-of-sample survival predictions.

The field names of the dataclasses are keys of metrics.json.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from reliomics.modelling.subgroups import Subgroup
from reliomics.modelling.survival.diagnostics import select_horizons
from reliomics.stats import horizon
from reliomics.stats.bootstrap import build_proportion_estimate, draw_bootstrap_weights, prepend_original_sample
from reliomics.stats.calibration import assign_quantile_bins, fit_calibration_curve
from reliomics.stats.censoring import HorizonWeights, estimate_follow_up_quartiles
from reliomics.stats.cross_validated import extend_to_chance
from reliomics.stats.decision_curve import DecisionCurve
from reliomics.stats.estimate import Estimate
from reliomics.stats.survival import DAYS_PER_YEAR, SurvivalOutcome

MIN_EVENTS = 10
"""The minimum number of events for evaluating a site or a subgroup, and for estimating a baseline hazard."""
_RESAMPLE_COUNT = 400
_MIN_CLASS_SIZE = 5
"""The minimum number of cases, and of controls, for an AUC or a smooth calibration curve."""


@dataclass(frozen=True)
class SurvivalCalibration:
    """Predicted and observed survival at one time horizon.

    Attributes:
        years: The horizon.
        n: Number of patients in the sites whose follow-up reaches the horizon. Only they are evaluated.
        predicted: The mean predicted survival.
        observed: The mean over patients of their site's Kaplan-Meier estimate.
        observed_to_expected: The observed risk of an event divided by the mean predicted risk, if that is positive.
        bins: (predicted, observed) in quantile bins of the predictions.
        curve: (predicted, observed) along the smooth calibration curve. Empty if the data are too few.
        integrated_calibration_index: The mean absolute difference between that curve and the predictions.
        brier: The Brier score of the predictions.
        brier_without_model: The Brier score of predicting, for each patient, the observed survival of the patients
            with the same baseline hazard.
        decision_curve: The net benefit of acting on the predicted risk.
    """

    years: float
    n: int
    predicted: float
    observed: Estimate
    observed_to_expected: Estimate | None
    bins: list[tuple[float, Estimate]]
    curve: list[tuple[float, float]]
    integrated_calibration_index: float | None
    brier: float
    brier_without_model: float
    decision_curve: DecisionCurve


@dataclass(frozen=True)
class HorizonDiscrimination:
    """The cumulative/dynamic AUC at `years`, and Uno's C-index up to it, in the `n` patients who can be evaluated."""

    years: float
    n: int
    events: int
    auc: Estimate
    c_index_uno: Estimate


@dataclass(frozen=True)
class SubgroupDiscrimination:
    """Harrell's C-index in the `n` patients whose `variable` is at `level`."""

    variable: str
    level: str
    n: int
    events: int
    c_index: Estimate


@dataclass(frozen=True)
class SurvivalPerformance:
    """The result of `compute_survival_performance`.

    Attributes:
        follow_up_years: The quartiles of follow-up by reverse Kaplan-Meier. None for one that is not reached.
        discrimination: At each horizon with enough cases and controls.
        calibration: At each horizon with a prediction for every patient.
        subgroups: In each subgroup with at least `MIN_EVENTS` events.
    """

    follow_up_years: list[float | None]
    discrimination: list[HorizonDiscrimination]
    calibration: list[SurvivalCalibration]
    subgroups: list[SubgroupDiscrimination]

    def to_metrics(self) -> dict[str, object]:
        """Return the entries of metrics.json. `c_index_uno` is that of the last horizon."""
        first_quartile, median, third_quartile = self.follow_up_years
        last = self.discrimination[-1] if self.discrimination else None
        return {
            "follow_up_median_years": median,
            "follow_up_quartiles_years": [first_quartile, third_quartile],
            "c_index_uno": last and last.c_index_uno.value,
            "c_index_uno_low": last and last.c_index_uno.low,
            "c_index_uno_high": last and last.c_index_uno.high,
            "c_index_uno_years": last and last.years,
        } | {name: value for name, value in asdict(self).items() if name != "follow_up_years"}


def compute_survival_performance(
    outcome: SurvivalOutcome,
    scores: np.ndarray,
    predicted_survival: np.ndarray,
    baseline_labels: np.ndarray,
    rng: np.random.Generator,
    *,
    fold_indices: np.ndarray | None = None,
    subgroups: Sequence[Subgroup] = (),
    interval_scale: float = 1.0,
    follow_up: SurvivalOutcome | None = None,
) -> SurvivalPerformance:
    """Evaluate predictions, averaged over the rounds of a cross-validation. An external validation has one round.

    Args:
        outcome: The patients' follow-up. Each stratum has its own censoring, and patients are compared within it.
        scores: The risk scores, shape (rounds, patients).
        predicted_survival: Survival at `select_horizons(outcome)`, shape (rounds, patients, horizons). A horizon with
            a NaN for an evaluated patient has no calibration.
        baseline_labels: The baseline hazard behind each prediction, shape (patients,). The null model of the Brier
            score is stratified by it, so that the scores get no credit for differences between sites.
        rng: Seeds the bootstrap, which resamples patients and estimates the censoring again.
        fold_indices: Shape (rounds, patients). Scores of different folds are never compared.
        subgroups: The groups of patients to evaluate separately.
        interval_scale: Multiplies the standard errors of discrimination and of bins, for cross-validation.
        follow_up: The outcome from which follow-up is estimated, if `outcome` has imputed censoring times.
    """
    weights = prepend_original_sample(draw_bootstrap_weights(np.arange(len(outcome)), _RESAMPLE_COUNT, rng))
    outcomes = [outcome] if fold_indices is None else [outcome.stratify_by(indices) for indices in fold_indices]
    rounds = list(zip(scores, outcomes, strict=True))

    def estimate_discrimination(round_values: list[np.ndarray], fallback_count: int) -> Estimate:
        estimate = build_proportion_estimate(np.mean(round_values, axis=0), fallback_count, interval_scale)
        return estimate if fold_indices is None else extend_to_chance(estimate)

    discrimination, calibration = [], []
    for years, survival in zip(select_horizons(outcome).tolist(), np.moveaxis(predicted_survival, 2, 0), strict=True):
        horizon_weights = HorizonWeights.from_outcome(outcome, years * DAYS_PER_YEAR, weights)
        is_evaluated = horizon_weights.patients[0] > 0
        if is_evaluated.any() and np.isfinite(survival[:, is_evaluated]).all():
            calibration.append(
                _assess_calibration(
                    horizon_weights, 1 - np.nan_to_num(survival), years, baseline_labels, interval_scale
                )
            )
        if (count := _count_smaller_class(horizon_weights)) >= _MIN_CLASS_SIZE:
            aucs = [horizon.compute_time_dependent_auc(horizon_weights, x, y.strata) for x, y in rounds]
            c_indices = [horizon.compute_uno_c_index(horizon_weights, x, y) for x, y in rounds]
            auc, c_index = estimate_discrimination(aucs, count), estimate_discrimination(c_indices, count)
            if np.isfinite(auc.value):
                event_count = int(np.count_nonzero(horizon_weights.cases[0]))
                discrimination.append(HorizonDiscrimination(years, int(is_evaluated.sum()), event_count, auc, c_index))

    subgroup_results = []
    for variable, level, mask in subgroups:
        if (event_count := outcome[mask].event_count) >= MIN_EVENTS:
            c_indices = [y[mask].compute_c_index(x[mask], weights[:, mask]) for x, y in rounds]
            c_index = estimate_discrimination(c_indices, event_count)
            if np.isfinite(c_index.value):
                subgroup_results.append(SubgroupDiscrimination(variable, level, int(mask.sum()), event_count, c_index))
    quartiles_days = estimate_follow_up_quartiles(outcome if follow_up is None else follow_up)
    follow_up_years = [None if days is None else days / DAYS_PER_YEAR for days in quartiles_days]
    return SurvivalPerformance(follow_up_years, discrimination, calibration, subgroup_results)


def _count_smaller_class(weights: HorizonWeights) -> int:
    return int(min(np.count_nonzero(weights.cases[0]), np.count_nonzero(weights.controls[0])))


def _estimate_survival(weights: HorizonWeights, interval_scale: float = 1.0) -> Estimate:
    known_count = int(np.count_nonzero(weights.cases[0] + weights.controls[0]))
    return build_proportion_estimate(1 - horizon.compute_observed_risk(weights), known_count, interval_scale)


def _assess_calibration(
    weights: HorizonWeights, round_risks: np.ndarray, years: float, baseline_labels: np.ndarray, interval_scale: float
) -> SurvivalCalibration:
    """Assess `round_risks` (rounds, patients), the predicted probabilities of an event by `years`."""
    risks, is_evaluated = round_risks.mean(axis=0), weights.patients[0] > 0
    patient_count, expected, observed = int(is_evaluated.sum()), risks[is_evaluated].mean(), _estimate_survival(weights)
    ratios = 1 - np.array([observed.value, observed.high, observed.low])
    ratio = Estimate(**dict(zip(("value", "low", "high"), ratios / expected, strict=True))) if expected > 0 else None

    bin_indices = np.full(len(risks), -1)
    bin_indices[is_evaluated] = assign_quantile_bins(-risks[is_evaluated])
    bin_masks = [bin_indices == index for index in np.unique(bin_indices[is_evaluated])]
    bins = [
        (float(1 - risks[mask].mean()), _estimate_survival(weights.restrict_to(mask), interval_scale))
        for mask in bin_masks
    ]

    curve, calibration_index = [], None
    if min(_count_smaller_class(weights), len(np.unique(risks[is_evaluated]))) >= _MIN_CLASS_SIZE:
        cases, controls = weights.cases[0, is_evaluated], weights.controls[0, is_evaluated]
        points, calibration_index = fit_calibration_curve(risks[is_evaluated], cases > 0, cases + controls)
        curve = list(map(tuple, (1 - points).tolist()))

    null_risks = np.zeros(len(risks))
    for label in np.unique(baseline_labels[is_evaluated]):
        mask = baseline_labels == label
        null_risks[mask] = np.nan_to_num(horizon.compute_observed_risk(weights.restrict_to(mask))[0])
    return SurvivalCalibration(
        years=years,
        n=patient_count,
        predicted=float(1 - expected),
        observed=observed,
        observed_to_expected=ratio,
        bins=[(predicted, estimate) for predicted, estimate in bins if np.isfinite(estimate.value)],
        curve=curve,
        integrated_calibration_index=calibration_index,
        brier=float(np.mean([horizon.compute_brier_score(weights, values)[0] for values in round_risks])),
        brier_without_model=float(horizon.compute_brier_score(weights, null_risks)[0]),
        decision_curve=DecisionCurve.from_risks(round_risks, weights.cases[0], weights.controls[0]),
    )
