"""Writes the LIDC nodules as a cohort.

    python -m benchmarks.lidc_cohort DATA_DIRECTORY OUTPUT_DIRECTORY

Each nodule is one slice. Its mask is the majority vote: the pixels that at least two of its four readers included.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

_READER_COUNT = 4
_MIN_VOTES = 2
_THICKNESS_MM = 2.0
"""The archive has no slice thickness. With a constant one, a nodule's volume is proportional to its area."""


def write_lidc_cohort(data_directory: Path, output_directory: Path) -> Path:
    """Write the images and masks to `output_directory`, and return the path of their cohort table."""
    with np.load(data_directory / "lidc" / "nodules_hu.npz") as archive:
        nodules = dict(archive)
    votes = sum((nodules["readers"] >> reader) & 1 for reader in range(_READER_COUNT))
    (output_directory / "nodules").mkdir(parents=True, exist_ok=True)
    rows = []
    for index, spacing_mm in enumerate(nodules["spacing_mm"].tolist()):
        row = {"lesion_id": f"N{index:03}", "patient_id": f"LIDC-{nodules['patient'][index]:04}", "modality": "CT"}
        for column, pixels in (("image", nodules["image"][index]), ("mask", np.uint8(votes[index] >= _MIN_VOTES))):
            image = sitk.GetImageFromArray(pixels[None])
            image.SetSpacing((spacing_mm, spacing_mm, _THICKNESS_MM))
            row[column] = f"nodules/{index:03}_{column}.nrrd"
            sitk.WriteImage(image, output_directory / row[column])
        rows.append(row | {"malignancy": nodules["malignancy"][index], "split": nodules["split"][index]})
    pd.DataFrame(rows).to_csv(output_directory / "cohort.csv", index=False)
    return output_directory / "cohort.csv"


if __name__ == "__main__":
    print(write_lidc_cohort(Path(sys.argv[1]), Path(sys.argv[2])))
