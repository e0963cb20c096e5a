"""Times every command and public function on a small input, a typical one, and one ten times as large.

    python -m benchmarks.commands [--only NAME]... [--work DIRECTORY]

All inputs are generated from seeds that nothing else uses. Growth is the CPU time at the largest size over
that at the typical one, and the goal is 10 or less.
With --work, the inputs and studies are kept, so that a later run can select single benchmarks.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import SimpleITK as sitk
import yaml

import reliomics
from benchmarks.timing import ResourceUsage, measure_best_time, time_command
from reliomics.features import compile_kernels
from reliomics.phantom import lung_phantom, write_brain_cohort, write_dicom
from reliomics.profiles.profile import SHIPPED_PROFILES_DIRECTORY

SEED = 2027
PATIENT_COUNTS = (30, 100, 1_000)
TABLE_ROW_COUNTS = (50, 200, 2_000)
TABLE_FEATURE_COUNT = 1_000
SAMPLER_LESION_COUNTS = (5, 10, 100)
BRAIN_COUNTS = (3, 4, 40)
CASE_COUNTS = (1, 5, 50)
VOLUMES_ML = (1, 15, 150)
PARAMS = {"setting": {"binWidth": 25}, "imageType": {"Original": {}, "Wavelet": {}}}
MAP_PARAMS = {"setting": {"binWidth": 25}, "featureClass": {"firstorder": None, "glcm": None}}

ArgumentBuilder = Callable[[int], Sequence[object]]
"""Returns a command's arguments for an input size, generating the input if necessary."""


class ScalingBenchmark(NamedTuple):
    """A command or function, its three input sizes in `unit`, and a callable that measures it at one size."""

    name: str
    unit: str
    sizes: Sequence[int]
    measure: Callable[[int], ResourceUsage]


def generate_once(directory: Path, write: Callable[[np.random.Generator, int, Path], None], size: int) -> Path:
    """Generate an input of `size` items with `write`, unless `directory` exists, and return `directory`."""
    if not directory.exists():
        write(np.random.default_rng([SEED, size]), size, directory)
    return directory


def write_cases(rng: np.random.Generator, case_count: int, output_directory: Path) -> None:
    """Write lung phantoms as DICOM, each in its own subdirectory."""
    for index in range(case_count):
        write_dicom(*lung_phantom(rng, rng.uniform(15, 60)), output_directory / str(index), f"P{index}")


def generate_lesion(rng: np.random.Generator, volume_ml: int) -> tuple[sitk.Image, sitk.Image]:
    """Return a whole-chest phantom and the mask of its tumour of about `volume_ml`."""
    return lung_phantom(rng, (6000 * volume_ml / np.pi) ** (1 / 3))


def write_lesion(rng: np.random.Generator, volume_ml: int, output_directory: Path) -> None:
    """Write one lung phantom as DICOM in `case/`, with a parameter file for feature maps beside it."""
    write_dicom(*generate_lesion(rng, volume_ml), output_directory / "case")
    (output_directory / "params.yaml").write_text(yaml.safe_dump(MAP_PARAMS))


def write_feature_table(rng: np.random.Generator, patient_count: int, output_directory: Path) -> None:
    """Write features.csv: correlated features from two readers, and outcomes that depend on one latent factor."""
    factors = rng.normal(size=(patient_count, 20))
    features = factors @ rng.normal(size=(20, TABLE_FEATURE_COUNT))
    event_days, censoring_days = rng.exponential(900 * np.exp(-factors[:, 0])), rng.uniform(700, 2600, patient_count)
    outcomes = pd.DataFrame(
        {
            "patient_id": [f"P{index}" for index in range(patient_count)],
            "time_days": np.ceil(np.minimum(event_days, censoring_days)),
            "event": (event_days <= censoring_days).astype(int),
            "grade": np.where(factors[:, 0] + rng.normal(size=patient_count) > 0, "high", "low"),
            "volume_mm3": np.exp(9 + factors[:, 1]),
        }
    )
    output_directory.mkdir(parents=True)
    pd.concat(
        outcomes.assign(reader=reader).join(pd.DataFrame(rng.normal(features)).add_prefix("original_firstorder_F"))
        for reader in "AB"
    ).to_csv(output_directory / "features.csv", index=False, float_format="%.6g")


