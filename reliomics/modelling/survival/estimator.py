"""A recipe as a scikit-learn estimator. It contains every fitted step, so each fold repeats them all."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from reliomics.core.errors import InputError
from reliomics.modelling.cross_validation import RepeatedFolds, draw_fold_indices, set_random_state
from reliomics.modelling.dataset import DatasetView
from reliomics.modelling.dense_features import DenseFeatures, fit_dense_features
from reliomics.modelling.design import DesignMatrix, fit_design_matrix, get_measured_values, match_features
from reliomics.modelling.selection import ScreeningResult, select_forward, select_mrmr
from reliomics.modelling.survival.folds import compute_fold_labels
from reliomics.modelling.survival.learners import SURVIVAL_LEARNERS, RidgePenalised, StratifiedCox, fit_learner
from reliomics.modelling.survival.protocols import ScoreInputs, ScoreLearner
from reliomics.modelling.survival.recipe import EVENTS_PER_TERM, MAX_DEFAULT_FEATURE_COUNT, Recipe
from reliomics.modelling.survival.score_learners import SCORE_LEARNERS, compute_held_out_likelihood
from reliomics.predictors.feature_score import FeatureScore
from reliomics.predictors.imputation import impute_columns
from reliomics.predictors.terms import SCORE_TERM, Term, standardise_terms
from reliomics.stats import cox
from reliomics.stats.survival import SurvivalOutcome

INNER_FOLD_COUNT = 5
_SHIFT_QUANTILE = 0.95
"""The quantile of the score's change over grid shifts that `Recipe.max_score_shift_sd` limits."""
_MAX_COEFFICIENT = 10
"""A hazard ratio of 22,000 per SD. A larger coefficient means that the likelihood has no maximum."""
_MIN_SCORE_SD = 1e-6
_MIN_LOG_LIKELIHOOD_GAIN = 0.5
"""What features must add to the fixed columns. In simulation it rejects most noise features and few useful ones."""
_COVARIATE_PENALTY = 1.0
"""A standard normal prior on the log hazard ratio per SD. It keeps a rare category without events finite."""


