import numpy as np
import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.predictors.risk import find_range_violations, predict_risk
from reliomics.predictors.terms import Term
from tests.support.signatures import build_example_signature

MEAN = "original_firstorder_Mean"
FEATURES, VOLUMES_MM3 = pd.DataFrame({MEAN: [50.0, 40, 60]}), np.full(3, np.exp(11.5))
AGE = Term(name="Age", kind="covariate", centre=60, scale=10, coefficient=0.2, training_range=(40, 90))


def test_risk_matches_closed_form():
    risk = predict_risk(build_example_signature(baseline=True), FEATURES, VOLUMES_MM3)
    assert risk.score == pytest.approx(0.3 * 1 + 0.1 * 0.5)
    assert risk.outline_sd == pytest.approx(0.02 / np.sqrt(2))
    assert risk.model_sd == pytest.approx(0.1 * np.hypot(1, 0.5))
    assert risk.high - risk.score == pytest.approx(1.96 * np.hypot(risk.outline_sd, risk.model_sd), rel=1e-4)
    assert (risk.percentile, risk.group) == (pytest.approx(75 + 25 * 0.15 / 0.8), "high")
    assert risk.survival[2].value == pytest.approx(np.exp(-0.8 * np.exp(0.35)))
    assert list(risk.survival) == [1, 2, 3]  # follow-up ends at four years


def test_signature_without_baseline_predicts_no_survival():
    risk = predict_risk(build_example_signature(), FEATURES, VOLUMES_MM3)
    assert (risk.curve, risk.survival) == (None, {})


def test_only_values_far_outside_training_range_are_violations():
    signature = build_example_signature()
    assert find_range_violations(signature, FEATURES + 120, VOLUMES_MM3) == []
    assert "far outside" in find_range_violations(signature, FEATURES + 140, VOLUMES_MM3)[0]
    assert "volume" in find_range_violations(signature, FEATURES, np.full(3, 50.0))[0]
    assert "undefined" in find_range_violations(signature, FEATURES * np.nan, VOLUMES_MM3)[0]


@pytest.mark.parametrize(
    ("covariates", "reason"),
    [(None, "--covariate Age=VALUE"), ({"age": "old"}, "must be a number"), ({"age": "700"}, "far outside")],
)
def test_missing_or_invalid_covariate_is_not_imputed(covariates, reason):
    signature = build_example_signature(extra_terms=[AGE])
    assert reason in find_range_violations(signature, FEATURES, VOLUMES_MM3, covariates)[0]
    assert predict_risk(signature, FEATURES, VOLUMES_MM3, {"AGE": "70"}).score == pytest.approx(0.55)
    with pytest.raises(InputError, match="Age"):
        predict_risk(signature, FEATURES, VOLUMES_MM3)
