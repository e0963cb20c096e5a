"""The quantile bins and the smooth curve of a calibration plot, for survival and for classes alike."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

from reliomics.stats.splines import build_spline_basis, select_knots

_ROWS_PER_BIN = 30
_BIN_COUNT_RANGE = (2, 10)
_CURVE_PERCENTILES = np.linspace(2, 98, 49)
_MIN_PROBABILITY = 1e-4
_INVERSE_PENALTY = 100.0
"""A ridge penalty this weak only keeps the coefficients finite if the classes are separable."""


class CalibrationCurve(NamedTuple):
    """The observed risk as a smooth function of the predicted risk.

    Attributes:
        points: The predicted and the observed risk at increasing percentiles of the predictions, shape (points, 2).
        integrated_calibration_index: The mean absolute difference between the curve and the predictions.
    """

    points: np.ndarray
    integrated_calibration_index: float


def assign_quantile_bins(predictions: np.ndarray) -> np.ndarray:
    """Return the bin index of each of `predictions` (rows,), in increasing order. Tied predictions share a bin."""
    bin_count = np.clip(len(predictions) // _ROWS_PER_BIN, *_BIN_COUNT_RANGE)
    return ((rankdata(predictions) - 0.5) * bin_count // len(predictions)).astype(int)


def fit_calibration_curve(
    risks: np.ndarray, is_case: np.ndarray, weights: np.ndarray | None = None
) -> CalibrationCurve:
    """Fit a logistic regression on a natural spline, with three knots, of the predicted log odds.

    Args:
        risks: The predicted probabilities, shape (rows,).
        is_case: The observed outcomes, shape (rows,).
        weights: Inverse-probability-of-censoring weights, which are 0 for an unknown outcome. Defaults to 1.
    """
    log_odds = logit(risks.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    basis = build_spline_basis(log_odds, select_knots(log_odds, 2))
    basis = (basis - basis.mean(axis=0)) / np.maximum(basis.std(axis=0), 1e-6)
    model = LogisticRegression(C=_INVERSE_PENALTY, solver="newton-cholesky").fit(basis, is_case, weights)
    observed_risks = expit(model.decision_function(basis))
    order, grid = np.argsort(risks), np.percentile(risks, _CURVE_PERCENTILES)
    points = np.column_stack([grid, np.interp(grid, risks[order], observed_risks[order])])
    return CalibrationCurve(points, float(np.abs(observed_risks - risks).mean()))
