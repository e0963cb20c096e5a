"""Conversion of stored pixel values into real-world values, by the rescale or a real-world value mapping."""

import re
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.suv import compute_suv_factor, is_calibrated_unit
from reliomics.imaging.dicom.tags import (
    get_functional_group,
    get_functional_group_items,
    get_items,
    get_number,
    get_raw_string,
    get_text,
    get_value,
    merge_converted_attributes,
)
from reliomics.imaging.parse_errors import InvalidElementError
from reliomics.imaging.units import ARBITRARY, HOUNSFIELD, SUV_BODY_WEIGHT

_RESCALE_KEYWORDS = ("RescaleSlope", "RescaleIntercept")
_HOUNSFIELD_PATTERN = re.compile(r"h\.?u\.?|\[?hnsf'?u\]?|ho?unsf.*", re.IGNORECASE)
_UNSPECIFIED_UNITS = ("US", "1", "NO UNITS", "NORMALIZED", "UNSPECIFIED", "NONE", ARBITRARY.upper())
_UCUM_BY_RESCALE_TYPE = {"MGML": "mg/ml", "PCT": "%", "ED": "10*23/ml", "MS": "ms", "MILLISECONDS": "ms"}
_DIFFUSIVITY_PATTERN = re.compile(r"(?:10[\^*]?(-\d) ?\.?)?mm\^?2/s(?:ec)?", re.IGNORECASE)
_MATERIAL_IMAGE_TYPES = {"MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_VALUE_BASED", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY"}


class RescaledFrame(NamedTuple):
    """The real-world values of one frame.

    Attributes:
        values: Array of shape (rows, columns). A stored value that no mapping covers is NaN.
        unit: A UCUM expression, or "" if the header leaves it unspecified.
        rescale_tag_count: How many of a slope and an intercept are present.
        is_erased: Whether a slope of 0 has erased stored values that differ from each other.
    """

    values: np.ndarray
    unit: str
    rescale_tag_count: int = 2
    is_erased: bool = False


def rescale_frame(stored: np.ndarray, header: Dataset, frame_index: int) -> RescaledFrame:
    """Convert a frame to SUVbw if it is PET, and otherwise to the unit that its header declares.

    Raises:
        InputError: If the rescale is invalid, or a PET frame cannot be converted to SUV.
    """
    modality = get_raw_string(header, "Modality").upper()
    transformation = get_functional_group(header, frame_index, "PixelValueTransformationSequence")
    declared_unit = _get_rescale_type(transformation)
    mappings_by_unit: dict[str, list[Dataset]] = {}
    for mapping in get_functional_group_items(header, frame_index, "RealWorldValueMappingSequence"):
        mappings_by_unit.setdefault(_get_mapping_unit(mapping), []).append(mapping)
    has_rescale = any(get_raw_string(transformation, keyword) for keyword in _RESCALE_KEYWORDS)

    if modality == "PT":
        header = merge_converted_attributes(header, frame_index)
        units = get_raw_string(header, "Units")
        mapped_unit = next(filter(is_calibrated_unit, mappings_by_unit), None)
        if mapped_unit and not (is_calibrated_unit(units) and has_rescale):
            frame = _apply_mappings(stored, mappings_by_unit[mapped_unit], mapped_unit)
        else:
            frame = _apply_rescale(stored, transformation, units or declared_unit, allows_zero_slope=True)
        factor = compute_suv_factor(header, frame_index, frame.unit)
        return frame._replace(values=frame.values * factor, unit=SUV_BODY_WEIGHT)

    unit = _parse_rescale_type(declared_unit, modality)
    if modality == "CT" and _is_material_map(header, frame_index):
        unit = unit or ARBITRARY
    elif modality == "CT" and not declared_unit:
        unit = HOUNSFIELD
    if HOUNSFIELD in mappings_by_unit and unit == HOUNSFIELD and has_rescale:
        return _apply_rescale(stored, transformation, unit)
    for mapped_unit in sorted(mappings_by_unit, key=lambda mapped_unit: mapped_unit != HOUNSFIELD):
        if mapped_unit:
            return _apply_mappings(stored, mappings_by_unit[mapped_unit], mapped_unit)
    if mappings_by_unit and not has_rescale:
        return _apply_mappings(stored, mappings_by_unit[""], unit)
    return _apply_rescale(stored, transformation, unit)


def _get_rescale_type(transformation: Dataset) -> str:
    tables = get_items(transformation, "ModalityLUTSequence")
    return get_text(tables[0], "ModalityLUTType") if tables else get_text(transformation, "RescaleType")


def _parse_rescale_type(text: str, modality: str) -> str:
    """Return the UCUM expression of a RescaleType. Free text is an annotation on CT, and is ignored on MR."""
    if not text or text.upper() in _UNSPECIFIED_UNITS:
        return ""
    if modality == "CT" and _HOUNSFIELD_PATTERN.fullmatch(text):
        return HOUNSFIELD
    if match := _DIFFUSIVITY_PATTERN.fullmatch(text):
        return f"10*{match[1]}.mm2/s" if match[1] else "mm2/s"
    annotation = "{" + re.sub(r"[^\w/%^.-]+", "_", text[:32], flags=re.ASCII) + "}" if modality == "CT" else ""
    return _UCUM_BY_RESCALE_TYPE.get(text.upper().replace("/", ""), annotation)


def _get_mapping_unit(mapping: Dataset) -> str:
    codes = get_items(mapping, "MeasurementUnitsCodeSequence")
    unit = (get_text(codes[0], "CodeValue") or get_text(codes[0], "LongCodeValue")) if codes else ""
    if _HOUNSFIELD_PATTERN.fullmatch(unit):
        return HOUNSFIELD
    return "" if unit.upper() in _UNSPECIFIED_UNITS else unit.replace("\\", "/")[:64]


def _is_material_map(header: Dataset, frame_index: int) -> bool:
    frame_type = get_raw_string(get_functional_group(header, frame_index, "CTImageFrameTypeSequence"), "FrameType")
    terms = f"{get_raw_string(header, 'ImageType')}\\{frame_type}".upper().split("\\")
    return not _MATERIAL_IMAGE_TYPES.isdisjoint(map(str.strip, terms))


def _apply_rescale(
    stored: np.ndarray, transformation: Dataset, unit: str, *, allows_zero_slope: bool = False
) -> RescaledFrame:
    tag_count = sum(bool(get_raw_string(transformation, keyword)) for keyword in _RESCALE_KEYWORDS)
    if get_items(transformation, "ModalityLUTSequence"):
        return RescaledFrame(apply_modality_lut(stored, transformation).astype(np.int32), unit, tag_count)
    slope, intercept = get_number(transformation, "RescaleSlope"), get_number(transformation, "RescaleIntercept") or 0.0
    slope = 1.0 if slope is None else slope
    if not (abs(slope) < 1e20 and abs(intercept) < 1e20 and (slope or allows_zero_slope)):
        raise InputError(
            f"a slice has RescaleSlope {slope:g} and RescaleIntercept {intercept:g}, "
            "expected a non-zero slope and magnitudes below 1e20"
        )
    if slope == 1 and intercept.is_integer() and abs(intercept) < 1e9 and stored.itemsize <= 2:
        return RescaledFrame(stored.astype(np.int32) + int(intercept), unit, tag_count)
    is_erased = slope == 0 and stored.min() != stored.max()
    return RescaledFrame(stored.astype(np.float64) * slope + intercept, unit, tag_count, bool(is_erased))


def _apply_mappings(stored: np.ndarray, mappings: list[Dataset], unit: str) -> RescaledFrame:
    """Apply one unit's mappings, each to its range. A single linear one covers all values: its range can be wrong."""
    values = np.full(stored.shape, np.nan)
    for mapping in reversed(mappings):
        first, last = (_get_mapped_bound(mapping, bound, stored) for bound in ("First", "Last"))
        slope, intercept = (get_value(mapping, f"RealWorldValue{name}") for name in ("Slope", "Intercept"))
        is_mapped = (stored >= first) & (stored <= last)
        if (table := get_value(mapping, "RealWorldValueLUTData")) is not None and slope is None:
            if np.size(table) != last - first + 1:
                raise InvalidElementError("RealWorldValueLUTData", "one entry for each mapped value")
            values[is_mapped] = np.ravel(table)[stored[is_mapped].astype(int) - int(first)]
        elif isinstance(slope, float) and np.isfinite([slope, intercept or 0]).all():
            is_mapped |= len(mappings) == 1
            values[is_mapped] = stored[is_mapped].astype(np.float64) * slope + (intercept or 0)
        else:
            raise InvalidElementError("RealWorldValueSlope", "a finite number")
    return RescaledFrame(values, unit, is_erased=bool(values.min() == values.max() and stored.min() != stored.max()))


def _get_mapped_bound(mapping: Dataset, bound: str, stored: np.ndarray) -> float:
    """Return the "First" or "Last" stored value that a mapping covers, in the signedness of the pixels."""
    value = get_value(mapping, f"DoubleFloatRealWorldValue{bound}ValueMapped")
    if isinstance(value, float):
        return value
    value = get_value(mapping, f"RealWorldValue{bound}ValueMapped")
    if not isinstance(value, int):
        return -np.inf if bound == "First" else np.inf
    return (value + 2**15) % 2**16 - 2**15 if stored.dtype.kind == "i" else value % 2**16
