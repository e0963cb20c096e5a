"""Indexing of the DICOM images and outlines in a directory tree or zip, from the start of each header."""

import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.tag import BaseTag, Tag

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.dicom.archive import list_files
from reliomics.imaging.dicom.frames import RawFrameGeometry, get_frame_count
from reliomics.imaging.dicom.tags import get_raw_string, get_text
from reliomics.imaging.parse_errors import VOLUME_SUFFIXES, redact_file_name, translate_parse_errors

OWN_MANUFACTURER = "Reliomics"
"""The Manufacturer of the DICOM objects that Reliomics writes. They are never used as input outlines."""
IMAGE_MODALITIES = ("CT", "MR", "PT")
OUTLINE_MODALITIES = ("SEG", "RTSTRUCT")

_INDEX_KEYWORDS = (
    "ImageType SOPInstanceUID Modality Manufacturer PatientID StudyInstanceUID SeriesInstanceUID "
    "ImagePositionPatient ImageOrientationPatient FrameOfReferenceUID SamplesPerPixel NumberOfFrames Rows Columns "
    "PixelSpacing SOPClassUID"
)
_INDEX_TAGS: list[BaseTag | int] = [Tag(keyword) for keyword in _INDEX_KEYWORDS.split()]
_LAST_INDEX_TAG = int(max(_INDEX_TAGS))


@dataclass(frozen=True, eq=False, slots=True)
class DicomInstance:
    """One file and the tags that index it. It is kept small, since a cohort has hundreds of thousands.

    Attributes:
        uid: The SOPInstanceUID.
        geometry: The frame's geometry, or None if reading it requires the full header, as for a multi-frame file.
    """

    path: Path
    patient_id: str
    modality: str
    uid: str
    study_uid: str
    series_uid: str
    frame_of_reference_uid: str
    frame_count: int
    geometry: RawFrameGeometry | None


@dataclass
class ScanResult:
    """The contents of an input.

    Attributes:
        images: The CT, MR and PET instances.
        outlines: The SEG and RTSTRUCT instances.
        file_errors: One message per unreadable file.
        volume_file_count: The number of NIfTI, NRRD and MetaImage files, which a scan does not read.
    """

    images: list[DicomInstance] = field(default_factory=list)
    outlines: list[DicomInstance] = field(default_factory=list)
    file_errors: list[str] = field(default_factory=list)
    volume_file_count: int = 0


def scan_input(path: Path, get_temporary_directory: Callable[[], Path]) -> ScanResult:
    """Index every file at or under `path`.

    Args:
        path: A directory tree, a zip, a DICOMDIR or a single file.
        get_temporary_directory: Returns the directory to extract zips into.

    Raises:
        InputError: If `path` does not exist, contains too many files, or is a zip that cannot be extracted.
    """
    if not path.exists():
        raise InputError(f"the input {path.absolute()} does not exist")
    if path.name.upper() == "DICOMDIR" and path.is_file():
        path = path.parent
    result = ScanResult()
    for file in list_files(path, get_temporary_directory, result.file_errors):
        result.volume_file_count += file.name.lower().endswith(VOLUME_SUFFIXES)
        try:
            instance = _read_instance(file)
        except InputError as error:
            result.file_errors.append(str(error))
            continue
        if instance:
            (result.images if instance.modality in IMAGE_MODALITIES else result.outlines).append(instance)
    return result


def _read_instance(file: Path) -> DicomInstance | None:
    """Return None for a file that is neither a slice of a volume nor an outline from other software."""
    if file.name.startswith("._"):  # AppleDouble metadata, which macOS adds to archives and network shares
        return None
    with translate_parse_errors(file), file.open("rb") as stream:
        prefix = stream.read(512)
        # A legacy file has no preamble, and starts with an element of group 0002 or 0008.
        if prefix[128:132] != b"DICM" and prefix[:2] not in (b"\x02\x00", b"\x08\x00"):
            if file.suffix.lower() in (".dcm", ".ima"):
                raise InputError(f"{redact_file_name(file)} is truncated or is not DICOM")
            return None
        if uid.DeflatedExplicitVRLittleEndian.encode() in prefix:
            _check_inflated_size(stream, file)
        stream.seek(0)
        tags = read_partial(stream, lambda tag, *_: int(tag) > _LAST_INDEX_TAG, force=True, specific_tags=_INDEX_TAGS)
        modality = get_raw_string(tags, "Modality").upper()
        if modality in OUTLINE_MODALITIES:
            is_relevant = get_text(tags, "Manufacturer") != OWN_MANUFACTURER
        else:
            is_relevant = modality in IMAGE_MODALITIES and _is_volume_slice(tags)
        if not stream.read(1) and (is_relevant or not modality) and not _allows_end_of_file(tags):
            raise InputError(f"{redact_file_name(file)} is truncated")
        if not is_relevant:
            return None
        frame_count = get_frame_count(tags)
        has_top_level_geometry = (
            frame_count == 1 and "ImagePositionPatient" in tags and "MOSAIC" not in get_raw_string(tags, "ImageType")
        )
        return DicomInstance(
            path=file,
            patient_id=sys.intern(get_text(tags, "PatientID")),
            modality=sys.intern(modality),
            uid=get_raw_string(tags, "SOPInstanceUID"),
            study_uid=sys.intern(get_raw_string(tags, "StudyInstanceUID")),
            series_uid=sys.intern(get_raw_string(tags, "SeriesInstanceUID")),
            frame_of_reference_uid=sys.intern(get_raw_string(tags, "FrameOfReferenceUID")),
            frame_count=frame_count,
            geometry=RawFrameGeometry.from_dataset(tags) if has_top_level_geometry else None,
        )


def _allows_end_of_file(tags: Dataset) -> bool:
    """Return whether reading the index tags may exhaust the file.

    A truncated outline is accepted here and rejected later, so that the error is attributed to its patient.
    """
    return (
        get_raw_string(tags, "Modality").upper() in OUTLINE_MODALITIES
        or tags.file_meta.get("MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage
        or tags.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    )


def _is_volume_slice(tags: Dataset) -> bool:
    """Return False for localisers, colour images and secondary captures without a position."""
    image_type = get_raw_string(tags, "ImageType").upper()
    is_capture = get_raw_string(tags, "SOPClassUID").startswith(uid.SecondaryCaptureImageStorage)
    if (is_capture and "ImagePositionPatient" not in tags) or "LOCALIZER" in image_type or "SCOUT" in image_type:
        return False
    return tags.get("SamplesPerPixel") != 3


def _check_inflated_size(stream: BinaryIO, file: Path) -> None:
    """Enforce `limits.MAX_INFLATED_BYTES` by streaming, since pydicom inflates a deflated file in memory."""
    stream.seek(0)
    read_preamble(stream, force=True)
    read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)  # skips the file meta information
    decompressor, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while not decompressor.eof and (chunk := stream.read(16_384)):
        size += len(decompressor.decompress(chunk))
        limits.require_at_most(limits.MAX_INFLATED_BYTES, size, f"bytes inflated from {redact_file_name(file)}")
