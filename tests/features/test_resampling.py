"""B-spline resampling has ITK's bits, since pyradiomics truncates them to an integer."""

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.features.geometry import CroppedMask
from reliomics.features.preparation import prepare_regions
from reliomics.features.settings import ImageSettings
from reliomics.features.task_pool import TaskPool
from reliomics.imaging.masks import make_image_like
from tests.support.features import BAND_FAMILIES, assert_matches_pyradiomics, generate_case

imageoperations = pytest.importorskip("radiomics.imageoperations")

DIRECTIONS = {
    "axial": (1, 0, 0, 0, 1, 0, 0, 0, 1),
    "flipped": (-1, 0, 0, 0, 0, 1, 0, 1, 0),
    "oblique": sitk.Euler3DTransform((0, 0, 0), 0.3, -0.2, 0.7).GetMatrix(),
}


def generate_box_masks(shape, start, mask_count):
    """Generate boxes of many sizes that start near `start`, so that their windows round differently."""
    rng, masks = np.random.default_rng(0), np.zeros((mask_count, *shape), bool)
    for mask in masks:
        first = start + rng.integers(0, (2, 4, 4))
        mask[tuple(map(slice, first, first + rng.integers((2, 4, 8), (5, 9, 40))))] = True
    return masks


def assert_windows_match(image, masks, setting):
    """Compare each mask's window with pyradiomics' resampled image, and return the number of distinct crops."""
    cropped_masks = [CroppedMask.from_array(mask, (0, 0, 0)) for mask in masks]
    regions = prepare_regions(image, cropped_masks, ImageSettings(**setting), TaskPool(1), has_filters=False)
    assert len(regions) == len(masks)
    for region in regions:
        labels = make_image_like(masks[region.row].astype(np.uint8), image)
        values, mask = map(sitk.GetArrayFromImage, imageoperations.resampleImage(image, labels, **setting))
        np.testing.assert_array_equal(region.crop.get_values(region.window), values)
        np.testing.assert_array_equal(region.intensity_mask.to_array(region.window), mask)
    return len({region.crop for region in regions})


@pytest.mark.parametrize("interpolator", ["sitkBSpline", "sitkLinear"])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_each_window_has_its_own_rounding(direction, interpolator):
    image, _ = generate_case(shape=(9, 20, 60), mask_count=1, spacing=(1, 1, 3))
    image.SetDirection(DIRECTIONS[direction])
    image.SetOrigin((-101.3, 40.7, 7.77))
    masks = generate_box_masks((9, 20, 60), np.array((1, 4, 8)), 24)
    setting = {"resampledPixelSpacing": [1, 1, 1], "interpolator": interpolator}
    assert assert_windows_match(image, masks, setting) > 1


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
def test_distant_voxels_change_no_bit(dtype):
    image, _ = generate_case(shape=(6, 16, 260), mask_count=1, spacing=(1, 1, 3), dtype=np.float64)
    image = sitk.GetImageFromArray(sitk.GetArrayFromImage(image).clip(0, 255).astype(dtype))
    masks = generate_box_masks((6, 16, 260), np.array((0, 2, 110)), 1)
    assert_windows_match(image, masks, {"resampledPixelSpacing": [1, 0.7, 1 / 3]})


def test_features_match_where_windows_differ():
    image, _ = generate_case(shape=(9, 20, 60), mask_count=1, spacing=(1, 1, 3))
    params = {"setting": {"resampledPixelSpacing": [1, 1, 1]}, "featureClass": BAND_FAMILIES}
    assert_matches_pyradiomics(image, generate_box_masks((9, 20, 60), np.array((1, 4, 8)), 24), params, [0, 7, 15, 23])
