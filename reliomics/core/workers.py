"""Run tasks in local processes or on a Dask cluster, isolating each task's exception or crash from the others."""

import logging
import os
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

from reliomics.core.errors import InputError

log = logging.getLogger(__name__)

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

_BYTES_PER_WORKER = 1_000_000_000
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"), "1"
)
_WORKER_CRASH_REASON = "its worker process died, most likely out of memory; try fewer jobs or larger voxels"


@dataclass(frozen=True)
class TaskFailure:
    """Takes the place of the result of a task that raised or crashed."""

    reason: str

    @classmethod
    def from_exception(cls, error: Exception) -> "TaskFailure":
        """Describe `error` on one line of valid UTF-8, even if it quotes a file name that is not."""
        message = str(error) if isinstance(error, InputError) else f"unexpected {type(error).__name__}: {error}"
        return cls(" ".join(message.split()).encode(errors="replace").decode())


def run_tasks(
    function: Callable[[TaskT], ResultT], tasks: Sequence[TaskT], jobs: int | None = None, scheduler: str | None = None
) -> Iterator[tuple[TaskT, ResultT | TaskFailure]]:
    """Call `function` on each task. Only a few results are in memory at a time.

    Args:
        function: Must be picklable, like the tasks and results, unless `jobs` is 1.
        tasks: The argument of each call.
        jobs: The number of local processes. By default one per core, limited by the available memory. With 1, the
            tasks run in the calling process.
        scheduler: The address of a Dask scheduler to use instead of local processes.

    Yields:
        Each task with its result or its `TaskFailure`, in order of completion.

    Raises:
        InputError: The scheduler is unreachable, or the connection to it is lost.
    """
    guarded_function = partial(_call_catching_errors, function)
    if not tasks:
        return
    if scheduler is not None:
        yield from _run_on_cluster(guarded_function, tasks, scheduler)
    elif jobs == 1:
        yield from ((task, guarded_function(task)) for task in tasks)
    else:
        yield from _run_in_processes(guarded_function, iter(tasks), min(jobs or _get_default_job_count(), len(tasks)))


def _call_catching_errors(function: Callable[[TaskT], ResultT], task: TaskT) -> ResultT | TaskFailure:
    try:
        return function(task)
    except InputError as error:
        return TaskFailure.from_exception(error)
    except MemoryError:
        return TaskFailure("out of memory; try fewer jobs or larger voxels")
    except Exception as error:
        log.exception("Internal error in one task; the other tasks continue:")
        return TaskFailure.from_exception(error)


def _get_default_job_count() -> int:
    import joblib
    import psutil

    return max(1, min(joblib.cpu_count(), psutil.virtual_memory().available // _BYTES_PER_WORKER))


def _run_in_processes(
    function: Callable[[TaskT], ResultT | TaskFailure], pending_tasks: Iterator[TaskT], jobs: int
) -> Iterator[tuple[TaskT, ResultT | TaskFailure]]:
    """Run tasks in a process pool. A crash breaks the pool, so the interrupted tasks are retried one at a time."""
    while True:
        interrupted_tasks = yield from _run_until_crash(function, pending_tasks, jobs)
        if not interrupted_tasks:
            return
        for task in interrupted_tasks:
            if (yield from _run_until_crash(function, iter([task]), 1)):
                yield task, TaskFailure(_WORKER_CRASH_REASON)


def _run_until_crash(
    function: Callable[[TaskT], ResultT | TaskFailure], pending_tasks: Iterator[TaskT], jobs: int
) -> Generator[tuple[TaskT, ResultT | TaskFailure], None, list[TaskT]]:
    """Yield results until `pending_tasks` is exhausted or the pool breaks, and return the interrupted tasks."""
    from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

    # loky restarts a worker whose memory has grown. That is intended, so its warning is suppressed.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    pool = ProcessPoolExecutor(
        jobs, initializer=_start_parent_monitor, initargs=(os.getpid(),), env=_SINGLE_THREAD_ENVIRONMENT
    )
    tasks_by_future: dict[Future, TaskT] = {}
    try:
        while True:
            for task in islice(pending_tasks, 2 * jobs - len(tasks_by_future)):
                try:
                    tasks_by_future[pool.submit(function, task)] = task
                except BrokenProcessPool:
                    return [*tasks_by_future.values(), task]
            if not tasks_by_future:
                return []
            for future in wait(tasks_by_future, return_when=FIRST_COMPLETED).done:
                if isinstance(future.exception(), BrokenProcessPool):
                    return list(tasks_by_future.values())
                yield tasks_by_future.pop(future), future.result()
    finally:
        pool.shutdown(kill_workers=True)


def _start_parent_monitor(parent_pid: int) -> None:
    """Make this worker exit when its parent process does, even if the parent is killed by SIGKILL."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=exit_when_orphaned, daemon=True).start()


def _run_on_cluster(
    function: Callable[[TaskT], ResultT | TaskFailure], tasks: Sequence[TaskT], scheduler: str
) -> Iterator[tuple[TaskT, ResultT | TaskFailure]]:
    """Run tasks on Dask, which reschedules a lost worker's tasks and fails a task that repeatedly kills workers."""
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        if not client.nthreads():
            log.info("Waiting for a worker to join %s", scheduler)
        pending_tasks = iter(tasks)
        tasks_by_future: dict[distributed.Future, TaskT] = {}
        completed_futures = distributed.as_completed(loop=client.loop)
        try:
            while True:
                max_submitted = 4 * sum(client.nthreads().values()) + 4  # queried each time, since a cluster may grow
                for task in islice(pending_tasks, max(max_submitted - len(tasks_by_future), 0)):
                    future = client.submit(partial(function, task), key=f"reliomics-{uuid.uuid4().hex}")
                    tasks_by_future[future] = task
                    completed_futures.add(future)
                if not tasks_by_future:
                    return
                future = next(completed_futures)
                try:
                    result = future.result()
                except distributed.KilledWorker:
                    result = TaskFailure(_WORKER_CRASH_REASON)
                yield tasks_by_future.pop(future), result
        except (CancelledError, OSError, distributed.client.ClosedClientError) as error:
            raise InputError(f"lost the Dask scheduler at {scheduler} ({error}); run again to resume") from None
