"""Selection of the one lesion that carries a patient's risk: the largest tumour of the earliest study."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import SimpleITK as sitk

from reliomics.imaging.dicom.tags import get_raw_string
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_bounding_box, compute_volume_mm3, crop_image, resample_mask

MIN_SAME_LESION_DICE = 0.5
"""Outlines that overlap at least this much are of one lesion, such as a SEG and an RTSTRUCT, or two readers'."""


@dataclass(frozen=True)
class TumourExtent:
    """The part of a lesion that is needed to compare it with the patient's others.

    Attributes:
        lesion_id: The lesion's identifier.
        roi: The name of its ROI.
        study_date: The StudyDate, or "" if it is unknown.
        frame_of_reference_uid: The FrameOfReferenceUID, or else the SeriesInstanceUID.
        volume_mm3: The volume of `mask`.
        mask: The mask, cropped to its bounding box.
        is_automatic: Whether a segmenter drew the outline.
    """

    lesion_id: str
    roi: str
    study_date: str
    frame_of_reference_uid: str
    volume_mm3: float
    mask: sitk.Image
    is_automatic: bool = False

    @classmethod
    def from_lesion(cls, lesion: Lesion) -> Self:
        """Create the extent of a lesion that was loaded from DICOM."""
        assert lesion.dicom
        header = lesion.dicom.images[0]
        return cls(
            lesion.lesion_id,
            lesion.roi,
            get_raw_string(header, "StudyDate"),
            get_raw_string(header, "FrameOfReferenceUID") or lesion.series_uid,
            lesion.volume_mm3,
            crop_image(lesion.mask, compute_bounding_box(lesion.mask, margin_mm=1)),
            lesion.is_automatic,
        )


def find_index_lesion_mismatch(tumour: TumourExtent, patient_tumours: Iterable[TumourExtent]) -> str | None:
    """Return the reason why another of `patient_tumours` carries the patient's risk, or None if `tumour` does."""
    tumours = [tumour, *patient_tumours]
    tumours = [other for other in tumours if not other.is_automatic] or tumours
    if tumour.is_automatic and not tumours[0].is_automatic:
        return "a reader has outlined this patient's tumour on another series"
    baseline_date = min((other.study_date for other in tumours if other.study_date), default="")
    if tumour.study_date > baseline_date:
        return "the model is for the baseline scan, and the input has an earlier study of this patient's tumour"
    largest = max(
        (other for other in tumours if other.study_date <= baseline_date),
        key=lambda other: (other.volume_mm3, other.lesion_id),
    )
    if _is_same_lesion(tumour, largest):
        return None
    return f"the model is for each patient's largest lesion, which is {largest.roi} ({largest.volume_mm3:,.0f} mm3)"


def _is_same_lesion(first: TumourExtent, second: TumourExtent) -> bool:
    if first.lesion_id == second.lesion_id:
        return True
    if first.frame_of_reference_uid != second.frame_of_reference_uid:
        return False
    overlap_mm3 = compute_volume_mm3(resample_mask(second.mask, first.mask) * (first.mask != 0))
    return 2 * overlap_mm3 >= MIN_SAME_LESION_DICE * (first.volume_mm3 + second.volume_mm3)
