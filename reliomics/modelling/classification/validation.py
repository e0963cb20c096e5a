"""`reliomics validate` for a classifier: external validation and recalibration of a frozen model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from reliomics.cohort.manifest import Cohort
from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.classification.calibration import fit_calibration
from reliomics.modelling.classification.cohort import LabelledCohort
from reliomics.modelling.classification.comparators import ComparatorInputs
from reliomics.modelling.classification.estimator import FitSummary
from reliomics.modelling.classification.evaluation import ClassificationFolds, ClassifierPredictions
from reliomics.modelling.classification.performance import COMPARATOR_NAMES, MODEL, ClassifierPerformance
from reliomics.modelling.classification.target import MIN_CLASS_SIZE, apply_labelling
from reliomics.modelling.cohort_ranges import describe_image_shift
from reliomics.modelling.columns import find_cells, parse_categories
from reliomics.modelling.comparators import select_covariates
from reliomics.modelling.conditions import match_conditions
from reliomics.modelling.covariates import read_model_covariates
from reliomics.modelling.dataset import SelectionLog, require_model_inputs, select_lesions, tabulate_cohort
from reliomics.modelling.evaluations import add_evaluation
from reliomics.modelling.overlap import find_training_overlap, get_lesion_digests
from reliomics.modelling.sites import read_sites
from reliomics.modelling.subgroups import Subgroup, build_subgroups
from reliomics.modelling.verdict import SHUFFLED, VOLUME_ALONE
from reliomics.predictors.class_prediction import ClassPrediction
from reliomics.predictors.classifier import Classifier, ClassLabelling
from reliomics.predictors.terms import flag_out_of_range
from reliomics.profiles.profile import Profile
from reliomics.stats.auroc import compute_auroc, compute_class_aurocs

_PERMUTATION_COUNT = 200
MIN_VALIDATION_CLASS_SIZE = 2


@dataclass(frozen=True)
class ClassifierValidationOptions:
    """The settings of a classifier's validation.

    Attributes:
        cohort: The name of the cohort in reports.
        target: The column of the labels. None is the column of that name in training.
        where: Conditions, such as "site=A", that a lesion must all satisfy.
        impute: Whether a missing covariate is imputed, instead of being an error.
        site: The column of institutions, as in `read_sites`.
        seed: Seeds the bootstrap and the permutations.
    """

    cohort: str
    target: str | None = None
    where: Sequence[str] = ()
    impute: bool = False
    site: str | None = None
    seed: int = 0


@dataclass(frozen=True)
class ClassifierValidation:
    """The result of `validate_classifier`.

    Attributes:
        profile: The frozen profile.
        classifier: Its classifier.
        performance: On the labelled lesions.
        predictions: The rows of predictions.csv: one per lesion, labelled or not.
        raw_scores: The uncalibrated scores of the labelled lesions, shape (lesions, outputs).
        lesion_digests: Those of the labelled patients' lesions.
        notes: Notes on which lesions were included.
        warnings: Reasons to doubt the figures.
    """

    profile: Profile
    classifier: Classifier
    performance: ClassifierPerformance
    predictions: pd.DataFrame
    raw_scores: np.ndarray
    lesion_digests: frozenset[str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def verdict(self) -> str:
        """`ClassifierPerformance.verdict`, after a sentence on any overlap with the training set."""
        overlap = f"Not an independent validation: {self.overlap_count} lesions are of training patients. "
        return overlap * bool(self.overlap_count) + self.performance.verdict

    @property
    def overlap_count(self) -> int:
        """Number of labelled lesions whose patient was in the training set."""
        return int((self.predictions["in_training"] & (self.predictions["label"] != "")).sum())

    def to_metrics(self) -> dict[str, Any]:
        """Return the content of metrics.json."""
        return self.performance.to_metrics() | {
            "cohort": self.performance.population,
            "in_training": self.overlap_count,
            "verdict": self.verdict,
            "notes": self.notes,
            "warnings": self.warnings,
        }

    def record_evaluation(self) -> Profile:
        """Return the profile with this evaluation added, replacing any earlier one for the same cohort.

        Raises:
            InputError: If a patient was in the training set, so that the evaluation is not external.
        """
        if overlap_count := self.overlap_count:
            raise InputError(f"--record needs new patients, but {overlap_count} lesions were in the training set")
        evaluation = self.performance.build_evaluation(self.performance.population)
        evaluations = add_evaluation(self.classifier.evaluations, evaluation)
        return replace(self.profile, classifier=self.classifier.model_copy(update={"evaluations": evaluations}))

    def recalibrate_profile(self, name: str) -> Profile:
        """Return the profile, called `name`, with its calibration and threshold fitted to these lesions.

        Raises:
            InputError: If a class has fewer than `MIN_CLASS_SIZE` lesions, or a patient was in the training set.
        """
        classifier, codes = self.classifier, self.performance.folds.codes
        if (smallest_size := np.bincount(codes).min()) < MIN_CLASS_SIZE:
            raise InputError(f"--recalibrate needs {MIN_CLASS_SIZE} lesions of each class, got {smallest_size}")
        if overlap_count := self.overlap_count:
            raise InputError(f"--recalibrate needs new patients, but {overlap_count} lesions were in the training set")
        changes = {
            "calibration": fit_calibration(
                self.raw_scores, codes, len(classifier.class_names), classifier.min_sensitivity
            ),
            "calibration_cohort": self.performance.population,
            "lesion_digests": tuple(sorted(self.lesion_digests.union(classifier.lesion_digests))),
        }
        settings = self.profile.settings.model_copy(update={"name": name})
        return replace(self.profile, settings=settings, classifier=classifier.model_copy(update=changes))


def check_classifier_cohort(cohort: Cohort, classifier: Classifier, options: ClassifierValidationOptions) -> Cohort:
    """Check a cohort's labels and covariates before any image is measured, and restrict it to `options.where`."""
    rows = tabulate_cohort(cohort)
    rows = rows[match_conditions(rows, options.where)]
    _read_labels(rows, classifier, options)
    read_model_covariates(classifier, rows, options.impute)
    return cohort.select_lesions(set(rows["lesion_id"]))


