"""Reading of DICOM files, and typed access to their elements.

The accessors raise `InvalidElementError` for a malformed element. Call them inside `translate_parse_errors`, which adds
the file's name.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.parse_errors import InvalidElementError, redact_file_name, sanitise_text, translate_parse_errors

_UNDEFINED_LENGTH = 0xFFFFFFFF
_CONVERTED_GROUPS = ("UnassignedSharedConvertedAttributesSequence", "UnassignedPerFrameConvertedAttributesSequence")


def read_dataset(path: Path, *, pixels: bool) -> Dataset:
    """Read a DICOM file, with or without a preamble.

    Args:
        path: The file.
        pixels: Whether to read the pixel data too.

    Returns:
        The dataset. Its `file_meta` always has a TransferSyntaxUID.

    Raises:
        InputError: If the file is unreadable, truncated, corrupt or larger than `limits.MAX_FILE_BYTES`.
    """
    with translate_parse_errors(path):
        limits.require_at_most(limits.MAX_FILE_BYTES, path.stat().st_size, f"bytes in {redact_file_name(path)}")
        dataset = pydicom.dcmread(path, stop_before_pixels=not pixels, force=True)
        # pydicom silently returns a partial value for an element that the end of the file truncates.
        raw_elements = (element for element in dataset.values() if isinstance(element, RawDataElement))
        if any(element.length not in (_UNDEFINED_LENGTH, len(element.value or b"")) for element in raw_elements):
            raise InputError(f"{redact_file_name(path)} is truncated")
        if "TransferSyntaxUID" not in dataset.file_meta:
            is_implicit, is_little_endian = dataset.original_encoding
            explicit_syntax = ExplicitVRLittleEndian if is_little_endian else ExplicitVRBigEndian
            dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else explicit_syntax
        return dataset


def get_raw_string(dataset: Dataset, keyword: str | int) -> str:
    """Return a UID, code string or number as encoded, with backslashes between values, or "" if it is absent.

    This bypasses pydicom's value conversion, which takes longer than reading the file. `keyword` may also be a tag.
    """
    element = dataset.get_item(_get_tag(keyword), keep_deferred=True)
    value = None if element is None else element.value
    return value.decode("latin-1").strip("\0 ") if isinstance(value, bytes) else _join_values(value)


def get_value(dataset: Dataset, keyword: str) -> Any:
    """Return the value as pydicom converts it, or None if it is absent."""
    try:
        return dataset.get(keyword)
    except Exception:
        raise InvalidElementError(keyword, f"a value of VR {dictionary_VR(keyword)}") from None


def get_text(dataset: Dataset, keyword: str) -> str:
    """Return free text, decoded with the SpecificCharacterSet and sanitised, or "" if it is absent."""
    return sanitise_text(_join_values(get_value(dataset, keyword)))


def get_integer(dataset: Dataset, keyword: str) -> int:
    """Return the value of a required element with a binary or string VR."""
    try:
        return int(get_value(dataset, keyword))
    except (TypeError, ValueError, OverflowError):
        raise InvalidElementError(keyword, "one integer") from None


def get_numbers(dataset: Dataset, keyword: str | int) -> list[float]:
    """Return the values of a DS or IS element, or an empty list if it is absent."""
    return parse_numbers(get_raw_string(dataset, keyword), str(keyword))


def get_number(dataset: Dataset, keyword: str) -> float | None:
    """Return the value of a DS, IS or FD element, or None if it is absent. A repeated value counts as one."""
    encoded = get_text(dataset, keyword) if _has_binary_floats(keyword) else get_raw_string(dataset, keyword)
    values = parse_numbers(encoded, keyword)
    if len(set(values)) > 1:
        raise InvalidElementError(keyword, "one number")
    return values[0] if values else None


def parse_numbers(encoded: str, keyword: str) -> list[float]:
    """Parse the backslash-separated numbers of the element `keyword`. Some locales write them with a decimal comma."""
    try:
        return list(map(float, encoded.replace(",", ".").split("\\"))) if encoded else []
    except ValueError:
        raise InvalidElementError(keyword, "decimal numbers") from None


def get_items(dataset: Dataset, *sequence_keywords: str) -> list[Dataset]:
    """Return all items at the end of a path of nested sequences. An absent sequence contributes none."""
    items = [dataset]
    for keyword in sequence_keywords:
        items = [item for parent in items for item in _get_sequence(parent, keyword)]
    return items


def get_items_at(dataset: Dataset, sequence_keyword: str, index: int) -> list[Dataset]:
    """Return a list of the item at `index`, or an empty list if the sequence is absent or empty."""
    return [sequence[index]] if (sequence := _get_sequence(dataset, sequence_keyword)) else []


def get_functional_group_items(dataset: Dataset, frame_index: int, sequence_keyword: str) -> Sequence[Dataset]:
    """Return the items of a frame's per-frame functional group, else the shared one, else the top-level sequence."""
    per_frame_items = get_items_at(dataset, "PerFrameFunctionalGroupsSequence", frame_index)
    for parent in (*per_frame_items, *get_items(dataset, "SharedFunctionalGroupsSequence"), dataset):
        if items := _get_sequence(parent, sequence_keyword):
            return items
    return ()


def get_functional_group(dataset: Dataset, frame_index: int, sequence_keyword: str) -> Dataset:
    """Return the first item of `get_functional_group_items`, or else `dataset` itself."""
    items = get_functional_group_items(dataset, frame_index, sequence_keyword)
    return items[0] if items else dataset


def merge_converted_attributes(header: Dataset, frame_index: int) -> Dataset:
    """Return `header` with the classic attributes that a legacy converted enhanced image keeps in functional groups."""
    groups = [
        group for keyword in _CONVERTED_GROUPS for group in get_functional_group_items(header, frame_index, keyword)
    ]
    if not groups:
        return header
    merged = header[:]
    for group in groups:
        merged.update(group)
    return merged


def set_tags(dataset: Dataset, values: Mapping[str, Any]) -> None:
    """Set elements by keyword. A value of None creates an empty element."""
    for keyword, value in values.items():
        setattr(dataset, keyword, value)


@cache
def _get_tag(keyword: str | int) -> BaseTag:
    return Tag(keyword)


@cache
def _has_binary_floats(keyword: str) -> bool:
    return dictionary_VR(keyword) == "FD"


def _get_sequence(dataset: Dataset, keyword: str) -> Sequence[Dataset]:
    if _get_tag(keyword) not in dataset.keys():  # noqa: SIM118  (a dict lookup, unlike `Dataset.__contains__`)
        return ()
    sequence = get_value(dataset, keyword) or ()
    if sequence and not isinstance(sequence, pydicom.Sequence):
        raise InvalidElementError(keyword, "a sequence")
    return sequence


def _join_values(value: Any) -> str:
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value)
