"""The speed of voxel-wise maps on one thread, against pyradiomics.

    python -m benchmarks.features_maps DATA_DIRECTORY

Both map the same whole lung tumour, which is small, since pyradiomics needs milliseconds for each voxel.
"""

import logging
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load_tumours
from benchmarks.timing import measure_best_time
from reliomics import compute_feature_maps
from reliomics.imaging.masks import make_image_like

MIN_VOXEL_COUNT = 1000
JOBS = {
    "93 features, radius 1": {},
    "93 features, radius 2": {"voxelSetting": {"kernelRadius": 2}},
    "93 features, radius 2, in 2D": {"voxelSetting": {"kernelRadius": 2}, "setting": {"force2D": True}},
    "93 features, radius 1, unmasked": {"voxelSetting": {"maskedKernel": False}},
    "first order, radius 1": {"featureClass": {"firstorder": None}},
    "GLCM JointEntropy, radius 2": {"voxelSetting": {"kernelRadius": 2}, "featureClass": {"glcm": ["JointEntropy"]}},
}


def main(data_directory: Path) -> None:
    logging.getLogger("radiomics").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    path, voxels = next(tumour for tumour in load_tumours(data_directory) if tumour[1].sum() >= MIN_VOXEL_COUNT)
    image, voxel_count = sitk.ReadImage(path), voxels.sum()
    mask = make_image_like(voxels.astype(np.uint8), image)
    print(f"{voxel_count:,} voxels")
    print("| job | Reliomics, microseconds per voxel | pyradiomics | ratio |")
    for name, params in JOBS.items():
        extractor = RadiomicsFeatureExtractor(params or {"setting": {"binWidth": 25}})
        extractor.addProvenance(False)
        seconds = measure_best_time(partial(compute_feature_maps, image, mask, params, threads=1))
        peer_seconds = measure_best_time(partial(extractor.execute, image, mask, voxelBased=True), repeat_count=1)
        times = " | ".join(f"{1e6 * value / voxel_count:,.1f}" for value in (seconds, peer_seconds))
        print(f"| {name} | {times} | {peer_seconds / seconds:.0f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(Path(sys.argv[1]))