def validate_classifier(
    profile: Profile, study: Study, options: ClassifierValidationOptions, progress: ProgressCallback = ignore_progress
) -> ClassifierValidation:
    """Classify every lesion of `study`, and compare the AUROC of the labelled ones with those of volume and chance.

    The predictions do not depend on the labels. Lesions far outside the training range are scored and flagged.

    Args:
        profile: A profile with a classifier.
        study: The new lesions, measured with the settings of `profile`.
        options: Which lesions to use, and how to read their columns.
        progress: Called after each lesion is scored.

    Raises:
        InputError: If `study` was measured with other settings, or its labels or covariates are invalid.
    """
    classifier, notes = profile.classifier, SelectionLog()
    assert classifier
    require_model_inputs(study, profile)

    table = select_lesions(study, options.where, notes)
    labelling, codes = _read_labels(table, classifier, options)
    if len(unlabelled_ids := table.index[codes < 0]):
        notes.add_note(
            f"Lesions without a class, which are scored but not evaluated: {len(unlabelled_ids)}.", unlabelled_ids
        )
    covariates, volumes_mm3 = _read_covariates(table, classifier, options, notes), table["volume_mm3"].to_numpy(float)
    selected = study.select_lesions(table["lesion_id"].tolist())
    raw_scores = classifier.compute_raw_scores(classifier.compute_columns(selected.given, volumes_mm3, covariates))
    predictions, shuffled_scores = _classify_outlines(classifier, selected, covariates, progress)

    term_values = classifier.collect_term_values(selected.given, volumes_mm3, covariates)
    is_outlying = (flag_out_of_range(classifier.terms, term_values) & np.isfinite(term_values)).any(axis=1)
    is_outlying |= classifier.flag_outlying_features(selected.given, volumes_mm3)
    in_training = find_training_overlap(classifier.lesion_digests, study, table.index)
    warnings = classifier.describe_imputation(selected.given) + describe_image_shift(classifier, table)
    if in_training.any():
        warnings.append(
            f"{in_training.sum()} of the {len(table)} lesions are of patients in the training set, so the figures are "
            "optimistically biased. predictions.csv marks them."
        )
    if is_outlying.any():
        warnings.append(
            f"{is_outlying.sum()} of the {len(table)} lesions are far outside the training range. They are kept, and "
            "predictions.csv marks them; `reliomics run` would give them no prediction."
        )

    rows, labelled = np.flatnonzero(codes >= 0), table[codes >= 0]
    sites = read_sites(labelled, notes.add_note, options.site, [labelling.column])
    sites = None if sites is None or sites.name == labelling.column else sites
    cohort = LabelledCohort.from_table(labelled, labelling, codes[rows], sites, np.ones(len(rows), bool))
    scores = {MODEL: classifier.calibration.compute_probabilities(raw_scores)}
    term_z = classifier.scaler.standardise_terms(term_values, volumes_mm3)
    inputs = ComparatorInputs(select_covariates(classifier.terms, term_z), volumes_mm3)
    scores |= {
        COMPARATOR_NAMES[key]: inputs.predict_scores(models)
        for key, models in classifier.comparators.items()
        if key in inputs.keys
    }
    if study.has_perturbations:
        scores[SHUFFLED] = shuffled_scores
    performance = _measure_performance(
        classifier, cohort, {name: values[rows] for name, values in scores.items()}, options
    )
    columns = {"label": np.array([*labelling.names, ""])[codes]}
    columns |= pd.DataFrame([prediction.to_row() for prediction in predictions], table.index).to_dict("series")
    return ClassifierValidation(
        profile=profile,
        classifier=classifier,
        performance=performance,
        predictions=table[["patient_id", "lesion_id", "volume_mm3"]].assign(
            **columns, out_of_range=is_outlying, in_training=in_training, flags=table["flags"]
        ),
        raw_scores=raw_scores[rows],
        lesion_digests=frozenset(get_lesion_digests(study, labelled.index)),
        notes=tuple(notes.lines),
        warnings=tuple(warnings),
    )


