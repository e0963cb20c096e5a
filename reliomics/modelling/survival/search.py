"""Selection among recipes by nested cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from reliomics.modelling.cross_validation import Experiment, cross_validate
from reliomics.modelling.dataset import DatasetView, FeatureDataset
from reliomics.modelling.survival.estimator import INNER_FOLD_COUNT, RecipeEstimator
from reliomics.modelling.survival.folds import SurvivalFolds, SurvivalTarget
from reliomics.modelling.survival.recipe import Recipe
from reliomics.stats.bootstrap import PairedBootstrap

_INNER_RESAMPLE_COUNT = 200


@dataclass(frozen=True)
class RecipeCandidate:
    """A recipe with the data set of one study."""

    label: str
    dataset: FeatureDataset
    recipe: Recipe

    def __sklearn_clone__(self) -> Self:
        """A candidate is immutable, so `sklearn.base.clone` need not copy its data set."""
        return self


class RecipeSearch(BaseEstimator):
    """Select a candidate by inner cross-validation and the one-standard-error rule, then fit it.

    The candidates' data sets hold the same patients in the same order. Each candidate reads the rows of `x` from its
    own data set, so the search can choose among studies as well as among recipes.

    Args:
        candidates: From simplest to most complex. With one, there is no inner cross-validation.
        random_state: Seed or generator for the inner folds, their bootstrap and the candidates.

    Attributes:
        best_estimator_: The selected candidate, fitted on all training rows.
    """

    def __init__(
        self, candidates: Sequence[RecipeCandidate], random_state: int | np.random.Generator | None = None
    ) -> None:
        self.candidates = candidates
        self.random_state = random_state

    def fit(self, x: DatasetView, y: SurvivalTarget) -> Self:
        """Fit on the rows of `x`, whose outcomes are `y`."""
        rng = np.random.default_rng(self.random_state)
        best = self.candidates[0] if len(self.candidates) == 1 else self._select_candidate(x, y, rng)
        self.best_estimator_ = RecipeEstimator(best.recipe, rng).fit(best.dataset[x.rows], y.training)
        return self

    def predict(self, x: DatasetView) -> np.ndarray:
        """Return the risk score of each row."""
        return self.best_estimator_.predict(self.best_estimator_.dataset_[x.rows])

    def _select_candidate(self, x: DatasetView, y: SurvivalTarget, rng: np.random.Generator) -> RecipeCandidate:
        folds, scores = SurvivalFolds.draw(x, y, INNER_FOLD_COUNT, 1, rng), {}
        for candidate in self.candidates:
            estimator, data = RecipeEstimator(candidate.recipe), candidate.dataset[x.rows]
            scores[candidate.label] = cross_validate(
                Experiment(estimator, data, y.training, folds, random_state=rng)
            ).scores
        bootstrap = folds.bootstrap_c_index(scores, rng, _INNER_RESAMPLE_COUNT)
        return self.candidates[select_by_one_standard_error(bootstrap, list(scores))]


def build_search_experiment(
    candidates: Sequence[RecipeCandidate], folds: SurvivalFolds, rng: np.random.Generator
) -> Experiment:
    """Return the experiment that cross-validates a `RecipeSearch` and keeps each fold's `RecipeEstimator`."""
    return Experiment(
        RecipeSearch(candidates),
        candidates[0].dataset,
        folds.target,
        folds,
        random_state=rng,
        extract_model=attrgetter("best_estimator_"),
    )


def select_by_one_standard_error(bootstrap: PairedBootstrap, labels: Sequence[str]) -> int:
    """Return the index of the first of `labels` whose metric is within one paired standard error of the best."""
    best = max(labels, key=bootstrap.observed.__getitem__)
    for index, label in enumerate(labels):
        standard_error = np.nanstd(bootstrap.resampled[best] - bootstrap.resampled[label])
        if bootstrap.observed[best] - bootstrap.observed[label] <= standard_error:
            return index
    return 0  # The metric is NaN: no pair of patients is comparable.
