import numpy as np
import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.predictors.protocol import Predictor
from reliomics.predictors.signature import Signature
from reliomics.predictors.terms import Term
from tests.support.signatures import build_example_signature

FEATURES = pd.DataFrame({"original_firstorder_Mean": [50.0, -100, np.nan]})
VOLUMES_MM3 = np.full(3, np.exp(11.5))


def test_signature_implements_predictor():
    signature = build_example_signature()
    assert isinstance(signature, Predictor)
    np.testing.assert_allclose(signature.predict_scores(FEATURES, VOLUMES_MM3), [0.35, 0.2, np.nan])


def test_predict_scores_harmonises_each_row_by_its_batch():
    term = Term(name="f", centre=0, scale=1, coefficient=1, training_range=(-9, 9), batches={"a": (1, 2), "b": (0, 1)})
    signature = build_example_signature(terms=(term,), covariance=((0.01,),), batch_column="scanner")
    covariates = pd.DataFrame({"scanner": ["A", "b", "unknown"]})
    scores = signature.predict_scores(pd.DataFrame({"f": [5.0] * 3}), VOLUMES_MM3, covariates)
    np.testing.assert_allclose(scores, [2, 5, np.nan])


def test_predict_scores_names_missing_feature():
    with pytest.raises(InputError, match="original_firstorder_Mean"):
        build_example_signature().predict_scores(pd.DataFrame(index=range(3)), VOLUMES_MM3)


@pytest.mark.parametrize(("version", "message"), [(1, "format_version"), (4, "upgrade Reliomics")])
def test_unsupported_format_version_is_rejected(version, message):
    with pytest.raises(InputError, match=message):
        Signature.parse(build_example_signature().model_dump() | {"format_version": version}, "signature.json")
