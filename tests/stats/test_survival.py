import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sksurv.metrics import concordance_index_censored

from reliomics.stats.survival import SurvivalOutcome


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.integers(0, 4)), min_size=2, max_size=40))
def test_c_index_matches_scikit_survival_with_ties(rows):
    time, event, score = (np.array(column) for column in zip(*rows, (0, True, 1), (7, False, 2), strict=True))
    expected = concordance_index_censored(event, time, score)[0]
    assert SurvivalOutcome.from_arrays(time, event).compute_c_index(score.astype(float)) == pytest.approx(expected)


def test_c_index_compares_only_within_strata():
    outcome = SurvivalOutcome.from_arrays([1, 2, 10, 20], [1, 1, 1, 1])
    scores = np.array([5.0, 6, 0, 1])
    assert outcome.compute_c_index(scores) == pytest.approx(4 / 6)
    assert outcome.stratify_by(np.array(["a", "a", "b", "b"])).compute_c_index(scores) == 0
    assert np.isnan(outcome.stratify_by(np.arange(4)).compute_c_index(scores))


@given(st.integers(0, 1000).map(np.random.default_rng))
def test_weights_are_equivalent_to_repeating_patients(rng):
    outcome = SurvivalOutcome.from_arrays(rng.integers(8, size=40), rng.random(40) < 0.7).stratify_by(
        rng.integers(3, size=40)
    )
    scores, weights = rng.integers(6, size=(2, 40)).astype(float), rng.integers(3, size=(3, 40))
    resampled_rows = [np.repeat(np.arange(40), row) for row in weights]
    expected = [outcome[rows].compute_c_index(scores[:, rows]) for rows in resampled_rows]
    np.testing.assert_allclose(outcome.compute_c_index(scores, weights).T, expected)
