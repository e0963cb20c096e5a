"""The diagnostics of a cross-validation, pooled over its rounds, with intervals that allow for fitting the models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from reliomics.modelling.survival.diagnostics import SurvivalDiagnostics, compute_diagnostics
from reliomics.predictors.signature import GroupSurvival, SurvivalCurve
from reliomics.stats.cross_validated import REFIT_INFLATION, pool_round_slopes, pool_round_tests
from reliomics.stats.survival import SurvivalOutcome

_GROUP_BAND_INFLATION = np.sqrt((1 + REFIT_INFLATION**2) / 2)
"""Half of a group's variance is that of the whole cohort's survival, which does not depend on the models."""
_MIN_P_VALUE = 1e-300


def pool_diagnostics(outcome: SurvivalOutcome, scores: np.ndarray, is_high_risk: np.ndarray) -> SurvivalDiagnostics:
    """Compute the diagnostics of each round, and pool them.

    Scores are not averaged over rounds first. That would tend to leave-one-out scores, which a weak signal makes
    anticorrelated with the outcome.

    Args:
        outcome: The patients' follow-up.
        scores: Out-of-fold risk scores, shape (rounds, patients).
        is_high_risk: Whether each is above its fold's threshold, shape (rounds, patients).

    Returns:
        The pooled test and slope. The curves are those of the round with the median log-rank statistic, so that they
        and their numbers at risk describe one division of the patients.
    """
    rounds = [compute_diagnostics(outcome, *pair) for pair in zip(scores, is_high_risk, strict=True)]
    signs = np.sign(outcome.compute_c_index(is_high_risk) - 0.5)
    p_values = np.array([np.nan if entry.log_rank_p is None else entry.log_rank_p for entry in rounds])
    statistics = np.nan_to_num(-signs * ndtri(p_values.clip(_MIN_P_VALUE) / 2))
    median_round = rounds[np.argsort(statistics)[(len(rounds) - 1) // 2]]
    slopes = [entry.slope for entry in rounds if entry.slope]
    return replace(
        median_round,
        groups={name: _widen_band(group) for name, group in median_round.groups.items()},
        log_rank_p=pool_round_tests(statistics.tolist()) if np.isfinite(p_values).any() else None,
        slope=pool_round_slopes(slopes) if slopes else None,
    )


def _widen_band(group: GroupSurvival) -> GroupSurvival:
    survival = np.array(group.curve.survival)

    def widen_limit(limit: Sequence[float]) -> tuple[float, ...]:
        """Widen on the arcsine scale, which is finite at 0 and 1."""
        centre, end = np.arcsin(np.sqrt(np.array([survival, limit])))
        return tuple((np.sin((centre + _GROUP_BAND_INFLATION * (end - centre)).clip(0, np.pi / 2)) ** 2).round(4))

    low, high = widen_limit(group.curve.low), widen_limit(group.curve.high)
    curve = SurvivalCurve(years=group.curve.years, survival=group.curve.survival, low=low, high=high)
    return group.model_copy(update={"curve": curve})
