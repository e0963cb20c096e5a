"""The acquisition parameters of a lesion's image, as a paper reports them."""

from contextlib import suppress

from pydicom import Dataset

from reliomics.imaging.dicom.tags import get_functional_group, get_text, merge_converted_attributes
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.parse_errors import InvalidElementError

ACQUISITION_LABELS = {
    "pixel_spacing_mm": "In-plane pixel spacing (mm)",
    "slice_spacing_mm": "Slice spacing (mm)",
    "Manufacturer": "Manufacturer",
    "ManufacturerModelName": "Scanner model",
    "KVP": "Tube voltage (kV)",
    "XRayTubeCurrent": "Tube current (mA)",
    "Exposure": "Exposure (mAs)",
    "ConvolutionKernel": "Reconstruction kernel",
    "ContrastBolusAgent": "Contrast agent",
    "MagneticFieldStrength": "Field strength (T)",
    "ScanningSequence": "Scanning sequence",
    "RepetitionTime": "Repetition time (ms)",
    "EchoTime": "Echo time (ms)",
    "InversionTime": "Inversion time (ms)",
    "FlipAngle": "Flip angle (degrees)",
    "ReconstructionMethod": "Reconstruction method",
    "CorrectedImage": "PET corrections",
}
"""The display name of each parameter. A key that starts in upper case is a DICOM keyword."""

_ENHANCED_SOURCES = {
    "KVP": ("CTXRayDetailsSequence", "KVP"),
    "XRayTubeCurrent": ("CTExposureSequence", "XRayTubeCurrentInmA"),
    "Exposure": ("CTExposureSequence", "ExposureInmAs"),
    "ConvolutionKernel": ("CTReconstructionSequence", "ConvolutionKernel"),
    "ContrastBolusAgent": ("ContrastBolusAgentSequence", "CodeMeaning"),
    "RepetitionTime": ("MRTimingAndRelatedParametersSequence", "RepetitionTime"),
    "EchoTime": ("MREchoSequence", "EffectiveEchoTime"),
    "InversionTime": ("MRModifierSequence", "InversionTimes"),
    "FlipAngle": ("MRTimingAndRelatedParametersSequence", "FlipAngle"),
    "ReconstructionMethod": ("PETReconstructionSequence", "ReconstructionAlgorithm"),
}
"""By the keyword in a classic image, the sequence and the keyword that hold the parameter in an enhanced image."""
_SCANNING_SEQUENCE_CODES = {"SPIN": "SE", "GRADIENT": "GR", "BOTH": "SE\\GR"}
_CORRECTION_CODES = {
    "DecayCorrected": "DECY",
    "AttenuationCorrected": "ATTN",
    "ScatterCorrected": "SCAT",
    "DeadTimeCorrected": "DTIM",
    "GantryMotionCorrected": "MOTN",
    "PatientMotionCorrected": "PMOT",
    "CountLossNormalizationCorrected": "CLN",
    "RandomsCorrected": "RAN",
    "NonUniformRadialSamplingCorrected": "RADL",
    "SensitivityCalibrated": "DCAL",
    "DetectorNormalizationCorrection": "NORM",
}
"""The value of CorrectedImage for each flag of an Enhanced PET image."""


def read_acquisition(lesion: Lesion) -> dict[str, str]:
    """Return the voxel size and, for DICOM, the `ACQUISITION_LABELS` of the middle frame that was loaded."""
    column_spacing_mm, _, slice_spacing_mm = lesion.image.GetSpacing()
    parameters = {"pixel_spacing_mm": f"{column_spacing_mm:.4g}", "slice_spacing_mm": f"{slice_spacing_mm:.4g}"}
    if lesion.dicom:
        header, frame = lesion.dicom.frames[len(lesion.dicom.frames) // 2]
        for keyword in (key for key in ACQUISITION_LABELS if key[0].isupper()):
            with suppress(InvalidElementError):  # A malformed descriptive element must not fail the lesion.
                parameters[keyword] = _read_parameter(header, frame.index, keyword)
    return {key: value for key, value in parameters.items() if value}


def _read_parameter(header: Dataset, frame_index: int, keyword: str) -> str:
    """Read a parameter from a classic or an enhanced image, in the terms of a classic one."""
    if keyword in _ENHANCED_SOURCES:
        group, enhanced_keyword = _ENHANCED_SOURCES[keyword]
        if value := get_text(get_functional_group(header, frame_index, group), enhanced_keyword):
            return value
    if value := get_text(merge_converted_attributes(header, frame_index), keyword):
        return value
    if keyword == "ScanningSequence":
        return _SCANNING_SEQUENCE_CODES.get(get_text(header, "EchoPulseSequence"), "")
    if keyword == "CorrectedImage":
        return "\\".join(code for flag, code in _CORRECTION_CODES.items() if get_text(header, flag) == "YES")
    return ""
