"""Fitting of the imputer of standardised columns, on the training rows of one fold and without the outcome."""

import numpy as np

from reliomics.predictors.imputation import LowRankImputer, impute_columns
from reliomics.stats.components import compute_principal_axes

_MAX_COMPONENT_COUNT = 20
_ROWS_PER_COMPONENT = 5
_MIN_NOISE_VARIANCE = 0.02
_ITERATIONS_PER_MISSING_FRACTION = 12
"""Expectation-maximisation converges more slowly as more of a column is missing."""


def fit_imputer(z: np.ndarray) -> LowRankImputer | None:
    """Fit probabilistic PCA to `z` (rows, columns), whose columns have mean 0, by alternating with imputation.

    Returns:
        The imputer, or None if `z` has no NaN or only one column.
    """
    row_count, column_count = z.shape
    if column_count < 2 or not (missing_fraction := np.isnan(z).mean(axis=0).max()):
        return None
    component_count = min(_MAX_COMPONENT_COUNT, column_count - 1, max(row_count // _ROWS_PER_COMPONENT, 1))
    imputer = None
    for _ in range(1 + int(_ITERATIONS_PER_MISSING_FRACTION * missing_fraction)):
        filled = impute_columns(z, imputer)
        axes = compute_principal_axes(filled, component_count)
        variances = np.mean((filled @ axes) ** 2, axis=0)
        unexplained_variance = (np.sum(filled**2) / row_count - variances.sum()) / (column_count - len(variances))
        noise_variance = max(unexplained_variance, _MIN_NOISE_VARIANCE)
        loadings = axes * np.sqrt(np.maximum(variances - noise_variance, 0))
        imputer = LowRankImputer(loadings=loadings, noise_variance=noise_variance)
    return imputer
