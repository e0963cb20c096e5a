"""The MIRP and pictologics part of `benchmarks.features_filters`, which runs this script in a separate interpreter.

It reads an image of 1 mm voxels and a mask from the .npz file in its first argument. For each filter, it prints each
library's CPU seconds on one thread, and the standard deviation of the response in the mask.
"""

import json
import logging
import os
import sys
import time
from collections.abc import Callable
from functools import partial

os.environ |= {"PICTOLOGICS_NUM_THREADS": "1", "PICTOLOGICS_DISABLE_WARMUP": "1"}
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")

import mirp
import numpy as np
from pictologics import filters
from pictologics.features.intensity import calculate_intensity_features

# Each pictologics filter, and the margin in voxels that it needs around the mask. None is the whole image.
PICTOLOGICS_FILTERS = {
    "Mean": (partial(filters.mean_filter, support=5, boundary="mirror"), 2),
    "IbsiLoG": (partial(filters.laplacian_of_gaussian, sigma_mm=1.5, boundary="mirror"), 6),
    "Laws": (
        partial(filters.laws_filter, kernels="L5E5E5", boundary="mirror", rotation_invariant=True, compute_energy=True),
        9,
    ),
    "Gabor": (
        partial(
            filters.gabor_filter,
            sigma_mm=5,
            lambda_mm=2,
            gamma=1.5,
            boundary="mirror",
            rotation_invariant=True,
            delta_theta=np.pi / 8,
            average_over_planes=True,
        ),
        None,
    ),
    "SeparableWavelet": (
        partial(
            filters.wavelet_transform, wavelet="db3", decomposition="LLH", boundary="mirror", rotation_invariant=True
        ),
        3,
    ),
    "Simoncelli": (filters.simoncelli_wavelet, None),
    "RieszSimoncelli": (partial(filters.riesz_simoncelli, order=(0, 2, 0)), None),
}
MIRP_SETTINGS = {
    "Mean": {"filter_kernels": "mean", "mean_filter_kernel_size": 5},
    "IbsiLoG": {"filter_kernels": "laplacian_of_gaussian", "laplacian_of_gaussian_sigma": 1.5},
    "Laws": {"filter_kernels": "laws", "laws_kernel": "l5e5e5"},
    "Gabor": {
        "filter_kernels": "gabor",
        "gabor_sigma": 5.0,
        "gabor_lambda": 2.0,
        "gabor_gamma": 1.5,
        "gabor_theta_step": 22.5,
        "gabor_rotation_invariance": True,
        "gabor_pooling_method": "mean",
    },
    "SeparableWavelet": {
        "filter_kernels": "separable_wavelet",
        "separable_wavelet_families": "db3",
        "separable_wavelet_set": "llh",
        "separable_wavelet_pooling_method": "mean",
    },
    "Simoncelli": {"filter_kernels": "nonseparable_wavelet", "nonseparable_wavelet_families": "simoncelli"},
}
"""MIRP 2.7 has no Riesz entry, since its Riesz transform of a wavelet fails unless the image is a cube."""


def run_pictologics(image: np.ndarray, mask: np.ndarray, image_type: str) -> float:
    """Filter only as much of the image as the mask needs, and return the variance among the intensity statistics."""
    apply_filter, margin = PICTOLOGICS_FILTERS[image_type]
    ranges = [np.flatnonzero(mask.any(axis=axes))[[0, -1]] for axes in ((1, 2), (0, 2), (0, 1))]
    box = tuple(slice(max(first - (margin or 0), 0), last + (margin or 0) + 1) for first, last in ranges)
    if image_type == "Gabor":
        response = apply_filter(image, region=box)
    else:
        response = apply_filter(image)[box] if margin is None else apply_filter(np.ascontiguousarray(image[box]))
    features = calculate_intensity_features(response[mask[box]])
    return next(value for name, value in features.items() if "variance" in name)


def run_mirp(image: np.ndarray, mask: np.ndarray, image_type: str) -> float:
    """Return the variance among the intensity statistics."""
    (table,) = mirp.extract_features(image=image, mask=mask, base_feature_families="none", **MIRP_SETTINGS[image_type])
    return table.filter(like="stat_var").iloc[0, 0]


def measure_time_and_deviation(function: Callable[[], float], repeat_count: int) -> tuple[float, float]:
    """Return the shortest CPU time of `function`, and the square root of its result."""
    durations = []
    for _ in range(repeat_count):
        start, variance = time.process_time(), function()
        durations.append(time.process_time() - start)
    return min(durations), float(variance) ** 0.5


def main() -> None:
    logging.disable(logging.INFO)
    case = np.load(sys.argv[1])
    image, mask = case["image"].astype(np.float32), case["mask"]
    results = {}
    for image_type in PICTOLOGICS_FILTERS:
        pictologics_result = measure_time_and_deviation(partial(run_pictologics, image, mask, image_type), 4)
        results[image_type] = {"pictologics": pictologics_result, "MIRP": (np.nan, np.nan)}
        if image_type in MIRP_SETTINGS:
            results[image_type]["MIRP"] = measure_time_and_deviation(partial(run_mirp, image, mask, image_type), 1)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
