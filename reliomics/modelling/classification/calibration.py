"""The fitting of a classifier's calibration and threshold, on scores of lesions that did not train it."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from reliomics.predictors.class_models import Calibration, expand_binary_scores

_MIN_SLOPE = 0.01
"""In log odds per SD of the score. Without signal, the probabilities stay near the prevalence, but keep their order."""
_SLOPE_PRIOR_SD = 5.0
"""It only keeps the slope finite if the classes are separable."""
_MIN_THRESHOLD = 1e-6


def fit_calibration(
    scores: np.ndarray, codes: np.ndarray, class_count: int, min_sensitivity: float | None = None
) -> Calibration:
    """Fit one slope, and an intercept per class, by penalised maximum likelihood.

    Args:
        scores: Out-of-sample scores, shape (lesions, outputs).
        codes: The true class codes, shape (lesions,).
        class_count: Number of classes.
        min_sensitivity: With two classes, the threshold is the highest with this sensitivity. None makes each class's
            threshold its prevalence, which for calibrated probabilities maximises Youden's index.
    """
    scale, indicators = _compute_score_scale(scores), codes[:, None] == np.arange(class_count)
    means = expand_binary_scores(scores).mean(axis=0)
    z = (expand_binary_scores(scores) - means) / scale

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope, log_probabilities = parameters[0], log_softmax(parameters[0] * z + parameters[1:], axis=1)
        residuals = np.exp(log_probabilities) - indicators
        gradient = np.append(np.sum(residuals * z) + slope / _SLOPE_PRIOR_SD**2, residuals.sum(axis=0))
        return (slope / _SLOPE_PRIOR_SD) ** 2 / 2 - log_probabilities[indicators].sum(), gradient

    prevalences = indicators.sum(axis=0).clip(0.5)
    prevalences /= prevalences.sum()
    bounds = [(_MIN_SLOPE, None), *[(None, None)] * class_count]
    fitted = minimize(compute_loss, np.append(1, np.log(prevalences)), jac=True, method="L-BFGS-B", bounds=bounds).x
    slope = fitted[0] / scale
    calibration = Calibration(slope=slope, intercepts=fitted[1:] - slope * means, thresholds=prevalences)
    if min_sensitivity is None or not indicators[:, 1].any():
        return calibration
    # A new case falls below the k-th lowest of n cases with probability k / (n + 1).
    case_probabilities = np.sort(calibration.compute_probabilities(scores)[indicators[:, 1], 1])
    rank = max(int((1 - min_sensitivity) * (len(case_probabilities) + 1) + 1e-9), 1)
    threshold = np.clip(case_probabilities[rank - 1] - 1e-12, _MIN_THRESHOLD, 1 - _MIN_THRESHOLD)
    return calibration.model_copy(update={"thresholds": np.array([1 - threshold, threshold])})


def build_ranking_calibration(scores: np.ndarray, class_count: int) -> Calibration:
    """Return a map that only standardises the training `scores` (lesions, outputs), for a model that needs no more."""
    slope = 1 / _compute_score_scale(scores)
    intercepts = -slope * expand_binary_scores(scores).mean(axis=0)
    return Calibration(slope=slope, intercepts=intercepts, thresholds=np.full(class_count, 1 / class_count))


def _compute_score_scale(scores: np.ndarray) -> float:
    scale = float(np.sqrt(scores.var(axis=0).mean()))
    return scale if scale > 1e-9 else 1.0
