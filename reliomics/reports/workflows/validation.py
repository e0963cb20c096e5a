"""The work of `reliomics validate`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from reliomics.cohort.roles import RoleOverrides
from reliomics.cohort.scan_extraction import extract_scans
from reliomics.cohort.sources import read_cohort
from reliomics.cohort.study import HEADER_FILE, Study
from reliomics.cohort.table_import import ImportOptions, import_table
from reliomics.core.errors import InputError
from reliomics.core.output import check_output_directory
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.classification.validation import (
    ClassifierValidation,
    ClassifierValidationOptions,
    check_classifier_cohort,
    validate_classifier,
)
from reliomics.modelling.covariates import reject_other_unit
from reliomics.modelling.survival.outcomes import OutcomeColumns
from reliomics.modelling.survival.preflight import check_validation_cohort
from reliomics.modelling.survival.published import build_published_profile, is_signature_table
from reliomics.modelling.survival.recalibration import recalibrate_profile, record_evaluation
from reliomics.modelling.survival.validation import (
    SurvivalValidation,
    ValidationOptions,
    require_signature,
    validate_signature,
)
from reliomics.profiles.card import add_model_card
from reliomics.profiles.profile import PROFILE_OUTPUT_KIND, Profile, load_profile
from reliomics.reports.manuscript.classification import summarise_classifier_validation
from reliomics.reports.manuscript.survival import summarise_validation
from reliomics.reports.manuscript.writing import check_manuscript_directory, write_manuscript
from reliomics.reports.page import collect_figures
from reliomics.reports.validation import VALIDATION_OUTPUT_KIND, write_validation_report

STUDY_DIRECTORY = "validation-study"
"""Not "study": with `-o .`, that would replace the study that the profile was trained on."""


def run_validation(
    profile: str | Path,
    cohort: Path,
    output_directory: Path,
    options: ValidationOptions,
    *,
    record_directory: Path | None = None,
    recalibrate_directory: Path | None = None,
    manuscript_directory: Path | None = None,
    cutoff: float | None = None,
    target: str | None = None,
    outcome_table: Path | None = None,
    rois: Sequence[str] = (),
    roles: RoleOverrides | None = None,
    baseline: str | None = None,
    models: Path | None = None,
    deep_features: str | None = None,
    progress: ProgressCallback = ignore_progress,
    **extraction_options: Any,
) -> tuple[SurvivalValidation | ClassifierValidation, Study | None]:
    """Validate a profile on a cohort or a study, and write the report and any derived profiles.

    Args:
        profile: The name or path of a profile with a model, or the path of a table of published coefficients.
        cohort: A study directory, or a cohort as `read_cohort` takes it. A cohort is first measured into
            `STUDY_DIRECTORY` under `output_directory`. For a profile of imported features, a table is imported there.
        output_directory: Receives report.html, metrics.json and predictions.csv.
        options: Which patients to use, and how to read their columns.
        record_directory: If given, receives the profile with this evaluation recorded.
        recalibrate_directory: If given, receives the profile recalibrated to these patients.
        manuscript_directory: If given, receives the output of `write_manuscript`.
        cutoff: For published coefficients, the score above which a patient is at high risk.
        target: For a classifier, the column of the labels, if its name differs from that in training.
        outcome_table: A table of outcomes to join to a cohort.
        rois: The ROI names to measure in a cohort.
        roles: The columns of a cohort's table that the user assigned to roles.
        baseline: The label of the first time point in a cohort's table, if the labels do not show it.
        models: A directory of additional profiles and samplers.
        deep_features: The encoder of a profile that has deep features, if it has moved or is a MONAI bundle.
        progress: Receives the progress of measuring and scoring.
        **extraction_options: Further keyword arguments of `extract_cohort`, such as `outlines` and `jobs`.

    Returns:
        The validation, and the study that this call measured, or None if `cohort` was already a study.

    Raises:
        InputError: If an input is invalid, or an output directory is unusable or coincides with another path.
    """
    options = replace(options, is_published=is_signature_table(Path(profile)), recalibrate=bool(recalibrate_directory))
    frozen_profile = _load_frozen_profile(profile, cohort, options, cutoff, models)
    _reject_inapplicable_options(frozen_profile, options, target)
    if deep_features:
        frozen_profile = _locate_encoder(frozen_profile, deep_features)
    study_directory = output_directory / STUDY_DIRECTORY
    profile_directories = [directory for directory in (recalibrate_directory, record_directory) if directory]
    _check_output_directories(output_directory, profile_directories, [Path(profile), cohort, study_directory])
    check_manuscript_directory(
        manuscript_directory, [Path(profile), *profile_directories], [cohort, output_directory, study_directory]
    )

    settings, conditions, measured_study = frozen_profile.settings, options.where, None
    if settings.imported and cohort.is_file():
        measured_study = import_table(cohort, study_directory, ImportOptions.from_settings(settings, roles, baseline))
    elif not (cohort / HEADER_FILE).is_file():
        settings.require_measurable()
        manifest = read_cohort(cohort, outcome_table, rois, None, roles, baseline=baseline)
        if classifier := frozen_profile.classifier:
            manifest = check_classifier_cohort(manifest, classifier, _build_classifier_options(options, target))
        else:
            manifest = check_validation_cohort(manifest, frozen_profile, options)
        options = replace(options, where=())  # Already applied.
        measured_study = extract_scans(
            manifest,
            study_directory,
            settings,
            seed=options.seed,
            models=models,
            progress=progress,
            **extraction_options,
        )
    study = Study.open(cohort) if measured_study is None else measured_study
    model = frozen_profile.model
    if study.settings.imported and model and model.needs_volume and model.reference.volume_mm3:
        reject_other_unit("the volume in mm3", study.lesions["volume_mm3"], model.reference.volume_mm3)

    validation: SurvivalValidation | ClassifierValidation
    if frozen_profile.classifier:
        class_options = _build_classifier_options(options, target)
        validation = validate_classifier(frozen_profile, study, class_options, progress)
        summarise_run = partial(
            summarise_classifier_validation, validation, study, class_options, is_recalibrated=options.recalibrate
        )
    else:
        validation = validate_signature(frozen_profile, study, options, progress)
        summarise_run = partial(summarise_validation, validation, study, options)
    # Deriving a profile can raise, so it precedes all writing.
    derived_profiles = _derive_profiles(validation, record_directory, recalibrate_directory)
    with collect_figures() as figures:
        write_validation_report(validation, output_directory)
    for directory, derived_profile in derived_profiles.items():
        add_model_card(derived_profile).save(directory)
    if manuscript_directory:
        write_manuscript(summarise_run(), figures, manuscript_directory, conditions)
    return validation, measured_study


def _load_frozen_profile(
    profile: str | Path, cohort: Path, options: ValidationOptions, cutoff: float | None, models: Path | None
) -> Profile:
    """Load a profile that has a model, or build one from a table of published coefficients."""
    if options.is_published:
        if not (cohort / HEADER_FILE).is_file():
            raise InputError(
                f"{profile} is not a profile, and {cohort} is not a study: give the profile first or, for a table of "
                "coefficients, a study from `reliomics extract` or `reliomics import`"
            )
        return build_published_profile(Path(profile), Study.open(cohort), options, cutoff)
    if cutoff is not None:
        raise InputError(f"--cutoff applies to a table of coefficients, but {profile} is a profile with its own")
    frozen_profile = load_profile(profile, models)
    if not frozen_profile.classifier:
        require_signature(frozen_profile)
    return frozen_profile


def _locate_encoder(profile: Profile, deep_features: str) -> Profile:
    settings = profile.settings
    if not any(item.deep_features for item in (settings, *settings.sequences.values())):
        raise InputError(f"--deep-features locates a profile's encoder, but {profile.name} has none")
    return replace(profile, settings=settings.with_deep_features(deep_features))


def _build_classifier_options(options: ValidationOptions, target: str | None) -> ClassifierValidationOptions:
    return ClassifierValidationOptions(
        options.cohort, target, options.where, options.impute, options.site, options.seed
    )


def _reject_inapplicable_options(profile: Profile, options: ValidationOptions, target: str | None) -> None:
    if profile.signature and target:
        raise InputError(f"--target applies to a classifier, but {profile.name} has a survival signature")
    if profile.classifier and (options.strata or options.outcome != OutcomeColumns()):
        raise InputError(
            f"--strata and the time and event options apply to survival, but {profile.name} is a classifier"
        )


def _derive_profiles(
    validation: SurvivalValidation | ClassifierValidation,
    record_directory: Path | None,
    recalibrate_directory: Path | None,
) -> dict[Path, Profile]:
    """Return the profiles of --record and --recalibrate, by their directories."""
    if isinstance(validation, ClassifierValidation):
        record, recalibrate = validation.record_evaluation, validation.recalibrate_profile
    else:
        record, recalibrate = partial(record_evaluation, validation), partial(recalibrate_profile, validation)
    profiles = {record_directory: record()} if record_directory else {}
    if recalibrate_directory:
        profiles[recalibrate_directory] = recalibrate(recalibrate_directory.resolve().name)
    return profiles


def _check_output_directories(
    report_directory: Path, profile_directories: Sequence[Path], input_paths: Sequence[Path]
) -> None:
    used_paths = {path.resolve() for path in input_paths}
    outputs = [(report_directory, VALIDATION_OUTPUT_KIND)]
    outputs += [(directory, PROFILE_OUTPUT_KIND) for directory in profile_directories]
    for directory, kind in outputs:
        if directory.resolve() in used_paths:
            raise InputError(
                f"{directory} is given twice: --output, --record and --recalibrate must differ from each other and "
                "from the inputs"
            )
        used_paths.add(directory.resolve())
        check_output_directory(directory, kind)
