"""The coverage of the intervals that `reliomics train` prints, and its false positive rates, in simulated cohorts.

    python -m benchmarks.survival_simulation [--recipes default mrmr] [--replicates 10] [--output checks.csv]
    python -m benchmarks.survival_simulation --read checks.csv ...

Each replicate trains a profile for every effect and design in `benchmarks.survival_truth`, and compares its intervals
with the true values in a large population. The truth of a cross-validated statistic is the final model's performance.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.survival_truth import (
    DESIGNS,
    EFFECTS,
    FEATURE_COUNT,
    SITES,
    Design,
    OutcomeModel,
    Patients,
    draw_patients,
)
from reliomics.cohort.table_import import ImportOptions, import_table
from reliomics.core.progress import ignore_progress
from reliomics.modelling.columns import read_covariates
from reliomics.modelling.config import CrossValidationConfig
from reliomics.modelling.dataset import FeatureDataset, SelectionLog
from reliomics.modelling.survival.cohort import SurvivalCohort, build_survival_cohort
from reliomics.modelling.survival.comparison import SurvivalComparison, compare_survival_models
from reliomics.modelling.survival.estimator import RecipeEstimator
from reliomics.modelling.survival.export import ProfileMetadata, export_signature
from reliomics.modelling.survival.out_of_fold import summarise_cross_validation
from reliomics.modelling.survival.outcomes import OutcomeColumns, read_outcomes
from reliomics.modelling.survival.recipe import BUILT_IN_RECIPES
from reliomics.modelling.survival.results import (
    CLINICAL,
    CLINICAL_AND_VOLUME,
    FEATURE_SEARCH,
    SIGNATURE,
    SurvivalResults,
)
from reliomics.modelling.survival.search import RecipeCandidate
from reliomics.modelling.survival.site_holdout import evaluate_held_out_sites
from reliomics.modelling.verdict import VOLUME_ALONE
from reliomics.predictors.risk import compute_risk
from reliomics.predictors.signature import Signature, SignatureEvaluation
from reliomics.stats.estimate import Estimate

FALSE_POSITIVES = ("false 'better'", "false log-rank")
_FEATURELESS_EFFECTS = ("null", "volume")
_POPULATION_SIZE = 2000
_CHECKED_PATIENT_COUNT = 10
_COHORT_KEYS = ["recipe", "effect", "design", "seed", "replicate"]

Checks = Iterator[tuple[str, bool]]
"""The name of an interval and whether it covers the truth, or one of `FALSE_POSITIVES` and whether it occurred."""


@dataclass(frozen=True)
class SimulatedTraining:
    """What `train` reports for one cohort, and the population in which it is checked."""

    cohort: SurvivalCohort
    comparison: SurvivalComparison
    results: SurvivalResults
    signature: Signature
    training_truth: OutcomeModel
    truth: OutcomeModel

    def transform_population(self, model: RecipeEstimator) -> np.ndarray:
        """Return the standardised terms of `model`, shape (population, terms)."""
        dataset, patients = model.dataset_, self.truth.patients
        covariate_values = patients.ages[:, None][:, : len(dataset.covariates.columns)]
        population = replace(
            dataset,
            table=pd.DataFrame({"volume_mm3": patients.volumes_mm3}),
            values=patients.features[dataset.feature_names].to_numpy(),
            covariates=replace(dataset.covariates, values=covariate_values),
        )
        return model.transform(population.all_rows)

    def score_population(self, model: RecipeEstimator) -> np.ndarray:
        """Return the risk scores of `model`, shape (population,)."""
        return model.learner_.predict(self.transform_population(model))


def run_simulation(
    recipe: str,
    replicate_count: int,
    effects: Sequence[str] = EFFECTS,
    designs: Sequence[str] = tuple(DESIGNS),
    *,
    patient_count: int = 120,
    round_count: int = 5,
    seed: int = 0,
) -> Iterator[pd.DataFrame]:
    """Yield a table per replicate, with the `rate` at which each `check` was true in each of its cohorts."""
    if not BUILT_IN_RECIPES[recipe].features:  # The intervals describe the error given the candidate features.
        effects = [effect for effect in effects if effect in _FEATURELESS_EFFECTS]
    for replicate in range(replicate_count):
        rng, tables = np.random.default_rng([seed, replicate, *recipe.encode()]), []
        patients = draw_patients(patient_count, rng)
        # The permutation test gives no interval, so it is skipped.
        config = CrossValidationConfig(rounds=round_count, seed=replicate).model_copy(update={"permutations": 0})
        with tempfile.TemporaryDirectory() as directory:
            datasets = {
                has_readers: _import_patients(patients, has_readers, Path(directory) / str(has_readers), rng)
                for has_readers in sorted({DESIGNS[design].has_readers for design in designs})
            }
            for effect, design in itertools.product(effects, designs):
                model = OutcomeModel(patients, effect, DESIGNS[design])
                training = _train(datasets[model.design.has_readers], model, recipe, config, rng)
                checks = pd.DataFrame(_check_training(training), columns=["check", "rate"]).astype({"rate": float})
                rates = checks.groupby("check", sort=False, as_index=False).mean()
                tables.append(rates.assign(recipe=recipe, effect=effect, design=design, seed=seed, replicate=replicate))
        yield pd.concat(tables)


def _import_patients(
    patients: Patients, has_readers: bool, directory: Path, rng: np.random.Generator
) -> FeatureDataset:
    patient_ids = [f"P{index:05d}" for index in range(len(patients.ages))]
    table = patients.features.assign(patient_id=patient_ids, size=patients.volumes_mm3, age=patients.ages)
    table["site"] = np.resize(SITES, len(table))
    if has_readers:
        noise = rng.normal(size=patients.features.shape) * np.geomspace(0.03, 1.5, FEATURE_COUNT)
        second_reading = table.assign(**(patients.features + noise), reader="second")
        table = pd.concat([table.assign(reader="first"), second_reading])
    directory.mkdir()
    table.to_csv(directory / "table.csv", index=False)
    study = import_table(directory / "table.csv", directory / "study", ImportOptions(["feature_*"], volume="size"))
    return FeatureDataset.from_study(study, study.lesions.set_index("patient_id", drop=False))


@cache
def _build_population(effect: str, design: Design) -> OutcomeModel:
    return OutcomeModel(draw_patients(_POPULATION_SIZE, np.random.default_rng(0)), effect, design)


def _train(
    dataset: FeatureDataset, model: OutcomeModel, recipe: str, config: CrossValidationConfig, rng: np.random.Generator
) -> SimulatedTraining:
    """Run the steps of `train_signature` that depend on the outcomes."""
    design, table, notes = model.design, dataset.table, SelectionLog()
    cells = model.draw_outcomes(rng).astype(str).set_index(table.index)
    competing_values = ("2",) if design.event_probability < 1 else ()
    columns = OutcomeColumns(competing_values=competing_values, horizon_years=design.horizon_years)
    site = "site" if design.has_sites else "none"
    cohort = build_survival_cohort(dataset.study, table, read_outcomes(cells, columns), None, notes, site)
    if design.has_sites:
        dataset = replace(dataset, covariates=read_covariates(table, ["age"]))
    candidates = [RecipeCandidate(recipe, dataset, BUILT_IN_RECIPES[recipe])]
    comparison = compare_survival_models(candidates, cohort.target, config, ignore_progress)
    results = summarise_cross_validation(comparison, cohort, "cohort", (), notes)
    signature = export_signature(comparison.model, cohort, results, ProfileMetadata("model", "cohort"), None)
    return SimulatedTraining(cohort, comparison, results, signature, model, _build_population(model.effect, design))


def _covers(estimate: Estimate, truth: float) -> bool:
    return estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def _check_training(training: SimulatedTraining) -> Checks:
    comparison, z = training.comparison, training.transform_population(training.comparison.model)
    volume_sign = np.sign(comparison.predictions[VOLUME_ALONE].scores[0, 0])
    scores = {VOLUME_ALONE: volume_sign * training.truth.patients.volumes_mm3}
    scores[SIGNATURE] = scores[FEATURE_SEARCH] = z @ training.signature.coefficients
    for name in comparison.predictions.keys() - scores.keys():
        fold_model = comparison.predictions[name].models[0]
        model = RecipeEstimator(fold_model.recipe).fit(fold_model.dataset_.all_rows, training.cohort.target.training)
        scores[name] = training.score_population(model)
    yield from _check_comparisons(training, scores)
    yield from _check_sites_and_subgroups(training, scores)
    yield from _check_horizons(training, scores[SIGNATURE])
    yield from _check_signature(training, z)


def _check_comparisons(training: SimulatedTraining, scores: dict[str, np.ndarray]) -> Checks:
    truth, c_index, diagnostics = training.truth, training.results.c_index, training.results.diagnostics
    true_values = {name: truth.compute_c_index(scores[name]) for name in c_index.observed}

    def covers_gain(model: str, comparator: str) -> bool:
        return _covers(c_index.compute_gain(model, comparator), true_values[model] - true_values[comparator])

    yield "C-index", _covers(c_index.get_estimate(SIGNATURE), true_values[SIGNATURE])
    yield "gain over volume", covers_gain(SIGNATURE, VOLUME_ALONE)
    for name in (VOLUME_ALONE, CLINICAL, CLINICAL_AND_VOLUME, FEATURE_SEARCH):
        if name in c_index:
            yield "C-index of a comparator", _covers(c_index.get_estimate(name), true_values[name])
            if name != VOLUME_ALONE:
                yield "gain over a fitted comparator", covers_gain(SIGNATURE, name)
    for name in training.comparison.icc_groups:
        yield "C-index of an ICC group", _covers(c_index.get_estimate(name), true_values[name])
        for comparator in sorted({"all ICC", VOLUME_ALONE} - {name}):
            yield "gain of an ICC group", covers_gain(name, comparator)
    if truth.effect in _FEATURELESS_EFFECTS:
        # The verdict also needs the permutation test, so this is an upper bound.
        comparator = CLINICAL_AND_VOLUME if truth.design.has_sites and truth.effect == "volume" else VOLUME_ALONE
        yield FALSE_POSITIVES[0], c_index.compute_gain(SIGNATURE, comparator).low > 0
    if truth.effect == "null":
        yield FALSE_POSITIVES[1], (diagnostics.log_rank_p or 1) < 0.05
    if diagnostics.slope:
        yield "calibration slope", _covers(diagnostics.slope, truth.compute_calibration_slope(scores[SIGNATURE]))


def _check_sites_and_subgroups(training: SimulatedTraining, scores: dict[str, np.ndarray]) -> Checks:
    truth = training.truth

    def check_site(label: str, evaluation: SignatureEvaluation, model_scores: np.ndarray) -> Checks:
        mask = SITES[truth.sites] == evaluation.cohort
        c_index = truth.compute_c_index(model_scores, mask)
        gain = c_index - truth.compute_c_index(scores[VOLUME_ALONE], mask)
        yield f"C-index {label}", _covers(evaluation.c_index, c_index)
        yield f"gain {label}", _covers(evaluation.gain_over_volume, gain)

    for evaluation in training.results.by_site:
        yield from check_site("in a site", evaluation, scores[SIGNATURE])
    for evaluation, model in evaluate_held_out_sites(training.comparison, training.cohort):
        yield from check_site("in a held-out site", evaluation, training.score_population(model))
    for subgroup in training.results.performance.subgroups:
        relation, cut = subgroup.level.split()
        values = truth.patients.ages if subgroup.variable == "age" else truth.patients.volumes_mm3 / 1000
        mask = (values > float(cut)) == (relation == ">")
        yield "C-index in a subgroup", _covers(subgroup.c_index, truth.compute_c_index(scores[SIGNATURE], mask))


def _check_horizons(training: SimulatedTraining, scores: np.ndarray) -> Checks:
    """A horizon that omits a site is skipped, since its population is not the whole."""
    truth, results, signature = training.truth, training.results, training.signature
    for entry in (entry for entry in results.performance.discrimination if entry.n == results.n):
        yield "time-dependent AUC", _covers(entry.auc, truth.compute_auc(scores, entry.years))
        yield "Uno's C-index", _covers(entry.c_index_uno, truth.compute_uno_c_index(scores, entry.years))
    baselines = [signature.baselines[label] for label in np.unique(training.cohort.strata)]
    for calibration in (entry for entry in results.performance.calibration if entry.n == results.n):
        years, survival = calibration.years, truth.compute_survival(calibration.years)
        hazards = np.array([np.interp(years, baseline.years, baseline.cumulative_hazard) for baseline in baselines])
        risks = -np.expm1(-hazards[truth.sites] * np.exp(scores))
        yield "observed survival", _covers(calibration.observed, survival.mean())
        yield "observed to expected", _covers(calibration.observed_to_expected, (1 - survival.mean()) / risks.mean())
        true_bins = np.array_split(survival[np.argsort(-risks)], len(calibration.bins))
        for (_, estimate), true_bin in zip(calibration.bins, true_bins, strict=True):
            yield "survival of a calibration bin", _covers(estimate, true_bin.mean())
        for name, mask in (("low", scores <= signature.threshold), ("high", scores > signature.threshold)):
            if estimate := results.diagnostics.groups[name].curve.get_estimate(years):
                yield "survival of a risk group", _covers(estimate, survival[mask].mean())


def _check_signature(training: SimulatedTraining, z: np.ndarray) -> Checks:
    """A term's true hazard ratio is that of the best linear approximation of the log hazards by the model's terms."""
    signature, truth, training_log_hazards = training.signature, training.truth, training.training_truth.log_hazards
    true_ratios = np.exp(np.linalg.lstsq(z - z.mean(axis=0), truth.log_hazards)[0])
    for term, estimate, true_ratio in zip(signature.terms, signature.hazard_ratios, true_ratios, strict=True):
        kind = "features" if term.kind in ("feature", "score") else term.kind
        yield f"hazard ratio of {kind}", _covers(estimate, true_ratio)
    stratum_labels, rng = np.unique(training.cohort.strata), np.random.default_rng(training.comparison.config.seed)
    true_quantiles = np.percentile(training_log_hazards, np.arange(101))
    for row in rng.choice(len(z), _CHECKED_PATIENT_COUNT):
        risk = compute_risk(signature, z[row], z[row : row + 1], stratum_labels[truth.sites[row]])
        yield "risk score", risk.low <= truth.log_hazards[row] - training_log_hazards.mean() <= risk.high
        if truth.effect != "null":
            percentile = np.interp(truth.log_hazards[row], true_quantiles, np.arange(101))
            yield "risk percentile", risk.percentile_low - 0.5 <= percentile <= risk.percentile_high + 0.5
        for years, estimate in risk.survival.items():
            yield "survival band", _covers(estimate, truth.compute_survival(years)[row])


def format_rates(checks: pd.DataFrame, column: str) -> str:
    """Tabulate the percentage of each check for each value of `column`, and the number of cohorts."""
    rates = 100 * checks.pivot_table("rate", "check", column, sort=False)
    rates.loc["cohorts"] = checks[_COHORT_KEYS].drop_duplicates()[column].value_counts()
    return rates.to_string(na_rep="", float_format="{:.0f}".format)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recipes", nargs="+", choices=BUILT_IN_RECIPES, default=["default"])
    parser.add_argument("--effects", nargs="+", choices=EFFECTS, default=EFFECTS)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--replicates", type=int, default=10)
    parser.add_argument("--patients", type=int, default=120)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="a CSV file for the checks, rewritten after each replicate")
    parser.add_argument("--read", nargs="+", type=Path, default=[], help="summarise such files, and simulate nothing")
    arguments = parser.parse_args()
    tables = [pd.read_csv(path, keep_default_na=False) for path in arguments.read]
    settings = {"patient_count": arguments.patients, "round_count": arguments.rounds, "seed": arguments.seed}
    for recipe in [] if arguments.read else arguments.recipes:
        for table in run_simulation(recipe, arguments.replicates, arguments.effects, arguments.designs, **settings):
            tables.append(table)
            if arguments.output:
                pd.concat(tables).to_csv(arguments.output, index=False)
    checks = pd.concat(tables)
    print(*(format_rates(checks, column) for column in ("recipe", "effect", "design")), sep="\n\n")


if __name__ == "__main__":
    main()
