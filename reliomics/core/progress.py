"""The callback through which long jobs report progress."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Called with the name of a stage, its number of completed steps, and its total number of steps."""


def ignore_progress(stage: str, completed_count: int, total_count: int) -> None:
    """Discard a progress report. This is the default `ProgressCallback`."""


def prefix_progress(progress: ProgressCallback, prefix: str) -> ProgressCallback:
    """Return a callback that passes each update to `progress`, with `prefix` before the stage's name."""
    return lambda stage, completed_count, total_count: progress(f"{prefix}: {stage}", completed_count, total_count)
