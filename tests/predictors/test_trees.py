"""Exported trees against the estimators that they come from."""

import json

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from reliomics.core.errors import InputError
from reliomics.modelling.tree_export import export_trees
from reliomics.predictors.trees import TreeEnsemble


@pytest.fixture(scope="module")
def forest_and_export():
    rng = np.random.default_rng(0)
    forest = RandomForestClassifier(5, random_state=0).fit(rng.normal(size=(60, 4)), rng.integers(3, size=60))
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return forest, export_trees(trees, [tree.value[:, 0] / len(trees) for tree in trees])


def test_stored_trees_predict_as_the_forest_does(forest_and_export):
    forest, ensemble = forest_and_export
    stored = TreeEnsemble.parse(json.loads(ensemble.model_dump_json()), "trees")
    z = np.vstack([np.random.default_rng(1).normal(size=(50, 4)), np.tile(ensemble.thresholds[:50, None], 4)])
    assert stored == ensemble
    np.testing.assert_allclose(stored.predict(z), forest.predict_proba(z))
    order = np.array([2, 0, 3, 1])
    np.testing.assert_allclose(stored.select_columns(order).predict(z[:, order]), forest.predict_proba(z))


def test_cyclic_tree_is_rejected(forest_and_export):
    content = forest_and_export[1].model_dump()
    content["children"][0] = [0, 0]
    with pytest.raises(InputError, match="children must follow their parent"):
        TreeEnsemble.parse(content, "trees")
