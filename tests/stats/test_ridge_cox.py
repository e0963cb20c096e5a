"""The wide ridge Cox solver against scikit-survival, the narrow solver and numerical integration."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from sksurv.linear_model import CoxPHSurvivalAnalysis

from reliomics.stats import cox
from reliomics.stats.ridge_cox import fit_ridge_cox
from reliomics.stats.survival import SurvivalOutcome
from tests.support.survival_data import simulate_cohort


def test_coefficients_match_scikit_survival_with_many_ties():
    rng = np.random.default_rng(0)
    z, outcome = simulate_cohort(rng, 80)
    x = np.column_stack([z, rng.normal(size=(80, 30))])
    outcome = SurvivalOutcome.from_arrays(np.ceil(outcome.time_years), outcome.event)
    expected = CoxPHSurvivalAnalysis(alpha=20, ties="efron").fit(x, outcome.records).coef_
    np.testing.assert_allclose(fit_ridge_cox(x, outcome, np.full(32, 20.0)).coefficients, expected, atol=2e-3)


def test_stratified_posterior_matches_the_narrow_solver():
    rng = np.random.default_rng(1)
    z, outcome = simulate_cohort(rng)
    outcome, penalty = outcome.stratify_by(rng.integers(3, size=200)), np.array([1.0, 50.0])
    fit, expected = (
        fit_ridge_cox(z, outcome, penalty, start=np.array([9.0, -9.0])),
        cox.fit_coefficients(z, outcome, penalty),
    )
    np.testing.assert_allclose(fit.coefficients, expected, atol=2e-3)
    covariance = np.cov(fit.draw_coefficients(40_000, rng))
    np.testing.assert_allclose(covariance, cox.compute_covariance(z, outcome, expected, penalty), atol=4e-4)
    np.testing.assert_allclose(np.bincount(outcome.strata, fit.residuals), 0, atol=1e-9)


def test_evidence_matches_numerical_integration():
    z, outcome = simulate_cohort(np.random.default_rng(2))
    grid = np.linspace(-1, 2, 301)
    integrand = [cox.compute_log_likelihood(z[:, 0] * value, outcome) for value in grid] + norm.logpdf(grid, scale=0.5)
    expected = logsumexp(integrand) + np.log(grid[1] - grid[0])
    assert fit_ridge_cox(z[:, :1], outcome, np.array([4.0])).log_evidence == pytest.approx(expected, abs=0.03)
