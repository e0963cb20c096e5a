"""The default selection rule of a sequence, derived from its name."""

import re
from collections.abc import Collection

from reliomics.profiles.selection_rules import SelectionRule

_T1, _T2 = r"(?<![a-z0-9])s?t1(?!\d)|mp.?rage", r"(?<![a-z0-9])s?t2(?!\d)"
_CONTRAST = r"(?<![a-z])(ce|gd|gad\w*|km|post|contrast)(?![a-z])|\+ ?c(?![a-z])|t1w?.?c(?![a-z])|t1w?(ce|gd)"
_FLAIR = r"flair|dark.?fluid"
_ADC = r"adc|apparent.?diff"
_DERIVED = r"map(?![a-z])|(?<![a-z])(sub|mip)(?![a-z])"
_DESCRIPTION_PATTERNS = {
    r"adc(map)?": (_ADC, r"eadc|exponential"),
    r"dwi": (r"dwi|diff|trace", _ADC),
    r"(t2w?)?flair": (_FLAIR, _T1),
    r"t2w?i?": (_T2, rf"{_FLAIR}|stir|tirm|star|\*|{_DERIVED}"),
    r"t1w?i?": (_T1, rf"{_CONTRAST}|{_DERIVED}"),
    r"t1w?(c|ce|gd|post|\+c)|cet1w?": (rf"^(?=.*({_T1}))(?=.*({_CONTRAST}))", _DERIVED),
}
"""By pattern of a sequence's name: what its SeriesDescription must contain, and what it must not."""
_MODALITY_BY_NAME = {
    "ct": "CT",
    "pet": "PT",
    "pt": "PT",
    "suv": "PT",
    "fdg": "PT",
    "fdgpet": "PT",
    "mr": "MR",
    "mri": "MR",
}


def infer_sequence_modality(sequence: str) -> str:
    """Return the DICOM modality that a sequence's name implies, such as "MR" for "T2", or ""."""
    return _MODALITY_BY_NAME.get(_normalise_name(sequence), "MR" if _find_description_patterns(sequence) else "")


def build_selection_rule(
    sequence: str, modality: str | None, other_sequences: Collection[str], *, shares_outline: bool
) -> SelectionRule:
    """Build the rule that finds `sequence` by its modality and by the usual words of its SeriesDescription.

    Args:
        sequence: The name in the cohort table. An unknown name must itself occur in the SeriesDescription.
        modality: Its DICOM modality, if known.
        other_sequences: The model's other sequences. Those whose name contains this one's are rejected.
        shares_outline: See `SelectionRule`.
    """
    modality = modality or infer_sequence_modality(sequence)
    require, reject = {"Modality": f"^{modality}$"} if modality else {}, {}
    if patterns := _find_description_patterns(sequence):
        require["SeriesDescription"], reject["SeriesDescription"] = patterns
    elif _normalise_name(sequence) not in _MODALITY_BY_NAME:
        require["SeriesDescription"] = pattern = _build_name_pattern(sequence)
        if longer_names := [name for name in other_sequences if re.search(pattern, name, re.IGNORECASE)]:
            reject["SeriesDescription"] = "|".join(map(_build_name_pattern, longer_names))
    return SelectionRule(require=require, reject=reject, shares_outline=shares_outline)


def _normalise_name(sequence: str) -> str:
    return re.sub(r"[^a-z0-9+]", "", sequence.casefold())


def _find_description_patterns(sequence: str) -> tuple[str, str] | None:
    name = _normalise_name(sequence)
    return next((patterns for key, patterns in _DESCRIPTION_PATTERNS.items() if re.fullmatch(key, name)), None)


def _build_name_pattern(sequence: str) -> str:
    return rf"(?<![a-z0-9]){'.?'.join(map(re.escape, sequence.split('-')))}(?![a-z0-9])"
