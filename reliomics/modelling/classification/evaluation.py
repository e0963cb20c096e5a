"""Classifier pipelines on the cross-validation engine, and the AUROC of their out-of-fold scores."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Self

import numpy as np
from sklearn.metrics import roc_curve

from reliomics.core.progress import ProgressCallback
from reliomics.modelling.classification.cohort import LabelledCohort
from reliomics.modelling.classification.estimator import ClassifierPipeline, ClassifierPipelineConfig, FitSummary
from reliomics.modelling.classification.preprocessor import ClassificationPreprocessor
from reliomics.modelling.cross_validation import Experiment, OutOfFoldPredictions, RepeatedFolds, cross_validate_all
from reliomics.modelling.dataset import FeatureDataset
from reliomics.stats.auroc import compute_auroc, list_scored_classes


@dataclass(frozen=True, eq=False)
class ClassificationFolds(RepeatedFolds):
    """Folds over the lesions of a cohort. All lesions of a patient are in one fold."""

    cohort: LabelledCohort

    @classmethod
    def draw(
        cls, cohort: LabelledCohort, rows: np.ndarray, fold_count: int, round_count: int, rng: np.random.Generator
    ) -> Self:
        """Draw stratified folds over `rows` of `cohort`."""
        fold_indices = np.array([cohort.assign_patient_folds(rows, fold_count, rng) for _ in range(round_count)])
        return cls(rows, fold_indices, cohort)

    @classmethod
    def hold_out(cls, cohort: LabelledCohort, test_rows: np.ndarray, training_rows: np.ndarray) -> Self:
        """Return the single fold that trains on `training_rows` and tests `test_rows`."""
        return cls(test_rows, np.zeros((1, len(test_rows)), int), cohort, training_rows=training_rows)

    @cached_property
    def codes(self) -> np.ndarray:
        """The class code of each of `rows`."""
        return self.cohort.codes[self.rows]

    @cached_property
    def strata(self) -> np.ndarray:
        """A code per fold and site, shape (rounds, rows). Scores are comparable only within one model and site."""
        return self.fold_indices * (self.cohort.site_codes.max() + 1) + self.cohort.site_codes[self.rows]


@dataclass(frozen=True, eq=False)
class ClassifierPredictions(OutOfFoldPredictions[FitSummary]):
    """The out-of-fold scores of one pipeline, shape (rounds, rows, classes), with their summaries."""

    folds: ClassificationFolds

    def compute_round_aurocs(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the AUROC, shape (rounds, resamples), for each row of the bootstrap `weights` (resamples, rows)."""
        rounds = zip(self.scores, self.folds.strata, strict=True)
        return np.array([compute_auroc(x[None], self.folds.codes, strata[None], weights) for x, strata in rounds])

    @cached_property
    def auroc(self) -> float:
        """The AUROC over the pairs within a fold and a site, averaged over rounds."""
        return float(self.compute_round_aurocs().mean())

    @cached_property
    def threshold_ratios(self) -> np.ndarray:
        """`scores` divided by the thresholds of the fold that gave them."""
        pairs = zip(self.folds, self.models, strict=True)
        return self.folds.assemble_scores(
            [self.scores[fold.round_index, fold.test_positions] / summary.thresholds for fold, summary in pairs]
        )

    @property
    def predicted_codes(self) -> np.ndarray:
        """The predicted class of each row, shape (rounds, rows)."""
        return self.threshold_ratios.argmax(axis=2)

    @cached_property
    def fold_aurocs(self) -> np.ndarray:
        """The AUROC of each fold that has a comparable pair."""
        aurocs = np.empty(len(self.folds))
        for index, fold in enumerate(self.folds):
            cells, codes = (None, fold.round_index, fold.test_positions), self.folds.codes[fold.test_positions]
            aurocs[index] = compute_auroc(self.scores[cells], codes, self.folds.strata[cells])[0]
        return aurocs[np.isfinite(aurocs)]

    @property
    def auroc_sd(self) -> float:
        """The sample SD of `fold_aurocs`; NaN with fewer than two."""
        return float(self.fold_aurocs.std(ddof=1)) if len(self.fold_aurocs) > 1 else float("nan")

    @property
    def mean_retained_count(self) -> float:
        """The mean number of features per fold that met the ICC threshold."""
        return float(np.mean([summary.retained_count for summary in self.models]))

    @property
    def max_selected_count(self) -> int:
        """The largest number of features in a fold's model."""
        return max(summary.used_count for summary in self.models)

    @property
    def selection_counts(self) -> Counter[int]:
        """The number of folds that have each feature in `FitSummary.feature_indices`, by that index."""
        return Counter(int(index) for summary in self.models for index in summary.feature_indices)


PipelineResults = dict[ClassifierPipelineConfig, ClassifierPredictions]


