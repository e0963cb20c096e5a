"""A seeded part of the simulation of `train`'s intervals. docs/results/survival.md has the whole."""

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter
from lifelines.utils import concordance_index
from sklearn.metrics import roc_auc_score

from benchmarks.survival_simulation import FALSE_POSITIVES, run_simulation
from benchmarks.survival_truth import DESIGNS, OutcomeModel, draw_patients
from reliomics.modelling.survival.folds import SurvivalFolds, SurvivalTarget
from reliomics.modelling.survival.recipe import VOLUME_RECIPE
from reliomics.modelling.survival.results import SIGNATURE
from reliomics.modelling.verdict import VOLUME_ALONE
from reliomics.stats.survival import DAYS_PER_YEAR
from tests.support.survival_data import simulate_cohort
from tests.support.survival_studies import train_fast, write_survival_study


def compute_rates(recipe, replicate_count, *arguments, **settings):
    rates = pd.concat(run_simulation(recipe, replicate_count, *arguments, **settings)).groupby("check")["rate"].mean()
    return rates.drop(list(FALSE_POSITIVES)), rates[list(FALSE_POSITIVES)]


def test_true_discrimination_matches_that_in_simulated_outcomes():
    rng = np.random.default_rng(0)
    model = OutcomeModel(draw_patients(6000, rng), "dense", DESIGNS["plain"])
    scores, outcomes = model.log_hazards + 0.3 * rng.normal(size=6000), model.draw_outcomes(rng)
    expected_c_index = concordance_index(outcomes["time_days"], -scores, outcomes["event"])
    expected_auc = roc_auc_score(outcomes["time_days"] <= DAYS_PER_YEAR, scores)  # Censoring starts later.
    assert model.compute_c_index(scores) == pytest.approx(expected_c_index, abs=0.012)
    assert model.compute_auc(scores, 1) == pytest.approx(expected_auc, abs=0.015)
    assert model.compute_calibration_slope(model.log_hazards / 2) == pytest.approx(2, abs=0.08)
    assert OutcomeModel(model.patients, "null", DESIGNS["sites"]).compute_c_index(scores) == pytest.approx(0.5)


def test_true_cumulative_incidence_matches_the_aalen_johansen_estimate():
    rng = np.random.default_rng(0)
    model = OutcomeModel(draw_patients(6000, rng), "dense", DESIGNS["competing"])
    outcomes = model.draw_outcomes(rng)
    years = outcomes["time_days"] / DAYS_PER_YEAR + 1e-10 * np.arange(6000)  # No ties.
    estimator = AalenJohansenFitter(calculate_variance=False).fit(years, outcomes["event"], 1)
    assert 1 - model.compute_survival(3).mean() == pytest.approx(
        estimator.cumulative_density_.loc[:3].iloc[-1, 0], abs=0.02
    )


@pytest.mark.parametrize(
    ("recipe", "replicate_count", "designs"),
    [("default", 1, list(DESIGNS)), ("mrmr", 3, ["sites", "competing"])],
)
def test_intervals_cover_the_truth_in_a_few_cohorts(recipe, replicate_count, designs):
    coverage, false_positive_rates = compute_rates(
        recipe, replicate_count, ["null", "dense"], designs, patient_count=80, round_count=2
    )
    assert coverage[["risk score", "survival band", "hazard ratio of features", "gain over volume"]].min() >= 0.85
    assert coverage.mean() >= 0.9
    assert false_positive_rates.max() <= 0.25


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["default", "mrmr"])
def test_every_interval_covers_under_every_effect(recipe):
    checks = pd.concat(run_simulation(recipe, 20))
    # An interval that only one design prints has too few cohorts per effect, so its effects are pooled.
    effects = checks["effect"].where(checks.groupby("check")["design"].transform("nunique") > 1, "all")
    rates = checks.groupby(["check", effects.to_numpy()])["rate"].mean()
    assert rates.drop(list(FALSE_POSITIVES)).min() >= 0.9
    assert rates.loc[list(FALSE_POSITIVES)].max() <= 0.05


def test_gain_is_uncertain_if_only_the_final_model_has_features():
    rng = np.random.default_rng(0)
    z, outcome = simulate_cohort(rng, 120)
    folds = SurvivalFolds(np.arange(120), np.arange(120)[None] % 5, SurvivalTarget(outcome, outcome))
    scores, final_scores = dict.fromkeys([SIGNATURE, VOLUME_ALONE], z[None, :, 1]), z[:, 1] + z[:, 0]
    bootstrap = folds.estimate_c_index(scores, rng, final_scores)
    gain = bootstrap.compute_gain(SIGNATURE, VOLUME_ALONE)
    fixed_model_gain = folds.bootstrap_c_index(scores | {SIGNATURE: final_scores[None]}, rng).compute_gain(*scores)
    assert list(bootstrap.observed) == list(scores)
    assert gain.value == 0
    assert gain.high - gain.low == pytest.approx(np.sqrt(2) * (fixed_model_gain.high - fixed_model_gain.low), rel=0.15)


def test_verdict_explains_a_volume_model_that_scores_below_volume_alone(tmp_path):
    study = write_survival_study(tmp_path, 40, signal=0, volume_effect=0)
    results = train_fast(study, recipes=[VOLUME_RECIPE]).results
    assert results.comparison.compute_gain().value < 0
    assert "some folds fitted the opposite direction" in results.verdict
