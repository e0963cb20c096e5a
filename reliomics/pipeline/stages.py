"""The stages of the main job, and their order. `assess` and the MONAI Deploy graph both run `STAGES`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.pipeline.applicability import find_risk_warnings, find_single_slice_violations, find_size_violations
from reliomics.pipeline.assessment import Assessment, AssessmentOptions, mark_failed, reuse_results
from reliomics.pipeline.assessment_types import (
    LoadedAssessment,
    MeasuredAssessment,
    SampledAssessment,
    SummarisedAssessment,
)
from reliomics.pipeline.clinical_measures import ClinicalMeasures
from reliomics.pipeline.covariates import resolve_covariates
from reliomics.pipeline.loading import load_inventory, open_input, outline_inventory
from reliomics.pipeline.measurement import measure_draws, preprocess_lesion, sample_region
from reliomics.predictors.class_prediction import find_classifier_violations, predict_class
from reliomics.predictors.classifier import Classifier
from reliomics.predictors.risk import find_range_violations, predict_risk
from reliomics.profiles.feature_names import format_sequence_feature

Stage = Callable[[Any, AssessmentOptions], Assessment]
"""Takes the result of the previous stage, and returns a copy with further fields set."""

_InputT = TypeVar("_InputT", bound=Assessment)
_ResultT = TypeVar("_ResultT", bound=Assessment)


def sample_masks(assessment: LoadedAssessment, options: AssessmentOptions) -> SampledAssessment:
    """Preprocess the lesion, and sample the outlines of other readers."""
    settings = assessment.settings
    region = replace(preprocess_lesion(assessment.lesion, settings), device=options.device)
    sampler = options.get_sampler(settings.sampler)
    draws = sample_region(
        region, settings, outlines=options.outlines, seed=options.seed, device=options.device, sampler=sampler
    )
    companions, notes = _run_on_companions(sample_masks, assessment.companions, assessment.notes + draws.notes, options)
    return SampledAssessment.from_assessment(assessment, region=region, draws=draws, companions=companions, notes=notes)


def compute_features(assessment: SampledAssessment, options: AssessmentOptions) -> MeasuredAssessment:
    """Compute the features of every outline, and the clinical measures of the given one."""
    measurement = measure_draws(
        assessment.lesion, assessment.region, assessment.draws, assessment.settings, engine=options.engine
    )
    companions, notes = _run_on_companions(compute_features, assessment.companions, assessment.notes, options)
    if assessment.sequence:
        own_features = measurement.features.rename(columns=partial(format_sequence_feature, assessment.sequence))
        tables = [companion.measurement.features for companion in companions]
        measurement = replace(measurement, features=own_features.join(tables) if tables else own_features)
    return MeasuredAssessment.from_assessment(
        assessment,
        measurement=measurement,
        clinical_measures=ClinicalMeasures.from_lesion(*(part.lesion for part in (assessment, *companions))),
        companions=companions,
        notes=notes + measurement.notes,
    )


def _run_on_companions(
    stage: Callable[[_InputT, AssessmentOptions], _ResultT],
    companions: Sequence[_InputT],
    lesion_notes: tuple[str, ...],
    options: AssessmentOptions,
) -> tuple[tuple[_ResultT, ...], tuple[str, ...]]:
    """Apply `stage` to a lesion's other sequences. Return the results, and `lesion_notes` followed by their notes."""
    results, notes = [], lesion_notes
    for companion in companions:
        try:
            result = stage(companion, options)
        except InputError as error:
            raise InputError(f"{companion.sequence}: {error}") from None
        results.append(replace(result, notes=()))
        notes += tuple(f"{companion.sequence}: {note}" for note in result.notes if note not in lesion_notes)
    return tuple(results), notes


def summarise_reliability(assessment: MeasuredAssessment, options: AssessmentOptions) -> SummarisedAssessment:
    """Tabulate each feature's spread over this lesion's outlines, with its ICC in the profile's cohort."""

    given, draws = assessment.measurement.features.iloc[0], assessment.measurement.features.iloc[1:]
    p05, p95 = draws.quantile([0.05, 0.95]).to_numpy()
    spread = pd.DataFrame({"value": given, "mean": draws.mean(), "sd": draws.std(), "p05": p05, "p95": p95})
    iccs = assessment.profile.reliability if assessment.profile.reliability is not None else pd.DataFrame()
    iccs = iccs.reindex(index=spread.index, columns=["icc", "icc_volume_adjusted", "reliable"])
    table = spread.join(iccs.assign(reliable=iccs["reliable"].eq(True)))
    return SummarisedAssessment.from_assessment(assessment, features=table.rename_axis("feature"))


