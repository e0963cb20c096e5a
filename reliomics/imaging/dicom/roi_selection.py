"""Selection of the ROIs to process for one patient."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.roi import Roi
from reliomics.imaging.dicom.roi_descriptions import read_stored_name
from reliomics.imaging.dicom.rtstruct import read_rtstruct
from reliomics.imaging.dicom.scan import DicomInstance
from reliomics.imaging.dicom.seg import read_seg
from reliomics.imaging.parse_errors import redact_file_name
from reliomics.imaging.redaction import REDACTION_MARK, list_name_parts, redact_name_parts
from reliomics.imaging.roi_names import format_names, normalise_name


def read_rois(file: DicomInstance) -> list[Roi]:
    """List the ROIs of a SEG or an RTSTRUCT, with the patient's name redacted from their names.

    Raises:
        InputError: If the file is invalid or has no ROI.
    """
    if rois := read_seg(file) if file.modality == "SEG" else read_rtstruct(file):
        name_parts = list_name_parts(rois[0].header)
        return [replace(roi, name=redact_name_parts(roi.name, name_parts)) for roi in rois]
    keyword = "SegmentSequence" if file.modality == "SEG" else "StructureSetROISequence"
    raise InputError(f"{redact_file_name(file.path)} has no ROI in {keyword}: it is empty or truncated")


def match_roi_names(roi: Roi, names: Iterable[str]) -> set[str]:
    """Return those of `names` that are the ROI's name, either as it is stored or as it is reported."""
    stored_name = read_stored_name(roi.header, roi.number) if REDACTION_MARK in roi.name else roi.name
    return {name for name in names if normalise_name(name) in map(normalise_name, (roi.name, stored_name))}


def select_rois(rois: Sequence[Roi], names: Sequence[str]) -> list[Roi]:
    """Select the ROIs in `names`; if it is empty, the tumours; if there are none, the only ROI.

    Raises:
        InputError: If no ROI has any of `names`, or there is no tumour among several differently named ROIs.
    """
    available_names = [roi.name for roi in rois]
    if names:
        if selected := [roi for roi in rois if match_roi_names(roi, names)]:
            return selected
        name_parts = list_name_parts(rois[0].header)
        raise make_unknown_roi_error([redact_name_parts(name, name_parts) for name in names], available_names)
    if tumours := [roi for roi in rois if roi.is_tumour]:
        # Empty tumours are returned if there are no others, so that they fail instead of an organ being measured.
        return [roi for roi in tumours if not _is_empty(roi)] or tumours
    candidates = [roi for roi in rois if not _is_empty(roi)] or list(rois)
    if len({normalise_name(roi.name) for roi in candidates}) == 1:
        return candidates
    raise InputError(
        f"no ROI is a tumour by its name, codes or type: choose with --roi among {format_names(available_names)}"
    )


def make_unknown_roi_error(unknown_names: Iterable[str], available_names: Iterable[str]) -> InputError:
    """Create the error for requested ROI names that are not in the input."""
    return InputError(f"no ROI is named {format_names(unknown_names)}; available: {format_names(available_names)}")


def _is_empty(roi: Roi) -> bool:
    """Treat a corrupt ROI as non-empty, so that it is selected and its error is reported."""
    try:
        return bool(roi.find_empty_reason())
    except InputError:
        return False
