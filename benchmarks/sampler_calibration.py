"""Compares a sampler's spread on the NSCLC tumours with that of Interobserver1's oncologists, or fits it to them.

    python -m benchmarks.sampler_calibration DATA_DIRECTORY [--sampler S] [--every N] [--outlines N] [--fit]

Interobserver1 publishes distances and volumes, but no masks. Its tumours are therefore not those sampled here, and
agreement is a calibration, not a test. --fit writes the section `large_lesions` of the sampler's sampler.json.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics import sample_outlines
from reliomics.core.output import write_atomic
from reliomics.imaging.masks import compute_volume_mm3, count_voxels
from reliomics.sampler_training.scores import compute_surface_distances
from reliomics.sampling import Sampler, find_sampler
from reliomics.sampling.settings import SETTINGS_FILE, LargeLesionSettings
from reliomics.sampling.stored import StoredSampler

PAIR_COUNT = 24
"""The number of pairs of outlines over which each tumour's surface distances are averaged."""
LARGE_VOLUME_ML = 20

FIXED_SETTINGS = {
    "start_diameter_mm": 18.0,
    "max_diameter_mm": 100.0,
    "calibrated_to": "the agreement of five oncologists on 21 lung tumours (Interobserver1)",
}
"""The diameters are about those of Interobserver1's smallest and largest tumours, of 4 and 344 ml."""
INITIAL_SETTINGS = {
    "learned": {"growth_exponent": -0.15, "offset_gain": 0.95, "noise_gain": 1.9},
    "geometric": {"growth_exponent": -0.28, "offset_gain": 0.6, "noise_gain": 2.8, "slice_step_exponent": 0.0},
}
STEP_SIZES = {
    "learned": {"growth_exponent": -0.2, "offset_gain": 0.25, "noise_gain": 0.6},
    "geometric": {"growth_exponent": -0.15, "offset_gain": 0.2, "noise_gain": 0.5},
}
"""The settings that are fitted, each with its finite-difference step."""
FIT_ITERATION_COUNT = 2
FIT_DAMPING = 0.04
"""The residual that costs as much as moving a setting by its finite-difference step, in one iteration."""
CV_WEIGHT = 0.5
"""The weight of the volume's CV relative to a distance, since only 14 tumours determine the oncologists' CV."""


