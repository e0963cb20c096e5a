"""Discovery of the outlines in a directory tree or zip of DICOM files, from their headers alone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Self

from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.dicom.archive import make_temporary_directory_factory
from reliomics.imaging.dicom.matching import match_series
from reliomics.imaging.dicom.roi import Roi
from reliomics.imaging.dicom.roi_reference import (
    CachingDicomReader,
    RoiReference,
    SeriesMatch,
    UnoutlinedSeries,
    make_lesion_id,
)
from reliomics.imaging.dicom.roi_selection import make_unknown_roi_error, match_roi_names, read_rois, select_rois
from reliomics.imaging.dicom.scan import DicomInstance, ScanResult, scan_input
from reliomics.imaging.dicom.series import ImageSeries, format_series_list, group_series
from reliomics.imaging.redaction import list_name_parts, redact_name_parts
from reliomics.imaging.roi_names import format_names

__all__ = ["Inventory", "NothingSelectedError", "RoiReference", "SeriesSelector", "find_outlines"]

SeriesSelector = Callable[[Sequence[Dataset]], Collection[str]]
"""Takes one header per image series, and returns the SeriesInstanceUIDs to use."""


class NothingSelectedError(InputError):
    """The selection of series leaves nothing to measure."""


@dataclass(frozen=True)
class Inventory:
    """The outlines of an input. Load them inside a `with` block: exiting it deletes the files extracted from zips.

    Attributes:
        outlines: The selected ROIs, and one failed entry for each patient or file without a usable ROI.
        skipped_roi_names: The names of the ROIs that were not selected.
        file_errors: One message per unreadable file.
        unselected_tumours: The tumour ROIs of the selected series that the requested names leave out.
        series: The CT, MR and PET series in the input.
    """

    outlines: tuple[RoiReference, ...]
    skipped_roi_names: tuple[str, ...]
    file_errors: tuple[str, ...]
    unselected_tumours: tuple[RoiReference, ...]
    series: tuple[ImageSeries, ...] = field(repr=False)
    _cleanup: ExitStack = field(repr=False)

    def make_temporary_directory(self) -> Path:
        """Create a directory that `close` deletes."""
        return make_temporary_directory_factory(self._cleanup)()

    def close(self) -> None:
        """Delete the files extracted from zips."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def find_outlines(
    path: Path,
    rois: Sequence[str] = (),
    series_uids: Collection[str] | None = None,
    *,
    phase: int | None = None,
    select_series: SeriesSelector | None = None,
    tumour_names: Sequence[str] = (),
    segmenter_modality: str | None = None,
) -> Inventory:
    """Find the SEG and RTSTRUCT ROIs under `path`, and match each with its image series.

    Args:
        path: A directory tree, a zip, a DICOMDIR or a single file.
        rois: Case-insensitive ROI names. By default, each patient's tumour ROIs, or else their only ROI.
        series_uids: The SeriesInstanceUIDs to use. An outline may be measured on such a series even if it references
            an absent one, provided that they share a frame of reference.
        phase: The 1-based phase to read from a multi-phase series.
        select_series: A rule that further restricts the series.
        tumour_names: The names of further ROIs that count as tumours. They need not be in the input.
        segmenter_modality: If given, each selected series without an outline is listed as an `UnoutlinedSeries`. One
            of another modality is listed only if its patient has nothing else to measure.

    Returns:
        An inventory with at least one matched outline. A patient or file without a usable ROI is listed as an outline
        whose `load` raises the cause.

    Raises:
        InputError: If no outline can be matched, a name or UID is not in the input, or the input exceeds a limit.
    """
    with ExitStack() as cleanup:
        scan = scan_input(Path(path), make_temporary_directory_factory(cleanup))
        series = group_series(scan.images)
        if not scan.outlines and not (segmenter_modality and series):
            raise _make_no_outline_error(scan, series)
        limits.require_at_most(limits.MAX_OUTLINES, len(scan.outlines), "SEG and RTSTRUCT files in one input")
        collector = _OutlineCollector(
            series=series,
            requested_names=rois,
            tumour_names=tumour_names,
            selected_uids=_select_series_uids(series, series_uids, select_series),
            is_explicit_selection=series_uids is not None,
            phase=phase,
            reader=CachingDicomReader(scan.file_errors),
        )
        outline_files = sorted(scan.outlines, key=attrgetter("patient_id", "uid"))
        for _, patient_files in groupby(outline_files, key=attrgetter("patient_id")):
            collector.add_patient(list(patient_files))
        if segmenter_modality:
            collector.add_unoutlined_series(segmenter_modality)
        collector.add_patients_without_outlines({file.patient_id for file in outline_files})
        try:
            outlines = collector.get_sorted_outlines()
        except InputError as error:
            raise type(error)("; ".join([str(error), *scan.file_errors[:1]])) from None
        return Inventory(
            outlines=outlines,
            skipped_roi_names=tuple(sorted(collector.skipped_names)),
            file_errors=tuple(scan.file_errors),
            unselected_tumours=tuple(collector.unselected_tumours),
            series=tuple(series),
            _cleanup=cleanup.pop_all(),
        )


