"""Agreement between two measurements of the same lesions.

Every function takes two arrays of shape (lesions, features). A lesion counts for a feature only if both of its values
are finite. A feature that is constant up to rounding error gives NaN.
"""

import numpy as np

from reliomics.stats.icc import LesionMoments, list_site_rows


def compute_ccc(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, sites: np.ndarray | None = None
) -> np.ndarray:
    """Compute the concordance correlation coefficient (Lin 1989) of each feature.

    Args:
        x: The first measurement.
        y: The second measurement.
        weights: How many times each lesion counts, shape (lesions,) or (resamples, lesions). Defaults to once.
        sites: The site of each lesion, shape (lesions,). Differences between the sites' means are removed.

    Returns:
        Shape (features,) or (resamples, features).
    """
    pairs = np.ma.stack(_mask_incomplete_pairs(x, y)).astype(float)
    for rows in list_site_rows(sites):
        pairs[:, rows] -= pairs[:, rows].mean(axis=(0, 1))
    weights = np.ones(len(x)) if weights is None else weights
    (first, second), pair_count = np.ma.filled(pairs, 0), weights @ ~np.ma.getmaskarray(pairs)[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        chance_sum = weights @ (first**2 + second**2) - 2 * (weights @ first) * (weights @ second) / pair_count
        return _mask_constant_features(1 - weights @ (first - second) ** 2 / chance_sum, x, y)


def compute_dynamic_range(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Compute 1 - mean(|x - y|) / (max - min) for each feature, where the range spans both measurements."""
    first, second = _mask_incomplete_pairs(x, y)
    return _mask_constant_features(1 - abs(first - second).mean(0) / np.ma.concatenate([first, second]).ptp(0), x, y)


def compute_paired_icc(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, sites: np.ndarray | None = None
) -> np.ndarray:
    """Compute ICC(1) of each feature, with the two measurements as its raters. See `compute_ccc` for the arguments."""
    return LesionMoments.from_lesions(np.stack([x, y], axis=1)).compute_icc(weights, sites)


def _mask_incomplete_pairs(x: np.ndarray, y: np.ndarray) -> tuple[np.ma.MaskedArray, np.ma.MaskedArray]:
    missing = ~(np.isfinite(x) & np.isfinite(y))
    return np.ma.array(np.where(missing, 0, x), mask=missing), np.ma.array(np.where(missing, 0, y), mask=missing)


def _mask_constant_features(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Replace with NaN the agreement of features that have no ICC: a constant agrees with itself trivially."""
    return np.where(np.isnan(compute_paired_icc(x, y)), np.nan, np.ma.filled(values, np.nan))
