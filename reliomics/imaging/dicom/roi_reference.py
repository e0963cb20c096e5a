"""Picklable references to DICOM ROIs, from which lesions are loaded on demand."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.matching import match_stack
from reliomics.imaging.dicom.roi import Roi, read_regions
from reliomics.imaging.dicom.roi_selection import read_rois
from reliomics.imaging.dicom.scan import DicomInstance
from reliomics.imaging.dicom.series import ImageSeries, SliceSpacingError
from reliomics.imaging.dicom.slices import SliceReader, load_masked_slab
from reliomics.imaging.dicom.tags import get_items, get_text
from reliomics.imaging.lesion import DicomSource, Lesion
from reliomics.imaging.parse_errors import translate_parse_errors
from reliomics.imaging.roi_names import infer_body_part

_MAX_REPORTED_FILE_ERRORS = 2


@dataclass(eq=False)
class CachingDicomReader:
    """Caches the most recent outline files and slices, which consecutive ROIs often share.

    Attributes:
        file_errors: The input's unreadable files, which may explain a missing slice.
        slice_reader: Decodes and caches slices.
        roi_cache: The ROIs of the most recently parsed files.
    """

    file_errors: list[str] = field(default_factory=list)
    slice_reader: SliceReader = field(default_factory=SliceReader)
    roi_cache: dict[DicomInstance, list[Roi]] = field(default_factory=dict)

    def read_roi_duplicates(self, files: tuple[DicomInstance, ...], roi_number: int) -> list[Roi]:
        """Return the ROI with `roi_number` from each of `files`."""
        self.roi_cache = {file: self.roi_cache.get(file) or read_rois(file) for file in files}
        return [roi for rois in self.roi_cache.values() for roi in rois if roi.number == roi_number]

    def __reduce__(self) -> tuple[type, tuple]:
        """Pickle without the caches."""
        return CachingDicomReader, (self.file_errors[:_MAX_REPORTED_FILE_ERRORS],)


@dataclass(frozen=True)
class SeriesMatch:
    """The location of an ROI, and the series that it was drawn on.

    Attributes:
        roi_files: The duplicates of the SEG or RTSTRUCT file.
        roi_number: The SegmentNumber or ROINumber.
        series: The image series.
        phase: The requested 1-based phase, if any.
        reader: The reader shared by all ROIs of the input.
    """

    roi_files: tuple[DicomInstance, ...]
    roi_number: int
    series: ImageSeries
    phase: int | None
    reader: CachingDicomReader

    @classmethod
    def from_rois(cls, rois: list[Roi], series: ImageSeries, phase: int | None, reader: CachingDicomReader) -> Self:
        """Create a match from the duplicates of one ROI, without retaining their headers."""
        return cls(tuple(roi.file for roi in rois), rois[0].number, series, phase, reader)


@dataclass(frozen=True)
class RoiReference:
    """One DICOM ROI to process. The identifying attributes are those of `Lesion`.

    Attributes:
        error_message: Why the ROI cannot be loaded, if `match` is None.
        skipped_roi_names: The names of this patient's ROIs that were not selected.
        match: The ROI's files and series, or None if matching failed.
    """

    lesion_id: str
    patient_id: str
    study_uid: str
    series_uid: str = ""
    modality: str = ""
    roi: str = ""
    roi_source: str = ""
    error_message: str = ""
    skipped_roi_names: tuple[str, ...] = ()
    match: SeriesMatch | None = field(default=None, repr=False, compare=False)

    @property
    def files(self) -> tuple[Path, ...]:
        """The files of the image series, followed by the SEG or RTSTRUCT."""
        instances = (*self.match.series.instances, *self.match.roi_files) if self.match else ()
        return tuple(instance.path for instance in instances)

    def load(self, margin_mm: float | None = None) -> Lesion:
        """Decode the image and rasterise the ROI.

        Args:
            margin_mm: Load only the slices within this distance of the mask. By default, the entire image.

        Returns:
            The image and the mask on one grid, in LPS orientation.

        Raises:
            InputError: If matching failed, or the ROI or the required slices are invalid.
        """
        if self.match is None:
            raise InputError(self.error_message)
        reader, series = self.match.reader, self.match.series
        duplicates = reader.read_roi_duplicates(self.match.roi_files, self.match.roi_number)
        roi = duplicates[0]
        stack = match_stack(roi, series)
        stack.require_no_tilt()
        if margin_mm is None:
            series.require_all_instances()
        regions = read_regions(duplicates, stack.bounding_grid, series.frames)
        referenced_frames = roi.read_references().select_frames(series.frames)
        try:
            masked = load_masked_slab(
                regions, stack, reader.slice_reader, margin_mm, self.match.phase, referenced_frames
            )
        except SliceSpacingError as error:
            file_errors = (series.file_errors or reader.file_errors)[:_MAX_REPORTED_FILE_ERRORS]
            raise InputError("; ".join([str(error), *file_errors])) from None
        return Lesion(
            **masked.get_lesion_fields(),
            lesion_id=self.lesion_id,
            patient_id=self.patient_id,
            study_uid=self.study_uid,
            series_uid=self.series_uid,
            modality=self.modality,
            body_part=find_body_part(roi.name, roi, series),
            roi=self.roi,
            roi_source=self.roi_source,
            is_tumour=roi.is_tumour,
            dicom=DicomSource(masked.volume.headers, roi.header, roi.number, masked.volume.source_frames),
        )


@dataclass(frozen=True, kw_only=True)
class UnoutlinedSeries(RoiReference):
    """A series without an outline, as a placeholder for the lesions that a segmenter will find in it."""

    series: ImageSeries = field(repr=False, compare=False)

    @classmethod
    def from_series(cls, series: ImageSeries) -> Self:
        """Create the reference of `series`."""
        lesion_id = make_lesion_id(series.patient_id, "", series.uid)
        return cls(lesion_id, series.patient_id, series.study_uid, series.uid, series.modality, series=series)


def find_body_part(roi_name: str, roi: Roi | None, series: ImageSeries | None) -> str:
    """Return the most specific anatomy available: from `roi_name`, else the ROI's codes, else the image's tags."""
    if body_part := infer_body_part(roi_name) or (roi.body_part if roi else ""):
        return body_part
    if series is None:
        return ""
    with translate_parse_errors(series.instances[0].path):
        regions = " ".join(get_text(item, "CodeMeaning") for item in get_items(series.header, "AnatomicRegionSequence"))
        return get_text(series.header, "BodyPartExamined") or regions


def make_lesion_id(patient_id: str, roi_name: str, *identity: object) -> str:
    """Return `<patient>_<roi>_<digest>`, which is safe as a file name and independent of file paths.

    Sites store these identifiers, so the digest's inputs must never change.

    Args:
        patient_id: The PatientID.
        roi_name: The ROI's name.
        *identity: Further values that distinguish the ROI, hashed by their `repr`.
    """
    digest = hashlib.sha256(repr((patient_id, roi_name, *identity)).encode()).hexdigest()[:10]
    slugs = (re.sub(r"[^A-Za-z0-9]+", "-", part)[:24].strip("-") for part in (patient_id, roi_name))
    return "_".join(filter(None, [*slugs, digest]))
