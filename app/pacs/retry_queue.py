"""A delay queue of string keys, with consumer threads and exponential backoff."""

import logging
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 1.0


class RetryableError(Exception):
    """A transient failure that is not caused by the study, such as an unreachable PACS or a full disk."""


class RetryQueue:
    """Passes each due key to a handler. A key is queued at most once and handled by one thread at a time.

    If the handler raises, the key is retried after 1, 2, 4, ... seconds.

    Args:
        name: The name of the consumer threads, and the prefix of log messages.
        max_retry_seconds: The upper limit of the backoff delay.
    """

    def __init__(self, name: str, max_retry_seconds: float) -> None:
        self.name = name
        self._max_retry_seconds = max_retry_seconds
        self._condition = threading.Condition()
        self._due_times: dict[str, float] = {}
        self._failure_counts: dict[str, int] = {}
        self._in_progress: set[str] = set()
        self._threads: list[threading.Thread] = []
        self._is_stopped = False

    def add(self, key: str, delay_seconds: float = 0) -> None:
        """Queue `key`. If it is already queued, the earlier due time applies, unless the key is in backoff."""
        with self._condition:
            due_time = time.monotonic() + delay_seconds
            if key not in self._due_times or (due_time < self._due_times[key] and key not in self._failure_counts):
                self._due_times[key] = due_time
                self._condition.notify_all()

    def is_in_progress(self, key: str) -> bool:
        """Return whether a consumer thread is handling `key`."""
        with self._condition:
            return key in self._in_progress

    def is_idle(self) -> bool:
        """Return whether no key is in progress or due."""
        with self._condition:
            return not self._in_progress and all(due_time > time.monotonic() for due_time in self._due_times.values())

    def is_alive(self) -> bool:
        """Return whether every consumer thread is running."""
        return all(thread.is_alive() for thread in self._threads)

    def start_consumer(
        self, handle_key: Callable[[str], None], ensure_ready: Callable[[], bool] = lambda: True
    ) -> None:
        """Start a consumer thread.

        Args:
            handle_key: Called with each due key.
            ensure_ready: Called before a key is taken, and about once a second while the thread is idle. The thread
                takes no key while it returns False.
        """
        thread = threading.Thread(
            target=self._consume_keys, args=(handle_key, ensure_ready), name=self.name, daemon=True
        )
        self._threads.append(thread)
        thread.start()

    def stop(self) -> None:
        """Stop taking keys. Handlers that are in progress are not interrupted."""
        with self._condition:
            self._is_stopped = True
            self._condition.notify_all()

    def _take_due_key(self) -> str | None:
        """Mark the earliest due key as in progress and return it. If none is due, wait briefly and return None."""
        with self._condition:
            key = min(self._due_times.keys() - self._in_progress, key=self._due_times.__getitem__, default=None)
            wait_seconds = _POLL_INTERVAL_SECONDS if key is None else self._due_times[key] - time.monotonic()
            if key is None or wait_seconds > 0 or self._is_stopped:
                self._condition.wait(min(wait_seconds, _POLL_INTERVAL_SECONDS))
                return None
            del self._due_times[key]
            self._in_progress.add(key)
            return key

    def _consume_keys(self, handle_key: Callable[[str], None], ensure_ready: Callable[[], bool]) -> None:
        while not self._is_stopped:
            if not ensure_ready():
                time.sleep(_POLL_INTERVAL_SECONDS)
            elif (key := self._take_due_key()) is not None:
                try:
                    handle_key(key)
                    self._release_key(key, None)
                except Exception as error:  # one key's failure must not terminate the thread
                    self._release_key(key, error)

    def _release_key(self, key: str, error: Exception | None) -> None:
        with self._condition:
            self._in_progress.discard(key)
            failure_count = self._failure_counts.pop(key, 0)
            if error is not None and not self._is_stopped:
                delay_seconds = min(2 ** min(failure_count, 30), self._max_retry_seconds)
                self._failure_counts[key] = failure_count + 1
                self._due_times[key] = time.monotonic() + delay_seconds
                unexpected_error = None if isinstance(error, RetryableError | OSError) else error
                log.warning(
                    "%s %s: %s; retrying in %g s", self.name, key, error, delay_seconds, exc_info=unexpected_error
                )
            self._condition.notify_all()
