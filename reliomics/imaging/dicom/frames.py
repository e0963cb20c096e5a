"""The geometry of the frames of an image or a SEG, for single-frame and multi-frame files alike."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.dicom.tags import (
    get_functional_group,
    get_integer,
    get_items,
    get_number,
    get_raw_string,
    parse_numbers,
)
from reliomics.imaging.geometry import VoxelGrid
from reliomics.imaging.parse_errors import InvalidElementError, redact_file_name

_GEOMETRY_TAGS = (
    ("PlanePositionSequence", "ImagePositionPatient"),
    ("PlaneOrientationSequence", "ImageOrientationPatient"),
    ("PixelMeasuresSequence", "PixelSpacing"),
)
_LAYOUT_TOLERANCE = 1e-3
_MIN_SLICE_SPACING_MM = 0.04


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """One plane of pixels in a file.

    Attributes:
        path: The file.
        uid: Its SOPInstanceUID.
        index: The 0-based frame number.
        position: The ImagePositionPatient, in mm.
        layout: Ten values: the row and column direction cosines (6), the spacing in mm along a row and along a column
            (2), Columns and Rows.
    """

    path: Path
    uid: str
    index: int
    position: list[float]
    layout: list[float]


class RawFrameGeometry(NamedTuple):
    """A frame's geometry tags, unparsed. Scanning stores these, and only the series that are loaded parse them."""

    position: str
    orientation: str
    spacing: str
    columns: int
    rows: int

    @classmethod
    def from_dataset(cls, dataset: Dataset, index: int | None = None) -> "RawFrameGeometry":
        """Read the top-level tags, or if `index` is given, the functional groups of that frame."""
        position, orientation, spacing = (
            get_raw_string(dataset if index is None else get_functional_group(dataset, index, group), keyword)
            for group, keyword in _GEOMETRY_TAGS
        )
        columns, rows = get_integer(dataset, "Columns"), get_integer(dataset, "Rows")
        return cls(position, sys.intern(orientation), sys.intern(spacing), columns, rows)

    def fill_from(self, frame: Frame) -> "RawFrameGeometry":
        """Return a copy in which each missing tag has its value in `frame`."""
        position, orientation, spacing = (
            encoded or "\\".join(map(str, values))
            for encoded, values in zip(self[:3], (frame.position, frame.layout[:6], frame.layout[7:5:-1]), strict=True)
        )
        return self._replace(position=position, orientation=orientation, spacing=spacing)

    def parse_frame(self, path: Path, uid: str, index: int = 0) -> Frame:
        """Parse the tags into a `Frame`, and raise `InputError` if one is missing or invalid."""
        position, orientation, spacing = (
            parse_numbers(encoded, keyword) for encoded, (_, keyword) in zip(self[:3], _GEOMETRY_TAGS, strict=True)
        )
        size = [self.columns, self.rows]
        limits.require_at_most(limits.MAX_MATRIX_SIZE, max(size), "pixels along a side")
        if error := _find_geometry_error(position, orientation, spacing, size):
            raise InputError(f"{redact_file_name(path)} has {error}")
        return Frame(path, uid, index, position, [*orientation, *spacing[::-1], *size])


def get_frame_count(dataset: Dataset) -> int:
    """Return NumberOfFrames, or 1 if it is absent or not positive."""
    frame_count = get_number(dataset, "NumberOfFrames") or 1
    if not abs(frame_count) < 2**31:
        raise InvalidElementError("NumberOfFrames", "one integer")
    return max(int(frame_count), 1)


def count_described_frames(path: Path, dataset: Dataset) -> int:
    """Return the number of frames, and raise `InputError` if PerFrameFunctionalGroupsSequence disagrees with it."""
    frame_count, group_count = get_frame_count(dataset), len(get_items(dataset, "PerFrameFunctionalGroupsSequence"))
    if group_count != frame_count and (group_count or frame_count > 1):
        raise InputError(
            f"{redact_file_name(path)} has {group_count} items in PerFrameFunctionalGroupsSequence, "
            f"but NumberOfFrames is {frame_count}"
        )
    return frame_count


