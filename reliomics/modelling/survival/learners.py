"""The survival learners that a recipe fits on a few selected columns. `score_learners` has those that take them all.

To add one, register a scikit-learn estimator in `SURVIVAL_LEARNERS`; a recipe's `learner` key then selects it.

- Cross-validation needs `fit(x, y)` and `predict(x)`, as in scikit-survival. Higher scores mean higher risk, and the
  calibration checks read them as log hazard ratios.
- Writing a profile needs `Learner.export_predictor`.
- With `supports_strata = True`, `y` is a `SurvivalOutcome`. Otherwise it is scikit-survival's structured array, and the
  fit ignores the strata, though the C-index still compares patients within them.
- With `RidgePenalised.with_penalty`, the recipe's `penalties` are tuned. Otherwise they are unused.
"""

from collections.abc import Sequence
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from sklearn.base import BaseEstimator

from reliomics.predictors.signature import Signature
from reliomics.predictors.terms import Term
from reliomics.stats import cox
from reliomics.stats.survival import SurvivalOutcome


@runtime_checkable
class RidgePenalised(Protocol):
    """A learner that predicts log hazard ratios and takes a ridge penalty per column."""

    def with_penalty(self, penalty: np.ndarray) -> Self:
        """Return an unfitted copy with `penalty`, shape (columns,)."""


class StratifiedCox(BaseEstimator):
    """Cox's proportional hazards model with strata, Efron's ties and a ridge penalty.

    Args:
        penalty: A scalar, or one value per column. The fit maximises the log partial likelihood minus
            `sum(penalty * coef_**2) / 2`.

    Attributes:
        coef_: Log hazard ratio per unit of each column, shape (columns,).
    """

    supports_strata = True

    def __init__(self, penalty: np.ndarray | float = 0.0) -> None:
        self.penalty = penalty

    def with_penalty(self, penalty: np.ndarray) -> Self:
        """Return an unfitted copy with `penalty`, shape (columns,)."""
        return type(self)(penalty)

    def fit(self, x: np.ndarray, y: SurvivalOutcome) -> Self:
        """Fit on `x`, shape (patients, columns)."""
        self.coef_ = cox.fit_coefficients(x, y, self.penalty)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return the log hazard ratio of each row of `x` relative to a row of zeros."""
        return x @ self.coef_

    def export_predictor(self, terms: Sequence[Term], x: np.ndarray, y: SurvivalOutcome, **metadata: Any) -> Signature:
        """Return the coefficients and their covariance as a signature. See `Learner.export_predictor`."""
        fitted_terms = tuple(
            term.model_copy(update={"coefficient": float(coefficient)})
            for term, coefficient in zip(terms, self.coef_, strict=True)
        )
        covariance = cox.compute_covariance(x, y, self.coef_, self.penalty)
        return Signature(terms=fitted_terms, covariance=tuple(map(tuple, covariance)), **metadata)


SURVIVAL_LEARNERS: dict[str, BaseEstimator] = {"cox": StratifiedCox()}
"""Unfitted estimators by the name that a recipe gives. They are cloned before each fit."""


def fit_learner(learner: BaseEstimator, x: np.ndarray, outcome: SurvivalOutcome) -> BaseEstimator:
    """Fit `learner` in place, with `outcome` in the form that it accepts, and return it."""
    return learner.fit(x, outcome if getattr(learner, "supports_strata", False) else outcome.records)
