"""Times IBSI's families on one mask of real lung tumours, against MIRP and pictologics in the same run.

    python -m benchmarks.features_ibsi DATA_DIRECTORY PYTHON_3_12_WITH_THE_PEERS

The tumours are those at the 50th and 90th percentile of volume in DATA_DIRECTORY/nsclc. Times are CPU time on one
thread. The ratio is the faster peer's time over Reliomics'. The last column is Reliomics' time for 101 outlines.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load_tumours, stack_with_samples
from benchmarks.timing import measure_best_time
from reliomics.features import FeatureSettings, extract_features

_NON_TEXTURE_FAMILIES = ["shape", "morphology", "localintensity", "firstorder", "dispersion", "histogram", "ivh"]
JOBS = {
    "morphology": ["shape", "morphology"],
    "local intensity": ["localintensity"],
    "histogram": ["histogram"],
    "IVH": ["ivh"],
    "GLDZM": ["gldzm3D"],
    "NGLDM": ["gldm3D"],
    "all, 3D merged": [
        *_NON_TEXTURE_FAMILIES,
        "glcm3DMerged",
        "glrlm3DMerged",
        "glszm3D",
        "gldzm3D",
        "ngtdm3D",
        "gldm3D",
    ],
    "texture, 2D averaged": ["glcm2DAveraged", "glrlm2DAveraged", "glszm2D", "gldzm2D", "ngtdm2D", "gldm2D"],
}


def time_peers(interpreter: Path, cases: list[tuple[sitk.Image, np.ndarray]]) -> list[dict[str, dict[str, float]]]:
    """Return, for each case, the CPU seconds by peer and job."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.npz") for index in range(len(cases))]
        for path, (image, mask) in zip(paths, cases, strict=True):
            np.savez(
                path, image=sitk.GetArrayFromImage(image).astype(float), mask=mask, spacing=image.GetSpacing()[::-1]
            )
        command = [interpreter, Path(__file__).with_name("features_ibsi_peers.py"), *paths]
        output = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": directory}, text=True)
    return json.loads(output.splitlines()[-1])


def compare_with_peers(
    image: sitk.Image, mask: np.ndarray, peer_times: dict[str, dict[str, float]]
) -> Iterator[dict[str, Any]]:
    """Yield a row of the result table for each job."""
    outlines = stack_with_samples(image, mask)
    for job, families in JOBS.items():
        settings = FeatureSettings.load({"setting": {"ibsi": True}, "featureClass": dict.fromkeys(families)})
        seconds = measure_best_time(partial(extract_features, image, mask, settings, 1))
        peer_seconds = {peer: times[job] for peer, times in peer_times.items() if job in times}
        outline_seconds = measure_best_time(partial(extract_features, image, outlines, settings, 1), repeat_count=1)
        yield {
            "job": job,
            "voxels": mask.sum(),
            "Reliomics (ms)": 1000 * seconds,
            **{f"{peer} (ms)": 1000 * value for peer, value in peer_seconds.items()},
            "ratio": min(peer_seconds.values()) / seconds,
            "101 outlines (ms)": 1000 * outline_seconds,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("peers", type=Path, help="a Python interpreter that has mirp and pictologics")
    arguments = parser.parse_args()
    tumours = load_tumours(arguments.data)
    cases = [(sitk.ReadImage(path), mask) for path, mask in (tumours[len(tumours) * tenths // 10] for tenths in (5, 9))]
    peer_times = time_peers(arguments.peers, cases)
    with threadpool_limits(1):
        rows = [row for case, times in zip(cases, peer_times, strict=True) for row in compare_with_peers(*case, times)]
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
