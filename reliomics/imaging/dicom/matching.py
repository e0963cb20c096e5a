"""Matching of an ROI with its image series, and with one slice stack of that series."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from operator import attrgetter

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.roi import ImageReferences, Roi
from reliomics.imaging.dicom.series import ImageSeries, SliceStack, format_series_list
from reliomics.imaging.geometry import describe_extent
from reliomics.imaging.parse_errors import sanitise_text


def match_series(
    roi: Roi,
    all_series: Sequence[ImageSeries],
    selected_uids: Collection[str] | None = None,
    *,
    is_explicit_selection: bool = False,
) -> ImageSeries | None:
    """Find the series that `roi` was drawn on.

    Instance references take precedence over series references. A shared frame of reference is sufficient only if the
    ROI references no images, or the user selected the series explicitly.

    Args:
        roi: The ROI to match.
        all_series: Every series of the input, in the order of `group_series`.
        selected_uids: The SeriesInstanceUIDs that may be used. By default, all.
        is_explicit_selection: Whether the user named the series.

    Returns:
        The series, or None if it is not in `selected_uids`.

    Raises:
        InputError: If no series or several match, or the match has another PatientID or frame of reference.
    """
    references = roi.read_references()
    patient_id = roi.file.patient_id
    if patient_id:
        patient_series = [*_get_patient_series(all_series, ""), *_get_patient_series(all_series, patient_id)]
    else:
        patient_series = list(all_series)
    referenced = find_referenced_series(references, patient_series)
    if not referenced and (other_patient_series := find_referenced_series(references, all_series)):
        raise InputError(
            f"the outline has PatientID {patient_id!r}, but the series that it references has "
            f"{other_patient_series[0].patient_id!r}: correct one of them"
        )
    candidates = referenced or [series for series in patient_series if _shares_coordinates(roi, references, series)]
    if not candidates:
        raise InputError(_describe_missing_series(references, patient_series))
    if selected_uids is not None:
        candidates = [series for series in candidates if series.uid in selected_uids]
        if not candidates:
            return None
    if not (referenced or is_explicit_selection) and (references.series_uids or references.instance_uids):
        raise InputError(
            f"{_describe_missing_series(references, patient_series)}; to measure it on another series in the same "
            f"frame of reference, pass --series with one of {format_series_list(candidates)}"
        )
    if len(candidates) > 1:
        candidates = [series for series in candidates if _may_intersect(roi, series)] or candidates
    if len(candidates) > 1:
        raise InputError(
            f"the outline matches {len(candidates)} series: pass --series with one of {format_series_list(candidates)}"
        )
    (match,) = candidates
    frame_uids = {references.frame_of_reference_uid, match.frame_of_reference_uid} - {""}
    if len(frame_uids) > 1 and references.instance_uids.isdisjoint(match.instance_uids):
        raise InputError(
            f"the outline has FrameOfReferenceUID {sanitise_text(references.frame_of_reference_uid)}, but the series "
            f"that it references has {sanitise_text(match.frame_of_reference_uid)}: register them first"
        )
    return match


def match_stack(roi: Roi, series: ImageSeries) -> SliceStack:
    """Find the stack that `roi` references or intersects. Single-slice stacks are ignored if there are others.

    Raises:
        InputError: If several stacks match.
    """
    stacks = [stack for stack in series.stacks if len(stack.slices) > 1] or series.stacks
    if len(stacks) > 1:
        referenced_frames = roi.read_references().select_frames(series.frames)
        stacks = [stack for stack in stacks if not referenced_frames.isdisjoint(stack.frames)] or stacks
    if len(stacks) > 1:
        points = roi.read_region(stacks[0].bounding_grid, series.frames).points
        stacks = [stack for stack in stacks if stack.intersects(points)] or stacks[:1]
    if len(stacks) > 1:
        extents = "; ".join(describe_extent(stack.bounding_grid.compute_corners()) for stack in stacks[:2])
        raise InputError(
            f"the series contains {len(stacks)} stacks that differ in ImageOrientationPatient, PixelSpacing, Rows or "
            f"Columns, and the outline intersects each ({extents}): export the correct one as a separate series"
        )
    return stacks[0]


def _get_patient_series(all_series: Sequence[ImageSeries], patient_id: str) -> Sequence[ImageSeries]:
    key = attrgetter("patient_id")
    return all_series[bisect_left(all_series, patient_id, key=key) : bisect_right(all_series, patient_id, key=key)]


def find_referenced_series(references: ImageReferences, candidates: Sequence[ImageSeries]) -> list[ImageSeries]:
    """Return the `candidates` that `references` names by their instances or, failing that, by their series UID."""
    by_instance = [series for series in candidates if not references.instance_uids.isdisjoint(series.instance_uids)]
    by_series = [series for series in candidates if series.uid in references.series_uids]
    return [series for series in by_instance if series in by_series] or by_instance or by_series


def _shares_coordinates(roi: Roi, references: ImageReferences, series: ImageSeries) -> bool:
    """Compare the FrameOfReferenceUIDs, or the StudyInstanceUIDs if either is absent."""
    if references.frame_of_reference_uid and series.frame_of_reference_uid:
        return references.frame_of_reference_uid == series.frame_of_reference_uid
    return roi.file.study_uid == series.study_uid


def _may_intersect(roi: Roi, series: ImageSeries) -> bool:
    """Return False only if both geometries are readable and disjoint."""
    try:
        points = roi.read_region(series.stacks[0].bounding_grid, series.frames).points
        return any(stack.intersects(points) for stack in series.stacks)
    except InputError:
        return True


def _describe_missing_series(references: ImageReferences, patient_series: Sequence[ImageSeries]) -> str:
    if references.series_uids:
        series_uid = sanitise_text(min(references.series_uids))
        return f"the series that the outline was drawn on ({series_uid}) is not in the input"
    if references.instance_uids:
        return "the images that the outline was drawn on (ReferencedSOPInstanceUID) are not in the input"
    if patient_series:
        return "the outline matches no series: it references no images, and no series has its FrameOfReferenceUID"
    return "the outline matches no series: the input has no CT, MR or PET images with its PatientID"
