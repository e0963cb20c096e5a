"""The selection methods of figure 5 in the review on signature development, and recursive feature elimination.

Every function takes the training lesions of one fold: standardised columns `z` (lesions, columns) and class `codes`
(lesions,). A score function returns one score per column, and a higher score is better.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import entr
from sklearn.feature_selection import RFE, f_classif
from sklearn.linear_model import RidgeClassifier

from reliomics.modelling.selection import select_forward, select_mrmr

Selector = Callable[[np.ndarray, np.ndarray, int, int], list[int]]
"""`(z, codes, count, fixed_count)` to the indices of at most `count` columns besides the first `fixed_count`."""
ScoreFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

BIN_COUNT = 4
"""Methods based on contingency tables discretise each feature into quartiles."""
_EPSILON = 1e-12


def compute_fisher_scores(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the ANOVA F statistic, which is the Fisher score times a constant. It is 0 for a constant column."""
    with warnings.catch_warnings(action="ignore"):  # Site centring can leave a column constant.
        return np.nan_to_num(f_classif(z, codes)[0], posinf=1 / _EPSILON)


def compute_t_scores(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the largest absolute Welch t statistic of one class against the rest. It is 0 where undefined."""
    with warnings.catch_warnings(action="ignore"):
        tests = [stats.ttest_ind(z[codes == code], z[codes != code], equal_var=False) for code in np.unique(codes)]
    return np.nan_to_num(np.abs([test.statistic for test in tests])).max(axis=0)


def compute_wilcoxon_scores(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the between-class over the within-class variance of the ranks.

    It orders columns as the rank-sum and Kruskal-Wallis tests do. Equal rank sums are common, and rounding breaks those
    ties, so `f_classif` on the ranks would not reproduce every selection.
    """
    ranks = stats.rankdata(z, axis=0)
    classes = [ranks[codes == code] for code in np.unique(codes)]
    within_variance = sum(len(class_ranks) * class_ranks.var(axis=0) for class_ranks in classes) / len(ranks)
    return (ranks.var(axis=0) - within_variance) / np.maximum(within_variance, _EPSILON)


def compute_chi_square_scores(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return Pearson's chi-square statistic of quartile against class."""
    observed = _compute_joint_frequencies(_discretise(z), codes)
    expected = observed.sum(axis=2, keepdims=True) * observed.sum(axis=1, keepdims=True)
    return len(z) * (np.square(observed - expected) / np.maximum(expected, _EPSILON)).sum(axis=(1, 2))


def compute_gini_gains(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the decrease in the Gini impurity of the classes from splitting by quartile."""
    frequencies = _compute_joint_frequencies(_discretise(z), codes)
    purity = (np.square(frequencies).sum(axis=2) / np.maximum(frequencies.sum(axis=2), _EPSILON)).sum(axis=1)
    return purity - np.square(frequencies.sum(axis=1)).sum(axis=1)


def compute_mutual_information(z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the mutual information of quartile and class, in nats."""
    return _compute_binned_information(_discretise(z), codes)


def _discretise(z: np.ndarray) -> np.ndarray:
    return ((stats.rankdata(z, axis=0) - 0.5) * BIN_COUNT // len(z)).astype(int)


def _compute_joint_frequencies(bins: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each column's contingency table divided by the number of lesions, shape (columns, bins, classes)."""
    shape = (bins.shape[1], int(bins.max()) + 1, int(codes.max()) + 1)
    cells = (np.arange(shape[0]) * shape[1] + bins) * shape[2] + codes[:, None]
    return np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape) / len(codes)


def _compute_binned_information(bins: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`sklearn.metrics.mutual_info_score` for all columns at once, since JMI needs it per column and per step."""
    joint = _compute_joint_frequencies(bins, codes)
    return entr(joint.sum(axis=1)).sum(axis=1) + entr(joint.sum(axis=2)).sum(axis=1) - entr(joint).sum(axis=(1, 2))


def _select_by_score(
    compute_scores: ScoreFunction, z: np.ndarray, codes: np.ndarray, count: int, fixed_count: int
) -> list[int]:
    scores = compute_scores(z, codes)
    return select_forward(z, lambda _, candidates: scores[candidates], count, fixed_count)


def _select_by_mrmr(z: np.ndarray, codes: np.ndarray, count: int, fixed_count: int) -> list[int]:
    return select_mrmr(z, compute_fisher_scores(z, codes), count, fixed_count)


def _select_by_jmi(z: np.ndarray, codes: np.ndarray, count: int, fixed_count: int) -> list[int]:
    """Joint mutual information: the sum, over selected columns, of I(candidate and that column; class)."""
    bins = _discretise(z)
    pair_information: dict[int, np.ndarray] = {}

    def score_candidates(selected: list[int], candidates: np.ndarray) -> np.ndarray:
        if not selected:
            return _compute_binned_information(bins, codes)[candidates]
        for column in set(selected) - pair_information.keys():
            pair_information[column] = _compute_binned_information(bins * BIN_COUNT + bins[:, [column]], codes)
        return np.sum([pair_information[column] for column in selected], axis=0)[candidates]

    return select_forward(z, score_candidates, count, fixed_count)


def _select_by_rfe(z: np.ndarray, codes: np.ndarray, count: int, fixed_count: int) -> list[int]:
    """Recursive feature elimination: drop 10% of the features per step, by their weights in a ridge classifier."""
    if z.shape[1] - fixed_count <= count:
        return list(range(fixed_count, z.shape[1]))
    ridge = RidgeClassifier(alpha=len(z) / 10, class_weight="balanced")
    elimination = RFE(ridge, n_features_to_select=count, step=0.1).fit(z[:, fixed_count:], codes)
    return (elimination.get_support(indices=True) + fixed_count).tolist()


SELECTORS: dict[str, Selector] = {
    "mrmr": _select_by_mrmr,
    "fisher": partial(_select_by_score, compute_fisher_scores),
    "t-score": partial(_select_by_score, compute_t_scores),
    "chi-square": partial(_select_by_score, compute_chi_square_scores),
    "wilcoxon": partial(_select_by_score, compute_wilcoxon_scores),
    "gini": partial(_select_by_score, compute_gini_gains),
    "mim": partial(_select_by_score, compute_mutual_information),
    "jmi": _select_by_jmi,
    "rfe": _select_by_rfe,
}
"""By the name that --selection takes."""
