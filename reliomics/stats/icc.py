"""Intraclass correlation (Shrout and Fleiss 1979; McGraw and Wong 1996) from per-lesion moments.

A lesion enters an ICC only through its count, mean and sum of squares. The ICC of any subset of lesions (a fold) or
any bootstrap resample is therefore a few matrix products with a weight vector, whatever the number of outlines.

Sampled outlines are not independent readers. A draw around the given outline differs from it by that reader's error
and by a second reader's, so a one-way ICC of the draws doubles 1 - ICC. The given outline and any one draw are,
however, a pair of readers, and the ICC of exchangeable pairs is 1 - Var(draw - given) / (2 Var(given)).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_MIN_RELATIVE_VARIANCE = 1e-20
"""A variance below this fraction of the squared mean is rounding error: the feature is constant and has no ICC."""
_LESIONS_PER_BATCH = 64
_ERROR_FRACTION_RANGE = (1e-9, 100.0)
"""The limits on 1 - ICC that keep its logarithm finite."""


@dataclass(frozen=True)
class LesionMoments:
    """The sufficient statistics of a one-way ICC. Each array has shape (lesions, features).

    Attributes:
        count: Number of outlines for which the feature is finite.
        mean: Mean over those outlines, or 0 if there are none.
        sum_of_squares: Sum of squared deviations from that mean.
        given: The value of the given outline, if the other outlines were sampled around it. None for real readers.
    """

    count: np.ndarray
    mean: np.ndarray
    sum_of_squares: np.ndarray
    given: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"LesionMoments(lesions={len(self.count)}, features={self.count.shape[-1]})"

    @classmethod
    def from_lesions(cls, lesions: Iterable[ArrayLike], *, is_sampled: bool = False) -> Self:
        """Summarise one (outlines, features) array per lesion, one at a time. The outline counts may differ.

        Args:
            lesions: The feature values of each lesion.
            is_sampled: Whether row 0 of each array is the given outline, and the other rows are draws around it.
        """
        rows = []
        for lesion in lesions:
            values = np.asarray(lesion, float)
            is_finite = np.isfinite(values)
            count = is_finite.sum(0)
            mean = values.sum(0, where=is_finite) / np.maximum(count, 1)
            row = (count, mean, np.square(values - mean).sum(0, where=is_finite))
            rows.append((*row, values[0].copy()) if is_sampled else row)
        return cls(*(np.array(column, float) for column in zip(*rows, strict=True)))

    @classmethod
    def concatenate(cls, parts: Sequence["LesionMoments"]) -> Self:
        """Concatenate `parts` along the lesion axis."""
        given_parts = [part.given for part in parts if part.given is not None]
        return cls(
            np.concatenate([part.count for part in parts]),
            np.concatenate([part.mean for part in parts]),
            np.concatenate([part.sum_of_squares for part in parts]),
            np.concatenate(given_parts) if given_parts else None,
        )

    def __getitem__(self, lesions: ArrayLike | slice) -> Self:
        """Select lesions by indices, a Boolean mask or a slice."""
        rows = lesions if isinstance(lesions, slice) else np.asarray(lesions)
        given = None if self.given is None else self.given[rows]
        return type(self)(self.count[rows], self.mean[rows], self.sum_of_squares[rows], given)

    def drop_correction(self) -> Self:
        """Return moments that treat sampled outlines as independent readers, as Müller-Franzes et al. 2022 do."""
        return replace(self, given=None)

    def compute_icc(
        self, weights: np.ndarray | None = None, sites: np.ndarray | None = None, *, truncate: bool = True
    ) -> np.ndarray:
        """Compute ICC(1) of each feature between real readers: one-way random effects, single outline.

        Args:
            weights: How many times each lesion counts, shape (lesions,) or (resamples, lesions). Defaults to once.
            sites: The site of each lesion, shape (lesions,). Differences between the sites' means are removed.
            truncate: Whether the ICC of sampled outlines, whose estimate has no lower bound, is at least 0.

        Returns:
            Shape (features,) or (resamples, features). NaN for a constant feature, and for one that fewer than two
            lesions have at least two values of.
        """
        weights = np.ones(len(self.count)) if weights is None else weights
        if self.given is not None:
            return self._compute_paired_icc(self.given, weights, sites).clip(0 if truncate else -np.inf)
        anova = _OneWayAnova.from_moments(self, weights, sites)
        between = anova.between_mean_square
        with np.errstate(divide="ignore", invalid="ignore"):
            within = anova.within_sum_of_squares / (anova.lesion_count * (anova.mean_outline_count - 1))
            return (between - within) / (between + (anova.effective_outline_count - 1) * within)

    icc = compute_icc
    """The name under which docs/study-format.md documents it, for `Study.moments`."""

    def _compute_paired_icc(self, given: np.ndarray, weights: np.ndarray, sites: np.ndarray | None) -> np.ndarray:
        """Apply the module's formula. An offset that all draws share is the sampler's, and is not disagreement."""
        is_usable = np.isfinite(given) & (self.count > 1)
        indicator, draw_count = is_usable.astype(float), np.maximum(self.count - 1, 1)
        given = np.where(is_usable, given, 0)
        offset = indicator * (self.mean - given)
        mean_difference = offset * self.count / draw_count
        mean_square_difference = indicator * (self.sum_of_squares + self.count * offset**2) / draw_count
        lesion_count = weights @ indicator
        between = _BetweenLesionVariation.from_means(given, indicator, weights, sites)
        with np.errstate(divide="ignore", invalid="ignore"):
            total = estimate_denominator_variance(between.sum_of_squares, between.degrees_of_freedom)
            within = (weights @ mean_square_difference - (weights @ mean_difference) ** 2 / lesion_count) / lesion_count
            is_defined = (between.degrees_of_freedom > 0) & (total + within > between.min_variance)
            return np.where(is_defined, 1 - np.maximum(within, 0) / (2 * total), np.nan)


def compute_icc_interval(iccs: np.ndarray, patient_count: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute 95% intervals from the bootstrap standard error of log(1 - ICC), with Student's t.

    Percentile intervals of a variance ratio are too narrow below about 100 patients.

    Args:
        iccs: Shape (1 + resamples, features), with the point estimate in row 0. NaN resamples are ignored.
        patient_count: Number of patients that give an ICC: one for all features, or shape (features,).

    Returns:
        The lower and upper limits, each of shape (features,).
    """
    log_errors = np.log(np.clip(1 - iccs, *_ERROR_FRACTION_RANGE))
    standard_error = np.ma.masked_invalid(log_errors[1:]).std(axis=0, ddof=1).filled(np.nan)
    # The variance of a variance is estimated from fourth moments, so it has far fewer degrees of freedom than patients.
    half_width = special.stdtrit(np.maximum(patient_count / 4, 2), 0.975) * standard_error
    low, high = (1 - np.exp(log_errors[0] + offset) for offset in (half_width, -half_width))
    return np.minimum(np.maximum(low, -1), iccs[0]), np.maximum(high, iccs[0])


