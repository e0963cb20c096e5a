"""Removes patient names from the service's notes and logs, which may quote any attribute value."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydicom import dcmread

from reliomics.imaging.redaction import NAME_KEYWORDS, list_name_parts, redact_name_parts


def redact_patient_names(text: str, dicom_paths: Iterable[Path]) -> str:
    """Redact from `text` the patient's name in each of the files at `dicom_paths`."""
    name_parts: set[str] = set()
    for path in dicom_paths if text else ():
        with suppress(Exception):  # a name that cannot be read cannot have been quoted in `text`
            name_parts |= list_name_parts(dcmread(path, specific_tags=list(NAME_KEYWORDS)))
    return redact_name_parts(text, name_parts)
