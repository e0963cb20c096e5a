"""Foreground segmentation and downsampling, shared by the MR algorithms."""

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.masks import make_image_like


def segment_foreground(image: sitk.Image) -> sitk.Image:
    """Segment the voxels that differ from the background, and fill holes: the head, or the brain once it is stripped.

    The threshold is a tenth of the 95th percentile of the above-average contrasts, so it is insensitive to the
    intensity scale and to the amount of air in the field of view.

    Returns:
        A uint8 mask on the grid of `image`.

    Raises:
        InputError: The image is constant.
    """
    from scipy import ndimage

    voxels = sitk.GetArrayViewFromImage(image)
    contrast = np.abs(voxels.astype(np.float32) - np.float32(estimate_background_level(voxels)))
    if not (high_contrast := contrast[contrast > contrast.mean()]).size:
        raise InputError("the image is blank: all its voxels have the same value")
    tissue = contrast > 0.1 * np.percentile(high_contrast, 95)
    # Fill holes slice by slice, since in 3D the ventricles and airways connect to the outside.
    in_plane_structure = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
    gap_labels, gap_count = ndimage.label(~tissue, in_plane_structure)
    is_enclosed = np.ones(gap_count + 1, np.uint8)
    is_enclosed[gap_labels[:, [0, -1]]] = is_enclosed[gap_labels[:, :, [0, -1]]] = 0
    is_enclosed[0] = 1
    return make_image_like(is_enclosed[gap_labels], image)


def estimate_background_level(voxels: np.ndarray) -> float:
    """Return the value of at least 6 of the 8 corners, as in a stripped or normalised image, and otherwise 0."""
    values, counts = np.unique(voxels[np.ix_(*[[0, -1]] * 3)], return_counts=True)
    return float(values[counts.argmax()]) if counts.max() >= 6 else 0.0


def downsample_image(image: sitk.Image, voxel_mm: float) -> sitk.Image:
    """Return a float32 image of the means of blocks about `voxel_mm` wide. No axis shrinks below 4 voxels."""
    factors = [
        max(1, min(round(voxel_mm / spacing_mm), size // 4))
        for spacing_mm, size in zip(image.GetSpacing(), image.GetSize(), strict=True)
    ]
    return sitk.BinShrink(sitk.Cast(image, sitk.sitkFloat32), factors)


def require_volume(image: sitk.Image, operation: str) -> None:
    """Raise `InputError`, naming `operation`, if the image is too thin for a 3D algorithm."""
    if min(image.GetSize()) < 4:
        raise InputError(f"{operation} needs at least 4 voxels along each axis, and the image has {image.GetSize()}")
