"""The conversion of many measured features to standardised normal scores, as whole arrays."""

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtri

from reliomics.predictors.arrays import ArraySettings, FloatArray
from reliomics.predictors.imputation import LowRankImputer

KNOT_PROBABILITIES = np.concatenate([[0], np.linspace(0.01, 0.99, 15), [1]])
"""The training quantiles that `FeatureScaler.knots` holds."""
_KNOT_SCORES = ndtri(KNOT_PROBABILITIES.clip(0.01, 0.99))
_RANGE_MARGIN = 0.25
"""The fraction of the training range by which a value may lie outside it: about one SD of a normal feature."""


def compute_normal_scores(values: np.ndarray, knots: np.ndarray, knot_scores: np.ndarray) -> np.ndarray:
    """Interpolate each column linearly between its knots, and hold it constant outside them.

    Args:
        values: Shape (rows, features). NaN stays NaN.
        knots: Non-decreasing along the last axis, shape (features, knots).
        knot_scores: The result of `assign_knot_scores`.
    """
    knot_rows = np.ascontiguousarray(knots.T)
    clipped = np.clip(values, knot_rows[0], knot_rows[-1])
    segments = np.zeros(values.shape, np.uint8)
    for knot_row in knot_rows[1:-1]:
        segments += clipped > knot_row
    widths = np.diff(knots)
    slopes = np.divide(np.diff(knot_scores), widths, out=np.zeros_like(widths), where=widths > 0)
    indices = segments + np.arange(0, widths.size, widths.shape[1])
    return knot_scores[:, :-1].take(indices) + (clipped - knots[:, :-1].take(indices)) * slopes.take(indices)


def assign_knot_scores(knots: np.ndarray) -> np.ndarray:
    """Return the normal score of each of `knots` (features, knots). Equal knots share the mean of their scores."""
    is_tied = knots[:, :, None] == knots[:, None, :]
    return is_tied @ _KNOT_SCORES / is_tied.sum(axis=2)


class FeatureScaler(ArraySettings):
    """The fitted preprocessing of a dense model's features. Arrays have one row per feature.

    In order: subtract `volume_slopes * log(volume)`, map to normal scores through `knots`, subtract `centres`, divide
    by `scales`, and apply ComBat.

    Attributes:
        names: The feature names.
        volume_slopes: Non-zero for volume-normalised features.
        knots: The training quantiles at `KNOT_PROBABILITIES`.
        centres: The training mean of the normal scores.
        scales: Their training SD.
        missing_fractions: The fraction of training patients without the feature.
        batches: By ComBat batch, the shifts and the scales, shape (2, features).
        imputer: Imputes standardised values. Without one, a missing value becomes the training mean.
    """

    names: tuple[str, ...] = Field(min_length=1)
    volume_slopes: FloatArray
    knots: FloatArray
    centres: FloatArray
    scales: FloatArray
    missing_fractions: FloatArray
    batches: dict[str, FloatArray] = Field(default_factory=dict)
    imputer: LowRankImputer | None = None

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        feature_count = len(self.names)
        self._require_shape((feature_count,), "volume_slopes", "centres", "scales", "missing_fractions")
        self._require_shape((feature_count, len(KNOT_PROBABILITIES)), "knots")
        if (self.scales <= 0).any() or (np.diff(self.knots) < 0).any():
            raise ValueError("scales must be positive, and each feature's knots must be non-decreasing")
        if any(parameters.shape != (2, feature_count) for parameters in self.batches.values()):
            raise ValueError(f"each of batches must have shape (2, {feature_count})")
        if self.imputer and self.imputer.loadings.shape[:-1] != (feature_count,):
            raise ValueError(f"imputer.loadings must have shape ({feature_count}, components)")
        return self

    @cached_property
    def _knot_scores(self) -> np.ndarray:
        return assign_knot_scores(self.knots)

    def standardise_values(
        self, values: np.ndarray, volumes_mm3: np.ndarray, batches: np.ndarray | None = None
    ) -> np.ndarray:
        """Convert measured values to standardised columns, without imputation.

        Args:
            values: Shape (rows, features).
            volumes_mm3: The 3D volume of each row, shape (rows,).
            batches: The ComBat batch label of each row, shape (rows,). None skips ComBat.

        Returns:
            Shape (rows, features). NaN for a non-finite value, and in a row of an unknown batch.
        """
        scores = compute_normal_scores(self._normalise_by_volume(values, volumes_mm3), self.knots, self._knot_scores)
        z = (scores - self.centres) / self.scales
        if self.batches and batches is not None:
            for batch in set(batches):
                shifts, scales = self.batches.get(batch, (np.nan, np.nan))
                z[batches == batch] = (z[batches == batch] - shifts) / scales
        return z

    def flag_out_of_range(self, values: np.ndarray, volumes_mm3: np.ndarray) -> np.ndarray:
        """Flag the `values` (rows, features) far outside the training range, or missing though never in training."""
        values, low, high = self._normalise_by_volume(values, volumes_mm3), self.knots[:, 0], self.knots[:, -1]
        margin = _RANGE_MARGIN * (high - low)
        return (values < low - margin) | (values > high + margin) | (np.isnan(values) & (self.missing_fractions == 0))

    def select_features(self, indices: np.ndarray) -> Self:
        """Return the scaler of the features at `indices`, in that order."""
        arrays = ("volume_slopes", "knots", "centres", "scales", "missing_fractions")
        return type(self)(
            names=tuple(self.names[index] for index in indices),
            batches={batch: parameters[:, indices] for batch, parameters in self.batches.items()},
            imputer=self.imputer and self.imputer.model_copy(update={"loadings": self.imputer.loadings[indices]}),
            **{name: getattr(self, name)[indices] for name in arrays},
        )

    def _normalise_by_volume(self, values: np.ndarray, volumes_mm3: np.ndarray) -> np.ndarray:
        values = np.where(np.isfinite(values), values, np.nan)
        return values - np.outer(np.log(volumes_mm3), self.volume_slopes) if self.volume_slopes.any() else values
