import numpy as np
import pytest
from sksurv.compare import compare_survival

from reliomics.modelling.survival.diagnostics import compute_log_rank_p, compute_proportional_hazards_p
from reliomics.stats import cox
from reliomics.stats.survival import SurvivalOutcome
from tests.support.survival_data import simulate_cohort


def test_log_rank_matches_scikit_survival_and_respects_strata():
    z, outcome = simulate_cohort(np.random.default_rng(1))
    is_high_risk = z[:, 0] > 0
    expected = compare_survival(outcome.records, is_high_risk)[1]
    assert compute_log_rank_p(outcome, is_high_risk) == pytest.approx(expected)
    assert compute_log_rank_p(outcome.stratify_by(is_high_risk), is_high_risk) is None


def test_proportional_hazards_test_has_nominal_size_and_detects_time_varying_effect():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(300):
        z, outcome = simulate_cohort(rng, 100)
        p_values.append(compute_proportional_hazards_p(outcome, z, z @ cox.fit_coefficients(z, outcome)))
    assert 0.025 < np.mean(np.array(p_values) < 0.05) < 0.075

    # The first term affects the hazard only during the first 150 days.
    z = rng.normal(size=(400, 2))
    early_days = rng.exponential(400 / np.exp(1.5 * z[:, 0]))
    time_days = np.where(early_days < 150, early_days, 150 + rng.exponential(400, 400))
    outcome = SurvivalOutcome.from_arrays(time_days, np.ones(400))
    varying_p, constant_p = compute_proportional_hazards_p(outcome, z, z @ cox.fit_coefficients(z, outcome))
    assert varying_p < 1e-6 < 0.01 < constant_p
