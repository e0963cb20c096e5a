import numpy as np
import pandas as pd
import pytest

from reliomics.predictors.ranking import RankingDraws
from reliomics.predictors.risk import predict_risk
from reliomics.stats import cox
from tests.support.signatures import build_example_signature
from tests.support.survival_data import COEFFICIENTS, simulate_cohort

FEATURES = pd.DataFrame({"original_firstorder_Mean": [50.0, 45, 55]})
VOLUMES_MM3 = np.exp([11.5, 11.4, 11.6])


def test_percentile_interval_covers_the_rank_under_the_true_model():
    rng, patient_z, is_covered, widths = np.random.default_rng(0), np.array([[1.2, 0.6]]), [], []
    for _ in range(150):
        z, outcome = simulate_cohort(rng, 150)
        coefficients = cox.fit_coefficients(z, outcome)
        draws = RankingDraws.from_model(coefficients, cox.compute_covariance(z, outcome, coefficients), z)
        low, high = np.percentile(draws.compute_percentiles(patient_z), [2.5, 97.5])
        is_covered.append(low <= 100 * np.mean(z @ COEFFICIENTS < patient_z @ COEFFICIENTS) <= high)
        widths.append(high - low)
    assert np.mean(is_covered) >= 0.9
    assert np.mean(widths) < 25


def test_weak_single_term_keeps_its_rank_and_is_stated_separately():
    signature = build_example_signature(terms=build_example_signature().terms[:1], covariance=[[0.04]])
    risk = predict_risk(signature, FEATURES, VOLUMES_MM3)
    assert risk.low < signature.threshold
    assert 75 < risk.percentile_low < risk.percentile < risk.percentile_high < 80
    assert signature.caveats == [
        "The model's effect is weak: a higher score was not clearly associated with a higher hazard in Example "
        "(Wald test, p = 0.13)."
    ]


def test_failed_proportional_hazards_test_is_stated():
    assert build_example_signature(proportional_hazards_p=0.3).caveats == []
    assert "not proportional" in build_example_signature(proportional_hazards_p=0.01).caveats[0]


def test_several_terms_have_an_interval_only_with_ranking_draws():
    signature = build_example_signature()
    assert predict_risk(signature, FEATURES, VOLUMES_MM3).percentile_low is None
    z = np.random.default_rng(0).normal(size=(100, 2))
    draws = RankingDraws.from_model(signature.coefficients, np.array(signature.covariance), z)
    risk = predict_risk(build_example_signature(ranking_draws=draws), FEATURES, VOLUMES_MM3)
    assert 50 < risk.percentile_low <= risk.percentile <= risk.percentile_high
    with pytest.raises(ValueError, match="one per term"):
        build_example_signature(ranking_draws=draws, terms=signature.terms[:1], covariance=[[0.01]])