def estimate_denominator_variance(sum_of_squares: np.ndarray, degrees_of_freedom: np.ndarray) -> np.ndarray:
    """Estimate a variance so that its reciprocal is unbiased for normal data. NaN without a degree of freedom."""
    divisor = np.maximum(degrees_of_freedom - 2, 0.8 * degrees_of_freedom)  # A tiny cohort gets a partial correction.
    return sum_of_squares / np.where(degrees_of_freedom > 0, divisor, np.nan)


def list_site_rows(sites: np.ndarray | None) -> list[np.ndarray | slice]:
    """List an index of the lesions of each site, or one index of all lesions if `sites` is None."""
    return [slice(None)] if sites is None else [np.flatnonzero(sites == site) for site in np.unique(sites)]


def compute_one_way_icc(values: ArrayLike) -> np.ndarray:
    """Compute ICC(1) of each feature from `values` of shape (lesions, outlines, features)."""
    return LesionMoments.from_lesions(np.asarray(values, float)).compute_icc()


def compute_two_way_icc(
    lesions: Iterable[ArrayLike], weights: np.ndarray, sites: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the two-way, single-rater ICCs of each feature in one pass over the lesions.

    Args:
        lesions: One array of shape (raters, features) per lesion, with the raters in the same order in each. A lesion
            counts for a feature only if the value of every rater is finite.
        weights: How many times each lesion counts, shape (resamples, lesions).
        sites: The site of each lesion, shape (lesions,). Differences between the sites' means are removed.

    Returns:
        ICC(2,1), absolute agreement, and ICC(3,1), consistency, each of shape (resamples, features).
    """
    batch_moments: list[LesionMoments] = []
    rater_sums: list[np.ndarray] = []
    remaining, start = iter(lesions), 0
    while len(batch := np.array(list(islice(remaining, _LESIONS_PER_BATCH)), float)):
        batch = np.where(np.isfinite(batch).all(1, keepdims=True), batch, np.nan)
        batch_moments.append(LesionMoments.from_lesions(batch))
        deviations = np.nan_to_num(batch - batch_moments[-1].mean[:, None])
        rater_sums = rater_sums or [np.zeros((len(weights), batch.shape[2])) for _ in range(batch.shape[1])]
        for rater, rater_sum in enumerate(rater_sums):
            rater_sum += weights[:, start : start + len(batch)] @ deviations[:, rater]
        start += len(batch)

    anova = _OneWayAnova.from_moments(LesionMoments.concatenate(batch_moments), weights, sites)
    lesion_count, rater_count = anova.lesion_count, len(rater_sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        rater_sum_of_squares = sum(np.square(rater_sum) for rater_sum in rater_sums) / lesion_count
        error_sum_of_squares = np.maximum(anova.within_sum_of_squares - rater_sum_of_squares, 0)
        rater_mean_square = rater_sum_of_squares / (rater_count - 1)
        error_mean_square = error_sum_of_squares / ((lesion_count - 1) * (rater_count - 1))
        numerator = anova.between_mean_square - error_mean_square
        denominator = anova.between_mean_square + (rater_count - 1) * error_mean_square
        rater_effect = rater_count * (rater_mean_square - error_mean_square) / lesion_count
        return numerator / (denominator + rater_effect), numerator / denominator


@dataclass(frozen=True)
class _BetweenLesionVariation:
    """The variation of lesions around their site's mean. Each array has shape ([resamples,] features)."""

    sum_of_squares: np.ndarray
    degrees_of_freedom: np.ndarray
    effective_count: np.ndarray
    """The multiple of the between-lesion variance that the expected mean square contains."""
    min_variance: np.ndarray
    """The variance below which a feature is constant, shape (features,)."""

    @classmethod
    def from_means(cls, means: np.ndarray, counts: np.ndarray, weights: np.ndarray, sites: np.ndarray | None) -> Self:
        grand_mean = (counts * means).sum(0) / np.maximum(counts.sum(0), 1)
        deviations = means - grand_mean  # Centring avoids catastrophic cancellation.
        sums = np.zeros((3, *weights.shape[:-1], means.shape[1]))
        for rows in list_site_rows(sites):
            weight, count, deviation = weights[..., rows], counts[rows], deviations[rows]
            total_count = weight @ count
            divisor = np.maximum(total_count, np.finfo(float).tiny)
            sums[0] += weight @ (count * deviation**2) - (weight @ (count * deviation)) ** 2 / divisor
            sums[1] += weight @ (count > 0).astype(float) - (total_count > 0)
            sums[2] += total_count - weight @ count**2 / divisor
        effective_count = sums[2] / np.where(sums[1] > 0, sums[1], np.nan)
        return cls(np.maximum(sums[0], 0), sums[1], effective_count, _MIN_RELATIVE_VARIANCE * grand_mean**2)


@dataclass(frozen=True)
class _OneWayAnova:
    """A weighted analysis of variance with lesions as groups. Each array has shape ([resamples,] features)."""

    lesion_count: np.ndarray
    mean_outline_count: np.ndarray
    effective_outline_count: np.ndarray
    """The k of the ICC formulas in an unbalanced design (Donner and Koval's n0)."""
    between_mean_square: np.ndarray
    """NaN where the ICC is undefined."""
    within_sum_of_squares: np.ndarray

    @classmethod
    def from_moments(cls, moments: LesionMoments, weights: np.ndarray, sites: np.ndarray | None) -> Self:
        count = np.where(moments.count > 1, moments.count, 0)  # A single outline has no within-lesion variance.
        between = _BetweenLesionVariation.from_means(moments.mean, count, weights, sites)
        lesion_count = weights @ (count > 0).astype(float)
        outline_count = weights @ count
        within = weights @ moments.sum_of_squares
        with np.errstate(divide="ignore", invalid="ignore"):
            is_variable = between.sum_of_squares + within > outline_count * between.min_variance
            is_defined = (between.degrees_of_freedom > 0) & is_variable
            return cls(
                lesion_count=lesion_count,
                mean_outline_count=outline_count / lesion_count,
                effective_outline_count=between.effective_count,
                between_mean_square=np.where(is_defined, between.sum_of_squares / between.degrees_of_freedom, np.nan),
                within_sum_of_squares=within,
            )
