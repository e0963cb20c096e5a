"""Transfer of an outline to another DICOM series in the same frame of reference, as from the CT to the PET."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.series import ImageSeries
from reliomics.imaging.dicom.slices import read_entire_series
from reliomics.imaging.dicom.tags import get_raw_string
from reliomics.imaging.geometry import RoiMask, VoxelGrid, VoxelRegion
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_volume_mm3, resample_mask
from reliomics.imaging.volume import align_mask

_MIN_COVERED_FRACTION = 0.5
"""An outline that keeps less of its volume on another series is not covered or resolved by that series."""


def transfer_outline(lesion: Lesion, series: ImageSeries, phase: int | None) -> Lesion:
    """Load `series`, and resample the mask of `lesion` onto it.

    Args:
        lesion: A lesion whose image and outline are DICOM.
        series: The series to measure.
        phase: The 1-based phase to read, if `series` has several.

    Raises:
        InputError: If `series` is unreadable, is in another frame of reference, or does not cover the outline.
    """
    assert lesion.dicom
    frame_uid = get_raw_string(lesion.dicom.images[0], "FrameOfReferenceUID")
    if not frame_uid or frame_uid != series.frame_of_reference_uid:
        raise InputError("the outline was drawn on a series with another FrameOfReferenceUID: outline this series too")
    volume = read_entire_series(series, phase)
    mask = resample_mask(lesion.mask, volume.image)
    if compute_volume_mm3(mask) < _MIN_COVERED_FRACTION * lesion.volume_mm3:
        raise InputError(f"the series' voxels cover under {_MIN_COVERED_FRACTION:.0%} of the outline")
    cropped_mask = RoiMask.from_array(sitk.GetArrayViewFromImage(mask).view(bool))
    region = VoxelRegion.from_cropped_mask(cropped_mask, VoxelGrid.from_image(mask))
    masked = align_mask(region, region.rasterise(volume.grid), volume.grid, volume, np.zeros(3, int))
    masked = replace(masked, cut_by_field_of_view=masked.cut_by_field_of_view or lesion.cut_by_field_of_view)
    return replace(
        lesion,
        **masked.get_lesion_fields(),
        series_uid=series.uid,
        modality=series.modality,
        dicom=replace(lesion.dicom, images=volume.headers, frames=volume.source_frames),
    )