def select_volume_comparator(stored: ClassifierPredictions, volumes_mm3: np.ndarray) -> ClassifierPredictions:
    """Return the `stored` model of volume, or `volumes_mm3` (lesions,) in either direction if that has a higher AUROC.

    The classifier thus gets no credit for a direction or a shape of volume's effect that differs in this cohort.
    """
    folds, volumes = stored.folds, np.broadcast_to(volumes_mm3[:, None], stored.scores.shape)
    signs = np.where(compute_class_aurocs(volumes, folds.codes, folds.strata)[0] < 0.5, -1, 1)
    return max(stored, ClassifierPredictions(folds, signs * volumes, ()), key=lambda candidate: candidate.auroc)


def _read_labels(
    table: pd.DataFrame, classifier: Classifier, options: ClassifierValidationOptions
) -> tuple[ClassLabelling, np.ndarray]:
    labelling = classifier.labelling.model_copy(update={"column": options.target or classifier.labelling.column})
    if find_cells(table, labelling.column) is None:
        raise InputError(f"the cohort has no column {labelling.column!r} with the labels: name it with --target")
    codes = apply_labelling(table, labelling)
    sizes = np.bincount(codes[codes >= 0], minlength=len(labelling.names))
    if sizes.min() < MIN_VALIDATION_CLASS_SIZE:
        raise InputError(
            f"validation needs {MIN_VALIDATION_CLASS_SIZE} lesions of each class of {labelling.column}, but "
            f"{labelling.names[sizes.argmin()]} has {sizes.min()}"
        )
    return labelling, codes


def _read_covariates(
    table: pd.DataFrame, classifier: Classifier, options: ClassifierValidationOptions, notes: SelectionLog
) -> pd.DataFrame:
    """Return the covariates, with the column of sites if the classifier centres by site."""
    covariates = read_model_covariates(classifier, table, options.impute)
    if len(imputed_ids := table.index[covariates.isna().any(axis=1)]):
        notes.add_note(f"Lesions with a missing covariate, which is imputed: {len(imputed_ids)}.", imputed_ids)
    if column := classifier.strata_column:
        cells = find_cells(table, column)
        covariates[column] = "" if cells is None else classifier.match_levels(column, parse_categories(cells))
        if uncentred_count := int((~covariates[column].isin(classifier.stratum_names)).sum()):
            notes.add_note(
                f"Lesions whose {column} was not in training, so that they are not centred: {uncentred_count}."
            )
    return covariates


def _classify_outlines(
    classifier: Classifier, study: Study, covariates: pd.DataFrame, progress: ProgressCallback
) -> tuple[list[ClassPrediction], np.ndarray]:
    """Return each lesion's prediction, and the probabilities (lesions, classes) of its voxel-shuffled image."""
    predictions, shuffled = [], np.full((len(covariates), len(classifier.class_names)), np.nan)
    feature_names = pd.Index(classifier.feature_names)
    for row, lesion in enumerate(study.iter_outline_rows(classifier.feature_names)):
        features = pd.DataFrame(lesion.values, columns=feature_names)
        outline_covariates = covariates.iloc[np.full(len(features), row)]
        probabilities = classifier.predict_scores(features, lesion.volumes_mm3, outline_covariates)
        is_given_or_draw = np.isin(lesion.kind, ("given", "draw"))
        predictions.append(ClassPrediction.from_probabilities(classifier, probabilities[is_given_or_draw]))
        if study.has_perturbations:
            shuffled[row] = probabilities[lesion.kind == "shuffled"][0]
        progress("Scoring", row + 1, len(covariates))
    return predictions, shuffled


def _measure_performance(
    classifier: Classifier, cohort: LabelledCohort, scores: dict[str, np.ndarray], options: ClassifierValidationOptions
) -> ClassifierPerformance:
    """Evaluate `scores`, each of shape (lesions, classes), by model name."""
    folds = ClassificationFolds.hold_out(cohort, np.arange(len(cohort.codes)), np.empty(0, int))
    summary = FitSummary(0, 0, np.empty(0, int), classifier.calibration.thresholds)
    predictions = {name: ClassifierPredictions(folds, values[None], [summary]) for name, values in scores.items()}
    if np.isnan(predictions[MODEL].auroc):
        raise InputError(f"no {cohort.site_column} has two classes to compare: pass --site none to pool them")
    if VOLUME_ALONE in predictions:
        volumes_mm3 = cohort.table["volume_mm3"].to_numpy(float)
        predictions[VOLUME_ALONE] = select_volume_comparator(predictions[VOLUME_ALONE], volumes_mm3)
    rng = np.random.default_rng(options.seed)
    permuted_aurocs = np.concatenate(
        [
            compute_auroc(scores[MODEL][None], cohort.permute_labels(rng), folds.strata)
            for _ in range(_PERMUTATION_COUNT)
        ]
    )
    subgroups = build_subgroups(cohort.table, classifier.covariate_names)
    if column := cohort.site_column:
        subgroups += (Subgroup(column, str(site), cohort.site_names == site) for site in np.unique(cohort.site_names))
    return ClassifierPerformance(predictions, permuted_aurocs, options.seed, "external", options.cohort, subgroups)
