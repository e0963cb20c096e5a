"""Times the features of 101 outlines of real lung tumours, against pyradiomics and pictologics in the same run.

    python -m benchmarks.features DATA_DIRECTORY [--pictologics PYTHON_3_12_WITH_IT]

The tumours are those at the 10th, 50th and 90th percentile of volume in DATA_DIRECTORY/nsclc. The outlines are the
given one and 100 from the learned sampler. The peers take one mask per call, so they are timed on a subset of the masks
and extrapolated to 101. Times are CPU time, except that the gain from two threads is wall time on an idle machine.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import SimpleITK as sitk

from benchmarks.datasets import extract_largest_slice, load_tumours, read_clipped_image, stack_with_samples
from benchmarks.timing import measure_best_time
from reliomics.features import compile_kernels, extract_features
from reliomics.features.catalog import FAMILIES
from reliomics.imaging.masks import make_image_like

IMAGE_TYPES = {"Original": {}, "Wavelet": {}}
TEXTURE_CLASSES = dict.fromkeys(["firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm"])
GLCM_WITHOUT_MCC = [name for name in FAMILIES["glcm"].default_feature_names if name != "MCC"]
PAPER_TEXTURE_CLASSES = {
    **dict.fromkeys(["firstorder", "glrlm", "glszm", "gldm"]),
    "glcm": [name for name in GLCM_WITHOUT_MCC if name != "SumAverage"],
}
PAPER_PARAMS = {
    "setting": {"binWidth": 17, "voxelArrayShift": 1024, "force2D": True, "resampledPixelSpacing": [1, 1, 1]},
    "imageType": IMAGE_TYPES,
    "featureClass": {"shape2D": None, **PAPER_TEXTURE_CLASSES},
}
PARAMETER_SETS = {
    "2D, 439": PAPER_PARAMS,
    "3D, 851": {"imageType": IMAGE_TYPES, "featureClass": {"shape": None, **TEXTURE_CLASSES}},
    "3D, 842 (no MCC)": {
        "imageType": IMAGE_TYPES,
        "featureClass": {"shape": None, **TEXTURE_CLASSES, "glcm": GLCM_WITHOUT_MCC},
    },
}


class BenchmarkCase(NamedTuple):
    """A tumour's size label, its image, and its masks of shape (101, z, y, x), starting with the given one."""

    label: str
    image: sitk.Image
    masks: np.ndarray

    @property
    def is_2d(self) -> bool:
        return self.image.GetDepth() == 1


def time_pyradiomics(image: sitk.Image, masks: np.ndarray, params: dict[str, Any]) -> np.ndarray:
    """Return pyradiomics' CPU seconds for each mask, with its diagnostics disabled."""
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    extractor = RadiomicsFeatureExtractor(params, additionalInfo=False)
    calls = [partial(extractor.execute, image, make_image_like(mask.astype(np.uint8), image)) for mask in masks]
    with warnings.catch_warnings(action="ignore"):
        return np.array([measure_best_time(call, repeat_count=1) for call in calls])


def build_pictologics_params(is_2d: bool) -> dict[str, Any]:
    """Return the parameters for the features that both libraries compute.

    pictologics merges directions and has no MCC. Its shape class always includes features that Reliomics lacks.
    """
    setting = {"binWidth": 17 if is_2d else 25, "force2D": is_2d, "weightingNorm": "no_weighting"}
    return {"setting": setting, "imageType": IMAGE_TYPES, "featureClass": {**TEXTURE_CLASSES, "glcm": GLCM_WITHOUT_MCC}}


def time_pictologics(interpreter: Path, cases: list[BenchmarkCase]) -> list[np.ndarray]:
    """Time pictologics on every tenth mask of each case, in a subprocess.

    Returns:
        For each case, CPU seconds of shape (masks, 2): the feature functions alone, and with filtering and binning.
    """
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.npz") for index in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            bin_width = build_pictologics_params(case.is_2d)["setting"]["binWidth"]
            voxels = sitk.GetArrayFromImage(case.image).astype(float)
            np.savez(path, image=voxels, masks=case.masks[::10], bin_width=bin_width)
        script = Path(__file__).with_name("features_pictologics.py")
        # With its warm-up disabled, pictologics crashes on cached kernels, so it gets an empty cache.
        environment = os.environ | {"NUMBA_CACHE_DIR": directory}
        output = subprocess.check_output([interpreter, script, *paths], env=environment, text=True)
    return [np.array(times) for times in json.loads(output.splitlines()[-1])]


