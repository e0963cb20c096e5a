"""Voxel grids in patient coordinates (LPS, mm), and rasterisation of regions onto them."""

from dataclasses import dataclass
from itertools import product
from typing import Protocol, Self

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.masks import compute_array_bounding_box

TIE_BREAK_MM = np.array([1.0e-5, 0.618e-5, 0.382e-5])
"""An offset added to every region, so that a voxel centre on its boundary is classified alike in any axis order."""


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """A regular grid whose voxel (i, j, k) is centred on `origin + axes @ (i, j, k)`.

    Arrays on the grid are indexed [k, j, i].

    Attributes:
        origin: The centre of voxel (0, 0, 0) in mm, shape (3,).
        axes: One column per axis, holding its direction multiplied by its spacing in mm, shape (3, 3).
        size: The number of voxels along (i, j, k), shape (3,).
    """

    origin: np.ndarray
    axes: np.ndarray
    size: np.ndarray

    @classmethod
    def from_image(cls, image: sitk.Image) -> Self:
        """Return the grid of a 3D image."""
        axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        return cls(np.array(image.GetOrigin()), axes, np.array(image.GetSize()))

    @property
    def spacing_mm(self) -> np.ndarray:
        """The spacing along (i, j, k)."""
        return np.linalg.norm(self.axes, axis=0)

    @property
    def direction(self) -> np.ndarray:
        """The direction cosines, one column per axis."""
        return self.axes / self.spacing_mm

    @property
    def orientation(self) -> str:
        """The anatomical direction that is nearest to each axis, such as "RAS"."""
        return sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(self.direction.ravel().tolist())

    def points_to_indices(self, points: np.ndarray) -> np.ndarray:
        """Convert patient coordinates of shape (n, 3) into continuous (i, j, k) indices."""
        return (points - self.origin) @ np.linalg.inv(self.axes).T

    def contains_points(self, points: np.ndarray) -> bool:
        """Return whether all `points`, of shape (n, 3), lie within the grid's voxels."""
        indices = self.points_to_indices(points)
        return bool(((indices >= -0.5) & (indices <= self.size - 0.5)).all())

    def compute_corners(self, offset_voxels: float = 0.5) -> np.ndarray:
        """Return the points, of shape (8, 3), that lie `offset_voxels` beyond the outermost voxel centres."""
        indices = np.array(list(product(*[(-offset_voxels, size - 1 + offset_voxels) for size in self.size])))
        return self.origin + indices @ self.axes.T

    def crop(self, start: np.ndarray, stop: np.ndarray) -> "VoxelGrid":
        """Return the subgrid from index `start` up to, and excluding, `stop`."""
        return VoxelGrid(self.origin + self.axes @ start, self.axes, stop - start)

    def compute_bounding_box(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the voxels that intersect the bounding box of `points`, of shape (n, 3).

        Returns:
            The start and stop (i, j, k) indices. They are equal along some axis if no voxel intersects the box.

        Raises:
            LimitError: If the box exceeds `limits.MAX_VOXELS`.
        """
        indices = self.points_to_indices(points)
        start = np.clip(np.ceil(indices.min(axis=0) - 0.5), 0, self.size).astype(int)
        stop = np.clip(np.floor(indices.max(axis=0) + 0.5) + 1, start, self.size).astype(int)
        voxel_count = np.prod(stop - start, dtype=float)
        limits.require_at_most(limits.MAX_VOXELS, voxel_count, "voxels in the bounding box of one outline")
        return start, stop

    def make_image(self, array: np.ndarray) -> sitk.Image:
        """Convert a (z, y, x) array into an image on this grid. A boolean array becomes uint8."""
        image = sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array)
        image.SetOrigin(self.origin.tolist())
        image.SetSpacing(self.spacing_mm.tolist())
        image.SetDirection(self.direction.ravel().tolist())
        return image


@dataclass(frozen=True, eq=False)
class RoiMask:
    """A mask cropped to its bounding box, with its offset in the full grid.

    Attributes:
        voxels: Boolean array of shape (z, y, x). Its size is 0 for an empty mask.
        start: The (i, j, k) index of `voxels[0, 0, 0]` in the full grid.
    """

    voxels: np.ndarray
    start: np.ndarray

    @classmethod
    def from_array(cls, voxels: np.ndarray, start: np.ndarray | tuple[int, int, int] = (0, 0, 0)) -> Self:
        """Crop a boolean (z, y, x) array whose first voxel has the (i, j, k) index `start`."""
        if not voxels.any():
            return cls(np.zeros((0, 0, 0), bool), np.zeros(3, int))
        box = compute_array_bounding_box(voxels)
        return cls(voxels[box].copy(), np.add(start, [extent.start for extent in box[::-1]]))

    @property
    def stop(self) -> np.ndarray:
        """The exclusive upper (i, j, k) bound in the full grid."""
        return self.start + self.voxels.shape[::-1]

    @property
    def is_empty(self) -> bool:
        """Whether the mask has no voxels."""
        return not self.voxels.size

    def paste_into(self, target: np.ndarray, target_start: np.ndarray) -> None:
        """Set this mask's voxels in `target`, an array whose first voxel has the (i, j, k) index `target_start`."""
        (x0, y0, z0), (x1, y1, z1) = self.start - target_start, self.stop - target_start
        target[z0:z1, y0:y1, x0:x1] |= self.voxels

    def equals(self, other: "RoiMask") -> bool:
        """Return whether both masks select the same voxels."""
        return np.array_equal(self.start, other.start) and np.array_equal(self.voxels, other.voxels)


class SpatialRegion(Protocol):
    """A shape in patient coordinates, independent of the image's grid."""

    @property
    def points(self) -> np.ndarray:
        """Points of shape (n, 3) whose convex hull contains the region."""

    def rasterise(self, grid: VoxelGrid) -> RoiMask:
        """Return the voxels of `grid` whose centres lie in the region."""

    def extends_beyond(self, grid: VoxelGrid) -> bool:
        """Return whether any part of the region lies outside `grid`."""


@dataclass(frozen=True, eq=False)
class VoxelRegion:
    """A `SpatialRegion` defined by a boolean (z, y, x) array on its own grid."""

    voxels: np.ndarray
    grid: VoxelGrid

    @classmethod
    def from_cropped_mask(cls, mask: RoiMask, grid: VoxelGrid) -> Self:
        """Create the region of `mask`, whose indices refer to `grid`."""
        return cls(mask.voxels, grid.crop(mask.start, mask.stop))

    @property
    def points(self) -> np.ndarray:
        return self.grid.compute_corners(offset_voxels=0.49)

    def rasterise(self, grid: VoxelGrid) -> RoiMask:
        start, stop = grid.compute_bounding_box(self.points)
        if (start == stop).any():
            return RoiMask.from_array(np.zeros((1, 1, 1), bool))
        output_grid = grid.crop(start, stop)
        resampled = sitk.Resample(
            self.grid.make_image(self.voxels),
            size=output_grid.size.tolist(),
            interpolator=sitk.sitkNearestNeighbor,
            outputOrigin=(output_grid.origin - TIE_BREAK_MM).tolist(),
            outputSpacing=output_grid.spacing_mm.tolist(),
            outputDirection=output_grid.direction.ravel().tolist(),
        )
        return RoiMask.from_array(sitk.GetArrayViewFromImage(resampled).view(bool), start)

    def extends_beyond(self, grid: VoxelGrid) -> bool:
        if grid.contains_points(self.grid.compute_corners(offset_voxels=0)):
            return False
        for k, plane in enumerate(self.voxels):  # the corners of the bounding box may be empty
            j, i = np.nonzero(plane)
            centres = self.grid.origin + np.column_stack([i, j, np.full_like(i, k)]) @ self.grid.axes.T
            if not grid.contains_points(centres):
                return True
        return False


def describe_extent(points: np.ndarray) -> str:
    """Format the bounding box of `points`, of shape (n, 3), for an error message."""
    ranges = zip("xyz", points.min(axis=0), points.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in ranges) + " mm"


def format_spacing(spacing_mm: np.ndarray) -> str:
    """Format a voxel size for an error message, such as "0.8 x 1 x 2.5 mm"."""
    return " x ".join(f"{spacing:g}" for spacing in spacing_mm) + " mm"


def compute_position_tolerance_mm(spacing_mm: float) -> float:
    """Return the deviation from a uniform grid that the rounding of slice positions can explain."""
    return min(max(0.1, 0.02 * spacing_mm), 0.25 * spacing_mm)


def fit_slice_spacing(slice_indices: np.ndarray, positions_mm: np.ndarray) -> tuple[float, float, float]:
    """Fit uniformly spaced positions to two or more slices by least squares.

    The spacing is rounded to the shortest decimal within four standard errors of the estimate, which recovers the
    scanner's spacing from rounded positions.

    Args:
        slice_indices: The integer index of each slice, shape (n,).
        positions_mm: The position of each slice along the normal, shape (n,).

    Returns:
        The position of index 0, the spacing and the largest absolute residual, all in mm.
    """
    centred = slice_indices - slice_indices.mean()
    spacing = float(centred @ positions_mm / (centred @ centred))
    residuals = positions_mm - positions_mm.mean() - spacing * centred
    standard_error = np.sqrt(residuals @ residuals / max(len(slice_indices) - 2, 1) / (centred @ centred))
    tolerance = 4 * standard_error + 1e-6 * spacing
    for digits in range(7):
        if (rounded := round(spacing, digits)) and abs(rounded - spacing) <= tolerance:
            spacing = rounded
            break
    intercepts = positions_mm - spacing * slice_indices
    return float(intercepts.mean()), spacing, float(np.abs(intercepts - intercepts.mean()).max())


def orient_to_lps(image: sitk.Image, keep_stored_precision: bool = False) -> sitk.Image:
    """Permute and flip the axes of `image` into LPS orientation, without interpolation.

    Args:
        image: A 3D image. Its spacing is rounded in place if it is already in LPS orientation.
        keep_stored_precision: Skip rounding the spacing to single precision. NIfTI stores spacing as float32, so
            the rounding gives a DICOM series and its NIfTI conversion the same grid.
    """
    orientation = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(image.GetDirection())
    if orientation != "LPS":
        image = sitk.DICOMOrient(image, "LPS")
    if not keep_stored_precision:
        image.SetSpacing([float(str(np.float32(spacing))) for spacing in image.GetSpacing()])
    return image


def require_orthogonal_axes(axes: np.ndarray, file_name: str) -> None:
    """Raise `InputError` unless the columns of `axes` have plausible lengths and are orthogonal to 0.1 degrees."""
    spacing_mm = np.linalg.norm(axes, axis=0)
    if not ((spacing_mm > 1e-3) & (spacing_mm < 1e3)).all():
        raise InputError(
            f"{file_name} has the voxel spacing {format_spacing(spacing_mm)}, expected values between 0.001 and 1000"
        )
    if not np.allclose((axes / spacing_mm).T @ (axes / spacing_mm), np.eye(3), atol=2e-3):
        raise InputError(f"the axes of {file_name} are sheared (gantry tilt): resample it to an orthogonal grid")
