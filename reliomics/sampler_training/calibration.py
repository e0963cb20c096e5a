"""Calibration of the parameters of the `geometric` sampler."""

from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import optimize

from reliomics.core.progress import ProgressCallback
from reliomics.imaging.masks import count_voxels
from reliomics.sampler_training.lesions import MultiReaderLesion, extract_largest_slices
from reliomics.sampler_training.scores import compute_coverage, compute_energy_distance, compute_ged
from reliomics.sampling.geometric import GeometricSliceSampler
from reliomics.sampling.network_input import MAX_DIAMETER_PX
from reliomics.sampling.rejection import draw_with_rejection
from reliomics.sampling.settings import GeometricSettings, LargeLesionSettings

MAX_LESIONS = 300
MAX_VOLUME_SLICES = 2000
"""The limit on the total number of slices of the volumes in calibration, which bounds its duration."""
MIN_LARGE_LESION_FRACTION = 0.2
"""With fewer lesions above `MAX_DIAMETER_PX` than this, their spread is extrapolated and not fitted."""
DRAW_COUNT = 40
INITIAL_SD_FACTORS = (0.25, 0.5, 1.0, 2.0)
"""The candidates for a factor on both initial SDs, since a site's readers may agree far better or worse than LIDC's."""
OFFSET_FACTORS = (1.0, 0.5, 0.7, 1.4)
"""The candidates for a factor on the offset that single slices gave, which determines the spread of volumes."""
SLICE_STEPS_PX = (1.0, 1.5, 2.0, 3.0)
"""The candidates for `GeometricSettings.slice_step_px`."""
DEFAULT_SLICE_STEP_PX = 1.5
"""The value for a data set without volumes."""
TARGET_COVERAGE = 0.89
"""The target coverage of sizes. It is below 0.9 because the 5-95% range of `DRAW_COUNT` draws is biased narrow."""


class GeometricParameters(NamedTuple):
    """The sections of `SamplerSettings` that calibration determines."""

    geometric: GeometricSettings
    large_lesions: LargeLesionSettings | None

    def update(self, **fields: float) -> "GeometricParameters":
        """Return a copy with `fields` of `geometric` replaced."""
        return self._replace(geometric=self.geometric.model_copy(update=fields))


