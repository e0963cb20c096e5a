import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from reliomics.stats.calibration import assign_quantile_bins, fit_calibration_curve
from reliomics.stats.censoring import HorizonWeights
from tests.support.survival_data import COEFFICIENTS, simulate_cohort

HORIZON_DAYS = 900.5


@pytest.mark.parametrize(("row_count", "bin_count"), [(20, 2), (120, 4), (1000, 10)])
def test_quantile_bins_match_pandas(row_count, bin_count):
    predictions = np.random.default_rng(0).random(row_count)
    np.testing.assert_array_equal(assign_quantile_bins(predictions), pd.qcut(predictions, bin_count, labels=False))


def test_tied_predictions_share_a_bin():
    predictions = np.repeat([0.2, 0.7], [100, 20])
    assert pd.Series(assign_quantile_bins(predictions)).groupby(predictions).nunique().tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:Starting with pandas")
def test_calibration_curve_of_overconfident_risks_matches_a_cox_model_of_lifelines():
    z, outcome = simulate_cohort(np.random.default_rng(2), 3000)
    table = pd.DataFrame({"score": z @ COEFFICIENTS, "time": outcome.time_days, "event": outcome.event})
    model = CoxPHFitter().fit(table, "time", "event")
    true_risks = 1 - model.predict_survival_function(table, [HORIZON_DAYS]).to_numpy()[0]
    risks = 1 - np.exp(-0.4 * np.exp(1.5 * table["score"].to_numpy()))
    weights = HorizonWeights.from_outcome(outcome, HORIZON_DAYS, np.ones((1, len(outcome))))
    curve = fit_calibration_curve(risks, weights.cases[0] > 0, (weights.cases + weights.controls)[0])
    predicted, observed = curve.points.T
    assert np.abs(observed - np.interp(predicted, np.sort(risks), np.sort(true_risks))).mean() < 0.02
    assert curve.integrated_calibration_index == pytest.approx(np.abs(risks - true_risks).mean(), abs=0.02)
    assert curve.integrated_calibration_index > 0.2
