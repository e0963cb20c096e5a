"""Survival curves and baseline hazards on a monthly grid, which keeps individual follow-up times out of a profile."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sksurv.nonparametric import kaplan_meier_estimator

from reliomics.predictors.signature import BaselineHazard, GroupSurvival, SurvivalCurve
from reliomics.stats.survival import SurvivalOutcome

MIN_AT_RISK = 3
"""A curve ends when fewer patients than this are at risk."""
_TIME_TOLERANCE_YEARS = 1e-9


@dataclass(frozen=True)
class RiskTable:
    """The life table under a Kaplan-Meier curve. The field names are keys of metrics.json.

    Attributes:
        years: Every month from 0 to the end of follow-up.
        at_risk: The number of patients followed for at least that time.
        censored: The number of patients censored after the previous time and by this one.
    """

    years: list[float]
    at_risk: list[int]
    censored: list[int]

    @classmethod
    def from_outcome(cls, outcome: SurvivalOutcome) -> Self:
        """Count the patients of `outcome`, which may be empty."""
        years = np.arange(np.ceil(12 * outcome.time_years.max(initial=0)) + 1) / 12
        censoring_months = np.searchsorted(years + _TIME_TOLERANCE_YEARS, outcome.time_years[~outcome.event])
        censored = np.bincount(censoring_months, minlength=len(years))
        return cls(years.tolist(), _count_at_risk(outcome, years).tolist(), censored.tolist())


def _count_at_risk(outcome: SurvivalOutcome, years: np.ndarray) -> np.ndarray:
    return len(outcome) - np.searchsorted(np.sort(outcome.time_years), years - _TIME_TOLERANCE_YEARS)


def build_monthly_grid(outcome: SurvivalOutcome, horizon_years: float | None = None) -> np.ndarray:
    """Return times in years, one month apart, from 0 to the last at which `MIN_AT_RISK` patients are at risk.

    `horizon_years` is inserted if that many are at risk then, so that a curve is exact at it.
    """
    end_years = np.sort(outcome.time_years)[-min(MIN_AT_RISK, len(outcome))]
    years = np.arange(int(12 * end_years + 1e-9) + 1) / 12
    return np.union1d(years, [horizon_years]) if horizon_years and horizon_years <= end_years else years


def estimate_kaplan_meier(outcome: SurvivalOutcome, years: np.ndarray) -> np.ndarray:
    """Evaluate the Kaplan-Meier estimate with its pointwise 95% band.

    The band is log-log, except at a survival of 1 or 0, where that is degenerate and the exact binomial one is used.

    Args:
        outcome: The patients' follow-up. Strata are ignored.
        years: The evaluation times, shape (times,).

    Returns:
        Shape (3, times): the estimate, the lower limit and the upper limit.
    """
    times, survival, band = kaplan_meier_estimator(outcome.event, outcome.time_years, conf_type="log-log")
    steps = np.column_stack([np.ones(3), np.vstack([survival, np.nan_to_num(band)])])
    value, low, high = steps[:, np.searchsorted(times, years + _TIME_TOLERANCE_YEARS)]
    at_risk_count = _count_at_risk(outcome, years)
    binomial_low = np.where(years > 0, (at_risk_count > 0) * 0.025 ** (1 / at_risk_count.clip(1)), 1)
    binomial_high = 1 - 0.025 ** (1 / max(outcome.event_count, 1))
    low = np.where(value == 1, binomial_low, low)
    high = np.select([value == 1, value == 0], [1, binomial_high], high)
    return np.array([value, low, high])


def summarise_risk_group(outcome: SurvivalOutcome) -> GroupSurvival:
    """Count the patients and events of a risk group, which may be empty, and estimate its survival curve."""
    if not len(outcome):
        return GroupSurvival(n=0, events=0, curve=SurvivalCurve(years=(0,), survival=(1,), low=(1,), high=(1,)))
    years = build_monthly_grid(outcome)
    survival, low, high = map(tuple, estimate_kaplan_meier(outcome, years).round(4))
    curve = SurvivalCurve(years=tuple(years), survival=survival, low=low, high=high)
    return GroupSurvival(n=len(outcome), events=outcome.event_count, curve=curve)


def estimate_baseline_hazard(
    z: np.ndarray, scores: np.ndarray, outcome: SurvivalOutcome, years: np.ndarray | None = None
) -> BaselineHazard:
    """Compute Breslow's estimate of the baseline hazard for one stratum, with Efron's correction for tied events.

    Args:
        z: The standardised terms, shape (patients, terms).
        scores: The risk scores, shape (patients,).
        outcome: The patients' follow-up. Strata are ignored.
        years: The evaluation times. Defaults to `build_monthly_grid(outcome)`.
    """
    years = build_monthly_grid(outcome) if years is None else years
    order = np.lexsort((~outcome.event, outcome.time_years))  # At equal times, events come first.
    times, weights = outcome.time_years[order], np.exp(scores[order])
    # Row i holds the hazard-weighted sums of 1 and z over the patients at risk at times[i].
    weighted_rows = np.column_stack([np.ones(len(z)), z[order]]) * weights[:, None]
    risk_set_sums = np.cumsum(np.vstack([weighted_rows, 0 * weighted_rows[:1]])[::-1], axis=0)[::-1]
    event_times = times[outcome.event[order]]
    tie_starts = np.searchsorted(times, event_times)
    tie_sizes = np.searchsorted(event_times, event_times, "right") - np.searchsorted(event_times, event_times)
    fractions = ((np.flatnonzero(outcome.event[order]) - tie_starts) / tie_sizes)[:, None]
    event_sums = (1 - fractions) * risk_set_sums[tie_starts] + fractions * risk_set_sums[tie_starts + tie_sizes]
    jumps = 1 / event_sums[:, :1]
    cumulative = np.cumsum(np.column_stack([jumps, jumps**2, event_sums[:, 1:] * jumps**2]), axis=0)
    event_counts = np.searchsorted(event_times, years + _TIME_TOLERANCE_YEARS)
    totals = np.vstack([np.zeros(cumulative.shape[1]), cumulative])[event_counts]
    hazard, variance, weighted_terms = totals[:, 0], totals[:, 1], totals[:, 2:]
    risk_set_weights = risk_set_sums[np.minimum(np.searchsorted(times, years), len(times) - 1), 0]
    single_event_variance = (years > 0) / risk_set_weights**2
    return BaselineHazard(
        years=tuple(years),
        cumulative_hazard=tuple(hazard),
        variance=tuple(np.where(hazard > 0, variance, single_event_variance)),
        mean_terms=tuple(map(tuple, (weighted_terms / np.where(hazard > 0, hazard, 1)[:, None]).round(6))),
    )
