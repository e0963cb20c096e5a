"""The supported modalities: their DICOM codes and their display names."""

import re

MODALITY_NAMES = {"CT": "CT", "MR": "MR", "PT": "PET"}

_QUANTITATIVE_SEQUENCE_PATTERN = re.compile(
    r"(?<![a-z])(?:[de]?adc|apparent[\W_]*diffusion[\W_]*coefficient|(?:mean|axial|radial)[\W_]*diffusivity"
    r"|fractional[\W_]*anisotropy|k[\W_]*trans|kep|r?cb[fv]|pdff|fat[\W_]*fraction|qsm|ecv"
    r"|(?:[tr][12](?:[\W_]*(?:\*|star|rho))?|fa|md)(?=[\W_]*map))(?:[\W_]*map(?:s|ping)?)?(?![a-z])"
    r"|^\s*(?:fa|md|ve|r2(?:\*|star))\s*$",
    re.IGNORECASE,
)


def parse_modality(name: str) -> str:
    """Return the DICOM code for a case-insensitive modality name, such as "PT" for "pet"."""
    name = name.strip().upper()
    return {"MRI": "MR", "PET": "PT"}.get(name, name)


def is_quantitative_sequence(name: str) -> bool:
    """Return whether a sequence name or a series description denotes a parametric MR map, such as "ep2d_diff_ADC".

    The values of such a map have a physical unit, unlike those of a weighted image such as "T2" or "DWI".
    """
    return _QUANTITATIVE_SEQUENCE_PATTERN.search(name) is not None
