"""The learner extension point, with scikit-survival's estimators in place of the built-in Cox model."""

import numpy as np
import pytest
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from reliomics.core.errors import InputError
from reliomics.modelling.config import CrossValidationConfig
from reliomics.modelling.cross_validation import cross_validate
from reliomics.modelling.protocols import Learner
from reliomics.modelling.survival.export import ProfileMetadata
from reliomics.modelling.survival.folds import SurvivalFolds, SurvivalTarget
from reliomics.modelling.survival.learners import SURVIVAL_LEARNERS
from reliomics.modelling.survival.recipe import Recipe
from reliomics.modelling.survival.search import RecipeCandidate, build_search_experiment
from reliomics.modelling.survival.training import SurvivalTrainingOptions, train_signature
from reliomics.predictors.signature import Signature
from reliomics.predictors.terms import VOLUME_TERM
from tests.support.survival_studies import SIGNAL, load_survival_data, write_survival_study


class ExportableCox(CoxPHSurvivalAnalysis):
    def export_predictor(self, terms, x, y, **metadata):
        terms = [term.model_copy(update={"coefficient": value}) for term, value in zip(terms, self.coef_, strict=True)]
        return Signature(terms=terms, covariance=np.eye(len(terms)).tolist(), **metadata)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_survival_study(tmp_path_factory.mktemp("study"), 100)


def train_with_learner(study, learner_name):
    options = SurvivalTrainingOptions(
        recipes=[Recipe(learner=learner_name, penalties=(0,))],
        cross_validation=CrossValidationConfig(folds=3, rounds=1, permutations=1),
    )
    return train_signature([study], options, ProfileMetadata("profile", "cohort"))


def test_registered_learners_can_be_exported():
    assert all(isinstance(learner, Learner) for learner in SURVIVAL_LEARNERS.values())


def test_scikit_survival_cox_trains_the_same_profile_as_the_built_in_learner(study, monkeypatch):
    monkeypatch.setitem(SURVIVAL_LEARNERS, "reference", ExportableCox(ties="efron", tol=1e-12))
    expected, actual = (train_with_learner(study, name) for name in ("cox", "reference"))
    assert isinstance(actual.comparison.model.learner_, ExportableCox)
    assert actual.profile.signature.feature_names == expected.profile.signature.feature_names
    np.testing.assert_allclose(
        actual.profile.signature.coefficients, expected.profile.signature.coefficients, atol=1e-5
    )
    assert actual.to_metrics()["c_index"] == pytest.approx(expected.to_metrics()["c_index"])


def test_random_survival_forest_is_cross_validated_reproducibly(study, monkeypatch):
    monkeypatch.setitem(SURVIVAL_LEARNERS, "other", RandomSurvivalForest(20, min_samples_leaf=8))
    dataset, outcome = load_survival_data(study)
    folds = SurvivalFolds.draw(dataset.all_rows, SurvivalTarget(outcome, outcome), 3, 1, np.random.default_rng(0))
    candidates = [RecipeCandidate("other", dataset, Recipe(learner="other", count=1))]
    first, second = (
        cross_validate(build_search_experiment(candidates, folds, np.random.default_rng(1))) for _ in range(2)
    )
    for fold, model in zip(folds, first.models, strict=True):
        assert [term.name for term in model.terms_] == [VOLUME_TERM, SIGNAL]
        forest = RandomSurvivalForest(20, min_samples_leaf=8, random_state=model.learner_.random_state)
        forest.fit(model.transform(dataset[fold.training_rows]), outcome[fold.training_rows].records)
        expected = forest.predict(model.transform(dataset[fold.test_rows]))
        np.testing.assert_allclose(first.scores[0, fold.test_rows], expected)
    np.testing.assert_array_equal(first.scores, second.scores)


def test_training_rejects_a_learner_that_cannot_be_exported(study, monkeypatch):
    monkeypatch.setitem(SURVIVAL_LEARNERS, "other", RandomSurvivalForest())
    with pytest.raises(InputError, match="learner 'other' has no export_predictor"):
        train_with_learner(study, "other")
