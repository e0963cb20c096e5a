"""Operations on binary masks: bounding boxes, cropping, resampling and size."""

import numpy as np
import SimpleITK as sitk

BoundingBox = tuple[slice, slice, slice]
"""Index ranges in (z, y, x) order."""


def compute_array_bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """Return one slice per axis that bounds the non-zero elements of `mask`, which must have at least one."""
    box: list[slice] = []
    for axis in range(mask.ndim):
        # Restricting the search to the ranges of the previous axes avoids rescanning the whole array.
        other_axes = tuple(other for other in range(mask.ndim) if other != axis)
        indices = np.flatnonzero(mask[tuple(box)].any(axis=other_axes))
        box.append(slice(int(indices[0]), int(indices[-1]) + 1))
    return tuple(box)


def compute_bounding_box(mask: sitk.Image, margin_mm: float = 0.0) -> BoundingBox:
    """Return the bounding box of a non-empty `mask`, grown by `margin_mm` and clipped to the image."""
    voxels = sitk.GetArrayViewFromImage(mask)
    margins = [int(np.ceil(margin_mm / spacing - 1e-6)) for spacing in mask.GetSpacing()[::-1]]
    z, y, x = (
        slice(max(extent.start - margin, 0), min(extent.stop + margin, size))
        for extent, margin, size in zip(compute_array_bounding_box(voxels), margins, voxels.shape, strict=True)
    )
    return z, y, x


def compute_patient_bounds(mask: sitk.Image) -> np.ndarray:
    """Return the minimum and maximum patient coordinates of the mask's bounding box in mm, shape (2, 3)."""
    box = crop_image(mask, compute_bounding_box(mask))
    corners = [
        box.TransformContinuousIndexToPhysicalPoint((np.array(corner) * box.GetSize() - 0.5).tolist())
        for corner in np.ndindex(2, 2, 2)
    ]
    return np.array([np.min(corners, axis=0), np.max(corners, axis=0)])


def compute_gap_mm(first_bounds: np.ndarray, second_bounds: np.ndarray) -> float:
    """Return the distance between two results of `compute_patient_bounds`, which is 0 if they overlap."""
    gaps = np.maximum(first_bounds[0] - second_bounds[1], second_bounds[0] - first_bounds[1])
    return float(np.linalg.norm(gaps.clip(0)))


def crop_image(image: sitk.Image, box: BoundingBox) -> sitk.Image:
    """Crop `image` to `box`, preserving its position in patient coordinates."""
    return image[box[::-1]]


def make_image_like(voxels: np.ndarray, reference: sitk.Image) -> sitk.Image:
    """Convert a (z, y, x) array into an image with the origin, spacing and direction of `reference`."""
    image = sitk.GetImageFromArray(voxels)
    image.CopyInformation(reference)
    return image


def resample_mask(mask: sitk.Image, reference: sitk.Image, transform: sitk.Transform | None = None) -> sitk.Image:
    """Resample a mask by linear interpolation and threshold it at 0.5.

    Args:
        mask: Non-zero inside the ROI.
        reference: The image that defines the output grid.
        transform: Maps points of `reference` to points of `mask`. The default is the identity.

    Returns:
        A uint8 mask of zeros and ones on the grid of `reference`.
    """
    transform = transform or sitk.Transform()
    return sitk.Resample(mask != 0, reference, transform, sitk.sitkLinear, 0, sitk.sitkFloat32) >= 0.5


def count_voxels(masks: np.ndarray) -> np.ndarray:
    """Count the non-zero elements of each `masks[i]`. This is many times faster than a sum over axes."""
    return np.array([np.count_nonzero(mask) for mask in masks])


def compute_volume_mm3(mask: sitk.Image) -> float:
    """Return the number of non-zero voxels multiplied by the voxel volume."""
    return float(np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * np.prod(mask.GetSpacing()))


def find_largest_slice(mask: sitk.Image) -> int:
    """Return the index of the first axial slice with the largest mask area."""
    return int(count_voxels(sitk.GetArrayViewFromImage(mask)).argmax())
