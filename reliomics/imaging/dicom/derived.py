"""The patient, study and series attributes shared by every derived DICOM instance."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import highdicom as hd
from pydicom import Dataset, uid
from pydicom.valuerep import format_number_as_ds

from reliomics import __version__
from reliomics.imaging.dicom.sanitising import copy_valid_elements
from reliomics.imaging.dicom.scan import OWN_MANUFACTURER
from reliomics.imaging.dicom.tags import get_raw_string, set_tags
from reliomics.imaging.lesion import SourceFrame

UTF8_CHARACTER_SET = "ISO_IR 192"
PATIENT_AND_STUDY_KEYWORDS = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "ReferringPhysicianName",
    "StudyID",
    "StudyDate",
    "StudyTime",
)
_INSTANCE_UID_KEYWORDS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
_INHERITED_KEYWORDS = (
    "FrameOfReferenceUID PositionReferenceIndicator LossyImageCompressionRatio LossyImageCompressionMethod "
    "Manufacturer ManufacturerModelName DeviceSerialNumber SoftwareVersions StationName InstitutionName "
    "InstitutionAddress InstitutionalDepartmentName"
)


def build_series_arguments(series_number: int, description: str) -> dict[str, Any]:
    """Return the highdicom keyword arguments for the only instance of a new Reliomics series."""
    return {
        "series_instance_uid": hd.UID(),
        "series_number": series_number,
        "series_description": f"Reliomics {description} (research use only)",
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": OWN_MANUFACTURER,
        "manufacturer_model_name": "Reliomics",
        "software_versions": __version__,
        "device_serial_number": "1",
        "specific_character_set": UTF8_CHARACTER_SET,
    }


def format_long_string(text: str) -> str:
    """Return `text` as a valid Long String: without backslashes, and truncated to 64 bytes."""
    return text.replace("\\", "/").encode()[:64].decode(errors="ignore")


def build_evidence(header: Dataset) -> Dataset:
    """Return only the UIDs of an instance, with empty patient and study attributes.

    highdicom rejects absent or malformed values of these attributes, such as dates and PatientSex. Call
    `copy_identity_tags` on the instance built from the result to restore the original values.
    """
    evidence = Dataset()
    set_tags(evidence, dict.fromkeys(PATIENT_AND_STUDY_KEYWORDS))
    set_tags(evidence, {keyword: get_raw_string(header, keyword) for keyword in _INSTANCE_UID_KEYWORDS})
    return evidence


def copy_identity_tags(source: Dataset, target: hd.SOPClass) -> None:
    """Copy the patient and study attributes of `source` to `target`, so that a PACS stores both in one study."""
    source = copy_valid_elements(source)
    source.SOPClassUID, source.SOPInstanceUID = target.SOPClassUID, target.SOPInstanceUID  # select the modules to copy
    target.copy_patient_and_study_information(source)
    target.SpecificCharacterSet = UTF8_CHARACTER_SET
    if target.get("PatientIdentityRemoved") == "YES" and not target.get("DeidentificationMethodCodeSequence"):
        target.DeidentificationMethod = source.get("DeidentificationMethod") or "Not stated in the source images"


def preload_module_tables() -> None:
    """Make highdicom parse its 22 MB of attribute tables now, which it otherwise does for the first instance."""
    instance = hd.SOPClass(hd.UID(), hd.UID(), 1, hd.UID(), uid.SegmentationStorage, 1, "SEG")
    instance.copy_patient_and_study_information(instance)


def build_placeholder_images(header: Dataset, count: int, is_lossy: bool) -> list[Dataset]:
    """Return axial images of one pixel in the source series, whose z coordinates are their indices."""
    valid_elements = copy_valid_elements(header)
    common_tags = {
        "SOPClassUID": uid.CTImageStorage,
        "LossyImageCompression": "01" if is_lossy else "00",
        "Rows": 1,
        "Columns": 1,
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [1, 1],
        "SliceThickness": 1,
    }
    images = [build_evidence(header) for _ in range(count)]
    for index, image in enumerate(images):
        set_tags(image, common_tags | {"SOPInstanceUID": hd.UID(), "ImagePositionPatient": [0, 0, index]})
        set_tags(
            image, {name: valid_elements[name].value for name in _INHERITED_KEYWORDS.split() if name in valid_elements}
        )
        image.Modality = get_raw_string(header, "Modality").upper()
    return images


def build_image_references(sources: Iterable[SourceFrame], *, with_frames: bool = True) -> list[Dataset]:
    """Return one reference per instance. That of a multi-frame instance lists its frames among `sources`."""
    headers, frame_numbers = {}, defaultdict(set)
    for header, geometry in sources:
        instance_uid = get_raw_string(header, "SOPInstanceUID")
        headers[instance_uid] = header
        frame_numbers[instance_uid].add(geometry.index + 1)
    references = []
    for instance_uid, header in headers.items():
        reference = Dataset()
        reference.ReferencedSOPClassUID = get_raw_string(header, "SOPClassUID")
        reference.ReferencedSOPInstanceUID = instance_uid
        if with_frames and "PerFrameFunctionalGroupsSequence" in header:
            reference.ReferencedFrameNumber = sorted(frame_numbers[instance_uid])
        references.append(reference)
    return references


def format_decimals(values: Iterable[float]) -> list[str]:
    """Return decimal strings of at most 16 characters."""
    return [format_number_as_ds(round(float(value), 10) + 0.0) for value in values]
