"""Console output and exit statuses of the commands."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich import progress as bars
from rich.console import Console

from reliomics.core.progress import ProgressCallback

if TYPE_CHECKING:
    import pandas as pd

# Users' text (ROI names, IDs, paths) is printed as it is, never read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

EXIT_PARTIAL_FAILURE = 3
"""The exit status when some cases failed and the rest are written."""
_LOG_INTERVAL_SECONDS = 5
_MAX_FAILURES_SHOWN = 20


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a progress callback: a bar per stage in a terminal, and otherwise a log line at most every few seconds."""
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn())
    tasks: dict[str, bars.TaskID] = {}
    last_logged: dict[str, tuple[int, float]] = {}

    def update_progress(stage: str, completed_count: int, total_count: int) -> None:
        if console.is_terminal:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage)
            display.update(tasks[stage], completed=completed_count, total=total_count)
            return
        decile, now = 10 * completed_count // max(total_count, 1), time.monotonic()
        last_decile, last_time = last_logged.setdefault(stage, (-1, now))
        if decile != last_decile and (completed_count in (0, total_count) or now - last_time >= _LOG_INTERVAL_SECONDS):
            last_logged[stage] = decile, now
            console.print(f"{stage}: {completed_count}/{total_count}")

    with bars.Progress(
        *columns, bars.TimeRemainingColumn(), console=console, disable=not console.is_terminal
    ) as display:
        yield update_progress


def exit_on_failures(failures: "pd.DataFrame", failures_path: Path) -> None:
    """If `failures` has rows, print their `lesion_id` and `reason` and exit with `EXIT_PARTIAL_FAILURE`."""
    if failures.empty:
        return
    console.print(f"{len(failures)} failed; all are listed in {failures_path}")
    for lesion_id, reason in failures[["lesion_id", "reason"]].head(_MAX_FAILURES_SHOWN).itertuples(index=False):
        console.print(f"  {lesion_id}: {reason}")
    raise typer.Exit(EXIT_PARTIAL_FAILURE)
