import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from reliomics.stats.volume import compute_size_adjusted_icc, compute_volume_correlation


def test_volume_correlation_matches_scipy():
    rng = np.random.default_rng(2)
    volumes, features = rng.random(30), pd.DataFrame(rng.integers(0, 9, (30, 2)).astype(float))
    features.iloc[:5, 1] = np.nan
    expected = [spearmanr(features[column], volumes, nan_policy="omit").statistic for column in features]
    assert compute_volume_correlation(features, volumes) == pytest.approx(expected)


def compute_adjusted_icc(sizes, values):
    return compute_size_adjusted_icc(zip(sizes, values, strict=True), sizes[:, 0], np.ones((1, len(sizes))))[0][0]


def simulate_sizes(rng, lesion_count):
    log_sizes, errors = rng.normal(8, 1.2, (lesion_count, 1)), rng.normal(0, 0.15, (lesion_count, 4))
    return np.exp(log_sizes + errors), errors


@pytest.mark.parametrize("power", [1 / 3, 1 / 2, 2 / 3, 1, 2])
def test_power_of_size_has_adjusted_icc_of_zero(power):
    sizes, _ = simulate_sizes(np.random.default_rng(0), 60)
    assert compute_adjusted_icc(sizes, 7 + sizes[..., None] ** power).item() == 0


def test_error_that_follows_a_readers_size_error_still_counts():
    """Mean intensity falls as an outline grows into lung, although it does not depend on size across lesions."""
    rng = np.random.default_rng(0)
    sizes, errors = simulate_sizes(rng, 400)
    values = rng.normal(size=(400, 1)) + errors / 0.15 / 3
    assert compute_adjusted_icc(sizes, values[..., None]).item() == pytest.approx(0.9, abs=0.02)


def test_lesions_with_a_missing_value_are_omitted_for_that_feature_only():
    rng = np.random.default_rng(0)
    sizes, _ = simulate_sizes(rng, 200)
    values = np.repeat(rng.normal(size=(200, 1, 1)) + rng.normal(0, 1 / 3, (200, 4, 1)), 3, axis=2)
    values[:20, 2, 1] = values[10:, 0, 2] = np.nan
    complete, incomplete, too_few = compute_adjusted_icc(sizes, values)
    assert [complete, incomplete] == pytest.approx([0.9, 0.9], abs=0.03)
    assert complete != incomplete
    assert np.isnan(too_few)
