"""Stratified folds and within-group permutations."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from reliomics.stats.resampling import assign_folds, permute_within_groups

seeds = st.integers(0, 1000).map(np.random.default_rng)


@given(seeds, st.integers(2, 6))
def test_folds_are_balanced_in_size_and_in_every_label(rng, fold_count):
    labels = rng.integers(4, size=53)
    fold_indices = assign_folds(labels, fold_count, rng)
    assert np.ptp(np.bincount(fold_indices)) <= 1
    assert all(np.ptp(np.bincount(fold_indices[labels == label], minlength=fold_count)) <= 1 for label in range(4))


@given(seeds)
def test_a_permutation_stays_within_groups(rng):
    groups = rng.integers(3, size=60)
    order = permute_within_groups(groups, rng)
    assert sorted(order) == list(range(60)) != order.tolist()
    assert (groups[order] == groups).all()