def load_tumours(data_directory: Path, stride: int) -> list[tuple[sitk.Image, sitk.Image]]:
    """Return the image and mask of every `stride`-th tumour, by volume."""
    directory = data_directory / "nsclc"
    rows = [
        (row.image, sitk.ReadImage(directory / row.mask)) for row in pd.read_csv(directory / "cohort.csv").itertuples()
    ]
    rows = sorted((row for row in rows if compute_volume_mm3(row[1])), key=lambda row: compute_volume_mm3(row[1]))
    return [(sitk.ReadImage(directory / image_name), mask) for image_name, mask in rows[stride // 2 :: stride]]


def measure_tumour(image: sitk.Image, mask: sitk.Image, sampler: Sampler, draw_count: int) -> dict[str, float]:
    """Return the centre and the spread of one tumour's draws."""
    given_mask, spacing_mm = sitk.GetArrayFromImage(mask) > 0, mask.GetSpacing()[::-1]
    draws, z = sample_outlines(image, mask, draw_count, sampler=sampler), count_voxels(given_mask).argmax()
    volume_ratios = count_voxels(draws) / given_mask.sum()
    masks = np.concatenate([draws[:PAIR_COUNT], given_mask[None]])
    count = len(masks) - 1
    pairs = [(index, count) for index in range(count)] + [(index, (index + 1) % count) for index in range(count)]
    distances_mm = compute_surface_distances(masks, pairs, spacing_mm)
    return {
        "volume_ml": compute_volume_mm3(mask) / 1000,
        "median_volume_ratio": np.median(volume_ratios),
        "median_area_ratio": np.median(count_voxels(draws[:, z])) / given_mask[z].sum(),
        "volume_cv": volume_ratios.std(ddof=1) / volume_ratios.mean(),
        "distance_to_given_mm": distances_mm[:count].mean(),
        "pair_distance_mm": distances_mm[count:].mean(),
    }


def read_oncologists(data_directory: Path) -> pd.DataFrame:
    """Return Interobserver1's figures for each tumour."""
    features, distances = (
        pd.read_csv(data_directory / "tables" / f"interobserver1_{name}.csv").groupby("patient_id")
        for name in ("features", "distances")
    )
    volumes_mm3 = features["shape_volume_mm3"]
    columns = {"volume_ml": volumes_mm3.mean() / 1000, "volume_cv": volumes_mm3.std() / volumes_mm3.mean()}
    return pd.DataFrame(columns | {"pair_distance_mm": distances["assd_mm"].median()})


def compute_medians(tumours: pd.DataFrame) -> pd.DataFrame:
    """Return the medians of each third of volume, of the large tumours and of all."""
    medians = tumours.groupby(pd.qcut(tumours["volume_ml"], 3, ["small", "middle", "large"]), observed=True).median()
    medians.loc[f"over {LARGE_VOLUME_ML} ml"] = tumours[tumours["volume_ml"] > LARGE_VOLUME_ML].median()
    medians.loc["all"] = tumours.median()
    return medians.rename_axis(None)


def measure_tumours(tumours: list[tuple[sitk.Image, sitk.Image]], sampler: Sampler, draw_count: int) -> pd.DataFrame:
    """Return `compute_medians` of the draws' figures."""
    return compute_medians(pd.DataFrame([measure_tumour(*tumour, sampler, draw_count) for tumour in tumours]))


def compute_residuals(draws: pd.DataFrame, oncologists: pd.DataFrame) -> np.ndarray:
    """Return the log ratios of the draws' medians to the oncologists', whose distance does not depend on size.

    A draw stands for another reader, so it is its distance to the given outline that must equal that between readers.
    """
    distance_ratios = draws["distance_to_given_mm"].iloc[:3].to_numpy() / oncologists.loc["all", "pair_distance_mm"]
    cv_ratio = (draws["volume_cv"] / oncologists["volume_cv"])[f"over {LARGE_VOLUME_ML} ml"]
    return np.append(np.log(distance_ratios), CV_WEIGHT * np.log(cv_ratio))


def replace_large_lesions(sampler: StoredSampler, large_lesions: LargeLesionSettings) -> StoredSampler:
    """Return a copy of `sampler` with `large_lesions`."""
    return replace(sampler, settings=sampler.settings.model_copy(update={"large_lesions": large_lesions}))


def fit_large_lesions(
    sampler: StoredSampler, tumours: list[tuple[sitk.Image, sitk.Image]], oncologists: pd.DataFrame, draw_count: int
) -> StoredSampler:
    """Fit `large_lesions` by damped Gauss-Newton steps. Sampling is slow, so all share one Jacobian.

    The residuals are noisy, so the result is the best of all the settings that were evaluated.
    """
    initial_fields, step_sizes = INITIAL_SETTINGS[sampler.settings.kind], STEP_SIZES[sampler.settings.kind]

    def evaluate_steps(steps: np.ndarray) -> tuple[np.ndarray, StoredSampler]:
        fields = initial_fields | {
            name: round(initial_fields[name] + float(step) * step_size, 2)
            for (name, step_size), step in zip(step_sizes.items(), steps, strict=True)
        }
        candidate = replace_large_lesions(sampler, LargeLesionSettings.parse(FIXED_SETTINGS | fields, "the fit"))
        residuals = compute_residuals(measure_tumours(tumours, candidate, draw_count), oncologists)
        print(fields, "residuals", residuals.round(2), flush=True)
        return residuals, candidate

    steps, identity = np.zeros(len(step_sizes)), np.eye(len(step_sizes))
    evaluations = [evaluate_steps(steps)]
    unit_evaluations = [evaluate_steps(unit_step) for unit_step in identity]
    jacobian = np.transpose([residuals - evaluations[0][0] for residuals, _ in unit_evaluations])
    normal_matrix = jacobian.T @ jacobian + FIT_DAMPING**2 * identity
    for _ in range(FIT_ITERATION_COUNT):
        steps = steps - np.linalg.solve(normal_matrix, jacobian.T @ evaluations[-1][0])
        evaluations.append(evaluate_steps(steps))
    return min(evaluations + unit_evaluations, key=lambda evaluation: np.linalg.norm(evaluation[0]))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sampler", default="learned")
    parser.add_argument("--every", type=int, default=1, help="use every N-th tumour")
    parser.add_argument("--outlines", type=int, default=100)
    parser.add_argument("--fit", action="store_true", help="fit large_lesions, and write it to sampler.json")
    options = parser.parse_args()

    oncologists = compute_medians(read_oncologists(options.data))
    print(f"Interobserver1\n{oncologists.round(3).to_string()}\n", flush=True)
    tumours, sampler = load_tumours(options.data, options.every), find_sampler(options.sampler)
    if not options.fit:
        medians = measure_tumours(tumours, sampler, options.outlines)
        print(f"{sampler.name}, {len(tumours)} tumours\n{medians.round(3).to_string()}")
        return
    if not isinstance(sampler, StoredSampler) or sampler.settings.kind not in INITIAL_SETTINGS:
        parser.error(f"only the kinds learned and geometric can be calibrated, got {sampler.name}")
    sampler = fit_large_lesions(sampler, tumours, oncologists, options.outlines)
    content = sampler.settings.model_dump_json(indent=2, exclude_none=True)
    write_atomic(sampler.directory / SETTINGS_FILE, content + "\n")


if __name__ == "__main__":
    main()
