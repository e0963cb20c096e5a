"""The MIRP and pictologics part of `benchmarks.features_ibsi`, which runs this script in a separate interpreter.

For each .npz file in its arguments, it prints each peer's CPU seconds for each job on one thread, starting from arrays.
"""

import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

os.environ |= {"PICTOLOGICS_NUM_THREADS": "1", "PICTOLOGICS_DISABLE_WARMUP": "1", "OMP_NUM_THREADS": "1"}

import mirp
import numpy as np
from pictologics import Image
from pictologics.features import intensity, morphology, texture

BIN_WIDTH = 25.0
TEXTURE_FAMILIES = ["glcm", "glrlm", "glszm", "gldzm", "ngtdm", "ngldm"]
ALL_FAMILIES = ["morphology", "local_intensity", "statistics", "intensity_histogram", "ivh", *TEXTURE_FAMILIES]
JOBS = {
    "morphology": ["morphology"],
    "local intensity": ["local_intensity"],
    "histogram": ["intensity_histogram"],
    "IVH": ["ivh"],
    "GLDZM": ["gldzm"],
    "NGLDM": ["ngldm"],
    "all, 3D merged": ALL_FAMILIES,
    "texture, 2D averaged": TEXTURE_FAMILIES,
}


def run_pictologics(voxels: np.ndarray, mask: np.ndarray, spacing: tuple[float, ...], families: list[str]) -> None:
    """Call pictologics' feature functions directly, which is faster than its pipeline."""
    image, labels = (Image(array, spacing, (0, 0, 0)) for array in (voxels, mask.view(np.uint8)))
    if "morphology" in families:
        morphology.calculate_morphology_features(labels, image)
        intensity.calculate_spatial_intensity_features(image, labels)
    if "local_intensity" in families:
        intensity.calculate_local_intensity_features(image, labels)
    if {*families} <= {"morphology", "local_intensity"}:
        return
    values = voxels[mask]
    if "statistics" in families:
        intensity.calculate_intensity_features(values)
    if "ivh" in families:
        intensity.calculate_ivh_features(values)
    if families == ["ivh"]:
        return
    bins = np.floor((values - values.min()) / BIN_WIDTH).astype(np.int32) + 1
    if "intensity_histogram" in families:
        intensity.calculate_intensity_histogram_features(bins)
    if texture_families := [name for name in families if name in TEXTURE_FAMILIES]:
        levels = np.zeros(mask.shape, np.int32)
        levels[mask] = bins
        texture.calculate_all_texture_features(levels, labels.array, int(bins.max()), families=texture_families)


def run_mirp(voxels: np.ndarray, mask: np.ndarray, families: list[str], by_slice: bool) -> None:
    """Call MIRP, which assumes a spacing of 1 mm for arrays, and approximates Moran's I by sampling."""
    method = "2d_average" if by_slice else "3d_volume_merge"
    mirp.extract_features(
        image=voxels,
        mask=mask,
        by_slice=by_slice,
        base_feature_families=families,
        base_discretisation_method="fixed_bin_size",
        base_discretisation_bin_width=BIN_WIDTH,
        resegmentation_intensity_range=[float(voxels[mask].min()), np.nan],
        glcm_spatial_method=method,
        glrlm_spatial_method=method,
        verbose=False,
    )


def measure_seconds(function: Callable[[], None], repeat_count: int) -> float:
    """Return the least CPU time of `repeat_count` calls."""
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def main() -> None:
    logging.disable()
    warnings.simplefilter("ignore")
    results = []
    for path in sys.argv[1:]:
        case = np.load(path)
        voxels, mask, spacing = case["image"], case["mask"], tuple(case["spacing"])
        times: dict[str, dict[str, float]] = {"MIRP": {}, "pictologics": {}}
        for job, families in JOBS.items():
            by_slice = "2D" in job
            times["MIRP"][job] = measure_seconds(partial(run_mirp, voxels, mask, families, by_slice), 1)
            if not by_slice:  # pictologics has no 2D aggregation
                times["pictologics"][job] = measure_seconds(
                    partial(run_pictologics, voxels, mask, spacing, families), 5
                )
        results.append(times)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
