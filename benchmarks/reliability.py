"""Compares the published LIDC ICCs with ours, computed from the four real readers and from the learned sampler.

    python -m benchmarks.reliability DATA_DIRECTORY OUTPUT [--split test]

The nodules are written as files with a cohort table, and measured through the command line.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from benchmarks.lidc_cohort import write_lidc_cohort
from benchmarks.timing import time_command
from reliomics.imaging.masks import make_image_like


def write_reader_table(data_directory: Path, split: str, output_directory: Path) -> Path:
    """Write the LIDC cohort with a row per reader, and return the table's path.

    Readers are numbered independently for each nodule, so a number does not identify a person.
    """
    nodules, rows = pd.read_csv(write_lidc_cohort(data_directory, output_directory)), []
    reader_bits = np.load(data_directory / "lidc" / "nodules_hu.npz")["readers"]
    for index, nodule in nodules[(nodules["split"] == split) | (split == "all")].iterrows():
        for reader in range(4):
            rows.append({**nodule, "reader": reader, "mask": f"nodules/{index:03}_reader{reader}.nrrd"})
            image = sitk.ReadImage(output_directory / nodule["image"])
            mask = make_image_like((reader_bits[index, None] >> reader) & 1, image)
            sitk.WriteImage(mask, output_directory / rows[-1]["mask"])
    pd.DataFrame(rows).to_csv(output_directory / "readers.csv", index=False)
    return output_directory / "readers.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--split", default="test", choices=["test", "all"], help="all includes the sampler's training set"
    )
    options = parser.parse_args()
    table = write_reader_table(options.data, options.split, options.output / "cohort")
    readers, learned = studies = (options.output / "readers", options.output / "learned")
    for study in studies:
        # Exit code 3 means that some nodules failed: in two of them, two readers outlined disjoint regions.
        settings = ("--profile", "lung-nodule-ct", "--sampler", study.name)
        time_command("extract", table, "-o", study, *settings, allowed_exit_codes=(0, 3))
        measured_count, failed_count = (len(pd.read_csv(study / name)) for name in ("lesions.csv", "failures.csv"))
        print(f"{study.name}: {measured_count} nodules measured, {failed_count} failed and listed in failures.csv")
    published = f"{options.data / 'published' / 'reliability.csv'}:LIDC"
    time_command("reliability", readers, learned, "--compare", published, "-o", options.output / "report")
    print(pd.read_csv(options.output / "report" / "comparison.csv").round(3).to_string(index=False))


if __name__ == "__main__":
    main()
