"""The interface of a fitted model."""

from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd


@runtime_checkable
class Predictor(Protocol):
    """A fitted model as plain data: coefficients or tree arrays, never a pickle.

    A learner exports itself to a predictor, and a profile stores the predictor as JSON. It takes features in their
    measured units and holds all of its own preprocessing, so applying it needs no training code.
    """

    @property
    def feature_names(self) -> list[str]:
        """The radiomic features that `predict_scores` reads."""

    @property
    def covariate_names(self) -> list[str]:
        """The non-image columns that `predict_scores` reads."""

    def predict_scores(
        self, features: pd.DataFrame, volumes_mm3: np.ndarray, covariates: pd.DataFrame | None = None
    ) -> np.ndarray:
        """Score each row, which is one outline of a lesion.

        Args:
            features: Shape (rows, features), with at least the columns `feature_names`.
            volumes_mm3: The 3D volume of each row, shape (rows,).
            covariates: Shape (rows, covariates), with the columns `covariate_names`.

        Returns:
            Shape (rows,) for a risk score, or (rows, classes) for a classifier. NaN where an input is undefined.

        Raises:
            InputError: If `features` lacks one of `feature_names`.
        """
