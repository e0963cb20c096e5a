"""Parsing of the segments of a DICOM Segmentation: binary, fractional or label map, on any grid."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.dicom.contours import require_adjacent_slices
from reliomics.imaging.dicom.frames import (
    Frame,
    RawFrameGeometry,
    cluster_slice_positions,
    compute_plane_grid,
    count_described_frames,
    group_by_layout,
)
from reliomics.imaging.dicom.pixels import read_stored_frames
from reliomics.imaging.dicom.roi import ImageReferences, Roi, get_referenced_frame_keys, read_roi_numbers
from reliomics.imaging.dicom.scan import DicomInstance
from reliomics.imaging.dicom.tags import (
    get_functional_group,
    get_functional_group_items,
    get_integer,
    get_items,
    get_number,
    get_raw_string,
    get_text,
    read_dataset,
)
from reliomics.imaging.geometry import (
    RoiMask,
    VoxelGrid,
    VoxelRegion,
    compute_position_tolerance_mm,
    fit_slice_spacing,
)
from reliomics.imaging.parse_errors import redact_file_name, sanitise_text, translate_parse_errors
from reliomics.imaging.roi_names import is_tumour_name

# SNOMED CT codes, and the SNOMED RT codes that older files use.
_TUMOUR_TYPE_CODES = {
    *("108369006", "86049000", "14799000", "4147007", "27925004", "52988006"),
    *("M-8FFFF", "M-80003", "M-80006", "M-03000", "M-03010", "M-01100"),
}
_ANATOMY_CATEGORY_CODES = {"123037004", "91723000", "T-D000A"}
_BACKGROUND_TYPE_CODE = "125040"
_SOURCE_IMAGE_PATH = ("DerivationImageSequence", "SourceImageSequence")


def read_seg(file: DicomInstance) -> list[Roi]:
    """List every segment of a SEG except a label map's background, without reading pixel data.

    Raises:
        InputError: If the file is corrupt, exceeds a limit, or repeats a SegmentNumber.
    """
    with translate_parse_errors(file.path):
        limits.require_at_most(limits.MAX_SEG_FRAMES, file.frame_count, "frames in one SEG")
        reader = _SegmentationReader(file, read_dataset(file.path, pixels=False))
        segments = get_items(reader.header, "SegmentSequence")
        limits.require_at_most(limits.MAX_ROIS, len(segments), "segments in one file")
        numbered_segments = zip(read_roi_numbers(file, segments, "SegmentNumber"), segments, strict=True)
        return [
            reader.make_roi(number, segment)
            for number, segment in numbered_segments
            if not reader.is_background(segment)
        ]


@dataclass(frozen=True, eq=False)
class _SegmentationReader:
    """Parses one SEG lazily, sharing its frame geometry between segments."""

    file: DicomInstance
    header: Dataset

    @property
    def segmentation_type(self) -> str:
        return get_raw_string(self.header, "SegmentationType").upper()

    @cached_property
    def frame_indices(self) -> range:
        with translate_parse_errors(self.file.path):
            return range(count_described_frames(self.file.path, self.header))

    @cached_property
    def frame_indices_by_segment(self) -> dict[int, list[int]]:
        indices = defaultdict(list)
        with translate_parse_errors(self.file.path):
            numbers = [get_integer(segment, "SegmentNumber") for segment in self.header.SegmentSequence]
            for index in self.frame_indices:
                group = get_functional_group(self.header, index, "SegmentIdentificationSequence")
                number = group.get("ReferencedSegmentNumber", numbers[0] if len(numbers) == 1 else None)
                if number not in numbers:
                    raise InputError(
                        f"in {redact_file_name(self.file.path)}, the ReferencedSegmentNumber of frame {index + 1} is "
                        "missing or not in SegmentSequence"
                    )
                indices[number].append(index)
        return indices

    def is_background(self, segment: Dataset) -> bool:
        codes = {get_raw_string(item, "CodeValue") for item in get_items(segment, "SegmentedPropertyTypeCodeSequence")}
        return self.segmentation_type == "LABELMAP" and (segment.SegmentNumber == 0 or _BACKGROUND_TYPE_CODE in codes)

    def make_roi(self, number: int, segment: Dataset) -> Roi:
        name = get_text(segment, "SegmentLabel") or f"Segment {number}"
        return Roi(
            file=self.file,
            header=self.header,
            number=number,
            name=name,
            is_tumour=_is_tumour(name, segment),
            body_part=" ".join(get_text(item, "CodeMeaning") for item in get_items(segment, "AnatomicRegionSequence")),
            read_references=partial(self.read_references, number),
            find_empty_reason=lambda: "" if self.get_frame_indices(number) else "is empty: it has no frames",
            read_region=partial(self.read_region, number),
        )

    def get_frame_indices(self, segment_number: int) -> Sequence[int]:
        is_label_map = self.segmentation_type == "LABELMAP"
        return self.frame_indices if is_label_map else self.frame_indices_by_segment[segment_number]

    def read_frames(self, segment_number: int, image_frames: Sequence[Frame]) -> list[Frame]:
        """Read the geometry of a segment's frames. A frame without a position has that of its source image."""
        frames_by_key = {(frame.uid, frame.index): frame for frame in image_frames}
        frames = []
        with translate_parse_errors(self.file.path):
            for index in self.get_frame_indices(segment_number):
                geometry = RawFrameGeometry.from_dataset(self.header, index)
                if not (geometry.position and geometry.orientation and geometry.spacing):
                    geometry = geometry.fill_from(self._find_source_frame(index, geometry, frames_by_key))
                frames.append(geometry.parse_frame(self.file.path, self.file.uid, index))
        return frames

    def _find_source_frame(
        self, index: int, geometry: RawFrameGeometry, frames_by_key: dict[tuple[str, int], Frame]
    ) -> Frame:
        """Return the image frame that the SEG's frame `index` matches pixel for pixel."""
        derivations = get_functional_group_items(self.header, index, "DerivationImageSequence")
        sources = [source for derivation in derivations for source in get_items(derivation, "SourceImageSequence")]
        keys = {key for source in sources for key in get_referenced_frame_keys(source)}
        if not keys:  # a reference without a frame number identifies a slice only in a single-frame image
            uids = {get_raw_string(source, "ReferencedSOPInstanceUID") for source in sources}
            keys = {(uid, 0) for uid in uids if (uid, 1) not in frames_by_key}
        frames = [frames_by_key[key] for key in sorted(keys) if key in frames_by_key]
        if not frames:
            reason = "its SourceImageSequence references no slice of the image"
        elif np.ptp([frame.position for frame in frames], axis=0).max() > 0.1:
            reason = "its SourceImageSequence references several slices"
        elif any(get_raw_string(source, "SpatialLocationsPreserved") not in ("", "YES") for source in sources):
            reason = "SpatialLocationsPreserved is not YES"
        elif frames[0].layout[8:] != [geometry.columns, geometry.rows]:
            reason = "its Rows and Columns differ from those of its source image"
        else:
            return frames[0]
        raise InputError(
            f"frame {index + 1} of the SEG lacks ImagePositionPatient, ImageOrientationPatient or PixelSpacing, "
            f"and {reason}"
        )

    def read_references(self, segment_number: int) -> ImageReferences:
        with translate_parse_errors(self.file.path):
            all_groups = get_items(self.header, "PerFrameFunctionalGroupsSequence")
            groups = [all_groups[index] for index in self.get_frame_indices(segment_number) if all_groups]
            series = get_items(self.header, "ReferencedSeriesSequence")
            images = (
                [image for group in groups for image in get_items(group, *_SOURCE_IMAGE_PATH)]
                or get_items(self.header, "SharedFunctionalGroupsSequence", *_SOURCE_IMAGE_PATH)
                or get_items(self.header, "SourceImageSequence")
                or get_items(self.header, "ReferencedSeriesSequence", "ReferencedInstanceSequence")
            )
            return ImageReferences.from_items(images, series, get_raw_string(self.header, "FrameOfReferenceUID"))

    def read_region(self, segment_number: int, image_grid: VoxelGrid, image_frames: Sequence[Frame]) -> VoxelRegion:
        """Assemble a segment by frame position, so that frames may be in any order and empty ones may be omitted."""
        frames = self.read_frames(segment_number, image_frames)
        if not frames:
            raise InputError("the segment is empty: it has no frames")
        if len(group_by_layout(frames)) > 1:
            raise InputError("the SEG's frames differ in ImageOrientationPatient or PixelSpacing")
        grid, frame_starts = self._fit_grid(frames, image_grid)
        _, stored_frames = read_stored_frames(self.file.path, [frame.index for frame in frames])
        frame_masks, voxel_count = [], 0
        for frame_start, stored in zip(frame_starts, stored_frames, strict=True):
            frame_mask = RoiMask.from_array(self._binarise_frame(stored, segment_number)[None], frame_start)
            if not frame_mask.is_empty:
                frame_masks.append(frame_mask)
                voxel_count += frame_mask.voxels.size
                limits.require_at_most(limits.MAX_VOXELS, voxel_count, "voxels in one segment")
        if not frame_masks:
            reason = ": no voxel reaches half of MaximumFractionalValue" * (self.segmentation_type == "FRACTIONAL")
            raise InputError(f"the segment is empty{reason}")
        start = np.min([frame_mask.start for frame_mask in frame_masks], axis=0)
        stop = np.max([frame_mask.stop for frame_mask in frame_masks], axis=0)
        box_voxel_count = np.prod(stop - start, dtype=float)
        limits.require_at_most(limits.MAX_VOXELS, box_voxel_count, "voxels in the bounding box of one segment")
        mask = np.zeros((stop - start)[::-1], bool)
        for frame_mask in frame_masks:
            frame_mask.paste_into(mask, start)
        return VoxelRegion(mask, grid.crop(start, stop))

    def _binarise_frame(self, stored: np.ndarray, segment_number: int) -> np.ndarray:
        with translate_parse_errors(self.file.path):
            if self.segmentation_type == "LABELMAP":
                return stored == segment_number
            if self.segmentation_type == "FRACTIONAL":
                return stored >= max(self.header.get("MaximumFractionalValue") or 255, 1) / 2
            if self.segmentation_type == "BINARY":
                return stored != 0
        raise InputError(
            f"SegmentationType must be BINARY, FRACTIONAL or LABELMAP, got {sanitise_text(self.segmentation_type)!r}"
        )

    def _fit_grid(self, frames: list[Frame], image_grid: VoxelGrid) -> tuple[VoxelGrid, np.ndarray]:
        """Return the SEG's grid, and the (i, j, k) index of each frame's first pixel, shape (frames, 3)."""
        plane = compute_plane_grid(frames)
        origins = plane.points_to_indices(np.array([frame.position for frame in frames]))
        positions, clusters = cluster_slice_positions(origins[:, 2])
        spacing = self._infer_spacing_mm(frames[0], positions, _get_spacing_along(image_grid, plane.axes[:, 2]))
        slice_indices = np.concatenate([[0], np.cumsum(np.round(np.diff(positions) / spacing))]).astype(int)
        first_position = positions[0]
        if len(positions) > 1:
            first_position, spacing, _ = fit_slice_spacing(slice_indices, positions)
        corner = np.quantile(origins[:, :2], 0.5, axis=0, method="lower")
        offsets = origins[:, :2] - corner
        if (misalignment := np.abs(offsets - np.round(offsets)).max()) > 0.3:
            raise InputError(
                f"the SEG's frames are sheared (gantry tilt), or ImagePositionPatient is {misalignment:.2f} pixels "
                "off their common grid"
            )
        grid = VoxelGrid(plane.axes @ [*corner, first_position], plane.axes * [1, 1, spacing], plane.size)
        return grid, np.column_stack([np.round(offsets).astype(int), slice_indices[clusters]])

    def _infer_spacing_mm(self, frame: Frame, positions: np.ndarray, image_spacing: float | None) -> float:
        """Infer the slice spacing. Empty frames may be omitted, and SpacingBetweenSlices is often absent or wrong."""
        with translate_parse_errors(self.file.path):
            measures = get_functional_group(self.header, frame.index, "PixelMeasuresSequence")
            declared_spacing = abs(get_number(measures, "SpacingBetweenSlices") or 0)
            thickness = abs(get_number(measures, "SliceThickness") or 0)
        gaps = np.diff(positions)

        def divides_gaps(spacing: float) -> bool:
            if not 1e-3 < spacing < 1e3:
                return False
            multiples = np.round(gaps / spacing)
            residuals = np.abs(gaps - multiples * spacing)
            return bool((multiples >= 1).all() and (residuals <= 2 * compute_position_tolerance_mm(spacing)).all())

        def is_smallest_gap(spacing: float) -> bool:
            return bool(len(gaps) and divides_gaps(spacing) and gaps.min() < 1.5 * spacing)

        if image_spacing and is_smallest_gap(image_spacing):
            return image_spacing
        if divides_gaps(declared_spacing):
            tolerance_mm = compute_position_tolerance_mm(image_spacing or 0)
            if not image_spacing or abs(declared_spacing - image_spacing) > tolerance_mm:
                require_adjacent_slices(np.round((positions - positions[0]) / declared_spacing))
            return declared_spacing
        if is_smallest_gap(thickness):
            return thickness
        if image_spacing and divides_gaps(image_spacing):
            require_adjacent_slices(np.round((positions - positions[0]) / image_spacing))
            return image_spacing
        if divides_gaps(fallback_spacing := float(gaps.min()) if len(gaps) else thickness):
            return fallback_spacing
        raise InputError("the SEG's frames are unevenly spaced, or it has no SpacingBetweenSlices or SliceThickness")


def _get_spacing_along(grid: VoxelGrid, direction: np.ndarray) -> float | None:
    """Return the spacing of the grid axis that is parallel to the unit vector `direction`, if there is one."""
    cosines = np.abs(direction @ grid.direction)
    return float(grid.spacing_mm[cosines.argmax()]) if cosines.max() > 0.9999 else None


def _is_tumour(name: str, segment: Dataset) -> bool | None:
    """Classify a segment. Its label takes precedence over its codes, which editors often leave at their default."""
    if (is_tumour := is_tumour_name(name)) is not None:
        return is_tumour
    for item in get_items(segment, "SegmentedPropertyTypeCodeSequence"):
        if get_raw_string(item, "CodeValue") in _TUMOUR_TYPE_CODES:
            return True
        if (is_tumour := is_tumour_name(get_text(item, "CodeMeaning"))) is not None:
            return is_tumour
    categories = get_items(segment, "SegmentedPropertyCategoryCodeSequence")
    return False if any(get_raw_string(item, "CodeValue") in _ANATOMY_CATEGORY_CODES for item in categories) else None
