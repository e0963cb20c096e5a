"""The functions of standardised columns that score the classes of a classifier, as plain data.

Each has `predict`, from finite columns (rows, columns) to scores (rows, outputs). A model of two classes has one
output, which favours the second class. Any other has one output per class.
"""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.spatial.distance import cdist
from scipy.special import softmax

from reliomics.predictors.arrays import ArraySettings, FloatArray
from reliomics.predictors.linear import LinearModel
from reliomics.predictors.trees import TreeEnsemble

_MAX_SQUARE = 9.0
"""Squares are limited to that of three SDs, so that an outlier does not dominate a score."""


def compute_bounded_squares(z: np.ndarray) -> np.ndarray:
    """Return the square of each standardised value, up to a limit."""
    return np.minimum(z * z, _MAX_SQUARE)


class SquareModel(ArraySettings):
    """`compute_bounded_squares(z) @ coefficients`, with `coefficients` of shape (columns, outputs)."""

    kind: Literal["squares"] = "squares"
    coefficients: FloatArray

    def predict(self, z: np.ndarray) -> np.ndarray:
        """Score the rows of `z`."""
        return compute_bounded_squares(z) @ self.coefficients

    def accepts_columns(self, column_count: int) -> bool:
        """Return whether the model applies to `column_count` columns."""
        return self.coefficients.shape[:1] == (column_count,)


class DistanceModel(ArraySettings):
    """A function of the distances to reference points: a radial kernel machine, or a nearest-neighbour mean.

    Attributes:
        kind: Identifies the model in JSON.
        points: The standardised columns of training lesions, shape (points, columns).
        values: The dual coefficients or the class indicators, shape (points, outputs).
        gamma: The kernel is `exp(-gamma * squared distance)`. It is not used if `neighbour_count` is set.
        neighbour_count: The number of nearest points whose values are averaged.
    """

    kind: Literal["distances"] = "distances"
    points: FloatArray
    values: FloatArray
    gamma: float = Field(0.0, ge=0)
    neighbour_count: int | None = Field(None, ge=1)

    def predict(self, z: np.ndarray) -> np.ndarray:
        """Score the rows of `z`."""
        distances = cdist(z, self.points, "sqeuclidean")
        if self.neighbour_count is None:
            return np.exp(-self.gamma * distances) @ self.values
        return self.values[np.argsort(distances, axis=1, kind="stable")[:, : self.neighbour_count]].mean(axis=1)

    def accepts_columns(self, column_count: int) -> bool:
        """Return whether the model applies to `column_count` columns."""
        return self.points.shape == (len(self.values), column_count)


class GaussianModel(ArraySettings):
    """Naive Bayes: each class's log likelihood under independent normal columns. The arrays are (classes, columns)."""

    kind: Literal["gaussian"] = "gaussian"
    means: FloatArray
    variances: FloatArray

    def predict(self, z: np.ndarray) -> np.ndarray:
        """Score the rows of `z`."""
        deviances = np.sum((z[:, None] - self.means) ** 2 / self.variances + np.log(self.variances), axis=2)
        return -(np.diff(deviances) if len(self.means) == 2 else deviances) / 2

    def accepts_columns(self, column_count: int) -> bool:
        """Return whether the model applies to `column_count` columns."""
        return self.means.shape[1:] == (column_count,) and self.variances.shape == self.means.shape


ClassModel = Annotated[
    LinearModel | SquareModel | TreeEnsemble | DistanceModel | GaussianModel, Field(discriminator="kind")
]
"""A classifier's score is the sum of one or more of these."""


def sum_class_models(models: tuple[ClassModel, ...], z: np.ndarray) -> np.ndarray:
    """Return the sum of the scores of `models` for the rows of `z`, shape (rows, outputs)."""
    return np.sum([model.predict(z) for model in models], axis=0)


class Calibration(ArraySettings):
    """The map from scores to probabilities, `softmax(slope * scores + intercepts)`, and from those to a class.

    With two classes this is Platt scaling, and the first class has a score of 0.

    Attributes:
        slope: Positive, so that the probabilities keep the order of the scores.
        intercepts: Shape (classes,).
        thresholds: Shape (classes,), with a sum of 1. The predicted class has the highest ratio of probability to
            threshold. Of two classes, that is the second if its probability exceeds its threshold.
    """

    slope: float = Field(gt=0)
    intercepts: FloatArray
    thresholds: FloatArray

    @model_validator(mode="after")
    def _validate_thresholds(self) -> Self:
        self._require_shape((self.intercepts.size,), "intercepts", "thresholds")
        if (self.thresholds <= 0).any() or not np.isclose(self.thresholds.sum(), 1):
            raise ValueError(f"thresholds must be positive and sum to 1, got {self.thresholds.tolist()}")
        return self

    def compute_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Convert `scores` (rows, outputs) to probabilities (rows, classes)."""
        return softmax(self.slope * expand_binary_scores(scores) + self.intercepts, axis=1)

    def predict_codes(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of the predicted class for each row of `probabilities` (rows, classes)."""
        return np.argmax(probabilities / self.thresholds, axis=1)


def expand_binary_scores(scores: np.ndarray) -> np.ndarray:
    """Convert `scores` (rows, outputs) to one column per class: a single output gets a column of zeros before it."""
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores
