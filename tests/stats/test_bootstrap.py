import numpy as np
import pytest
from scipy.stats import binomtest

from reliomics.stats.bootstrap import (
    build_proportion_estimate,
    compute_percentile_interval,
    compute_student_inflation,
    count_effective_patients,
    draw_bootstrap_weights,
    run_paired_bootstrap,
)


def test_rows_of_one_patient_are_resampled_together():
    weights = draw_bootstrap_weights(["a", "b", "a", "c"], 50, np.random.default_rng(0))
    assert (weights[:, 0] == weights[:, 2]).all()
    assert (weights[:, [0, 1, 3]].sum(1) == 3).all()


@pytest.mark.filterwarnings("error")
def test_percentile_interval_ignores_nan():
    resampled = np.tile(np.arange(81.0)[:, None], 3)
    resampled[41:, 1] = resampled[:, 2] = np.nan
    np.testing.assert_array_equal(compute_percentile_interval(resampled), [[2, 1, np.nan], [78, 39, np.nan]])


def test_gain_is_paired_across_resamples():
    rng = np.random.default_rng(0)
    values = rng.normal(size=50)
    bootstrap = run_paired_bootstrap(
        ["model", "baseline"], lambda weights: np.array([values + 0.1, values]) @ weights.T / 50, 50, rng
    )
    estimate, gain = bootstrap.get_estimate("baseline"), bootstrap.compute_gain("model", "baseline")
    assert estimate.value == pytest.approx(values.mean())
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * values.std() / np.sqrt(50), rel=0.1)
    assert [gain.low, gain.value, gain.high] == pytest.approx([0.1] * 3)


@pytest.mark.parametrize("success_count", [0, 7, 40])
def test_proportion_interval_matches_wilsons_in_scipy(success_count):
    proportion = success_count / 40
    resampled = np.random.default_rng(0).binomial(40, proportion, 20_000) / 40
    estimate = build_proportion_estimate(np.append(proportion, resampled), 40)
    expected = binomtest(success_count, 40).proportion_ci(method="wilson")
    assert [estimate.low, estimate.high] == pytest.approx(list(expected), abs=0.002)


def test_effective_patients_are_fewer_if_their_row_counts_differ():
    patient_codes, mask = np.array([0, 0, 0, 1, 2, 2]), np.array([[1, 1, 0, 0, 1, 1], [1, 1, 1, 1, 0, 0]], bool)
    assert [count_effective_patients(patient_codes, rows) for rows in (*mask, mask)] == pytest.approx([2, 1.6, 1.8])
    assert count_effective_patients(patient_codes, np.zeros(6, bool)) == 0


def test_student_inflation_equals_the_tabulated_quantiles():
    quantiles = [1.96 * compute_student_inflation(patient_count) for patient_count in (0, 5, 11, 10**6)]
    assert quantiles == pytest.approx([2.776, 2.776, 2.228, 1.96], abs=1e-3)
