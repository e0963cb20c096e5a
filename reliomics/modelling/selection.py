"""Feature selection: screening by ICC, variance and correlation, then mRMR or forward selection.

Nothing here depends on the kind of outcome. `values` is always the training rows of one fold, shape (rows, columns).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.stats import rankdata

from reliomics.core.settings import Settings

DEFAULT_MIN_ICC = 0.9
MAX_CORRELATION = 0.95
"""No model has two columns with a higher correlation, since their large, opposite coefficients amplify every error."""
_DOMINANT_VALUE_FRACTION = 0.9
_REDUNDANCY_FLOOR = 0.1


class ScreeningConfig(Settings):
    """Thresholds of the unsupervised selection steps. None skips a step."""

    icc_form: Literal["readers", "paper"] = "readers"
    """The ICC between real readers within a site, or the paper's, which pools sites and takes draws as readers."""
    max_missing_fraction: float = Field(0, ge=0, lt=1)
    """Maximum fraction of patients without the feature. Their values are imputed."""
    min_icc: float | None = Field(DEFAULT_MIN_ICC, ge=0, le=1)
    """Minimum ICC over the sampled outlines."""
    max_icc: float | None = Field(None, ge=0, le=1)
    """Maximum ICC over the sampled outlines, which keeps the unreliable features for comparison."""
    icc_percentiles: tuple[float, float] | None = None
    """Keeps the features whose ICC lies between these percentiles of all the features' ICCs."""
    min_shift_icc: float | None = Field(0.95, ge=0, le=1)
    """Minimum ICC over sub-voxel shifts of the grid."""
    max_correlation: float | None = Field(0.9, gt=0, le=1)
    """Of two features whose rank correlation is above it, the one with the lower ICC is dropped."""


@dataclass(frozen=True)
class ScreeningResult:
    """The columns that passed screening."""

    column_indices: np.ndarray
    feature_counts: dict[str, int]
    """Number of features remaining after each step."""
    rejections: np.ndarray
    """The step at which each column was dropped, or ""."""


def screen_features(
    values: np.ndarray,
    cascade: ScreeningConfig,
    icc: np.ndarray,
    shift_icc: np.ndarray | None = None,
    is_kept: np.ndarray | None = None,
) -> ScreeningResult:
    """Apply the screening steps in order.

    Args:
        values: Shape (rows, columns). A non-finite value counts as missing.
        cascade: The thresholds.
        icc: Each column's ICC over outlines, from these rows or from an external table.
        shift_icc: Each column's ICC over grid shifts. None skips that step.
        is_kept: Whether each column is exempt from screening. One without two different values is never exempt.
    """
    is_finite = np.isfinite(values)
    if not is_finite.all():
        means = np.where(is_finite, values, 0).sum(axis=0) / is_finite.sum(axis=0).clip(1)
        values = np.where(is_finite, values, means)
    is_exempt = np.zeros(values.shape[1], bool) if is_kept is None else is_kept.copy()
    is_exempt[is_exempt] = np.ptp(values[:, is_exempt], axis=0) > 1e-9 * np.abs(values[:, is_exempt]).max(axis=0)
    is_retained, rejections = np.ones(values.shape[1], bool), np.full(values.shape[1], "", object)
    feature_counts = {"candidate features": len(is_retained)}

    def apply_step(name: str, is_passing: np.ndarray) -> None:
        rejected_indices = np.flatnonzero(is_retained)[~(is_passing | is_exempt[is_retained])]
        is_retained[rejected_indices], rejections[rejected_indices] = False, name
        feature_counts[name] = int(is_retained.sum())

    patients = (
        f"{1 - cascade.max_missing_fraction:.0%} of patients" if cascade.max_missing_fraction else "every patient"
    )
    apply_step(f"defined for {patients}", (~is_finite).mean(axis=0) <= cascade.max_missing_fraction)

    if cascade.min_icc is not None:
        apply_step(f"ICC of {cascade.min_icc:g} or more over outlines", icc[is_retained] >= cascade.min_icc)
    if cascade.max_icc is not None:
        apply_step(f"ICC of {cascade.max_icc:g} or less over outlines", icc[is_retained] <= cascade.max_icc)
    if cascade.icc_percentiles is not None and np.isfinite(icc[is_retained]).any():
        low, high = np.nanpercentile(icc[is_retained], np.clip(cascade.icc_percentiles, 0, 100))
        apply_step(
            f"ICC of {low:.3f} to {high:.3f} over outlines", (icc[is_retained] >= low) & (icc[is_retained] <= high)
        )
    if cascade.min_shift_icc is not None and shift_icc is not None:
        apply_step(
            f"ICC of {cascade.min_shift_icc:g} or more over grid shifts",
            shift_icc[is_retained] >= cascade.min_shift_icc,
        )
    apply_step("not nearly constant", ~is_nearly_constant(values[:, is_retained]))
    if cascade.max_correlation is not None:
        is_distinct = drop_correlated(
            compute_absolute_correlations(values[:, is_retained], ranks=True) > cascade.max_correlation,
            icc[is_retained],
        )
        apply_step(f"no rank correlation above {cascade.max_correlation:g} with a more reliable one", is_distinct)
    return ScreeningResult(np.flatnonzero(is_retained), feature_counts, rejections)


