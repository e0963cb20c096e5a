"""The simpler models with which a signature or a classifier is compared, as plain data."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from reliomics.core.settings import Settings
from reliomics.stats.splines import build_spline_basis

ComparatorKey = Literal["volume", "clinical", "clinical_and_volume"]


class Comparator(Settings):
    """A Cox or logistic model of clinical covariates, of a natural spline in log volume, or of both.

    Attributes:
        covariate_coefficients: The coefficient of each standardised covariate term of the main model, by `Term.label`.
        volume_knots: The knots of `build_spline_basis`, in log mm3. Empty for a straight line.
        volume_coefficients: The coefficient of each column of that basis. Empty for a model without volume.
    """

    covariate_coefficients: dict[str, float] = Field(default_factory=dict)
    volume_knots: tuple[float, ...] = ()
    volume_coefficients: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _validate_spline(self) -> Self:
        if len(self.volume_coefficients) not in (0, expected_count := max(len(self.volume_knots) - 1, 1)):
            raise ValueError(f"volume_coefficients must be empty or have {expected_count} values")
        return self

    def predict_scores(self, covariates: Mapping[str, np.ndarray], volumes_mm3: np.ndarray) -> np.ndarray:
        """Score each patient from standardised `covariates`, by label, and volumes, all of shape (patients,)."""
        scores = np.zeros(len(volumes_mm3))
        for label, coefficient in self.covariate_coefficients.items():
            scores += coefficient * covariates[label]
        if self.volume_coefficients:
            scores += build_spline_basis(np.log(volumes_mm3), self.volume_knots) @ self.volume_coefficients
        return scores
