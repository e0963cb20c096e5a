"""Simulates the coverage of the intervals of `classify` and of a classifier's validation, and the rate of false claims.

    python -m benchmarks.classification_simulation [--cross-validation COHORTS] [--external COHORTS] [--rounds N]

The true value of a statistic is that of the fitted models in a large new sample. The features are already standardised,
so the unsupervised preprocessing is skipped. Claims are counted without the permutation test, which only removes some.
A hold-out set and a left-out site have the intervals of an external validation.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise

import numpy as np
import pandas as pd
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from reliomics.modelling.classification.cohort import LabelledCohort
from reliomics.modelling.classification.comparators import ComparatorInputs, fit_comparators
from reliomics.modelling.classification.config import ClassificationConfig
from reliomics.modelling.classification.diagnostics import PatientBootstrap, estimate_calibration_slope
from reliomics.modelling.classification.estimator import ClassifierPipeline, ClassifierPipelineConfig
from reliomics.modelling.classification.evaluation import ClassificationFolds, ClassifierPredictions
from reliomics.modelling.classification.feature_groups import FeatureGroups
from reliomics.modelling.classification.performance import (
    CLINICAL_AND_VOLUME,
    COMPARATORS,
    MODEL,
    ClassifierPerformance,
)
from reliomics.modelling.classification.preprocessor import FeatureMatrix
from reliomics.modelling.classification.target import MIN_CLASS_SIZE
from reliomics.modelling.classification.validation import MIN_VALIDATION_CLASS_SIZE, select_volume_comparator
from reliomics.modelling.subgroups import Subgroup
from reliomics.modelling.verdict import SHUFFLED, VOLUME_ALONE
from reliomics.predictors.classifier import ClassLabelling
from reliomics.predictors.comparators import Comparator, ComparatorKey
from reliomics.stats.calibration import assign_quantile_bins
from reliomics.stats.estimate import Estimate

_DEFAULTS = ClassificationConfig()
_FEATURE_COUNT, _FIXED_COUNT = 30, 2
_GROUPS = FeatureGroups.from_names([f"family{index // 5}_statistic{index % 5}" for index in range(_FEATURE_COUNT)])
_ICC = np.where(np.arange(_FEATURE_COUNT) // 5 == 1, 0.0, 1.0)
"""It lets the control reject the five features of texture, and so stand for the voxel-shuffled images."""
_PIPELINE = ClassifierPipelineConfig(_DEFAULTS.min_icc, _DEFAULTS.selection, 0, _DEFAULTS.model, is_calibrated=True)
_CONTROL = replace(_PIPELINE, min_icc=0.5, is_calibrated=False)
_TRUTH_SAMPLE_SIZES = {"cross-validation": 2000, "external": 10_000}
_EXTERNAL_COHORTS_PER_MODEL = 50

Outcomes = dict[str, float]
"""By statistic, the fraction of its intervals that covered. By false claim, whether it was made."""


@dataclass(frozen=True)
class Scenario:
    """A distribution of cohorts.

    Attributes:
        volume_effect: The log odds as a function of standardised log volume, if it has an effect.
        covariate_effect: The log odds per SD of the covariate.
        texture_effect: The log odds per SD of a latent factor, which five noisy features measure. Five more measure
            the volume.
        intercepts: The log odds of each class after the first. The effects apply to the last class.
        lesion_count: The size of a cohort.
        lesions_per_patient: The mean of a geometric distribution. A patient's lesions have one class.
    """

    volume_effect: Callable[[np.ndarray], np.ndarray] | None = None
    covariate_effect: float = 0
    texture_effect: float = 0
    intercepts: tuple[float, ...] = (-0.4,)
    lesion_count: int = 100
    lesions_per_patient: float = 4 / 3


SCENARIOS = {
    "no effect": Scenario(),
    "linear volume": Scenario(lambda volume: 1.2 * volume),
    "U-shaped volume": Scenario(lambda volume: 1.2 * (volume**2 - 1)),
    "covariate": Scenario(covariate_effect=1.2),
    "weak texture": Scenario(texture_effect=0.7),
    "strong texture": Scenario(texture_effect=2),
    "rare class": Scenario(texture_effect=1.5, intercepts=(-2.6,)),
    "small cohort": Scenario(texture_effect=4, lesion_count=40),
    "many lesions": Scenario(texture_effect=1.5, lesions_per_patient=3),
    "five classes": Scenario(texture_effect=1.5, intercepts=(0, 0, 0, -0.4)),
}


@dataclass(frozen=True)
class SimulatedLesions:
    """Log volume, the covariate and the features as the columns of `z`, with each lesion's class and patient."""

    z: np.ndarray
    codes: np.ndarray
    patients: np.ndarray
    class_count: int

    @classmethod
    def generate(
        cls, scenario: Scenario, count: int, rng: np.random.Generator, min_class_size: int = 0
    ) -> "SimulatedLesions":
        """Draw `count` lesions, repeatedly until each class has the `min_class_size` patients that a command needs."""
        class_count = len(scenario.intercepts) + 1
        while True:
            is_first = np.append(True, rng.random(count - 1) < 1 / scenario.lesions_per_patient)
            patients = np.cumsum(is_first) - 1
            volume, covariate, texture = rng.normal(size=(3, count))[:, patients]
            log_odds = np.tile(np.array(scenario.intercepts, float), (count, 1))
            log_odds[:, -1] += scenario.covariate_effect * covariate + scenario.texture_effect * texture
            log_odds[:, -1] += scenario.volume_effect(volume) if scenario.volume_effect else 0
            cumulative = softmax(np.column_stack([np.zeros(count), log_odds]), axis=1).cumsum(axis=1)
            codes = np.sum(rng.random(count)[patients, None] > cumulative[:, :-1], axis=1)
            if np.bincount(codes[is_first], minlength=class_count).min() >= min_class_size:
                break
        patient_noise, lesion_noise = rng.normal(size=(2, count, _FEATURE_COUNT))
        features = 0.7 * (patient_noise[patients] + lesion_noise)
        features[:, :10] = 0.6 * features[:, :10] + 0.8 * np.repeat(np.column_stack([volume, texture]), 5, axis=1)
        return cls(np.column_stack([volume, covariate, features]), codes, patients, class_count)

    @property
    def rows(self) -> np.ndarray:
        """The indices of all lesions."""
        return np.arange(len(self.z))

    @cached_property
    def cohort(self) -> LabelledCohort:
        """The lesions as a cohort of one site."""
        labelling = ClassLabelling(column="label", names=tuple(map(str, range(self.class_count))))
        return LabelledCohort.from_table(pd.DataFrame(index=self.patients), labelling, self.codes, None, self.codes < 0)

    @property
    def comparator_inputs(self) -> ComparatorInputs:
        """The covariate and the volumes."""
        return ComparatorInputs({"covariate": self.z[:, 1]}, np.exp(self.z[:, 0]))

    def build_matrix(self, rows: np.ndarray) -> FeatureMatrix:
        """Return the input of a `ClassifierPipeline` for `rows`."""
        indices, weights = np.arange(_FEATURE_COUNT), np.ones(_FEATURE_COUNT)
        return FeatureMatrix(self.z[rows], _FIXED_COUNT, indices, _ICC, weights, _GROUPS, self.patients[rows])

    def fit_comparator(self, key: ComparatorKey, rows: np.ndarray) -> tuple[Comparator, ...]:
        """Fit the comparator `key` on `rows`."""
        return fit_comparators(key, self.comparator_inputs[rows], self.codes[rows], self.class_count, 0 * rows)


