"""The resumable runner: apply a method to every case, and skip the cases whose result is already stored.

A result is stored under a key that digests the case's input files, the method's settings and files, and the code. An
interrupted or repeated run therefore computes only what is missing or stale.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from reliomics.cohort.fingerprint import FileFingerprint, MethodFingerprint, compute_result_key, fingerprint_inputs
from reliomics.cohort.manifest import CohortCase
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.core.workers import TaskFailure, run_tasks

log = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")
ResultT_co = TypeVar("ResultT_co", covariant=True)
ResultT_contra = TypeVar("ResultT_contra", contravariant=True)


class CaseMeasurer(Protocol[ResultT_co]):
    """A computation on one case. It is sent to worker processes, so it must be picklable."""

    def compute_fingerprint(self) -> MethodFingerprint:
        """Fingerprint everything but the case that a result depends on, as installed on this machine."""

    def measure_case(self, case: CohortCase) -> ResultT_co:
        """Compute the result of `case` without writing any file. An exception fails this case only."""


class ResultStore(Protocol[ResultT_contra]):
    """Persists results by key, and collects those of the current run. Only the calling process uses it."""

    def reuse_result(self, key: str) -> bool:
        """Add the result stored under `key` to the current run. Return False if it is missing or corrupt."""

    def add_result(self, key: str, result: ResultT_contra) -> None:
        """Persist a new result under `key`, and add it to the current run."""


@dataclass(frozen=True)
class CaseBatch(Generic[ResultT]):
    """Cases that share one measurer."""

    cases: Sequence[CohortCase]
    measurer: CaseMeasurer[ResultT]


def run_batches(
    batches: Sequence[CaseBatch[ResultT]],
    store: ResultStore[ResultT],
    *,
    stage: str = "Measuring",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[dict[CohortCase, str]]:
    """Give `store` the result of every case, measuring only the cases for which it has no valid result.

    Args:
        batches: The cases to measure. All batches share one pool of workers.
        store: Receives each result as soon as it is computed.
        stage: The name under which `progress` reports the measurements.
        jobs: The number of local worker processes, as in `run_tasks`.
        scheduler: The address of a Dask scheduler, as in `run_tasks`.
        progress: Called after each case is fingerprinted, and after each is measured.

    Returns:
        For each batch, the failure reason of every case that has no result.

    Raises:
        InputError: A measurer's files are unreadable, or the scheduler is unreachable.
    """
    methods = [batch.measurer.compute_fingerprint() for batch in batches]
    cases = [case for batch in batches for case in batch.cases]
    batch_indices = [index for index, batch in enumerate(batches) for _ in batch.cases]
    failures: list[dict[CohortCase, str]] = [{} for _ in batches]
    tasks: list[_CaseTask[ResultT]] = []
    reused_count = 0
    for index, (case, inputs) in zip(batch_indices, fingerprint_inputs(cases, progress), strict=True):
        if isinstance(inputs, TaskFailure):
            failures[index][case] = inputs.reason
        elif store.reuse_result(key := compute_result_key(case, inputs, methods[index].digest)):
            reused_count += 1
        else:
            measurer, is_remote = batches[index].measurer, scheduler is not None
            tasks.append(_CaseTask(index, case, key, inputs, measurer, methods[index], is_remote))
    if reused_count:
        log.info("Reusing %d stored results whose inputs, settings and code are unchanged", reused_count)

    if tasks:
        progress(stage, 0, len(tasks))
    for done_count, (task, result) in enumerate(run_tasks(_run_case_task, tasks, jobs, scheduler), 1):
        if isinstance(result, TaskFailure):
            failures[task.batch_index][task.case] = result.reason
        else:
            store.add_result(task.key, result)
        progress(stage, done_count, len(tasks))
    return failures


@dataclass(frozen=True)
class _CaseTask(Generic[ResultT]):
    batch_index: int
    case: CohortCase
    key: str
    inputs: tuple[FileFingerprint, ...]
    measurer: CaseMeasurer[ResultT]
    method: MethodFingerprint
    is_remote: bool
    """Whether the worker may have a different installation than the calling process."""


def _run_case_task(task: _CaseTask[ResultT]) -> ResultT:
    """Measure one case, and verify that the result came from the files and code that its key digests."""
    # A remote worker has its own copy of the code and of the method's files, possibly at other paths.
    method = task.measurer.compute_fingerprint() if task.is_remote else task.method
    if method.digest != task.method.digest:
        raise InputError(
            "the worker's code, libraries or sampler weights differ from this command's: install the same versions"
        )
    result = task.measurer.measure_case(task.case)
    for file in (*task.inputs, *method.files):
        file.verify_unchanged()
    return result
