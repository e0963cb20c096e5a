"""Conversion of PET values to the standardised uptake value by body weight (SUVbw, g/ml).

The rules are those of the IBSI-SUV manual, version 3 (https://oncoray.github.io/suv_computation).
"""

import math
import re
from contextlib import suppress

from pydicom import Dataset

from reliomics.imaging.dicom.pet_tags import (
    PHILIPS_PATTERN,
    PrivateTag,
    SuvError,
    get_required_number,
    make_suv_error,
    require_in_range,
)
from reliomics.imaging.dicom.pet_times import compute_remaining_fraction
from reliomics.imaging.dicom.tags import get_functional_group, get_items, get_raw_string, parse_numbers
from reliomics.imaging.parse_errors import sanitise_text

_PHILIPS_SUV_FACTOR = PrivateTag(PHILIPS_PATTERN, 0x7053, "Philips PET Private Group", 0x00)
_PHILIPS_ACTIVITY_FACTOR = PrivateTag(PHILIPS_PATTERN, 0x7053, "Philips PET Private Group", 0x09)

# The keys are upper-case values of Units or RescaleType, and UCUM expressions.
_BECQUERELS_PER_ML = {"BQML": 1.0, "BQ/ML": 1.0, "KBQ/ML": 1e3, "MBQ/ML": 1e6}
_SUV_TYPES = {
    "GML": "",
    "G/ML": "",
    "CM2ML": "BSA",
    "G/ML{SUVBW}": "BW",
    "{SUVBW}G/ML": "BW",
    "G/ML{SUVLBM}": "LBM",
    "G/ML{SUVLBM(JAMES128)}": "LBMJAMES128",
    "G/ML{SUVLBM(JANMA)}": "LBMJANMA",
    "G/ML{SUVIBW}": "IBW",
    "CM2/ML{SUVBSA}": "BSA",
}
_UNCORRECTED_PATTERN = re.compile(r"(?<![a-z])(nac|no[n_ -]*ac|uncorrected)(?![a-z])", re.IGNORECASE)
_MIN_DOSE_BQ_PER_KG = 1e4
"""Far below any ultra-low-dose protocol, and above a clinical dose that was entered in kBq."""


def is_calibrated_unit(unit: str) -> bool:
    """Return whether `unit`, a DICOM defined term or a UCUM expression, is an activity concentration or an SUV."""
    return unit.upper() in _BECQUERELS_PER_ML or unit.upper() in _SUV_TYPES


def compute_suv_factor(header: Dataset, frame_index: int, unit: str) -> float:
    """Return the factor that converts a PET frame's real-world values to SUVbw.

    Args:
        header: The instance.
        frame_index: The 0-based frame number.
        unit: The unit of the values: a defined term of Units, or a UCUM expression.

    Raises:
        SuvError: If the image is not attenuation corrected, `unit` is unsupported, or a required attribute is missing
            or implausible.
    """
    _require_attenuation_correction(header)
    unit = unit.upper()
    if unit in _BECQUERELS_PER_ML:
        return _BECQUERELS_PER_ML[unit] * _compute_activity_factor(header, frame_index)
    if unit in _SUV_TYPES:
        return _compute_normalisation_ratio(header, _SUV_TYPES[unit])
    if unit == "CNTS":
        return _compute_counts_factor(header, frame_index)
    raise make_suv_error(f"Units is {sanitise_text(unit[:16]) or 'missing'}, expected BQML, GML, CM2ML or Philips CNTS")


def _require_attenuation_correction(header: Dataset) -> None:
    corrections = get_raw_string(header, "CorrectedImage").upper()
    is_corrected = get_raw_string(header, "AttenuationCorrected").upper()
    if is_corrected == "NO":
        evidence = "AttenuationCorrected is NO"
    elif is_corrected == "YES" or "ATTN" in corrections:
        return
    elif corrections:
        evidence = "CorrectedImage lacks ATTN"
    elif match := _UNCORRECTED_PATTERN.search(get_raw_string(header, "SeriesDescription")):
        evidence = f"SeriesDescription contains {match[0]!r}"
    else:
        return
    raise make_suv_error(f"it has no attenuation correction ({evidence}): use the corrected series")


def _compute_counts_factor(header: Dataset, frame_index: int) -> float:
    suv_factor = _get_private_factor(header, _PHILIPS_SUV_FACTOR)
    if activity_factor := _get_private_factor(header, _PHILIPS_ACTIVITY_FACTOR):
        try:
            return activity_factor * _compute_activity_factor(header, frame_index)
        except SuvError:
            if not suv_factor:
                raise
    if not suv_factor:
        raise make_suv_error(
            "Units is CNTS, without Philips' SUV scale factor (7053,1000) or activity scale factor (7053,1009)"
        )
    return suv_factor * _compute_normalisation_ratio(header, "")


