"""Cross-validation folds for a survival outcome, and the C-index of out-of-fold scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from reliomics.modelling.cross_validation import RepeatedFolds, draw_fold_indices
from reliomics.modelling.dataset import DatasetView
from reliomics.modelling.survival.results import SIGNATURE
from reliomics.modelling.verdict import VOLUME_ALONE
from reliomics.stats.bootstrap import RESAMPLE_COUNT, PairedBootstrap, run_paired_bootstrap
from reliomics.stats.cross_validated import CrossValidatedBootstrap, run_cross_validated_bootstrap
from reliomics.stats.survival import SurvivalOutcome

_FINAL_MODEL = "final model"


@dataclass(frozen=True)
class SurvivalTarget:
    """One outcome with two stratifications."""

    training: SurvivalOutcome
    """Stratified as models are fitted."""
    evaluation: SurvivalOutcome
    """Stratified by site too, since a C-index across sites rewards any model that can tell them apart."""

    def __len__(self) -> int:
        return len(self.training)

    def __getitem__(self, rows: np.ndarray) -> "SurvivalTarget":
        return SurvivalTarget(self.training[rows], self.evaluation[rows])


def compute_fold_labels(data: DatasetView, outcome: SurvivalOutcome) -> np.ndarray:
    """Return the labels that stratify folds: the outcome, and the batch so that ComBat is fitted on every batch."""
    return (outcome if data.batches is None else outcome.stratify_by(data.batches)).fold_labels


@dataclass(frozen=True, eq=False)
class SurvivalFolds(RepeatedFolds):
    """Folds with the outcome that scores are evaluated on. Scores of different folds are never compared."""

    target: SurvivalTarget
    """Indexed by `rows`."""

    @classmethod
    def draw(
        cls, data: DatasetView, target: SurvivalTarget, fold_count: int, round_count: int, rng: np.random.Generator
    ) -> Self:
        """Draw stratified folds over all rows of `data` and `target`, which must have equal lengths."""
        labels = compute_fold_labels(data, target.evaluation)
        return cls(np.arange(len(target)), draw_fold_indices(labels, fold_count, round_count, rng), target)

    def compute_c_index(self, scores: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Compute Harrell's C over the pairs within folds, averaged over rounds.

        Args:
            scores: Shape (..., rounds, rows).
            weights: Bootstrap counts, shape (resamples, rows).

        Returns:
            Shape (...), or (..., resamples) with `weights`. NaN if no pair is comparable.
        """
        return self._compute_round_c_indices(scores, weights).mean(axis=0)

    def _compute_round_c_indices(self, scores: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        outcome = self.target.evaluation[self.rows]
        by_round = [
            outcome.stratify_by(fold_indices).compute_c_index(scores[..., index, :], weights)
            for index, fold_indices in enumerate(self.fold_indices)
        ]
        return np.array(by_round)

    def compute_fold_c_indices(self, scores: np.ndarray) -> np.ndarray:
        """Return the C-index of each fold, shape (..., folds of all rounds), for `scores` (..., rounds, rows).

        It is NaN in a fold without a comparable pair.
        """
        outcome = self.target.evaluation
        by_fold = [
            outcome[fold.test_rows].compute_c_index(scores[..., fold.round_index, fold.test_positions]) for fold in self
        ]
        return np.moveaxis(np.array(by_fold), 0, -1)

    def bootstrap_c_index(
        self, scores: Mapping[str, np.ndarray], rng: np.random.Generator, resample_count: int = RESAMPLE_COUNT
    ) -> PairedBootstrap:
        """Resample patients, each with its scores from every round. `scores` holds (rounds, rows) by model name.

        The folds' models are held fixed, which suits a choice among recipes. Use `estimate_c_index` for intervals.
        """
        compute_metric = partial(self.compute_c_index, np.array(list(scores.values())))
        return run_paired_bootstrap(list(scores), compute_metric, len(self.rows), rng, resample_count)

    def estimate_c_index(
        self, scores: Mapping[str, np.ndarray], rng: np.random.Generator, final_scores: np.ndarray | None = None
    ) -> CrossValidatedBootstrap:
        """As `bootstrap_c_index`, with intervals that include the variance from fitting the models.

        `final_scores` are the final signature's, indexed by `rows`; see `CrossValidatedBootstrap.final_by_round`.
        """
        if final_scores is not None:
            scores = {**scores, _FINAL_MODEL: np.broadcast_to(final_scores[self.rows], self.fold_indices.shape)}
        all_scores = np.array(list(scores.values()))
        bootstrap = run_cross_validated_bootstrap(
            list(scores),
            lambda weights: self._compute_round_c_indices(all_scores, weights).swapaxes(0, 1),
            self.rows,
            rng,
            unfitted=[VOLUME_ALONE],
        )
        return bootstrap if final_scores is None else bootstrap.mark_as_final(_FINAL_MODEL, SIGNATURE)
