"""Imputation against the conditional mean of a known Gaussian."""

import numpy as np

from reliomics.modelling.imputation import fit_imputer


def test_missing_block_is_imputed_nearly_as_well_as_by_the_true_covariance():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(60, 4)) / 2
    covariance = loadings @ loadings.T + 0.2 * np.eye(60)
    training, test = np.split(rng.multivariate_normal(np.zeros(60), covariance, 400), 2)
    training[:80, :20] = np.nan
    imputed = fit_imputer(training).fill_missing(np.where(np.arange(60) < 20, np.nan, test))
    best = test[:, 20:] @ np.linalg.solve(covariance[20:, 20:], covariance[20:, :20])
    error, best_error, mean_error = (np.mean((test[:, :20] - guess) ** 2) for guess in (imputed[:, :20], best, 0))
    np.testing.assert_array_equal(imputed[:, 20:], test[:, 20:])
    assert error < 1.5 * best_error < 0.4 * mean_error


def test_complete_columns_need_no_imputer():
    assert fit_imputer(np.eye(3)) is None
