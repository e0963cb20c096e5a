"""The stratified, weighted AUROC against scikit-learn and a pairwise count."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from reliomics.stats.auroc import compute_auroc


@given(seed=st.integers(0, 1000), class_count=st.integers(2, 4))
def test_auroc_matches_scikit_learn_with_ties_and_weights(seed, class_count):
    rng = np.random.default_rng(seed)
    codes, scores = np.arange(30) % class_count, rng.integers(1, 4, (30, class_count)).astype(float)
    scores, weights = scores / scores.sum(axis=1, keepdims=True), rng.integers(1, 4, 30).astype(float)
    expected = roc_auc_score(
        codes, scores[:, 1] if class_count == 2 else scores, sample_weight=weights, multi_class="ovr"
    )
    assert compute_auroc(scores[None], codes, np.zeros((1, 30), int), weights[None])[0] == pytest.approx(expected)


@given(seed=st.integers(0, 1000))
def test_only_pairs_in_one_stratum_count(seed):
    rng = np.random.default_rng(seed)
    codes, scores, strata = np.arange(24) % 2, rng.integers(5, size=(2, 24, 2)), rng.integers(3, size=(2, 24))
    concordances = [
        (np.sign(round_scores[i, 1] - round_scores[j, 1]) + 1) / 2
        for round_scores, round_strata in zip(scores, strata, strict=True)
        for i in range(1, 24, 2)
        for j in range(0, 24, 2)
        if round_strata[i] == round_strata[j]
    ]
    assert compute_auroc(scores, codes, strata)[0] == pytest.approx(np.mean(concordances))
