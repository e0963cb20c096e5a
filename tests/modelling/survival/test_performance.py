import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from sksurv.metrics import concordance_index_censored

from reliomics.modelling.subgroups import Subgroup
from reliomics.modelling.survival.diagnostics import select_horizons
from reliomics.modelling.survival.performance import compute_survival_performance
from reliomics.stats.survival import DAYS_PER_YEAR, SurvivalOutcome
from tests.support.survival_data import COEFFICIENTS, simulate_cohort


def test_true_predictions_are_calibrated_although_sites_differ_in_censoring():
    rng, sites = np.random.default_rng(0), np.arange(2000) % 2
    hazards = np.where(sites, 0.9, 0.15) * np.exp(0.5 * rng.normal(size=2000))
    event_years, censoring_years = rng.exponential(1 / hazards), rng.uniform(0, np.where(sites, 2.6, 20))
    time_days = DAYS_PER_YEAR * np.minimum(event_years, censoring_years)
    outcome = SurvivalOutcome(time_days, event_years < censoring_years, sites)
    survival = np.exp(-np.outer(hazards, select_horizons(outcome)))
    performance = compute_survival_performance(outcome, np.log(hazards)[None], survival[None], sites, rng)
    assert [entry.n for entry in performance.calibration] == [2000, 2000, 1000, 1000]
    for entry in performance.calibration:
        assert entry.observed.value == pytest.approx(entry.predicted, abs=0.035)
        assert entry.integrated_calibration_index < 0.04
        assert entry.brier < entry.brier_without_model


def test_subgroup_matches_scikit_survival_and_offsets_between_folds_are_ignored():
    rng = np.random.default_rng(0)
    z, outcome = simulate_cohort(rng)
    scores, mask, folds = z @ COEFFICIENTS, z[:, 1] > 0, np.arange(200) % 2
    survival = np.full((1, 200, len(select_horizons(outcome))), np.nan)

    def evaluate(values, **options):
        return compute_survival_performance(outcome, values[None], survival, outcome.strata, rng, **options)

    performance = evaluate(scores, subgroups=[Subgroup("z", "high", mask), Subgroup("z", "rare", z[:, 1] > 2)])
    expected = concordance_index_censored(outcome.event[mask], outcome.time_days[mask], scores[mask])[0]
    assert [entry.c_index.value for entry in performance.subgroups] == pytest.approx([expected])
    assert performance.calibration == []
    plain, offset = (evaluate(scores + size * folds, fold_indices=folds[None]).discrimination[0] for size in (0, 9))
    assert (plain.auc.value, plain.c_index_uno.value) == pytest.approx((offset.auc.value, offset.c_index_uno.value))


def test_observed_to_expected_is_the_kaplan_meier_risk_of_lifelines_over_the_mean_predicted_risk():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=300)
    event_years, censoring_years = rng.exponential(3 * np.exp(-scores)), rng.uniform(0.5, 9, 300)
    time_years, event = np.minimum(event_years, censoring_years), event_years <= censoring_years
    outcome = SurvivalOutcome.from_arrays(365.25 * time_years, event)
    survival = np.exp(-np.outer(np.exp(scores), select_horizons(outcome)) / 6)
    performance = compute_survival_performance(outcome, scores[None], survival[None], outcome.strata, rng)

    kaplan_meier = KaplanMeierFitter().fit(time_years, event)
    expected_ratios = (1 - kaplan_meier.predict(select_horizons(outcome))) / (1 - survival.mean(axis=0))
    ratios = [calibration.observed_to_expected.value for calibration in performance.calibration]
    assert ratios == pytest.approx(expected_ratios.tolist(), rel=1e-6)
    assert min(ratios) > 1.1, "the predicted hazard is half the true one"
