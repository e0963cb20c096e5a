"""The preprocessing of a dense model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from reliomics.modelling.dense_features import fit_dense_features
from reliomics.modelling.survival.recipe import DEFAULT_RECIPE
from reliomics.predictors.imputation import impute_columns
from tests.support.survival_studies import load_survival_data, write_survival_study


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    dataset = load_survival_data(write_survival_study(tmp_path_factory.mktemp("study"), 80))[0]
    values = dataset.values.copy()
    values[:, 5], values[:30, 6:9], values[:75, 9], values[:, 10] = values[:, 5] > 0.5, np.nan, np.nan, 7
    return replace(dataset, values=values)


def test_columns_are_normal_scores_weighted_by_reliability(dataset):
    features = fit_dense_features(dataset.all_rows, DEFAULT_RECIPE)
    assert np.corrcoef(features.z[:, 3], norm.ppf(rankdata(dataset.values[:, 3]) / 81))[0, 1] > 0.99
    assert len(np.unique(features.z[:, 5].round(9))) == 2
    assert features.screening.rejections[9:11].tolist() == ["defined for 20% of patients", "not nearly constant"]
    assert features.weights[0] > 0.99 and features.weights[1:3].max() < 0.8


def test_scaler_reproduces_the_training_columns_and_ignores_test_rows(dataset):
    dataset, rows = replace(dataset, batches=dataset.table["scanner"].to_numpy(str)), np.arange(60)
    recipe = DEFAULT_RECIPE.model_copy(update={"volume_normalised": True})
    features = fit_dense_features(dataset[rows], recipe)
    values = dataset.values[np.ix_(rows, features.screening.column_indices)]
    z = features.scaler.standardise_values(values, dataset.volumes_mm3[rows], dataset.batches[rows])
    np.testing.assert_allclose(impute_columns(z, features.scaler.imputer), features.z, atol=1e-9)
    perturbed = replace(dataset, values=dataset.values + 100 * (np.arange(80) >= 60)[:, None])
    assert fit_dense_features(perturbed[rows], recipe).scaler == features.scaler
