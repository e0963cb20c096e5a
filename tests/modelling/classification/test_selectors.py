"""The selection methods, and their scores against scikit-learn and SciPy."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from reliomics.modelling.classification import config, selectors
from reliomics.modelling.classification.learners import CLASSIFIERS
from reliomics.modelling.classification.selectors import SELECTORS
from tests.support.labelled_studies import generate_problem


@pytest.mark.parametrize("class_count", [2, 3])
def test_scores_match_the_reference_statistics(class_count):
    z, codes = generate_problem(class_count)
    groups, quartiles = [z[codes == code] for code in range(class_count)], [pd.qcut(x, 4, labels=False) for x in z.T]
    tables = [pd.crosstab(bins, codes).to_numpy() for bins in quartiles]
    assert np.allclose(selectors.compute_fisher_scores(z, codes), stats.f_oneway(*groups).statistic)
    ratio = selectors.compute_wilcoxon_scores(z, codes)
    assert np.allclose(199 * ratio / (1 + ratio), stats.kruskal(*groups).statistic)
    assert np.allclose(
        selectors.compute_chi_square_scores(z, codes), [stats.chi2_contingency(table).statistic for table in tables]
    )
    assert np.allclose(
        selectors.compute_mutual_information(z, codes), [mutual_info_score(bins, codes) for bins in quartiles]
    )
    welch = [
        stats.ttest_ind(z[codes == code], z[codes != code], equal_var=False).statistic for code in range(class_count)
    ]
    assert np.allclose(selectors.compute_t_scores(z, codes), np.abs(welch).max(axis=0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compute_scores", [selectors.compute_fisher_scores, selectors.compute_t_scores])
def test_constant_column_scores_zero_and_a_perfect_separator_highest(compute_scores):
    z, codes = generate_problem(2)
    z[:, 0], z[:, 1] = 0, codes
    scores = compute_scores(z, codes)
    assert np.isfinite(scores).all() and scores[0] == 0 and scores.argmax() == 1


def test_gini_gain_matches_a_worked_example():
    """Quartiles of 00, 01, 11 and 11: the impurity falls from 30/64 to a quarter of 1/2."""
    gain = selectors.compute_gini_gains(np.arange(8.0)[:, None], np.array([0, 0, 0, 1, 1, 1, 1, 1]))
    assert gain == pytest.approx([30 / 64 - 1 / 8])


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("name", SELECTORS)
def test_every_method_selects_the_informative_features(name, class_count):
    assert sorted(SELECTORS[name](*generate_problem(class_count), 2, 1)) == [3, 7]


def test_jmi_detects_an_interaction_that_mim_misses():
    z, _ = generate_problem(2, 400)
    codes = ((z[:, 0] > 0) ^ (z[:, 5] > 0)).astype(int)
    assert SELECTORS["jmi"](z, codes, 1, 1) == [5] != SELECTORS["mim"](z, codes, 1, 1)


def test_config_lists_every_classifier_and_selector():
    assert get_args(config.ClassifierName) == tuple(CLASSIFIERS) and get_args(config.SelectorName) == (
        config.NO_SELECTION,
        *SELECTORS,
    )
