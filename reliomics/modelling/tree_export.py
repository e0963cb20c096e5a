"""Conversion of fitted scikit-learn trees to a `TreeEnsemble`."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from reliomics.predictors.trees import LEAF, TreeEnsemble


def export_trees(
    trees: Sequence[Any], node_values: Sequence[np.ndarray], link: Literal["identity", "log"] = "identity"
) -> TreeEnsemble:
    """Concatenate the nodes of `trees`.

    Args:
        trees: The `tree_` attribute of each fitted scikit-learn or scikit-survival tree.
        node_values: For each tree, what each node adds to the sum if it is a leaf: shape (nodes,) or (nodes, outputs).
        link: The function applied to the sum.
    """
    node_counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *node_counts[:-1]])
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    is_leaf = children[:, 0] < 0
    children += np.repeat(roots, node_counts)[:, None]
    values = np.concatenate(node_values)
    values[~is_leaf] = 0
    return TreeEnsemble(
        roots=roots,
        columns=np.where(is_leaf, LEAF, np.concatenate([tree.feature for tree in trees])),
        thresholds=np.where(is_leaf, 0, np.concatenate([tree.threshold for tree in trees])),
        children=np.where(is_leaf[:, None], np.arange(len(is_leaf))[:, None], children),
        values=values,
        link=link,
    )


def count_split_rows(trees: Sequence[Any], column_count: int) -> np.ndarray:
    """Count the training rows that the nodes of `trees` split on each column, shape (column_count,)."""
    columns = np.concatenate([tree.feature for tree in trees])
    row_counts = np.concatenate([tree.weighted_n_node_samples for tree in trees])
    return np.bincount(columns[columns >= 0], row_counts[columns >= 0], column_count)