def compute_mean_roc(predictions: ClassifierPredictions, false_positive_rates: np.ndarray) -> np.ndarray:
    """Compute the mean ROC curve. Folds, sites and classes are weighted as in the AUROC, which is therefore its area.

    Args:
        predictions: Out-of-fold scores.
        false_positive_rates: The increasing positions in [0, 1] at which to evaluate the curve.

    Returns:
        The sensitivity at each position.
    """
    folds, class_curves = predictions.folds, []
    for class_code in list_scored_classes(predictions.scores.shape[2]):
        weighted_sum, total_pair_count = np.zeros(len(false_positive_rates)), 0
        for scores, strata in zip(predictions.scores, folds.strata, strict=True):
            for stratum in np.unique(strata):
                is_positive = folds.codes[strata == stratum] == class_code
                if pair_count := is_positive.sum() * (~is_positive).sum():
                    fpr, tpr, _ = roc_curve(is_positive, scores[strata == stratum, class_code])
                    weighted_sum += pair_count * np.interp(false_positive_rates, fpr, tpr)
                    total_pair_count += pair_count
        if total_pair_count:
            class_curves.append(weighted_sum / total_pair_count)
    return np.mean(class_curves, axis=0)


def generate_fold_seeds(seed: int, fold_count: int) -> list[int]:
    """Derive a seed for each fold from `seed`."""
    return [int(state) for state in np.random.SeedSequence(seed).generate_state(fold_count)]


@dataclass(frozen=True)
class PipelineEvaluator:
    """Cross-validates pipelines in worker processes. Each method's `stage` is the name shown by `progress`."""

    seed: int
    process_count: int
    progress: ProgressCallback

    def evaluate_pipelines(
        self,
        stage: str,
        dataset: FeatureDataset,
        folds: ClassificationFolds,
        pipelines: Iterable[ClassifierPipelineConfig],
    ) -> PipelineResults:
        """Return the predictions of each distinct pipeline."""
        return self.evaluate_on_fold_sets(stage, dataset, [folds], pipelines)[0]

    def evaluate_on_fold_sets(
        self,
        stage: str,
        dataset: FeatureDataset,
        fold_sets: Sequence[ClassificationFolds],
        pipelines: Iterable[ClassifierPipelineConfig],
    ) -> list[PipelineResults]:
        """Return the predictions of each distinct pipeline for each of `fold_sets`, which share one cohort."""
        distinct = list(dict.fromkeys(pipelines))
        fits = [(pipeline, fold_sets[0].cohort.codes) for pipeline in distinct]
        results = self._run_experiments(stage, dataset, fold_sets, fits)
        return [dict(zip(distinct, predictions, strict=True)) for predictions in results]

    def compute_permuted_aurocs(
        self,
        stage: str,
        dataset: FeatureDataset,
        folds: ClassificationFolds,
        pipeline: ClassifierPipelineConfig,
        permuted_codes: np.ndarray,
    ) -> np.ndarray:
        """Return the AUROC in the first round of `folds` for each row of `permuted_codes` (permutations, lesions)."""
        first_round = replace(folds, fold_indices=folds.fold_indices[:1])
        (results,) = self._run_experiments(stage, dataset, [first_round], [(pipeline, y) for y in permuted_codes])
        return np.array(
            [
                compute_auroc(result.scores, codes[folds.rows], first_round.strata)[0]
                for result, codes in zip(results, permuted_codes, strict=True)
            ]
        )

    def _run_experiments(
        self,
        stage: str,
        dataset: FeatureDataset,
        fold_sets: Sequence[ClassificationFolds],
        fits: Sequence[tuple[ClassifierPipelineConfig, np.ndarray]],
    ) -> list[list[ClassifierPredictions]]:
        """Return predictions by fold set and by pair of pipeline and class codes. Pipelines share a fold's seed."""
        cohort = fold_sets[0].cohort
        preprocessor = ClassificationPreprocessor(cohort.site_labels, cohort.patient_codes)
        seeds = iter(generate_fold_seeds(self.seed, sum(map(len, fold_sets))))
        fold_seeds = [list(islice(seeds, len(folds))) for folds in fold_sets]
        experiments = [
            Experiment(
                ClassifierPipeline(pipeline, len(cohort.class_names)),
                dataset,
                codes,
                folds,
                preprocessor=preprocessor,
                method="predict_proba",
                random_state=random_state,
                extract_model=attrgetter("summary_"),
            )
            for folds, random_state in zip(fold_sets, fold_seeds, strict=True)
            for pipeline, codes in fits
        ]
        results = iter(
            cross_validate_all(
                experiments, backend="processes", worker_count=self.process_count, stage=stage, progress=self.progress
            )
        )
        return [
            [ClassifierPredictions(folds, result.scores, result.models) for result in islice(results, len(fits))]
            for folds in fold_sets
        ]
