"""A long-lived child process that runs studies and can be killed safely.

Holoscan terminates any process that receives a signal while its graph runs, and a hung kernel cannot be interrupted.
The graph therefore never runs in the listening process.

Protocol: after its warm-up and after each request, the child sends a `WorkerResult`, frees memory, and then sends its
resident set size in bytes.
"""

import ctypes
import gc
import logging
import multiprocessing
import os
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple, Protocol

import psutil

from reliomics.app.pacs.retry_queue import RetryableError
from reliomics.core.errors import InputError
from reliomics.core.preloaded_process import exit_with_parent

log = logging.getLogger(__name__)

MAX_MEMORY_GROWTH_FACTOR = 2
"""The service runs for months, so a child whose memory exceeds this multiple of its size after warm-up is replaced."""


class WorkerEngine(Protocol):
    """The computation that runs in the child process. Implementations must be picklable."""

    def warm_up(self) -> None:
        """Validate the settings and load everything that would delay the first study."""

    def write_results(self, input_directory: Path, results_directory: Path) -> str:
        """Write the results of one study, and return a description of its failed lesions, if any.

        Raises:
            InputError: Every lesion failed.
        """


@dataclass(frozen=True)
class WorkerResult:
    """The outcome of a warm-up or a run."""

    succeeded: bool
    note: str = ""
    stack_trace: str = ""
    """Set only for an internal error."""


class _Child(NamedTuple):
    process: BaseProcess
    connection: Connection


class WorkerProcess:
    """Starts, monitors and replaces one child process.

    Use it from a single thread that outlives the child: the kernel kills the child when the spawning thread exits.
    """

    def __init__(self, engine: WorkerEngine) -> None:
        self._engine = engine
        self._child: _Child | None = None
        self._baseline_memory_bytes = 0
        self._is_memory_report_pending = False
        self.is_stopped = False
        self.is_ready = False

    def ensure_started(self) -> bool:
        """Block until a warmed-up child is running, and return whether it was newly started.

        Raises:
            InputError: The warm-up rejected the settings.
            RuntimeError: The warm-up hit an internal error.
            RetryableError: The child died during the warm-up, or the worker is stopped.
        """
        memory_bytes = self._receive_memory_bytes() if self._is_memory_report_pending else 0
        if memory_bytes > MAX_MEMORY_GROWTH_FACTOR * self._baseline_memory_bytes:
            log.info("replacing a worker whose memory has grown to %.1f GB", memory_bytes / 1e9)
        elif self._child and self._child.process.is_alive():
            return False
        self._kill_child()
        if self.is_stopped:
            raise RetryableError("the service is stopping")
        context = multiprocessing.get_context("spawn")
        parent_connection, child_connection = context.Pipe()
        process = context.Process(
            target=_run_child_loop, args=(self._engine, child_connection), name="reliomics-worker", daemon=True
        )
        process.start()
        child_connection.close()
        self._child = _Child(process, parent_connection)
        result = self._receive_result(None)
        if not result.succeeded:
            self._kill_child()
            raise RuntimeError(result.stack_trace) if result.stack_trace else InputError(result.note)
        self._baseline_memory_bytes = self._receive_memory_bytes()
        self.is_ready = True
        return True

    def run_study(self, input_directory: Path, results_directory: Path, timeout_seconds: float) -> WorkerResult:
        """Run one study in the child. After `timeout_seconds`, kill the child and return a failed result.

        Raises:
            RetryableError: The child died, which the study did not necessarily cause.
        """
        assert self._child is not None
        self._child.connection.send((input_directory, results_directory))
        return self._receive_result(timeout_seconds)

    def stop(self) -> None:
        """Kill the child and prevent a restart. May be called from any thread."""
        self.is_stopped = True
        if child := self._child:
            child.process.kill()

    def _receive_memory_bytes(self) -> int:
        """Return the resident set size that the child sends after each result, or 0 if the child has died."""
        assert self._child is not None
        self._is_memory_report_pending = False
        with suppress(EOFError, OSError):
            return self._child.connection.recv()
        return 0

    def _receive_result(self, timeout_seconds: float | None) -> WorkerResult:
        assert self._child is not None
        process, connection = self._child
        try:
            if connection.poll(timeout_seconds):
                self._is_memory_report_pending = True
                return connection.recv()
        except (EOFError, OSError):
            self._kill_child()
            raise RetryableError(f"the worker exited with status {process.exitcode}") from None
        self._kill_child()
        return WorkerResult(False, f"the run exceeded timeout_seconds={timeout_seconds:g}")

    def _kill_child(self) -> None:
        self.is_ready = self._is_memory_report_pending = False
        if self._child:
            process, connection = self._child
            self._child = None
            process.kill()
            process.join()
            connection.close()


def _run_child_loop(engine: WorkerEngine, connection: Connection) -> None:
    os.setpgid(0, 0)  # only the parent handles Ctrl-C and signals sent to the service's process group
    exit_with_parent()
    libc = ctypes.CDLL(None)
    # Library warnings and logs quote attribute values, including patient names. The parent logs the redacted result.
    warnings.simplefilter("ignore")
    logging.disable()
    request = None
    try:
        while True:
            connection.send(_execute_request(engine, request))
            gc.collect()
            libc.malloc_trim(0)  # otherwise the resident set stays at the peak of the largest study
            if request is None:
                gc.freeze()  # objects created by imports are permanent, and would slow down every collection
            connection.send(psutil.Process().memory_info().rss)
            request = connection.recv()
    except (EOFError, OSError):
        return


def _execute_request(engine: WorkerEngine, request: tuple[Path, Path] | None) -> WorkerResult:
    """Run the study in `request` (input and results directories), or the warm-up if it is None."""
    try:
        if request is None:
            engine.warm_up()
            return WorkerResult(True)
        return WorkerResult(True, engine.write_results(*request))
    except InputError as error:
        return WorkerResult(False, str(error))
    except Exception as error:
        note = f"internal error in Reliomics: {type(error).__name__}: {error}"
        return WorkerResult(False, note, traceback.format_exc())
