import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sksurv.datasets import load_whas500
from sksurv.linear_model import CoxPHSurvivalAnalysis

from reliomics.stats import cox
from reliomics.stats.survival import SurvivalOutcome


@pytest.fixture(scope="module")
def whas():
    x, y = load_whas500()
    x = x[["age", "bmi", "hr", "diasbp", "los"]].to_numpy(float)
    return (x - x.mean(0)) / x.std(0), SurvivalOutcome.from_arrays(y["lenfol"], y["fstat"])


@pytest.mark.parametrize("penalty", [0.0, 30.0, np.array([0, 0, 10, 100, 1000.0])])
def test_coefficients_match_scikit_survival(whas, penalty):
    x, outcome = whas
    expected = CoxPHSurvivalAnalysis(alpha=penalty, ties="efron", tol=1e-13).fit(x, outcome.records).coef_
    np.testing.assert_allclose(cox.fit_coefficients(x, outcome, penalty), expected, atol=1e-6)


def test_candidate_fits_match_separate_fits(whas):
    x, outcome = whas
    fits = cox.fit_candidates(x[:, :2], x[:, 2:], outcome)
    scores, likelihood_ratios = fits.predict_scores(x[:, :2], x[:, 2:]), fits.likelihood_ratios
    base_likelihood = cox.compute_log_likelihood(x[:, :2] @ cox.fit_coefficients(x[:, :2], outcome), outcome)
    for index in range(3):
        columns = x[:, [0, 1, 2 + index]]
        expected = CoxPHSurvivalAnalysis(ties="efron", tol=1e-13).fit(columns, outcome.records).predict(columns)
        np.testing.assert_allclose(scores[index], expected, atol=1e-5)
        assert likelihood_ratios[index] == pytest.approx(
            2 * (cox.compute_log_likelihood(expected, outcome) - base_likelihood), abs=1e-6
        )


@pytest.mark.filterwarnings("ignore:Starting with pandas")
@pytest.mark.parametrize("time_step_days", [1, 365])
def test_stratified_fit_and_covariance_match_lifelines(whas, time_step_days):
    x, outcome, strata = whas[0][:, :2], whas[1], np.arange(500) % 3
    outcome = SurvivalOutcome(np.ceil(outcome.time_days / time_step_days), outcome.event, strata)
    table = pd.DataFrame(
        {"a": x[:, 0], "b": x[:, 1], "time": outcome.time_days, "event": outcome.event, "site": strata}
    )
    expected = CoxPHFitter().fit(table, "time", "event", strata="site")
    coefficients = cox.fit_coefficients(x, outcome)
    np.testing.assert_allclose(coefficients, expected.params_, atol=1e-4)
    np.testing.assert_allclose(cox.compute_covariance(x, outcome, coefficients), expected.variance_matrix_, rtol=1e-3)
    assert cox.compute_log_likelihood(x @ coefficients, outcome) == pytest.approx(expected.log_likelihood_)


def test_monotone_likelihood_gives_finite_coefficient():
    outcome = SurvivalOutcome.from_arrays(np.arange(1.0, 31), np.ones(30))
    fits = cox.fit_candidates(np.empty((30, 0)), np.linspace(2, -2, 30)[:, None], outcome)
    assert np.isfinite(fits.likelihood_ratios).all()
    assert 10 < fits.coefficients[0, 0] < np.inf
