import numpy as np
import pytest
from lifelines import KaplanMeierFitter

from reliomics.stats.bootstrap import draw_bootstrap_weights, prepend_original_sample
from reliomics.stats.censoring import HorizonWeights, estimate_follow_up_quartiles
from reliomics.stats.survival import SurvivalOutcome
from tests.support.survival_data import simulate_cohort


@pytest.mark.filterwarnings("ignore:Approximating using")
def test_follow_up_matches_reverse_kaplan_meier_of_lifelines():
    _, outcome = simulate_cohort(np.random.default_rng(0))
    fitter = KaplanMeierFitter().fit(outcome.time_days, ~outcome.event)
    assert estimate_follow_up_quartiles(outcome) == [fitter.percentile(level) for level in (0.75, 0.5, 0.25)]


def test_follow_up_is_not_reached_without_censoring():
    assert estimate_follow_up_quartiles(SurvivalOutcome.from_arrays([1, 2, 3], [1, 1, 1])) == [None] * 3


def test_resample_weights_are_equivalent_to_repeating_patients():
    rng = np.random.default_rng(0)
    _, outcome = simulate_cohort(rng)
    weights = prepend_original_sample(draw_bootstrap_weights(np.arange(200), 1, rng))
    rows = np.repeat(np.arange(200), weights[1].astype(int))
    expected = HorizonWeights.from_outcome(outcome[rows], 900, np.ones((1, 200)))
    assert HorizonWeights.from_outcome(outcome, 900, weights).cases[1] == pytest.approx(
        np.bincount(rows, expected.cases[0], 200)
    )


def test_stratum_whose_follow_up_ends_before_the_horizon_is_omitted():
    outcome = SurvivalOutcome(np.array([1.0, 2, 3, 9, 2, 5]), np.array([1, 0, 0, 0, 1, 0], bool), np.repeat([0, 1], 3))
    weights = HorizonWeights.from_outcome(outcome, 5, np.ones((1, 6)))
    assert weights.patients.tolist() == [[0, 0, 0, 1, 1, 1]]
    assert weights.controls.tolist() == [[0, 0, 0, 1, 0, 1]]