def estimate_risk(assessment: SummarisedAssessment, options: AssessmentOptions) -> SummarisedAssessment:
    """Apply the profile's signature or classifier, or record the reasons why it does not apply."""
    lesion, profile, measurement = assessment.lesion, assessment.profile, assessment.measurement

    model, refusals = profile.model, assessment.refusals
    if model is None:
        refusals = refusals or (f"the profile {profile.name} has no signature",)
    if lesion.cut_by_field_of_view:
        refusals += ("the lesion is cut by the field of view, so its size and shape are those of a part",)
    if model is not None:
        refusals += tuple(find_single_slice_violations(profile.settings, model, lesion))
    if model is None or refusals:
        return replace(assessment, refusals=refusals)
    assert lesion.dicom
    header = lesion.dicom.images[0]
    covariates = resolve_covariates(model, lesion.patient_id, header, options.covariates, options.covariate_table)
    assessment = replace(assessment, covariates=covariates.values, notes=assessment.notes + covariates.notes)
    if covariates.problems:
        return replace(assessment, refusals=covariates.problems)
    inputs = (measurement.features, measurement.volumes_mm3, covariates.values)
    violations = (
        find_classifier_violations(model, *inputs)
        if isinstance(model, Classifier)
        else find_range_violations(model, *inputs)
    )
    if violations := violations or find_size_violations(model, measurement):
        return replace(assessment, refusals=tuple(violations))
    # The model's ranges of slice thickness and noise are those of the profile's first sequence.
    first_sequence = next(iter(profile.settings.sequences), "")
    first_part = next(part for part in (assessment, *assessment.companions) if part.sequence == first_sequence)

    notes = (
        *assessment.notes,
        *model.describe_imputation(measurement.features.iloc[:1]),
        *find_risk_warnings(profile.settings, model, first_part.lesion, first_part.measurement),
    )
    if isinstance(model, Classifier):
        prediction = predict_class(model, *inputs)
        return replace(assessment, prediction=prediction, notes=notes + prediction.notes)
    risk = predict_risk(model, *inputs)
    return replace(assessment, risk=risk, notes=notes + risk.notes)


STAGES: tuple[Stage, ...] = (sample_masks, compute_features, summarise_reliability, estimate_risk)


def run_stage(stage: Stage, assessments: Sequence[Assessment], options: AssessmentOptions) -> list[Assessment]:
    """Apply `stage` to each lesion of one series.

    An exception fails only its own lesion. Failed lesions are passed on, and duplicates take their original's results.
    """
    results: list[Assessment] = []
    for assessment in assessments:
        if assessment.duplicate_of:
            original = next(result for result in results if result.lesion_id == assessment.duplicate_of)
            assessment = reuse_results(original, assessment)
        elif not assessment.failure:
            try:
                assessment = stage(assessment, options)
            except Exception as error:
                assessment = mark_failed(assessment, error)
        results.append(assessment)
    return results


def assess(
    path: str | os.PathLike[str], profile: str | os.PathLike[str] | None = None, **options: Any
) -> list[Assessment]:
    """Compute each lesion's features and prediction, as `reliomics run` does, but without writing any files.

    Args:
        path: A directory or zip archive of DICOM images and outlines.
        profile: A profile's name or directory. None selects one for each lesion.
        **options: The other fields of `AssessmentOptions`, such as `rois`, `outlines` and `seed`.

    Returns:
        An assessment per lesion. A lesion that failed has the status "failed", and the cause as its message.

    Raises:
        InputError: If an option is invalid, or `path` holds no selected outline.

    Examples:
        >>> from pathlib import Path
        >>> from reliomics.phantom import lung_phantom, write_dicom
        >>> write_dicom(*lung_phantom(np.random.default_rng(0), spacing_mm=(2, 2, 4)), Path("case"))
        >>> (lesion,) = reliomics.assess("case", sampler="geometric", outlines=5)
        >>> lesion.roi, lesion.status, lesion.profile.name, len(lesion.features)
        ('GTV', 'ok', 'lung-ct', 439)
    """
    job_options = AssessmentOptions.from_keywords(profile=profile, **options)
    results = []
    with open_input(Path(path), job_options) as inventory:
        for outlined_inventory in outline_inventory(inventory, job_options):
            for assessments in load_inventory(outlined_inventory, job_options):
                for stage in STAGES:
                    assessments = run_stage(stage, assessments, job_options)
                results += assessments
    return results
