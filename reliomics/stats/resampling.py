"""Resampling without replacement: stratified folds and within-group permutations."""

import numpy as np


def assign_folds(labels: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Assign rows to stratified folds at random.

    Args:
        labels: The stratification label of each row, shape (rows,).
        fold_count: Number of folds. It may exceed the number of rows with a given label.
        rng: Source of randomness.

    Returns:
        The fold index of each row, shape (rows,). For each label, the folds' row counts differ by at most one.
    """
    order = np.lexsort((rng.random(len(labels)), labels))
    fold_indices = np.empty(len(labels), int)
    fold_indices[order] = np.arange(len(labels)) % fold_count
    return fold_indices


def split_folds(fold_indices: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return (training rows, test rows) for each fold, given the fold index of each row."""
    return [
        (np.flatnonzero(fold_indices != fold), np.flatnonzero(fold_indices == fold)) for fold in np.unique(fold_indices)
    ]


def permute_within_groups(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a permutation of the row indices that exchanges only rows with the same label in `groups` (rows,)."""
    permutation = np.empty(len(groups), int)
    permutation[np.argsort(groups, kind="stable")] = np.lexsort((rng.random(len(groups)), groups))
    return permutation
