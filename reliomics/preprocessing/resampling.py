"""The preprocessing step that changes the voxel size."""

from typing import Annotated, Literal

import numpy as np
import SimpleITK as sitk
from pydantic import Field, NonNegativeFloat, PositiveInt

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_bounding_box, find_largest_slice
from reliomics.preprocessing.base import NO_AUXILIARY_IMAGES, AuxiliaryImages, PreprocessingStep

MAX_RESAMPLED_VOXELS = 500_000_000
GridShift = tuple[float, float, float]
"""An offset of the grid in voxels, along x, y and z."""


class Resample(PreprocessingStep):
    """Interpolate to a new voxel size. The mask is interpolated linearly and thresholded at 0.5.

    The grid is anchored to the lesion, so the result does not depend on how much of the scan surrounds it. An image
    that already has the resulting voxel size is not interpolated again.
    """

    step: Literal["resample"] = "resample"
    spacing_mm: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    """In x, y, z order. 0 keeps the image's own spacing along that axis."""
    interpolator: Literal["linear", "bspline"] = "linear"
    round: bool = False
    """Round the interpolated intensities to integers, as for HU."""
    slice_stride: PositiveInt = 1
    """After interpolation keep every n-th slice, chosen so that the lesion's largest slice is kept."""
    grid_offset: Annotated[float, Field(ge=0, le=1)] = 0
    """Moves the new grid by this fraction of a voxel along each axis. At 0, new slices can coincide with the scan's and
    are then not interpolated; 0.25 gives the mean smoothing of a randomly placed grid."""

    def apply(
        self, image: sitk.Image, mask: sitk.Image, auxiliary_images: AuxiliaryImages = NO_AUXILIARY_IMAGES
    ) -> tuple[sitk.Image, sitk.Image]:
        return self.resample(image, mask)

    def resample(
        self, image: sitk.Image, mask: sitk.Image, margin_mm: float | None = None, shift: GridShift = (0, 0, 0)
    ) -> tuple[sitk.Image, sitk.Image]:
        """Like `apply`, with an optional crop and shift.

        Args:
            image: A 3D image.
            mask: The lesion's binary mask, on the grid of `image`.
            margin_mm: If given, the output covers only this margin around the mask.
            shift: The offset of the output grid, in output voxels.

        Raises:
            InputError: The resampled mask is empty, or the output would exceed `MAX_RESAMPLED_VOXELS`.
        """
        spacing_mm = np.where(self.spacing_mm, self.spacing_mm, image.GetSpacing())
        output_spacing_mm = spacing_mm * (1, 1, self.slice_stride)
        is_resampled = np.allclose(image.GetSpacing(), output_spacing_mm, rtol=1e-4)
        if is_resampled and not any(shift):
            return image, mask
        # A profile that keeps the scan's slices never interpolates between them, and a single slice has no neighbour.
        is_shiftable = (np.array(image.GetSize()) > 1) & ((np.array(self.spacing_mm) > 0) | (not any(self.spacing_mm)))
        shift_mm = spacing_mm * np.add(shift, 0 if is_resampled else self.grid_offset) * is_shiftable
        grid = _compute_output_grid(mask, output_spacing_mm if is_resampled else spacing_mm, shift_mm, margin_mm)
        mask = sitk.Resample(mask, interpolator=sitk.sitkLinear, outputPixelType=sitk.sitkFloat32, **grid) >= 0.5
        if not sitk.GetArrayViewFromImage(mask).any():
            raise InputError(f"the outline is too small: it is empty after resampling to spacing_mm={self.spacing_mm}")
        if self.slice_stride > 1 and not is_resampled:
            mask = mask[:, :, find_largest_slice(mask) % self.slice_stride :: self.slice_stride]
        interpolator = sitk.sitkLinear if self.interpolator == "linear" else sitk.sitkBSpline
        if self.interpolator == "bspline":  # ITK reads out of bounds on an axis of 2 voxels; padding keeps the spline
            image = sitk.WrapPad(image, (0, 0, 0), [int(size == 2) for size in image.GetSize()])
        image = sitk.Resample(image, mask, sitk.Transform(), interpolator, 0, sitk.sitkFloat64)
        # The offset makes exact halves round up, regardless of floating-point noise in the origin.
        return (sitk.Round(image + 1e-6) if self.round else image), mask


def _compute_output_grid(
    mask: sitk.Image, spacing_mm: np.ndarray, shift_mm: np.ndarray, margin_mm: float | None
) -> dict:
    """Return `sitk.Resample` arguments for a grid anchored at the mask's bounding box, and inside the image."""
    input_spacing_mm = np.array(mask.GetSpacing())
    step = spacing_mm / input_spacing_mm  # from here on, lengths are in input voxels
    corner = np.array([axis.start for axis in compute_bounding_box(mask)[::-1]])
    anchor = corner - 0.5 + step / 2 + shift_mm / input_spacing_mm
    box = [slice(0, n) for n in mask.GetSize()] if margin_mm is None else compute_bounding_box(mask, margin_mm)[::-1]
    first_index = np.ceil(([axis.start - 0.499 for axis in box] - anchor) / step)
    last_index = np.floor(([axis.stop - 0.501 for axis in box] - anchor) / step)
    size = np.maximum(last_index - first_index + 1, 1)
    if size.prod() > MAX_RESAMPLED_VOXELS:
        raise InputError(
            f"resampling to {spacing_mm.tolist()} mm would give {size.prod():,.0f} voxels, "
            f"and the limit is {MAX_RESAMPLED_VOXELS:,}: choose a larger spacing"
        )
    return {
        "size": size.astype(int).tolist(),
        "outputOrigin": mask.TransformContinuousIndexToPhysicalPoint((anchor + first_index * step).tolist()),
        "outputSpacing": spacing_mm.tolist(),
        "outputDirection": mask.GetDirection(),
    }
