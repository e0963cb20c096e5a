"""The error of a fitted model's risk scores, including that from selection and shrinkage.

A Cox model's own covariance assumes that its terms were specified beforehand and not shrunk. Instead, the true log
hazards are drawn here from the posterior of a Bayesian ridge model on every candidate feature. Their differences from
the fitted scores hold bias as well as variance, whichever learner gave those scores.
"""

from typing import NamedTuple

import numpy as np

from reliomics.modelling.dense_features import DENSE_CASCADE
from reliomics.modelling.survival.adaptive_ridge import RidgePosterior, fit_ridge_posteriors
from reliomics.modelling.survival.estimator import RecipeEstimator, prepare_score_inputs
from reliomics.stats.survival import SurvivalOutcome

_DRAW_COUNT = 1000
_MAX_LEVERAGE = 0.75
_COEFFICIENT_ERROR_FACTOR = 1.3
"""The terms are chosen on the patients who also give their error, which in simulation understates it by this factor."""


class ScoreError(NamedTuple):
    """The mean squared error of the score at standardised terms z is `z @ covariance @ z + residual_sd**2`.

    Attributes:
        covariance: The error along the model's terms, shape (terms, terms).
        residual_sd: The error that no choice of coefficients could remove.
    """

    covariance: np.ndarray
    residual_sd: float


def estimate_score_error(model: RecipeEstimator, outcome: SurvivalOutcome) -> ScoreError | None:
    """Estimate the error of `model`, which was fitted on all rows of its data set with `outcome`.

    Returns:
        The error, or None if the recipe offers no usable feature. The Cox model's own covariance is then valid.
    """
    recipe = model.recipe.model_copy(update={"cascade": DENSE_CASCADE})
    inputs = prepare_score_inputs(model.dataset_.all_rows, recipe)[2]
    if not len(inputs.weights):
        return None
    posteriors, probabilities = fit_ridge_posteriors(inputs, outcome)
    rng, z = np.random.default_rng(0), model.training_z_
    true_scores = np.hstack(
        [
            draws
            for posterior, probability in zip(posteriors, probabilities, strict=True)
            for draws in _draw_true_scores(posterior, probability * _DRAW_COUNT, rng)
        ]
    )
    errors = true_scores - model.learner_.predict(z)[:, None]
    errors -= errors.mean(axis=0)
    coefficient_errors = np.linalg.lstsq(z, errors)[0]
    residual_variance = np.mean((errors - z @ coefficient_errors) ** 2)
    # A training patient's own outcome informs their score, so a new patient's is less certain.
    posterior = posteriors[int(probabilities.argmax())]
    expected_events = posterior.fits[int(posterior.probabilities.argmax())].expected_events
    leverage = min(np.mean(expected_events * true_scores.var(axis=1)), _MAX_LEVERAGE)
    covariance = _COEFFICIENT_ERROR_FACTOR**2 * coefficient_errors @ coefficient_errors.T / errors.shape[1]
    return ScoreError(covariance / (1 - leverage), float(np.sqrt(residual_variance / (1 - leverage))))


def _draw_true_scores(posterior: RidgePosterior, draw_count: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Return about `draw_count` draws, as an array of shape (patients, draws) per prior SD.

    The prior here is uniform on the prior SD and not on its logarithm, so a signal too weak to detect is still covered.
    """
    probabilities = posterior.probabilities * posterior.prior_sds
    counts = np.round(draw_count * probabilities / probabilities.sum()).astype(int)
    omitted_sds = np.sqrt(posterior.omitted_variances)[:, None]
    return [
        posterior.columns @ fit.draw_coefficients(count, rng)
        + prior_sd * omitted_sds * rng.standard_normal((len(omitted_sds), count))
        for fit, prior_sd, count in zip(posterior.fits, posterior.prior_sds, counts, strict=True)
        if count
    ]
