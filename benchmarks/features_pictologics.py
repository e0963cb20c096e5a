"""The pictologics part of `benchmarks.features`, which runs this script in a separate interpreter.

For each .npz file in its arguments, it prints each mask's CPU seconds on one thread: in the feature functions alone,
and including the wavelet filter and the discretisation that they require.
"""

import json
import os
import sys
import time

import numpy as np
import pywt

os.environ |= {"PICTOLOGICS_NUM_THREADS": "1", "PICTOLOGICS_DISABLE_WARMUP": "1"}

from pictologics.features.intensity import calculate_intensity_features
from pictologics.features.texture import calculate_all_texture_features

FAMILIES = ["glcm", "glrlm", "glszm", "ngtdm", "ngldm"]


def time_mask(image: np.ndarray, mask: np.ndarray, bin_width: float) -> tuple[float, float]:
    """Return the CPU seconds of the feature functions alone, and with filtering and discretisation.

    PyWavelets computes the bands on the mask's bounding box, padded by the filter radius of three voxels.
    """
    box = tuple(slice(indices.min(), indices.max() + 1) for indices in mask.nonzero())
    cropped_mask, feature_seconds, total_start = np.ascontiguousarray(mask[box]), 0.0, time.process_time()
    axes = [axis for axis in range(3) if image.shape[axis] > 1]
    padded_image, unpadded_box = image, [slice(None)] * 3
    for axis in axes:
        size = cropped_mask.shape[axis]
        padded_image = padded_image.take(range(box[axis].start - 3, box[axis].stop + 3 + size % 2), axis, mode="wrap")
        unpadded_box[axis] = slice(3, 3 + size)
    for band in [padded_image, *pywt.swtn(padded_image, "coif1", 1, axes=axes)[0].values()]:
        values = band[tuple(unpadded_box)][cropped_mask]
        levels = np.zeros(cropped_mask.shape, np.int32)
        levels[cropped_mask] = np.floor(values / bin_width) - np.floor(values.min() / bin_width) + 1
        level_count, labels = int(levels.max()), cropped_mask.view(np.uint8)
        start = time.process_time()
        calculate_intensity_features(values)
        calculate_all_texture_features(levels, labels, level_count, families=FAMILIES)
        feature_seconds += time.process_time() - start
    return feature_seconds, time.process_time() - total_start


def main() -> None:
    results = []
    for path in sys.argv[1:]:
        case = dict(np.load(path))
        times = [[time_mask(case["image"], mask, case["bin_width"]) for _ in range(3)] for mask in case["masks"]]
        results.append(np.min(times, axis=1).tolist())
    print(json.dumps(results))


if __name__ == "__main__":
    main()
