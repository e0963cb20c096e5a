"""The coded concepts and units of the SR. The meaning of a private code must never change."""

from functools import cache

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from reliomics.features import FeatureSettings
from reliomics.features.catalog import FAMILIES, find_feature, split_feature_name
from reliomics.features.families.base import FeatureUnit
from reliomics.features.ibsi import get_filter_code, ibsi_code
from reliomics.features.subregions import split_subregion_name
from reliomics.imaging import units
from reliomics.imaging.parse_errors import sanitise_text
from reliomics.pipeline.assessment_types import LoadedAssessment
from reliomics.predictors.endpoint import OVERALL_SURVIVAL, Endpoint
from reliomics.preprocessing.resampling import Resample
from reliomics.preprocessing.steps import Clip

PRIVATE_SCHEME = "99RELIOMICS"


def build_private_code(value: str, meaning: str) -> Code:
    """Return a code of the private scheme. `meaning` is truncated to the 64 characters that DICOM allows."""
    return Code(value, PRIVATE_SCHEME, meaning[:64])


RISK = build_private_code("RISK", "Risk score (centred log hazard)")
LONGEST_DIAMETER_3D = build_private_code("DIAMETER_3D", "Longest diameter in three dimensions")
RISK_LOW = build_private_code("RISK_LOW", "Risk score, lower 95% limit")
RISK_HIGH = build_private_code("RISK_HIGH", "Risk score, upper 95% limit")
RISK_OUTLINE_SD = build_private_code("RISK_OUTLINE_SD", "Risk score, SD from outlines")
RISK_MODEL_SD = build_private_code("RISK_MODEL_SD", "Risk score, SD from coefficients")
RISK_PERCENTILE = build_private_code("RISK_PERCENTILE", "Risk percentile in the reference cohort")
RISK_GROUP = build_private_code("RISK_GROUP", "Risk group")
RISK_GROUPS = {
    "low": build_private_code("GROUP_LOW", "Low risk"),
    "high": build_private_code("GROUP_HIGH", "High risk"),
}
CLASS_TARGET = build_private_code("CLASS_TARGET", "Predicted variable")
CLASS_NAME = build_private_code("CLASS_NAME", "Class")
PREDICTED_CLASS = build_private_code("PREDICTED_CLASS", "Predicted class")
PROBABILITY = build_private_code("PROBABILITY", "Predicted probability")
PROBABILITY_OUTLINE_SD = build_private_code("PROBABILITY_SD", "Predicted probability, SD from outlines")
PROBABILITY_P05 = build_private_code("PROBABILITY_P05", "Predicted probability, 5th percentile over outlines")
PROBABILITY_P95 = build_private_code("PROBABILITY_P95", "Predicted probability, 95th percentile over outlines")
PROBABILITY_THRESHOLD = build_private_code("THRESHOLD", "Probability threshold of the positive class")
CLASS_AGREEMENT = build_private_code("CLASS_AGREEMENT", "Fraction of outlines with the predicted class")
FILTER = build_private_code("FILTER", "Image filter")
FILTER_TYPE = build_private_code("FILTER_TYPE", "Type of image filter")
SUBREGION = build_private_code("SUBREGION", "Ring or habitat of the outline")
AGGREGATION = Code("5QB6", "IBSI", "Feature aggregation")
PERCENTAGE = build_private_code("PERCENTAGE", "Percentage of the intensity range or the volume")
ICC = build_private_code("ICC", "ICC over outlines in the profile's cohort")
LOWER_LIMIT = build_private_code("LOWER_95", "Lower 95% limit")
UPPER_LIMIT = build_private_code("UPPER_95", "Upper 95% limit")

NO_UNITS = Code("1", "UCUM", "no units")
PERCENT = Code("%", "UCUM", "percent")
GRAM = Code("g", "UCUM", "gram")
ML = Code("ml", "UCUM", "milliliter")
SUV_BODY_WEIGHT = Code(units.SUV_BODY_WEIGHT, "UCUM", "Standardized Uptake Value body weight")
MM = Code("mm", "UCUM", "millimeter")
MM2 = Code("mm2", "UCUM", "square millimeter")
MM3 = Code("mm3", "UCUM", "cubic millimeter")
PER_MM = Code("/mm", "UCUM", "per millimeter")
HOUNSFIELD = Code(units.HOUNSFIELD, "UCUM", "Hounsfield unit")
ARBITRARY = Code(units.ARBITRARY, "UCUM", "arbitrary unit")
_INTENSITY_UNITS = {code.value: code for code in (HOUNSFIELD, SUV_BODY_WEIGHT, ARBITRARY)}