def _make_no_outline_error(scan: ScanResult, series: list[ImageSeries]) -> InputError:
    if series:
        message = f"no outline found: the input contains {len(series)} image series but no DICOM SEG or RTSTRUCT"
    else:
        message = "no DICOM images (CT, MR, PET) or outlines (SEG, RTSTRUCT) found in the input"
    hints = ["for NIfTI and NRRD, pass a cohort table to `reliomics extract`"] if scan.volume_file_count else []
    return InputError("; ".join([message, *scan.file_errors[:3], *hints]))


def _select_series_uids(
    series: list[ImageSeries], requested_uids: Collection[str] | None, selector: SeriesSelector | None
) -> set[str] | None:
    """Return the UIDs that both `requested_uids` and `selector` admit, or None if neither is given."""
    available_uids = {candidate.uid for candidate in series}
    if requested_uids is not None and (unknown_uids := set(requested_uids) - available_uids):
        raise InputError(
            f"no image series has the SeriesInstanceUID {format_names(unknown_uids)}; "
            f"available: {format_series_list(series, max_count=20) or 'none'}"
        )
    if selector is None:
        return None if requested_uids is None else set(requested_uids)
    selected_uids = set(selector([candidate.header for candidate in series]))
    return selected_uids & (available_uids if requested_uids is None else set(requested_uids))


