"""The terms of a linear model, and the conversion of measured values to its standardised columns."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from reliomics.core.settings import Settings

VOLUME_TERM = "volume_mm3"
"""The name of the term for the lesion's 3D volume."""
SCORE_TERM = "radiomic score"
"""The name of the term for a `FeatureScore`."""
MAX_EXTRAPOLATION_SD = 1.0
"""How many training SDs a value may lie outside the training range and still be in range."""


class Term(Settings):
    """One column of a linear model: (transform(value) - volume_slope * log(volume) - centre) / scale.

    Attributes:
        name: A feature name, `VOLUME_TERM`, `SCORE_TERM`, or the column name of a clinical covariate.
        kind: Which of the four it is.
        level: For a categorical covariate, the category that is coded as 1. All others are coded as 0.
        transform: Applied to the measured value first.
        volume_slope: Non-zero for a volume-normalised feature. After a log transform, it amounts to dividing the
            feature by volume to this power.
        centre: The training mean.
        scale: The training SD.
        coefficient: The log hazard ratio per training SD.
        training_range: The minimum and maximum in training, in the measured units.
        batches: By ComBat batch, (shift, scale): the standardised value z becomes (z - shift) / scale.
    """

    name: str
    kind: Literal["feature", "volume", "score", "covariate"] = "feature"
    level: str | None = None
    transform: Literal["none", "log"] = "none"
    volume_slope: float = 0.0
    centre: float
    scale: float = Field(gt=0)
    coefficient: float
    training_range: tuple[float, float]
    batches: dict[str, tuple[float, float]] = Field(default_factory=dict)

    @property
    def label(self) -> str:
        """The display name in reports."""
        name = "3D volume" if self.kind == "volume" else self.name
        name = name if self.level is None else f"{name} = {self.level}"
        name = f"log {name}" if self.transform == "log" else name
        return f"{name}, volume-normalised" if self.volume_slope else name

    def apply_transform(self, values: np.ndarray) -> np.ndarray:
        """Apply `transform` to measured values. The result is NaN outside its domain."""
        return np.log(np.where(values > 0, values, np.nan)) if self.transform == "log" else values


def standardise_terms(
    terms: Sequence[Term], values: np.ndarray, volumes_mm3: np.ndarray, batches: np.ndarray | None = None
) -> np.ndarray:
    """Convert measured values to the model's standardised columns.

    Args:
        terms: The model's terms.
        values: Measured values, shape (rows, terms).
        volumes_mm3: The 3D volume of each row, shape (rows,).
        batches: The ComBat batch label of each row, shape (rows,). None skips ComBat.

    Returns:
        Shape (rows, terms). NaN for an undefined value, and for a harmonised term in an unknown batch.
    """
    z = np.empty_like(values)
    for index, term in enumerate(terms):
        normalised = term.apply_transform(values[:, index])
        if term.volume_slope:
            normalised = normalised - term.volume_slope * np.log(volumes_mm3)
        z[:, index] = (normalised - term.centre) / term.scale
        if term.batches and batches is not None:
            shift, scale = np.array([term.batches.get(batch, (np.nan, np.nan)) for batch in batches]).T
            z[:, index] = (z[:, index] - shift) / scale
    return z


def flag_out_of_range(terms: Sequence[Term], values: np.ndarray) -> np.ndarray:
    """Flag measured values that are undefined, or more than `MAX_EXTRAPOLATION_SD` outside the training range.

    Args:
        terms: The model's terms.
        values: Measured values, shape (rows, terms).

    Returns:
        A Boolean array of shape (rows, terms).
    """
    is_out_of_range = np.empty(values.shape, bool)
    for index, term in enumerate(terms):
        low, high = term.apply_transform(np.array(term.training_range))
        column, margin = term.apply_transform(values[:, index]), MAX_EXTRAPOLATION_SD * term.scale
        is_out_of_range[:, index] = ~((column >= low - margin) & (column <= high + margin))
    return is_out_of_range
