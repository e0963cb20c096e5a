"""Times the whole `reliomics run` command on a real chest CT, against pyradiomics' feature extraction alone.

    python -m benchmarks.main_job DATA_DIRECTORY

The case holds its tumour twice, as SEG and as RTSTRUCT, so the command measures two lesions. pyradiomics measures one,
after its import, on an image that is already read, resampled and cropped.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import reliomics
from benchmarks.datasets import extract_chest_ct
from benchmarks.timing import time_command
from reliomics.imaging.masks import crop_image

REPEAT_COUNT = 5


def time_pyradiomics(case_directory: Path, profile: str) -> float:
    """Return pyradiomics' wall seconds for all outlines of the first lesion of a case."""
    assessment = reliomics.assess(case_directory, profile)[0]
    slices = assessment.region.feature_slices
    image = crop_image(assessment.region.image, assessment.region.box)[:, :, slices]
    params = assessment.profile.settings.features
    masks = assessment.draws.outlines[:, slices]
    reliomics.extract_features(image, masks[:1], params, engine="pyradiomics")
    start = time.perf_counter()
    reliomics.extract_features(image, masks, params, engine="pyradiomics")
    return time.perf_counter() - start


def main(data_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        case_directory, output = (
            extract_chest_ct(data_directory, Path(temporary_directory)),
            Path(temporary_directory, "out"),
        )
        time_command("run", "-i", case_directory, "-o", output)  # compiles the kernels if they are not cached
        runs = {
            (profile, outline_count): [
                time_command(
                    "run", "-i", case_directory, "-o", output, "--profile", profile, "--outlines", outline_count
                )
                for _ in range(REPEAT_COUNT if outline_count == 100 else 1)
            ]
            for profile in ("lung-ct", "lung-ct-paper")
            for outline_count in (100, 1000)
        }
        print(
            "| Profile | Outlines | Command (s) | Peak (GB) | pyradiomics, features alone (s) |\n|---|---|---|---|---|"
        )
        for (profile, outline_count), usages in runs.items():
            seconds = statistics.median(usage.seconds for usage in usages)
            peak_gb = max(usage.peak_gb for usage in usages)
            pyradiomics_cell = f"{time_pyradiomics(case_directory, profile):.1f}" if outline_count == 100 else ""
            print(f"| `{profile}` | {outline_count} | {seconds:.1f} | {peak_gb:.2f} | {pyradiomics_cell} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
