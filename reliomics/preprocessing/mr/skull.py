"""Brain segmentation in an MR image of the head."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from reliomics.core.errors import InputError
from reliomics.imaging.masks import make_image_like, resample_mask
from reliomics.preprocessing.mr.registration import register_images
from reliomics.preprocessing.mr.tissue import (
    downsample_image,
    estimate_background_level,
    require_volume,
    segment_foreground,
)

_VOXEL_MM = 1.5
"""The isotropic voxel size at which the morphological operations run."""
_MIN_BRAIN_INTENSITY, _MAX_BRAIN_INTENSITY = 0.65, 1.45
"""Relative to the median intensity deep in the head. Bone and air are darker, and fat is brighter."""
_MIN_EDGE_GRADIENT_PER_MM = 0.08
"""The minimum gradient of an edge, relative to that median. The threshold is higher in a brain of high contrast."""
_EROSION_RADII_MM = (3.0, 4.5, 6.0, 7.5)
"""Tried in order, until one disconnects the brain from the scalp, eyes and neck."""
_SULCUS_RADIUS_MM = 7.0
_TUMOUR_RADIUS_MM = 30.0
"""The radius of the widest concavity that a tumour or its oedema may leave in the brain's surface."""
_MAX_FAT_RADIUS_MM = 4.0
_SCALP_THICKNESS_MM = 5.0


def segment_brain_by_atlas(image: sitk.Image, atlas: sitk.Image, atlas_brain: sitk.Image) -> sitk.Image:
    """Register the head `atlas` affinely to `image`, and return its mask `atlas_brain` on the grid of `image`."""
    return resample_mask(atlas_brain, image, register_images(image, atlas, affine=True))


def segment_brain_by_morphology(image: sitk.Image) -> sitk.Image:
    """Segment the brain as the largest homogeneous component of brain-like intensity, with its concavities closed.

    Returns:
        A mask on the grid of `image`. For an image that is already stripped, it covers all non-background voxels.

    Raises:
        InputError: The image is constant or too thin, or has no such component.
    """
    require_volume(image, "skull stripping")
    resampled = _resample_isotropic(image)
    voxels, head = sitk.GetArrayFromImage(resampled), sitk.GetArrayFromImage(segment_foreground(resampled)) != 0
    head_depth_mm = _compute_depth_mm(head)
    scalp, core = head & (head_depth_mm < _SCALP_THICKNESS_MM), head_depth_mm > head_depth_mm.max() / 3
    core_intensity = np.median(voxels[core])
    tissue = head & (voxels > _MIN_BRAIN_INTENSITY * core_intensity)
    bright = head & (voxels > _MAX_BRAIN_INTENSITY * core_intensity)
    if _is_stripped(voxels, head, tissue):
        original = sitk.GetArrayViewFromImage(image)
        return make_image_like((original != estimate_background_level(original)).astype(np.uint8), image)

    gradient = ndimage.gaussian_gradient_magnitude(voxels, 0.7)
    edges = gradient > max(_MIN_EDGE_GRADIENT_PER_MM * _VOXEL_MM * core_intensity, 2.5 * np.median(gradient[core]))
    tissue_depth_mm = _compute_depth_mm(tissue & ~bright & ~edges)
    for radius_mm in _EROSION_RADII_MM:
        brain = _open_largest_component(tissue_depth_mm, radius_mm, 2 * _VOXEL_MM) & tissue & ~bright
        if (brain & scalp).sum() < 0.002 * brain.sum():
            break

    # A thick bright component in a concavity of the brain is tumour, oedema or fluid, not fat.
    envelope = _close_mask(brain[::3, ::3, ::3], _TUMOUR_RADIUS_MM / 3)  # subsampled, for 27 times fewer voxels
    envelope = envelope[np.ix_(*(np.arange(size) // 3 for size in brain.shape))]
    lesion_cores = (_compute_depth_mm(bright) > _MAX_FAT_RADIUS_MM) & envelope
    brain |= _dilate_mask(lesion_cores, _MAX_FAT_RADIUS_MM + _VOXEL_MM) & tissue & ~scalp

    brain = np.array([ndimage.binary_fill_holes(plane) for plane in _close_mask(brain, _SULCUS_RADIUS_MM)])
    brain &= _open_largest_component(_compute_depth_mm(brain), _SULCUS_RADIUS_MM, _VOXEL_MM)
    return resample_mask(make_image_like((brain & head).astype(np.uint8), resampled), image)


def _resample_isotropic(image: sitk.Image) -> sitk.Image:
    """Resample to `_VOXEL_MM`. Thick slices are upsampled, or erosion could not break connections between slices."""
    downsampled = downsample_image(image, _VOXEL_MM * 0.75)
    size = np.ceil((np.array(downsampled.GetSize()) - 1) * downsampled.GetSpacing() / _VOXEL_MM).astype(int) + 1
    return sitk.Resample(
        downsampled,
        size.tolist(),
        sitk.Transform(),
        sitk.sitkLinear,
        downsampled.GetOrigin(),
        [_VOXEL_MM] * 3,
        downsampled.GetDirection(),
        useNearestNeighborExtrapolator=True,
    )


def _is_stripped(voxels: np.ndarray, head: np.ndarray, tissue: np.ndarray) -> bool:
    """Return whether the background is constant, and the outer layer is neither fat nor separated by dark bone."""
    if head.all() or (voxels[~head] == estimate_background_level(voxels)).mean() < 0.8:
        return False
    main_component = _open_largest_component(_compute_depth_mm(tissue), _EROSION_RADII_MM[1], 2 * _VOXEL_MM)
    outer_layer = tissue & (_compute_depth_mm(head) < 2 * _SCALP_THICKNESS_MM)
    fat = voxels > _MAX_BRAIN_INTENSITY * np.median(voxels[tissue & ~outer_layer])
    outer_count = outer_layer.sum()
    return bool(
        (main_component & outer_layer).sum() > 0.5 * outer_count and (fat & outer_layer).sum() < 0.3 * outer_count
    )


def _compute_depth_mm(mask: np.ndarray) -> np.ndarray:
    """Return each voxel's distance to the nearest voxel outside `mask`."""
    return ndimage.distance_transform_edt(mask) * _VOXEL_MM


def _dilate_mask(mask: np.ndarray, radius_mm: float) -> np.ndarray:
    return _compute_depth_mm(~mask) <= radius_mm if mask.any() else mask


def _close_mask(mask: np.ndarray, radius_mm: float) -> np.ndarray:
    """Fill every concavity of `mask` that a ball of `radius_mm` cannot enter."""
    padding = int(radius_mm / _VOXEL_MM) + 1
    closed = _compute_depth_mm(_dilate_mask(np.pad(mask, padding), radius_mm)) > radius_mm
    return closed[padding:-padding, padding:-padding, padding:-padding] | mask


def _open_largest_component(depth_mm: np.ndarray, radius_mm: float, margin_mm: float) -> np.ndarray:
    """Erode a mask, given as its depth map, by `radius_mm`; dilate its largest component by that plus `margin_mm`."""
    labels, component_count = ndimage.label(depth_mm > radius_mm)
    if not component_count:
        raise InputError("no brain was found in the image: supply a brain mask or an atlas for skull stripping")
    return _dilate_mask(labels == np.bincount(labels.ravel())[1:].argmax() + 1, radius_mm + margin_mm)
