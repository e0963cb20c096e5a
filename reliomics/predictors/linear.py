"""A linear function of standardised columns, as plain data."""

from typing import Literal, Self

import numpy as np

from reliomics.predictors.arrays import ArraySettings, FloatArray


class LinearModel(ArraySettings):
    """`z @ coefficients + intercept`.

    Attributes:
        kind: Identifies the model in JSON.
        coefficients: Shape (columns,), or (columns, outputs).
        intercept: A scalar, or shape (outputs,).
    """

    kind: Literal["linear"] = "linear"
    coefficients: FloatArray
    intercept: FloatArray = np.zeros(())

    def predict(self, z: np.ndarray) -> np.ndarray:
        """Score the rows of `z` (rows, columns). The shape is (rows,), or (rows, outputs)."""
        return z @ self.coefficients + self.intercept

    def accepts_columns(self, column_count: int) -> bool:
        """Return whether the model applies to `column_count` columns."""
        return self.coefficients.shape[:1] == (column_count,)

    def select_columns(self, indices: np.ndarray) -> Self:
        """Return the model of `z[:, indices]`, which must include every column with a non-zero coefficient."""
        return self.model_copy(update={"coefficients": self.coefficients[indices]})
