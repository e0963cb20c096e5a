"""A forked process that imports slow modules on another core, and then executes the calls that need them."""

import atexit
import ctypes
import multiprocessing
import signal
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from reliomics.core.garbage_collection import allocate_permanently

ResultT = TypeVar("ResultT")

_PR_SET_PDEATHSIG = 1


def exit_with_parent() -> None:
    """Make Linux kill this process when the thread that started it exits, even if that is by SIGKILL."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class PreloadedProcess:
    """One child process, which executes calls in the order of their submission. Linux only.

    The constructor forks, so call it from the main thread before any other thread exists. The child never receives
    SIGINT or SIGTERM: the parent handles them, and then calls `close`.

    Args:
        module_names: The modules that the child imports before its first call.
    """

    def __init__(self, module_names: Sequence[str]) -> None:
        self._connection, child_connection = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve_calls, args=(module_names, child_connection, self._connection)
        )
        self._transfer_thread = ThreadPoolExecutor(1, "reliomics-transfer")
        self._is_closed = False
        signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        try:
            self._process.start()
            atexit.register(self._process.kill)  # multiprocessing waits at exit, even if a signal prevented `close`
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
            child_connection.close()

    @property
    def is_alive(self) -> bool:
        """Whether the child can still execute calls."""
        return self._process.is_alive()

    def submit(self, function: Callable[..., ResultT], *arguments: Any) -> "Future[ResultT]":
        """Schedule `function(*arguments)` in the child, and return at once. All values must be picklable.

        The future raises the function's exception, `ChildProcessError` if the child has died, or `KeyboardInterrupt`
        if `close` ended the call.
        """
        return self._transfer_thread.submit(self._call, function, arguments)

    def close(self) -> None:
        """Kill the child without waiting for its imports or calls."""
        self._is_closed = True
        self._process.kill()
        self._transfer_thread.shutdown()
        self._process.join()
        self._connection.close()

    def _call(self, function: Callable[..., ResultT], arguments: tuple[Any, ...]) -> ResultT:
        try:
            self._connection.send((function, arguments))
            result, error = self._connection.recv()
        except (EOFError, OSError):
            if self._is_closed:
                raise KeyboardInterrupt from None
            self._process.join()
            raise ChildProcessError(f"the worker process exited with status {self._process.exitcode}") from None
        if error:
            raise error
        return result


def _serve_calls(module_names: Sequence[str], connection: Connection, parent_connection: Connection) -> None:
    exit_with_parent()
    parent_connection.close()  # so that `recv` ends if the parent exited before the line above
    with allocate_permanently():
        for name in module_names:
            with suppress(Exception):  # the call that needs the module imports it again, and reports the error
                import_module(name)
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(_execute_call(*connection.recv()))


def _execute_call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
    try:
        return function(*arguments), None
    except Exception as error:
        error.add_note(f"In the worker process:\n{''.join(traceback.format_tb(error.__traceback__))}")
        return None, error
