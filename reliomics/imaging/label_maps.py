"""Selection of labels and 3D Slicer segments from NIfTI, NRRD and MetaImage masks."""

import re

import numpy as np

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.geometry import RoiMask
from reliomics.imaging.parse_errors import sanitise_text
from reliomics.imaging.roi_names import format_names, normalise_name
from reliomics.imaging.slicer import SlicerSegment, find_segments, parse_segments
from reliomics.imaging.volume_files import VolumeFile

_LAYER_PATTERN = re.compile(r"([\d\s.+,;&|]*|all)@(\d{1,9})(?:\.0)?", re.IGNORECASE)
_LABEL_TOLERANCE = 0.01
_MAX_RESCALED_LABEL = 16


def read_mask(file: VolumeFile, roi: str | None) -> tuple[RoiMask, str]:
    """Read one ROI from a mask file.

    Args:
        file: A NIfTI, NRRD or MetaImage file.
        roi: Label numbers such as "1+4", "all", or names or IDs of 3D Slicer segments joined by "+". A suffix such as
            "@1" restricts label numbers to that 0-based layer. `roi` is optional for a file with one label, where any
            other name is used as the ROI's name.

    Returns:
        The selected voxels, indexed in the file's grid, and the ROI's name.

    Raises:
        InputError: If the file is not a label map, or `roi` is ambiguous or selects no voxels.
    """
    voxels, first_slice = file.read_nonzero_slices()
    layer_count, roi = voxels.shape[3], (roi or "").strip()
    segments = parse_segments(file.metadata, layer_count, file.name)
    layer = 0 if layer_count == 1 else None
    if layer_match := _LAYER_PATTERN.fullmatch(roi):
        # As in pyradiomics, a file with one layer ignores the suffix.
        roi, layer = layer_match[1].strip(), int(layer_match[2]) if layer is None else layer
        if layer >= layer_count:
            raise InputError(f"{file.name} has no layer {layer}: its layers are 0 to {layer_count - 1}")
        segments = [segment for segment in segments if segment.layer == layer]
    if selected_segments := _select_segments(segments, roi, file.name, is_label=bool(layer_match)):
        selected = np.any([_get_segment_voxels(voxels, segment) for segment in selected_segments], axis=0)
        roi = "+".join(segment.name for segment in selected_segments)
    elif layer is not None:
        selected, roi = _select_labels(_convert_to_labels(voxels[..., layer], file.name), roi, file.name)
    elif normalise_name(roi) == "all":
        selected = voxels.any(axis=3)
    else:
        raise InputError(f"{file.name} contains {layer_count} layers: set roi to LABEL@LAYER, such as 1@0, or all")
    mask = RoiMask.from_array(selected, (0, 0, first_slice))
    if mask.is_empty:
        raise InputError(f"the mask {file.name} is empty")
    return mask, sanitise_text(roi)


def _select_segments(segments: list[SlicerSegment], roi: str, file_name: str, is_label: bool) -> list[SlicerSegment]:
    """Return the segments that `roi` denotes. The result is empty if the voxel values must decide."""
    if not segments or (not roi and len(segments) == 1):
        return segments
    if normalise_name(roi) == "all" and not find_segments(segments, roi):
        return []
    labels = _parse_labels(roi)
    by_label = [[segment for segment in segments if (segment.label or 1) == label] for label in labels or ()]
    by_label = list(filter(None, by_label))
    by_name = [find_segments(segments, roi)]
    if not by_name[0]:
        by_name = [find_segments(segments, part.strip()) for part in roi.split("+")]
    if is_label or not roi or not all(by_name):
        by_name = []
    if labels and not by_label and not by_name and {segment.layer for segment in segments} == {segments[0].layer}:
        return []
    candidates = by_name or by_label
    if candidates and all(len(matches) == 1 for matches in candidates) and by_label in ([], candidates):
        return [matches[0] for matches in candidates]
    names = [segment.name for segment in segments]
    choices = [
        segment.identifier if names.count(segment.name) > 1 or segment.name.isdecimal() else segment.name
        for segment in segments
    ]
    problem = f"has several segments that fit {roi!r}" if candidates else "contains several segments or layers"
    raise InputError(f"{file_name} {problem}: set roi to one of {format_names(choices)}")