PROCEDURES = {
    "CT": codes.LN.CTUnspecifiedBodyRegion,
    "MR": codes.LN.MRIUnspecifiedBodyRegion,
    "PT": codes.LN.PETUnspecifiedBodyRegion,
}
_FILTER_MEANINGS = {
    "S60F": "Mean filter",
    "L6PA": "Laplacian of Gaussian",
    "JTXT": "Laws kernels",
    "Q88H": "Gabor filter",
    "PRT7": "Simoncelli wavelet",
    "AYRS": "Riesz transform",
}
_FIXED_UNITS = {code.value: code for code in (NO_UNITS, MM, MM2, MM3, PER_MM)}
"""The units that do not depend on the image's intensity scale, by UCUM expression."""


def build_sequence_modifier(sequence: str) -> tuple[Code, Code]:
    """Return the (concept, value) pair that names the sequence on which a feature was measured."""
    return build_private_code("SEQUENCE", "Image sequence"), build_private_code(f"sequence_{sequence}", sequence)


def build_survival_code(years: int, endpoint: Endpoint) -> Code:
    """Return the concept of the predicted probability of no event by `years`. Its meaning names `endpoint`."""
    prefix = "SURVIVAL" if (endpoint.name or OVERALL_SURVIVAL).casefold() == OVERALL_SURVIVAL else "EVENT_FREE"
    label = sanitise_text(endpoint.label).replace("\\", "/")  # A backslash separates the values of an LO element.
    return build_private_code(f"{prefix}_{years}Y", f"Predicted {years}-year {label}")


def build_horizon_code(years: float) -> Code:
    """Return the concept of the predicted probability of the event by a signature's horizon."""
    return build_private_code(f"RISK_BY_{years:.4g}Y", f"Predicted risk of the event within {years:.4g} years")


def build_feature_codes(feature_name: str, settings: FeatureSettings) -> tuple[Code, list[tuple[Code, Code]]]:
    """Return the concept of a feature, and its modifiers.

    Returns:
        The IBSI code if the feature has one under `settings`, otherwise a private code; and a (concept, value) pair for
        the feature's image filter, its aggregation, its percentage and its subregion, where present.
    """
    subregion, feature_name = split_subregion_name(feature_name)
    image_type, feature_class, name = split_feature_name(feature_name)
    concept = build_private_code(f"{feature_class}_{name}", f"{feature_class} {name}")
    if code := ibsi_code(feature_name, settings):
        concept = _load_ibsi_concepts().get(code, Code(code, "IBSI", concept.meaning))
    modifiers = [] if image_type == "original" else [(FILTER, build_private_code(image_type, image_type))]
    if image_type != "original" and (filter_code := get_filter_code(image_type, settings)):
        modifiers.append((FILTER_TYPE, Code(filter_code, "IBSI", _FILTER_MEANINGS[filter_code])))
    if feature := find_feature(feature_name):
        if aggregation := FAMILIES[feature_class].aggregation:
            modifiers.append((AGGREGATION, Code(aggregation.ibsi_code, "IBSI", aggregation.description)))
        if percentage := feature.percentage:
            modifiers.append((PERCENTAGE, build_private_code(f"percent_{percentage}", f"{percentage}%")))
    return concept, modifiers + (
        [(SUBREGION, build_private_code(f"region_{subregion}", subregion))] if subregion else []
    )


def get_intensity_units(assessment: LoadedAssessment) -> dict[str, Code]:
    """Return `get_intensity_unit` for each image of the lesion, by `Assessment.sequence`."""
    return {part.sequence: get_intensity_unit(part) for part in (assessment, *assessment.companions)}


def get_intensity_unit(assessment: LoadedAssessment) -> Code:
    """Return the unit of the measured intensities: that of the image, if the profile preserves its scale."""
    unit, settings = assessment.lesion.intensity_unit, assessment.settings
    is_preserved = (
        all(isinstance(step, Clip | Resample) for step in settings.preprocessing)
        and not FeatureSettings.load(settings.get_feature_params(assessment.lesion.is_quantitative)).setting.normalize
    )
    return get_unit_code(unit if is_preserved else "")


def get_unit_code(unit: str) -> Code:
    """Return the code of a `Lesion.intensity_unit`. An empty one is arbitrary."""
    if not unit:
        return ARBITRARY
    return _INTENSITY_UNITS.get(unit) or Code(unit, "UCUM", units.format_unit(unit))


def get_feature_unit(feature_name: str, intensity_unit: Code) -> Code:
    """Return the UCUM unit of a feature, given the result of `get_intensity_unit`."""
    _, base_name = split_subregion_name(feature_name)
    feature = find_feature(base_name)
    unit = feature.unit if feature else FeatureUnit.NONE
    if unit in _FIXED_UNITS:
        return _FIXED_UNITS[unit]
    image_type, _, _ = split_feature_name(base_name)
    return intensity_unit if image_type == "original" and unit is FeatureUnit.INTENSITY else ARBITRARY


@cache
def _load_ibsi_concepts() -> dict[str, Code]:
    """Return the IBSI features for which DICOM defines a code meaning, by code value."""
    return {code.value: code for code in codes.IBSI.concepts.values()}
