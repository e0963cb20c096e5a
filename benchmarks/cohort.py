"""Times the whole `extract` command against pyradiomics.

    python -m benchmarks.cohort DATA_DIRECTORY [--sample 12]

pyradiomics runs as is typical: one `execute` per outline, in one process per core. It is timed on a sample of tumours
spread evenly by volume, with images and outlines already in memory, and extrapolated to the cohort. The time of
`extract` also covers reading, sampling, storing, and five more rows per lesion (grid shifts and shuffled voxels).
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np

from benchmarks.timing import time_command
from reliomics.cohort.lesion_task import load_case
from reliomics.cohort.manifest import CohortCase, read_manifest
from reliomics.cohort.study import Study
from reliomics.core.workers import run_tasks
from reliomics.features import compile_kernels
from reliomics.imaging.masks import crop_image, make_image_like
from reliomics.pipeline.measurement import preprocess_lesion, sample_region
from reliomics.profiles.profile import load_profile

PROFILE = "lung-ct-paper"


def time_pyradiomics(case: CohortCase) -> float:
    """Return pyradiomics' CPU seconds for the 101 outlines of one lesion."""
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    settings = load_profile(PROFILE).settings
    region = preprocess_lesion(load_case(case, settings)[0], settings)
    image = crop_image(region.image, region.box)[:, :, region.feature_slices]
    outlines = sample_region(region, settings, outlines=100, seed=0, device="cpu").outlines
    masks = [make_image_like(mask.astype(np.uint8), image) for mask in outlines[:, region.feature_slices]]
    extractor = RadiomicsFeatureExtractor(
        settings.features | {"setting": settings.features["setting"] | {"additionalInfo": False}}
    )
    start = time.process_time()
    for mask in masks:
        extractor.execute(image, mask)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, default=12, help="the number of tumours for pyradiomics; 0 skips it")
    options = parser.parse_args()
    table, core_count = options.data / "nsclc" / "cohort.csv", joblib.cpu_count()
    compile_kernels()  # a one-time cost of each installation, so not timed

    def report_command(label: str, *arguments: object) -> float:
        seconds, _, peak_gb = time_command(*arguments, allowed_exit_codes=(0, 3))  # five of the masks are empty
        print(f"{label:32} {seconds:7.1f} s {peak_gb:5.2f} GB", flush=True)
        return seconds

    with tempfile.TemporaryDirectory() as temporary_directory:
        study = Path(temporary_directory, "study")
        extract_arguments = ("extract", table, "-o", study, "--profile", PROFILE)
        extract_seconds = report_command(f"extract, 300 patients, {core_count} cores", *extract_arguments)
        report_command("  again, nothing to measure", *extract_arguments)
        report_command("  reliability", "reliability", study)
        if options.sample:
            ids_by_volume = Study.open(study).lesions.sort_values("volume_mm3")["lesion_id"]
            indices = ((np.arange(options.sample) + 0.5) * len(ids_by_volume) / options.sample).astype(int)
            sampled_ids = set(ids_by_volume.iloc[indices])
            cases = [case for case in read_manifest(table).cases if case.lesion_id in sampled_ids]
            lesion_seconds = np.mean([seconds for _, seconds in run_tasks(time_pyradiomics, cases)])
            pyradiomics_seconds = lesion_seconds * len(ids_by_volume) / core_count
            print(f"pyradiomics: {lesion_seconds:.1f} s per lesion, {pyradiomics_seconds:.0f} s in total")
            print(f"extract is {pyradiomics_seconds / extract_seconds:.1f} times faster")


if __name__ == "__main__":
    main()
