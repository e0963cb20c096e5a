"""The cross-validation engine with third-party estimators, against scikit-learn's own cross-validation."""

from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis

from reliomics.modelling.cross_validation import (
    Experiment,
    RepeatedFolds,
    cross_validate,
    cross_validate_all,
    draw_fold_indices,
)
from tests.support.labelled_studies import generate_problem
from tests.support.survival_studies import load_survival_data, write_survival_study

X, Y = generate_problem(class_count=3, lesion_count=60)


class RandomScorer(BaseEstimator):
    """Scores every row with one number that `fit` draws."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, x, y):
        self.score_ = np.random.default_rng(self.random_state).random()
        return self

    def predict(self, x):
        return np.full(len(x), self.score_)


def draw_folds(labels, round_count=2):
    return RepeatedFolds(np.arange(len(labels)), draw_fold_indices(labels, 3, round_count, np.random.default_rng(0)))


def test_scikit_survival_pipeline_on_a_dataset_matches_cross_val_predict(tmp_path):
    dataset, outcome = load_survival_data(write_survival_study(tmp_path, 60))
    estimator, folds = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(alpha=10)), draw_folds(outcome.event)
    result = cross_validate(Experiment(estimator, dataset, outcome.records, folds))
    for scores, fold_indices in zip(result.scores, folds.fold_indices, strict=True):
        expected = cross_val_predict(estimator, dataset.values, outcome.records, cv=PredefinedSplit(fold_indices))
        np.testing.assert_allclose(scores, expected)
    assert len({id(model) for model in result.models}) == 6 and not hasattr(estimator[-1], "coef_")


def test_shared_preprocessor_is_fitted_once_per_fold_and_results_keep_their_order():
    fitted_sizes, progress = [], []

    class RecordingScaler(StandardScaler):
        def fit(self, x, y=None):
            fitted_sizes.append(len(x))
            return super().fit(x)

    folds, other_folds, scaler = draw_folds(Y), draw_folds(Y, round_count=1), RecordingScaler()
    experiments = [
        Experiment(LogisticRegression(C=strength), X, Y, fold_set, preprocessor=scaler, method="predict_proba")
        for strength, fold_set in ((0.01, folds), (0.1, other_folds), (1, folds))
    ]
    results = cross_validate_all(
        experiments, backend="threads", worker_count=1, progress=lambda *call: progress.append(call)
    )
    assert fitted_sizes == [40] * 9
    assert progress == [("Cross-validation", done, 9) for done in range(10)]
    for experiment, result in zip(experiments, results, strict=True):
        pipeline = make_pipeline(StandardScaler(), experiment.estimator)
        splitter = PredefinedSplit(experiment.folds.fold_indices[-1])
        expected = cross_val_predict(pipeline, X, Y, cv=splitter, method="predict_proba")
        np.testing.assert_allclose(result.scores[-1], expected)


def test_backends_agree_and_seeds_reach_nested_estimators():
    estimator = make_pipeline(StandardScaler(), RandomForestClassifier(5))
    experiment = Experiment(estimator, X, Y, draw_folds(Y), method="predict_proba", random_state=range(10, 16))
    expected = cross_validate(experiment)
    assert [model[-1].random_state for model in expected.models] == list(range(10, 16))
    for backend in ("threads", "processes"):
        for result in cross_validate_all([experiment, replace(experiment)], backend=backend, worker_count=2):
            np.testing.assert_array_equal(result.scores, expected.scores)


def test_folds_consume_a_generator_in_order_which_processes_cannot_do():
    rng, folds = np.random.default_rng(1), draw_folds(Y)
    experiment = Experiment(RandomScorer(), X, Y, folds, random_state=rng, extract_model=attrgetter("score_"))
    assert cross_validate(experiment).models == np.random.default_rng(1).random(6).tolist()
    with pytest.raises(ValueError, match="one seed per fold"):
        cross_validate_all([experiment], backend="processes", worker_count=1)


def test_hold_out_trains_on_the_given_rows():
    folds = RepeatedFolds(np.arange(45, 60), np.zeros((1, 15), int), training_rows=np.arange(45))
    result = cross_validate(Experiment(LogisticRegression(), X, Y, folds, method="predict_proba"))
    np.testing.assert_allclose(result.scores, [LogisticRegression().fit(X[:45], Y[:45]).predict_proba(X[45:])])
