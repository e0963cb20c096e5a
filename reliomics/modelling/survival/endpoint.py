"""Competing events and a fixed horizon, each reduced to an ordinary right-censored outcome."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sksurv.nonparametric import kaplan_meier_estimator

from reliomics.core.errors import InputError
from reliomics.stats.survival import DAYS_PER_YEAR, SurvivalOutcome

_HORIZON_MARGIN_DAYS = 0.5
"""A patient without an event by the horizon is censored just after it, and so counts as event-free at the horizon."""
_GOLDEN_RATIO_FRACTION = (np.sqrt(5) - 1) / 2


def censor_at_horizon(table: pd.DataFrame, horizon_years: float) -> pd.DataFrame:
    """Censor the rows of `table`, with the columns time_days and event, that are followed beyond `horizon_years`.

    Raises:
        InputError: If `horizon_years` is not within follow-up.
    """
    horizon_days, longest_years = horizon_years * DAYS_PER_YEAR, table["time_days"].max() / DAYS_PER_YEAR
    if not 0 < horizon_years <= longest_years:
        raise InputError(
            f"--horizon must be above 0 and within the longest follow-up of {longest_years:.1f} years, "
            f"got {horizon_years:g} years"
        )
    is_beyond = table["time_days"] > horizon_days
    return table.assign(
        time_days=table["time_days"].mask(is_beyond, horizon_days + _HORIZON_MARGIN_DAYS),
        event=table["event"].mask(is_beyond, 0),
    )


def impute_censoring_times(outcome: SurvivalOutcome, is_competing: np.ndarray) -> SurvivalOutcome:
    """Keep each patient with a competing event at risk until they would have been censored (Ruan and Gray 2008).

    In the result, the Cox model is Fine and Gray's, one minus the Kaplan-Meier estimate is the cumulative incidence,
    and any survival learner or metric applies unchanged. The times come from the stratum's censoring distribution,
    conditional on the time of the competing event. A low-discrepancy sequence replaces random draws.

    Args:
        outcome: The follow-up, in which a competing event appears as censoring. Each stratum has its own censoring.
        is_competing: Whether each patient had a competing event, shape (patients,).
    """
    time_days = outcome.time_days.copy()
    for stratum in np.unique(outcome.strata[is_competing]):
        in_stratum = outcome.strata == stratum
        times, uncensored = kaplan_meier_estimator(
            (outcome.event | is_competing)[in_stratum], outcome.time_days[in_stratum], reverse=True
        )
        rows = np.flatnonzero(in_stratum & is_competing)
        rows = rows[np.argsort(time_days[rows], kind="stable")]
        quantiles = (0.5 + _GOLDEN_RATIO_FRACTION * np.arange(len(rows))) % 1
        thresholds = quantiles * np.append(1, uncensored)[np.searchsorted(times, time_days[rows])]
        time_days[rows] = times[np.searchsorted(-uncensored, -thresholds).clip(max=len(times) - 1)]
    return replace(outcome, time_days=time_days)
