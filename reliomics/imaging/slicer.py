"""The segments of a 3D Slicer segmentation (.seg.nrrd), as its header describes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reliomics.core.errors import InputError
from reliomics.imaging.roi_names import normalise_name


@dataclass(frozen=True)
class SlicerSegment:
    """One segment.

    Attributes:
        name: The name that Slicer displays. Several segments may share it.
        identifier: The segment ID, which is unique.
        layer: The index of the component that holds the segment.
        label: The segment's value in that layer. None for Slicer 4.10 and older, where it is any positive value.
    """

    name: str
    identifier: str
    layer: int
    label: int | None


def parse_segments(metadata: Mapping[str, str], layer_count: int, file_name: str) -> list[SlicerSegment]:
    """Return the segments that a header describes, in order. A plain label map has none.

    Raises:
        InputError: If a segment's Layer or LabelValue is not an integer, or the file lacks its layer.
    """
    matches = filter(None, (re.fullmatch(r"Segment(\d+)_(?:Name|ID)", key) for key in metadata))
    segments = []
    for index in sorted({int(match[1]) for match in matches}):
        name, identifier, layer, label = (
            metadata.get(f"Segment{index}_{field}", "").strip() for field in ("Name", "ID", "Layer", "LabelValue")
        )
        # Before Slicer 4.11 introduced both fields, each segment had its own layer.
        layer = layer or ("0" if label and layer_count == 1 else str(index))
        if not layer.isdecimal() or int(layer) >= layer_count or not (label or "1").isdecimal():
            raise InputError(
                f"{file_name} has no valid Segment{index}_Layer and Segment{index}_LabelValue: expected integers, "
                f"with a layer below {layer_count}"
            )
        segments.append(SlicerSegment(name or identifier, identifier, int(layer), int(label) if label else None))
    return segments


def find_segments(segments: Sequence[SlicerSegment], text: str) -> list[SlicerSegment]:
    """Return the segments with the name `text`, or else with that ID, or else with that name in another spelling."""
    return (
        [segment for segment in segments if segment.name == text]
        or [segment for segment in segments if segment.identifier == text]
        or [segment for segment in segments if normalise_name(segment.name) == normalise_name(text)]
    )
