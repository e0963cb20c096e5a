"""Rasterisation of closed planar contours by the even-odd rule at pixel centres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.geometry import TIE_BREAK_MM, RoiMask, VoxelGrid

_MAX_SLICE_OFFSET = 0.25
"""The largest distance from a contour to its slice, in slice spacings. Planning systems round contour positions."""


def fill_polygons(polygons: list[np.ndarray], width: int, height: int) -> np.ndarray:
    """Select the pixels whose centres lie inside an odd number of polygons.

    This scanline fill takes O(pixels + edge crossings). `skimage.measure.grid_points_in_poly` takes
    O(pixels x vertices), and is over 100 times slower on a lung contour of 600 vertices.

    Args:
        polygons: Arrays of shape (n, 2) that hold continuous (column, row) indices.
        width: The number of columns.
        height: The number of rows.

    Returns:
        A boolean array of shape (height, width).

    Raises:
        LimitError: If the edges cross pixel rows more than `limits.MAX_CONTOUR_CROSSINGS` times.
    """
    x0, y0 = np.concatenate(polygons).T
    x1, y1 = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons]).T
    start_rows, stop_rows = (
        np.clip(np.ceil(y), 0, height).astype(int) for y in (np.minimum(y0, y1), np.maximum(y0, y1))
    )
    row_counts = stop_rows - start_rows
    limits.require_at_most(
        limits.MAX_CONTOUR_CROSSINGS, row_counts.sum(), "crossings of contours and pixel rows on one slice"
    )
    edges = np.repeat(np.arange(len(row_counts)), row_counts)  # the edge index of each crossing
    rows = start_rows[edges] + np.arange(len(edges)) - (np.cumsum(row_counts) - row_counts)[edges]
    crossing_x = x0[edges] + (rows - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    columns = np.clip(np.ceil(crossing_x), 0, width).astype(int)
    toggles = np.bincount(rows * (width + 1) + columns, minlength=height * (width + 1)).reshape(height, width + 1)
    return np.logical_xor.accumulate(toggles[:, :width] % 2 == 1, axis=1)


def require_adjacent_slices(slice_indices: np.ndarray) -> None:
    """Reject an outline on three or more slices of which none are adjacent, as it covers only part of the lesion."""
    gaps = np.diff(np.unique(slice_indices))
    if len(gaps) >= 2 and gaps.min() > 1:
        raise InputError(
            f"the outline is drawn on only one slice in {gaps.min()}: "
            "interpolate it in the contouring software, or provide the series that it was drawn on"
        )


@dataclass(frozen=True, eq=False)
class ContourRegion:
    """A `SpatialRegion` defined by planar contours of shape (n, 3). A contour inside another is a hole."""

    contours: list[np.ndarray]

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate(self.contours)

    def extends_beyond(self, grid: VoxelGrid) -> bool:
        return not grid.contains_points(self.points)

    def rasterise(self, grid: VoxelGrid) -> RoiMask:
        """Fill the contours on the slices of `grid`, and raise `InputError` if they do not lie on those slices."""
        start, stop = grid.compute_bounding_box(self.points)
        size = stop - start
        contours = [grid.points_to_indices(contour + TIE_BREAK_MM) - start for contour in self.contours]
        normal_axis = _find_normal_axis(contours)
        positions = np.array([contour[:, normal_axis].mean() for contour in contours])
        slice_indices = np.round(positions).astype(int)
        is_in_grid = (slice_indices >= 0) & (slice_indices < size[normal_axis])
        if (offset := np.abs(positions - slice_indices)[is_in_grid].max(initial=0)) > _MAX_SLICE_OFFSET:
            raise InputError(
                f"the contours lie up to {offset * grid.spacing_mm[normal_axis]:.2f} mm off the image's slices: "
                "slices are missing, or the contours were drawn on another series"
            )
        require_adjacent_slices(slice_indices)
        voxels = np.zeros(size[::-1], bool)
        planes = np.moveaxis(voxels, 2 - normal_axis, 0)
        in_plane_axes = [axis for axis in range(3) if axis != normal_axis]
        for slice_index in np.unique(slice_indices[is_in_grid]):
            contour_indices = np.flatnonzero(slice_indices == slice_index)
            if (separation := np.ptp(positions[contour_indices])) > _MAX_SLICE_OFFSET / 2:
                raise InputError(
                    f"contours {separation * grid.spacing_mm[normal_axis]:.2f} mm apart map to the same slice: "
                    "they were drawn on a series with thinner slices"
                )
            polygons = [contours[index][:, in_plane_axes] for index in contour_indices]
            planes[slice_index] = fill_polygons(polygons, *size[in_plane_axes])
        return RoiMask.from_array(voxels, start)


def _find_normal_axis(contours: list[np.ndarray]) -> int:
    """Return the grid axis that is normal to contours given as (i, j, k) indices, preferring the slice axis."""
    extents = np.max([np.ptp(contour, axis=0) for contour in contours], axis=0)
    axis = 2 if extents[2] <= 2 * _MAX_SLICE_OFFSET else int(extents.argmin())
    if extents[axis] > 2 * _MAX_SLICE_OFFSET:
        raise InputError(
            f"the contours are not parallel to the image's slices (one spans {extents[axis]:.1f} slices): "
            "they were drawn on another series"
        )
    return axis
