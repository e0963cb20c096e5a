"""Normalisation of MR intensities, which have no physical unit."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.masks import make_image_like
from reliomics.preprocessing.mr.tissue import segment_foreground


def apply_z_score(image: sitk.Image, scale: float = 1.0) -> sitk.Image:
    """Map intensities linearly, so that the foreground has mean 0 and standard deviation `scale`.

    Raises:
        InputError: The image or its foreground is constant.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    is_foreground = sitk.GetArrayFromImage(segment_foreground(image)) != 0
    foreground_values = voxels[is_foreground].astype(float)
    if not (sd := foreground_values.std()):
        raise InputError("the image's foreground is constant, so its z-score is undefined")
    return make_image_like((voxels - foreground_values.mean()) * (scale / sd), image)


def compute_landmarks(image: sitk.Image, quantile_count: int = 10, levels: int = 128) -> tuple[float, ...]:
    """Compute the landmarks of ITK's HistogramMatchingImageFilter. A profile stores them instead of a patient's image.

    Args:
        image: The image to summarise.
        quantile_count: The number of evenly spaced quantiles of the voxels above the mean.
        levels: The number of histogram bins from which the quantiles are interpolated.

    Returns:
        The minimum, the mean, the quantiles and the maximum.

    Raises:
        InputError: The image is constant.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    low, mean, high = float(voxels.min()), float(voxels.mean(dtype=float)), float(voxels.max())
    if low == high:
        raise InputError("the image is blank: all its voxels have the same value")
    counts, edges = np.histogram(voxels, levels, (mean, high))
    quantiles = np.interp(
        np.arange(1, quantile_count + 1) / (quantile_count + 1), np.r_[0, counts.cumsum()] / counts.sum(), edges
    )
    return (low, mean, *quantiles.tolist(), high)


def match_histogram(image: sitk.Image, reference_landmarks: Sequence[float], levels: int = 128) -> sitk.Image:
    """Map intensities piecewise linearly, so that the image's landmarks equal the reference's (Nyúl et al. 2000).

    Args:
        image: The image to transform.
        reference_landmarks: From `compute_landmarks`.
        levels: The number of histogram bins.
    """
    source_landmarks = compute_landmarks(image, len(reference_landmarks) - 3, levels)
    return make_image_like(np.interp(sitk.GetArrayViewFromImage(image), source_landmarks, reference_landmarks), image)
