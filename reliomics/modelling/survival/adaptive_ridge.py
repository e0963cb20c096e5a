"""The default survival learner: a ridge Cox model on every feature, whose prior adapts to dense and sparse signals.

It needs no inner cross-validation. The penalty comes from the marginal likelihood, and each fit is in the space of the
features' principal components, so its cost hardly depends on the number of features.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator

from reliomics.modelling.survival.protocols import ScoreInputs
from reliomics.predictors.linear import LinearModel
from reliomics.stats.components import compute_principal_axes
from reliomics.stats.ridge_cox import RidgeCoxFit, fit_ridge_cox
from reliomics.stats.survival import SurvivalOutcome

_PRIOR_SDS = 0.1 * 1.6 ** np.arange(-1, 7)
"""Candidates for the prior SD of the features' total log hazard ratio, from 0.06 to 1.7."""
_MAX_EVIDENCE_DROP = 5.0
"""Larger prior SDs are skipped once the log marginal likelihood is this far below its maximum."""
_MAX_COMPONENT_COUNT = 200
_MAX_STRONG_FEATURE_COUNT = 5
_STRONG_PRIOR_SD = 0.6
"""Of the log hazard ratio per SD of a feature with an effect of its own."""
_MIN_PENALTY = 1e-3
_ADAPTED_SD_FACTOR = 0.8
"""Reweighting uses the outcome a second time, so the prior SD is reduced by this factor."""
_MODEL_PROBABILITY_POWER = 0.5
"""Tempers the posterior odds of the dense and the sparse model, which are too extreme when neither is the true one."""


@dataclass(frozen=True)
class RidgePosterior:
    """The posterior of a ridge Cox model, as a mixture over prior SDs.

    Attributes:
        columns: The fixed columns, the strong features and the principal components, shape (patients, columns).
        strong_indices: The features that have a weak prior of their own.
        prior_sds: The prior SDs that were fitted.
        fits: The fit at each of `prior_sds`.
        omitted_variances: Each patient's prior variance outside the components, at a prior SD of 1.
    """

    columns: np.ndarray
    strong_indices: list[int]
    prior_sds: np.ndarray
    fits: list[RidgeCoxFit]
    omitted_variances: np.ndarray

    @property
    def probabilities(self) -> np.ndarray:
        """The posterior probability of each of `prior_sds`, under a prior that is uniform on their logarithm."""
        return softmax([fit.log_evidence for fit in self.fits])


class AdaptiveRidgeCox(BaseEstimator):
    """The average of a dense and a sparse stratified ridge Cox model, which implements `ScoreLearner`.

    1. In the sparse model, a feature whose Bayes factor outweighs the number of features has a weak prior of its own.
    2. The marginal likelihood sets the common prior SD of the others, each weighted by its reliability.
    3. Each prior variance is multiplied by the feature's score statistic, and each model is fitted again.
    4. The coefficients are averaged by the models' probabilities. Selection alone would credit one feature with a
       signal that many correlated features share.
    """

    def fit(self, x: ScoreInputs, y: SurvivalOutcome) -> Self:
        """Fit on the training patients. See `ScoreLearner` for the fitted attributes."""
        posteriors, probabilities = fit_ridge_posteriors(x, y)
        fitted = probabilities @ np.array([_fit_adapted_model(x, y, posterior) for posterior in posteriors])
        self.fixed_coef_, coefficients = np.split(fitted, [x.fixed.shape[1]])
        self.model_, self.importances_ = LinearModel(coefficients=coefficients), coefficients**2
        self.score_coef_, self.training_scores_ = 1.0, x.features @ coefficients
        return self


def fit_ridge_posteriors(x: ScoreInputs, y: SurvivalOutcome) -> tuple[list[RidgePosterior], np.ndarray]:
    """Return the dense model and, if some feature is strong, the sparse one, with the probability of each."""
    components, strong_indices = _project_features(x.features, x.weights)[0], _select_strong_features(x, y)
    index_sets = [[], strong_indices] if strong_indices else [[]]
    posteriors = [_fit_ridge_posterior(x, y, components, indices) for indices in index_sets]
    log_probabilities = [
        logsumexp([fit.log_evidence for fit in posterior.fits])
        + np.log(x.weights[posterior.strong_indices] / x.weights.sum()).sum()
        for posterior in posteriors
    ]
    return posteriors, softmax(_MODEL_PROBABILITY_POWER * np.array(log_probabilities))


