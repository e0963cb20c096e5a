"""Interfaces of the estimators that the cross-validation engine runs and that profiles are exported from."""

from collections.abc import Sequence
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from reliomics.predictors.protocol import Predictor
from reliomics.predictors.terms import Term


class RowIndexable(Protocol):
    """Samples that an array of row indices can subset: a NumPy array, a `FeatureDataset` or an outcome."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> Any: ...


class Estimator(Protocol):
    """scikit-learn's estimator protocol. Subclass `sklearn.base.BaseEstimator` for the two parameter methods."""

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def set_params(self, **params: Any) -> Self: ...

    def fit(self, x: Any, y: Any, /) -> Self: ...


@runtime_checkable
class Learner(Estimator, Protocol):
    """An estimator on standardised columns that exports itself to a predictor, which a profile stores."""

    def predict(self, x: np.ndarray, /) -> np.ndarray:
        """Return one score per row of `x` (samples, terms)."""

    def export_predictor(self, terms: Sequence[Term], x: np.ndarray, y: Any, /, **metadata: Any) -> Predictor:
        """Return the fitted model as plain data.

        Args:
            terms: How each column is computed from measured values.
            x: Training columns, shape (samples, terms).
            y: Training outcome.
            **metadata: Predictor fields that do not depend on the learner, such as the reference cohort.
        """
