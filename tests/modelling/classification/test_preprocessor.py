"""The unsupervised steps of a classification fold."""

import numpy as np

from reliomics.modelling.classification.preprocessor import ClassificationPreprocessor
from reliomics.modelling.dataset import FeatureDataset
from tests.support.labelled_studies import write_labelled_study


def test_test_rows_do_not_affect_the_training_matrix(tmp_path):
    values, training_rows, test_rows = np.random.default_rng(7).normal(size=(40, 6)), np.arange(30), np.arange(30, 40)
    values[[0, 35], 1] = np.nan
    training, test = [], []
    for scale in (1, 50):
        values[test_rows] *= scale
        study = write_labelled_study(tmp_path / str(scale), {"x": np.arange(40)}, values, np.arange(40) / 9, [0])
        dataset, preprocessor = (
            FeatureDataset.from_study(study, study.lesions),
            ClassificationPreprocessor(np.tile(["a", "b"], 20), np.arange(40)),
        )
        training.append(preprocessor.fit_transform(dataset[training_rows]))
        test.append(preprocessor.transform(dataset[test_rows]))
    assert len(training[0].feature_indices) == 6
    np.testing.assert_array_equal(training[0].icc, training[1].icc)
    np.testing.assert_array_equal(training[0].values, training[1].values)
    assert not np.allclose(test[0].values, test[1].values)
