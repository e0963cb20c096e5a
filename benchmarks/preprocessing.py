"""Times each MR step and the reuse of steps across pipelines, and scores skull stripping against known brain masks.

python -m benchmarks.preprocessing DATA_DIRECTORY [--spacing-mm 2]
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import SimpleITK as sitk

from benchmarks.timing import measure_best_time
from reliomics.features import compile_kernels, extract_features
from reliomics.imaging.files import load_files, read_image
from reliomics.preprocessing.mr.skull import segment_brain_by_morphology
from reliomics.preprocessing.mr.steps import MatchHistogram, Register, ZScore
from reliomics.reliability.preprocessing.config import PAPER_FEATURES, PipelinesConfig
from reliomics.reliability.preprocessing.extraction import StepPrefixCache
from tests.support.overlap import compute_dice
from tests.support.synthetic_heads import embed_in_head, make_image

SEQUENCES = ("flair", "t1", "t1ce", "t2")


def report_cpu_time(label: str, function: Callable[[], object]) -> float:
    """Print and return the CPU seconds of one call of `function`."""
    seconds = measure_best_time(function, repeat_count=1)
    print(f"{label:44} {seconds:6.2f} s of CPU time", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--spacing-mm", type=float, default=2.0)
    options = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # as in a worker
    compile_kernels()
    directory = options.data / "brain"
    paths = {name: directory / f"Brats18_TCIA02_135_1_{name}.nii.gz" for name in (*SEQUENCES, "seg")}
    lesion = load_files(paths["flair"], paths["seg"], lesion_id="glioma", roi="all")
    lesion = replace(lesion, auxiliary_images={"t1": read_image(paths["t1"])})
    match_step = MatchHistogram().fit_reference(lesion.auxiliary_images["t1"])
    pipelines = [
        (*steps[:-1], match_step)
        for steps in PipelinesConfig.from_paper(spacing_mm=options.spacing_mm).pipelines.values()
    ]

    cache = StepPrefixCache(lesion)
    all_steps = (Register(column="t1"), *pipelines[2], ZScore())
    for step_count, step in enumerate(all_steps, 1):
        report_cpu_time(step.step, partial(cache.apply_steps, all_steps[:step_count]))
    image, mask = cache.apply_steps(all_steps[:-1])
    report_cpu_time(
        "1,502 features of the whole tumour",
        lambda: extract_features(image, sitk.GetArrayFromImage(mask)[None] != 0, PAPER_FEATURES, 1),
    )

    uncached_seconds = report_cpu_time(
        "five pipelines, each on its own", lambda: [StepPrefixCache(lesion).apply_steps(steps) for steps in pipelines]
    )
    cached_seconds = report_cpu_time(
        "five pipelines, sharing steps", lambda: list(map(StepPrefixCache(lesion).apply_steps, pipelines))
    )
    print(f"sharing is {uncached_seconds / cached_seconds:.1f} times faster")

    report_cpu_time(
        "skull stripping of a real head",
        partial(segment_brain_by_morphology, read_image(directory / "brain2_image.nrrd")),
    )
    for name in SEQUENCES:
        head, brain = embed_in_head(sitk.GetArrayFromImage(read_image(paths[name])).astype(float), 2.0)
        predicted_brain = sitk.GetArrayFromImage(segment_brain_by_morphology(make_image(head, 2.0))) != 0
        print(f"a real {name} brain in a synthetic skull: Dice {compute_dice(predicted_brain, brain):.3f}")


if __name__ == "__main__":
    main()