def ensure_demo_cohort(work_directory: Path, patient_count: int) -> Path:
    """Return the directory of a `demo --cohort` of that size, generating it if it does not exist."""
    if not (directory := work_directory / f"demo-{patient_count}").exists():
        time_command("demo", "--cohort", patient_count, "--seed", SEED, "-o", directory)
    return directory


def measure_command(work_directory: Path, command: str, build_arguments: ArgumentBuilder, size: int) -> ResourceUsage:
    """Measure `command` on an input of `size` items, with its output in `work_directory`/SUBCOMMAND-SIZE."""
    output_directory = work_directory / f"{command.split()[0]}-{size}"
    shutil.rmtree(output_directory, ignore_errors=True)  # otherwise the command would resume
    return time_command(*command.split(), *build_arguments(size), "-o", output_directory)


def list_command_benchmarks(work_directory: Path) -> Iterator[ScalingBenchmark]:
    """Yield a benchmark for each command, in dependency order: later ones read the outputs of earlier ones."""

    def get_cohort(size: int) -> list[object]:
        return [ensure_demo_cohort(work_directory, size) / "cohort.csv"]

    def get_study(size: int) -> list[object]:
        return [work_directory / f"extract-{size}"]

    def get_readers(size: int) -> list[object]:
        return [ensure_demo_cohort(work_directory, size) / "readers.csv", "--split", "all"]

    def get_cases(size: int) -> list[object]:
        return ["-i", generate_once(work_directory / f"cases-{size}", write_cases, size)]

    def get_lesion(size: int) -> list[object]:
        directory = generate_once(work_directory / f"lesion-{size}", write_lesion, size)
        return ["-i", directory / "case", "--params", directory / "params.yaml"]

    def get_brains(size: int) -> list[object]:
        directory = generate_once(work_directory / f"brains-{size}", write_brain_cohort, size)
        return [directory / "cohort.csv", "--sequence", "flair"]

    def get_table(size: int) -> list[object]:
        return [generate_once(work_directory / f"table-{size}", write_feature_table, size) / "features.csv"]

    def get_imported_study(size: int) -> list[object]:
        return [work_directory / f"import-{size}"]

    def get_manuscript(size: int) -> list[object]:
        return [work_directory / f"manuscript-{size}", *get_study(size)]

    for command, unit, sizes, build_arguments in (
        ("demo --cohort", "patients", PATIENT_COUNTS, lambda size: [size, "--seed", SEED]),
        ("run", "cases", CASE_COUNTS, get_cases),
        ("maps", "ml", VOLUMES_ML, get_lesion),
        ("extract", "patients", PATIENT_COUNTS, get_cohort),
        ("reliability", "patients", PATIENT_COUNTS, get_study),
        ("train", "patients", PATIENT_COUNTS, get_study),
        ("train --manuscript", "patients", PATIENT_COUNTS, get_manuscript),
        ("validate lung-ct-paper", "patients", PATIENT_COUNTS, get_cohort),
        ("classify --target grade", "patients", PATIENT_COUNTS, get_study),
        ("import", "table rows", TABLE_ROW_COUNTS, get_table),
        ("train", "table rows", TABLE_ROW_COUNTS, get_imported_study),
        ("classify --target grade", "table rows", TABLE_ROW_COUNTS, get_imported_study),
        ("sampler train --steps 50", "lesions", SAMPLER_LESION_COUNTS, get_readers),
        ("sampler train --kind geometric", "lesions", SAMPLER_LESION_COUNTS, get_readers),
        ("sampler evaluate", "lesions", SAMPLER_LESION_COUNTS, get_readers),
        ("compare-preprocessing --spacing-mm 2", "images", BRAIN_COUNTS, get_brains),
    ):
        yield ScalingBenchmark(command, unit, sizes, partial(measure_command, work_directory, command, build_arguments))


