import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from reliomics.stats.bootstrap import draw_bootstrap_weights, prepend_original_sample
from reliomics.stats.icc import LesionMoments, compute_icc_interval, compute_one_way_icc, compute_two_way_icc

# Shrout and Fleiss (1979), table 2: six targets, four judges. Their table 4 gives .17, .29 and .71.
RATINGS = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])[..., None]


def simulate_lesions(seed, lesion_count=12, rater_count=5):
    rng = np.random.default_rng(seed)
    lesion_effects, rater_effects = 2 * rng.normal(size=(lesion_count, 1, 3)), rng.normal(size=(1, rater_count, 3))
    return lesion_effects + rater_effects + rng.normal(size=(lesion_count, rater_count, 3))


def test_iccs_match_shrout_and_fleiss():
    agreement, consistency = compute_two_way_icc(RATINGS, np.ones((1, 6)))
    actual = [compute_one_way_icc(RATINGS).item(), agreement.item(), consistency.item()]
    assert np.round(actual, 2).tolist() == [0.17, 0.29, 0.71]
    assert actual == pytest.approx([0.165742, 0.289764, 0.714841], abs=1e-6)  # pingouin's intraclass_corr


def test_unbalanced_icc_matches_scipy_anova():
    groups = [lesion[: 2 + row % 4, :1] for row, lesion in enumerate(simulate_lesions(0))]
    counts = np.array([len(group) for group in groups])
    effective_count = (counts.sum() - (counts**2).sum() / counts.sum()) / (len(groups) - 1)
    f_statistic = stats.f_oneway(*groups).statistic.item()
    assert LesionMoments.from_lesions(groups).compute_icc().item() == pytest.approx(
        (f_statistic - 1) / (f_statistic + effective_count - 1)
    )


def test_non_finite_value_is_omitted():
    values = simulate_lesions(1)
    values[0, 4, 0] = np.nan
    values[1, :, 0] = np.inf
    assert compute_one_way_icc(values)[0] == pytest.approx(
        LesionMoments.from_lesions([values[0, :4], *values[2:]]).compute_icc()[0]
    )
    assert compute_two_way_icc(values, np.ones((1, 12)))[0][0, 0] == pytest.approx(
        compute_two_way_icc(values[2:], np.ones((1, 10)))[0][0, 0]
    )


def test_constant_feature_or_single_lesion_has_no_icc():
    assert np.isnan(compute_one_way_icc(np.full((7, 3, 1), 0.1))).all()
    assert np.isnan(compute_one_way_icc(np.zeros((7, 3, 1)))).all()
    assert np.isnan(compute_one_way_icc(simulate_lesions(0, lesion_count=1))).all()


@given(st.integers(0, 99), st.floats(1e-6, 1e6), st.floats(-1e6, 1e6))
def test_icc_is_invariant_to_scale_and_offset(seed, scale, offset):
    assert compute_one_way_icc((simulate_lesions(seed) + offset) * scale) == pytest.approx(
        compute_one_way_icc(simulate_lesions(seed)), abs=1e-6
    )


@given(st.integers(0, 99))
def test_weights_are_equivalent_to_repeating_lesions(seed):
    values = simulate_lesions(seed, lesion_count=70)
    weights = draw_bootstrap_weights(np.arange(70), 1, np.random.default_rng(seed))
    rows = np.repeat(np.arange(70), weights[0].astype(int))
    assert LesionMoments.from_lesions(values).compute_icc(weights)[0] == pytest.approx(
        LesionMoments.from_lesions(values)[rows].compute_icc()
    )
    assert np.allclose(compute_two_way_icc(values, weights), compute_two_way_icc(values[rows], np.ones((1, 70))))


@pytest.mark.parametrize("patient_count", [30, 100])
def test_bootstrap_interval_has_nominal_coverage(patient_count):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(patient_count, 1, 400)) * 2 + rng.normal(size=(patient_count, 6, 400))
    weights = prepend_original_sample(draw_bootstrap_weights(np.arange(patient_count), 500, rng))
    low, high = compute_icc_interval(LesionMoments.from_lesions(values).compute_icc(weights), patient_count)
    assert 0.9 < ((low < 0.8) & (high > 0.8)).mean() < 0.98


@pytest.mark.parametrize("is_shrunken", [False, True])
def test_sampled_outlines_give_the_icc_of_real_readers(is_shrunken):
    rng, true_icc = np.random.default_rng(0), 0.95
    given_values, noise = rng.normal(size=(4000, 1, 1)), rng.normal(size=(4000, 20, 1))
    slope, variance = (true_icc, 1 - true_icc**2) if is_shrunken else (1, 2 * (1 - true_icc))
    values = np.concatenate([given_values, 0.2 + slope * given_values + np.sqrt(variance) * noise], axis=1)
    moments = LesionMoments.from_lesions(values, is_sampled=True)
    assert moments.compute_icc().item() == pytest.approx(true_icc, abs=0.003)
    assert moments.drop_correction().compute_icc().item() == pytest.approx(0.905, abs=0.01)


def test_icc_of_sampled_outlines_is_not_negative():
    values = np.random.default_rng(0).normal(size=(30, 10, 1)) * np.array([0.1, *[1] * 9])[:, None]
    moments = LesionMoments.from_lesions(values, is_sampled=True)
    assert moments.compute_icc(truncate=False).item() < -1
    assert moments.compute_icc().item() == 0


@pytest.mark.parametrize("is_sampled", [False, True])
@given(st.integers(0, 99), st.floats(-100, 100))
def test_icc_within_site_is_invariant_to_site_offsets(is_sampled, seed, offset):
    values, sites = simulate_lesions(seed), np.arange(12) % 2
    original, shifted = (
        LesionMoments.from_lesions(lesions, is_sampled=is_sampled).compute_icc(sites=sites)
        for lesions in (values, values + offset * sites[:, None, None])
    )
    assert shifted == pytest.approx(original)
