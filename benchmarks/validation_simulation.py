"""The coverage of `validate`'s 95% intervals and its rate of a false "better", in simulated cohorts.

    python -m benchmarks.validation_simulation [--cohorts 300] [--patients 100]

Each replicate trains a Cox signature and its comparators on one cohort, and validates them on another. The true values
come from a large third cohort.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from reliomics.modelling.subgroups import Subgroup
from reliomics.modelling.survival.comparators import fit_comparators, select_volume_scores
from reliomics.modelling.survival.curves import estimate_baseline_hazard, estimate_kaplan_meier
from reliomics.modelling.survival.diagnostics import estimate_calibration_slope, select_horizons
from reliomics.modelling.survival.performance import compute_survival_performance
from reliomics.modelling.survival.recalibration import estimate_recalibration_slope
from reliomics.modelling.survival.results import CLINICAL, COMPARATORS, SIGNATURE
from reliomics.modelling.verdict import VOLUME_ALONE, BaselineComparison
from reliomics.predictors.risk import predict_survival_curve
from reliomics.predictors.signature import ReferenceCohort, Signature
from reliomics.predictors.terms import Term
from reliomics.stats import cox, horizon
from reliomics.stats.bootstrap import run_paired_bootstrap
from reliomics.stats.censoring import HorizonWeights
from reliomics.stats.estimate import Estimate
from reliomics.stats.survival import DAYS_PER_YEAR, SurvivalOutcome

HORIZON_YEARS = 2
_TRAINING_PATIENT_COUNT = 200
_POPULATION_SIZE = 10_000
_BASELINE_HAZARD_PER_YEAR = 0.35
_EXTREME_PATIENTS = {"low": np.array([-1.2, -1.2, -1.2, 1.44]), "high": np.array([1.2, 1.2, 1.2, 1.44])}


@dataclass(frozen=True)
class Scenario:
    """A data-generating model.

    Attributes:
        effects: The log hazard ratios of log volume, age, a feature, and a feature that is the square of log volume.
        validation_slope: Multiplies `effects` outside the training cohort.
        is_whole_years: Whether follow-up is recorded in whole years.
        has_sites: Whether half of the patients come from a site with thrice the hazard and much earlier censoring.
    """

    effects: tuple[float, float, float, float]
    validation_slope: float = 1.0
    is_whole_years: bool = False
    has_sites: bool = False


SCENARIOS = {
    "no effect": Scenario((0, 0, 0, 0)),
    "smaller is worse": Scenario((-0.5, 0, 0, 0)),
    "U-shaped volume": Scenario((0, 0, 0, 0.35)),
    "age only": Scenario((0, 0.6, 0, 0)),
    "real effects": Scenario((0.3, 0.4, 0.5, 0), validation_slope=0.7),
    "whole years": Scenario((0.3, 0.4, 0.5, 0), is_whole_years=True),
    "two sites": Scenario((0.3, 0.4, 0.5, 0), has_sites=True),
}


def simulate_cohort(
    scenario: Scenario, patient_count: int, slope: float, rng: np.random.Generator
) -> tuple[np.ndarray, SurvivalOutcome, SurvivalOutcome]:
    """Return the terms, shape (patients, 4), the observed outcome, and the outcome without censoring."""
    z, sites = rng.normal(size=(patient_count, 4)), np.arange(patient_count) % 2 * scenario.has_sites
    z[:, 3] = z[:, 0] ** 2
    event_years = rng.exponential(1 / (_BASELINE_HAZARD_PER_YEAR * 3.0**sites * np.exp(slope * z @ scenario.effects)))
    censoring_years = rng.uniform(0.2, np.where(sites, 3, 8))
    if scenario.is_whole_years:
        event_years, censoring_years = np.ceil(event_years), np.ceil(censoring_years)
    time_days, event = DAYS_PER_YEAR * np.minimum(event_years, censoring_years), event_years <= censoring_years
    uncensored = SurvivalOutcome(DAYS_PER_YEAR * event_years, np.ones(patient_count, bool), sites)
    return z, SurvivalOutcome(time_days, event, sites), uncensored


def simulate_validation(scenario: Scenario, patient_count: int, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    """Yield, by name, whether each interval of one validation covers the truth, and whether each claim is false."""
    training_z, training_outcome, _ = simulate_cohort(scenario, _TRAINING_PATIENT_COUNT, 1, rng)
    z, outcome, _ = simulate_cohort(scenario, patient_count, scenario.validation_slope, rng)
    true_z, true_outcome, uncensored = simulate_cohort(scenario, _POPULATION_SIZE, scenario.validation_slope, rng)
    coefficients = cox.fit_coefficients(training_z, training_outcome)
    comparators = fit_comparators({"age": training_z[:, 1]}, np.exp(training_z[:, 0]), training_outcome)

    def score_models(terms: np.ndarray) -> dict[str, np.ndarray]:
        arguments = {"age": terms[:, 1]}, np.exp(terms[:, 0])
        return {
            SIGNATURE: terms @ coefficients,
            VOLUME_ALONE: comparators["volume"].predict_scores(*arguments),
            CLINICAL: comparators["clinical"].predict_scores(*arguments),
        }

    def covers(estimate: Estimate, true_value: float) -> bool:
        return estimate.low <= true_value <= estimate.high

    scores, true_scores = score_models(z), score_models(true_z)
    scores[VOLUME_ALONE] = select_volume_scores(scores[VOLUME_ALONE], np.exp(z[:, 0]), outcome)
    true_scores[VOLUME_ALONE] = select_volume_scores(true_scores[VOLUME_ALONE], np.exp(true_z[:, 0]), true_outcome)
    compute_c_indices = partial(outcome.compute_c_index, np.array(list(scores.values())))
    bootstrap = run_paired_bootstrap(list(scores), compute_c_indices, patient_count, rng)
    comparison = BaselineComparison(bootstrap, SIGNATURE, COMPARATORS, np.empty(0))
    true_c = {name: float(true_outcome.compute_c_index(values)) for name, values in true_scores.items()}
    yield "Harrell's C", covers(comparison.estimate, true_c[SIGNATURE])
    for name in (VOLUME_ALONE, CLINICAL):
        yield f"gain over {name}", covers(comparison.compute_gain(name), true_c[SIGNATURE] - true_c[name])
    if not any(scenario.effects[1:3]):
        yield "false: better than volume", comparison.beats_volume
    if not any(np.delete(scenario.effects, 1)):
        yield "false: better than clinical", comparison.compute_gain(CLINICAL).low > 0

    score, true_score, years = scores[SIGNATURE], true_scores[SIGNATURE], select_horizons(outcome)
    if slope := estimate_calibration_slope(outcome, score):
        yield "calibration slope", covers(slope, cox.fit_coefficients(true_score[:, None], true_outcome)[0])
    baseline = estimate_baseline_hazard(training_z, training_z @ coefficients, training_outcome, years)
    survival, true_survival = (np.exp(-np.outer(np.exp(x), baseline.cumulative_hazard)) for x in (score, true_score))
    subgroups = [Subgroup("age", "high", z[:, 1] > 0.5)]
    performance = compute_survival_performance(
        outcome, score[None], survival[None], outcome.strata, rng, subgroups=subgroups
    )
    for subgroup in performance.subgroups:
        mask = true_z[:, 1] > 0.5
        yield "subgroup C", covers(subgroup.c_index, float(true_outcome[mask].compute_c_index(true_score[mask])))
    weights = HorizonWeights.from_outcome(uncensored, HORIZON_YEARS * DAYS_PER_YEAR, np.ones((1, _POPULATION_SIZE)))
    true_risk = weights.cases.mean()
    # A site whose follow-up ends early is omitted at this horizon, which changes the population and so the truth.
    for entry in performance.discrimination:
        if entry.years == HORIZON_YEARS and entry.n == patient_count:
            yield (
                "AUC",
                covers(entry.auc, horizon.compute_time_dependent_auc(weights, true_score, uncensored.strata)[0]),
            )
            yield "Uno's C", covers(entry.c_index_uno, horizon.compute_uno_c_index(weights, true_score, uncensored)[0])
    for calibration in performance.calibration:
        if calibration.years == HORIZON_YEARS and calibration.n == patient_count and calibration.observed_to_expected:
            predictions = true_survival[:, list(years).index(HORIZON_YEARS)]
            yield "observed survival", covers(calibration.observed, 1 - true_risk)
            yield "observed to expected", covers(calibration.observed_to_expected, true_risk / (1 - predictions.mean()))
            in_bin = predictions <= np.quantile(predictions, 1 / len(calibration.bins))
            yield "calibration group", covers(calibration.bins[0][1], 1 - weights.cases[0, in_bin].mean())

    rows = outcome.strata == 0
    _, low, high = estimate_kaplan_meier(outcome[rows], np.array([HORIZON_YEARS]))[:, 0]
    yield "Kaplan-Meier", low <= 1 - weights.cases[0, uncensored.strata == 0].mean() <= high
    signature = _build_signature(coefficients, cox.compute_covariance(training_z, training_outcome, coefficients))
    new_slope, slope_variance = estimate_recalibration_slope(outcome, score)
    baseline = estimate_baseline_hazard(z[rows], new_slope * score[rows], outcome[rows], np.array([HORIZON_YEARS]))
    baseline = baseline.model_copy(update={"slope": new_slope, "slope_variance": slope_variance})
    for name, patient_z in _EXTREME_PATIENTS.items():
        curve = predict_survival_curve(signature, baseline, patient_z)
        hazard = _BASELINE_HAZARD_PER_YEAR * np.exp(scenario.validation_slope * patient_z @ scenario.effects)
        yield f"recalibrated band, {name} risk", curve.low[0] <= np.exp(-hazard * HORIZON_YEARS) <= curve.high[0]


def _build_signature(coefficients: np.ndarray, covariance: np.ndarray) -> Signature:
    terms = tuple(
        Term(name=f"term {index}", centre=0, scale=1, coefficient=coefficient, training_range=(-3, 3))
        for index, coefficient in enumerate(coefficients)
    )
    reference = ReferenceCohort(name="simulated", n=0, events=0, risk_quantiles=(-1, 1), risk_sd=1, groups={})
    return Signature(terms=terms, covariance=covariance.tolist(), threshold=0, reference=reference)


def run_simulation(scenario_name: str, patient_count: int, cohort_count: int) -> pd.Series:
    """Return the rate of each result of `simulate_validation` over `cohort_count` seeded replicates."""
    rng = np.random.default_rng([list(SCENARIOS).index(scenario_name), patient_count])
    rows = [dict(simulate_validation(SCENARIOS[scenario_name], patient_count, rng)) for _ in range(cohort_count)]
    return pd.DataFrame(rows).astype(float).mean()


def main() -> None:
    """Print the rates in each scenario."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=300)
    parser.add_argument("--patients", type=int, default=100)
    arguments = parser.parse_args()
    rates = {name: run_simulation(name, arguments.patients, arguments.cohorts) for name in SCENARIOS}
    print(pd.DataFrame(rates).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
