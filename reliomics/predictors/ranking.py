"""The interval of a patient's percentile, from ranking the reference patients again under draws of the model.

An error in the coefficients moves the reference patients' scores together with the new patient's, so it changes a rank
much less than a score. The interval is conditional on the direction of the score: whether a high score is shown to
mean a high risk at all is a property of the model, which `Signature.caveats` states.
"""

from typing import Self

import numpy as np
from pydantic import model_validator

from reliomics.core.settings import Settings

_DRAW_COUNT = 200
_PERCENTILES = (0, 1, 2, 5, 10, 15, 20, 30, 40, 50, 60, 70, 80, 85, 90, 95, 98, 99, 100)
_DECIMALS = 5


class RankingDraws(Settings):
    """Draws of a linear model, each with its distribution of scores in the reference cohort. It has no patient's data.

    Attributes:
        percentiles: The percentiles at which `risk_quantiles` are given.
        coefficients: Shape (draws, terms).
        residuals: A draw of one patient's model error outside the coefficients, shape (draws,).
        risk_quantiles: Shape (draws, percentiles).
    """

    percentiles: tuple[float, ...]
    coefficients: tuple[tuple[float, ...], ...]
    residuals: tuple[float, ...]
    risk_quantiles: tuple[tuple[float, ...], ...]

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        shape = (len(self.coefficients), len(self.percentiles))
        if len(self.residuals) != shape[0] or [len(row) for row in self.risk_quantiles] != [shape[1]] * shape[0]:
            raise ValueError(f"risk_quantiles must have shape {shape}, and residuals length {shape[0]}")
        return self

    @classmethod
    def from_model(
        cls, coefficients: np.ndarray, covariance: np.ndarray, reference_z: np.ndarray, residual_sd: float = 0.0
    ) -> Self:
        """Draw coefficients from their normal approximation, with a fixed seed, and score the reference patients.

        Args:
            coefficients: Shape (terms,).
            covariance: Their covariance, shape (terms, terms).
            reference_z: The standardised terms of the reference patients, shape (patients, terms).
            residual_sd: The SD of the model's error outside the coefficients, independent between patients.
        """
        rng = np.random.default_rng(0)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T
        errors = rng.normal(size=(_DRAW_COUNT // 2, len(coefficients) + 1))
        errors = np.vstack([errors, -errors]) / np.sqrt(np.mean(errors**2, axis=0))
        draws = coefficients + errors[:, 1:] @ root
        scores = reference_z @ coefficients
        is_reversed = draws @ reference_z.T @ (scores - scores.mean()) < 0
        draws[is_reversed] *= -1
        draw_scores = draws @ reference_z.T + residual_sd * rng.normal(size=(_DRAW_COUNT, len(reference_z)))
        return cls(
            percentiles=_PERCENTILES,
            coefficients=draws.round(_DECIMALS).tolist(),
            residuals=(residual_sd * errors[:, 0]).round(_DECIMALS).tolist(),
            risk_quantiles=np.percentile(draw_scores, _PERCENTILES, axis=1).T.round(_DECIMALS).tolist(),
        )

    def compute_percentiles(self, z: np.ndarray) -> np.ndarray:
        """Rank each row of `z` (outlines, terms) under each draw. The result has shape (draws, outlines)."""
        scores = np.array(self.coefficients) @ z.T + np.array(self.residuals)[:, None]
        draws = zip(scores, self.risk_quantiles, strict=True)
        return np.array([np.interp(draw_scores, quantiles, self.percentiles) for draw_scores, quantiles in draws])