def calibrate_geometric_sampler(
    lesions: Sequence[MultiReaderLesion], max_evaluations: int, seed: int, progress: ProgressCallback
) -> GeometricParameters:
    """Fit the in-plane parameters on single slices by Nelder-Mead, then the slice step and the offset on volumes.

    Args:
        lesions: Lesions with at least two readers.
        max_evaluations: The maximum number of evaluations of the loss on single slices.
        seed: Determines the subsample of lesions and the draws, which are the same in every evaluation.
        progress: Called before each evaluation.
    """
    rng = np.random.default_rng(seed)
    slices = _subsample_lesions(extract_largest_slices(lesions), MAX_LESIONS, rng)
    volumes = _subsample_lesions([lesion for lesion in lesions if len(lesion.image) > 1], MAX_LESIONS // 2, rng)
    volumes = [volumes[index] for index in rng.permutation(len(volumes))]
    volumes = volumes[: 1 + np.searchsorted(np.cumsum([len(lesion.image) for lesion in volumes]), MAX_VOLUME_SLICES)]
    pixel_mm = round(float(np.median([lesion.spacing_mm[1] for lesion in lesions])), 3)
    start_mm = round(MAX_DIAMETER_PX * pixel_mm, 1)
    fits_growth = np.mean([lesion.diameter_mm > start_mm for lesion in slices]) >= MIN_LARGE_LESION_FRACTION
    evaluation_counter = count(1)

    def build_settings(parameters: np.ndarray) -> GeometricParameters:
        offset_sd_px, noise_sd_px, noise_sigma_px = np.exp(parameters[:3]).round(3)
        geometric = GeometricSettings(
            pixel_mm=pixel_mm,
            offset_sd_px=offset_sd_px,
            noise_sd_px=noise_sd_px,
            noise_sigma_px=noise_sigma_px,
            size_exponent=round(parameters[3], 3),
            slice_step_px=DEFAULT_SLICE_STEP_PX,
        )
        if not fits_growth:
            return GeometricParameters(geometric, None)
        large_lesions = LargeLesionSettings(start_diameter_mm=start_mm, growth_exponent=round(parameters[4], 3))
        return GeometricParameters(geometric, large_lesions)

    def compute_slice_loss(parameters: np.ndarray) -> float:
        progress("Calibrating", min(next(evaluation_counter), max_evaluations), max_evaluations)
        return _compute_loss(slices, build_settings(parameters), seed)

    parameter_count = 5 if fits_growth else 4
    starts = (np.array([-0.2 + shift, -0.4 + shift, 1.0, 0.4, 0.3]) for shift in np.log(INITIAL_SD_FACTORS))
    initial_parameters = min(starts, key=compute_slice_loss)[:parameter_count]
    initial_simplex = np.vstack([initial_parameters, initial_parameters + 0.3 * np.eye(len(initial_parameters))])
    best_parameters = optimize.minimize(
        compute_slice_loss,
        initial_parameters,
        method="Nelder-Mead",
        bounds=[(-3, 1.5), (-3, 1.5), (-0.5, 2.5), (0, 1), (-0.5, 1)][:parameter_count],
        options={"maxfev": max_evaluations, "initial_simplex": initial_simplex},
    ).x
    best = build_settings(best_parameters)
    if not volumes:
        return best

    @cache
    def compute_total_loss(settings: GeometricParameters) -> float:
        return _compute_loss(slices, settings, seed) + _compute_loss(volumes, settings, seed)

    best = min((best.update(slice_step_px=step_px) for step_px in SLICE_STEPS_PX), key=compute_total_loss)
    offset_sds_px = (round(factor * best.geometric.offset_sd_px, 3) for factor in OFFSET_FACTORS)
    return min((best.update(offset_sd_px=sd_px) for sd_px in offset_sds_px), key=compute_total_loss)


def _subsample_lesions(
    lesions: list[MultiReaderLesion], max_count: int, rng: np.random.Generator
) -> list[MultiReaderLesion]:
    """Sample at most `max_count` lesions, weighted by diameter because large lesions are rare."""
    if len(lesions) <= max_count:
        return lesions
    weights = np.array([lesion.diameter_mm for lesion in lesions])
    return [lesions[index] for index in rng.choice(len(lesions), max_count, replace=False, p=weights / weights.sum())]


def _compute_loss(lesions: Sequence[MultiReaderLesion], settings: GeometricParameters, seed: int) -> float:
    """Sum the GED, the energy distance of roughness, and the coverage error in the smaller and the larger half.

    The distances are relative to the given outline's GED, so that their weight is independent of how well the readers
    agree.
    """
    distances, given_geds, coverages = [], [], []
    for index, lesion in enumerate(sorted(lesions, key=lambda lesion: lesion.diameter_mm)):
        reader_masks = np.roll(lesion.nonempty_masks, index, axis=0)
        given_mask, target_masks = reader_masks[0], reader_masks[1:]
        slice_sampler = GeometricSliceSampler(given_mask, lesion.spacing_mm, *settings)
        outlines, _ = draw_with_rejection(slice_sampler, given_mask, DRAW_COUNT, np.random.default_rng([seed, index]))
        draws = outlines[1:]
        roughness_distance = compute_energy_distance(_compute_roughness(draws), _compute_roughness(target_masks))
        distances.append(compute_ged(draws, target_masks) + roughness_distance / 2)
        given_geds.append(compute_ged(given_mask[None], target_masks))
        coverages.append(compute_coverage(count_voxels(draws), count_voxels(target_masks)))
    coverage_by_half = [half.mean() for half in np.array_split(np.array(coverages), 2) if len(half)]
    return float(
        np.mean(distances) / (2 * np.mean(given_geds) or 1)
        + np.mean(np.abs(np.subtract(coverage_by_half, TARGET_COVERAGE)))
    )


def _compute_roughness(masks: np.ndarray) -> np.ndarray:
    """Compute log(in-plane perimeter / sqrt(area)) for masks of shape (count, z, y, x)."""
    edge_counts = count_voxels(np.diff(masks, axis=2)) + count_voxels(np.diff(masks, axis=3))
    return np.log((edge_counts + 1) / np.sqrt(count_voxels(masks)))
