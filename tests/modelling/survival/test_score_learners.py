"""The dense learners: their exports against scikit-survival, and their profiles against the fitted models."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sksurv.ensemble import RandomSurvivalForest

from reliomics.modelling.survival.adaptive_ridge import AdaptiveRidgeCox, fit_ridge_posteriors
from reliomics.modelling.survival.estimator import RecipeEstimator
from reliomics.modelling.survival.protocols import ScoreInputs
from reliomics.modelling.survival.recipe import BUILT_IN_RECIPES, DEFAULT_RECIPE
from reliomics.modelling.survival.score_learners import SCORE_LEARNERS, BoostedCox, ElasticNetCox, SurvivalForest
from reliomics.predictors.risk import find_range_violations, predict_risk
from reliomics.predictors.signature import Signature
from reliomics.stats import cox
from tests.support.survival_data import simulate_cohort
from tests.support.survival_studies import (
    FEATURE_NAMES,
    SIGNAL,
    UNRELIABLE,
    load_survival_data,
    train_fast,
    write_survival_study,
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_survival_study(tmp_path_factory.mktemp("study"), 90)


def simulate_inputs(noise_count, patient_count=150):
    rng = np.random.default_rng(0)
    z, outcome = simulate_cohort(rng, patient_count)
    features = np.column_stack([z[:, 0], rng.normal(size=(patient_count, noise_count))])
    return ScoreInputs(z[:, 1:], np.zeros(1), features, np.ones(noise_count + 1)), outcome


def test_exported_forest_matches_scikit_survival():
    x, y = simulate_inputs(5)
    learner = SurvivalForest(40, random_state=0).fit(x, y)
    expected = RandomSurvivalForest(40, min_samples_leaf=10, random_state=0).fit(x.features, y.records)
    np.testing.assert_allclose(learner.model_.predict(x.features + 0.1), np.log(expected.predict(x.features + 0.1)))


def test_exported_booster_matches_scikit_survival():
    x, y = simulate_inputs(5)
    learner = BoostedCox(20, random_state=0).fit(x, y)
    expected = learner.build_booster(len(learner.model_.roots)).fit(x.features, y.records)
    np.testing.assert_allclose(learner.model_.predict(x.features + 0.1), expected.predict(x.features + 0.1))


def test_ridge_matches_a_stratified_ridge_cox_model():
    x, y = simulate_inputs(5)
    strata = np.arange(150) % 2
    y = replace(y, time_days=y.time_days * (1 + 3 * strata), strata=strata)
    x = x._replace(features=x.features + 2 * strata[:, None] * (np.arange(6) == 1))
    learner = ElasticNetCox(0, random_state=0).fit(x, y)
    penalty = np.append(np.full(6, learner.alpha_ * 150 * 8 / 6), 0)  # Coxnet scales its 8 factors to a mean of 1.
    expected = cox.fit_coefficients(np.column_stack([x.features, x.fixed]), y, penalty)
    np.testing.assert_allclose([*learner.model_.coefficients, *learner.fixed_coef_], expected, atol=0.06)


def test_default_learner_finds_one_signal_among_many_features():
    x, y = simulate_inputs(800, 200)
    coefficients = AdaptiveRidgeCox().fit(x, y).model_.coefficients
    assert coefficients[0] == pytest.approx(0.6, abs=0.2)
    assert coefficients[0] ** 2 > 0.9 * np.sum(coefficients**2)


def test_default_learner_spreads_a_signal_that_correlated_features_share():
    x, y = simulate_inputs(60, 300)
    features = (x.features[:, :1] + 1.5 * x.features[:, 1:]) / np.hypot(1, 1.5)
    x = x._replace(features=features, weights=np.ones(60))
    (_, sparse_posterior), probabilities = fit_ridge_posteriors(x, y)
    coefficients = AdaptiveRidgeCox().fit(x, y).model_.coefficients
    assert sparse_posterior.strong_indices
    assert probabilities[0] > 0.5
    assert coefficients.max() < 0.2 * coefficients.sum()


def test_default_recipe_uses_an_unreliable_feature_if_it_alone_is_informative(study):
    dataset, outcome = load_survival_data(study)
    recipe = DEFAULT_RECIPE.model_copy(update={"features": (UNRELIABLE, *FEATURE_NAMES[3:])})
    assert RecipeEstimator(recipe).fit(dataset.all_rows, outcome).feature_names_[0] == UNRELIABLE


@pytest.mark.parametrize("name", ["default", "ridge", "lasso", "elastic-net", "forest", "boosting"])
def test_stored_signature_scores_as_the_fitted_model(study, name, monkeypatch):
    monkeypatch.setitem(SCORE_LEARNERS, "forest", SurvivalForest(40))
    monkeypatch.setitem(SCORE_LEARNERS, "boosting", BoostedCox(10))
    result = train_fast(study, fold_count=2, recipes=[BUILT_IN_RECIPES[name]], covariates=["age"])
    signature = Signature.parse(json.loads(result.profile.signature.model_dump_json()), "signature.json")
    model, volumes_mm3 = result.comparison.model, study.lesions["volume_mm3"].to_numpy()
    scores = signature.predict_scores(study.given, volumes_mm3, study.lesions)
    np.testing.assert_allclose(scores, model.predict(model.dataset_.all_rows), atol=1e-9)
    assert signature.feature_names[0] in FEATURE_NAMES[:3]
    assert result.results.comparison.compute_gain().value > 0.03
    risk = predict_risk(signature, study.given[:1], volumes_mm3[:1], {"age": study.lesions["age"].iloc[0]})
    assert risk.low < risk.score == pytest.approx(scores[0]) and risk.survival


def test_lesion_unlike_the_training_patients_gets_no_risk(study):
    signature, features = train_fast(study, fold_count=2).profile.signature, study.given[:1]
    assert not find_range_violations(signature, features.assign(**{FEATURE_NAMES[8]: 1e6}), np.array([2e4]))
    for value in (1e6, np.nan):
        (reason,) = find_range_violations(signature, features.assign(**{SIGNAL: value}), np.array([2e4]))
        assert "main features are undefined or far outside" in reason