def _get_private_factor(header: Dataset, tag: PrivateTag) -> float | None:
    with suppress(ValueError):
        (factor,) = parse_numbers(tag.get_string(header), "a private scale factor")
        return factor if 0 < factor < math.inf else None
    return None


def _compute_activity_factor(header: Dataset, frame_index: int) -> float:
    """Return the SUVbw of 1 Bq/ml."""
    tracer = _find_tracer(header, frame_index)
    weight_kg = _get_weight_kg(header)
    dose = get_required_number(tracer, "RadionuclideTotalDose")
    dose_bq = dose * 1e6 if 0 < dose < 1e4 else dose
    require_in_range("RadionuclideTotalDose", dose_bq, _MIN_DOSE_BQ_PER_KG * weight_kg, 1e11, "Bq")
    frame_content = get_functional_group(header, frame_index, "FrameContentSequence")
    return 1000 * weight_kg / (dose_bq * compute_remaining_fraction(header, frame_content, tracer))


def _find_tracer(header: Dataset, frame_index: int) -> Dataset:
    """Return the radiopharmaceutical that the frame refers to, or else the first."""
    usage = get_functional_group(header, frame_index, "RadiopharmaceuticalUsageSequence")
    number = get_raw_string(usage, "RadiopharmaceuticalAgentNumber")
    tracers = get_items(header, "RadiopharmaceuticalInformationSequence") or [Dataset()]
    matches = (tracer for tracer in tracers if get_raw_string(tracer, "RadiopharmaceuticalAgentNumber") == number)
    return next(matches, tracers[0])


def _get_weight_kg(header: Dataset) -> float:
    weight = get_required_number(header, "PatientWeight")
    return require_in_range("PatientWeight", weight / 1000 if weight >= 1000 else weight, 0.3, 700, "kg")


def _compute_normalisation_ratio(header: Dataset, implied_type: str) -> float:
    """Return SUVbw divided by an SUV of the type that the unit implies or, if it implies none, of the SUVType."""
    suv_type = implied_type or get_raw_string(header, "SUVType").upper() or "BW"
    if suv_type == "BW":
        return 1.0
    if suv_type not in ("LBM", "LBMJAMES128", "LBMJANMA", "IBW") and implied_type != "BSA":
        raise make_suv_error(
            f"SUVType is {sanitise_text(suv_type[:16])}, expected BW, LBM, LBMJAMES128, LBMJANMA or IBW for Units GML"
        )
    weight_kg, height = _get_weight_kg(header), get_required_number(header, "PatientSize")
    height_cm = require_in_range("PatientSize", height * 100 if height <= 3 else height, 20, 280, "cm")
    if suv_type == "BSA":
        surface_area_cm2 = 71.84 * height_cm**0.725 * weight_kg**0.425  # Du Bois
        return 1000 * weight_kg / surface_area_cm2
    male_kg, female_kg = _compute_reference_masses_kg(suv_type, weight_kg, height_cm)
    sex = get_raw_string(header, "PatientSex").upper()
    mass_kg = {"M": male_kg, "F": female_kg, "O": (male_kg + female_kg) / 2}.get(sex)
    if mass_kg is None:
        problem = "invalid" if sex else "missing"
        raise make_suv_error(f"PatientSex is {problem}, expected M, F or O for SUVType {suv_type}")
    return weight_kg / require_in_range(f"the {suv_type} from PatientWeight and PatientSize", mass_kg, 0.1, 700, "kg")


def _compute_reference_masses_kg(suv_type: str, weight_kg: float, height_cm: float) -> tuple[float, float]:
    """Return the lean or ideal body mass of a man and of a woman, by the formulas of DICOM PS3.16 CID 85."""
    if suv_type == "IBW":
        return 48.0 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)
    if suv_type == "LBMJANMA":
        body_mass_index = weight_kg / (height_cm / 100) ** 2
        return 9270 * weight_kg / (6680 + 216 * body_mass_index), 9270 * weight_kg / (8780 + 244 * body_mass_index)
    squared_ratio = (weight_kg / height_cm) ** 2
    male_coefficient = 120 if suv_type == "LBM" else 128
    return 1.10 * weight_kg - male_coefficient * squared_ratio, 1.07 * weight_kg - 148 * squared_ratio
