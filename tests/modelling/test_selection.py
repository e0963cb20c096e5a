"""Screening, forward selection and mRMR."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from reliomics.modelling.selection import (
    ScreeningConfig,
    compute_absolute_correlations,
    drop_correlated,
    screen_features,
    select_forward,
    select_mrmr,
)

seeds = st.integers(0, 1000).map(np.random.default_rng)


def test_each_screening_step_drops_one_feature():
    values = np.random.default_rng(0).normal(size=(100, 7))
    values[3, 0] = np.nan
    values[5:, 3] = 7.0
    values[:, 4] = np.exp(values[:, 5])
    values[:, 6] *= 1e-9  # small units are not low variance
    icc = np.array([1, 0.5, 1, 1, 0.95, 0.99, 1])
    result = screen_features(values, ScreeningConfig(), icc, shift_icc=np.array([1, 1, 0.5, 1, 1, 1, 1]))
    assert result.column_indices.tolist() == [5, 6]
    assert list(result.feature_counts.values()) == [7, 6, 5, 4, 3, 2]


def test_screening_by_icc_percentile():
    cascade, values = (
        ScreeningConfig(min_icc=None, icc_percentiles=(80, 100)),
        np.random.default_rng(0).normal(size=(50, 10)),
    )
    assert screen_features(values, cascade, np.linspace(0.7, 0.2, 10)).column_indices.tolist() == [0, 1]


def test_screening_may_retain_no_feature():
    assert not screen_features(np.eye(4), ScreeningConfig(), np.full(4, np.nan)).column_indices.size


@given(seeds)
def test_pruning_leaves_no_pair_above_the_limit_and_drops_nothing_else(rng):
    values = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 12)) + 0.2 * rng.normal(size=(40, 12))
    is_retained = drop_correlated(compute_absolute_correlations(values, ranks=True) > 0.8, rng.random(12))
    rho = np.abs(spearmanr(values).statistic) - np.eye(12)
    assert rho[np.ix_(is_retained, is_retained)].max() <= 0.8
    assert (rho[np.ix_(~is_retained, is_retained)].max(axis=1, initial=0) > 0.8).all()


def test_forward_selection_skips_near_duplicates():
    values = np.random.default_rng(0).normal(size=(100, 5))
    values[:, 1] = values[:, 0] + 0.05 * values[:, 1]
    values[:, 3] = -values[:, 2]
    assert select_forward(values, lambda selected, candidates: -candidates, 4, fixed_count=1) == [2, 4]


def test_mrmr_prefers_a_less_relevant_uncorrelated_feature():
    values = np.random.default_rng(0).normal(size=(300, 3))
    values[:, 1] = values[:, 0] + 0.6 * values[:, 1]
    assert select_mrmr(values, np.array([10, 9, 4]), 2) == [0, 2]
