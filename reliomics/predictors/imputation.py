"""Imputation of missing standardised values from the observed values of the same row."""

import numpy as np
from pydantic import Field

from reliomics.predictors.arrays import ArraySettings, FloatArray


class LowRankImputer(ArraySettings):
    """The conditional mean under a zero-mean Gaussian with covariance `loadings @ loadings.T + noise_variance * I`.

    This is probabilistic PCA (Tipping and Bishop 1999). It accepts any pattern of missing values, such as all the
    features of one sequence.

    Attributes:
        loadings: Shape (columns, components).
        noise_variance: The variance of a column that the components do not explain.
    """

    loadings: FloatArray
    noise_variance: float = Field(gt=0)

    def fill_missing(self, z: np.ndarray) -> np.ndarray:
        """Return a copy of `z` (rows, columns) in which each non-finite value is imputed."""
        is_missing = ~np.isfinite(z)
        filled = np.where(is_missing, 0, z)
        rows_by_pattern: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(is_missing.any(axis=1)).tolist():
            rows_by_pattern.setdefault(is_missing[row].tobytes(), []).append(row)
        for rows in rows_by_pattern.values():
            pattern = is_missing[rows[0]]
            observed_loadings = self.loadings[~pattern]
            precision = observed_loadings.T @ observed_loadings + self.noise_variance * np.eye(self.loadings.shape[1])
            factors = np.linalg.solve(precision, (filled[rows] @ self.loadings).T)
            filled[np.ix_(rows, pattern)] = (self.loadings[pattern] @ factors).T
        return filled


def impute_columns(z: np.ndarray, imputer: LowRankImputer | None) -> np.ndarray:
    """Replace the non-finite values of `z` (rows, columns).

    `imputer` covers the leading columns. In any others a value becomes 0, the training mean.
    """
    filled = np.where(np.isfinite(z), z, 0)
    if imputer:
        filled[:, : len(imputer.loadings)] = imputer.fill_missing(z[:, : len(imputer.loadings)])
    return filled
