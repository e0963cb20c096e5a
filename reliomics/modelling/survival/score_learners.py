"""scikit-survival's penalised and tree-based models as `ScoreLearner`s.

scikit-survival has no strata. The penalised models get an unpenalised indicator per stratum. The trees learn from the
features alone, and a stratified Cox model then combines their out-of-sample score with volume and the covariates.
"""

import warnings
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis

from reliomics.modelling.survival.adaptive_ridge import AdaptiveRidgeCox
from reliomics.modelling.survival.protocols import ScoreInputs
from reliomics.modelling.tree_export import count_split_rows, export_trees
from reliomics.predictors.linear import LinearModel
from reliomics.stats import cox
from reliomics.stats.resampling import assign_folds, split_folds
from reliomics.stats.survival import SurvivalOutcome

_RIDGE_L1_RATIO = 1e-9
"""Coxnet requires a positive `l1_ratio`."""
_PATH_LENGTH = 20
_RIDGE_PRIOR_SDS = np.geomspace(0.05, 1.6, 10)
_MIN_PENALTY_RATIOS = {True: 0.2, False: 0.02}
"""The end of the LASSO path relative to its start, by whether there are more features than events."""
_COXNET_FOLD_COUNT = 5
_BOOSTING_FOLD_COUNT = 3
_SCORE_PENALTY = 1.0


class ElasticNetCox(BaseEstimator):
    """Coxnet, with the penalty that has the best cross-validated partial likelihood. Reliability weights the penalty.

    Args:
        l1_ratio: 0 is ridge and 1 is the LASSO.
        random_state: Seeds the inner folds.

    Attributes:
        alpha_: The selected penalty, on Coxnet's scale.
    """

    def __init__(self, l1_ratio: float = 0.5, random_state: int | None = None) -> None:
        self.l1_ratio = l1_ratio
        self.random_state = random_state

    def fit(self, x: ScoreInputs, y: SurvivalOutcome) -> Self:
        """Fit on the training patients. See `ScoreLearner` for the other fitted attributes."""
        scales, strata = np.sqrt(x.weights), y.strata[:, None] == np.unique(y.strata)[1:]
        columns = np.column_stack([x.features * scales, x.fixed, strata])
        penalty_factor, alphas = np.arange(columns.shape[1]) < len(scales), self._build_path(x, y)

        def fit_path(rows: np.ndarray) -> np.ndarray:
            """Return the coefficients (columns, alphas). Coxnet may stop early, and its last fit is then repeated."""
            l1_ratio = max(self.l1_ratio, _RIDGE_L1_RATIO)
            model = CoxnetSurvivalAnalysis(alphas=alphas, l1_ratio=l1_ratio, penalty_factor=penalty_factor * 1.0)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "all coefficients are zero")
                path = model.fit(columns[rows], y[rows].records).coef_
            return np.pad(path, ((0, 0), (0, len(alphas) - path.shape[1])), "edge")

        likelihoods = np.zeros(len(alphas))
        for rows, _ in _split_inner_folds(y, _COXNET_FOLD_COUNT, self.random_state):
            likelihoods += _compute_held_out_likelihoods((columns @ fit_path(rows)).T, y, rows)
        best_index = int(likelihoods.argmax())
        fitted, self.alpha_ = fit_path(np.arange(len(y)))[:, best_index], float(alphas[best_index])
        coefficients = fitted[: len(scales)] * scales
        self.model_, self.importances_ = LinearModel(coefficients=coefficients), coefficients**2
        self.fixed_coef_, self.score_coef_ = fitted[len(scales) :][: x.fixed.shape[1]], 1.0
        self.training_scores_ = x.features @ coefficients
        return self

    def _build_path(self, x: ScoreInputs, y: SurvivalOutcome) -> np.ndarray:
        """Return decreasing penalties. With an L1 term they start where noise features would leave the model."""
        if not self.l1_ratio:
            return x.weights.sum() / _RIDGE_PRIOR_SDS**2 / len(y)
        feature_count = len(x.weights)
        start = np.sqrt(y.event_count * (2 * np.log(feature_count) + 9)) / len(y) / self.l1_ratio
        return start * np.geomspace(1, _MIN_PENALTY_RATIOS[feature_count > y.event_count], _PATH_LENGTH)


class SurvivalForest(BaseEstimator):
    """A random survival forest (Ishwaran et al. 2008). Its score is the log of the expected number of events.

    Args:
        tree_count: Number of trees.
        min_leaf_size: Minimum number of patients in a leaf.
        random_state: Seeds the forest.
    """

    def __init__(self, tree_count: int = 100, min_leaf_size: int = 10, random_state: int | None = None) -> None:
        self.tree_count = tree_count
        self.min_leaf_size = min_leaf_size
        self.random_state = random_state

    def fit(self, x: ScoreInputs, y: SurvivalOutcome) -> Self:
        """Fit on the training patients. See `ScoreLearner` for the fitted attributes."""
        forest = RandomSurvivalForest(
            self.tree_count,
            min_samples_leaf=self.min_leaf_size,
            oob_score=True,
            low_memory=True,
            random_state=self.random_state,
        ).fit(x.features, y.records)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        min_risk = np.finfo(float).eps  # A leaf without events has a risk of 0, which has no logarithm.
        self.model_ = export_trees(trees, [tree.value[:, 0, 0].clip(min_risk) / len(trees) for tree in trees], "log")
        self.importances_ = count_split_rows(trees, len(x.weights))
        self.training_scores_ = np.log(forest.oob_prediction_.clip(min_risk))
        self.fixed_coef_, self.score_coef_ = _combine_with_fixed_columns(x, self.training_scores_, y)
        return self


