"""Measurement of the run time of functions, and of the wall time and peak memory of commands."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_POLL_INTERVAL_SECONDS = 0.05


class ResourceUsage(NamedTuple):
    """The wall time of a command, and the CPU time and peak resident memory of its process and children together."""

    seconds: float
    cpu_seconds: float
    peak_gb: float


def measure_best_time(
    function: Callable[[], object], clock: Callable[[], float] = time.process_time, repeat_count: int = 5
) -> float:
    """Return the shortest duration in seconds of `repeat_count` calls of `function`, by default in CPU time."""
    durations = []
    for _ in range(repeat_count):
        start = clock()
        function()
        durations.append(clock() - start)
    return min(durations)


def measure_warm_time(function: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """Return the duration in seconds of the second call of `function`, by default in CPU time."""
    function()
    return measure_best_time(function, clock, repeat_count=1)


def time_command(*arguments: object, allowed_exit_codes: Collection[int] = (0,)) -> ResourceUsage:
    """Run `reliomics` with `arguments` in a subprocess, and measure it.

    Raises:
        SystemExit: The command's exit code is not in `allowed_exit_codes`.
    """
    start, cpu_start, peak_bytes = time.perf_counter(), get_child_cpu_seconds(), 0
    with tempfile.TemporaryFile("w+") as log:
        executable = Path(sys.executable).with_name("reliomics")
        process = psutil.Popen([executable, *map(str, arguments)], stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                resident_bytes = sum(member.memory_info().rss for member in (process, *process.children()))
                peak_bytes = max(peak_bytes, resident_bytes)
            time.sleep(_POLL_INTERVAL_SECONDS)
        if process.returncode not in allowed_exit_codes:
            log.seek(0)
            sys.exit(f"reliomics {arguments} exited with code {process.returncode}:\n{log.read()[-2000:]}")
    return ResourceUsage(time.perf_counter() - start, get_child_cpu_seconds() - cpu_start, peak_bytes / 1e9)


def get_child_cpu_seconds() -> float:
    """Return the total CPU time of the child processes that have exited."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
