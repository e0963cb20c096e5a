"""The speed of IBSI's filters on one mask and one thread, against MIRP and pictologics.

    python -m benchmarks.features_filters DATA_DIRECTORY PEER_PYTHON

The job is one filter and the 18 intensity statistics, as in IBSI's phase 2, on a lung tumour at 1 mm. PEER_PYTHON is an
interpreter that has both libraries. The SD of each response shows whether they compute the same band.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.timing import measure_best_time
from reliomics.features import FeatureSettings, extract_features

IMAGE_TYPES = {
    "Mean": {"meanSupport": [5]},
    "IbsiLoG": {"sigma": [1.5]},
    "Laws": {"lawsKernels": ["L5E5E5"], "rotationPooling": "max", "lawsEnergyDistance": 7},
    "Gabor": {
        "gaborSigma": [5],
        "gaborWavelength": [2],
        "gaborGamma": 1.5,
        "gaborThetaStep": 22.5,
        "gaborPlanes": 3,
        "rotationPooling": "mean",
    },
    "SeparableWavelet": {"wavelet": "db3", "waveletBands": ["LLH"], "rotationPooling": "mean"},
    "Simoncelli": {},
    "RieszSimoncelli": {"rieszOrders": [[0, 2, 0]]},
}
STATISTICS = """Mean Variance Skewness Kurtosis Median Minimum 10Percentile 90Percentile Maximum Range
    InterquartileRange MeanAbsoluteDeviation RobustMeanAbsoluteDeviation Energy RootMeanSquared"""


def load_isotropic_tumour(data_directory: Path) -> tuple[sitk.Image, np.ndarray]:
    """Return the crop of the NSCLC tumour P229 and its mask, resampled from 3 mm slices to 1 mm."""
    image, mask = (sitk.ReadImage(data_directory / "nsclc" / "cases" / f"229_{kind}.nii.gz") for kind in ("ct", "gtv"))
    image, mask = sitk.Expand(image, (1, 1, 3)), sitk.Expand(mask, (1, 1, 3), sitk.sitkNearestNeighbor)
    return image, sitk.GetArrayFromImage(mask) > 0


def main(data_directory: Path, peer_python: str) -> None:
    image, mask = load_isotropic_tumour(data_directory)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, image=sitk.GetArrayFromImage(image), mask=mask)
        command = [peer_python, Path(__file__).with_name("features_filters_peers.py"), file.name]
        peers = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    print(f"{mask.sum():,} voxels in an image of {image.GetSize()}")
    print("| filter | Reliomics, ms | pictologics, ms | MIRP, ms | ratio to the faster | SD of the three responses |")
    for image_type, overrides in IMAGE_TYPES.items():
        classes = {"firstorder": STATISTICS.split(), "dispersion": None}
        settings = FeatureSettings.load({"imageType": {image_type: overrides}, "featureClass": classes})
        extract = partial(extract_features, image, mask, settings, threads=1)
        deviation = extract().filter(like="firstorder_Variance").iloc[0, 0] ** 0.5
        seconds, deviations = zip(
            (measure_best_time(extract, repeat_count=4), deviation), *peers[image_type].values(), strict=True
        )
        cells = [image_type, *(f"{1000 * value:,.0f}" for value in seconds), f"{min(seconds[1:]) / seconds[0]:.1f}"]
        print("|", " | ".join(cells), "|", ", ".join(f"{value:.4g}" for value in deviations), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
