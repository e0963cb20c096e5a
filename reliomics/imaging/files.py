"""Loading of an explicitly paired image and mask: NIfTI, NRRD, MetaImage or DICOM, in any combination."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.archive import make_temporary_directory_factory
from reliomics.imaging.dicom.matching import find_referenced_series, match_series
from reliomics.imaging.dicom.roi import Roi, read_regions
from reliomics.imaging.dicom.roi_reference import CachingDicomReader, RoiReference, SeriesMatch, find_body_part
from reliomics.imaging.dicom.roi_selection import read_rois, select_rois
from reliomics.imaging.dicom.scan import ScanResult, scan_input
from reliomics.imaging.dicom.series import ImageSeries, format_series_list, group_series
from reliomics.imaging.dicom.slices import load_masked_slab, read_entire_series
from reliomics.imaging.geometry import SpatialRegion, VoxelGrid, VoxelRegion
from reliomics.imaging.label_maps import read_mask
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.mask_alignment import resolve_mask_grid
from reliomics.imaging.modality import parse_modality
from reliomics.imaging.outline_transfer import transfer_outline
from reliomics.imaging.redaction import list_name_parts, redact_name_parts
from reliomics.imaging.roi_names import format_names, is_tumour_name
from reliomics.imaging.volume import MaskedVolume, Volume, align_mask, compute_slab_bounds, rasterise_regions
from reliomics.imaging.volume_files import VolumeFile, get_file_format

log = logging.getLogger(__name__)


def read_image(path: Path, *, modality: str = "", phase: int | None = None) -> sitk.Image:
    """Read an entire image in LPS orientation.

    Args:
        path: A volume file, or a directory or zip that contains one DICOM series.
        modality: The modality of a volume file, which does not record one.
        phase: The 1-based phase to read from a multi-phase series.

    Raises:
        InputError: If `path` is not exactly one readable image on a uniform grid.
    """
    path = Path(path)
    if get_file_format(path):
        return VolumeFile.open(path).read_volume(parse_modality(modality)).image
    with ExitStack() as cleanup:
        scan = scan_input(path, make_temporary_directory_factory(cleanup))
        return read_entire_series(_get_single_series(_list_series(scan, require_all_files=True)), phase).image


def load_files(
    image: Path,
    mask: Path,
    *,
    lesion_id: str,
    patient_id: str = "",
    roi: str | None = None,
    modality: str = "",
    phase: int | None = None,
    margin_mm: float | None = None,
) -> Lesion:
    """Load an image and a mask, and align the mask with the image's grid in patient coordinates.

    Args:
        image: A volume file, or a DICOM file, directory or zip.
        mask: A volume file, or a DICOM SEG or RTSTRUCT, or a directory or zip that contains one.
        lesion_id: The identifier of the result.
        patient_id: Overrides the PatientID of a DICOM image.
        roi: An ROI name, label numbers such as "1+4", or "all". By default, the only label or tumour ROI.
        modality: The modality of a volume file, which does not record one.
        phase: The 1-based phase to read from a multi-phase series.
        margin_mm: If given, slices farther than this from the mask may be omitted.

    Returns:
        The image and the mask on one grid, in LPS orientation.

    Raises:
        InputError: If a file is unreadable, `roi` or the series is ambiguous, or the mask does not fit the image.
    """
    with ImageSource(Path(image), modality, phase, margin_mm) as source:
        return source.load_lesion(Path(mask), roi, lesion_id, patient_id)


class ImageSource(ExitStack):
    """A context manager that reads an image once and loads any number of masks on it.

    By default the spacing is rounded and the pixel type narrowed, so that every format yields an identical image.

    Args:
        image: See `load_files`.
        modality: See `load_files`.
        phase: See `load_files`.
        margin_mm: See `load_files`.
        keep_stored_precision: Preserve a volume file's pixel type and spacing, on which pyradiomics' resampling
            depends.
        geometry_tolerance: See `resolve_mask_grid`.
    """

    def __init__(
        self,
        image: Path,
        modality: str = "",
        phase: int | None = None,
        margin_mm: float | None = None,
        keep_stored_precision: bool = False,
        geometry_tolerance: float = 0,
    ) -> None:
        super().__init__()
        self._path = image
        self._modality = parse_modality(modality)
        self._phase = phase
        self._margin_mm = margin_mm
        self._keep_stored_precision = keep_stored_precision
        self._geometry_tolerance = geometry_tolerance
        self._get_temporary_directory = make_temporary_directory_factory(self)
        self._reader = CachingDicomReader()
        self._scan_cache: dict[Path, ScanResult] = {}
        self._slab_cache: dict[range, Volume] = {}

    def load_lesion(self, mask: Path, roi: str | None, lesion_id: str, patient_id: str = "") -> Lesion:
        """Load one mask on the image. The arguments and errors are those of `load_files`."""
        series = self._series
        dicom_rois = [] if get_file_format(mask) else _select_single_roi(self._scan_input(mask), roi, series)
        if not series:
            lesion = self._load_on_volume_file(mask, roi, dicom_rois)
        elif dicom_rois:
            lesion = self._load_dicom_roi_on_series(dicom_rois)
        else:
            lesion = self._load_mask_file_on_series(mask, roi)
        modality = lesion.modality or self._modality
        return replace(lesion, lesion_id=lesion_id, patient_id=patient_id or lesion.patient_id, modality=modality)

    def is_referenced_by(self, mask: Path, roi: str | None) -> bool:
        """Return whether the outline in the SEG or RTSTRUCT `mask` states that it was drawn on this DICOM image."""
        references = _select_single_roi(self._scan_input(mask), roi, self._series)[0].read_references()
        return bool(find_referenced_series(references, self._series))

    def transfer_outline(self, lesion: Lesion) -> Lesion:
        """Resample the outline of `lesion`, which is on another DICOM series, onto this one."""
        return transfer_outline(lesion, _get_single_series(self._series), self._phase)

    def _scan_input(self, path: Path) -> ScanResult:
        if path not in self._scan_cache:
            self._scan_cache[path] = scan_input(path, self._get_temporary_directory)
        return self._scan_cache[path]

    @cached_property
    def _series(self) -> list[ImageSeries]:
        """The DICOM series at the image path; empty for a volume file."""
        if get_file_format(self._path):
            return []
        return _list_series(self._scan_input(self._path), require_all_files=self._margin_mm is None)

    def _load_dicom_roi_on_series(self, duplicates: list[Roi]) -> Lesion:
        roi, candidates = duplicates[0], self._series
        series = match_series(roi, candidates, is_explicit_selection=len(candidates) == 1) or candidates[0]
        reference = RoiReference(
            lesion_id="",
            patient_id=series.patient_id,
            study_uid=series.study_uid,
            series_uid=series.uid,
            modality=series.modality,
            roi=roi.name,
            roi_source=roi.file.modality,
            match=SeriesMatch.from_rois(duplicates, series, self._phase, self._reader),
        )
        return reference.load(self._margin_mm)

    def _load_mask_file_on_series(self, mask: Path, roi: str | None) -> Lesion:
        series = _get_single_series(self._series)
        if self._margin_mm is None:
            series.require_all_instances()
        stack = series.get_single_stack()
        region, roi_name = self._read_mask_region(mask, roi, [stack.bounding_grid])
        masked = load_masked_slab([region], stack, self._reader.slice_reader, self._margin_mm, self._phase)
        return replace(
            _make_lesion(masked, roi_name, get_file_format(mask) or ""),
            roi=redact_name_parts(roi_name, list_name_parts(series.header)),
            patient_id=series.patient_id,
            study_uid=series.study_uid,
            series_uid=series.uid,
            modality=series.modality,
            body_part=find_body_part(roi_name, None, series),
        )

    def _load_on_volume_file(self, mask: Path, roi: str | None, dicom_rois: list[Roi]) -> Lesion:
        file = VolumeFile.open(self._path)
        if not dicom_rois:
            region, roi_name = self._read_mask_region(mask, roi, file.grids)
            return _make_lesion(self._load_masked_slab([region], file), roi_name, get_file_format(mask) or "")
        if len(file.grids) > 1:
            raise InputError(
                f"the qform and the sform of {file.name} disagree, so a DICOM outline has no unique position on it: "
                "save the image with one transform"
            )
        dicom_roi = dicom_rois[0]
        masked = self._load_masked_slab(read_regions(dicom_rois, file.grid), file)
        return replace(
            _make_lesion(masked, dicom_roi.name, dicom_roi.file.modality),
            is_tumour=dicom_roi.is_tumour,
            body_part=find_body_part(dicom_roi.name, dicom_roi, None),
        )

    def _read_mask_region(
        self, path: Path, roi: str | None, image_grids: Sequence[VoxelGrid]
    ) -> tuple[SpatialRegion, str]:
        file = VolumeFile.open(path)
        mask, roi_name = read_mask(file, roi)
        grid = resolve_mask_grid(file.grids, image_grids, self._geometry_tolerance)
        return VoxelRegion.from_cropped_mask(mask, grid), roi_name

    def _load_masked_slab(self, regions: list[SpatialRegion], file: VolumeFile) -> MaskedVolume:
        mask = rasterise_regions(regions, file.grid)
        start, stop = compute_slab_bounds(mask, file.grid, self._margin_mm)
        if start[2] == 0 or stop[2] == file.grid.size[2]:  # periodic wavelet padding reads the opposite end
            start, stop = compute_slab_bounds(mask, file.grid, None)
        if (slices := range(start[2], stop[2])) not in self._slab_cache:
            self._slab_cache = {slices: file.read_volume(self._modality, slices, self._keep_stored_precision)}
        return align_mask(regions[0], mask, file.grid, self._slab_cache[slices], start)


def _list_series(scan: ScanResult, *, require_all_files: bool) -> list[ImageSeries]:
    if not scan.images:
        message = "the image is not NIfTI, NRRD or a DICOM CT, MR or PET series"
        raise InputError("; ".join([message, *scan.file_errors[:1]]))
    if require_all_files and scan.file_errors:  # a slice missing at either end leaves no gap to detect
        raise InputError(f"the entire image is required, but {scan.file_errors[0]}")
    for message in scan.file_errors:
        log.warning("%s", message)
    return group_series(scan.images)


def _get_single_series(series: list[ImageSeries]) -> ImageSeries:
    if len(series) > 1:
        raise InputError(f"the image path contains {len(series)} series, expected 1: {format_series_list(series)}")
    return series[0]


def _select_single_roi(scan: ScanResult, name: str | None, series: list[ImageSeries]) -> list[Roi]:
    """Return the duplicates of the one ROI that `name` selects, by name or else by SegmentNumber or ROINumber."""
    if not scan.outlines:
        raise InputError("; ".join(["the mask is not NIfTI, NRRD, DICOM SEG or RTSTRUCT", *scan.file_errors[:1]]))
    rois = [roi for file in scan.outlines for roi in read_rois(file)]
    name = (name or "").strip()
    by_number = [] if any(roi.name == name for roi in rois) else [roi for roi in rois if str(roi.number) == name]
    selected = by_number or select_rois(rois, [name] if name else [])
    if series:
        series_uids = {candidate.uid for candidate in series}
        selected = [roi for roi in selected if roi.read_references().series_uids & series_uids] or selected
    if len(distinct := {(roi.file.uid, roi.number): roi for roi in selected}) > 1:
        choices = format_names(f"{roi.name} ({roi.file.modality} number {roi.number})" for roi in distinct.values())
        raise InputError(
            f"the mask path contains {len(distinct)} matching outlines: pass one file, and set roi to one of {choices}"
        )
    selected[0].require_non_empty()
    return selected


def _make_lesion(masked: MaskedVolume, roi_name: str, roi_source: str) -> Lesion:
    return Lesion(
        **masked.get_lesion_fields(),
        lesion_id="",
        body_part=find_body_part(roi_name, None, None),
        roi=roi_name,
        roi_source=roi_source,
        is_tumour=is_tumour_name(roi_name),
    )
