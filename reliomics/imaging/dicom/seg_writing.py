"""Assembly of a DICOM Segmentation from its non-empty frames, for any source series that Reliomics can read."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

import highdicom as hd
import numpy as np
from pydicom import Dataset

from reliomics.imaging.dicom import derived
from reliomics.imaging.dicom.tags import get_functional_group
from reliomics.imaging.geometry import VoxelGrid
from reliomics.imaging.lesion import SourceFrame

MAX_FRACTIONAL_VALUE = 255


@dataclass(frozen=True)
class SegFrame:
    """One non-empty frame of one segment.

    Attributes:
        position: The ImagePositionPatient, in mm.
        pixels: One byte per pixel: 0 or 1, or a probability scaled to `MAX_FRACTIONAL_VALUE`.
        sources: The source frames that it derives from.
        is_aligned: Whether it matches its only source frame pixel for pixel.
    """

    position: tuple[float, ...]
    pixels: bytes
    sources: tuple[SourceFrame, ...]
    is_aligned: bool


def assemble_seg(
    frames_by_segment: Sequence[Sequence[SegFrame]],
    descriptions: Sequence[hd.seg.SegmentDescription],
    grid: VoxelGrid,
    header: Dataset,
    segmentation_type: Literal["BINARY", "FRACTIONAL"],
    *,
    thickness_mm: float | None,
    is_lossy: bool,
    **arguments: Any,
) -> hd.seg.Segmentation:
    """Return a SEG that holds the given frames.

    highdicom rejects many headers that scanners write, and requires a dense array of every segment on every frame,
    which for many lesions is gigabytes of zeros. It is therefore given placeholder images of one pixel, and the
    geometry, references and pixel data of its result are then replaced.

    Args:
        frames_by_segment: The non-empty frames of each segment. Segment numbers follow their order, from 1.
        descriptions: The description of each segment.
        grid: The layout of the frames, with the slice spacing as its third spacing.
        header: A source image, from which the patient, the study and the frame of reference are copied.
        segmentation_type: The SegmentationType.
        thickness_mm: The source's SliceThickness, if it has one.
        is_lossy: Whether a source image has undergone lossy compression.
        **arguments: The other keyword arguments of `highdicom.seg.Segmentation`.
    """
    frames_by_depth: dict[float, dict[int, SegFrame]] = defaultdict(dict)
    for segment_number, frames in enumerate(frames_by_segment, 1):
        for frame in frames:
            depth = round(float(grid.points_to_indices(np.array([frame.position]))[0, 2]), 2)
            frames_by_depth[depth][segment_number] = frame
    depths = sorted(frames_by_depth)
    placeholders = derived.build_placeholder_images(header, len(depths), is_lossy)
    has_frame = [[number in frames_by_depth[depth] for number in range(1, len(descriptions) + 1)] for depth in depths]
    seg = hd.seg.Segmentation(
        placeholders,
        np.array(has_frame, np.float32 if segmentation_type == "FRACTIONAL" else np.uint8)[:, None, None],
        segmentation_type,
        descriptions,
        fractional_type="PROBABILITY",
        max_fractional_value=MAX_FRACTIONAL_VALUE,
        **arguments,
    )
    ordered_frames = []
    for index in range(seg.NumberOfFrames):
        depth_index = round(get_functional_group(seg, index, "PlanePositionSequence").ImagePositionPatient[2])
        segment_number = get_functional_group(seg, index, "SegmentIdentificationSequence").ReferencedSegmentNumber
        ordered_frames.append(frames_by_depth[depths[depth_index]][segment_number])
    _replace_frames(seg, ordered_frames)
    _replace_layout(seg, grid, thickness_mm)
    if not np.allclose(np.diff(depths), 1, atol=0.05):
        seg.pop("DimensionOrganizationType", None)
    if len(descriptions) > 1:
        seg.SegmentsOverlap = "UNDEFINED"
    derived.copy_identity_tags(header, seg)
    return seg


def _replace_frames(seg: Dataset, frames: Sequence[SegFrame]) -> None:
    """Set the position, source references and pixels of each frame."""
    for index, frame in enumerate(frames):
        get_functional_group(seg, index, "PlanePositionSequence").ImagePositionPatient = derived.format_decimals(
            frame.position
        )
        derivation = get_functional_group(seg, index, "DerivationImageSequence")
        purpose = derivation.SourceImageSequence[0].PurposeOfReferenceCodeSequence
        derivation.SourceImageSequence = derived.build_image_references(frame.sources)
        for reference in derivation.SourceImageSequence:
            reference.SpatialLocationsPreserved = "YES" if frame.is_aligned else "NO"
            reference.PurposeOfReferenceCodeSequence = deepcopy(purpose)
    sources = [source for frame in frames for source in frame.sources]
    seg.SourceImageSequence = derived.build_image_references(sources)
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = derived.build_image_references(
        sources, with_frames=False
    )
    pixels = b"".join(frame.pixels for frame in frames)
    if seg.BitsAllocated == 1:
        pixels = np.packbits(np.frombuffer(pixels, np.uint8), bitorder="little").tobytes()
    seg.PixelData = pixels


def _replace_layout(seg: Dataset, grid: VoxelGrid, thickness_mm: float | None) -> None:
    column_spacing, row_spacing, slice_spacing = grid.spacing_mm
    seg.Columns, seg.Rows = map(int, grid.size[:2])
    orientation = get_functional_group(seg, 0, "PlaneOrientationSequence")
    orientation.ImageOrientationPatient = derived.format_decimals(grid.direction[:, :2].T.ravel())
    measures = get_functional_group(seg, 0, "PixelMeasuresSequence")
    measures.PixelSpacing = derived.format_decimals([row_spacing, column_spacing])
    measures.SliceThickness, measures.SpacingBetweenSlices = derived.format_decimals(
        [thickness_mm or slice_spacing, slice_spacing]
    )
