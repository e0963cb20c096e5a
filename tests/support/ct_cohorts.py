"""Small CT cohorts on disk, for tests of `extract`."""

import numpy as np
import SimpleITK as sitk
import yaml
from scipy import ndimage

SMALL_PROFILE_SETTINGS = {
    "name": "small",
    "modality": "CT",
    "region": "largest-slice",
    "sampler": "geometric",
    "features": {
        "setting": {"force2D": True},
        "featureClass": {"firstorder": ["Mean", "Energy"], "shape2D": ["PixelSurface"]},
    },
}


def write_case(directory, name, seed, *, grow_mm=0, offset_hu=0):
    """Write a sphere in lung, with a size and density drawn from `seed`, and return its row of a cohort table."""
    rng = np.random.default_rng(seed)
    distance_mm = ndimage.distance_transform_edt(
        np.pad([[[0]]], ((6, 6), (20, 20), (20, 20)), constant_values=1), (2, 1, 1)
    )
    radius_mm = rng.uniform(5, 11)
    hu = np.where(distance_mm < radius_mm, rng.uniform(-50, 80), -850) + rng.normal(0, 20, distance_mm.shape)
    mask = distance_mm < radius_mm + grow_mm
    for suffix, voxels in (("ct", (hu + offset_hu).astype(np.int16)), ("mask", mask.astype(np.uint8))):
        image = sitk.GetImageFromArray(voxels)
        image.SetSpacing((1, 1, 2))
        sitk.WriteImage(image, directory / f"{name}_{suffix}.nii")
    return f"{name},{name}_ct.nii,{name}_mask.nii"


def write_cohort(directory, patient_count=4):
    """Write the cases of patients 01, 02, ..., with their cohort.csv and settings.yaml, and return `directory`."""
    rows = [f"{write_case(directory, f'{n:02d}', n)},{100 * n}" for n in range(1, patient_count + 1)]
    (directory / "cohort.csv").write_text("\n".join(["patient_id,image,mask,time_days", *rows, ""]))
    (directory / "settings.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS))
    return directory
