import numpy as np
import pytest
from lifelines.utils import survival_table_from_events
from scipy.stats import binomtest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from reliomics.modelling.survival.curves import RiskTable, estimate_baseline_hazard, estimate_kaplan_meier
from reliomics.predictors.risk import predict_survival_curve
from reliomics.stats import cox
from reliomics.stats.survival import DAYS_PER_YEAR, SurvivalOutcome
from tests.support.signatures import build_example_signature
from tests.support.survival_data import BASELINE_HAZARD_PER_YEAR, COEFFICIENTS, simulate_cohort


def fit_and_predict_curve(z, outcome, patient_z):
    coefficients = cox.fit_coefficients(z, outcome)
    terms = tuple(
        term.model_copy(update={"coefficient": coefficient})
        for term, coefficient in zip(build_example_signature().terms, coefficients, strict=True)
    )
    covariance = cox.compute_covariance(z, outcome, coefficients).tolist()
    signature = build_example_signature(terms=terms, covariance=covariance)
    return predict_survival_curve(signature, estimate_baseline_hazard(z, z @ coefficients, outcome), patient_z)


def test_predicted_survival_matches_scikit_survival():
    z, outcome = simulate_cohort(np.random.default_rng(0))
    outcome = SurvivalOutcome.from_arrays(outcome.time_days - np.arange(200) / 1000, outcome.event)  # No ties.
    curve = fit_and_predict_curve(z, outcome, z[0])
    expected = CoxPHSurvivalAnalysis(tol=1e-12).fit(z, outcome.records).predict_survival_function(z[:1])[0]
    np.testing.assert_allclose(curve.survival[1:], expected(DAYS_PER_YEAR * np.array(curve.years[1:])), atol=1e-6)


def test_survival_band_has_nominal_coverage():
    rng, patient_z = np.random.default_rng(0), np.array([1.5, -1.0])
    true_survival = np.exp(-BASELINE_HAZARD_PER_YEAR * np.exp(patient_z @ COEFFICIENTS))
    estimates = [fit_and_predict_curve(*simulate_cohort(rng, 120), patient_z).get_estimate(1) for _ in range(400)]
    assert 0.92 <= np.mean([estimate.low <= true_survival <= estimate.high for estimate in estimates]) <= 0.975


def test_survival_band_has_positive_width_before_first_event():
    z, outcome = simulate_cohort(np.random.default_rng(0), 40)
    delayed_outcome = SurvivalOutcome.from_arrays(outcome.time_days + 400, outcome.event)
    estimate = fit_and_predict_curve(z, delayed_outcome, np.zeros(2)).get_estimate(1)
    assert estimate.value == 1
    assert 0.85 < estimate.low < 0.96


@pytest.mark.parametrize("event", [False, True])
def test_kaplan_meier_interval_is_binomial_at_zero_and_one(event):
    outcome = SurvivalOutcome.from_arrays(np.arange(100, 120), np.full(20, event))
    expected = binomtest(0 if event else 20, 20).proportion_ci()
    actual = estimate_kaplan_meier(outcome, np.array([1 if event else 0.2]))[:, 0]
    assert actual == pytest.approx([1 - event, expected.low, expected.high])


def test_follow_up_in_whole_years_gives_the_true_survival():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(4000, 2))
    years = np.ceil(rng.exponential(1 / np.exp(z @ COEFFICIENTS)))
    outcome = SurvivalOutcome.from_arrays(DAYS_PER_YEAR * np.minimum(years, 4), years <= 4)
    curve = fit_and_predict_curve(z, outcome, np.zeros(2))
    assert curve.get_estimate(1).value == pytest.approx(np.exp(-1), abs=0.02)


def test_risk_table_matches_lifelines():
    _, outcome = simulate_cohort(np.random.default_rng(0))
    months = np.ceil(12 * outcome.time_years).astype(int)
    table = RiskTable.from_outcome(SurvivalOutcome.from_arrays(months / 12 * DAYS_PER_YEAR, outcome.event))
    expected = survival_table_from_events(months, outcome.event)
    assert np.take(table.at_risk, expected.index.astype(int)).tolist() == expected["at_risk"].tolist()
    assert np.take(table.censored, expected.index.astype(int)).tolist() == expected["censored"].tolist()
