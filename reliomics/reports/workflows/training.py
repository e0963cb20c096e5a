"""The work of `reliomics train`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.output import check_output_directory
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.conditions import format_cohort_name
from reliomics.modelling.survival.export import ProfileMetadata
from reliomics.modelling.survival.training import SurvivalTrainingOptions, SurvivalTrainingResult, train_signature
from reliomics.profiles.icc_tables import read_icc_table
from reliomics.reliability.whitelist import combine_iccs
from reliomics.reports.manuscript.survival import summarise_training
from reliomics.reports.manuscript.writing import check_manuscript_directory, write_manuscript
from reliomics.reports.page import collect_figures
from reliomics.reports.training import TRAINING_OUTPUT_KIND, write_training_report


def run_training(
    study_directories: Sequence[Path],
    output_directory: Path,
    options: SurvivalTrainingOptions,
    metadata: ProfileMetadata,
    *,
    also_reliable_in: Sequence[Path] = (),
    icc_table: Path | None = None,
    manuscript_directory: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> SurvivalTrainingResult:
    """Train a signature, and write its profile, report.html and metrics.json.

    Args:
        study_directories: Outputs of `extract`; see `train_signature`.
        output_directory: Receives the profile and the report.
        options: The patients, the model and the resampling.
        metadata: Descriptive fields. If empty, `name` is that of `output_directory`, `cohort` that of the first study
            with `options.where`, and `whitelist_source` that of `icc_table`.
        also_reliable_in: Study directories to open and add to `options.also_reliable_in`.
        icc_table: A table of ICCs, whose median per feature replaces `options.fixed_icc`.
        manuscript_directory: If given, receives the output of `write_manuscript`.
        progress: Called once per lesion read and once per fold.

    Raises:
        InputError: If an input is invalid, or `output_directory` is unusable or is one of the studies.
    """
    if output_directory.resolve() in {directory.resolve() for directory in study_directories}:
        raise InputError(f"--output must differ from the study directory, got {output_directory}")
    check_output_directory(output_directory, TRAINING_OUTPUT_KIND)
    check_manuscript_directory(manuscript_directory, [output_directory], study_directories)
    options = replace(
        options,
        also_reliable_in=[*options.also_reliable_in, *map(Study.open, also_reliable_in)],
        fixed_icc=combine_iccs(read_icc_table(icc_table), "median") if icc_table else options.fixed_icc,
    )
    metadata = replace(
        metadata,
        name=metadata.name or output_directory.resolve().name,
        cohort=metadata.cohort or format_cohort_name(study_directories[0], options.where),
        whitelist_source=metadata.whitelist_source or (icc_table.name if icc_table else ""),
    )
    result = train_signature([Study.open(directory) for directory in study_directories], options, metadata, progress)
    with collect_figures() as figures:
        write_training_report(result, output_directory)
    if manuscript_directory:
        write_manuscript(summarise_training(result, options), figures, manuscript_directory)
    return result
