"""Right-censored outcomes, and Harrell's C-index for many scores and bootstrap resamples at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

DAYS_PER_YEAR = 365.25
SCORE_TIE_TOLERANCE = 1e-8
"""Risk scores that differ by no more than this are tied, as in scikit-survival."""


class RiskSets(NamedTuple):
    """Patients sorted by stratum and then by decreasing time, so that each risk set is a prefix of its stratum.

    Among equal times, censored patients come first.

    Attributes:
        order: The patient indices in sorted order. The other arrays are in this order.
        event: Whether the patient had the event.
        is_stratum_start: Whether the row is the first of its stratum.
        is_tie_end: Whether the row is the last with its time in its stratum.
    """

    order: np.ndarray
    event: np.ndarray
    is_stratum_start: np.ndarray
    is_tie_end: np.ndarray


@dataclass(frozen=True)
class SurvivalOutcome:
    """Right-censored follow-up. Each array has shape (patients,).

    Attributes:
        time_days: Time to the event or to censoring.
        event: True for an event, False for censoring.
        strata: Integer stratum codes. Patients are compared only within a stratum.
    """

    time_days: np.ndarray
    event: np.ndarray
    strata: np.ndarray

    @classmethod
    def from_arrays(cls, time_days: ArrayLike, event: ArrayLike) -> Self:
        """Create an outcome with a single stratum."""
        event = np.asarray(event, bool)
        return cls(np.asarray(time_days, float), event, np.zeros(len(event), np.int64))

    def __len__(self) -> int:
        return len(self.event)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.time_days[rows], self.event[rows], self.strata[rows])

    def stratify_by(self, labels: np.ndarray) -> Self:
        """Return a copy in which each stratum is subdivided by `labels`, shape (patients,)."""
        unique_labels, codes = np.unique(labels, return_inverse=True)
        return type(self)(self.time_days, self.event, self.strata * len(unique_labels) + codes)

    @property
    def event_count(self) -> int:
        return int(self.event.sum())

    @property
    def time_years(self) -> np.ndarray:
        return self.time_days / DAYS_PER_YEAR

    @property
    def fold_labels(self) -> np.ndarray:
        """Labels for stratifying folds: the stratum, the event status and the year of follow-up, up to the fourth."""
        return self.strata * 8 + self.event * 4 + np.minimum(self.time_years, 3).astype(int)

    @property
    def records(self) -> np.ndarray:
        """The structured array of (event, time) that scikit-survival takes as `y`."""
        return np.rec.fromarrays([self.event, self.time_days], dtype=[("event", bool), ("time", float)])

    @cached_property
    def risk_sets(self) -> RiskSets:
        order = np.lexsort((self.event, -self.time_days, self.strata))
        strata, time_days = self.strata[order], self.time_days[order]
        stratum_changes = strata[1:] != strata[:-1]
        return RiskSets(
            order=order,
            event=self.event[order],
            is_stratum_start=np.append(True, stratum_changes),
            is_tie_end=np.append(stratum_changes | (time_days[1:] != time_days[:-1]), True),
        )

    def compute_c_index(
        self, scores: np.ndarray, weights: np.ndarray | None = None, event_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Compute Harrell's C-index from the comparable pairs within each stratum.

        Args:
            scores: Risk scores, shape (..., patients). A higher score predicts an earlier event.
            weights: How many times each patient counts, shape (resamples, patients).
            event_weights: Replaces `weights` for the patient with the earlier event of a pair, as Uno's C needs.

        Returns:
            Shape (...), or (..., resamples) with `weights`. NaN where there is no comparable pair.
        """
        row_weights = np.ones((1, len(self))) if weights is None else weights
        concordant, comparable = self.count_concordant_pairs(scores, row_weights, event_weights)
        c_index = concordant / np.where(comparable > 0, comparable, np.nan)
        return c_index[..., 0] if weights is None else c_index

    def count_concordant_pairs(
        self, scores: np.ndarray, weights: np.ndarray, event_weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the numerator and the denominator of the C-index.

        Args:
            scores: Risk scores, shape (..., patients).
            weights: How many times each patient counts, shape (resamples, patients).
            event_weights: As in `compute_c_index`.

        Returns:
            The number of concordant pairs, shape (..., resamples), with tied scores counted as half, and the number
            of comparable pairs, shape (resamples,).
        """
        risk_sets, score_rows = self.risk_sets, np.reshape(scores, (-1, len(self)))
        concordant, comparable = np.zeros((len(score_rows), len(weights))), np.zeros(len(weights))
        for stratum in np.split(np.arange(len(self)), np.flatnonzero(risk_sets.is_stratum_start)[1:]):
            patient_indices = risk_sets.order[stratum]
            stratum_scores = np.asarray(score_rows.take(patient_indices, axis=1), float)
            stratum_weights = np.asarray(weights.take(patient_indices, axis=1), float)
            stratum_concordant, stratum_comparable = _count_stratum_pairs(
                stratum_scores,
                np.argsort(stratum_scores, axis=1),
                stratum_weights,
                stratum_weights if event_weights is None else event_weights.take(patient_indices, axis=1),
                risk_sets.event[stratum],
                risk_sets.is_tie_end[stratum],
            )
            concordant += stratum_concordant
            comparable += stratum_comparable
        return concordant.reshape(*np.shape(scores)[:-1], -1), comparable


@njit(cache=True, nogil=True)
def _query_prefix_sum(tree: np.ndarray, rank: int) -> float:
    """Sum the weights of ranks 1 to `rank` in a Fenwick tree."""
    weight = 0.0
    while rank > 0:
        weight += tree[rank]
        rank &= rank - 1
    return weight


@njit(cache=True, nogil=True)
def _add_weight(tree: np.ndarray, rank: int, weight: float) -> None:
    """Add `weight` at the 1-based `rank` of a Fenwick tree."""
    while rank < len(tree):
        tree[rank] += weight
        rank += rank & -rank


@njit(cache=True, nogil=True)
def _count_stratum_pairs(
    scores: np.ndarray,
    score_order: np.ndarray,
    weights: np.ndarray,
    event_weights: np.ndarray,
    event: np.ndarray,
    is_tie_end: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Count the concordant and comparable pairs of one stratum, given in risk-set order, in O(n log n).

    A Fenwick tree, indexed by score rank, holds the weights of the patients who outlived the current one.
    """
    row_count, patient_count = scores.shape
    concordant, comparable = np.zeros((row_count, len(weights))), np.zeros(len(weights))
    ranks, tree = np.empty(patient_count, np.int64), np.empty(patient_count + 1)
    for row in range(row_count):
        rank, previous_score = 0, -np.inf
        for i in score_order[row]:
            rank += scores[row, i] - previous_score > SCORE_TIE_TOLERANCE
            ranks[i], previous_score = max(rank, 1), scores[row, i]
        for resample, weight in enumerate(weights):
            tree[:], comparable[resample], tree_weight, inserted_count = 0, 0, 0.0, 0
            for i in range(patient_count):
                if event[i]:
                    lower_weight = (_query_prefix_sum(tree, ranks[i] - 1) + _query_prefix_sum(tree, ranks[i])) / 2
                    concordant[row, resample] += event_weights[resample, i] * lower_weight
                    comparable[resample] += event_weights[resample, i] * tree_weight
                if is_tie_end[i] or not event[i]:  # Events at the same time are not comparable.
                    for j in range(inserted_count, i + 1):
                        _add_weight(tree, ranks[j], weight[j])
                        tree_weight += weight[j]
                    inserted_count = i + 1
    return concordant, comparable
