"""What the headers say about the origin of an image's values: parametric mapping and lossy compression."""

import re

from pydicom import Dataset, uid

from reliomics.imaging.dicom.tags import get_functional_group, get_raw_string, get_text
from reliomics.imaging.modality import is_quantitative_sequence

_MAP_TYPE_PATTERN = re.compile(
    r"[ED]?ADC([ _].*)?|FA|DIFFUSION_ANISO|FAT[ _]?FRAC(TION)?|R?CB[VF]|MTT|[TR][12][ _]?(STAR|RHO)?[ _]?MAP"
)
_WEIGHTED_TYPE_PATTERN = re.compile(r"M|M_[A-Z]+|TRACEW|CALC_BVALUE|ISODWI|ISOTROPIC|DIFFUSION_ISO")
_ALWAYS_LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_OPTIONALLY_LOSSY_SYNTAXES = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.JPEG2000MC, uid.HTJ2K)


def is_parametric_map(header: Dataset, frame_index: int, unit: str) -> bool:
    """Return whether a frame is a quantitative MR map, such as ADC.

    The evidence is a physical `unit`, the SOP class, or the image type. SeriesDescription counts only if the image type
    does not denote a weighted image, because the source images of a map are often named after the map.
    """
    if get_raw_string(header, "Modality").upper() != "MR":
        return False
    frame_type = get_raw_string(get_functional_group(header, frame_index, "MRImageFrameTypeSequence"), "FrameType")
    terms = [term.strip() for term in (frame_type or get_raw_string(header, "ImageType")).upper().split("\\")]
    if unit or get_raw_string(header, "SOPClassUID") == uid.ParametricMapStorage:
        return True
    if any(map(_MAP_TYPE_PATTERN.fullmatch, terms)):
        return True
    is_weighted = any(map(_WEIGHTED_TYPE_PATTERN.fullmatch, terms))
    return not is_weighted and is_quantitative_sequence(get_text(header, "SeriesDescription"))


def is_lossy_compressed(header: Dataset) -> bool:
    """Return whether an instance is, or once was, compressed with loss."""
    flag, syntax = get_raw_string(header, "LossyImageCompression"), header.file_meta.TransferSyntaxUID
    return flag == "01" or syntax in _ALWAYS_LOSSY_SYNTAXES or (syntax in _OPTIONALLY_LOSSY_SYNTAXES and flag != "00")
