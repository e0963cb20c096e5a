"""Processes each study from its first received instance to results in the outbox."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from reliomics.app.pacs import segmentation_requests
from reliomics.app.pacs.associations import IDLE_AFTER_RELEASE_SECONDS, AssociationTracker, IdleState
from reliomics.app.pacs.clients import create_pacs_client
from reliomics.app.pacs.eviction import evict_oldest_study
from reliomics.app.pacs.instances import ImageInstance, OutlineInstance, parse_instance
from reliomics.app.pacs.readiness import OutlineCase, StudyPlan, match_outline_images, plan_study
from reliomics.app.pacs.redaction import redact_patient_names
from reliomics.app.pacs.retry_queue import RetryableError, RetryQueue
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.app.pacs.spool import Spool, StudySnapshot
from reliomics.app.pacs.whole_study import needs_whole_study, plan_whole_study
from reliomics.app.pacs.worker import WorkerProcess, WorkerResult
from reliomics.core.errors import InputError

log = logging.getLogger(__name__)

MAX_INTERRUPTED_RUNS = 5
"""After this many interrupted runs, the study is assumed to cause the crashes and is marked as failed."""
_INDEX_BYTES = 50_000
"""An upper bound on the disk space that the database needs to index one instance."""


class _PlannedStudy(NamedTuple):
    plan: StudyPlan
    snapshot: StudySnapshot
    idle_state: IdleState


class StudyProcessor:
    """Stores incoming instances, and handles the review, retrieval and run queues.

    Every handler reads the study's current state from the spool. The queues therefore hold only study UIDs, and a
    restart recovers by queueing every study for review.

    Args:
        settings: The service settings.
        spool: The open spool.
        on_results: Called with the job name when a job's results are in the outbox.
    """

    def __init__(self, settings: ServiceSettings, spool: Spool, on_results: Callable[[str], None]) -> None:
        self._settings = settings
        self._spool = spool
        self._on_results = on_results
        self._source = (
            create_pacs_client(settings.source, settings.ae_title, settings.retrieve) if settings.source else None
        )
        self._needs_whole_study = needs_whole_study(settings)
        self._retrieved_digests: dict[str, set[str]] = {}
        self._rejected_byte_count = 0
        self.association_tracker = AssociationTracker(settings.quiet_seconds)
        self.review_queue = RetryQueue("review of", settings.max_retry_seconds)
        self.retrieval_queue = RetryQueue("retrieval for", settings.max_retry_seconds)
        self.run_queue = RetryQueue("run of", settings.max_retry_seconds)

    def store_instance(self, file_bytes: bytes, association: Hashable = None) -> None:
        """Store an image or outline in the spool, and schedule a review of its study. Other instances are discarded.

        Args:
            file_bytes: A DICOM Part 10 file.
            association: The incoming association, or None for an instance retrieved by C-GET or WADO-RS.

        Raises:
            InputError: The file is invalid.
            OSError: The spool is full or cannot be written.
        """
        try:
            instance = parse_instance(file_bytes)
        except InputError as error:
            log.warning("rejected an instance: %s", error)
            raise
        if association:
            self.association_tracker.record_instance(association, instance.study)
        try:
            if isinstance(instance, ImageInstance | OutlineInstance):
                self._add_to_spool(instance, file_bytes)
        except (OSError, sqlite3.Error) as error:
            self._rejected_byte_count = len(file_bytes) + _INDEX_BYTES
            log.error("rejected an instance of study %s: %s", instance.study, error)
            if association:
                self.association_tracker.record_instance(association, instance.study, is_rejected=True)
            raise OSError(str(error)) from None
        finally:
            self.schedule_review(instance.study)

    def _add_to_spool(self, instance: ImageInstance | OutlineInstance, file_bytes: bytes) -> None:
        """Store an instance. Those that let the spool drain may use the reserve."""
        if isinstance(instance, OutlineInstance) and (study_uids := self._spool.find_image_studies(instance)):
            self._evict_for_run(len(file_bytes), study_uids)
        elif self._spool.has_free_space(len(file_bytes)):
            self._rejected_byte_count = 0
        elif not self._spool.has_image(instance.uid):  # a PACS may send the held images again before their outline
            raise OSError("the spool's disk is full")
        self._spool.add_instance(instance, file_bytes)

    def _evict_for_run(self, byte_count: int, kept_study_uids: set[str]) -> None:
        while not self._spool.has_space_for_run(byte_count):
            if not (evicted := evict_oldest_study(self._spool.directory, time.time(), kept_study_uids)):
                return
            note = f"{evicted.instance_count} images without an outline were deleted, because the disk was full"
            log.warning("study %s: %s", evicted.study_uid, note)
            self._spool.record_job(evicted.study_uid, [], note, None)

    def can_store_images(self) -> bool:
        """Return whether the disk has space outside the reserve, also for the last instance that was rejected."""
        return self._spool.has_free_space(self._rejected_byte_count)

    def schedule_review(self, study_uid: str) -> None:
        """Queue a study for review after the shortest interval in which it can become idle."""
        self.review_queue.add(study_uid, IDLE_AFTER_RELEASE_SECONDS)

    def schedule_all_reviews(self) -> None:
        """Queue every study that has an outline in the spool for review, or with a segmenter every study."""
        spool = self._spool
        for study_uid in spool.list_studies_idle_since(math.inf) if self._settings.segmenter else spool.list_studies():
            self.review_queue.add(study_uid)

    def schedule_expired_reviews(self) -> None:
        """Queue every study that has received no instance for `keep_days` for review, which deletes it."""
        for study_uid in self._spool.list_studies_idle_since(self._compute_retention_cutoff()):
            self.review_queue.add(study_uid)

    def _compute_retention_cutoff(self) -> float:
        return time.time() - self._settings.retention_seconds

    def _plan_study(self, study_uid: str) -> _PlannedStudy | None:
        """Plan a study, or return None while it is being received. Schedules another review unless it is quiet."""
        idle_state, recheck_seconds = self.association_tracker.get_idle_state(study_uid)
        if idle_state is not IdleState.QUIET:
            self.review_queue.add(study_uid, recheck_seconds)
        if idle_state is IdleState.ACTIVE:
            return None
        if self._settings.segmenter:
            segmentation_requests.remove_superseded_requests(self._spool, self._spool.read_snapshot(study_uid))
            if idle_state is IdleState.QUIET:
                segmentation_requests.add_requests(self._spool, self._spool.read_snapshot(study_uid))
        snapshot = self._spool.read_snapshot(study_uid)
        if self.association_tracker.get_idle_state(study_uid)[0] < idle_state:  # an instance arrived during the read
            self.schedule_review(study_uid)
            return None
        retrieved_digests = self._retrieved_digests.get(study_uid, set()) if self._source else None
        create_plan = plan_whole_study if self._needs_whole_study else plan_study
        plan = create_plan(snapshot.outlines, snapshot.images, snapshot.previous_runs, idle_state, retrieved_digests)
        return _PlannedStudy(plan, snapshot, idle_state)

    def review_study(self, study_uid: str) -> None:
        """Queue a study for retrieval or a run, record why it is waiting, or delete its obsolete instances."""
        if self.run_queue.is_in_progress(study_uid) or self.retrieval_queue.is_in_progress(study_uid):
            self.review_queue.add(study_uid, 0.1)
            return
        if self.association_tracker.get_idle_state(study_uid)[0] is not IdleState.ACTIVE:
            for target_study_uid in self._spool.reassign_outlines():
                self.schedule_review(target_study_uid)
        if not (planned_study := self._plan_study(study_uid)):
            return
        plan, snapshot, idle_state = planned_study
        if plan.to_retrieve:
            self.retrieval_queue.add(study_uid)
        if plan.ready:
            self._spool.set_note(plan.ready, "queued")
            self.run_queue.add(study_uid)
            return
        for case in plan.waiting:
            if case not in plan.to_retrieve:
                self._spool.set_note([case], _describe_missing_images(case))
        if not plan.waiting:
            self._retrieved_digests.pop(study_uid, None)
        if idle_state is not IdleState.QUIET:
            return
        if plan.unchanged:
            log.info("study %s was received again unchanged", study_uid)
            self._spool.remove_instances(_select_removable_files(plan.unchanged, plan.waiting, snapshot))
        if snapshot.files and snapshot.last_received < self._compute_retention_cutoff():
            self._expire_study(study_uid, plan.waiting, snapshot)

    def _expire_study(self, study_uid: str, waiting_cases: Sequence[OutlineCase], snapshot: StudySnapshot) -> None:
        keep_days = self._settings.keep_days
        log.info("study %s: deleting %d instances older than keep_days=%g", study_uid, len(snapshot.files), keep_days)
        if waiting_cases:
            note = f"deleted after {keep_days:g} days, while {_describe_missing_images(waiting_cases[0])}"
            self._spool.record_job(study_uid, [], note, None, snapshot.files)
        else:
            self._spool.remove_instances(snapshot.files)
        self._retrieved_digests.pop(study_uid, None)

    def retrieve_missing_images(self, study_uid: str) -> None:
        """Retrieve from the source PACS the series that a study's outlines reference and the spool lacks.

        Raises:
            RetryableError: The retrieval failed for at least one outline. The others are still attempted.
        """
        if not self._source or not (planned_study := self._plan_study(study_uid)):
            return
        last_error = None
        retrieved_series: set[str | None] = set()
        for case in planned_study.plan.to_retrieve:
            try:
                self._spool.set_note([case], "retrieving its images")
                self._retrieve_outline_images(case.outline, retrieved_series)
            except (RetryableError, InputError, OSError) as error:
                self._spool.set_note([case], f"{_describe_missing_images(case)}: {error}")
                last_error = error
        self.schedule_review(study_uid)
        if last_error:
            raise RetryableError(str(last_error))

    def _retrieve_outline_images(self, outline: OutlineInstance, retrieved_series: set[str | None]) -> None:
        """Query the outline's own study first, then the others that it references, until its images are found.

        `retrieved_series` holds the series UIDs to skip, and is updated. None stands for the whole study.
        """
        assert self._source is not None
        referenced_series = () if self._needs_whole_study else outline.references.series
        required_series: set[str | None] = set(referenced_series) or {None}
        last_error = RetryableError("the source PACS does not have the referenced images")
        for study_uid in outline.references.studies:
            try:
                for series_uid in required_series - retrieved_series:
                    log.info(
                        "study %s: retrieving %s", study_uid, f"series {series_uid}" if series_uid else "all series"
                    )
                    self._source.retrieve_images(study_uid, series_uid, self.store_instance)
            except RetryableError as error:
                last_error = error
                continue
            self._spool.reassign_outlines()
            snapshot = self._spool.read_snapshot(study_uid)
            if outline.uid in snapshot.files and match_outline_images(outline, snapshot.images).images:
                retrieved_series |= required_series
                self._retrieved_digests.setdefault(study_uid, set()).add(outline.digest)
                self.association_tracker.record_retrieval(study_uid)
                self.schedule_review(study_uid)
                return
        raise last_error

    def run_study(self, worker: WorkerProcess, study_uid: str) -> None:
        """Run a study's ready outlines in `worker` as one job, and record the job as sending or failed.

        Raises:
            RetryableError: The worker died, or the run failed while the disk was full.
        """
        if not (planned_study := self._plan_study(study_uid)) or not (cases := planned_study.plan.ready):
            return
        start_time = time.monotonic()
        with self._spool.create_run_directory(_select_case_files(cases, planned_study.snapshot)) as run_directory:
            results_directory = run_directory / "results"
            result = self._run_cases(worker, cases, run_directory / "input", results_directory)
            if result.succeeded:
                pending_cases = self._find_pending_cases(study_uid, cases)
                removable_files = _select_removable_files(cases, pending_cases, planned_study.snapshot)
                if self._needs_whole_study and (result.note or pending_cases):
                    removable_files = {}  # a missing sequence may still arrive
                if self._settings.segmenter:
                    cases = [*cases, *segmentation_requests.list_superseded_cases(cases)]
                job_name = self._spool.record_job(study_uid, cases, result.note, results_directory, removable_files)
                self._on_results(job_name)
                elapsed_seconds = time.monotonic() - start_time
                suffix = result.note and f"; {result.note}"
                log.info("study %s: job %s finished in %.1f s%s", study_uid, job_name, elapsed_seconds, suffix)
            else:
                self._spool.record_job(study_uid, cases, result.note, None)
                suffix = result.stack_trace and f"\n{result.stack_trace}"
                log.error("study %s failed: %s%s", study_uid, result.note, suffix)
        self.schedule_review(study_uid)

    def _run_cases(
        self, worker: WorkerProcess, cases: Sequence[OutlineCase], input_directory: Path, results_directory: Path
    ) -> WorkerResult:
        """Return the worker's result, with patient names redacted and the note on one line."""
        if self._spool.increment_start_count(cases) >= MAX_INTERRUPTED_RUNS:
            result = WorkerResult(
                False, f"the run was interrupted {MAX_INTERRUPTED_RUNS} times: check available memory"
            )
        else:
            self._spool.set_note(cases, "running")
            result = worker.run_study(input_directory, results_directory, self._settings.timeout_seconds)
        if not result.succeeded and not self._spool.has_free_space(10**6):
            self._spool.reset_start_count(cases)
            raise RetryableError("the spool's disk is full")
        paths = [
            input_directory / f"{instance.uid}.dcm" for case in cases for instance in (case.outline, *case.images[:1])
        ]
        note = " ".join(redact_patient_names(result.note, paths).split())
        return WorkerResult(result.succeeded, note, redact_patient_names(result.stack_trace, paths))

    def _find_pending_cases(self, study_uid: str, finished_cases: Sequence[OutlineCase]) -> list[OutlineCase]:
        """Return the study's outlines that have never been run, including those received during the current run."""
        snapshot = self._spool.read_snapshot(study_uid)
        finished_digests = snapshot.previous_runs.keys() | {case.outline.digest for case in finished_cases}
        return [
            match_outline_images(outline, snapshot.images)
            for outline in snapshot.outlines
            if outline.digest not in finished_digests
        ]


def _select_case_files(cases: Iterable[OutlineCase], snapshot: StudySnapshot) -> dict[str, str]:
    return {instance.uid: snapshot.files[instance.uid] for case in cases for instance in (case.outline, *case.images)}


def _select_removable_files(
    finished_cases: Sequence[OutlineCase], pending_cases: Iterable[OutlineCase], snapshot: StudySnapshot
) -> dict[str, str]:
    """Return the files of `finished_cases`, except the images that `pending_cases` or a later reader may require."""
    segmented_cases = [case for case in finished_cases if segmentation_requests.is_request(case.outline)]
    required_uids = {image.uid for case in (*pending_cases, *segmented_cases) for image in case.images}
    files = _select_case_files(finished_cases, snapshot)
    return {uid: file_name for uid, file_name in files.items() if uid not in required_uids}


def _describe_missing_images(case: OutlineCase) -> str:
    references = case.outline.references
    if not case.images:
        series_uids = ", ".join(references.series)
        return f"waiting for the images of series {series_uids}" if series_uids else "waiting for its images"
    if case.resolved_reference_count and case.missing_reference_count:
        return f"waiting for {case.missing_reference_count} of the {len(references.images)} images it refers to"
    return "waiting for the quiet period, in case more images arrive"
