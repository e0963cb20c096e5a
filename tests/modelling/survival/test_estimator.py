"""A recipe as an estimator: no leakage from test rows, and stable forward selection."""

from dataclasses import replace

import numpy as np
import pytest

from reliomics.modelling.cross_validation import Experiment, cross_validate
from reliomics.modelling.survival.estimator import RecipeEstimator
from reliomics.modelling.survival.folds import SurvivalFolds, SurvivalTarget
from reliomics.modelling.survival.recipe import DEFAULT_RECIPE, MRMR_RECIPE, PAPER_RECIPE, Recipe
from reliomics.stats.survival import SurvivalOutcome
from tests.support.survival_studies import FEATURE_NAMES, load_survival_data, write_survival_study


@pytest.fixture(scope="module")
def survival_data(tmp_path_factory):
    return load_survival_data(write_survival_study(tmp_path_factory.mktemp("study")))


@pytest.mark.parametrize("recipe", [DEFAULT_RECIPE, MRMR_RECIPE, PAPER_RECIPE])
def test_random_outcome_gives_a_chance_c_index(survival_data, recipe):
    rng, rows, out_of_fold, apparent = np.random.default_rng(0), np.arange(80), [], []
    x = survival_data[0][rows]
    for _ in range(20):
        y = SurvivalOutcome.from_arrays(rng.exponential(700, 150), rng.random(150) < 0.8)[rows]
        folds = SurvivalFolds.draw(x, SurvivalTarget(y, y), 5, 1, rng)
        result = cross_validate(Experiment(RecipeEstimator(recipe), x, y, folds, random_state=rng))
        out_of_fold.append(folds.compute_c_index(result.scores))
        apparent.append(y.compute_c_index(RecipeEstimator(recipe, rng).fit(x, y).predict(x)))
    assert np.mean(out_of_fold) == pytest.approx(0.5, abs=0.03)
    assert np.mean(apparent) > 0.535  # The value that leakage would give.


def test_test_rows_do_not_affect_the_fit(survival_data):
    dataset, outcome = survival_data
    dataset = replace(dataset, batches=dataset.table["scanner"].to_numpy(str))
    training_rows, is_test = np.arange(110), np.arange(150)[:, None] >= 110
    (stability,) = dataset.outline_moments
    moments = replace(stability.moments, sum_of_squares=stability.moments.sum_of_squares + 1e6 * is_test)
    perturbed = replace(
        dataset, values=dataset.values + 100 * is_test, outline_moments=(replace(stability, moments=moments),)
    )
    first, second = (
        RecipeEstimator(Recipe(volume_normalised=True), 0).fit(data[training_rows], outcome[training_rows])
        for data in (dataset, perturbed)
    )
    assert first.terms_ == second.terms_
    assert first.terms_[1].batches
    np.testing.assert_array_equal(first.learner_.coef_, second.learner_.coef_)


@pytest.mark.parametrize(("max_score_shift_sd", "is_selected"), [(None, True), (0.25, False)])
def test_forward_selection_rejects_a_pair_whose_difference_is_grid_sensitive(
    survival_data, max_score_shift_sd, is_selected
):
    dataset, rng = survival_data[0], np.random.default_rng(0)
    values = dataset.values.copy()
    values[:, 5] = values[:, 4] + 0.4 * values[:, 5]
    times = rng.exponential(700 / np.exp(3 * (values[:, 5] - values[:, 4])))
    dataset = replace(dataset, values=values, shifted_values=values[:, None] + 0.06 * rng.normal(size=(150, 4, 18)))
    recipe = PAPER_RECIPE.model_copy(update={"max_score_shift_sd": max_score_shift_sd})
    model = RecipeEstimator(recipe).fit(dataset.all_rows, SurvivalOutcome.from_arrays(times, np.ones(150)))
    assert (set(FEATURE_NAMES[4:6]) <= {term.name for term in model.terms_}) == is_selected
