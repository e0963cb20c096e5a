"""Resampling of probability maps onto the frames of a SEG, which share one orientation, pixel spacing and matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from reliomics.imaging.dicom.frames import Frame, compute_plane_grid, group_by_layout
from reliomics.imaging.dicom.seg_writing import MAX_FRACTIONAL_VALUE, SegFrame
from reliomics.imaging.geometry import VoxelGrid
from reliomics.imaging.lesion import SourceFrame
from reliomics.pipeline.assessment_types import LoadedAssessment, SampledAssessment
from reliomics.reports.dicom.derived import get_dicom_source
from reliomics.reports.probability_map import compute_probability_map


def compute_source_grid(assessment: LoadedAssessment) -> VoxelGrid:
    """Return a one-slice grid on a lesion's first source frame, with the slice spacing as its third spacing."""
    frames = [frame.geometry for frame in get_dicom_source(assessment).frames]
    plane = compute_plane_grid(frames)
    image_grid = VoxelGrid.from_image(assessment.lesion.image)
    spacing_mm = np.abs(plane.axes[:, 2] @ image_grid.axes).max()
    return VoxelGrid(np.array(frames[0].position), plane.axes * [1, 1, spacing_mm], plane.size)


def resample_to_frames(assessments: Sequence[SampledAssessment]) -> list[list[SegFrame]]:
    """Return the frames of each lesion, on the layout of the first lesion's source frames.

    A lesion on another stack of the series is resliced, because a SEG has only one layout.
    """
    grid, reference = compute_source_grid(assessments[0]), get_dicom_source(assessments[0]).frames[0].geometry
    frames_by_lesion = []
    resampled: dict[tuple[str, tuple[Frame, ...]], list[SegFrame]] = {}
    for assessment in assessments:
        geometries = tuple(source.geometry for source in get_dicom_source(assessment).frames)
        key = assessment.duplicate_of or assessment.lesion_id, geometries  # a duplicate shares its original's frames
        if not assessment.duplicate_of or key not in resampled:
            is_aligned = len(group_by_layout([reference, geometries[0]])) == 1
            resampled[key] = list(_resample_lesion(assessment, grid, is_aligned))
        frames_by_lesion.append(resampled[key])
    return frames_by_lesion


def _resample_lesion(assessment: SampledAssessment, grid: VoxelGrid, is_aligned: bool) -> Iterator[SegFrame]:
    probability_map, sources = _compute_resampling_source(assessment), get_dicom_source(assessment).frames
    corners = VoxelGrid.from_image(probability_map).compute_corners()
    planes: list[tuple[Sequence[float], tuple[SourceFrame, ...]]]
    if is_aligned:
        planes = [(source.geometry.position, (source,)) for source in sources]
    else:
        planes = [(position, sources) for position in _list_covering_positions(grid, corners)]
    for position, plane_sources in planes:
        plane = replace(grid, origin=np.array(position))
        indices = plane.points_to_indices(corners)
        if (
            indices[:, 2].min() <= 0 <= indices[:, 2].max()
            and (pixels := _resample_plane(probability_map, plane, indices)).any()
        ):
            yield SegFrame(tuple(position), pixels.tobytes(), plane_sources, is_aligned)


def _resample_plane(probability_map: sitk.Image, plane: VoxelGrid, corner_indices: np.ndarray) -> np.ndarray:
    """Return a frame's pixels. Only those within the map's corners, given as (x, y, z) indices, are interpolated."""
    start = np.clip(np.floor(corner_indices.min(axis=0)), 0, plane.size - 1).astype(int)
    stop = np.clip(np.ceil(corner_indices.max(axis=0)) + 1, start + 1, plane.size).astype(int)
    window = plane.crop(start, stop)
    reference_image = window.make_image(np.zeros(window.size[::-1], np.uint8))
    probabilities = sitk.GetArrayFromImage(
        sitk.Resample(probability_map, reference_image, sitk.Transform(), sitk.sitkLinear)
    )
    pixels = np.zeros(plane.size[::-1], np.uint8)
    pixels[:, start[1] : stop[1], start[0] : stop[0]] = np.around(probabilities * MAX_FRACTIONAL_VALUE)
    return pixels


def _list_covering_positions(grid: VoxelGrid, points: np.ndarray) -> list[list[float]]:
    """Return the origins of the slices of `grid` that span `points`, shifted by whole pixels if these lie outside."""
    indices = grid.points_to_indices(points)
    low, high = indices.min(axis=0), indices.max(axis=0)
    is_inside = (low >= -0.5) & (high <= grid.size - 0.5)
    column, row, _ = np.where(is_inside, 0, np.round((low + high - grid.size + 1) / 2))
    return [
        (grid.origin + grid.axes @ [column, row, k]).tolist() for k in range(int(np.ceil(low[2])), int(high[2]) + 1)
    ]


def _compute_resampling_source(assessment: SampledAssessment) -> sitk.Image:
    """Return the probability map. A single slice is thickened to the slice spacing, so that it intersects a frame."""
    probability_map = compute_probability_map(assessment)
    if probability_map.GetDepth() == 1:
        x, y, z = probability_map.GetSpacing()
        probability_map.SetSpacing((x, y, max(z, assessment.lesion.image.GetSpacing()[2]) * 1.001))
    return probability_map
