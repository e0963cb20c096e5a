"""SUSAN edge-preserving noise reduction (Smith and Brady 1997)."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_bounding_box, make_image_like
from reliomics.preprocessing.mr.tissue import estimate_background_level, segment_foreground

MAX_NEIGHBOURS = 2_000
_MIN_WEIGHT_SUM = 1e-20
"""Below this sum of weights, relative to the nearest neighbour's spatial weight, a voxel is treated as an outlier."""


def denoise_image(image: sitk.Image, sigma_mm: float, threshold: float | None = None) -> sitk.Image:
    """Apply `apply_susan_filter` to the foreground, and leave the background unchanged.

    By default, `threshold` is a tenth of the foreground's median contrast with the background.
    """
    head = segment_foreground(image)
    box = compute_bounding_box(head, 2 * sigma_mm)
    is_foreground = sitk.GetArrayViewFromImage(head)[box] != 0
    voxels = sitk.GetArrayFromImage(image).astype(np.float32)
    if threshold is None:
        threshold = 0.1 * float(np.median(np.abs(voxels[box][is_foreground] - estimate_background_level(voxels))))
    filtered = apply_susan_filter(voxels[box], image.GetSpacing()[::-1], sigma_mm, threshold)
    np.copyto(voxels[box], filtered, where=is_foreground)
    return make_image_like(voxels, image)


def apply_susan_filter(
    voxels: np.ndarray, spacing_mm: Sequence[float], sigma_mm: float, threshold: float
) -> np.ndarray:
    """Replace each voxel by the mean of its neighbours, weighted by exp(-r² / (2 sigma²) - dI² / threshold²).

    The voxel itself has no weight. The neighbourhood extends two sigma, and at least one voxel, along each axis. Where
    all weights underflow, as at an isolated spike, the result is the median of the 26 adjacent voxels.

    Args:
        voxels: A float array of shape (z, y, x).
        spacing_mm: The voxel size in (z, y, x) order.
        sigma_mm: The standard deviation of the spatial weight.
        threshold: The intensity difference that counts as an edge.

    Returns:
        An array with the shape of `voxels`.

    Raises:
        InputError: The neighbourhood has more than `MAX_NEIGHBOURS` voxels.
    """
    radii = [min(max(1, int(2 * sigma_mm / step)), n - 1) for step, n in zip(spacing_mm, voxels.shape, strict=True)]
    if (neighbour_count := np.prod(2 * np.array(radii) + 1)) > MAX_NEIGHBOURS:
        raise InputError(
            f"SUSAN with sigma_mm={sigma_mm:g} spans {neighbour_count} voxels; the limit is {MAX_NEIGHBOURS}"
        )
    # Weights are symmetric, so half of the offsets suffice.
    offsets = [offset for offset in product(*(range(-radius, radius + 1) for radius in radii)) if offset > (0, 0, 0)]
    distances = np.square(np.multiply(offsets, spacing_mm)).sum(1) / (2 * sigma_mm**2)
    weight_sums, weighted_differences = np.zeros_like(voxels), np.zeros_like(voxels)
    for offset, distance in zip(offsets, (distances - distances.min()).tolist(), strict=True):
        if distance > 20:  # a negligible weight, such as that of the next slice of a thick scan
            continue
        centres = tuple(slice(max(-step, 0), -step if step > 0 else None) for step in offset)
        neighbours = tuple(slice(max(step, 0), step if step < 0 else None) for step in offset)
        difference = voxels[neighbours] - voxels[centres]
        # The lower bound avoids slow arithmetic on subnormal numbers.
        weight = np.exp(np.maximum(-np.square(difference / threshold) - distance, -70))
        weight_sums[centres] += weight
        weight_sums[neighbours] += weight
        weight *= difference
        weighted_differences[centres] += weight
        weighted_differences[neighbours] -= weight
    is_outlier = weight_sums < _MIN_WEIGHT_SUM
    filtered = voxels + weighted_differences / np.maximum(weight_sums, _MIN_WEIGHT_SUM)
    filtered[is_outlier] = _compute_neighbour_medians(voxels, np.argwhere(is_outlier))
    return filtered


def _compute_neighbour_medians(voxels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    neighbours = positions[:, None] + np.array([offset for offset in product((-1, 0, 1), repeat=3) if any(offset)])
    is_in_bounds = ((neighbours >= 0) & (neighbours < voxels.shape)).all(2)
    values = voxels[tuple(np.moveaxis(np.where(is_in_bounds[..., None], neighbours, 0), 2, 0))]
    return np.nanmedian(np.where(is_in_bounds, values, np.nan), axis=1) if len(positions) else np.empty(0)
