"""The grid of a resampled image, and the interpolation of intensities on it with the rounding errors of ITK."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self, get_args

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.features import kernels
from reliomics.features.geometry import ImageCrop, VoxelBox
from reliomics.features.settings import ImageSettings, Interpolator

MAX_RESAMPLED_VOXELS = 2**28
_SPLINE_DECAY_RADIUS = 48
"""A voxel's effect on the spline's coefficients shrinks 3.7-fold per voxel, so beyond this it changes no bit."""


@dataclass(frozen=True)
class TargetGrid:
    """A new grid over `source`, in (z, y, x) order. `offset` is its first voxel's continuous index in the source."""

    source: ImageCrop
    spacing_mm: np.ndarray
    box: VoxelBox
    offset: np.ndarray
    thread_count: int

    @classmethod
    def from_spacing(
        cls, source: ImageCrop, spacing_mm: tuple[float, ...], align_centres: bool, thread_count: int
    ) -> Self:
        """Return the grid of `spacing_mm`. IBSI aligns the centres of the two grids, and pyradiomics their corners."""
        old, new, shape = np.array(source.spacing_mm), np.array(spacing_mm), np.array(source.box.shape)
        size = np.ceil(shape * (old / new))
        offset = (shape - 1 - (size - 1) * new / old) / 2 if align_centres else 0.5 * (new - old) / old
        return cls(source, new, VoxelBox.from_shape(tuple(map(int, size))), offset, thread_count)

    @cached_property
    def scale(self) -> np.ndarray:
        """The number of target voxels per source voxel along each axis."""
        return np.array(self.source.spacing_mm) / self.spacing_mm

    def transform_box(self, source_box: VoxelBox, margin: int) -> VoxelBox:
        """Return the box of this grid that covers `source_box` and `margin` further target voxels."""
        scales = self.scale.tolist()
        start = (
            math.floor((index - 0.5) * scale - margin) for index, scale in zip(source_box.start, scales, strict=True)
        )
        stop = (
            math.ceil((index - 0.5) * scale + margin) + 1 for index, scale in zip(source_box.stop, scales, strict=True)
        )
        return VoxelBox(tuple(map(max, start, self.box.start)), tuple(map(min, stop, self.box.stop)))

    def compute_centres(self, box: VoxelBox) -> list[np.ndarray]:
        """Return the continuous indices in the source of the voxels of `box`, along each axis."""
        return [self.offset[axis] + np.arange(box.start[axis], box.stop[axis]) / self.scale[axis] for axis in range(3)]

    def compute_origin(self, box: VoxelBox) -> tuple[float, ...]:
        """Return the physical (x, y, z) position of the first voxel of `box`, with pyradiomics' rounding."""
        start = self.offset + np.array(box.start) / self.scale
        return self.source.image.TransformContinuousIndexToPhysicalPoint(start[::-1].tolist())

    def check_size(self, box: VoxelBox) -> None:
        """Raise `InputError` if `box` has more than `MAX_RESAMPLED_VOXELS` voxels."""
        if math.prod(box.shape) > MAX_RESAMPLED_VOXELS:
            raise InputError(
                f"resampledPixelSpacing {self.spacing_mm[::-1].tolist()} gives a box of "
                f"{' x '.join(map(str, box.shape[::-1]))} voxels, and the limit is {MAX_RESAMPLED_VOXELS:,}: "
                "use a larger spacing"
            )

    def resample_image(
        self, image: sitk.Image, box: VoxelBox, interpolator: int, pixel_type: int, *, extrapolate: bool = False
    ) -> np.ndarray:
        """Sample `image` on a box of this grid. Outside the image, values are 0, or its nearest if `extrapolate`."""
        self.check_size(box)
        resampler = sitk.ResampleImageFilter()
        resampler.SetOutputOrigin(self.compute_origin(box))
        resampler.SetOutputSpacing(self.spacing_mm[::-1].tolist())
        resampler.SetOutputDirection(self.source.image.GetDirection())
        resampler.SetSize(box.shape[::-1])
        resampler.SetInterpolator(interpolator)
        resampler.SetOutputPixelType(pixel_type)
        resampler.SetUseNearestNeighborExtrapolator(extrapolate)
        resampler.SetNumberOfThreads(self.thread_count)
        return sitk.GetArrayFromImage(resampler.Execute(image))

    def create_crop(self, values: np.ndarray, box: VoxelBox) -> ImageCrop:
        """Convert the values of a box of this grid to a crop."""
        image = sitk.GetImageFromArray(values)
        image.SetSpacing(self.spacing_mm[::-1].tolist())
        image.SetDirection(self.source.image.GetDirection())
        image.SetOrigin(self.compute_origin(box))
        return ImageCrop.from_image(image, box)


