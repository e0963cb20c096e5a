"""Times one mask, and 101 masks under the settings that share least work, against pyradiomics in the same run.

    python -m benchmarks.features_settings DATA_DIRECTORY [--quantiles 0.5 ...]

Times are CPU time on one thread. One mask is lung1_001's GTV, in the whole scan and in a crop, and the NSCLC tumours at
the 90th and 99th percentile of volume. The 101 masks are those of the NSCLC tumours at `--quantiles` of volume.
pyradiomics takes one mask per call, so it is timed on three of them, and its median is multiplied by 101.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk

from benchmarks.datasets import extract_chest_ct, load_tumours, read_clipped_image, stack_with_samples
from benchmarks.features import (
    IMAGE_TYPES,
    PAPER_TEXTURE_CLASSES,
    TEXTURE_CLASSES,
    BenchmarkCase,
    time_pyradiomics,
)
from benchmarks.timing import measure_best_time
from reliomics.features import compile_kernels, extract_features
from reliomics.imaging.inventory import find_outlines
from reliomics.imaging.masks import compute_bounding_box, crop_image

SINGLE_MASK_PARAMS = {"featureClass": TEXTURE_CLASSES}
_CLASSES = {"featureClass": {"shape": None, **TEXTURE_CLASSES}}
_TO_1_MM = {"resampledPixelSpacing": [1, 1, 1]}
CT_EXAMPLE_PARAMS = {
    "setting": _TO_1_MM | {"padDistance": 10, "voxelArrayShift": 1000},
    "imageType": IMAGE_TYPES | {"LoG": {"sigma": [1.0, 2.0, 3.0, 4.0, 5.0]}},
    "featureClass": {"shape": None, **PAPER_TEXTURE_CLASSES},
}
"""The 1,218 features of pyradiomics' example file for CT."""
PARAMETER_SETS = {
    "B-spline to 1 mm": _CLASSES | {"setting": _TO_1_MM},
    "B-spline to 1 mm, wavelets": _CLASSES | {"setting": _TO_1_MM, "imageType": IMAGE_TYPES},
    "binCount 32, wavelets": _CLASSES | {"setting": {"binCount": 32}, "imageType": IMAGE_TYPES},
    "B-spline to 1.7 mm, LoG": _CLASSES
    | {"setting": {"resampledPixelSpacing": [1.7, 1.7, 1.7]}, "imageType": {"LoG": {"sigma": [2.0, 3.0, 4.0]}}},
    "CT example": CT_EXAMPLE_PARAMS,
}


def load_single_mask_cases(data_directory: Path) -> Iterator[BenchmarkCase]:
    """Yield lung1_001's GTV in the whole scan and in a crop with a margin of 12 mm, and two large NSCLC tumours."""
    with tempfile.TemporaryDirectory() as directory:
        lesion = find_outlines(extract_chest_ct(data_directory, Path(directory))).outlines[0].load()
    box, mask = compute_bounding_box(lesion.mask, 12), sitk.GetArrayFromImage(lesion.mask) > 0
    yield BenchmarkCase("lung1_001, whole scan", lesion.image, mask[None])
    yield BenchmarkCase("lung1_001, cropped", crop_image(lesion.image, box), mask[box][None].copy())
    tumours = load_tumours(data_directory)
    for quantile in (0.9, 0.99):
        path, mask = tumours[int(quantile * len(tumours))]
        yield BenchmarkCase(f"NSCLC {quantile}", read_clipped_image(path), mask[None])


def simulate_scanner_grid(case: BenchmarkCase) -> BenchmarkCase:
    """Return `case` padded, and with 0.977 mm pixels.

    The stored crops have pixels of exactly 1 mm, so resampling to 1 mm puts a third of the new voxels on old ones, and
    the filter windows end at the crop's edge. Neither holds for a whole scan.
    """
    image = sitk.MirrorPad(case.image, (20, 20, 7), (20, 20, 7))
    image.SetSpacing((0.977, 0.977, 3))
    return BenchmarkCase(f"{case.label}, 0.977 mm", image, np.pad(case.masks, [(0, 0), (7, 7), (20, 20), (20, 20)]))


def compare_with_pyradiomics(name: str, case: BenchmarkCase, params: dict[str, Any]) -> dict[str, Any]:
    """Time both libraries on `case`, and return a row of the result table."""
    label, image, masks = case
    is_single_mask = len(masks) == 1
    peer_times = time_pyradiomics(image, masks[[0, 0, 0]] if is_single_mask else masks[::50], params)
    peer_seconds = peer_times.min() if is_single_mask else np.median(peer_times) * len(masks)
    extract = partial(extract_features, image, masks, params, 1)
    seconds = measure_best_time(extract, repeat_count=15 if is_single_mask else 3)
    return {
        "job": name,
        "tumour": label,
        "voxels": masks[0].sum(),
        "masks": len(masks),
        "Reliomics, ms": round(1000 * seconds, 1),
        "pyradiomics, ms": round(1000 * peer_seconds),
        "speed-up": round(peer_seconds / seconds, 1),
    }


def run_benchmarks(data_directory: Path, quantiles: Sequence[float]) -> Iterator[dict[str, Any]]:
    """Yield the rows of the result table."""
    for case in load_single_mask_cases(data_directory):
        yield compare_with_pyradiomics("93 features", case, SINGLE_MASK_PARAMS)
    tumours = load_tumours(data_directory)
    for quantile in quantiles:
        path, mask = tumours[int(quantile * len(tumours))]
        image = read_clipped_image(path)
        case = BenchmarkCase(f"NSCLC {quantile}", image, stack_with_samples(image, mask))
        for name, params in PARAMETER_SETS.items():
            yield compare_with_pyradiomics(name, case, params)
        yield compare_with_pyradiomics("CT example", simulate_scanner_grid(case), CT_EXAMPLE_PARAMS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quantiles", type=float, nargs="*", default=[0.5], help="of tumour volume, for 101 masks")
    arguments = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    compile_kernels()
    pd.DataFrame(run_benchmarks(arguments.data, arguments.quantiles)).to_string(sys.stdout, index=False)
    print()


if __name__ == "__main__":
    main()