class RecipeEstimator(BaseEstimator):
    """Screening, feature selection, penalty tuning and the learner of one recipe.

    Args:
        recipe: The steps and their settings.
        random_state: Seed or generator for the inner folds and the learner.

    Attributes:
        dataset_: The data set of the training rows.
        terms_: How each of the learner's columns is computed. Empty if no feature passes screening and the recipe has
            neither volume nor covariates.
        source_indices_: The origin of each term but the radiomic score, as `get_measured_values` defines it.
        feature_score_: The model of the last term, if the recipe is dense and some feature has an effect.
        imputer_: Imputes the other terms, if one was missing in training.
        training_z_: The standardised terms of the training rows. See `ScoreLearner.training_scores_`.
        learner_: The fitted learner of the terms.
        penalty_: The ridge penalty of each term; 0 if the learner is not `RidgePenalised`.
        feature_counts_: Number of features remaining after each step.
    """

    terms_: tuple[Term, ...]
    feature_score_: FeatureScore | None
    training_z_: np.ndarray
    feature_counts_: dict[str, int]

    def __init__(self, recipe: Recipe, random_state: int | np.random.Generator | None = None) -> None:
        self.recipe = recipe
        self.random_state = random_state

    def fit(self, x: DatasetView, y: SurvivalOutcome) -> Self:
        """Fit on the rows of `x`, whose outcomes are `y`. No other row of the data set affects the result."""
        self.dataset_, self.feature_score_ = x.dataset, None
        fit_terms = self._fit_dense if self.recipe.is_dense else self._fit_selected
        fit_terms(x, y, np.random.default_rng(self.random_state))
        self.feature_counts_["in the model"] = len(self.used_feature_names_)
        return self

    @property
    def feature_names_(self) -> list[str]:
        """The features that `transform_outlines` reads."""
        if self.feature_score_:
            return self.feature_score_.feature_names
        return [term.name for term in self.terms_ if term.kind == "feature"]

    @property
    def used_feature_names_(self) -> list[str]:
        """Those of `feature_names_` that have an effect, and are not only read for imputation."""
        return self.feature_names_[: np.count_nonzero(self.feature_score_.importances) if self.feature_score_ else None]

    def transform(self, x: DatasetView) -> np.ndarray:
        """Return the standardised terms, shape (rows, terms)."""
        indices = {name: index for index, name in enumerate(x.dataset.feature_names)}
        features = x.dataset.values[np.ix_(x.rows, np.array([indices[name] for name in self.feature_names_], int))]
        return self.transform_outlines(x, features, x.volumes_mm3)

    def transform_outlines(self, x: DatasetView, features: np.ndarray, volumes_mm3: np.ndarray) -> np.ndarray:
        """Return the terms of `x` with other `volumes_mm3` and `features`, whose columns are `feature_names_`."""
        fixed = get_measured_values(x, self.source_indices_[self.source_indices_ <= len(x.dataset.covariates.columns)])
        fixed[:, np.flatnonzero(self.source_indices_ == 0)] = volumes_mm3[:, None]
        if self.feature_score_:
            features = self.feature_score_.compute_scores(features, volumes_mm3, x.batches)
        z = standardise_terms(self.terms_, np.column_stack([fixed, features]), volumes_mm3, x.batches)
        return impute_columns(z, self.imputer_)

    def predict(self, x: DatasetView) -> np.ndarray:
        """Return the risk score of each row."""
        return self.learner_.predict(self.transform(x))

    def _fit_selected(self, x: DatasetView, y: SurvivalOutcome, rng: np.random.Generator) -> None:
        recipe, design = self.recipe, fit_design_matrix(x, self.recipe)
        columns = _select_columns(design, recipe, y)
        # Most estimators reject a matrix without columns; the Cox model scores every row 0.
        learner = clone(SURVIVAL_LEARNERS[recipe.learner]) if columns else StratifiedCox()
        set_random_state(learner, lambda: int(rng.integers(2**32)))
        self.penalty_ = np.zeros(len(columns))
        if isinstance(learner, RidgePenalised):
            strength: float | None = recipe.penalties[0]
            if len(recipe.penalties) > 1 and len(columns) > design.fixed_count:
                strength = _tune_penalty(learner, recipe, x, y, rng)
            columns, self.penalty_ = _assign_penalties(design, columns, strength, y)
            learner = learner.with_penalty(self.penalty_)
        self._set_terms(design, columns)
        self.learner_ = fit_learner(learner, self.training_z_, y)
        self.feature_counts_ = dict(design.feature_counts)

    def _fit_dense(self, x: DatasetView, y: SurvivalOutcome, rng: np.random.Generator) -> None:
        design, features, inputs = prepare_score_inputs(x, self.recipe)
        self._set_terms(design, list(range(design.fixed_count)))
        self.feature_counts_, self.penalty_ = dict(features.screening.feature_counts), inputs.fixed_penalty
        self.learner_ = StratifiedCox(self.penalty_).fit(inputs.fixed, y)
        if features.scaler is None or not y.event_count:
            return
        learner: ScoreLearner = clone(SCORE_LEARNERS[self.recipe.learner])
        set_random_state(learner, lambda: int(rng.integers(2**32)))
        scores = learner.fit(inputs, y).training_scores_
        if not (learner.importances_.any() and learner.score_coef_ * scores.std() > _MIN_SCORE_SD):
            return
        self.feature_score_ = FeatureScore.from_model(features.scaler, learner.model_, learner.importances_)
        centre, scale, extremes = scores.mean(), scores.std(), (scores.min(), scores.max())
        term = Term(name=SCORE_TERM, kind="score", centre=centre, scale=scale, coefficient=0, training_range=extremes)
        self.terms_, self.penalty_ = (*self.terms_, term), np.append(self.penalty_, 0)
        self.training_z_ = np.column_stack([inputs.fixed, (scores - centre) / scale])
        self.learner_ = StratifiedCox(self.penalty_)
        self.learner_.coef_ = np.append(learner.fixed_coef_, learner.score_coef_ * scale)

    def _set_terms(self, design: DesignMatrix, columns: list[int]) -> None:
        self.terms_, self.source_indices_ = design.build_terms(columns), design.source_indices[columns]
        self.training_z_, self.imputer_ = design.impute_training_columns(columns)


def prepare_score_inputs(x: DatasetView, recipe: Recipe) -> tuple[DesignMatrix, DenseFeatures, ScoreInputs]:
    """Fit the unsupervised steps of a dense `recipe` on the rows of `x`.

    Returns:
        The design matrix of volume and the covariates, the features, and the two as a `ScoreLearner` takes them.
    """
    design, features = fit_design_matrix(x, recipe.model_copy(update={"features": ()})), fit_dense_features(x, recipe)
    fixed = design.impute_training_columns(list(range(design.fixed_count)))[0]
    return design, features, ScoreInputs(fixed, _get_fixed_penalty(design), features.z, features.weights)


def screen_candidates(x: DatasetView, recipe: Recipe) -> ScreeningResult:
    """Screen the features that `recipe` offers, as its estimator does."""
    return fit_dense_features(x, recipe).screening if recipe.is_dense else fit_design_matrix(x, recipe).screening


def fit_final_model(recipe: Recipe, x: DatasetView, y: SurvivalOutcome, seed: int) -> RecipeEstimator:
    """Fit the model for a profile, and reject the degenerate fits that are tolerated within a fold.

    Raises:
        InputError: If the model has no terms, or a coefficient diverges.
    """
    model = RecipeEstimator(recipe, seed).fit(x, y)
    if not model.terms_ and recipe.is_dense:
        raise InputError(f"recipe {recipe.name!r}: no feature predicts the outcome, and the model has no other term")
    if not model.terms_:
        raise InputError(f"recipe {recipe.name!r}: no feature satisfies max_score_shift_sd={recipe.max_score_shift_sd}")
    magnitudes = np.abs(getattr(model.learner_, "coef_", [0]))
    if magnitudes.max() > _MAX_COEFFICIENT:
        label = model.terms_[int(magnitudes.argmax())].label
        raise InputError(f"{label} orders the events almost perfectly, so its coefficient diverges: add patients")
    return model


