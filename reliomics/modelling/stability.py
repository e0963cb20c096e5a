"""The ICC of features as they enter a model (log-transformed or volume-normalised), in any subset of patients."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reliomics.cohort.study import OutlineRows
from reliomics.stats.icc import LesionMoments


@dataclass(frozen=True)
class StabilityMoments:
    """Per-lesion moments over one source of variation, such as sampled outlines or grid shifts."""

    moments: LesionMoments
    """Its columns are the features, then their logs, then log volume."""
    volume_cross_products: np.ndarray
    """The sum of products of each column's deviations with those of log volume, shape (lesions, columns)."""
    sites: np.ndarray | None = None
    """The site of each lesion, within which ICCs are computed."""

    @classmethod
    def from_outlines(cls, lesion: OutlineRows, *, is_sampled: bool = False) -> "StabilityMoments":
        """Compute the moments of one lesion over its rows. `is_sampled` is that of `LesionMoments.from_lesions`."""
        logs = np.log(np.where(lesion.values > 0, lesion.values, np.nan))
        columns = np.column_stack([lesion.values, logs, np.log(lesion.volumes_mm3)])
        moments = LesionMoments.from_lesions([columns], is_sampled=is_sampled)
        deviations = np.where(np.isfinite(columns), columns - moments.mean, 0)
        return cls(moments, deviations[None, :, -1] @ deviations)

    @classmethod
    def concatenate(cls, lesions: Iterable["StabilityMoments"], sites: np.ndarray | None = None) -> "StabilityMoments":
        """Stack the moments of several lesions, in order. `sites` holds the site of each."""
        parts = list(lesions)
        return cls(
            LesionMoments.concatenate([part.moments for part in parts]),
            np.vstack([part.volume_cross_products for part in parts]),
            sites,
        )

    def to_paper_form(self) -> "StabilityMoments":
        """Return moments whose ICC is that of Müller-Franzes et al. 2022: sites pooled, and draws taken as readers."""
        return StabilityMoments(self.moments.drop_correction(), self.volume_cross_products)

    def compute_icc(
        self, rows: np.ndarray, feature_indices: np.ndarray, is_logged: np.ndarray, volume_slopes: np.ndarray
    ) -> np.ndarray:
        """Compute the one-way ICC of `transform(feature) - slope * log(volume)`, without reading the outlines again.

        Args:
            rows: Indices of the lesions to use.
            feature_indices: Shape (features,).
            is_logged: Whether each feature's transform is the log, shape (features,).
            volume_slopes: Shape (features,).

        Returns:
            Shape (features,).
        """
        moments = self.moments
        flat_indices = rows[:, None] * moments.mean.shape[1] + (
            feature_indices + is_logged * (moments.mean.shape[1] // 2)
        )
        mean, sum_of_squares = moments.mean.take(flat_indices), moments.sum_of_squares.take(flat_indices)
        given = None if moments.given is None else moments.given.take(flat_indices)
        if volume_slopes.any():
            if moments.given is not None:
                given = given - volume_slopes * moments.given[rows, -1:]
            mean = mean - volume_slopes * moments.mean[rows, -1:]
            sum_of_squares = np.maximum(
                sum_of_squares
                - 2 * volume_slopes * self.volume_cross_products.take(flat_indices)
                + volume_slopes**2 * moments.sum_of_squares[rows, -1:],
                0,
            )
        sites = None if self.sites is None else self.sites[rows]
        return LesionMoments(moments.count.take(flat_indices), mean, sum_of_squares, given).compute_icc(sites=sites)
