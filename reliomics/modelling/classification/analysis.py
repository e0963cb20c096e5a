"""`reliomics classify`: estimate how well the features of a study predict a label in unseen patients."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import joblib
import numpy as np

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.classification.cohort import LabelledCohort, build_labelled_cohort
from reliomics.modelling.classification.comparators import ComparatorInputs, fit_comparators
from reliomics.modelling.classification.comparison import compare_classifiers
from reliomics.modelling.classification.config import NO_SELECTION, ClassificationConfig
from reliomics.modelling.classification.diagnostics import MIN_DIAGNOSTIC_CLASS_SIZE
from reliomics.modelling.classification.estimator import ClassifierPipelineConfig
from reliomics.modelling.classification.evaluation import (
    ClassificationFolds,
    ClassifierPredictions,
    PipelineEvaluator,
    PipelineResults,
)
from reliomics.modelling.classification.performance import (
    COMPARATOR_NAMES,
    MODEL,
    NO_REJECTION,
    PATIENTS_PER_FEATURE,
    WINNER,
    ClassifierPerformance,
    check_patients_per_feature,
)
from reliomics.modelling.classification.results import ClassificationResult
from reliomics.modelling.classification.target import ClassificationTarget
from reliomics.modelling.conditions import redact_values
from reliomics.modelling.dataset import FeatureDataset, SelectionLog
from reliomics.modelling.dense_features import DENSE_CASCADE
from reliomics.modelling.subgroups import build_subgroups
from reliomics.modelling.verdict import SHUFFLED
from reliomics.predictors.classifier import ClassifierEvaluation

ICC_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MAX_FEATURE_COUNT = 25
_MIN_HOLD_OUT_RATIO = 0.25
"""Held-out patients per training patient, as the review on signature development recommends."""


def classify_study(
    study: Study,
    target: ClassificationTarget,
    config: ClassificationConfig | None = None,
    *,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ClassificationResult:
    """Cross-validate a classifier with its comparators, then test it once on the held-out lesions, if any.

    Args:
        study: The features and the cohort table.
        target: The label to predict.
        config: The pipeline, the lesions to use and the resampling. None takes the defaults.
        jobs: Number of worker processes, which affects no result. None is one per core, up to one per fold.
        progress: Called once per lesion read and once per fold.

    Raises:
        InputError: If the labels, the conditions or the fold count leave too few comparable lesions.
    """
    config, log = config or ClassificationConfig(), SelectionLog()
    cohort, covariates, class_warnings = build_labelled_cohort(study, target, config, log)
    if config.min_sensitivity and len(cohort.class_names) > 2:
        raise InputError(f"--min-sensitivity needs two classes, got {len(cohort.class_names)}: pass --positive too")
    rows, test_rows = np.flatnonzero(~cohort.is_held_out), np.flatnonzero(cohort.is_held_out)
    rng = np.random.default_rng(config.seed)
    folds = ClassificationFolds.draw(cohort, rows, config.folds, config.rounds, rng)
    if np.isnan(ClassifierPredictions(folds, np.zeros((config.rounds, len(rows), len(cohort.class_names))), ()).auroc):
        raise InputError(f"none of the {config.folds} folds contains two classes to compare: reduce --folds")
    training_size = min(cohort.count_patients(fold.training_rows) for fold in folds)
    feature_count = config.features or int(np.clip(training_size // PATIENTS_PER_FEATURE - 1, 1, MAX_FEATURE_COUNT))
    if not study.has_replicates:
        config = config.model_copy(update={"min_icc": 0.0})
    control = ClassifierPipelineConfig(config.min_icc, config.selection, feature_count, config.model)
    pipeline = replace(control, is_calibrated=True, min_sensitivity=config.min_sensitivity)
    unfiltered_pipeline = replace(control, min_icc=0.0) if config.min_icc else pipeline
    permuted_codes = np.array([cohort.permute_labels(rng) for _ in range(config.permutations)])

    dataset = FeatureDataset.from_study(study, cohort.table, covariates, sites=cohort.site_codes, progress=progress)
    subgroups = build_subgroups(cohort.table, [name for name, _ in covariates.columns])
    evaluator = PipelineEvaluator(config.seed, jobs or min(joblib.cpu_count(), config.folds * config.rounds), progress)
    sweep = {
        threshold: (
            pipeline if threshold == config.min_icc else replace(control, min_icc=threshold),
            replace(control, min_icc=threshold, random_subset=True),
        )
        for threshold in sorted({*ICC_THRESHOLDS, config.min_icc})
        if dataset.has_replicates
    }
    results = evaluator.evaluate_pipelines("Cross-validation", dataset, folds, [pipeline, *chain(*sweep.values())])
    comparison = compare_classifiers(dataset, folds, control, evaluator, rng) if config.compare else None

    def measure_performance(
        results: PipelineResults, winner: ClassifierPredictions | None, stage: str
    ) -> ClassifierPerformance:
        """Add the comparators, and the voxel-shuffled and label-permuted controls, on the folds of `results`."""
        folds = results[pipeline].folds
        predictions = {MODEL: results[pipeline]} | evaluate_comparators(dataset, folds)
        if dataset.has_perturbations:
            shuffled_dataset = dataset.with_shuffled_voxels()
            shuffled = evaluator.evaluate_pipelines(f"Shuffled voxels, {stage}", shuffled_dataset, folds, [control])
            predictions[SHUFFLED] = shuffled[control]
        if config.min_icc:
            predictions[NO_REJECTION] = results[unfiltered_pipeline]
        if winner:
            predictions[WINNER] = winner
        permuted_aurocs = evaluator.compute_permuted_aurocs(
            f"Permuted labels, {stage}", dataset, folds, control, permuted_codes
        )
        return ClassifierPerformance(predictions, permuted_aurocs, config.seed, subgroups=subgroups)

    nested_predictions = comparison.nested_predictions if comparison else None
    cross_validation = measure_performance(results, nested_predictions, "cross-validation")
    _log_missing_features(dataset, log)
    warnings = [*class_warnings, *_collect_warnings(results[pipeline], training_size, config)]
    held_out = None
    if config.hold_out:
        test_folds = ClassificationFolds.hold_out(cohort, test_rows, rows)
        winner = comparison.winner if comparison else None
        test_pipelines = [pipeline, unfiltered_pipeline, winner or pipeline]
        test_results = evaluator.evaluate_pipelines("Held out", dataset, test_folds, test_pipelines)
        held_out = measure_performance(test_results, test_results[winner] if winner else None, "held out")
        held_out = replace(held_out, kind="held-out", population=redact_values([config.hold_out])[0])
        if held_out.patient_count < _MIN_HOLD_OUT_RATIO * cross_validation.patient_count:
            warnings.append(
                f"Only {held_out.patient_count} patients are held out against {cross_validation.patient_count} for "
                "training, and a test set should have a quarter as many or more."
            )
    return ClassificationResult(
        cohort=cohort,
        dataset=dataset,
        config=config,
        pipeline=pipeline,
        cross_validation=cross_validation,
        held_out=held_out,
        held_out_sites=tuple(_evaluate_held_out_sites(dataset, cohort, rows, control, evaluator)),
        by_threshold={icc: (results[reliable], results[random]) for icc, (reliable, random) in sweep.items()},
        comparison=comparison,
        notes=tuple(log.lines),
        warnings=tuple(warnings),
    )


def evaluate_comparators(dataset: FeatureDataset, folds: ClassificationFolds) -> dict[str, ClassifierPredictions]:
    """Return the predictions on `folds` of each model of volume and covariates that `dataset` allows, by its name.

    In cross-validation, volume alone is fitted once on all rows. Fitted per fold, a weak effect would take the sign
    opposite to that in the test lesions, and every gain over it would be optimistically biased.
    """
    cohort, predictions = folds.cohort, {}
    for key in ComparatorInputs.from_dataset(dataset, folds.rows).keys:
        is_fitted_once = key == "volume" and folds.training_rows is None
        fits = ClassificationFolds.hold_out(cohort, folds.rows, folds.rows) if is_fitted_once else folds
        fold_scores = []
        for _, rows, test_rows, _ in fits:
            inputs = ComparatorInputs.from_dataset(dataset, rows)
            models = fit_comparators(
                key, inputs[rows], cohort.codes[rows], len(cohort.class_names), cohort.site_codes[rows]
            )
            fold_scores.append(inputs[test_rows].predict_scores(models))
        scores = np.broadcast_to(fits.assemble_scores(fold_scores), (*folds.strata.shape, len(cohort.class_names)))
        predictions[COMPARATOR_NAMES[key]] = ClassifierPredictions(folds, scores, ())
    return predictions


def _evaluate_held_out_sites(
    dataset: FeatureDataset,
    cohort: LabelledCohort,
    rows: np.ndarray,
    pipeline: ClassifierPipelineConfig,
    evaluator: PipelineEvaluator,
) -> Iterator[ClassifierEvaluation]:
    """Test on each site of `rows` after training on the others, if both have enough lesions of every class."""
    for site in np.unique(cohort.site_names[rows]):
        test_rows = rows[cohort.site_names[rows] == site]
        training_rows = rows[~np.isin(cohort.patient_codes[rows], cohort.patient_codes[test_rows])]
        class_sizes = [
            np.bincount(cohort.codes[part], minlength=len(cohort.class_names)) for part in (test_rows, training_rows)
        ]
        if np.min(class_sizes) >= MIN_DIAGNOSTIC_CLASS_SIZE:
            folds = ClassificationFolds.hold_out(cohort, test_rows, training_rows)
            predictions = {
                MODEL: evaluator.evaluate_pipelines("Leave one site out", dataset, folds, [pipeline])[pipeline]
            }
            predictions |= evaluate_comparators(dataset, folds)
            performance = ClassifierPerformance(predictions, np.empty(0), evaluator.seed, "external")
            yield performance.build_evaluation(str(site))


def _log_missing_features(dataset: FeatureDataset, log: SelectionLog) -> None:
    missing_fractions = np.mean(~np.isfinite(dataset.values), axis=0)
    max_fraction = DENSE_CASCADE.max_missing_fraction
    is_dropped = missing_fractions > max_fraction
    for is_affected, relation, treatment in (
        ((missing_fractions > 0) & ~is_dropped, "at most", "are imputed from the other features"),
        (is_dropped, "over", "are left out"),
    ):
        if is_affected.any():
            log.add_note(
                f"Features that are undefined for {relation} {max_fraction:.0%} of the lesions, and "
                f"{treatment}: {is_affected.sum()}, such as {dataset.feature_names[is_affected.argmax()]}."
            )


def _collect_warnings(
    predictions: ClassifierPredictions, training_size: int, config: ClassificationConfig
) -> list[str]:
    warnings = []
    if config.selection != NO_SELECTION:
        warnings += check_patients_per_feature(training_size, predictions.max_selected_count + 1)
    if empty_count := sum(not summary.used_count for summary in predictions.models):
        warnings.append(
            f"In {empty_count} of {len(predictions.models)} folds no feature reached an ICC of {config.min_icc:g}, so "
            "the model had only volume and any covariates."
        )
    return warnings
