import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from reliomics.sampling.stratification import sample_stratified_normal, select_stratified_indices


@given(st.integers(0, 2**16), st.integers(1, 200))
def test_a_stratified_normal_sample_is_within_one_stratum_of_the_distribution(seed, count):
    assert stats.ks_1samp(sample_stratified_normal(np.random.default_rng(seed), count), stats.norm.cdf)[0] <= 1 / count


@given(st.integers(0, 2**16), st.integers(1, 50))
def test_selection_takes_one_value_from_each_group_of_ranks(seed, count):
    rng = np.random.default_rng(seed)
    ranks = rng.permutation(7 * count)
    assert sorted(ranks[select_stratified_indices(rng, ranks, count)] // 7) == list(range(count))
