"""The representation of an ROI that the SEG and RTSTRUCT readers share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.frames import Frame
from reliomics.imaging.dicom.scan import DicomInstance
from reliomics.imaging.dicom.tags import get_integer, get_numbers, get_raw_string
from reliomics.imaging.geometry import SpatialRegion, VoxelGrid
from reliomics.imaging.parse_errors import redact_file_name


@dataclass(frozen=True)
class ImageReferences:
    """An ROI's references to its source images. Any of them may be absent or stale.

    Attributes:
        instance_uids: The ReferencedSOPInstanceUIDs.
        series_uids: The referenced SeriesInstanceUIDs.
        frame_of_reference_uid: The FrameOfReferenceUID.
        frame_keys: The SOPInstanceUID and 0-based index of each ReferencedFrameNumber.
    """

    instance_uids: frozenset[str]
    series_uids: frozenset[str]
    frame_of_reference_uid: str
    frame_keys: frozenset[tuple[str, int]] = frozenset()

    @classmethod
    def from_items(cls, image_items: list[Dataset], series_items: list[Dataset], frame_of_reference_uid: str) -> Self:
        """Collect the ReferencedSOPInstanceUID of `image_items` and the SeriesInstanceUID of `series_items`."""
        return cls(
            frozenset(get_raw_string(item, "ReferencedSOPInstanceUID") for item in image_items) - {""},
            frozenset(get_raw_string(item, "SeriesInstanceUID") for item in series_items) - {""},
            frame_of_reference_uid,
            frozenset(key for item in image_items for key in get_referenced_frame_keys(item)),
        )

    def select_frames(self, frames: Sequence[Frame]) -> frozenset[Frame]:
        """Return those of `frames` that are referenced, by frame number if any is, and otherwise by instance."""
        # Some writers give a single-frame image a frame number, which then identifies nothing.
        multi_frame_uids = {frame.uid for frame in frames if frame.index}
        numbered = [
            frame for frame in frames if frame.uid in multi_frame_uids and (frame.uid, frame.index) in self.frame_keys
        ]
        return frozenset(numbered or [frame for frame in frames if frame.uid in self.instance_uids])


def get_referenced_frame_keys(image_item: Dataset) -> list[tuple[str, int]]:
    """Return the SOPInstanceUID and 0-based index of each ReferencedFrameNumber in an image reference."""
    uid = get_raw_string(image_item, "ReferencedSOPInstanceUID")
    return [(uid, int(number) - 1) for number in get_numbers(image_item, "ReferencedFrameNumber") if 0 < number < 2**31]


@dataclass(frozen=True, eq=False)
class Roi:
    """One ROI of a SEG or an RTSTRUCT. Expensive parsing is deferred, since most ROIs are skipped by name.

    Attributes:
        file: The SEG or RTSTRUCT.
        header: Its dataset, without pixel data.
        number: The SegmentNumber or ROINumber.
        name: The SegmentLabel or ROIName.
        is_tumour: Inferred from the name, codes or type; None if undetermined.
        body_part: The code meanings of a segment's AnatomicRegionSequence.
        read_references: Parses the references to the source images.
        find_empty_reason: Returns why the ROI encloses no volume, such as "is empty: it has no contours", or "".
        read_region: Parses the shape. Its arguments, the image's grid and DICOM frames, supply any geometry that the
            file omits.
    """

    file: DicomInstance
    header: Dataset
    number: int
    name: str
    is_tumour: bool | None
    body_part: str
    read_references: Callable[[], ImageReferences]
    find_empty_reason: Callable[[], str]
    read_region: Callable[[VoxelGrid, Sequence[Frame]], SpatialRegion]

    def require_non_empty(self) -> None:
        """Raise `InputError` if the ROI encloses no volume."""
        if reason := self.find_empty_reason():
            raise InputError(f"the ROI {self.name!r} {reason}")


def read_roi_numbers(file: DicomInstance, items: Sequence[Dataset], keyword: str) -> list[int]:
    """Return the number `keyword` of each of the ROIs `items`, and raise `InputError` if one is repeated."""
    numbers = [get_integer(item, keyword) for item in items]
    if len(set(numbers)) < len(numbers):
        repeated_number = max(numbers, key=numbers.count)
        raise InputError(f"{redact_file_name(file.path)} has several ROIs with {keyword} {repeated_number}")
    return numbers


def read_regions(
    duplicates: Sequence[Roi], image_grid: VoxelGrid, image_frames: Sequence[Frame] = ()
) -> list[SpatialRegion]:
    """Read the shape from each valid duplicate of an ROI.

    Raises:
        InputError: If every duplicate is invalid.
    """
    regions, errors = [], []
    for roi in duplicates:
        try:
            regions.append(roi.read_region(image_grid, image_frames))
        except InputError as error:
            errors.append(error)
    if not regions:
        raise errors[0]
    return regions
