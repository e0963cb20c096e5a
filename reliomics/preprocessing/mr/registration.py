"""Rigid and affine registration by mutual information, which also works between different sequences."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_volume_mm3, resample_mask
from reliomics.preprocessing.mr.tissue import downsample_image, require_volume, segment_foreground

MIN_OVERLAP = 0.7
"""The minimum fraction of the smaller foreground that lies in the other after a successful registration."""
_PYRAMID_LEVELS_MM = (6.0, 4.0, 2.0)
_METRIC_SAMPLE_COUNT = 20_000
_HEAD_RADIUS_MM = 70.0
"""The optimiser's unit of length, so that equal steps in rotation and translation move the head about equally."""


class _PyramidLevel(NamedTuple):
    """The two images at a voxel size of about `voxel_mm`, with their geometry in units of `_HEAD_RADIUS_MM`."""

    fixed: sitk.Image
    moving: sitk.Image
    voxel_mm: float


def register_images(fixed: sitk.Image, moving: sitk.Image, *, affine: bool = False) -> sitk.Transform:
    """Register two 3D images of the same anatomy.

    Args:
        fixed: The reference image.
        moving: The image to align with it.
        affine: Whether to refine the rigid transform to an affine one.

    Returns:
        The transform from points of `fixed` to points of `moving`, as `sitk.Resample` expects.

    Raises:
        InputError: An image is constant or too thin, or the registered images overlap by less than `MIN_OVERLAP`.
    """
    for image in (fixed, moving):
        require_volume(image, "registration")
    levels = [
        _PyramidLevel(_downsample_and_rescale(fixed, voxel_mm), _downsample_and_rescale(moving, voxel_mm), voxel_mm)
        for voxel_mm in _PYRAMID_LEVELS_MM
    ]
    foregrounds = segment_foreground(levels[-1].fixed), segment_foreground(levels[-1].moving)
    centred = sitk.Euler3DTransform(sitk.CenteredTransformInitializer(*foregrounds, sitk.Euler3DTransform()))
    # Scans of one session are almost aligned already, even if their coverage differs; other pairs need centring.
    initial_transforms = [centred, sitk.Euler3DTransform(centred.GetCenter())]

    def compute_overlap(transform: sitk.Transform) -> float:
        intersection = foregrounds[0] & resample_mask(foregrounds[1], foregrounds[0], transform)
        return compute_volume_mm3(intersection) / min(map(compute_volume_mm3, foregrounds))

    costs = [_optimise_transform(initial, levels[0]) for initial in initial_transforms]
    # Moving the images apart can also increase mutual information, so results with a low overlap rank last.
    has_low_overlap = [compute_overlap(initial) < MIN_OVERLAP for initial in initial_transforms]
    rigid = initial_transforms[np.lexsort((costs, has_low_overlap))[0]]
    transform = sitk.AffineTransform(rigid.GetMatrix(), rigid.GetTranslation(), rigid.GetCenter()) if affine else rigid
    for level in levels if affine else levels[1:]:
        _optimise_transform(transform, level)
    if (overlap := compute_overlap(transform)) < MIN_OVERLAP:
        raise InputError(
            f"registration failed: the two images overlap by {overlap:.0%}; do they show the same anatomy?"
        )
    transform.SetCenter(np.multiply(transform.GetCenter(), _HEAD_RADIUS_MM).tolist())
    transform.SetTranslation(np.multiply(transform.GetTranslation(), _HEAD_RADIUS_MM).tolist())
    return transform


def transform_reference_grid(reference: sitk.Image, rigid: sitk.Transform) -> sitk.Image:
    """Return an empty image with the grid of `reference`, mapped by `rigid` into the patient's coordinates.

    Resampling onto it gives the voxels of the registered image, while masks keep their position in the patient's scan.
    """
    grid = sitk.Image(reference.GetSize(), sitk.sitkUInt8)
    grid.SetSpacing(reference.GetSpacing())
    grid.SetOrigin(rigid.TransformPoint(reference.GetOrigin()))
    rotation = np.reshape(sitk.Euler3DTransform(rigid).GetMatrix(), (3, 3))
    grid.SetDirection((rotation @ np.reshape(reference.GetDirection(), (3, 3))).ravel().tolist())
    return grid


def _downsample_and_rescale(image: sitk.Image, voxel_mm: float) -> sitk.Image:
    """Downsample to about `voxel_mm`, and express the geometry in units of `_HEAD_RADIUS_MM`."""
    downsampled = downsample_image(image, voxel_mm)
    downsampled.SetSpacing(np.divide(downsampled.GetSpacing(), _HEAD_RADIUS_MM).tolist())
    downsampled.SetOrigin(np.divide(downsampled.GetOrigin(), _HEAD_RADIUS_MM).tolist())
    return downsampled


def _optimise_transform(transform: sitk.Transform, level: _PyramidLevel) -> float:
    """Optimise `transform` in place, and return the final cost, which is infinite if the images do not overlap."""
    voxel_size = level.voxel_mm / _HEAD_RADIUS_MM
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, _METRIC_SAMPLE_COUNT / level.fixed.GetNumberOfPixels()), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        voxel_size / 2, voxel_size / 200, 100, relaxationFactor=0.6, gradientMagnitudeTolerance=1e-10
    )
    method.SetInitialTransform(transform, inPlace=True)
    method.SetNumberOfWorkUnits(1)  # a fixed summation order makes the result independent of the core count
    try:
        method.Execute(level.fixed, level.moving)
    except RuntimeError:  # ITK raises this when no sample lies in both images
        return float("inf")
    return method.GetMetricValue() if method.GetMetricNumberOfValidPoints() > 100 else float("inf")
