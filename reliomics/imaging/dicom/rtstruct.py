"""Parsing of the ROIs of an RT Structure Set."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.dicom.contours import ContourRegion
from reliomics.imaging.dicom.frames import Frame
from reliomics.imaging.dicom.roi import ImageReferences, Roi, read_roi_numbers
from reliomics.imaging.dicom.scan import DicomInstance
from reliomics.imaging.dicom.tags import (
    get_integer,
    get_items,
    get_number,
    get_numbers,
    get_raw_string,
    get_text,
    read_dataset,
)
from reliomics.imaging.geometry import VoxelGrid
from reliomics.imaging.parse_errors import InvalidElementError, redact_file_name, sanitise_text, translate_parse_errors
from reliomics.imaging.roi_names import is_tumour_name

_CLOSED_CONTOUR_TYPES = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR", "INTERPOLATED_PLANAR")
"""INTERPOLATED_PLANAR is not standard. Planning systems write it for the contours between those drawn by the user."""
_UNINFORMATIVE_ROI_TYPES = ("", "NONE", "UNDEFINED", "CONTROL")
_SERIES_PATH = ("RTReferencedStudySequence", "RTReferencedSeriesSequence")


def read_rtstruct(file: DicomInstance) -> list[Roi]:
    """List every ROI of an RTSTRUCT, without parsing its contours.

    Raises:
        InputError: If the file is corrupt, exceeds `limits.MAX_ROIS`, or repeats an ROINumber.
    """
    dataset = read_dataset(file.path, pixels=False)
    with translate_parse_errors(file.path):
        roi_items = get_items(dataset, "StructureSetROISequence")
        limits.require_at_most(limits.MAX_ROIS, len(roi_items), "ROIs in one file")
        if "ROIContourSequence" not in dataset:
            raise InputError(f"{redact_file_name(file.path)} has no ROIContourSequence: it is incomplete or truncated")
        roi_contours = defaultdict(list)
        for item in get_items(dataset, "ROIContourSequence"):
            roi_contours[get_integer(item, "ReferencedROINumber")].append(item)
        roi_types = {
            get_number(item, "ReferencedROINumber"): get_raw_string(item, "RTROIInterpretedType").upper()
            for item in get_items(dataset, "RTROIObservationsSequence")
        }
        rois = []
        for item, number in zip(roi_items, read_roi_numbers(file, roi_items, "ROINumber"), strict=True):
            name, roi_type = get_text(item, "ROIName") or f"ROI {number}", roi_types.get(number, "")
            is_tumour = is_tumour_name(name)
            if is_tumour is None and roi_type not in _UNINFORMATIVE_ROI_TYPES:
                is_tumour = roi_type == "GTV"
            rois.append(
                Roi(
                    file=file,
                    header=dataset,
                    number=number,
                    name=name,
                    is_tumour=is_tumour,
                    body_part="",
                    read_references=partial(_read_references, file, dataset, item, roi_contours[number]),
                    find_empty_reason=partial(_find_empty_reason, file, roi_contours[number]),
                    read_region=partial(_read_region, file, roi_contours[number]),
                )
            )
        return rois


def _get_contours(roi_contours: list[Dataset]) -> list[Dataset]:
    return [contour for item in roi_contours for contour in get_items(item, "ContourSequence")]


def _find_empty_reason(file: DicomInstance, roi_contours: list[Dataset]) -> str:
    with translate_parse_errors(file.path):
        types = {get_raw_string(contour, "ContourGeometricType").upper() for contour in _get_contours(roi_contours)}
    if types.intersection(_CLOSED_CONTOUR_TYPES):
        return ""
    return "has no contour with ContourGeometricType CLOSED_PLANAR" if types else "is empty: it has no contours"


def _read_references(
    file: DicomInstance, dataset: Dataset, roi_item: Dataset, roi_contours: list[Dataset]
) -> ImageReferences:
    with translate_parse_errors(file.path):
        frame_items = get_items(dataset, "ReferencedFrameOfReferenceSequence")
        frame_uid = (
            get_raw_string(roi_item, "ReferencedFrameOfReferenceUID")
            or get_raw_string(dataset, "FrameOfReferenceUID")
            or (get_raw_string(frame_items[0], "FrameOfReferenceUID") if len(frame_items) == 1 else "")
        )
        matching_items = [item for item in frame_items if get_raw_string(item, "FrameOfReferenceUID") == frame_uid]
        series = [series for item in matching_items or frame_items for series in get_items(item, *_SERIES_PATH)]
        images = [image for item in _get_contours(roi_contours) for image in get_items(item, "ContourImageSequence")]
        images = images or [image for item in series for image in get_items(item, "ContourImageSequence")]
        return ImageReferences.from_items(images, series, frame_uid)


def _read_region(
    file: DicomInstance, roi_contours: list[Dataset], _image_grid: VoxelGrid, _image_frames: Sequence[Frame]
) -> ContourRegion:
    contours: dict[bytes, np.ndarray] = {}
    with translate_parse_errors(file.path):
        for contour in _get_contours(roi_contours):
            points = _read_contour_points(file, contour)
            if len(points) < 3:
                continue
            if (contour_type := get_raw_string(contour, "ContourGeometricType").upper()) not in _CLOSED_CONTOUR_TYPES:
                raise InputError(
                    f"the ROI mixes closed contours with ContourGeometricType {sanitise_text(contour_type)!r}, "
                    "which encloses no area"
                )
            contours[points.tobytes()] = points  # under the even-odd rule, a repeated contour would cancel itself
    if not contours:
        raise InputError("the ROI is empty: no contour has at least 3 points")
    return ContourRegion(list(contours.values()))


def _read_contour_points(file: DicomInstance, contour: Dataset) -> np.ndarray:
    coordinates = get_numbers(contour, "ContourData")
    if len(coordinates) % 3:
        raise InvalidElementError("ContourData", "3 coordinates for each point")
    points = np.reshape(coordinates, (-1, 3))
    declared_count = get_number(contour, "NumberOfContourPoints")
    # Some writers repeat the first point at the end without counting it.
    if declared_count is not None and abs(declared_count - len(points)) > 1:
        raise InputError(
            f"in {redact_file_name(file.path)}, ContourData has {len(points)} points, "
            f"but NumberOfContourPoints is {declared_count:g}"
        )
    if not (np.abs(points) < limits.MAX_COORDINATE_MM).all():
        raise InputError(
            f"in {redact_file_name(file.path)}, ContourData has a coordinate of magnitude "
            f"{np.abs(points).max():g}, expected less than {limits.MAX_COORDINATE_MM:,.0f} mm"
        )
    return points