def load_cases(data_directory: Path) -> list[BenchmarkCase]:
    """Return a small, a median and a large tumour, each in 3D and on its largest slice."""
    tumours, cases = load_tumours(data_directory), []
    for label, quantile in {"small": 0.1, "median": 0.5, "large": 0.9}.items():
        path, volume_mask = tumours[int(quantile * len(tumours))]
        volume = read_clipped_image(path), volume_mask
        for image, mask in (volume, extract_largest_slice(*volume)):
            cases.append(BenchmarkCase(label, image, stack_with_samples(image, mask)))
    return cases


def compare_with_peer(
    name: str, case: BenchmarkCase, params: dict[str, Any], peer: str, peer_times: np.ndarray
) -> dict[str, Any]:
    """Time Reliomics on `case`, and return a row of the result table.

    Args:
        name: The name of the parameter set.
        case: The image and masks.
        params: The pyradiomics parameters.
        peer: The name of the other library.
        peer_times: Its CPU seconds for a subset of the masks, starting with the given one.
    """
    _, image, masks = case
    peer_seconds = float(np.median(peer_times)) * len(masks)
    seconds = measure_best_time(partial(extract_features, image, masks, params, 1), repeat_count=9 if case.is_2d else 3)
    single_mask_seconds = measure_best_time(partial(extract_features, image, masks[:1], params, 1))
    one_thread_seconds, two_thread_seconds = (
        measure_best_time(partial(extract_features, image, masks, params, thread_count), time.perf_counter, 3)
        for thread_count in (1, 2)
    )
    return {
        "job": name,
        "tumour": case.label,
        "voxels": masks[0].sum(),
        "Dice": round(np.mean([2 * (mask & masks[0]).sum() / (mask.sum() + masks[0].sum()) for mask in masks[1:]]), 2),
        "Reliomics, ms": round(1000 * seconds, 1),
        "peer": peer,
        "peer, ms": round(1000 * peer_seconds),
        "speed-up": round(peer_seconds / seconds, 1),
        "speed-up for one mask": round(peer_times[0] / single_mask_seconds, 1),
        "gain from 2 threads": round(one_thread_seconds / two_thread_seconds, 2),
    }


def compare_with_pyradiomics(name: str, case: BenchmarkCase, params: dict[str, Any]) -> dict[str, Any]:
    """Time both libraries on `case`, and return a row of the result table."""
    peer_times = time_pyradiomics(case.image, case.masks[:: 10 if case.is_2d else 50], params)
    return compare_with_peer(name, case, params, "pyradiomics", peer_times)


def run_benchmarks(data_directory: Path, pictologics_interpreter: Path | None) -> Iterator[dict[str, Any]]:
    """Yield the rows of the result table."""
    cases = load_cases(data_directory)
    for name, params in PARAMETER_SETS.items():
        yield from (
            compare_with_pyradiomics(name, case, params) for case in cases if case.is_2d == name.startswith("2D")
        )

    if pictologics_interpreter:
        cases.sort(key=lambda case: not case.is_2d)
        peer_times = time_pictologics(pictologics_interpreter, cases)
        for column, peer in enumerate(["pictologics, bands ready", "pictologics"]):
            for case, times in zip(cases, peer_times, strict=True):
                name = f"{'2D' if case.is_2d else '3D'}, shared"
                yield compare_with_peer(name, case, build_pictologics_params(case.is_2d), peer, times[:, column])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pictologics", type=Path, help="a Python interpreter that has pictologics")
    arguments = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    compile_kernels()
    pd.DataFrame(run_benchmarks(arguments.data, arguments.pictologics)).to_string(sys.stdout, index=False)
    print()


if __name__ == "__main__":
    main()
