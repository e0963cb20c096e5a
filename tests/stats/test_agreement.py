import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliomics.stats.agreement import compute_ccc, compute_dynamic_range, compute_paired_icc

X, Y = np.array([[3], [-0.5], [2], [7]]), np.array([[2.5], [0], [2], [8]])


def test_metrics_match_closed_form():
    # Covariance 7.890625, variances 7.296875 and 8.796875, means 0.25 apart; mean |x - y| 0.5 in a range of 8.5.
    assert compute_ccc(X, Y).item() == pytest.approx(2 * 7.890625 / (7.296875 + 8.796875 + 0.0625))
    assert compute_ccc(X, Y).item() == pytest.approx(0.976789, abs=1e-6)
    assert compute_dynamic_range(X, Y).item() == pytest.approx(1 - 0.5 / 8.5)


@pytest.mark.parametrize("metric", [compute_ccc, compute_dynamic_range])
def test_incomplete_pair_is_omitted_and_constant_feature_gives_nan(metric):
    assert metric(np.vstack([X, [99]]), np.vstack([Y, [np.nan]])) == pytest.approx(metric(X, Y))
    assert np.isnan(metric(np.full((5, 1), 0.3), np.full((5, 1), 0.1 + 0.2))).all()


@pytest.mark.parametrize("metric", [compute_ccc, compute_paired_icc])
def test_weights_repeat_lesions_and_site_offsets_are_removed(metric):
    x, y = np.random.default_rng(0).normal(size=(2, 6, 3))
    counts, sites = np.array([2, 0, 1, 3, 1, 1]), np.arange(6) % 2
    assert metric(x, y, counts[None] * 1.0)[0] == pytest.approx(metric(x.repeat(counts, 0), y.repeat(counts, 0)))
    offsets = 50 * sites[:, None]
    assert metric(x + offsets, y + offsets, sites=sites) == pytest.approx(metric(x, y, sites=sites))


@given(st.integers(0, 99), st.floats(0.1, 10))
def test_offset_lowers_ccc_despite_perfect_correlation(seed, offset):
    x = np.random.default_rng(seed).normal(size=(9, 2))
    assert compute_ccc(x, x) == pytest.approx(1)
    assert compute_ccc(x, x + offset) == pytest.approx(1 / (1 + offset**2 / (2 * x.var(0))))
