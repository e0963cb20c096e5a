"""A model of many radiomic features with its preprocessing, as plain data."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from reliomics.predictors.arrays import ArraySettings, FloatArray
from reliomics.predictors.imputation import impute_columns
from reliomics.predictors.linear import LinearModel
from reliomics.predictors.scaling import FeatureScaler
from reliomics.predictors.trees import TreeEnsemble

KEY_FEATURE_COUNT = 10
"""How many of a score's most important features a report shows."""
MAX_OUT_OF_RANGE_IMPORTANCE = 0.25
"""A score does not apply to a lesion if features with more than this fraction of the importance are out of range."""
_MAX_MISSING_IMPORTANCE = 0.99


class FeatureScore(ArraySettings):
    """A dense linear model or a tree ensemble on standardised features.

    Attributes:
        scaler: The features, most important first, and their preprocessing.
        model: The function of the standardised features.
        importances: Each feature's fraction of the squared coefficients, or of the patients that the trees split.
    """

    scaler: FeatureScaler
    model: LinearModel | TreeEnsemble = Field(discriminator="kind")
    importances: FloatArray

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        feature_count = len(self.scaler.names)
        self._require_shape((feature_count,), "importances")
        if not self.model.accepts_columns(feature_count):
            raise ValueError(f"model must take {feature_count} columns: one for each of scaler.names")
        return self

    @classmethod
    def from_model(cls, scaler: FeatureScaler, model: LinearModel | TreeEnsemble, importances: np.ndarray) -> Self:
        """Sort the features by `importances`, and drop those with none unless the imputer reads them."""
        order = np.argsort(-importances, kind="stable")
        order = order if scaler.imputer else order[importances[order] > 0]
        return cls(
            scaler=scaler.select_features(order),
            model=model.select_columns(order),
            importances=importances[order] / importances.sum(),
        )

    @property
    def feature_names(self) -> list[str]:
        """The features that the score reads, most important first."""
        return list(self.scaler.names)

    @property
    def key_feature_names(self) -> list[str]:
        """Up to `KEY_FEATURE_COUNT` of the most important features."""
        return self.feature_names[: min(KEY_FEATURE_COUNT, int(np.count_nonzero(self.importances)))]

    def compute_scores(
        self, values: np.ndarray, volumes_mm3: np.ndarray, batches: np.ndarray | None = None
    ) -> np.ndarray:
        """Score each row, with missing features imputed.

        The arguments are those of `FeatureScaler.standardise_values`.

        Returns:
            Shape (rows,), or (rows, outputs). NaN for a row in which no feature is defined.
        """
        z = self.scaler.standardise_values(values, volumes_mm3, batches)
        scores = self.model.predict(impute_columns(z, self.scaler.imputer))
        scores[np.isnan(z).all(axis=1)] = np.nan
        return scores

    def flag_out_of_range(self, values: np.ndarray, volumes_mm3: np.ndarray) -> np.ndarray:
        """Flag the rows of `values` (rows, features) that are unlike the training patients, shape (rows,)."""
        return flag_outlying_rows(self.scaler, self.importances, values, volumes_mm3)

    def add_batch(self, batch: str, values: np.ndarray, volumes_mm3: np.ndarray) -> Self:
        """Return a copy that maps a new ComBat `batch`, whose patients have `values`, to the training mean and SD."""
        z = np.ma.masked_invalid(self.scaler.standardise_values(values, volumes_mm3))
        shifts, scales = z.mean(axis=0).filled(0), z.std(axis=0).filled(1)
        batches = self.scaler.batches | {batch: np.array([shifts, np.where(scales > 1e-9, scales, 1)])}
        return self.model_copy(update={"scaler": self.scaler.model_copy(update={"batches": batches})})


def flag_outlying_rows(
    scaler: FeatureScaler, importances: np.ndarray, values: np.ndarray, volumes_mm3: np.ndarray
) -> np.ndarray:
    """Flag the rows of `values` (rows, features) in which too much of `importances` is out of range or missing."""
    outlying_importance = scaler.flag_out_of_range(values, volumes_mm3) @ importances
    missing_importance = ~np.isfinite(values) @ importances
    return (outlying_importance > MAX_OUT_OF_RANGE_IMPORTANCE) | (missing_importance > _MAX_MISSING_IMPORTANCE)
