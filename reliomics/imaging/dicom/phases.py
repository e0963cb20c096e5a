"""Selection among the frames at one slice position, which may be phases, echoes or duplicates."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.frames import Frame
from reliomics.imaging.dicom.tags import (
    get_functional_group,
    get_items_at,
    get_raw_string,
    get_text,
    parse_numbers,
    read_dataset,
)
from reliomics.imaging.parse_errors import InvalidElementError, translate_parse_errors

# The (functional group, keyword) pairs that order the frames at one position, most significant first.
_NUMERIC_SORT_TAGS = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("", "TemporalPositionIdentifier"),
    ("", "AcquisitionNumber"),
    ("FrameContentSequence", "FrameAcquisitionNumber"),
    ("MREchoSequence", "EffectiveEchoTime"),
    ("", "EchoTime"),
    ("", "EchoNumbers"),
    ("MRDiffusionSequence", "DiffusionBValue"),
    ("", "TriggerTime"),
    ("", "FrameReferenceTime"),
)
_STRING_SORT_TAGS = (
    ("FrameContentSequence", "FrameAcquisitionDateTime"),
    ("", "AcquisitionDate"),
    ("", "AcquisitionTime"),
    ("MRImageFrameTypeSequence", "FrameType"),
    ("", "ImageType"),
)


class _FrameSortKey(NamedTuple):
    numeric_tags: tuple[float, ...]
    string_tags: tuple[str, ...]
    instance_number: float
    frame_index: int


def select_phase(
    slices: list[list[Frame]], phase: int | None, referenced_frames: frozenset[Frame], phase_count: int
) -> tuple[list[list[Frame]], str]:
    """Keep one phase at each position: the requested one, or else the only one that the outline references.

    If no phase can be selected, all frames are kept, since they may be duplicates under different UIDs. Only decoding
    can establish that, so the error is returned for the caller to raise.

    Args:
        slices: The frames at each position.
        phase: The requested 1-based phase, if any.
        referenced_frames: The frames that the outline references.
        phase_count: The largest number of distinct frames at any position of the stack.

    Returns:
        The remaining frames at each position, and the error message to raise if those at one position differ.

    Raises:
        InputError: If `phase` does not exist or cannot be identified.
    """
    conflict_message = "two files with the same SOPInstanceUID contain different pixels: remove the wrong one"
    if phase is not None and not 1 <= phase <= phase_count:
        available = "one phase" if phase_count == 1 else f"phases 1 to {phase_count}"
        raise InputError(f"there is no phase {phase}: the series contains {available}")
    if phase_count == 1:
        return slices, conflict_message
    read_header = cache(lambda path: read_dataset(path, pixels=False))
    groups_by_slice = [_group_by_sort_key(frames, read_header) for frames in slices]
    is_later_phase = phase not in (None, 1)
    if not is_later_phase and all(len(groups) == 1 for groups in groups_by_slice):
        return slices, "two images at the same position differ, and no tag identifies their phases: separate them"
    if message := _find_phase_error([list(groups) for groups in groups_by_slice], phase_count):
        if is_later_phase:
            raise InputError(message)
        return slices, message
    phases_by_slice = [list(groups.values()) for groups in groups_by_slice]
    referenced_phases = sorted(
        {
            number
            for phases in phases_by_slice
            for number, frames in enumerate(phases, 1)
            if not referenced_frames.isdisjoint(frames)
        }
    )
    if phase is None and len(referenced_phases) != 1:
        described = f"phases {' and '.join(map(str, referenced_phases))}" if referenced_phases else "none of them"
        return slices, (
            f"the series contains {phase_count} phases and the outline references {described}: "
            f"choose one with --phase (1 to {phase_count})"
        )
    selected_phase = referenced_phases[0] if phase is None else phase
    return [phases[selected_phase - 1] for phases in phases_by_slice], conflict_message


def _group_by_sort_key(frames: list[Frame], read_header: Callable[[Path], Dataset]) -> dict[_FrameSortKey, list[Frame]]:
    groups: dict[_FrameSortKey, list[Frame]] = {}
    for frame in frames:
        with translate_parse_errors(frame.path):
            groups.setdefault(_read_sort_key(read_header(frame.path), frame.index), []).append(frame)
    return dict(sorted(groups.items()))


def _read_sort_key(dataset: Dataset, frame_index: int) -> _FrameSortKey:
    def get_parent(group: str) -> Dataset:
        has_groups = group and get_items_at(dataset, "PerFrameFunctionalGroupsSequence", frame_index)
        return get_functional_group(dataset, frame_index, group) if has_groups else dataset

    def get_float(group: str, keyword: str) -> float:
        with suppress(InvalidElementError):
            if values := parse_numbers(get_text(get_parent(group), keyword), keyword):
                return values[0]
        return 0.0

    return _FrameSortKey(
        numeric_tags=tuple(get_float(group, keyword) for group, keyword in _NUMERIC_SORT_TAGS),
        string_tags=tuple(get_raw_string(get_parent(group), keyword) for group, keyword in _STRING_SORT_TAGS),
        instance_number=get_float("", "InstanceNumber"),
        frame_index=frame_index,
    )


def _find_phase_error(keys_by_slice: list[list[_FrameSortKey]], phase_count: int) -> str:
    """Describe why the sort keys do not define `phase_count` complete phases, or return an empty string."""
    counts = {len(keys) for keys in keys_by_slice}
    if counts != {phase_count}:
        count_range = " to ".join(map(str, sorted({min(counts), max(counts)})))
        return (
            f"the series has up to {phase_count} phases at one position, but {count_range} near the outline: "
            "some slices are missing, or belong to another series"
        )
    if not _has_consistent_order(keys_by_slice):
        return (
            f"the series has {phase_count} images at each position, and neither the acquisition tags nor "
            "InstanceNumber identify their phases: export each phase as a separate series"
        )
    return ""


def _has_consistent_order(keys_by_slice: list[list[_FrameSortKey]]) -> bool:
    """Return whether acquisition tags distinguish the phases, or else each phase is numbered with a constant stride."""
    if all(len({(key.numeric_tags, key.string_tags) for key in keys}) == len(keys) for keys in keys_by_slice):
        return True
    for phase_keys in zip(*keys_by_slice, strict=True):
        strides = {
            (second.instance_number - first.instance_number, second.frame_index - first.frame_index)
            for first, second in pairwise(phase_keys)
        }
        if len(strides) > 1:
            return False
    return True
