"""The stratified area under the ROC curve (AUROC), for many bootstrap resamples at once."""

import numpy as np
from scipy.stats import rankdata

from reliomics.stats.survival import SurvivalOutcome


def list_scored_classes(class_count: int) -> range:
    """List the codes of the classes that are each compared with the rest. Of two classes, that is only the second."""
    return range(1 if class_count == 2 else 0, class_count)


def compute_class_aurocs(
    scores: np.ndarray, codes: np.ndarray, strata: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Compute the one-vs-rest AUROC of each class, from pairs of lesions in the same stratum.

    Pairs are pooled over strata and cross-validation rounds. Tied scores count as half.

    Args:
        scores: Shape (rounds, lesions, classes).
        codes: The index of each lesion's true class, shape (lesions,).
        strata: Stratum labels, shape (rounds, lesions).
        weights: How many times each lesion counts, shape (resamples, lesions). Defaults to one row of ones.

    Returns:
        Shape (resamples, classes), with NaN for a class that has no comparable pair. With two classes there is one
        column, for class 1.
    """
    weights = np.ones((1, len(codes))) if weights is None else weights
    aurocs = []
    for code in list_scored_classes(scores.shape[2]):
        # The AUROC equals the C-index of an outcome where this class has an event at time 0, and the rest are
        # censored at time 1.
        outcome = SurvivalOutcome.from_arrays(codes != code, codes == code)
        ranks = rankdata(scores[..., code], axis=1)  # Tiny probabilities would fall within the tie tolerance.
        round_counts = [
            outcome.stratify_by(round_strata).count_concordant_pairs(round_ranks, weights)
            for round_ranks, round_strata in zip(ranks, strata, strict=True)
        ]
        concordant, comparable = np.sum(round_counts, axis=0)
        aurocs.append(concordant / np.where(comparable > 0, comparable, np.nan))
    return np.column_stack(aurocs)


def compute_auroc(
    scores: np.ndarray, codes: np.ndarray, strata: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Compute the macro average, shape (resamples,), of `compute_class_aurocs` over the classes where it is defined."""
    return np.ma.masked_invalid(compute_class_aurocs(scores, codes, strata, weights)).mean(axis=1).filled(np.nan)
