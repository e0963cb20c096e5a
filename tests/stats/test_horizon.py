import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from sksurv.metrics import brier_score, concordance_index_ipcw, cumulative_dynamic_auc

from reliomics.stats import horizon
from reliomics.stats.censoring import HorizonWeights
from reliomics.stats.survival import SurvivalOutcome
from tests.support.survival_data import COEFFICIENTS, simulate_cohort

HORIZON_DAYS = 900.5


def compute_weights(outcome, horizon_days=HORIZON_DAYS):
    return HorizonWeights.from_outcome(outcome, horizon_days, np.ones((1, len(outcome))))


def test_auc_uno_and_brier_match_scikit_survival():
    z, outcome = simulate_cohort(np.random.default_rng(0))
    outcome = SurvivalOutcome.from_arrays(outcome.time_days + np.arange(200) / 1000, outcome.event)  # No ties.
    scores, weights, records = (z @ COEFFICIENTS).round(1), compute_weights(outcome), outcome.records
    survival = np.exp(-np.exp(scores))
    assert horizon.compute_time_dependent_auc(weights, scores, outcome.strata) == pytest.approx(
        cumulative_dynamic_auc(records, records, scores, HORIZON_DAYS)[0]
    )
    assert horizon.compute_uno_c_index(weights, scores, outcome).item() == pytest.approx(
        concordance_index_ipcw(records, records, scores, tau=HORIZON_DAYS)[0]
    )
    assert horizon.compute_brier_score(weights, 1 - survival) == pytest.approx(
        brier_score(records, records, survival, HORIZON_DAYS)[1]
    )


@pytest.mark.parametrize("time_step_days", [1, 300])
def test_observed_risk_is_the_mean_of_each_sites_kaplan_meier_estimate(time_step_days):
    _, outcome = simulate_cohort(np.random.default_rng(1))
    time_days, sites = np.ceil(outcome.time_days / time_step_days) * time_step_days, (np.arange(200) < 50).astype(int)
    survival = [
        KaplanMeierFitter().fit(time_days[sites == site], outcome.event[sites == site]).predict(900) for site in (0, 1)
    ]
    weights = compute_weights(SurvivalOutcome(time_days, outcome.event, sites), 900)
    assert horizon.compute_observed_risk(weights).item() == pytest.approx(1 - np.average(survival, weights=[150, 50]))