def _get_segment_voxels(voxels: np.ndarray, segment: SlicerSegment) -> np.ndarray:
    values = voxels[..., segment.layer]
    if segment.label is None:
        return values > 0
    return (np.rint(values) if values.dtype.kind == "f" else values) == segment.label


def _convert_to_labels(values: np.ndarray, file_name: str) -> np.ndarray:
    """Undo the rescaling of a label map. A probability map is thresholded at 0.5, like a fractional SEG."""
    values = np.nan_to_num(values, posinf=0, neginf=0) if values.dtype.kind == "f" else values
    low, high = float(values.min()), float(values.max())
    if low <= -0.5 and low < high and ((values == low) | (values == high)).all():
        return (values == (low if high == 0 else high)).view(np.uint8)  # such as an image's scl_inter of -1024
    if values.dtype.kind != "f" or high <= 0:
        return values
    levels = np.unique(values[np.abs(values) > 1e-3 * min(high, 1)]).astype(float)
    # Labels are rescaled by dividing them by 255 or by the largest label.
    for scale in (1, 255, *(range(2, _MAX_RESCALED_LABEL + 1) if abs(high - 1) < 1e-3 else ())):
        scaled_levels = levels * scale
        is_integer = np.abs(scaled_levels - np.rint(scaled_levels)).max() <= _LABEL_TOLERANCE
        if is_integer and np.rint(high * scale) >= 1 and (scale == 1 or high * scale < _MAX_RESCALED_LABEL + 1):
            return np.rint(values * scale)
    if levels[-1] - levels[0] <= 1e-3 * high and low <= 1e-3 * high:
        return (values > high / 2).view(np.uint8)
    if low >= -1e-3 and high <= 1 + 1e-3:
        return (values >= 0.5).view(np.uint8)
    raise InputError(f"{file_name} is not a mask: it contains non-integer values from {low:g} to {high:g}")


def _parse_labels(roi: str) -> list[int] | None:
    """Parse label numbers with any common separator, or return None.

    A spreadsheet may have turned 1 into "1.0" or "1,0". The background, 0, is never selected.
    """
    parts = [part.removesuffix(".0") for part in re.split(r"[+,;&|\s]+", roi) if part]
    if not parts or not all(re.fullmatch(r"\d{1,9}", part) for part in parts):
        return None
    return [label for label in map(int, parts) if label != 0]


def _select_labels(label_map: np.ndarray, roi: str, file_name: str) -> tuple[np.ndarray, str]:
    """Return the boolean mask that `roi` selects, and its name."""
    foreground = label_map != 0
    labels = [int(label) for label in np.unique(label_map[foreground])]
    if not labels:
        raise InputError(f"the mask {file_name} is empty")
    if labels[0] < 0 or len(labels) > limits.MAX_ROIS:
        raise InputError(
            f"{file_name} is not a mask: it contains {len(labels):,} distinct values from {labels[0]} to {labels[-1]}"
        )
    formatted_labels = ", ".join(map(str, labels[:20])) + ", ..." * (len(labels) > 20)
    if (requested_labels := _parse_labels(roi)) is not None:
        # A union may include a label that this patient lacks, as with a non-enhancing glioma.
        if not set(requested_labels) & set(labels):
            raise InputError(f"the mask {file_name} has no label {roi}; its labels are {formatted_labels}")
        return np.isin(label_map, requested_labels), "+".join(map(str, requested_labels))
    if len(labels) > 1 and normalise_name(roi) != "all":
        raise InputError(
            f"the mask {file_name} has the labels {formatted_labels}: set roi to one of them, "
            f"a union such as {labels[0]}+{labels[1]}, or all"
        )
    return foreground, roi or str(labels[0])
