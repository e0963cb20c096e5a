"""From a segmenter's label map to separate lesions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from reliomics.core.errors import InputError
from reliomics.imaging.geometry import RoiMask
from reliomics.imaging.roi_names import format_names, is_tumour_name, normalise_name

MIN_LESION_VOXELS = 8


class SegmentedLesion(NamedTuple):
    """One connected component, and the name of its label."""

    name: str
    mask: RoiMask


def select_labels(label_names: Mapping[int, str], requested_names: Sequence[str]) -> dict[int, str]:
    """Select the labels in `requested_names`; if it is empty, the tumours; if there are none, the only label.

    Raises:
        InputError: If that selects no label.
    """
    if keys := set(map(normalise_name, requested_names)):
        selected = {label: name for label, name in label_names.items() if normalise_name(name) in keys}
    else:
        selected = {label: name for label, name in label_names.items() if is_tumour_name(name) or len(label_names) == 1}
    if not selected:
        raise InputError(f"choose the segmenter's label with --roi among {format_names(label_names.values())}")
    return selected


def split_lesions(labels: np.ndarray, label_names: Mapping[int, str], min_voxel_count: float) -> list[SegmentedLesion]:
    """Return the 26-connected components of each label in `label_names`, largest first, without the smallest.

    Args:
        labels: A (z, y, x) label map.
        label_names: The names of the labels to split.
        min_voxel_count: Components with fewer voxels than this, or than `MIN_LESION_VOXELS`, are dropped.
    """
    lesions = []
    for label, name in label_names.items():
        components, _ = ndimage.label(labels == label, np.ones((3, 3, 3)))
        for number, box in enumerate(ndimage.find_objects(components), 1):
            if (voxels := components[box] == number).sum() >= max(min_voxel_count, MIN_LESION_VOXELS):
                start = np.array([axis.start for axis in reversed(box)])
                lesions.append(SegmentedLesion(name, RoiMask.from_array(voxels, start)))
    return sorted(lesions, key=lambda lesion: -lesion.mask.voxels.sum())
