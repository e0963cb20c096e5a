"""SIGINT and SIGTERM: a command unwinds, which deletes its temporary files, and exits with status 130 or 143."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_POLL_INTERVAL_SECONDS = 0.02
_THREAD_NAME_PREFIX = "reliomics-graph"


@contextmanager
def exit_on_signal() -> Iterator[None]:
    """Raise `KeyboardInterrupt` in the block on either signal, then end the process with 128 + the signal number."""
    received_signals: list[int] = []

    def interrupt_block(signal_number: int, _frame: object) -> None:
        received_signals.append(signal_number)
        if not isinstance(sys.exception(), KeyboardInterrupt):  # a second signal must not abort the cleanup
            raise KeyboardInterrupt

    previous_handlers = _get_handlers()
    _set_handlers(dict.fromkeys(previous_handlers, interrupt_block))
    try:
        yield
    finally:
        if received_signals:
            _set_handlers(dict.fromkeys(previous_handlers, signal.SIG_IGN))
            is_graph_running = any(thread.name.startswith(_THREAD_NAME_PREFIX) for thread in threading.enumerate())
            (os._exit if is_graph_running else sys.exit)(128 + received_signals[0])  # sys.exit waits for threads
        _set_handlers(previous_handlers)


def run_interruptibly(function: Callable[[], object]) -> None:
    """Call `function` in another thread, and keep the current signal handlers in force while it runs.

    Holoscan installs its own handlers when a graph starts. They end the process with status 1, without any cleanup,
    unless the current operator returns within seconds.
    """
    handlers = _get_handlers()
    executor = ThreadPoolExecutor(1, _THREAD_NAME_PREFIX)
    future = executor.submit(function)

    is_done = False
    while not is_done:
        is_done = bool(wait([future], _POLL_INTERVAL_SECONDS).done)
        _set_handlers(handlers)
    executor.shutdown()
    future.result()


def _get_handlers() -> dict[signal.Signals, Any]:
    """Return the current handlers, or none outside the main thread, which alone may set them."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return {number: signal.getsignal(number) for number in _SIGNALS if is_main_thread}


def _set_handlers(handlers: dict[signal.Signals, Any]) -> None:
    for number, handler in handlers.items():
        signal.signal(number, handler)
