"""An ensemble of binary decision trees, as plain data."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from reliomics.predictors.arrays import ArraySettings, FloatArray, IndexArray

LEAF = -1
"""The value of `TreeEnsemble.columns` at a leaf."""


class TreeEnsemble(ArraySettings):
    """The sum of one leaf value per tree: a random forest or a boosted model. The arrays hold the nodes of all trees.

    Attributes:
        kind: Identifies the model in JSON.
        roots: The index of each tree's first node.
        columns: The column that each node tests, or `LEAF`.
        thresholds: A row goes to the left child if its value, in single precision, is at most the threshold.
        children: The left and the right child, shape (nodes, 2). Both follow their parent. A leaf has its own index.
        values: What each leaf adds to the sum, shape (nodes,) or (nodes, outputs).
        link: The function applied to the sum.
    """

    kind: Literal["trees"] = "trees"
    roots: IndexArray
    columns: IndexArray
    thresholds: FloatArray
    children: IndexArray
    values: FloatArray
    link: Literal["identity", "log"] = "identity"

    @model_validator(mode="after")
    def _validate_nodes(self) -> Self:
        node_count = self.columns.size
        self._require_shape((node_count,), "columns", "thresholds")
        self._require_shape((node_count, 2), "children")
        if self.values.shape[:1] != (node_count,) or not np.isin(self.roots, np.arange(node_count)).all():
            raise ValueError(f"values must have {node_count} rows, and roots must be indices below {node_count}")
        offsets = self.children - np.arange(node_count)[:, None]
        is_valid = np.where(self.columns[:, None] == LEAF, offsets == 0, (offsets > 0) & (self.children < node_count))
        if not is_valid.all() or (self.columns < LEAF).any():
            raise ValueError("children must follow their parent node, and a leaf must be its own child")
        return self

    def predict(self, z: np.ndarray) -> np.ndarray:
        """Score the finite rows of `z` (rows, columns). The shape is (rows,), or (rows, outputs)."""
        z, rows = z.astype(np.float32), np.arange(len(z))[:, None]
        nodes = np.tile(self.roots, (len(z), 1))
        while ((columns := self.columns[nodes]) != LEAF).any():
            nodes = self.children[nodes, (z[rows, columns] > self.thresholds[nodes]).astype(int)]
        totals = self.values[nodes].sum(axis=1)
        return np.log(totals) if self.link == "log" else totals

    def accepts_columns(self, column_count: int) -> bool:
        """Return whether the model applies to `column_count` columns."""
        return bool((self.columns < column_count).all())

    def select_columns(self, indices: np.ndarray) -> Self:
        """Return the model of `z[:, indices]`, which must include every column that a node tests."""
        new_indices = np.full(max(indices.max(), self.columns.max()) + 2, LEAF)  # The last entry maps LEAF to itself.
        new_indices[indices] = np.arange(len(indices))
        return self.model_copy(update={"columns": new_indices[self.columns]})