def is_nearly_constant(values: np.ndarray) -> np.ndarray:
    """Return whether 90% of each column equals its median, up to rounding error and whatever its units."""
    median = np.median(values, axis=0)
    return np.mean(np.abs(values - median) <= 1e-9 * np.abs(median) + 1e-14, axis=0) >= _DOMINANT_VALUE_FRACTION


def compute_absolute_correlations(values: np.ndarray, *, ranks: bool = False) -> np.ndarray:
    """Return absolute Pearson correlations, or Spearman's with `ranks`, shape (columns, columns); 0 for a constant."""
    unit_vectors = _normalise_columns(rankdata(values, axis=0) if ranks else values)
    return np.abs(unit_vectors.T @ unit_vectors)


def _normalise_columns(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)


def drop_correlated(is_correlated: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Keep columns greedily by descending `priority`, dropping each that is correlated with one already kept.

    Args:
        is_correlated: Boolean, shape (columns, columns).
        priority: Shape (columns,).

    Returns:
        Whether each column is kept.
    """
    is_retained = np.zeros(len(is_correlated), bool)
    is_dropped = is_retained.copy()
    for column in np.argsort(-priority, kind="stable"):
        if not is_dropped[column]:
            is_retained[column] = True
            is_dropped |= is_correlated[column]
    return is_retained


def select_forward(
    values: np.ndarray,
    score_candidates: Callable[[list[int], np.ndarray], np.ndarray],
    count: int,
    fixed_count: int = 0,
) -> list[int]:
    """Select columns greedily, never one that correlates above `MAX_CORRELATION` with a selected column.

    Args:
        values: Shape (rows, columns).
        score_candidates: Takes the selected and the candidate column indices, and returns a score per candidate.
            The highest is selected; NaN rejects a candidate.
        count: Maximum number of columns to add.
        fixed_count: Number of leading columns that are already selected.

    Returns:
        Indices of the added columns, in the order of selection.
    """
    unit_vectors, selected = _normalise_columns(values), list(range(fixed_count))
    is_candidate = (np.abs(unit_vectors[:, selected].T @ unit_vectors) <= MAX_CORRELATION).all(axis=0)
    is_candidate[selected] = False
    while is_candidate.any() and len(selected) < fixed_count + count:
        candidates = np.flatnonzero(is_candidate)
        if np.isnan(scores := score_candidates(selected, candidates)).all():
            break
        best = int(candidates[np.nanargmax(scores)])
        selected.append(best)
        is_candidate &= np.abs(unit_vectors[:, best] @ unit_vectors) <= MAX_CORRELATION
        is_candidate[best] = False
    return selected[fixed_count:]


def select_mrmr(values: np.ndarray, relevance: np.ndarray, count: int, fixed_count: int = 0) -> list[int]:
    """Select by minimum redundancy and maximum relevance, in the quotient form (Ding and Peng 2005).

    `relevance` is a test statistic per column, such as F or a likelihood ratio. Redundancy is the mean absolute
    correlation with the selected columns; its floor keeps noise from being selected merely for being uncorrelated. The
    other parameters and the result are those of `select_forward`.
    """
    correlation = compute_absolute_correlations(values)

    def score_candidates(selected: list[int], candidates: np.ndarray) -> np.ndarray:
        redundancy = correlation[selected][:, candidates].mean(axis=0) if selected else 1.0
        return relevance[candidates] / np.maximum(redundancy, _REDUNDANCY_FLOOR)

    return select_forward(values, score_candidates, count, fixed_count)