def _fit_ridge_posterior(
    x: ScoreInputs, y: SurvivalOutcome, components: np.ndarray, strong_indices: list[int]
) -> RidgePosterior:
    """Fit the ridge model at increasing prior SDs, with warm starts."""
    base, base_penalty = _append_strong_features(x, strong_indices)
    columns, fits = np.column_stack([base, components]), list[RidgeCoxFit]()
    start = np.append(fit_ridge_cox(base, y, base_penalty).coefficients, np.zeros(components.shape[1]))
    for prior_sd in _PRIOR_SDS:
        penalty = np.append(base_penalty, np.full(components.shape[1], prior_sd**-2))
        fits.append(fit_ridge_cox(columns, y, penalty, fits[-1].coefficients if fits else start))
        if fits[-1].log_evidence < max(fit.log_evidence for fit in fits) - _MAX_EVIDENCE_DROP:
            break
    omitted_variances = x.features**2 @ x.weights / x.weights.sum() - np.sum(components**2, axis=1)
    return RidgePosterior(columns, strong_indices, _PRIOR_SDS[: len(fits)], fits, omitted_variances.clip(0))


def _fit_adapted_model(x: ScoreInputs, y: SurvivalOutcome, posterior: RidgePosterior) -> np.ndarray:
    """Return the coefficients of the fixed columns and then of the features, after reweighting by score statistics."""
    base, base_penalty = _append_strong_features(x, posterior.strong_indices)
    base_fit, fixed_count = fit_ridge_cox(base, y, base_penalty), x.fixed.shape[1]
    weights = x.weights * np.maximum(_compute_score_statistics(x.features, base, base_fit, y)[0], 1e-6)
    components, axes = _project_features(x.features, weights)
    prior_sd = _ADAPTED_SD_FACTOR * np.exp(posterior.probabilities @ np.log(posterior.prior_sds))
    penalty = np.append(base_penalty, np.full(axes.shape[1], prior_sd**-2))
    start = np.append(base_fit.coefficients, np.zeros(axes.shape[1]))
    fitted = fit_ridge_cox(np.column_stack([base, components]), y, penalty, start).coefficients
    coefficients = axes @ fitted[base.shape[1] :]
    coefficients[posterior.strong_indices] += fitted[fixed_count : base.shape[1]]
    return np.append(fitted[:fixed_count], coefficients)


def _select_strong_features(x: ScoreInputs, y: SurvivalOutcome) -> list[int]:
    """Add features stepwise while the posterior odds of the best exceed 1. Its prior odds are its relative weight."""
    indices: list[int] = []
    while len(indices) < min(_MAX_STRONG_FEATURE_COUNT, len(x.weights)):
        base, penalty = _append_strong_features(x, indices)
        statistics, information = _compute_score_statistics(x.features, base, fit_ridge_cox(base, y, penalty), y)
        ratios = information * _STRONG_PRIOR_SD**2
        log_odds = (statistics * ratios / (1 + ratios) - np.log1p(ratios)) / 2 + np.log(x.weights / x.weights.sum())
        log_odds[indices] = -np.inf
        if log_odds.max() <= 0:
            break
        indices.append(int(log_odds.argmax()))
    return indices


def _append_strong_features(x: ScoreInputs, indices: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the fixed columns followed by the features at `indices`, and the penalty of each."""
    penalty = np.append(np.maximum(x.fixed_penalty, _MIN_PENALTY), np.full(len(indices), _STRONG_PRIOR_SD**-2))
    return np.column_stack([x.fixed, x.features[:, indices]]), penalty


def _compute_score_statistics(
    features: np.ndarray, base: np.ndarray, base_fit: RidgeCoxFit, outcome: SurvivalOutcome
) -> tuple[np.ndarray, np.ndarray]:
    """Return the chi-squared score statistic and the information for adding each feature to the model of `base`.

    The information is that of the equivalent Poisson model with an intercept per stratum.
    """
    nuisance = np.column_stack([outcome.strata[:, None] == np.unique(outcome.strata), base])
    weighted = nuisance.T * base_fit.expected_events
    cross_products = weighted @ features
    slopes = np.linalg.pinv(weighted @ nuisance, hermitian=True) @ cross_products
    information = (base_fit.expected_events @ features**2 - np.sum(slopes * cross_products, axis=0)).clip(0)
    gradients = base_fit.residuals @ features - base_fit.residuals @ nuisance @ slopes
    return gradients**2 / (information + 1), information


def _project_features(features: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return components (patients, components) and axes (features, components), with components = features @ axes.

    Standard normal coefficients on the components give the features prior variances of `weights / weights.sum()`.
    """
    scales = np.sqrt(weights / weights.sum())
    axes = scales[:, None] * compute_principal_axes(features * scales, _MAX_COMPONENT_COUNT)
    return features @ axes, axes
