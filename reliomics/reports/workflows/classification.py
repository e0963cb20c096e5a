"""The work of `reliomics classify`."""

from pathlib import Path

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.output import stage_output_directory
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.classification.analysis import classify_study
from reliomics.modelling.classification.config import ClassificationConfig
from reliomics.modelling.classification.export import build_classifier_profile
from reliomics.modelling.classification.results import ClassificationResult
from reliomics.modelling.classification.target import ClassificationTarget
from reliomics.modelling.conditions import format_cohort_name
from reliomics.reports.classification import write_classification_report
from reliomics.reports.manuscript.classification import summarise_classification
from reliomics.reports.manuscript.writing import check_manuscript_directory, write_manuscript
from reliomics.reports.page import collect_figures

CLASSIFICATION_OUTPUT_KIND = "the results of `reliomics classify`"
PROFILE_SUBDIRECTORY = "profile"
"""Holds the profile alone. The output directory is a profile too, but its predictions.csv has patient IDs."""


def run_classification(
    study_directory: Path,
    output_directory: Path,
    target: ClassificationTarget,
    config: ClassificationConfig,
    *,
    cohort_name: str | None = None,
    manuscript_directory: Path | None = None,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ClassificationResult:
    """Run `classify_study`, which documents the parameters, and write the report and the profile.

    The profile is named after `output_directory`. `cohort_name`, the training cohort's name in reports, defaults to
    that of `study_directory`. `manuscript_directory`, if given, receives the output of `write_manuscript`.

    Raises:
        InputError: If an input is invalid, or `output_directory` is unusable or is the study.
    """
    if output_directory.resolve() == study_directory.resolve():
        raise InputError(f"--output must differ from the study directory, got {output_directory}")
    check_manuscript_directory(manuscript_directory, [output_directory], [study_directory])
    study = Study.open(study_directory)
    with stage_output_directory(output_directory, CLASSIFICATION_OUTPUT_KIND) as staging_directory:
        result = classify_study(study, target, config, jobs=jobs, progress=progress)
        cohort_name = cohort_name or format_cohort_name(study_directory, config.where)
        profile = build_classifier_profile(result, output_directory.resolve().name, cohort_name, progress)
        (staging_directory / PROFILE_SUBDIRECTORY).mkdir()
        for directory in (staging_directory, staging_directory / PROFILE_SUBDIRECTORY):
            profile.write(directory)
        with collect_figures() as figures:
            write_classification_report(result, staging_directory)
    if manuscript_directory:
        write_manuscript(summarise_classification(result, study, profile), figures, manuscript_directory)
    return result
