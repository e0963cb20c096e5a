"""Measure a cohort and store the results as a study."""

from collections import Counter
from pathlib import Path

from reliomics.cohort.lesion_task import LesionMeasurer, fingerprint_method
from reliomics.cohort.manifest import Cohort, CohortCase
from reliomics.cohort.runner import CaseBatch, run_batches
from reliomics.cohort.sources import DicomCase
from reliomics.cohort.study import ExtractionMethod, Study, StudyHeader
from reliomics.cohort.study_writer import open_study_writer
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.pipeline.measurement import check_encoders, check_measurement_options
from reliomics.profiles.profile import ProfileSettings
from reliomics.tables.numbers import DECIMAL_MARK_KEY


def extract_cohort(
    cohort: Cohort,
    output_directory: Path,
    settings: ProfileSettings,
    *,
    outlines: int = 100,
    seed: int = 0,
    engine: str = "reliomics",
    device: str = "auto",
    models: Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Study:
    """Measure every lesion for which `output_directory` has no result from the same inputs, settings and code.

    Args:
        cohort: The lesions to measure.
        output_directory: The study's directory. It is created if missing.
        settings: The preprocessing, sampler and feature settings.
        outlines: The number of outlines to sample per lesion.
        seed: Combined with each lesion's content to seed its draws.
        engine: The feature engine, "reliomics" or "pyradiomics".
        device: The sampler's torch device. With several local workers, "auto" means the CPU.
        models: A directory that is searched for samplers before the shipped ones.
        jobs: The number of local worker processes, as in `run_tasks`.
        scheduler: The address of a Dask scheduler, as in `run_tasks`.
        progress: Receives progress updates.

    Returns:
        The study. Its `failures` lists the lesions that could not be measured.

    Raises:
        InputError: An option is invalid, the directory is locked or holds other files of the same names, or every
            lesion failed. An earlier study in the directory is then unchanged.
    """
    check_measurement_options(outlines, seed, engine, "auto" if scheduler else device)  # a cluster has its own devices
    check_encoders(settings)
    if device == "auto" and scheduler is None and jobs != 1:
        device = "cpu"  # one CUDA context per core can exhaust the GPU's memory
    if settings.sampler == "readers" and not cohort.has_multiple_readers:
        raise InputError("sampler 'readers' requires a table with a row per lesion and reader, and a column 'reader'")
    cohort = cohort.add_auxiliary_columns([column for step in settings.preprocessing for column in step.columns])
    models = models and models.absolute()
    method = ExtractionMethod(settings=settings, outlines=outlines, seed=seed, engine=engine)
    method, _ = fingerprint_method(method, models)
    measurer = LesionMeasurer(method, device, models, thread_count=None if jobs == 1 else 1)
    with open_study_writer(output_directory, settings.list_feature_names()) as writer:
        batch = CaseBatch(cohort.cases, measurer)
        (failures,) = run_batches([batch], writer, jobs=jobs, scheduler=scheduler, progress=progress)
        if not writer.lesion_count:
            raise InputError(format_total_failure(failures))
        header = StudyHeader(method=method, decimal_mark=cohort.columns.attrs.get(DECIMAL_MARK_KEY, ""))
        failure_rows = [(case.lesion_id, case.patient_id, reason) for case, reason in failures.items()]
        is_scanned = isinstance(cohort.cases[0], DicomCase)  # a scan does not list what it cannot read
        return writer.finalise_study(header, cohort.columns, failure_rows, may_omit_lesions=is_scanned)


def format_total_failure(failures: dict[CohortCase, str]) -> str:
    """Format the error for a cohort in which every lesion failed, quoting the most frequent reason."""
    reason = Counter(failures.values()).most_common(1)[0][0]
    example_id = min(case.lesion_id for case in failures if failures[case] == reason)
    return f"none of the {len(failures)} lesions could be measured. {example_id}: {reason}"