def _select_columns(design: DesignMatrix, recipe: Recipe, outcome: SurvivalOutcome) -> list[int]:
    """Return the fixed columns, the features of `recipe.keep`, and then the selected features.

    Whatever the learner, a feature is scored by what it adds to a Cox model of the preceding columns.
    """
    is_kept = np.isin(design.feature_indices, match_features(design.training_data.dataset, recipe.keep))
    order = np.append(np.arange(design.fixed_count), design.fixed_count + np.argsort(~is_kept, kind="stable"))
    z, fixed_count = design.z[:, order], design.fixed_count + int(is_kept.sum())
    count = recipe.count or int(np.clip(outcome.event_count // EVENTS_PER_TERM, 1, MAX_DEFAULT_FEATURE_COUNT))

    def fit_candidates(selected: list[int], candidates: np.ndarray) -> cox.CandidateFits:
        _, penalty = _assign_penalties(design, selected, 0, outcome)
        return cox.fit_candidates(z[:, selected], z[:, candidates], outcome, penalty)

    def compute_c_indices(selected: list[int], candidates: np.ndarray) -> np.ndarray:
        fits = fit_candidates(selected, candidates)
        scores = fits.predict_scores(z[:, selected], z[:, candidates])
        if recipe.max_score_shift_sd is None or not design.training_data.dataset.has_perturbations:
            return outcome.compute_c_index(scores)
        shift_deltas = design.shift_deltas
        deltas = np.abs(fits.predict_scores(shift_deltas[:, order[selected]], shift_deltas[:, order[candidates]]))
        is_stable = np.quantile(deltas, _SHIFT_QUANTILE, axis=1) <= recipe.max_score_shift_sd * scores.std(axis=1)
        return np.where(is_stable, outcome.compute_c_index(scores), np.nan)

    if recipe.selection == "forward":
        features = select_forward(z, compute_c_indices, count, fixed_count)
    elif recipe.selection == "mrmr":
        ratios = fit_candidates(list(range(fixed_count)), np.arange(fixed_count, z.shape[1])).likelihood_ratios
        features = select_mrmr(z, np.concatenate([np.zeros(fixed_count), ratios]), count, fixed_count)
    else:
        features = select_forward(z, lambda _, candidates: -candidates, z.shape[1], fixed_count)
    return order[[*range(fixed_count), *features]].tolist()


def _get_fixed_penalty(design: DesignMatrix) -> np.ndarray:
    return _COVARIATE_PENALTY * (design.source_indices[: design.fixed_count] > 0)


def _assign_penalties(
    design: DesignMatrix, columns: list[int], strength: float | None, outcome: SurvivalOutcome
) -> tuple[list[int], np.ndarray]:
    """Return the retained columns and the penalty of each. `strength` is per event; None drops the features."""
    fixed_count = design.fixed_count
    columns = columns[:fixed_count] if strength is None else columns
    penalty = np.full(len(columns), float(strength or 0) * outcome.event_count)
    penalty[:fixed_count] = _get_fixed_penalty(design)
    return columns, penalty


def _tune_penalty(
    learner: RidgePenalised, recipe: Recipe, x: DatasetView, y: SurvivalOutcome, rng: np.random.Generator
) -> float | None:
    """Return the strength with the best cross-validated partial likelihood (Verweij and van Houwelingen 1993).

    Selection is repeated in each inner fold, since features selected on all rows would favour a weak penalty. The
    criterion scores training rows too, so it is computed per fold and not from out-of-fold predictions.
    """
    can_drop_features = recipe.volume and x.dataset.has_volume and not recipe.keep
    strengths = [*([None] if can_drop_features else []), *sorted(recipe.penalties, reverse=True)]
    likelihoods = np.zeros(len(strengths))
    fold_indices = draw_fold_indices(compute_fold_labels(x, y), INNER_FOLD_COUNT, 1, rng)
    for fold in RepeatedFolds(np.arange(len(x)), fold_indices):
        rows = fold.training_rows
        design, training_y = fit_design_matrix(x[rows], recipe), y[rows]
        selected = _select_columns(design, recipe, training_y)
        z = design.transform_rows(x, selected)
        for index, strength in enumerate(strengths):
            columns, penalty = _assign_penalties(design, selected, strength, training_y)
            model = fit_learner(learner.with_penalty(penalty), design.z[:, columns], training_y)
            scores = model.predict(z[:, : len(columns)])
            likelihoods[index] += compute_held_out_likelihood(scores, y, rows)
    likelihoods[0] += _MIN_LOG_LIKELIHOOD_GAIN * can_drop_features
    return strengths[int(np.argmax(np.nan_to_num(likelihoods, nan=-np.inf)))]
