"""The `Lesion` record, which every loader returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import SimpleITK as sitk

from reliomics.imaging.masks import compute_volume_mm3
from reliomics.imaging.units import HOUNSFIELD

if TYPE_CHECKING:
    from pydicom import Dataset

    from reliomics.imaging.dicom.frames import Frame


class SourceFrame(NamedTuple):
    """One loaded slice: the header of its instance, and its frame number and geometry."""

    header: "Dataset"
    geometry: "Frame"


@dataclass(frozen=True)
class DicomSource:
    """The source headers, which derived DICOM objects reference and copy patient and study attributes from.

    Attributes:
        images: Each instance of the image volume, without pixel data, sorted by position. A multi-frame image has one.
        outline: The SEG or RTSTRUCT, without pixel data.
        roi_number: The SegmentNumber or ROINumber.
        frames: The loaded slices, sorted by position. They belong to one phase.
    """

    images: tuple["Dataset", ...]
    outline: "Dataset"
    roi_number: int
    frames: tuple[SourceFrame, ...] = ()


@dataclass(frozen=True)
class Lesion:
    """An image and a binary mask on one grid, in LPS orientation.

    Attributes:
        image: Values in real-world units (HU, SUV). It may be a slab of whole slices around the mask.
        mask: 1 inside the ROI and 0 outside.
        lesion_id: An identifier that is unique, stable between runs and safe as a file name.
        patient_id: The PatientID, or the identifier given by the caller.
        study_uid: The image's StudyInstanceUID; empty for a volume file.
        series_uid: The image's SeriesInstanceUID; empty for a volume file.
        modality: "CT", "MR" or "PT"; empty if unknown.
        body_part: The anatomy given by the ROI's name or the DICOM tags, not normalised.
        roi: The ROI's name or label.
        roi_source: "SEG", "RTSTRUCT", or the format of a mask file.
        is_tumour: Inferred from the ROI's name, codes or type. False for another structure, None if undetermined.
        cut_by_field_of_view: Whether the mask touches the boundary of the acquired image (not that of the slab).
        slice_thickness_mm: The SliceThickness, or the slice spacing if it is absent.
        dicom: The source headers, if both the image and the outline are DICOM.
        auxiliary_images: Other images that a preprocessing step requires, such as a brain mask, by name.
        file_orientation: The axis order of the image's volume file, such as "RAS". It is "LPS" for DICOM.
        intensity_unit: The UCUM expression of the image's unit, such as "[hnsf'U]" or "mm2/s"; empty if the source
            declares none, as for a volume file or a weighted MR image.
        is_quantitative: Whether the image is a parametric MR map, such as an ADC map, whose values are comparable
            between patients and must not be normalised.
        is_lossy_compressed: Whether a loaded slice has undergone lossy compression.
        is_automatic: Whether the job's segmenter drew the outline, so that no one has reviewed it.
    """

    image: sitk.Image
    mask: sitk.Image
    lesion_id: str
    patient_id: str = ""
    study_uid: str = ""
    series_uid: str = ""
    modality: str = ""
    body_part: str = ""
    roi: str = ""
    roi_source: str = ""
    is_tumour: bool | None = None
    cut_by_field_of_view: bool = False
    slice_thickness_mm: float | None = None
    dicom: DicomSource | None = None
    auxiliary_images: Mapping[str, sitk.Image] = field(default_factory=dict)
    intensity_unit: str = ""
    is_quantitative: bool = False
    is_lossy_compressed: bool = False
    file_orientation: str = "LPS"
    is_automatic: bool = False

    def __repr__(self) -> str:
        return f"Lesion({self.lesion_id!r}, modality={self.modality!r}, roi={self.roi!r}, size={self.image.GetSize()})"

    @property
    def is_non_hounsfield_ct(self) -> bool:
        """Whether the image is a CT that declares a unit other than HU, such as an iodine map."""
        return self.modality == "CT" and self.intensity_unit not in ("", HOUNSFIELD)

    @cached_property
    def volume_mm3(self) -> float:
        """The number of mask voxels multiplied by the voxel volume."""
        return compute_volume_mm3(self.mask)
