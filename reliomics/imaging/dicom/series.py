"""Image series, their stacks of parallel slices, and the fitting of uniform grids to those stacks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.dicom.frames import (
    Frame,
    cluster_slice_positions,
    compute_plane_grid,
    group_by_layout,
    read_frames,
)
from reliomics.imaging.dicom.scan import DicomInstance
from reliomics.imaging.dicom.tags import get_functional_group, get_number, get_text, read_dataset
from reliomics.imaging.geometry import VoxelGrid, compute_position_tolerance_mm, fit_slice_spacing
from reliomics.imaging.parse_errors import translate_parse_errors


class SliceSpacingError(InputError):
    """Slices are missing, misaligned or not uniformly spaced."""


@dataclass(frozen=True, eq=False)
class SliceStack:
    """Parallel slices with one layout, sorted along their normal. Their spacing may be non-uniform.

    Attributes:
        plane: The common layout, from `compute_plane_grid`.
        origins: Each slice's first pixel in the indices of `plane`, shape (slices, 3): two in-plane offsets in pixels,
            and the position along the normal in mm.
        slices: The frames at each position. There are several if the series has duplicates or phases.
    """

    plane: VoxelGrid
    origins: np.ndarray
    slices: list[list[Frame]]

    @classmethod
    def from_frames(cls, frames: list[Frame]) -> Self:
        """Sort frames that share one layout by position."""
        plane = compute_plane_grid(frames)
        frame_origins = plane.points_to_indices(np.array([frame.position for frame in frames]))
        positions, slice_indices = cluster_slice_positions(frame_origins[:, 2])
        slices: list[list[Frame]] = [[] for _ in positions]
        for frame, slice_index in zip(frames, slice_indices, strict=True):
            slices[slice_index].append(frame)
        sums = np.column_stack([np.bincount(slice_indices, coordinates) for coordinates in frame_origins.T])
        return cls(plane, sums / np.bincount(slice_indices)[:, None], slices)

    @cached_property
    def bounding_grid(self) -> VoxelGrid:
        """A uniform grid that spans the stack at its median spacing."""
        positions = self.origins[:, 2]
        spacing = float(np.median(np.diff(positions))) if len(positions) > 1 else self._read_declared_spacing_mm()
        return self._make_grid(self.origins, positions[0], spacing, round((positions[-1] - positions[0]) / spacing) + 1)

    @property
    def frames(self) -> list[Frame]:
        """The frames at every position."""
        return [frame for frames in self.slices for frame in frames]

    def intersects(self, points: np.ndarray) -> bool:
        """Return whether the bounding box of `points`, of shape (n, 3), overlaps the stack."""
        indices = self.bounding_grid.points_to_indices(points)
        return bool(((indices.max(axis=0) > -0.5) & (indices.min(axis=0) < self.bounding_grid.size - 0.5)).all())

    def require_no_tilt(self) -> None:
        """Raise `InputError` if the stack is sheared, since an orthogonal grid would then require interpolation."""
        if len(self.origins) < 2:
            return
        positions, offsets_mm = self.origins[:, 2], self.origins[:, :2] * self.plane.spacing_mm[:2]

        def estimate_shear(lag: int) -> float:
            slopes = (offsets_mm[lag:] - offsets_mm[:-lag]) / (positions[lag:] - positions[:-lag])[:, None]
            return float(np.linalg.norm(np.median(slopes, axis=0)))

        # Lag 1 is robust to a single in-plane shift, and a long lag to rounding. A real tilt appears at both.
        shear = min(estimate_shear(1), estimate_shear(len(positions) // 2))
        if shear * np.ptp(positions) > 2 * _compute_in_plane_tolerance_mm(positions):
            raise InputError(
                f"the slices are sheared by {np.degrees(np.arctan(shear)):.1f} degrees (gantry tilt): "
                "export the series with its tilt corrected, and draw the outline on that series"
            )

    def find_uniform_grid(self, points: np.ndarray | None = None, margin_mm: float = 0) -> tuple[VoxelGrid, int]:
        """Find the longest uniformly spaced range of slices that covers `points`.

        Args:
            points: Patient coordinates of shape (n, 3). If None, the range must include every slice.
            margin_mm: The distance beyond `points` that the range must also cover.

        Returns:
            The grid of the range, and the index of its first slice in the stack.

        Raises:
            SliceSpacingError: If the required slices do not lie on a uniform grid.
        """
        positions = self.origins[:, 2]
        if len(positions) == 1:
            return self.bounding_grid, 0
        first, last = 0, len(positions) - 1
        if points is not None:
            point_positions, margin_mm = self.plane.points_to_indices(points)[:, 2], max(margin_mm - 1e-3, 0.15)
            first = int(np.clip(np.searchsorted(positions, point_positions.min() - margin_mm) - 1, 0, last - 1))
            last = int(np.clip(np.searchsorted(positions, point_positions.max() + margin_mm), first + 1, last))
        grid = self._fit_grid(first, last + 1)
        if grid is None:
            location = "" if points is None else ", near the outline"
            raise SliceSpacingError(self._describe_irregularity(first, last + 1) + location)
        # Refit over the longest uniform range, so that the spacing does not depend on the lesion's position.
        spacing = grid.spacing_mm[2]
        breaks = np.flatnonzero(np.abs(np.diff(positions) - spacing) > 2 * compute_position_tolerance_mm(spacing))
        start = int(max(breaks[breaks < first] + 1, default=0))
        extended_grid = self._fit_grid(start, int(min(breaks[breaks >= last] + 1, default=len(positions))))
        return (grid, first) if extended_grid is None else (extended_grid, start)

    def _fit_grid(self, start: int, stop: int) -> VoxelGrid | None:
        """Fit a uniform grid to a range of slices, or return None if a slice deviates beyond rounding error."""
        origins = self.origins[start:stop]
        first_position, spacing, max_residual = fit_slice_spacing(np.arange(len(origins)), origins[:, 2])
        shifts_mm = np.abs(origins[:, :2] - np.median(origins[:, :2], axis=0)) * self.plane.spacing_mm[:2]
        is_shifted = shifts_mm.max() > _compute_in_plane_tolerance_mm(origins[:, 2])
        if max_residual > compute_position_tolerance_mm(spacing) or is_shifted:
            return None
        return self._make_grid(origins, first_position, spacing, len(origins))

    def _make_grid(self, origins: np.ndarray, first_position: float, spacing: float, slice_count: int) -> VoxelGrid:
        origin = self.plane.axes @ [*np.median(origins[:, :2], axis=0), first_position]
        return VoxelGrid(origin, self.plane.axes * [1, 1, spacing], np.array([*self.plane.size[:2], slice_count]))

    def _describe_irregularity(self, start: int, stop: int) -> str:
        gaps = np.diff(self.origins[start:stop, 2])
        spacing = min(float(np.quantile(gaps, 0.5, method="lower")), float(self.bounding_grid.spacing_mm[2]))
        tolerance = compute_position_tolerance_mm(spacing)
        if np.ptp(gaps) <= tolerance:
            return "the slices are misaligned: ImagePositionPatient shifts in-plane, or the slice spacing drifts"
        multiples = np.round(gaps / spacing)
        is_on_grid = (np.abs(gaps - multiples * spacing) <= multiples * tolerance).all()
        if not (is_on_grid and multiples.min() >= 1 and multiples.max() > 1):
            return f"the slice spacing is non-uniform, from {gaps.min():.4g} to {gaps.max():.4g} mm"
        axis = int(np.abs(self.plane.axes[:, 2]).argmax())
        gap_index = start + int(gaps.argmax())
        low, high = sorted(self.slices[index][0].position[axis] for index in (gap_index, gap_index + 1))
        missing_count = int(multiples.sum()) - len(multiples)
        summary = "1 slice is missing" if missing_count == 1 else f"{missing_count} slices are missing, the most"
        return f"{summary} between {'xyz'[axis]} = {low:.1f} and {high:.1f} mm (the slice spacing is {spacing:.4g} mm)"

    def _read_declared_spacing_mm(self) -> float:
        frame = self.slices[0][0]
        header = read_dataset(frame.path, pixels=False)
        with translate_parse_errors(frame.path):
            measures = get_functional_group(header, frame.index, "PixelMeasuresSequence")
            spacing = abs(get_number(measures, "SpacingBetweenSlices") or get_number(measures, "SliceThickness") or 0)
        if not 1e-3 < spacing < 1e3:
            raise InputError("the image is a single slice without a valid SpacingBetweenSlices or SliceThickness")
        return spacing


def _compute_in_plane_tolerance_mm(positions_mm: np.ndarray) -> float:
    """Return the in-plane shift that rounded positions and direction cosines can explain over this range."""
    return 0.11 + 5e-4 * float(np.ptp(positions_mm))


@dataclass(frozen=True, eq=False)
class ImageSeries:
    """The instances of one CT, MR or PET series. Their geometry is parsed on first use."""

    instances: list[DicomInstance]

    @property
    def uid(self) -> str:
        return self.instances[0].series_uid

    @property
    def study_uid(self) -> str:
        return self.instances[0].study_uid

    @property
    def frame_of_reference_uid(self) -> str:
        return self.instances[0].frame_of_reference_uid

    @property
    def patient_id(self) -> str:
        return self.instances[0].patient_id

    @property
    def modality(self) -> str:
        return self.instances[0].modality

    @cached_property
    def instance_uids(self) -> frozenset[str]:
        return frozenset(instance.uid for instance in self.instances)

    @cached_property
    def header(self) -> Dataset:
        """The first readable instance without pixel data, or else a dataset with only the UID and modality."""
        for instance in self.instances:
            try:
                return read_dataset(instance.path, pixels=False)
            except InputError:
                continue
        header = Dataset()
        header.SeriesInstanceUID, header.Modality = self.uid, self.modality
        return header

    @property
    def description(self) -> str:
        """The UID, modality and SeriesDescription, for use in messages."""
        with translate_parse_errors(self.instances[0].path):
            series_description = get_text(self.header, "SeriesDescription")
        return f"{self.uid} ({self.modality}{', ' + series_description if series_description else ''})"

    @property
    def frames(self) -> list[Frame]:
        """The frames of every stack."""
        return self._frames_and_errors[0]

    @property
    def file_errors(self) -> list[str]:
        """One message per instance whose geometry is invalid. These instances are in no stack."""
        return self._frames_and_errors[1]

    @cached_property
    def stacks(self) -> list[SliceStack]:
        """The stacks, largest first. An embedded reference image or a second orientation forms its own stack."""
        frames, file_errors = self._frames_and_errors
        if not frames:
            raise InputError(f"no slice of the series has a valid geometry: {file_errors[0]}")
        return sorted(map(SliceStack.from_frames, group_by_layout(frames)), key=lambda stack: -len(stack.slices))

    def get_single_stack(self) -> SliceStack:
        """Return the only stack, ignoring others of one slice. Raise `InputError` if it is tilted or not unique."""
        stack, *smaller_stacks = self.stacks
        if smaller_stacks and len(smaller_stacks[0].slices) > 1:
            raise InputError(
                f"the series contains {len(self.stacks)} stacks that differ in ImageOrientationPatient, PixelSpacing, "
                "Rows or Columns, expected 1"
            )
        stack.require_no_tilt()
        return stack

    def require_all_instances(self) -> None:
        """Raise `InputError` if an instance's geometry is invalid. At either end, it would leave no gap to detect."""
        if self.file_errors:
            raise InputError(f"the entire image is required, but {self.file_errors[0]}")

    @cached_property
    def _frames_and_errors(self) -> tuple[list[Frame], list[str]]:
        frame_counts = {instance.uid: instance.frame_count for instance in self.instances}
        limits.require_at_most(limits.MAX_SLICES, sum(frame_counts.values()), "slices in one series")
        frames, file_errors = [], []
        for instance in self.instances:
            try:
                with translate_parse_errors(instance.path):
                    if instance.geometry:
                        frames.append(instance.geometry.parse_frame(instance.path, instance.uid))
                    else:
                        frames += read_frames(instance.path, read_dataset(instance.path, pixels=False))
            except InputError as error:
                file_errors.append(str(error))
        return frames, file_errors


def group_series(images: list[DicomInstance]) -> list[ImageSeries]:
    """Group instances into series, sorted by PatientID, SeriesInstanceUID and Modality regardless of file names."""
    groups = defaultdict(list)
    for image in images:
        groups[image.patient_id, image.series_uid, image.modality].append(image)
    return [ImageSeries(sorted(groups[key], key=lambda image: image.uid)) for key in sorted(groups)]


def format_series_list(all_series: Sequence[ImageSeries], max_count: int = 8) -> str:
    """Describe the first `max_count` series for an error message."""
    return ", ".join(series.description for series in all_series[:max_count]) + ", ..." * (len(all_series) > max_count)
