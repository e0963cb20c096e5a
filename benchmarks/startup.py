"""Times `reliomics run` on a real chest CT, and the commands that only print, against `import torch`.

    python -m benchmarks.startup DATA_DIRECTORY

Each command is a new process. The commands take turns, so that a change in the machine's load affects all alike.
Processor time includes the worker process.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.datasets import extract_chest_ct
from benchmarks.timing import get_child_cpu_seconds

REPEAT_COUNT = 7
BASELINE = 'python -c "import torch"'


def time_process(arguments: list[str | Path]) -> tuple[float, float]:
    """Return the wall seconds and the processor seconds of a command."""
    start, cpu_start = time.perf_counter(), get_child_cpu_seconds()
    subprocess.run(arguments, check=True, capture_output=True)
    return time.perf_counter() - start, get_child_cpu_seconds() - cpu_start


def main(data_directory: Path) -> None:
    executable = Path(sys.executable).with_name("reliomics")
    with tempfile.TemporaryDirectory() as temporary_directory:
        case_directory = extract_chest_ct(data_directory, Path(temporary_directory))
        run_arguments = [executable, "run", "-i", case_directory, "-o", Path(temporary_directory, "out")]
        commands: dict[str, list[str | Path]] = {
            BASELINE: [sys.executable, "-c", "import torch"],
            "reliomics run": run_arguments,
            "taskset -c CORE reliomics run": ["taskset", "-c", str(min(os.sched_getaffinity(0))), *run_arguments],
            "reliomics --help": [executable, "--help"],
            "reliomics --version": [executable, "--version"],
            'python -c "import reliomics"': [sys.executable, "-c", "import reliomics"],
        }
        time_process(run_arguments)  # compiles the kernels if they are not cached
        rounds = [{name: time_process(arguments) for name, arguments in commands.items()} for _ in range(REPEAT_COUNT)]
    print("| Command | Wall time (s) | Processor time (s) | Wall time over `import torch` |\n|---|---|---|---|")
    for name in commands:
        wall_seconds, cpu_seconds = map(statistics.median, zip(*(times[name] for times in rounds), strict=True))
        ratio = statistics.median(times[name][0] / times[BASELINE][0] for times in rounds)
        print(f"| `{name}` | {wall_seconds:.2f} | {cpu_seconds:.2f} | {ratio:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