class Interpolation:
    """The source's intensities on a box of a grid, by any of ITK's interpolators.

    Attributes:
        values: The intensities as float64.
    """

    def __init__(self, grid: TargetGrid, box: VoxelBox, settings: ImageSettings) -> None:
        self._box = box
        self._resample = partial(
            grid.resample_image,
            grid.source.image,
            interpolator=get_interpolator(settings),
            pixel_type=sitk.sitkFloat64,
            extrapolate=settings.ibsi,
        )
        self.values = self._resample(box)

    def resample_window(self, window: VoxelBox, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate voxels again, with the rounding error that they have if only `window` is resampled.

        Args:
            window: A part of the box.
            voxels: Ascending int32 indices in the box, with shape (n, 3).

        Returns:
            The rows of `voxels` that are in `window`, and their values. Those that cannot have changed may be omitted.
        """
        indices = voxels - np.subtract(window.start, self._box.start)
        rows = np.flatnonzero(((indices >= 0) & (indices < window.shape)).all(axis=1))
        return rows, self._resample(window)[tuple(indices[rows].T)] if rows.size else np.empty(0)


class _SplineInterpolation(Interpolation):
    """B-spline interpolation by `kernels.spline`. ITK would decompose the whole image again for every window."""

    def __init__(self, grid: TargetGrid, box: VoxelBox, settings: ImageSettings, has_windows: bool) -> None:
        grid.check_size(box)
        self._grid, self._box = grid, box
        source, centres = grid.source, grid.compute_centres(box)
        support = VoxelBox(tuple(int(axis[0]) for axis in centres), tuple(int(axis[-1]) + 1 for axis in centres))
        support = support.expand(_SPLINE_DECAY_RADIUS, source.box)
        coefficients = sitk.BSplineDecomposition(sitk.GetImageFromArray(source.get_values(support).astype(float)))
        self._spline = sitk.GetArrayFromImage(coefficients), support.start, source.box.shape
        probe = source.create_image(np.zeros((1, 1, 1), np.uint8), source.box)
        probe.SetOrigin((0, 0, 0))  # now the indices of the unit vectors are the columns of ITK's own inverse matrix
        columns = [probe.TransformPhysicalPointToContinuousIndex(point) for point in np.eye(3).tolist()]
        index_to_point = np.reshape(probe.GetDirection(), (3, 3)) * grid.spacing_mm[::-1]
        self._geometry = np.vstack(
            [index_to_point, grid.compute_origin(box), np.transpose(columns), source.image.GetOrigin()]
        )
        # Dividing a row by a power of two is exact, so those positions are the ones that most windows have.
        self._row_length = 1 << box.shape[2].bit_length() if has_windows else box.shape[2]
        self.values = kernels.spline.resample(self._spline, self._geometry, box.shape, self._row_length, settings.ibsi)

    def resample_window(self, window: VoxelBox, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        geometry, bounds = self._geometry.copy(), np.subtract(window, self._box.start)
        geometry[kernels.spline.ORIGIN_ROW] = self._grid.compute_origin(window)
        return kernels.spline.resample_window(self._spline, geometry, self._geometry, self._row_length, voxels, bounds)


def interpolate_source(
    grid: TargetGrid, box: VoxelBox, settings: ImageSettings, has_windows: bool = False
) -> Interpolation:
    """Interpolate the source's intensities on a box of the grid.

    Args:
        grid: The target grid.
        box: The part of the grid to interpolate.
        settings: Supplies `interpolator` and `ibsi`.
        has_windows: Whether `resample_window` will be called. Otherwise the values have ITK's rounding for `box`.

    Raises:
        InputError: If `box` has more than `MAX_RESAMPLED_VOXELS` voxels.
    """
    if get_interpolator(settings) == sitk.sitkBSpline:
        return _SplineInterpolation(grid, box, settings, has_windows)
    return Interpolation(grid, box, settings)


def get_interpolator(settings: ImageSettings) -> int:
    """Resolve a name, or a number as pyradiomics documents it: SimpleITK has since renumbered the B-spline."""
    interpolator = settings.interpolator
    assert interpolator is not None
    return getattr(sitk, interpolator if isinstance(interpolator, str) else get_args(Interpolator)[interpolator - 1])