@dataclass(frozen=True)
class FittedModels:
    """The classifier, its control and its comparators, each by its name in a `ClassifierPerformance`."""

    pipelines: dict[str, ClassifierPipeline]
    comparators: dict[str, tuple[Comparator, ...]]

    @classmethod
    def fit(
        cls, lesions: SimulatedLesions, rows: np.ndarray, volume_model: tuple[Comparator, ...], seed: int
    ) -> "FittedModels":
        """Fit on `rows`. As in `classify`, `volume_model` is that of the whole cohort."""
        matrix = lesions.build_matrix(rows)
        pipelines = {
            name: ClassifierPipeline(config, lesions.class_count, seed).fit(matrix, lesions.codes[rows])
            for name, config in ((MODEL, _PIPELINE), (SHUFFLED, _CONTROL))
        }
        clinical_model = lesions.fit_comparator("clinical_and_volume", rows)
        return cls(pipelines, {VOLUME_ALONE: volume_model, CLINICAL_AND_VOLUME: clinical_model})

    def predict_scores(self, lesions: SimulatedLesions, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the scores, shape (rows, classes), by name."""
        matrix, inputs = lesions.build_matrix(rows), lesions.comparator_inputs[rows]
        scores = {name: pipeline.predict_proba(matrix) for name, pipeline in self.pipelines.items()}
        return scores | {name: inputs.predict_scores(models) for name, models in self.comparators.items()}


def predict_external(models: Sequence[FittedModels], lesions: SimulatedLesions) -> dict[str, ClassifierPredictions]:
    """Score all `lesions` with each of `models`, as a round of one fold."""
    folds = ClassificationFolds(lesions.rows, np.zeros((len(models), len(lesions.rows)), int), lesions.cohort)
    scores = [model.predict_scores(lesions, lesions.rows) for model in models]
    summaries = [model.pipelines[MODEL].summary_ for model in models]
    return {name: ClassifierPredictions(folds, np.array([x[name] for x in scores]), summaries) for name in scores[0]}


@dataclass(frozen=True)
class TrueValues:
    """The statistics of `predictions` for a large sample, pooled over the models of `round_count` rounds."""

    predictions: dict[str, ClassifierPredictions]
    round_count: int = 1

    @cached_property
    def class_statistics(self) -> list[dict[str, float]]:
        """The diagnostics of each class that `ClassifierPerformance.diagnostics` has."""
        model = self.predictions[MODEL]
        class_count, results = model.scores.shape[2], []
        bootstrap = PatientBootstrap(model.folds.rows, np.ones((2, len(model.folds.rows))))
        for code in range(class_count == 2, class_count):
            is_predicted, probabilities = model.predicted_codes == code, model.scores[..., code]
            is_case = np.broadcast_to(model.folds.codes == code, is_predicted.shape)
            slope = estimate_calibration_slope(is_case[0], probabilities, bootstrap)
            results.append(
                {
                    "sensitivity": is_predicted[is_case].mean(),
                    "specificity": 1 - is_predicted[~is_case].mean(),
                    "ppv": is_case[is_predicted].mean() if is_predicted.any() else np.nan,
                    "npv": 1 - is_case[~is_predicted].mean() if not is_predicted.all() else np.nan,
                    "prevalence": is_case.mean(),
                    "observed to expected": is_case.mean() / probabilities.mean(),
                    "calibration slope": slope.value if slope else np.nan,
                }
            )
        return results

    def compute_bin_frequencies(self, code: int, probabilities: np.ndarray) -> list[float]:
        """Return the frequency of the class `code` within each calibration bin of a cohort's `probabilities`."""
        model, bin_indices = self.predictions[MODEL], assign_quantile_bins(probabilities)
        bins = [probabilities[bin_indices == index] for index in np.unique(bin_indices)]
        edges = [(lower.max() + upper.min()) / 2 for lower, upper in pairwise(bins)]
        scores = model.scores[..., code].reshape(self.round_count, -1, len(model.folds.codes)).mean(axis=0)
        true_indices, is_case = np.digitize(scores, edges), np.broadcast_to(model.folds.codes == code, scores.shape)
        return [is_case[mask].mean() if (mask := true_indices == index).any() else np.nan for index in range(len(bins))]


def simulate_cross_validation(scenario: Scenario, rng: np.random.Generator, round_count: int) -> Iterator[Outcomes]:
    """Yield the outcomes of `classify` on one new cohort after another."""
    while True:
        lesions = SimulatedLesions.generate(scenario, scenario.lesion_count, rng, MIN_CLASS_SIZE)
        folds = ClassificationFolds.draw(lesions.cohort, lesions.rows, _DEFAULTS.folds, round_count, rng)
        volume_model = lesions.fit_comparator("volume", lesions.rows)
        models = [FittedModels.fit(lesions, fold.training_rows, volume_model, seed) for seed, fold in enumerate(folds)]
        scores = [model.predict_scores(lesions, fold.test_rows) for model, fold in zip(models, folds, strict=True)]
        summaries = [model.pipelines[MODEL].summary_ for model in models]
        predictions = {
            name: ClassifierPredictions(folds, folds.assemble_scores([x[name] for x in scores]), summaries)
            for name in scores[0]
        }
        population = SimulatedLesions.generate(scenario, _TRUTH_SAMPLE_SIZES["cross-validation"], rng)
        truth = TrueValues(predict_external(models, population), round_count)
        yield score_intervals(ClassifierPerformance(predictions, np.empty(0), 0), truth, scenario)


def simulate_external_validation(scenario: Scenario, rng: np.random.Generator) -> Iterator[Outcomes]:
    """Yield the outcomes of `validate` on one new cohort after another. A fitted model serves several cohorts."""

    def predict_new_lesions(models: FittedModels, count: int) -> dict[str, ClassifierPredictions]:
        lesions = SimulatedLesions.generate(scenario, count, rng, MIN_VALIDATION_CLASS_SIZE)
        predictions, volumes = predict_external([models], lesions), lesions.comparator_inputs.volumes_mm3
        return predictions | {VOLUME_ALONE: select_volume_comparator(predictions[VOLUME_ALONE], volumes)}

    while True:
        lesions = SimulatedLesions.generate(scenario, scenario.lesion_count, rng, MIN_CLASS_SIZE)
        models = FittedModels.fit(lesions, lesions.rows, lesions.fit_comparator("volume", lesions.rows), 0)
        truth = TrueValues(predict_new_lesions(models, _TRUTH_SAMPLE_SIZES["external"]))
        for _ in range(_EXTERNAL_COHORTS_PER_MODEL):
            predictions = predict_new_lesions(models, scenario.lesion_count)
            yield score_intervals(ClassifierPerformance(predictions, np.empty(0), 0, "external"), truth, scenario)


def pair_intervals(
    performance: ClassifierPerformance, truth: TrueValues
) -> Iterator[tuple[str, Estimate | None, float]]:
    """Yield each interval of `performance`, with the name of its statistic and the true value."""
    comparison, true_auroc = performance.baseline_comparison, truth.predictions[MODEL].auroc
    yield "AUROC", comparison.estimate, true_auroc
    for name in comparison.model_names[1:]:
        yield f"AUROC of {COMPARATORS[name]}", comparison.bootstrap.get_estimate(name), truth.predictions[name].auroc
        yield (
            f"gain over {COMPARATORS[name]}",
            comparison.compute_gain(name),
            true_auroc - truth.predictions[name].auroc,
        )
    rows = performance.folds.rows
    for subgroup in replace(performance, subgroups=[Subgroup("half", "first", rows < len(rows) // 2)]).subgroup_aurocs:
        yield "AUROC in a subgroup", subgroup.auroc, true_auroc
    for diagnostics, true_values in zip(performance.diagnostics, truth.class_statistics, strict=True):
        calibration, code = diagnostics.calibration, int(diagnostics.name)
        estimates = vars(diagnostics.accuracy) | {
            "prevalence": calibration.observed,
            "observed to expected": calibration.observed_to_expected,
            "calibration slope": calibration.slope,
        }
        yield from ((name, estimate, true_values[name]) for name, estimate in estimates.items())
        frequencies = truth.compute_bin_frequencies(code, performance.predictions[MODEL].scores[..., code].mean(axis=0))
        for (_, estimate), frequency in zip(calibration.bins, frequencies, strict=True):
            yield "calibration bin", estimate, frequency


def score_intervals(performance: ClassifierPerformance, truth: TrueValues, scenario: Scenario) -> Outcomes:
    """Return the coverage of each statistic, and whether each claim that is false in `scenario` was made."""
    coverages = defaultdict(list)
    for name, estimate, true_value in pair_intervals(performance, truth):
        if estimate and np.isfinite(true_value):
            coverages[name].append(estimate.low <= true_value <= estimate.high)
    outcomes = {name: float(np.mean(values)) for name, values in coverages.items()}
    if scenario.texture_effect:
        return outcomes
    comparison = performance.baseline_comparison
    outcomes["false: adds to the covariates"] = comparison.compute_gain(CLINICAL_AND_VOLUME).low > 0
    outcomes["false: better than shuffled"] = comparison.compute_gain(SHUFFLED).low > 0
    if not scenario.covariate_effect:
        outcomes["false: better than volume"] = comparison.beats_volume and comparison.estimate.low > 0.5
    if not (scenario.covariate_effect or scenario.volume_effect):
        outcomes["false: better than chance"] = comparison.estimate.low > 0.5
    return outcomes


def run_simulation(kind: str, name: str, cohort_count: int, round_count: int = _DEFAULTS.rounds) -> pd.DataFrame:
    """Return the outcomes of "cross-validation" or "external" in the scenario `name`, with a row per cohort."""
    scenario, rng = SCENARIOS[name], np.random.default_rng(list(SCENARIOS).index(name))
    outcomes = (
        simulate_external_validation(scenario, rng)
        if kind == "external"
        else simulate_cross_validation(scenario, rng, round_count)
    )
    with threadpool_limits(1):
        return pd.DataFrame(islice(outcomes, cohort_count), dtype=float)


def main() -> None:
    """Print each rate by scenario, and pooled over the scenarios."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cross-validation", type=int, default=100, help="cohorts per scenario")
    parser.add_argument("--external", type=int, default=1000, help="cohorts per scenario")
    parser.add_argument("--rounds", type=int, default=_DEFAULTS.rounds)
    arguments = parser.parse_args()
    for kind, cohort_count in (("external", arguments.external), ("cross-validation", arguments.cross_validation)):
        if cohort_count:
            tables = {name: run_simulation(kind, name, cohort_count, arguments.rounds) for name in SCENARIOS}
            rates = pd.DataFrame({name: table.mean() for name, table in tables.items()})
            rates = rates.assign(all=pd.concat(tables).mean()).rename_axis(columns=kind)
            print(rates.to_string(float_format="{:.3f}".format, na_rep=""), flush=True)


if __name__ == "__main__":
    main()
