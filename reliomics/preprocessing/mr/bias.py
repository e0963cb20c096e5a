"""N4 correction of the smooth, multiplicative bias field (Tustison et al. 2010)."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_bounding_box, crop_image, make_image_like
from reliomics.preprocessing.mr.tissue import downsample_image, require_volume, segment_foreground


def correct_bias(image: sitk.Image, iterations: Sequence[int] = (50, 40, 30), voxel_mm: float = 4.0) -> sitk.Image:
    """Divide an image by its estimated bias field, normalised so that the foreground's geometric mean is unchanged.

    Args:
        image: A 3D image with positive intensities.
        iterations: The maximum number of iterations at each fitting level, from the coarsest.
        voxel_mm: The voxel size at which the field is fitted.

    Raises:
        InputError: The image is constant or too thin, or more than 5% of its foreground is negative.
    """
    head = segment_foreground(image)
    box = compute_bounding_box(head)
    cropped, is_foreground = crop_image(image, box), sitk.GetArrayViewFromImage(head)[box] != 0
    require_volume(cropped, "N4")
    if (negative_fraction := (sitk.GetArrayViewFromImage(cropped)[is_foreground] < 0).mean()) > 0.05:
        raise InputError(
            f"N4 needs positive intensities, and {negative_fraction:.0%} are negative: put it before any z-score"
        )
    downsampled = downsample_image(cropped, voxel_mm)
    # Exclude blocks that are partly background: N4 would model them as a dark rim.
    fit_mask = (downsample_image(crop_image(head, box), voxel_mm) > 0.9) & (downsampled > 0)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetMaximumNumberOfIterations(list(iterations))
    n4.SetConvergenceThreshold(1e-4)
    n4.SetNumberOfWorkUnits(1)  # a fixed summation order makes the result independent of the core count
    n4.Execute(downsampled, fit_mask)
    # The field is smooth, so the spline is evaluated on the grid of the fit and interpolated from there.
    log_field = sitk.Resample(
        n4.GetLogBiasFieldAsImage(downsampled), image, interpolator=sitk.sitkLinear, useNearestNeighborExtrapolator=True
    )
    field = sitk.GetArrayViewFromImage(log_field)
    return make_image_like(sitk.GetArrayViewFromImage(image) * np.exp(field[box][is_foreground].mean() - field), image)