def measure_function(function: Callable[[], object]) -> ResourceUsage:
    """Measure the second call of `function`. Memory is reported as 0."""
    function()
    cpu_start = time.process_time()
    seconds = measure_best_time(function, time.perf_counter, repeat_count=1)
    return ResourceUsage(seconds, time.process_time() - cpu_start, 0)


def measure_lesion_function(work_directory: Path, name: str, volume_ml: int) -> ResourceUsage:
    """Measure the public function `name` on a whole-chest phantom."""
    image, mask = generate_lesion(np.random.default_rng([SEED, volume_ml]), volume_ml)
    case_directory = generate_once(work_directory / f"lesion-{volume_ml}", write_lesion, volume_ml) / "case"
    arguments = {
        "sample_outlines": lambda: (image, mask),
        "extract_features": lambda: (image, reliomics.sample_outlines(image, mask), PARAMS),
        "compute_feature_maps": lambda: (image, mask, MAP_PARAMS),
        "assess": lambda: (case_directory,),
    }[name]()
    return measure_function(partial(getattr(reliomics, name), *arguments))


def measure_selector(work_directory: Path, patient_count: int) -> ResourceUsage:
    """Measure opening an extracted study, and fitting a `ReliabilitySelector` to it."""

    def fit_selector() -> None:
        study = reliomics.Study.open(work_directory / f"extract-{patient_count}")
        reliomics.ReliabilitySelector(study).fit(study.given)

    return measure_function(fit_selector)


def list_function_benchmarks(work_directory: Path) -> Iterator[ScalingBenchmark]:
    """Yield a benchmark for each public function that does not run a command."""
    for name in ("sample_outlines", "extract_features", "compute_feature_maps", "assess"):
        yield ScalingBenchmark(f"{name}()", "ml", VOLUMES_ML, partial(measure_lesion_function, work_directory, name))
    yield ScalingBenchmark("ReliabilitySelector", "patients", PATIENT_COUNTS, partial(measure_selector, work_directory))


def report_scaling(benchmark: ScalingBenchmark) -> None:
    """Run a benchmark at each of its sizes, and print its row of the Markdown table."""
    small, typical, large = map(benchmark.measure, benchmark.sizes)
    cells = (
        f"`{benchmark.name}`",
        f"{'; '.join(f'{size:,}' for size in benchmark.sizes)} {benchmark.unit}",
        "; ".join(f"{usage.seconds:.3g}" for usage in (small, typical, large)),
        "; ".join(f"{usage.cpu_seconds:.3g}" for usage in (small, typical, large)),
        f"{large.cpu_seconds / typical.cpu_seconds:.1f}",
        f"{typical.peak_gb:.1f}; {large.peak_gb:.1f}" if typical.peak_gb else "",
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", metavar="NAME", help="run the benchmarks whose name has this prefix")
    parser.add_argument("--work", type=Path, metavar="DIRECTORY", help="keep the inputs and studies here")
    options = parser.parse_args()
    compile_kernels()  # a one-time cost of each installation, so not timed
    print("| Job | Sizes | Wall time (s) | CPU time (s) | Growth | Peak memory, usual and ten times (GB) |")
    print("|---" * 6 + "|", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = options.work or Path(temporary_directory)
        for benchmark in (*list_command_benchmarks(work_directory), *list_function_benchmarks(work_directory)):
            if benchmark.name.startswith(tuple(options.only or [""])):
                report_scaling(benchmark)
        icc_table = SHIPPED_PROFILES_DIRECTORY / "lung-ct/reliability.csv"
        profile_usage = time_command("profile", "lung-ct", "--icc", icc_table, "-o", work_directory / "profile")
    print(f"\n`--help` takes {time_command('--help').seconds:.2f} s, and `profile` {profile_usage.seconds:.1f} s.")


if __name__ == "__main__":
    main()
