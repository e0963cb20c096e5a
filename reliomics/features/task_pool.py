"""A thread pool for kernels and filters, all of which release the GIL."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

T = TypeVar("T")
Task = Callable[[], None]


class TaskPool:
    """Runs tasks that may submit further tasks, in LIFO order. With one thread, tasks run synchronously."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._executor = ThreadPoolExecutor(thread_count, "features") if thread_count > 1 else None
        self._pending_tasks: list[Task] = []
        self._futures: list[Future[None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """Apply `function` to every item, with one contiguous chunk per thread. Results keep the items' order."""
        if self._executor is None or len(items) < 2:
            return [function(item) for item in items]
        chunk_size = -(-len(items) // self.thread_count)
        chunks = (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))
        chunk_results = self._executor.map(lambda chunk: list(map(function, chunk)), chunks)
        return [result for results in chunk_results for result in results]

    def submit_tasks(self, tasks: Iterable[Task]) -> None:
        """Queue tasks. An idle thread takes the most recently queued one."""
        for task in tasks:
            if self._executor is None:
                task()
            else:
                self._pending_tasks.append(task)
                self._futures.append(self._executor.submit(lambda: self._pending_tasks.pop()()))

    def run_or_submit_tasks(self, tasks: Iterable[Task]) -> None:
        """Queue tasks while the queue is short, and otherwise run them here, which bounds the memory they retain."""
        for task in tasks:
            if len(self._pending_tasks) < self.thread_count:
                self.submit_tasks([task])
            else:
                task()

    def wait_for_tasks(self) -> None:
        """Wait for every task, and re-raise the first exception."""
        for future in self._futures:  # the list grows while tasks submit others
            future.result()
