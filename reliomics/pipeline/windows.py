"""Display windows: the presets for an image, and the one that suits a lesion's anatomy."""

import re
from itertools import product
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import compute_bounding_box
from reliomics.imaging.units import HOUNSFIELD, SUV_BODY_WEIGHT
from reliomics.pipeline.lung_contact import measure_lung_contact


class DisplayWindow(NamedTuple):
    """The intensities that are shown as black (`low`) and as white (`high`)."""

    name: str
    low: float
    high: float


SOFT_TISSUE = DisplayWindow("Soft tissue", -160, 240)
LUNG = DisplayWindow("Lung", -1200, 300)
LIVER = DisplayWindow("Liver", -15, 135)
BRAIN = DisplayWindow("Brain", 0, 80)
BONE = DisplayWindow("Bone", -500, 1300)
_CT_WINDOWS = (SOFT_TISSUE, LUNG, LIVER, BRAIN, BONE)
_WINDOWS_BY_BODY_PART = {r"\blungs?\b": LUNG, r"\bliver\b": LIVER, r"\bbrain\b": BRAIN, r"\bbone\b|spine\b": BONE}
_SURROUNDINGS_MM = 10.0
_MIN_BONE_HU = 250


def list_display_windows(lesion: Lesion, anatomy: str | None = None) -> list[DisplayWindow]:
    """Return the window presets for the image of `lesion`. The first is the one that suits the lesion.

    Args:
        lesion: The unprocessed lesion.
        anatomy: The anatomy of the lesion's profile, which counts where its name and tags give none.
    """
    box = compute_bounding_box(lesion.mask, _SURROUNDINGS_MM)
    voxels = sitk.GetArrayViewFromImage(lesion.image)[box]
    mask = sitk.GetArrayViewFromImage(lesion.mask)[box] != 0
    if lesion.modality == "CT" and lesion.intensity_unit in ("", HOUNSFIELD):
        return list(dict.fromkeys([_select_ct_window(lesion, anatomy, voxels[mask]), *_CT_WINDOWS]))
    if lesion.intensity_unit == SUV_BODY_WEIGHT:
        suv_windows = [DisplayWindow(f"SUV 0 to {high}", 0, high) for high in (5, 10, 20)]
        return [_build_window("Up to SUVmax", 0, voxels[mask].max()), *suv_windows]
    return [
        _build_window("Surroundings", min(0, voxels.min()), np.percentile(voxels, 99.8)),
        _build_window("Lesion", *np.percentile(voxels[mask], [1, 99])),
    ]


def _build_window(name: str, low: float, high: float) -> DisplayWindow:
    return DisplayWindow(name, float(low), float(high if high > low else low + 1))


def _select_ct_window(lesion: Lesion, anatomy: str | None, lesion_hu: np.ndarray) -> DisplayWindow:
    for body_part, (pattern, window) in product((lesion.body_part, anatomy or ""), _WINDOWS_BY_BODY_PART.items()):
        if re.search(pattern, body_part.lower()):
            return window
    if measure_lung_contact(lesion).is_in_lung:
        return LUNG
    return BONE if np.median(lesion_hu) >= _MIN_BONE_HU else SOFT_TISSUE
