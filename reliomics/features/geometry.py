"""The data types that locate voxels: boxes, cropped masks, image crops and regions. All use (z, y, x) order."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import SimpleITK as sitk

from reliomics.features import kernels

GridIndex = tuple[int, ...]


class VoxelBox(NamedTuple):
    """The voxels from `start` up to, but not including, `stop`."""

    start: GridIndex
    stop: GridIndex

    @classmethod
    def from_shape(cls, shape: GridIndex) -> "VoxelBox":
        """Return the box that covers a whole array."""
        return cls((0,) * len(shape), tuple(shape))

    @classmethod
    def enclose(cls, boxes: Iterable["VoxelBox"]) -> "VoxelBox":
        """Return the bounding box of one or more boxes."""
        starts, stops = zip(*boxes, strict=True)
        return cls(tuple(map(min, zip(*starts, strict=True))), tuple(map(max, zip(*stops, strict=True))))

    @property
    def shape(self) -> GridIndex:
        """The number of voxels along each axis."""
        return tuple(map(operator.sub, self.stop, self.start))

    def expand(self, margin: int, bounds: "VoxelBox | None" = None) -> "VoxelBox":
        """Return this box with `margin` voxels added on every side, clipped to `bounds` if given."""
        start, stop = [index - margin for index in self.start], [index + margin for index in self.stop]
        if bounds is None:
            return VoxelBox(tuple(start), tuple(stop))
        return VoxelBox(tuple(map(max, start, bounds.start)), tuple(map(min, stop, bounds.stop)))

    def to_slices(self, outer: "VoxelBox") -> tuple[slice, ...]:
        """Return the slices that select this box from an array that covers `outer`."""
        return tuple(map(slice, map(operator.sub, self.start, outer.start), map(operator.sub, self.stop, outer.start)))


@dataclass(frozen=True, slots=True)
class CroppedMask:
    """A non-empty boolean mask, cropped to its bounding box."""

    voxels: np.ndarray
    box: VoxelBox

    @classmethod
    def from_array(cls, voxels: np.ndarray, start: GridIndex) -> Self | None:
        """Crop a boolean array whose first voxel has the index `start`. Return None if it is empty."""
        z0, y0, x0, z1, y1, x1 = kernels.packing.find_bounding_box(np.ascontiguousarray(voxels).view(np.uint8))
        if not z1:
            return None
        z, y, x = start
        return cls(voxels[z0:z1, y0:y1, x0:x1], VoxelBox((z + z0, y + y0, x + x0), (z + z1, y + y1, x + x1)))

    def to_array(self, box: VoxelBox) -> np.ndarray:
        """Return the mask as a boolean array that covers `box`, which must contain it."""
        voxels = np.zeros(box.shape, bool)
        voxels[self.box.to_slices(box)] = self.voxels
        return voxels


@dataclass(frozen=True, eq=False)
class ImageCrop:
    """A box of an image, on its own grid or on a resampled one. Regions with the same crop can share work.

    Attributes:
        image: The voxels of `box`. It owns the memory that `values` views.
        box: The position of `image` in the whole grid.
        values: A read-only array view of `image`.
        spacing_mm: The voxel spacing.
    """

    image: sitk.Image
    box: VoxelBox
    values: np.ndarray
    spacing_mm: tuple[float, ...]

    @classmethod
    def from_image(cls, image: sitk.Image, box: VoxelBox | None = None) -> Self:
        """Wrap an image that covers `box`, or by default the whole grid."""
        values = sitk.GetArrayViewFromImage(image)
        return cls(image, box or VoxelBox.from_shape(values.shape), values, image.GetSpacing()[::-1])

    def get_values(self, box: VoxelBox) -> np.ndarray:
        """Return a view of the intensities in `box`."""
        return self.values[box.to_slices(self.box)]

    def create_image(self, values: np.ndarray, box: VoxelBox) -> sitk.Image:
        """Convert `values` to an image at the physical position of `box`."""
        image = sitk.GetImageFromArray(values)
        image.SetSpacing(self.image.GetSpacing())
        image.SetDirection(self.image.GetDirection())
        image.SetOrigin(self.image.TransformIndexToPhysicalPoint(np.subtract(box.start, self.box.start)[::-1].tolist()))
        return image

    def extract_image(self, box: VoxelBox) -> sitk.Image:
        """Copy `box` into an image with this spacing, but with the default origin and direction."""
        image = sitk.GetImageFromArray(self.get_values(box))
        image.SetSpacing(self.image.GetSpacing())
        return image


@dataclass(frozen=True, slots=True)
class MaskRegion:
    """One input mask after resampling and resegmentation, with the image in which it is measured.

    Attributes:
        row: The index of the input mask, and so of its row in the feature table.
        crop: The image.
        window: The input of the filters. When pyradiomics resamples or crops, it is the padded box of this one mask.
        shape_mask: The mask for shape features (IBSI's morphological mask).
        intensity_mask: The resegmented mask, for all other features.
    """

    row: int
    crop: ImageCrop
    window: VoxelBox
    shape_mask: CroppedMask
    intensity_mask: CroppedMask
