import numpy as np
import pandas as pd
import pytest

from reliomics.predictors.hazard_ratios import tabulate_hazard_ratios
from reliomics.predictors.terms import Term
from tests.support.signatures import build_example_signature


def test_ratios_equal_the_score_differences_that_their_labels_state():
    shared = {"kind": "covariate", "coefficient": 0.3}
    terms = [
        Term(name="age", centre=60, scale=9, training_range=(30, 90), **shared),
        Term(name="platelets", centre=250, scale=80, training_range=(90, 700), **shared),
        Term(name="stage", level="iv", centre=0.3, scale=0.45, training_range=(0, 1), **shared),
        Term(name="stage", level="i", centre=0.2, scale=0.4, training_range=(0, 1), **shared),
    ]
    signature = build_example_signature(extra_terms=terms, categories={"stage": ("iiia", "iv", "i")})
    rows = tabulate_hazard_ratios(signature)[2:]
    labels = ["age, per unit", "platelets, per 100 units", "stage = I", "stage = IIIA", "stage = IV"]
    assert [row.label for row in rows] == labels and rows[3].ratio is None

    covariates = pd.DataFrame(
        {"age": [60, 61, 60, 60, 60], "platelets": [200, 200, 300, 200, 200], "stage": [*["iiia"] * 3, "i", "iv"]}
    )
    scores = signature.predict_scores(
        pd.DataFrame({name: [0.0] * 5 for name in signature.feature_names}), np.full(5, 1e4), covariates
    )
    assert [row.ratio.value for row in rows if row.ratio] == pytest.approx(np.exp(scores[1:] - scores[0]))
    assert rows[0].ratio.high == pytest.approx(np.exp((0.3 + 1.959964 * 0.1) / 9))
