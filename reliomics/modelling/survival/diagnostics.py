"""Diagnostics of risk scores beyond the C-index: group separation, calibration slope and proportional hazards."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2, rankdata
from sksurv.compare import compare_survival

from reliomics.modelling.survival.curves import RiskTable, build_monthly_grid, summarise_risk_group
from reliomics.predictors.signature import REPORTED_YEARS, GroupSurvival, RiskGroup
from reliomics.predictors.terms import Term
from reliomics.stats import cox
from reliomics.stats.estimate import Z95, Estimate
from reliomics.stats.survival import SurvivalOutcome

RISK_SCORE_LABEL = "the risk score"
_MIN_PATIENTS_AT_END = 5
_MAX_SLOPE_HALF_WIDTH = 100
"""In log hazard per SD of the score. A wider interval indicates a monotone likelihood, which has no maximum."""


@dataclass(frozen=True)
class SurvivalDiagnostics:
    """The result of `compute_diagnostics`.

    Attributes:
        groups: The observed survival of each risk group.
        risk_tables: The numbers at risk and censored in each risk group.
        log_rank_p: The p-value for a difference between the groups, if they can be compared.
        slope: The calibration slope, if it is finite.
    """

    groups: dict[RiskGroup, GroupSurvival]
    risk_tables: dict[RiskGroup, RiskTable]
    log_rank_p: float | None
    slope: Estimate | None


def select_horizons(outcome: SurvivalOutcome) -> np.ndarray:
    """Select the calibration horizons: the `REPORTED_YEARS` within follow-up or, failing that, its midpoint.

    If follow-up ends at one time for many patients, as it does with a fixed horizon, that month is added.
    """
    grid = build_monthly_grid(outcome)
    is_censored_at_end = ~outcome.event & (outcome.time_days == outcome.time_days.max())
    end_years = [grid[-1]] if is_censored_at_end.sum() >= _MIN_PATIENTS_AT_END else []
    reported_years = [year for year in REPORTED_YEARS if year <= grid[-1]]
    years = np.unique(reported_years + end_years or [grid[len(grid) // 2]]).astype(float)
    return years[(years > 0) & (years >= outcome.time_years.min())]


def compute_diagnostics(outcome: SurvivalOutcome, scores: np.ndarray, is_high_risk: np.ndarray) -> SurvivalDiagnostics:
    """Assess the group separation and the calibration slope of out-of-sample predictions.

    Args:
        outcome: The patients' follow-up.
        scores: The risk scores, shape (patients,).
        is_high_risk: Whether each patient is in the high-risk group, shape (patients,).
    """
    outcomes: dict[RiskGroup, SurvivalOutcome] = {"low": outcome[~is_high_risk], "high": outcome[is_high_risk]}
    return SurvivalDiagnostics(
        groups={name: summarise_risk_group(group) for name, group in outcomes.items()},
        risk_tables={name: RiskTable.from_outcome(group) for name, group in outcomes.items()},
        log_rank_p=compute_log_rank_p(outcome, is_high_risk),
        slope=estimate_calibration_slope(outcome, scores),
    )


def compute_log_rank_p(outcome: SurvivalOutcome, is_high_risk: np.ndarray) -> float | None:
    """Compute the p-value of the stratified log-rank test, or None if no event occurs with both groups at risk."""
    statistic = variance = 0.0
    for stratum in np.unique(outcome.strata):
        in_stratum = outcome.strata == stratum
        shared_follow_up_days = min(
            outcome.time_days[in_stratum & in_group].max(initial=-1) for in_group in (~is_high_risk, is_high_risk)
        )
        if (outcome.event & in_stratum & (outcome.time_days < shared_follow_up_days)).any():
            *_, table, covariance = compare_survival(
                outcome[in_stratum].records, is_high_risk[in_stratum], return_stats=True
            )
            statistic += table["statistic"].iloc[0]
            variance += covariance[0, 0]
    return float(chi2.sf(statistic**2 / variance, 1)) if variance else None


def estimate_calibration_slope(outcome: SurvivalOutcome, scores: np.ndarray) -> Estimate | None:
    """Estimate the Cox coefficient of the risk `scores` (patients,), which is 1 if their spread is calibrated.

    Returns:
        The slope with its Wald interval. None if the scores are constant, or order the events perfectly.
    """
    score_sd = scores.std()
    if score_sd < 1e-9:
        return None
    x = ((scores - scores.mean()) / score_sd)[:, None]
    coefficients = cox.fit_coefficients(x, outcome)
    slope = coefficients[0] / score_sd
    half_width = Z95 * np.sqrt(abs(cox.compute_covariance(x, outcome, coefficients)[0, 0])) / score_sd
    if half_width * score_sd < _MAX_SLOPE_HALF_WIDTH:
        return Estimate(value=slope, low=slope - half_width, high=slope + half_width)
    return None


def compute_proportional_hazards_p(outcome: SurvivalOutcome, x: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Test whether the effect of each column is constant over time (Grambsch and Therneau 1994).

    This is the score test for adding the column times the rank of the event time, with the column's own coefficient as
    the nuisance parameter.

    Args:
        outcome: The patients' follow-up.
        x: The columns to test, shape (patients, columns).
        scores: The risk scores of the fitted model, shape (patients,).

    Returns:
        The p-values, shape (columns,). NaN if there are too few events.
    """
    stratum_residuals, stratum_variances, event_times = [], [], []
    for stratum in np.unique(outcome.strata):
        rows = np.flatnonzero(outcome.strata == stratum)
        rows = rows[np.argsort(-outcome.time_days[rows])]
        time_days, event, weights = outcome.time_days[rows], outcome.event[rows], np.exp(scores[rows])[:, None]
        risk_set_ends = np.searchsorted(-time_days, -time_days[event], side="right") - 1
        s0, s1, s2 = (np.cumsum(weights * x[rows] ** power, axis=0)[risk_set_ends] for power in range(3))
        stratum_residuals.append(x[rows][event] - s1 / s0)  # Schoenfeld residuals
        stratum_variances.append(s2 / s0 - (s1 / s0) ** 2)
        event_times.append(time_days[event])
    residuals, variances = np.vstack(stratum_residuals), np.vstack(stratum_variances)
    ranks = rankdata(np.concatenate(event_times))[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        centred_ranks = ranks - (ranks * variances).sum(axis=0) / variances.sum(axis=0)
        return chi2.sf((centred_ranks * residuals).sum(axis=0) ** 2 / (centred_ranks**2 * variances).sum(axis=0), 1)


def compute_proportional_hazards_p_by_term(
    outcome: SurvivalOutcome, terms: Sequence[Term], z: np.ndarray, scores: np.ndarray, slope: float = 1.0
) -> dict[str, float]:
    """Test proportional hazards for the risk score and, if there are several terms, for each term.

    Args:
        outcome: The patients' follow-up.
        terms: The model's terms.
        z: The standardised terms, shape (patients, terms).
        scores: The risk scores, shape (patients,).
        slope: The Cox coefficient of `scores` in these patients.

    Returns:
        The p-values, by display name.
    """
    p_values = compute_proportional_hazards_p(outcome, np.column_stack([scores, z]), slope * scores).tolist()
    labelled = list(zip([RISK_SCORE_LABEL, *(term.label for term in terms)], p_values, strict=True))
    return dict(labelled if len(terms) > 1 else labelled[:1])
