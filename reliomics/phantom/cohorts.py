"""Synthetic cohorts, written as NIfTI files with cohort tables."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.imaging.masks import make_image_like
from reliomics.phantom.brain import generate_brain_phantom
from reliomics.phantom.lung import lung_phantom
from reliomics.sampling import sample_outlines


def write_lung_cohort(
    rng: np.random.Generator, patient_count: int, output_directory: Path, progress: ProgressCallback = ignore_progress
) -> None:
    """Write cropped lung phantoms with simulated outcomes.

    The hazard rises with tumour size and density, and the grade and Ki-67 rise with density.

    Args:
        rng: The source of the images, outcomes and patient IDs.
        patient_count: The number of patients, each with one lesion.
        output_directory: Receives `cases/`, `cohort.csv` and `readers.csv`. In the last, reader A has the true mask,
            and readers B and C have samples of the `geometric` sampler.
        progress: Called after each patient.
    """
    rows, reader_rows = [], []
    for number in range(1, patient_count + 1):
        size, density = rng.uniform(-1, 1, 2)
        image, mask = lung_phantom(rng, 32 * 1.8**size, density_hu=35 + 60 * density, whole_chest=False)
        samples = sample_outlines(image, mask, n=2, seed=number, sampler="geometric")
        mask_b, mask_c = (make_image_like(sample.view(np.uint8), mask) for sample in samples)
        paths = _write_images({"ct": image, "gtv": mask, "gtv_b": mask_b, "gtv_c": mask_c}, output_directory, number)
        event_days, censoring_days = rng.exponential(900 * np.exp(-size - 1.8 * density)), rng.uniform(700, 2600)
        outcome = {"time_days": int(min(event_days, censoring_days)) + 1, "event": int(event_days <= censoring_days)}
        clinical = {
            "age": int(rng.normal(66, 9)),
            "grade": "high" if density > 0 else "low",
            "ki67": round(20 * 2.5**density),
            "scan_date": np.datetime64("2018-01-01") + 6 * 365 * (number - 1) // patient_count,
        }
        scan = {"patient_id": _generate_patient_id(rng, number), "modality": "CT", "image": paths.pop("ct")}
        rows.append(scan | {"mask": paths["gtv"]} | outcome | clinical)
        reader_rows += [scan | {"mask": path, "reader": name} for name, path in zip("ABC", paths.values(), strict=True)]
        progress("Phantoms", number, patient_count)
    pd.DataFrame(rows).to_csv(output_directory / "cohort.csv", index=False)
    pd.DataFrame(reader_rows).to_csv(output_directory / "readers.csv", index=False)


def write_brain_cohort(
    rng: np.random.Generator,
    patient_count: int,
    output_directory: Path,
    progress: ProgressCallback = ignore_progress,
    voxel_mm: float = 2.0,
) -> None:
    """Write brain phantoms for `compare-preprocessing`.

    Args:
        rng: The source of the images and patient IDs.
        patient_count: The number of patients.
        output_directory: Receives `cases/`, and `cohort.csv` with a column for each sequence and one for the mask.
        progress: Called after each patient.
        voxel_mm: The isotropic voxel size.
    """
    rows = []
    for number in range(1, patient_count + 1):
        paths = _write_images(generate_brain_phantom(rng, voxel_mm), output_directory, number)
        rows.append({"patient_id": _generate_patient_id(rng, number)} | paths)
        progress("Phantoms", number, patient_count)
    pd.DataFrame(rows).to_csv(output_directory / "cohort.csv", index=False)


def _generate_patient_id(rng: np.random.Generator, number: int) -> str:
    """Return an ID that `number` makes unique within a cohort, and a random part across seeds."""
    return f"PHANTOM-{rng.integers(16**6):06X}-{number:04}"


def _write_images(images: Mapping[str, sitk.Image], output_directory: Path, number: int) -> dict[str, str]:
    """Write one patient's images, and return their paths relative to `output_directory` by name."""
    (output_directory / "cases").mkdir(parents=True, exist_ok=True)
    paths = {name: f"cases/{number:04}_{name}.nii.gz" for name in images}
    for name, image in images.items():
        sitk.WriteImage(image, output_directory / paths[name])
    return paths
