"""Preparation of an image and its masks for measurement: normalisation, resampling, resegmentation and size checks."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from reliomics.features.geometry import CroppedMask, ImageCrop, MaskRegion
from reliomics.features.resampling import resample_regions
from reliomics.features.settings import ImageSettings
from reliomics.features.task_pool import TaskPool


def prepare_regions(
    image: sitk.Image, masks: list[CroppedMask | None], settings: ImageSettings, pool: TaskPool, *, has_filters: bool
) -> list[MaskRegion]:
    """Apply the `setting` section to an image and its masks.

    Args:
        image: A 3D scalar image.
        masks: The masks, with None for an empty one.
        settings: The `setting` section.
        pool: Runs the per-mask work.
        has_filters: Whether the image will be read outside the masks, so that IBSI's resampling must keep all of it.

    Returns:
        A region for each mask that is large enough to measure.
    """
    crop = ImageCrop.from_image(_normalise_image(image, settings) if settings.normalize else image)
    has_own_window = not settings.ibsi and (settings.is_resampled or settings.preCrop)
    regions = [
        MaskRegion(
            row, crop, mask.box.expand(settings.padDistance, crop.box) if has_own_window else crop.box, mask, mask
        )
        for row, mask in enumerate(masks)
        if mask
    ]
    if settings.is_resampled:
        regions = resample_regions(regions, settings, has_filters, pool)
    regions = [region for region in regions if _is_measurable(region.intensity_mask, settings)]
    if settings.resegmentRange or settings.outlierSigma:
        return [region for region in pool.map(lambda region: _resegment_region(region, settings), regions) if region]
    return regions


def _normalise_image(image: sitk.Image, settings: ImageSettings) -> sitk.Image:
    z_scores = sitk.Normalize(image)
    if settings.removeOutliers is not None:
        z_scores = sitk.Clamp(z_scores, z_scores.GetPixelID(), -settings.removeOutliers, settings.removeOutliers)
    return z_scores * settings.normalizeScale


def _is_measurable(mask: CroppedMask, settings: ImageSettings) -> bool:
    if 3 - mask.voxels.shape.count(1) < settings.minimumROIDimensions:
        return False
    return settings.minimumROISize is None or int(np.count_nonzero(mask.voxels)) > settings.minimumROISize


def _is_in_range(values: np.ndarray, limits: list[float], mode: str) -> np.ndarray:
    if mode == "relative":
        limits = [values.max() * limit for limit in limits]
    elif mode == "sigma":
        mean, standard_deviation = values.mean(), values.std()
        limits = [mean + standard_deviation * limit for limit in limits]
    return (values >= limits[0]) & (values <= limits[1] if len(limits) > 1 else True)


def _resegment_region(region: MaskRegion, settings: ImageSettings) -> MaskRegion | None:
    """Keep the voxels in `resegmentRange`, then drop the outliers among them. Return None if too few remain."""
    shape_mask = region.intensity_mask
    values, is_kept = region.crop.get_values(shape_mask.box), shape_mask.voxels.copy()
    if settings.resegmentRange:
        is_kept[is_kept] = _is_in_range(values[is_kept], sorted(settings.resegmentRange), settings.resegmentMode)
    if settings.outlierSigma and is_kept.any():
        is_kept[is_kept] = _is_in_range(values[is_kept], [-settings.outlierSigma, settings.outlierSigma], "sigma")
    mask = CroppedMask.from_array(is_kept, shape_mask.box.start)
    if mask is None or not _is_measurable(mask, settings):
        return None
    if settings.resegmentShape:
        shape_mask = mask
    elif not settings.ibsi:  # pyradiomics crops the shape mask to the bounding box of the resegmented mask
        shape_mask = CroppedMask(shape_mask.voxels[mask.box.to_slices(shape_mask.box)], mask.box)
    return replace(region, shape_mask=shape_mask, intensity_mask=mask)
