"""What a SEG or an RTSTRUCT says that one of its ROIs is."""

from pydicom import Dataset

from reliomics.imaging.dicom.tags import get_items, get_number, get_raw_string, get_text
from reliomics.imaging.lesion import DicomSource

# SNOMED CT and SNOMED RT codes whose CodeMeaning may be in any language, or absent.
_MEANING_BY_CODE = {
    **dict.fromkeys(("14799000", "M-80006", "128462008", "DF-00436", "94391008", "2603003"), "secondary"),
    **dict.fromkeys(("3898006", "M-80000", "367643001", "M-33400", "45647009", "M-44000"), "benign"),
    **dict.fromkeys(("59441001", "T-C4000", "30746006"), "lymph node"),
}
_CODE_SEQUENCES = (
    "SegmentedPropertyTypeCodeSequence",
    "SegmentedPropertyTypeModifierCodeSequence",
    "AnatomicRegionSequence",
    "RTROIIdentificationCodeSequence",
)


def read_stored_name(outline: Dataset, roi_number: int) -> str:
    """Return the SegmentLabel or ROIName as it is stored. It may contain the patient's name, so never report it."""
    items = _find_roi_items(outline, roi_number)
    return "".join(get_text(item, keyword) for item in items for keyword in ("SegmentLabel", "ROIName"))


def read_roi_descriptions(source: DicomSource) -> list[str]:
    """Return the ROI's stored name and the meanings of its codes. Like `read_stored_name`, they are not redacted."""
    items = _find_roi_items(source.outline, source.roi_number)
    meanings = (meaning for item in items for meaning in _read_code_meanings(item))
    return [read_stored_name(source.outline, source.roi_number), *meanings]


def _find_roi_items(outline: Dataset, roi_number: int) -> list[Dataset]:
    return [
        item
        for sequence, keyword in (
            ("SegmentSequence", "SegmentNumber"),
            ("StructureSetROISequence", "ROINumber"),
            ("RTROIObservationsSequence", "ReferencedROINumber"),
        )
        for item in get_items(outline, sequence)
        if get_number(item, keyword) == roi_number
    ]


def _read_code_meanings(item: Dataset) -> list[str]:
    return [
        meaning
        for sequence in _CODE_SEQUENCES
        for code in get_items(item, sequence)
        for meaning in (
            _MEANING_BY_CODE.get(get_raw_string(code, "CodeValue")) or get_text(code, "CodeMeaning"),
            *_read_code_meanings(code),
        )
    ]