def read_frames(path: Path, dataset: Dataset) -> list[Frame]:
    """Read the geometry of every frame. Call this inside `translate_parse_errors`.

    Raises:
        InputError: If the image is a mosaic, or a frame's geometry is missing or invalid.
    """
    if "MOSAIC" in get_raw_string(dataset, "ImageType"):
        raise InputError("ImageType is MOSAIC, which is not supported: convert the series to NIfTI first")
    frame_count, uid = count_described_frames(path, dataset), get_raw_string(dataset, "SOPInstanceUID")
    return [RawFrameGeometry.from_dataset(dataset, index).parse_frame(path, uid, index) for index in range(frame_count)]


def _find_geometry_error(position: list[float], orientation: list[float], spacing: list[float], size: list[int]) -> str:
    """Describe the first invalid geometry tag, or return an empty string."""
    if len(position) != 3 or not all(abs(value) < limits.MAX_COORDINATE_MM for value in position):
        return f"ImagePositionPatient {position[:4]}, expected 3 values within {limits.MAX_COORDINATE_MM:,.0f} mm of 0"
    if len(orientation) != 6 or not _is_orthonormal(orientation):
        return f"ImageOrientationPatient {orientation[:7]}, expected 2 orthogonal unit vectors"
    if len(spacing) != 2 or not all(1e-3 <= value <= 100 for value in spacing):
        return f"PixelSpacing {spacing[:3]}, expected 2 values from 0.001 to 100 mm"
    if min(size) < 1:
        return f"Columns {size[0]} and Rows {size[1]}, expected positive values"
    return ""


def _is_orthonormal(orientation: list[float]) -> bool:
    a, b, c, d, e, f = orientation
    residuals = (a * a + b * b + c * c - 1, d * d + e * e + f * f - 1, a * d + b * e + c * f)
    return all(abs(residual) < 0.01 for residual in residuals)


def group_by_layout(frames: list[Frame]) -> list[list[Frame]]:
    """Group the frames that share orientation, pixel spacing and matrix size, to within rounding error."""
    layouts = np.array([frame.layout for frame in frames])
    remaining, groups = np.arange(len(frames)), []
    while len(remaining):
        is_match = np.abs(layouts[remaining] - layouts[remaining[0]]).max(axis=1) <= _LAYOUT_TOLERANCE
        groups.append([frames[index] for index in remaining[is_match]])
        remaining = remaining[~is_match]
    return groups


def compute_plane_grid(frames: list[Frame]) -> VoxelGrid:
    """Return a one-slice grid at the origin with the frames' median layout, and a unit normal as its third axis."""
    layout = np.median([frame.layout for frame in frames], axis=0)
    row = layout[:3] / np.linalg.norm(layout[:3])
    normal = np.cross(row, layout[3:6])
    normal /= np.linalg.norm(normal)
    axes = np.column_stack([row * layout[6], np.cross(normal, row) * layout[7], normal])
    return VoxelGrid(np.zeros(3), axes, np.array([int(layout[8]), int(layout[9]), 1]))


def cluster_slice_positions(positions_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the frame positions that differ only by rounding error.

    Args:
        positions_mm: Each frame's position along the normal, shape (n,).

    Returns:
        The mean position of each cluster in ascending order, and each frame's cluster index, shape (n,).
    """
    order = np.argsort(positions_mm, kind="stable")
    gaps = np.diff(positions_mm[order])
    slice_gaps = gaps[gaps > _MIN_SLICE_SPACING_MM]
    tolerance_mm = min(0.11, 0.2 * float(np.quantile(slice_gaps, 0.9))) if len(slice_gaps) else _MIN_SLICE_SPACING_MM
    clusters = np.empty(len(order), int)
    clusters[order] = np.concatenate([[0], np.cumsum(gaps > tolerance_mm)])
    return np.bincount(clusters, positions_mm) / np.bincount(clusters), clusters
