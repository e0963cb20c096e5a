"""The worker engine that runs the application graph of `reliomics run`."""

import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from reliomics.app.pacs.settings import ServiceSettings

if TYPE_CHECKING:
    from reliomics.app.application import RunJob

RESULT_KINDS_BY_FILE_NAME = {"automatic.dcm": "seg", "outlines.dcm": "seg", "report.dcm": "pdf", "sr.dcm": "sr"}
"""The `send` value of each DICOM result, in sending order. The SR is last, because it references the SEG."""


@dataclass(frozen=True)
class GraphEngine:
    """Implements `WorkerEngine`. Imports are deferred, so that only the worker process loads the graph."""

    settings: ServiceSettings

    @cached_property
    def _job_template(self) -> "RunJob":
        """The job that every study's job is copied from, so that each profile is loaded only once."""
        from reliomics.app.application import RunJob

        settings = self.settings
        return RunJob(
            input=Path(),
            output=Path(),
            overwrite=True,
            pdf="pdf" in settings.send,
            profile=settings.profile,
            models=settings.models,
            rois=settings.rois,
            primary_rois=settings.primary_rois,
            selection_rules=settings.selection_rules,
            segmenter=settings.segmenter,
            deep_features=settings.deep_features,
            covariate_file=settings.covariates,
            outlines=settings.outlines,
            seed=settings.seed,
            device=settings.device,
        )

    def warm_up(self) -> None:
        """Validate the settings, and run a phantom to load the libraries, kernels, weights and fonts."""
        import numpy as np

        from reliomics.app.application import run_job
        from reliomics.operators.series_selection import build_series_selector
        from reliomics.phantom import lung_phantom, write_dicom

        self._check_profile()
        if self.settings.selection_rules:
            build_series_selector(self.settings.selection_rules)
        if self.settings.segmenter:
            from reliomics.sampling.networks import choose_device
            from reliomics.segmentation.bundle import load_segmenter

            load_segmenter(self.settings.segmenter).load_network(str(choose_device(self.settings.device)))
        job = replace(self._job_template, rois=(), selection_rules=None, covariate_file=None, segmenter=None)
        if job.requested_profile and job.requested_profile.settings.modality != "CT":
            job = replace(job, profile="generic-ct")
        with tempfile.TemporaryDirectory() as temporary_directory:
            job = replace(job, input=Path(temporary_directory, "input"), output=Path(temporary_directory, "results"))
            write_dicom(*lung_phantom(np.random.default_rng(0), 16, spacing_mm=(2, 2, 4)), job.input)
            run_job(job)

    def _check_profile(self) -> None:
        """Raise `InputError` if the profile could give no risk for any study, as with a covariate without a source."""
        from reliomics.pipeline.covariates import require_covariate_sources
        from reliomics.pipeline.loading import check_options
        from reliomics.profiles.defaults import DEFAULT_PROFILE

        job = replace(self._job_template)  # a copy, so that the template does not cache the covariate table
        check_options(job)
        profile = job.requested_profile or job.get_profile(DEFAULT_PROFILE)
        if profile.model:
            require_covariate_sources(profile.model, profile.name, job.covariate_table)

    def write_results(self, input_directory: Path, results_directory: Path) -> str:
        """Run the graph, delete the DICOM results that `send` excludes, and describe the incomplete lesions."""
        from reliomics.app.application import run_job
        from reliomics.imaging.inventory import NothingSelectedError

        try:
            outcome = run_job(replace(self._job_template, input=input_directory, output=results_directory))
        except NothingSelectedError:
            if not self.settings.segmenter:
                raise
            results_directory.mkdir(exist_ok=True)  # with a segmenter, every series comes here, and most are excluded
            return "no series matches the selection rules"
        for path in outcome.dicom_files:
            if RESULT_KINDS_BY_FILE_NAME[path.name] not in self.settings.send:
                path.unlink()
        return "; ".join(
            f"{assessment.roi}: {assessment.message}".removeprefix(": ")
            for assessment in outcome.assessments
            if assessment.failure or assessment.is_internal_error or assessment.sequence_problems
        )