class BoostedCox(BaseEstimator):
    """Gradient-boosted trees with the Cox loss. An inner cross-validation selects the number of trees.

    Args:
        max_tree_count: Maximum number of trees.
        max_depth: Depth of each tree.
        learning_rate: The factor on each tree's values.
        random_state: Seeds the inner folds and the subsampling.
    """

    def __init__(
        self, max_tree_count: int = 100, max_depth: int = 2, learning_rate: float = 0.1, random_state: int | None = None
    ) -> None:
        self.max_tree_count = max_tree_count
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, x: ScoreInputs, y: SurvivalOutcome) -> Self:
        """Fit on the training patients. See `ScoreLearner` for the fitted attributes."""
        likelihoods, out_of_fold = np.zeros(self.max_tree_count), np.zeros((self.max_tree_count, len(y)))
        for rows, test_rows in _split_inner_folds(y, _BOOSTING_FOLD_COUNT, self.random_state):
            model = self.build_booster(self.max_tree_count).fit(x.features[rows], y[rows].records)
            scores = np.array(list(model.staged_predict(x.features)))
            likelihoods += _compute_held_out_likelihoods(scores, y, rows)
            out_of_fold[:, test_rows] = scores[:, test_rows] - scores[:, rows].mean(axis=1, keepdims=True)
        best_index = int(likelihoods.argmax())
        model = self.build_booster(best_index + 1).fit(x.features, y.records)
        trees = [estimator.tree_ for estimator in model.estimators_[:, 0]]
        self.model_ = export_trees(trees, [self.learning_rate * tree.value[:, 0, 0] for tree in trees])
        self.importances_ = count_split_rows(trees, len(x.weights))
        self.training_scores_ = out_of_fold[best_index] + self.model_.predict(x.features).mean()
        self.fixed_coef_, self.score_coef_ = _combine_with_fixed_columns(x, self.training_scores_, y)
        return self

    def build_booster(self, tree_count: int) -> GradientBoostingSurvivalAnalysis:
        """Return the unfitted scikit-survival model with `tree_count` trees."""
        return GradientBoostingSurvivalAnalysis(
            n_estimators=tree_count,
            learning_rate=self.learning_rate,
            max_depth=self.max_depth,
            min_samples_leaf=5,
            max_features="sqrt",
            random_state=self.random_state,
        )


SCORE_LEARNERS: dict[str, BaseEstimator] = {
    "adaptive-ridge": AdaptiveRidgeCox(),
    "ridge": ElasticNetCox(0.0),
    "lasso": ElasticNetCox(1.0),
    "elastic-net": ElasticNetCox(0.5),
    "forest": SurvivalForest(),
    "boosting": BoostedCox(),
}
"""Unfitted `ScoreLearner`s by the name that a recipe gives. They are cloned before each fit."""


def compute_held_out_likelihood(scores: np.ndarray, y: SurvivalOutcome, training_rows: np.ndarray) -> float:
    """Return what the other rows add to the log partial likelihood of `training_rows`, given every row's score."""
    return cox.compute_log_likelihood(scores, y) - cox.compute_log_likelihood(scores[training_rows], y[training_rows])


def _split_inner_folds(y: SurvivalOutcome, fold_count: int, seed: int | None) -> list[tuple[np.ndarray, np.ndarray]]:
    folds = split_folds(assign_folds(y.fold_labels, fold_count, np.random.default_rng(seed)))
    return [(rows, test_rows) for rows, test_rows in folds if y.event[rows].any()]


def _compute_held_out_likelihoods(scores: np.ndarray, y: SurvivalOutcome, training_rows: np.ndarray) -> np.ndarray:
    """Apply `compute_held_out_likelihood` to each row of `scores` (models, patients). An overflow gives -inf."""
    likelihoods = [compute_held_out_likelihood(row, y, training_rows) for row in scores]
    return np.nan_to_num(likelihoods, nan=-np.inf, neginf=-np.inf)


def _combine_with_fixed_columns(x: ScoreInputs, scores: np.ndarray, y: SurvivalOutcome) -> tuple[np.ndarray, float]:
    """Return the Cox coefficients of the fixed columns and of `scores`, which is 0 if the score predicts backwards."""
    if (score_sd := scores.std()) > 0:
        columns = np.column_stack([x.fixed, (scores - scores.mean()) / score_sd])
        coefficients = cox.fit_coefficients(columns, y, np.append(x.fixed_penalty, _SCORE_PENALTY))
        if coefficients[-1] > 0:
            return coefficients[:-1], float(coefficients[-1] / score_sd)
    return cox.fit_coefficients(x.fixed, y, x.fixed_penalty), 0.0
