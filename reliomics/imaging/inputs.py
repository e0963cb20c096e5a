"""Convert the image arguments of the public functions, which take paths, arrays and SimpleITK images alike."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.masks import make_image_like

ImageLike = sitk.Image | np.ndarray | str | os.PathLike[str]
"""An image; its array in (z, y, x) order; or the path of a NIfTI, NRRD or MetaImage file, or of a DICOM series."""

_MAX_OFFSET_VOXELS = 0.01


def convert_to_image(image: ImageLike, spacing_mm: Sequence[float] | None = None) -> sitk.Image:
    """Return `image` as a SimpleITK image. A file keeps its own axes, as with `sitk.ReadImage`.

    Args:
        image: The image.
        spacing_mm: For an array, the voxel size along each of its axes.

    Raises:
        InputError: The file is unreadable, or `spacing_mm` is missing for an array or given for anything else.
    """
    if not isinstance(image, np.ndarray):
        if spacing_mm is not None:
            raise InputError("spacing_mm applies only to an array: a file or a SimpleITK image has its own")
        return _read_path(Path(image)) if isinstance(image, str | os.PathLike) else image
    if spacing_mm is None or np.shape(spacing_mm) != (image.ndim,) or not all(0 < size < np.inf for size in spacing_mm):
        raise InputError(
            f"an array needs spacing_mm, a positive voxel size for each of its {image.ndim} axes in (z, y, x) order, "
            f"got {spacing_mm}; a SimpleITK image or a file has its own"
        )
    result = sitk.GetImageFromArray(image, isVector=False)
    result.SetSpacing([float(size) for size in spacing_mm][::-1])
    return result


def convert_to_mask_array(mask: ImageLike, image: sitk.Image) -> np.ndarray:
    """Return `mask` as an array on the grid of `image`. An array is returned unchanged.

    A mask with its own geometry may be cropped, or have its axes flipped or permuted: that needs no interpolation.

    Raises:
        InputError: The file is unreadable, or the mask's voxels are not voxels of `image`.
    """
    if not isinstance(mask, sitk.Image | str | os.PathLike):
        return np.asarray(mask)
    mask = convert_to_image(mask)
    if mask.GetDimension() != image.GetDimension() or not _shares_lattice(mask, image):
        raise InputError("the mask is on another grid than the image: resample it onto the image first")
    labels = sitk.GetArrayFromImage(sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor))
    if np.count_nonzero(labels) != np.count_nonzero(sitk.GetArrayViewFromImage(mask)):
        raise InputError("part of the mask lies outside the image's grid")
    return labels


def convert_to_mask_image(mask: ImageLike, image: sitk.Image) -> sitk.Image:
    """Like `convert_to_mask_array`, but return a SimpleITK image. One that is given is returned unchanged."""
    if isinstance(mask, sitk.Image):
        return mask
    labels = convert_to_mask_array(mask, image)
    if labels.shape != (shape := image.GetSize()[::-1]):
        raise InputError(f"mask must have the image's (z, y, x) shape {shape}, got {labels.shape}")
    return make_image_like((labels > 0).astype(np.uint8), image)


def _read_path(path: Path) -> sitk.Image:
    from reliomics.imaging.files import read_image  # imports pydicom, which a caller with arrays does not need
    from reliomics.imaging.volume_files import VolumeFile, get_file_format

    return VolumeFile.open(path).read_stored_image() if get_file_format(path) else read_image(path)


def _shares_lattice(mask: sitk.Image, image: sitk.Image) -> bool:
    """Return whether the centre of every voxel of `mask` is that of a voxel of `image`, extended without bounds."""

    def map_index(index: np.ndarray) -> np.ndarray:
        point = mask.TransformContinuousIndexToPhysicalPoint(index.tolist())
        return np.array(image.TransformPhysicalPointToContinuousIndex(point))

    origin = map_index(np.zeros(mask.GetDimension()))
    steps = np.array([map_index(step) - origin for step in np.eye(mask.GetDimension())])
    errors = np.r_[origin - origin.round(), np.array(mask.GetSize()) @ np.abs(steps - steps.round())]
    return bool(np.abs(errors).max() <= _MAX_OFFSET_VOXELS and (np.abs(steps.round()).sum(axis=1) == 1).all())
