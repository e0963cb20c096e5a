"""The MONAI Deploy application: the graph of the main job."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from reliomics import __version__
from reliomics.app.interrupts import run_interruptibly
from reliomics.core.errors import InputError
from reliomics.core.garbage_collection import allocate_permanently
from reliomics.core.output import stage_output_directory
from reliomics.core.preloaded_process import PreloadedProcess
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.features import compile_kernels
from reliomics.imaging.dicom.derived import preload_module_tables
from reliomics.imaging.inventory import Inventory, RoiReference
from reliomics.operators import series_selection
from reliomics.operators.base import StageOperator
from reliomics.operators.extractor import FeatureExtractorOperator
from reliomics.operators.figures import FigureOperator
from reliomics.operators.loader import LesionLoaderOperator
from reliomics.operators.reliability import ReliabilityOperator
from reliomics.operators.risk import RiskOperator
from reliomics.operators.sampler import OutlineSamplerOperator
from reliomics.operators.sdk import Application
from reliomics.operators.segmenter import SegmenterOperator
from reliomics.operators.writers import CsvWriterOperator, DicomWriterOperator, PageWriterOperator
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.pipeline.loading import open_input
from reliomics.pipeline.stages import STAGES, Stage
from reliomics.pipeline.worker_sampler import WorkerSampler
from reliomics.reports.case.replacement import check_replacement
from reliomics.sampling import Sampler

logger = logging.getLogger(__name__)

_OPERATOR_BY_STAGE: dict[Stage, type[StageOperator]] = {
    operator.stage: operator
    for operator in (OutlineSamplerOperator, FeatureExtractorOperator, ReliabilityOperator, RiskOperator)
}
_MAX_FAILURES_QUOTED = 3


@dataclass(frozen=True)
class RunJob(AssessmentOptions):
    """One run of the graph.

    Attributes:
        input: A directory or zip archive of DICOM images and outlines.
        output: The directory for the results.
        pdf: Whether to write report.pdf and report.dcm.
        all_features: Whether the SR holds every feature, and not only the key ones.
        selection_rules: A file of MONAI Deploy series selection rules.
        overwrite: Whether to replace other lesions' results, and edited files, in `output`.
        disposable_patient_id: A generated patient, whose results in `output` are replaced without `overwrite`.
        worker: A process that samples the outlines and renders the figures. The results are the same without it.
    """

    input: Path
    output: Path
    pdf: bool = False
    all_features: bool = False
    selection_rules: Path | None = None
    overwrite: bool = False
    disposable_patient_id: str | None = None
    worker: PreloadedProcess | None = None

    def get_sampler(self, name: str) -> Sampler:
        """Return the sampler that a profile names. It draws in `worker`, unless this process has torch anyway."""
        sampler = super().get_sampler(name)
        if not (self.worker and self.worker.is_alive) or "torch" in sys.modules:
            return sampler
        return WorkerSampler(sampler, self.worker, partial(_preload_later_stages, self.engine))


@cache
def _preload_later_stages(engine: str) -> None:
    """Load what the features and the DICOM writer would otherwise load for the first lesion."""
    with allocate_permanently():
        preload_module_tables()
    if engine == "reliomics":
        compile_kernels()  # with garbage collection, since a first run compiles them


@dataclass(frozen=True)
class RunResult:
    """The assessments of a run, without their images, and the files that it wrote."""

    assessments: tuple[Assessment, ...]
    skipped_roi_names: tuple[str, ...]
    files: tuple[Path, ...]

    @property
    def failure_count(self) -> int:
        """The number of lesions without results."""
        return sum(assessment.status == "failed" for assessment in self.assessments)

    @property
    def dicom_files(self) -> tuple[Path, ...]:
        """The DICOM objects among `files`."""
        return tuple(path for path in self.files if path.suffix == ".dcm")


class ReliomicsApplication(Application):
    """A linear graph: the segmenter, the loader, an operator for each of `STAGES`, the figures and three writers."""

    def __init__(self, job: RunJob, inventory: Inventory, output_directory: Path, progress: ProgressCallback) -> None:
        self.job, self.inventory, self.output_directory, self.progress = job, inventory, output_directory, progress
        self.finished: list[Assessment] = []
        super().__init__([""])  # keeps the SDK from parsing sys.argv
        self.name, self.version = "Reliomics", __version__

    def compose(self) -> None:
        job = self.job
        operators = (
            SegmenterOperator(self, self.inventory, job),
            LesionLoaderOperator(self, job),
            *(_OPERATOR_BY_STAGE[stage](self, job) for stage in STAGES),
            FigureOperator(self, job.worker),
            DicomWriterOperator(self, self.output_directory, job, job.all_features),
            PageWriterOperator(self, self.output_directory, job, job.pdf),
            CsvWriterOperator(
                self, self.output_directory, partial(_record_assessment, self.finished, self.inventory, self.progress)
            ),
        )
        for upstream, downstream in pairwise(operators):
            self.add_flow(upstream, downstream)


def _record_assessment(
    finished: list[Assessment], inventory: Inventory, progress: ProgressCallback, assessment: Assessment
) -> None:
    """Collect a finished lesion.

    This is not a method, because an operator that refers to its application forms a reference cycle through C++,
    which is never freed.
    """
    finished.append(assessment.drop_images())
    if inventory.outlines[0].series_uid != inventory.outlines[-1].series_uid:  # a single series needs no progress bar
        progress("Lesions", min(len(finished), len(inventory.outlines)), len(inventory.outlines))


def _check_overwrite(job: RunJob, lesions: Iterable[RoiReference | Assessment]) -> None:
    if not job.overwrite:
        new_lesions = {(lesion.series_uid, lesion.lesion_id) for lesion in lesions}
        check_replacement(job.output, new_lesions, job.disposable_patient_id)


def run_job(job: RunJob, progress: ProgressCallback = ignore_progress) -> RunResult:
    """Run the graph, and publish its files in `job.output`.

    Raises:
        InputError: If the input is invalid, no lesion gives a result, or other results or edits in `job.output` would
            be lost. `job.output` is then unchanged.
        RuntimeError: If no lesion gives a result, and an internal error is among the causes.
    """
    select_series = series_selection.build_series_selector(job.selection_rules) if job.selection_rules else None
    with (
        open_input(job.input, job, select_series) as inventory,
        stage_output_directory(job.output) as staging_directory,
    ):
        _check_overwrite(job, inventory.outlines)
        for problem in inventory.file_errors:
            logger.warning("warning: %s", problem)
        application = ReliomicsApplication(job, inventory, staging_directory, progress)
        run_interruptibly(application.run)
        assessments = tuple(application.finished)
        if len(assessments) < len(inventory.outlines):
            raise KeyboardInterrupt  # Holoscan received a signal as the graph started, and ended it early
        if all(assessment.status == "failed" for assessment in assessments):
            causes = {
                assessment.failure: f"{assessment.roi}: {assessment.failure}" if assessment.roi else assessment.failure
                for assessment in assessments
            }
            error_type = RuntimeError if any(assessment.is_internal_error for assessment in assessments) else InputError
            raise error_type("; ".join(list(causes.values())[:_MAX_FAILURES_QUOTED]))
        _check_overwrite(job, [assessment for assessment in assessments if not assessment.failure])
        files = tuple(
            job.output / path.relative_to(staging_directory)
            for path in sorted(staging_directory.rglob("*"))
            if path.is_file()
        )
    return RunResult(assessments, inventory.skipped_roi_names, files)
