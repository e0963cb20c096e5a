"""Detection of features that are reliable only because they depend on lesion size (Welch et al. 2019)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from reliomics.stats.icc import estimate_denominator_variance, list_site_rows
from reliomics.stats.splines import build_spline_basis, select_knots

MIN_LESIONS_FOR_SIZE_ADJUSTMENT = 15
"""With fewer lesions, the regression on size overfits."""
_SPLINE_DEGREES_OF_FREEDOM = 3
_SIZE_POWERS = np.array([1 / 3, 1 / 2, 2 / 3, 1, 2])
"""Diameters, areas and sums grow as these powers of size. A spline alone leaves them an approximation error that is the
same for every reader, and would therefore have a high ICC."""
_MIN_POWER_F_STATISTIC = 12.0
"""A feature's regression gets its best power only above this F statistic, since each further column adds variance."""
_MIN_COMPONENT_F_STATISTIC = 9.0
_MIN_EIGENVALUE = 1e-11
_MIN_RESIDUAL_FRACTION = 1e-7
"""A feature with a smaller fraction of unexplained variance is treated as an exact function of size."""


def compute_volume_correlation(features: pd.DataFrame, volumes_mm3: np.ndarray) -> np.ndarray:
    """Compute Spearman's rank correlation of each feature with volume.

    Args:
        features: Shape (lesions, features). Non-finite values are omitted, feature by feature.
        volumes_mm3: Shape (lesions,).

    Returns:
        Shape (features,).
    """
    values = features.where(np.isfinite(features))
    volumes = pd.DataFrame(np.where(values.notna(), volumes_mm3[:, None], np.nan), values.index, values.columns)
    x, y = (ranks - ranks.mean() for ranks in (values.rank(), volumes.rank()))
    return ((x * y).sum() / np.sqrt((x**2).sum() * (y**2).sum())).to_numpy()