@dataclass
class _OutlineCollector:
    """Matches ROIs with series one patient at a time, so that only one patient's headers are in memory."""

    series: list[ImageSeries]
    requested_names: Sequence[str]
    tumour_names: Sequence[str]
    selected_uids: set[str] | None
    is_explicit_selection: bool
    phase: int | None
    reader: CachingDicomReader
    outlines: list[RoiReference] = field(default_factory=list)
    unselected_tumours: list[RoiReference] = field(default_factory=list)
    available_names: set[str] = field(default_factory=set)
    matched_names: set[str] = field(default_factory=set)
    patient_name_parts: set[str] = field(default_factory=set)
    skipped_names: set[str] = field(default_factory=set)

    def add_patient(self, files: list[DicomInstance]) -> None:
        """Select and match the ROIs of one patient's SEG and RTSTRUCT files."""
        rois = [
            replace(roi, is_tumour=True) if match_roi_names(roi, self.tumour_names) else roi
            for roi in self._read_rois(files)
        ]
        self.available_names.update(roi.name for roi in rois)
        self.matched_names.update(name for roi in rois for name in match_roi_names(roi, self.requested_names))
        self.patient_name_parts.update(list_name_parts(rois[0].header) if rois else ())
        rois_by_lesion: dict[str, list[Roi]] = {}
        try:
            rois_by_lesion = _group_by_lesion(select_rois(rois, self.requested_names) if rois else ())
        except InputError as error:
            self.outlines.append(_make_failed_outline(files[0], str(error)))
        limits.require_at_most(limits.MAX_OUTLINES, len(self.outlines) + len(rois_by_lesion), "outlines in one input")
        outlines, used_rois = [], set()
        for lesion_id, duplicates in rois_by_lesion.items():
            if outline := self._match_roi(lesion_id, duplicates):
                outlines.append(outline)
                used_rois.update(duplicates)
        skipped_names = tuple(sorted({roi.name for roi in rois if roi not in used_rois}))
        self.outlines += [replace(outline, skipped_roi_names=skipped_names) for outline in outlines]
        self.skipped_names.update(skipped_names)
        for lesion_id, duplicates in _group_by_lesion(roi for roi in rois if roi.is_tumour).items():
            if outlines and lesion_id not in rois_by_lesion and (tumour := self._match_roi(lesion_id, duplicates)):
                self.unselected_tumours.append(tumour)

    def add_unoutlined_series(self, modality: str) -> None:
        """Add each selected series that no outline belongs to. A failed outline may belong to any of its patient's."""
        outlined_uids = {outline.series_uid for outline in (*self.outlines, *self.unselected_tumours)}
        failed_patients = {outline.patient_id for outline in self.outlines if outline.match is None}
        candidates = [
            series
            for series in self._list_selected_series()
            if series.uid not in outlined_uids and series.patient_id not in failed_patients
        ]
        measured_patients = {outline.patient_id for outline in self.outlines}
        measured_patients.update(series.patient_id for series in candidates if series.modality == modality)
        self.outlines += [
            UnoutlinedSeries.from_series(series)
            for series in candidates
            if series.modality == modality or series.patient_id not in measured_patients
        ]

    def add_patients_without_outlines(self, patients_with_outlines: set[str]) -> None:
        """Add a failed outline for each other patient who has a selected series."""
        listed_patients = patients_with_outlines | {outline.patient_id for outline in self.outlines}
        for series in self._list_selected_series():
            if series.patient_id not in listed_patients:
                listed_patients.add(series.patient_id)
                message = "no outline found: the patient has no DICOM SEG or RTSTRUCT"
                self.outlines.append(_make_failed_outline(series.instances[0], message))

    def get_sorted_outlines(self) -> tuple[RoiReference, ...]:
        """Return the outlines in an order independent of file names, or raise `InputError` if none was matched."""
        has_unoutlined_series = any(isinstance(outline, UnoutlinedSeries) for outline in self.outlines)
        unknown_names = set(self.requested_names) - self.matched_names
        if self.available_names and unknown_names and not has_unoutlined_series:
            redacted_names = [redact_name_parts(name, self.patient_name_parts) for name in unknown_names]
            raise make_unknown_roi_error(redacted_names, self.available_names)
        if not self.outlines:
            raise NothingSelectedError("no outline belongs to the selected series")
        outlines = sorted(self.outlines, key=attrgetter("patient_id", "series_uid", "roi_source", "lesion_id"))
        if all(outline.match is None for outline in outlines) and not has_unoutlined_series:
            named_first = sorted(outlines, key=lambda outline: not outline.roi)
            messages = list(dict.fromkeys(outline.error_message for outline in named_first))
            raise InputError("; ".join(messages[:3]))
        return tuple(outlines)

    def _list_selected_series(self) -> list[ImageSeries]:
        return [series for series in self.series if self.selected_uids is None or series.uid in self.selected_uids]

    def _read_rois(self, files: list[DicomInstance]) -> list[Roi]:
        """Parse `files`, and add a failed outline for each corrupt file that has no valid duplicate."""
        rois_by_file, failures_by_uid = {}, {}
        for file in files:
            try:
                rois_by_file[file] = read_rois(file)
            except InputError as error:
                failure = _make_failed_outline(file, str(error), file.uid)
                failures_by_uid[file.uid] = replace(failure, roi_source=file.modality)
        self.reader.roi_cache = rois_by_file  # most inputs contain one patient, whose files are then parsed only once
        rois = [roi for file_rois in rois_by_file.values() for roi in file_rois]
        valid_uids = {roi.file.uid for roi in rois}
        self.outlines += [failure for uid, failure in failures_by_uid.items() if uid not in valid_uids]
        return rois

    def _match_roi(self, lesion_id: str, duplicates: list[Roi]) -> RoiReference | None:
        """Return a matched or failed outline, or None if the ROI's series is not selected."""
        roi = duplicates[0]
        file = roi.file
        outline = RoiReference(lesion_id, file.patient_id, file.study_uid, roi=roi.name, roi_source=file.modality)
        try:
            roi.require_non_empty()
            series = match_series(
                roi, self.series, self.selected_uids, is_explicit_selection=self.is_explicit_selection
            )
        except InputError as error:
            return replace(outline, error_message=str(error))
        if series is None:
            return None
        return replace(
            outline,
            patient_id=series.patient_id or outline.patient_id,
            study_uid=series.study_uid,
            series_uid=series.uid,
            modality=series.modality,
            match=SeriesMatch.from_rois(duplicates, series, self.phase, self.reader),
        )


def _group_by_lesion(rois: Iterable[Roi]) -> dict[str, list[Roi]]:
    """Group the duplicates of each ROI by its lesion ID."""
    groups = defaultdict(list)
    for roi in rois:
        groups[make_lesion_id(roi.file.patient_id, roi.name, roi.file.modality, roi.file.uid, roi.number)].append(roi)
    return groups


def _make_failed_outline(file: DicomInstance, message: str, *identity: str) -> RoiReference:
    lesion_id = make_lesion_id(file.patient_id, "", *identity)
    return RoiReference(lesion_id, file.patient_id, file.study_uid, error_message=message)
