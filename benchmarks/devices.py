"""Times the samplers' networks on the CPU and on a GPU, alone and within the commands that use them.

    python -m benchmarks.devices [--only draws|commands|training]...

All inputs are generated.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.commands import SEED, ensure_demo_cohort, generate_once, write_cases
from benchmarks.timing import measure_best_time, time_command
from reliomics import sample_outlines
from reliomics.features import compile_kernels
from reliomics.imaging.masks import compute_bounding_box, crop_image, find_largest_slice
from reliomics.phantom import lung_phantom

DEVICES = ("cpu", "cuda")
PATIENT_COUNT = 200

DeviceTimings = tuple[str, list[float], str]
"""A benchmark's name, its seconds on each of `DEVICES`, and a note."""


def benchmark_sampling(work_directory: Path) -> Iterator[DeviceTimings]:
    """Time 100 samples in a warm process, and count the voxels that differ between the devices."""
    for diameter_mm, is_2d in ((30, True), (30, False), (70, False)):
        image, mask = lung_phantom(np.random.default_rng([SEED, diameter_mm]), diameter_mm)
        box = compute_bounding_box(mask, 20)
        if is_2d:
            z = find_largest_slice(mask)
            box = (slice(z, z + 1), *box[1:])
        for sampler in ("learned", "phiseg"):
            calls = [
                partial(sample_outlines, crop_image(image, box), crop_image(mask, box), sampler=sampler, device=device)
                for device in DEVICES
            ]
            cpu_masks, gpu_masks = (call() for call in calls)
            seconds = [measure_best_time(call, time.perf_counter, 3) for call in calls]
            name = f"`{sampler}`, 100 draws of {'a slice' if is_2d else 'a tumour'} of {diameter_mm} mm"
            mismatch_count = np.count_nonzero(cpu_masks != gpu_masks)
            yield name, seconds, f"{mismatch_count} of {np.count_nonzero(cpu_masks):,} voxels differ"


def time_on_each_device(name: str, work_directory: Path, *arguments: object) -> DeviceTimings:
    """Run the command `arguments` once on each device."""
    usages = [
        time_command(*arguments, "--device", device, "-o", tempfile.mkdtemp(dir=work_directory)) for device in DEVICES
    ]
    return name, [usage.seconds for usage in usages], "; ".join(f"{usage.peak_gb:.1f}" for usage in usages) + " GB"


def benchmark_commands(work_directory: Path) -> Iterator[DeviceTimings]:
    """Time `run` and `extract`."""
    case = generate_once(work_directory / "case", write_cases, 1)
    time_on_each_device("", work_directory, "run", "-i", case)  # warms the page cache for both devices
    yield time_on_each_device("`run`, one case", work_directory, "run", "-i", case)
    for profile in ("lung-ct", "generic-ct"):
        options = ("--profile", profile, "--sampler", "learned")
        name = f"`extract`, {PATIENT_COUNT} patients, `{profile}`"
        table = ensure_demo_cohort(work_directory, PATIENT_COUNT) / "cohort.csv"
        yield time_on_each_device(name, work_directory, "extract", table, *options)


def benchmark_training(work_directory: Path) -> Iterator[DeviceTimings]:
    """Time `sampler train` for each kind of network."""
    for kind in ("learned", "phiseg"):
        options = ("--kind", kind, "--steps", 300)
        name = f"`sampler train`, `{kind}`, 300 steps"
        table = ensure_demo_cohort(work_directory, PATIENT_COUNT) / "readers.csv"
        yield time_on_each_device(name, work_directory, "sampler", "train", table, *options)


def main() -> None:
    benchmarks = {"draws": benchmark_sampling, "commands": benchmark_commands, "training": benchmark_training}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=benchmarks)
    selected_keys = parser.parse_args().only or benchmarks
    compile_kernels()
    print("| Job | `cpu` (s) | `cuda` (s) | Times faster on the GPU | |\n" + "|---" * 5 + "|", flush=True)
    with tempfile.TemporaryDirectory() as work_directory:
        for key in selected_keys:
            for name, (cpu_seconds, gpu_seconds), note in benchmarks[key](Path(work_directory)):
                speedup = cpu_seconds / gpu_seconds
                print(f"| {name} | {cpu_seconds:.3g} | {gpu_seconds:.3g} | {speedup:.2g} | {note} |", flush=True)


if __name__ == "__main__":
    main()
