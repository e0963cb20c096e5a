"""Checks a lesion's anatomical site against its tags and its image."""

import re

from reliomics.imaging.lesion import Lesion
from reliomics.pipeline.lung_contact import measure_lung_contact

_CHEST = {"lung", "breast", "oesophagus", "mediastinum", "liver"}
_ABDOMEN = {"liver", "kidney", "pancreas", "adrenal", "stomach"}
_ORGANS_BY_BODY_PART = {
    r"chest(?! ?wall)\w*|\w*thora\w*|\w+chest": _CHEST,
    r"abd|abdom\w*": _ABDOMEN,
    r"pelvi\w*": {"prostate", "rectum", "bladder"},
    r"head\w*|skull": {"brain"},
    r"neck|thyroid": {"thyroid"},
    r"lungs?|bronch\w*": {"lung"},
    r"o?esophagus": {"oesophagus"},
    r"chest ?wall|pleura|lymph node|bone|[ctl]?spine|extremity|thigh|leg|arm|knee|hip|shoulder": set(),
    **{organ: {organ} for organ in (_CHEST | _ABDOMEN | {"brain", "prostate", "rectum", "bladder"}) - {"lung"}},
}
"""Maps a pattern for a body part tag to the organs that it may contain."""


def find_anatomy_mismatch(anatomy: str, lesion: Lesion) -> str | None:
    """Return the reason why `lesion` does not appear to lie in `anatomy`, or None.

    Tags can only exclude an anatomy. For "lung" the image is checked too, since a chest scan shows other organs.
    """
    tagged_organs = [
        organs
        for pattern, organs in _ORGANS_BY_BODY_PART.items()
        if re.search(rf"\b({pattern})\b", lesion.body_part.lower())
    ]
    is_known_anatomy = any(anatomy in organs for organs in _ORGANS_BY_BODY_PART.values())
    if is_known_anatomy and tagged_organs and not any(anatomy in organs for organs in tagged_organs):
        return f"its name or tags place it elsewhere ({lesion.body_part})"
    if anatomy == "lung" and lesion.modality == "CT" and not measure_lung_contact(lesion).is_in_lung:
        return "the image does not show that it lies in the lung"
    return None
