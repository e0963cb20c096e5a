"""Extracts the attributes that the service indexes from each received DICOM instance.

The field names of these dataclasses are the spool's column names and JSON keys, so they are part of its format.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.frames import get_frame_count
from reliomics.imaging.dicom.pixels import iterate_frames
from reliomics.imaging.dicom.scan import IMAGE_MODALITIES, OWN_MANUFACTURER
from reliomics.imaging.dicom.tags import get_items, get_numbers

_LABEL_MAP_SEGMENTATION_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
OUTLINE_SOP_CLASSES = (uid.RTStructureSetStorage, uid.SegmentationStorage, _LABEL_MAP_SEGMENTATION_STORAGE)


@dataclass(frozen=True)
class ReceivedInstance:
    """Any instance, identified by its SOP Instance UID and Study Instance UID. Only the subclasses are stored."""

    uid: str
    study: str


@dataclass(frozen=True)
class ImageInstance(ReceivedInstance):
    """An image of a supported modality."""

    series: str
    frame_of_reference: str
    modality: str
    position_mm: float | None
    """The position along the slice normal, or None for a multi-frame image."""


@dataclass(frozen=True)
class OutlineReferences:
    """The UIDs that an outline references. Any list may be empty, or stale after anonymisation."""

    studies: list[str]
    series: list[str]
    images: list[str]
    frames_of_reference: list[str]


@dataclass(frozen=True)
class OutlineInstance(ReceivedInstance):
    """A SEG or RTSTRUCT that Reliomics did not write."""

    digest: str
    """Changes when the outline is corrected, but not when a PACS transcodes it or edits patient attributes."""
    references: OutlineReferences


def is_uid(value: object) -> bool:
    """Return whether `value` consists of dot-separated digits, and is therefore safe in a path, URL or log message.

    Leading zeros violate the standard, but are common and accepted.
    """
    return isinstance(value, str) and len(value) <= 64 and bool(re.fullmatch(r"[0-9]+(\.[0-9]+)*", value))


def parse_instance(file_bytes: bytes) -> ReceivedInstance:
    """Parse a DICOM Part 10 file.

    Returns:
        An `ImageInstance`, an `OutlineInstance`, or a plain `ReceivedInstance` for other types and our own results.

    Raises:
        InputError: The file cannot be decoded or has an invalid UID. The message never quotes attribute values, which
            may contain patient names.
    """
    try:
        return _classify_dataset(dcmread(BytesIO(file_bytes)))
    except InputError:
        raise
    except Exception as error:  # pydicom decodes lazily, and corrupt data raises many exception types
        raise InputError(f"the instance cannot be decoded ({type(error).__name__})") from None


def _classify_dataset(dataset: Dataset) -> ReceivedInstance:
    for keyword in ("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"):
        if not is_uid(dataset.get(keyword)):
            raise InputError(f"{keyword} is missing or is not digits and dots")
    instance_uid, study_uid = str(dataset.SOPInstanceUID), str(dataset.StudyInstanceUID)
    if dataset.get("Manufacturer") == OWN_MANUFACTURER:
        return ReceivedInstance(instance_uid, study_uid)
    if dataset.get("SOPClassUID") in OUTLINE_SOP_CLASSES:
        return OutlineInstance(instance_uid, study_uid, _compute_outline_digest(dataset), _read_references(dataset))
    if dataset.get("Modality") in IMAGE_MODALITIES and "Rows" in dataset:
        frame_of_reference_uid = str(dataset.get("FrameOfReferenceUID", ""))
        return ImageInstance(
            instance_uid,
            study_uid,
            str(dataset.SeriesInstanceUID),
            frame_of_reference_uid,
            dataset.Modality,
            _compute_slice_position_mm(dataset),
        )
    return ReceivedInstance(instance_uid, study_uid)


def _compute_slice_position_mm(image: Dataset) -> float | None:
    origin, orientation = (np.array(get_numbers(image, f"Image{name}Patient")) for name in ("Position", "Orientation"))
    if (origin.size, orientation.size) != (3, 6):
        return None
    return float(np.cross(orientation[:3], orientation[3:]) @ origin)


def _collect_uids(keyword: str, datasets: list[Dataset]) -> list[str]:
    return list(dict.fromkeys(str(item.get(keyword)) for item in datasets if is_uid(item.get(keyword))))


def _read_references(outline: Dataset) -> OutlineReferences:
    frames_of_reference = get_items(outline, "ReferencedFrameOfReferenceSequence")
    rt_studies = [study for frame in frames_of_reference for study in get_items(frame, "RTReferencedStudySequence")]
    other_studies = get_items(outline, "StudiesContainingOtherReferencedInstancesSequence")
    series = [item for study in rt_studies for item in get_items(study, "RTReferencedSeriesSequence")]
    series += [item for study in (outline, *other_studies) for item in get_items(study, "ReferencedSeriesSequence")]
    images = [
        image
        for item in series
        for keyword in ("ContourImageSequence", "ReferencedInstanceSequence")
        for image in get_items(item, keyword)
    ] or [
        *get_items(outline, "ROIContourSequence", "ContourSequence", "ContourImageSequence"),
        *get_items(outline, "PerFrameFunctionalGroupsSequence", "DerivationImageSequence", "SourceImageSequence"),
    ]
    study_uids = _collect_uids("StudyInstanceUID", [outline, *other_studies])
    study_uids += _collect_uids("ReferencedSOPInstanceUID", rt_studies)
    return OutlineReferences(
        studies=list(dict.fromkeys(study_uids)),
        series=_collect_uids("SeriesInstanceUID", series),
        images=_collect_uids("ReferencedSOPInstanceUID", images),
        frames_of_reference=_collect_uids("FrameOfReferenceUID", [outline, *frames_of_reference]),
    )


def _compute_outline_digest(outline: Dataset) -> str:
    """Hash the outline's UID, ROI names and geometry. The algorithm is part of the spool format."""
    digest = hashlib.sha256(outline.SOPInstanceUID.encode())
    for sequence_path, keyword in (
        (("StructureSetROISequence",), "ROIName"),
        (("ROIContourSequence",), "ReferencedROINumber"),
        (("SegmentSequence",), "SegmentLabel"),
        (("PerFrameFunctionalGroupsSequence", "SegmentIdentificationSequence"), "ReferencedSegmentNumber"),
    ):
        digest.update(repr([str(item.get(keyword)) for item in get_items(outline, *sequence_path)]).encode())
    for sequence_path, keyword in (
        (("ROIContourSequence", "ContourSequence"), "ContourData"),
        (("PerFrameFunctionalGroupsSequence", "PlanePositionSequence"), "ImagePositionPatient"),
    ):
        for item in get_items(outline, *sequence_path):  # raw bytes: parsing a large structure set takes seconds
            element = item.get_item(keyword)
            digest.update((element.value or b"").translate(None, b" \0") + b";" if element is not None else b";")
    for chunk in _iter_native_pixel_data(outline):
        digest.update(chunk)
    return digest.hexdigest()


def _iter_native_pixel_data(outline: Dataset) -> Iterator[bytes]:
    """Yield the PixelData as Explicit VR Little Endian encodes it, whatever the transfer syntax of `outline`."""
    syntax = outline.file_meta.TransferSyntaxUID
    if (
        "PixelData" not in outline
        or not syntax.is_transfer_syntax
        or (syntax.is_little_endian and not syntax.is_compressed)
    ):
        yield outline.get("PixelData") or b""
        return
    byte_count = 0
    frames = iterate_frames(Path("SEG"), outline, outline, range(get_frame_count(outline)))
    try:
        while batch := list(islice(frames, 8)):  # eight frames of single bits end on a byte boundary
            pixels = np.ravel(batch)
            if outline.BitsAllocated == 1:
                pixels = np.packbits(pixels != 0, bitorder="little")
            byte_count += pixels.nbytes
            yield pixels.astype(pixels.dtype.newbyteorder("<")).tobytes()
    except InputError:  # the run reports the cause
        yield outline.PixelData
    yield bytes(byte_count % 2)