def compute_size_adjusted_icc(
    lesions: Iterable[tuple[np.ndarray, np.ndarray]],
    given_sizes: np.ndarray,
    weights: np.ndarray,
    sites: np.ndarray | None = None,
    *,
    is_sampled: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the ICC of each feature's residual from a natural spline in log size, refitted in every resample.

    The regression is fitted across lesions. Each outline is then adjusted for its own size, so a reader who draws
    larger outlines does not lower the ICC. A lesion counts for a feature only if every outline's value is finite.

    Args:
        lesions: For each lesion, the area or volume of each outline, shape (outlines,), and the feature values, shape
            (outlines, features), with the given outline first. Iterated once.
        given_sizes: The size of each lesion's given outline, shape (lesions,).
        weights: How many times each lesion counts, shape (1 + resamples, lesions), with ones in row 0.
        sites: The site of each lesion, shape (lesions,). Each site has its own intercept.
        is_sampled: Whether the other outlines are draws around the given one. See `reliomics.stats.icc`.

    Returns:
        The ICCs, shape (1 + resamples, features), and the fraction of each feature's variance across lesions that size
        explains, shape (features,). The ICC is 0 for a function of size, and NaN for a feature of too few lesions.
        Other estimates may be negative.
    """
    knots = select_knots(np.log(given_sizes), _SPLINE_DEGREES_OF_FREEDOM)
    summaries = []
    for sizes, values in lesions:
        powers = (sizes[:, None] / given_sizes.max()) ** _SIZE_POWERS
        basis = np.column_stack([build_spline_basis(np.log(sizes), knots), powers])
        summaries.append(_summarise_lesion(basis, values, is_sampled))
    summary = _RegressionSummary(*map(np.array, zip(*summaries, strict=True)))
    spline_columns, power_columns = np.split(np.arange(summary.x.shape[1]), [-len(_SIZE_POWERS)])
    bases = [spline_columns, *(np.append(spline_columns, column) for column in power_columns)]

    iccs, size_r2 = np.full((len(weights), summary.y.shape[1]), np.nan), np.full(summary.y.shape[1], np.nan)
    # Features that are missing in the same lesions share one design matrix.
    patterns, pattern_indices = np.unique(np.isfinite(summary.y), axis=1, return_inverse=True)
    for pattern_index, is_measured in enumerate(patterns.T):
        rows, features = np.flatnonzero(is_measured), np.flatnonzero(pattern_indices.ravel() == pattern_index)
        if len(rows) < MIN_LESIONS_FOR_SIZE_ADJUSTMENT:
            continue
        row_weights, row_sites = weights[:, rows], None if sites is None else sites[rows]
        fits = [
            _SizeRegression.from_summary(summary.select(rows, basis, features), row_weights[:1], row_sites)
            for basis in bases
        ]
        losses = np.array([fit.loss[0] for fit in fits])
        is_power_needed = losses[0] > losses.min(0) * (1 + _MIN_POWER_F_STATISTIC / (len(rows) - len(bases[1]) - 1))
        basis_indices = np.where(is_power_needed, losses.argmin(0), 0)
        for basis_index in np.unique(basis_indices):
            selected = features[basis_indices == basis_index]
            part = summary.select(rows, bases[basis_index], selected)
            fit = _SizeRegression.from_summary(part, row_weights, row_sites)
            iccs[:, selected], size_r2[selected] = fit.icc, 1 - fit.residual_fraction[0]
    return np.where(1 - size_r2 < _MIN_RESIDUAL_FRACTION, 0, iccs), size_r2


@dataclass(frozen=True)
class _RegressionSummary:
    """The sufficient statistics of the basis columns (x) and the features (y). Axis 0 of each array is the lesion.

    `x` and `y` are the mean over the readers, or the given outline's value if the others are sampled. The `within`
    arrays hold sums of products of one reader's errors, with `within_count` degrees of freedom.
    """

    x: np.ndarray
    y: np.ndarray
    x_offset: np.ndarray
    y_offset: np.ndarray
    within_xx: np.ndarray
    within_xy: np.ndarray
    within_yy: np.ndarray
    within_count: np.ndarray
    outline_count: np.ndarray
    reader_count: np.ndarray
    """The number of real readers behind `x` and `y`."""

    def select(self, rows: np.ndarray, columns: np.ndarray, features: np.ndarray) -> Self:
        x_index, y_index = np.ix_(rows, columns), np.ix_(rows, features)
        return type(self)(
            x=self.x[x_index],
            y=self.y[y_index],
            x_offset=self.x_offset[x_index],
            y_offset=self.y_offset[y_index],
            within_xx=self.within_xx[np.ix_(rows, columns, columns)],
            within_xy=self.within_xy[np.ix_(rows, columns, features)],
            within_yy=self.within_yy[y_index],
            within_count=self.within_count[rows],
            outline_count=self.outline_count[rows],
            reader_count=self.reader_count[rows],
        )


def _summarise_lesion(x: np.ndarray, y: np.ndarray, is_sampled: bool) -> tuple[np.ndarray | int, ...]:
    """Compute one lesion's fields of `_RegressionSummary` from its outlines' basis columns and features."""
    is_complete = np.isfinite(y).all(0) & (len(y) > 1)
    columns = np.column_stack([x, np.where(is_complete, y, np.nan)])
    if is_sampled:
        centre, within_count, reader_count = columns[0].copy(), 1, 1
        draw_count = max(len(columns) - 1, 1)
        errors = (columns[1:] - centre) / np.sqrt(2 * draw_count)
        offset = errors.sum(0) / np.sqrt(draw_count)
    else:
        centre, within_count, reader_count = columns.mean(0), len(columns) - 1, len(columns)
        errors, offset = columns - centre, np.zeros(columns.shape[1])
    x_errors, y_errors = np.hsplit(errors, [x.shape[1]])
    return (
        *np.split(centre, [x.shape[1]]),
        *np.split(offset, [x.shape[1]]),
        x_errors.T @ x_errors,
        x_errors.T @ y_errors,
        np.square(y_errors).sum(0),
        within_count,
        len(columns),
        reader_count,
    )


@dataclass(frozen=True)
class _BetweenLesionFit:
    """The least-squares fit of the features across lesions. Axis 0 of each array is the resample."""

    coefficients: np.ndarray
    whitening: np.ndarray
    residual_variance: np.ndarray
    residual_fraction: np.ndarray

    @classmethod
    def from_summary(cls, summary: _RegressionSummary, weights: np.ndarray, sites: np.ndarray | None) -> Self:
        xx, xy, yy, degrees_of_freedom = 0, 0, 0, weights.sum(1)
        for rows in list_site_rows(sites):
            weight, x, y = weights[:, rows], summary.x[rows], summary.y[rows]
            x, y, count = x - x.mean(0), y - y.mean(0), weight.sum(1)
            divisor = np.maximum(count, 1)[:, None]
            centred_x = x - (weight @ x / divisor)[:, None]
            weighted_x = (weight[..., None] * centred_x).mT
            xx = xx + weighted_x @ centred_x
            xy = xy + np.tensordot(weighted_x, y, 1)
            yy = yy + weight @ y**2 - (weight @ y) ** 2 / divisor
            degrees_of_freedom = degrees_of_freedom - (count > 0)
        whitening = _compute_whitening(np.asarray(xx))
        projections = whitening.mT @ xy
        residual = np.maximum(yy - np.square(projections).sum(1), 0)
        degrees_of_freedom = degrees_of_freedom - whitening.any(axis=1).sum(1)
        return cls(
            coefficients=whitening @ projections,
            whitening=whitening,
            residual_variance=estimate_denominator_variance(residual, degrees_of_freedom[:, None]),
            residual_fraction=residual / np.maximum(yy, np.finfo(float).tiny),
        )


@dataclass(frozen=True)
class _SizeRegression:
    """The residuals of one basis. Each array has shape (resamples, features)."""

    icc: np.ndarray
    residual_fraction: np.ndarray
    loss: np.ndarray
    """The product of the residual variances between and within lesions, by which bases are compared."""

    @classmethod
    def from_summary(cls, summary: _RegressionSummary, weights: np.ndarray, sites: np.ndarray | None) -> Self:
        fit = _BetweenLesionFit.from_summary(summary, weights, sites)
        pooling = weights / np.maximum(weights @ summary.within_count, 1)[:, None]
        x_offset, y_offset = pooling @ summary.x_offset, pooling @ summary.y_offset
        xx = np.tensordot(pooling, summary.within_xx, 1) - x_offset[:, :, None] * x_offset[:, None]
        xy = np.tensordot(pooling, summary.within_xy, 1) - x_offset[:, :, None] * y_offset[:, None]
        yy = pooling @ summary.within_yy - y_offset**2
        gradient = xx @ fit.coefficients - xy
        within = yy + (fit.coefficients * (gradient - xy)).sum(1)

        # The coefficients' sampling error, times each outline's change in size, would count as the readers' error. So
        # the variance that other coefficients could remove is split into independent components, and a component
        # counts only if it clearly exceeds what sampling error gives.
        leverages, directions = np.linalg.eigh(fit.whitening.mT @ xx @ fit.whitening)
        leverages = np.where(leverages > _MIN_EIGENVALUE, leverages, 0)[..., None]
        components = ((fit.whitening @ directions).mT @ gradient) ** 2 / np.where(leverages > 0, leverages, np.inf)
        min_within = np.maximum(within - components.sum(1), 0)
        component_count = (leverages > 0).sum(1)
        free_count = np.maximum((weights @ (summary.outline_count - 1))[:, None] - component_count, 1)
        noise = leverages * fit.residual_variance[:, None] + (min_within / free_count)[:, None]
        excess = np.sum(components - noise, axis=1, where=components > _MIN_COMPONENT_F_STATISTIC * noise)
        within = min_within * (1 + component_count / free_count) + excess

        error_fraction = (weights @ (1 / summary.reader_count) / np.maximum(weights.sum(1), 1))[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            icc = 1 - within / (fit.residual_variance + (1 - error_fraction) * within)
        loss = fit.residual_fraction * (min_within + _MIN_RESIDUAL_FRACTION * fit.residual_variance)
        return cls(icc, fit.residual_fraction, loss)


def _compute_whitening(matrices: np.ndarray) -> np.ndarray:
    """Return W, with W W' the pseudo-inverse of each of `matrices`, shape (resamples, columns, columns)."""
    norms = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
    scales = 1 / np.where(norms > _MIN_EIGENVALUE, norms, np.inf)
    eigenvalues, eigenvectors = np.linalg.eigh(matrices * scales[:, :, None] * scales[:, None])
    roots = np.sqrt(np.where(eigenvalues > _MIN_EIGENVALUE, eigenvalues, np.inf))
    return scales[:, :, None] * eigenvectors / roots[:, None]
