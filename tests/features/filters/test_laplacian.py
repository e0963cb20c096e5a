"""The LoG filter rounds as ITK's does, since the last bit can decide a gray level."""

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.features.filters.laplacian import compute_laplacians_of_gaussians
from reliomics.features.geometry import ImageCrop, VoxelBox
from tests.support.features import create_image, generate_case

OUTPUT_BOX = VoxelBox((2, 0, 5), (10, 17, 70))


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize("sigma_mm", [0.4, 1.5, 5])
def test_band_matches_itk(dtype, sigma_mm):
    image, _ = generate_case(shape=(10, 20, 100), dtype=dtype)
    crop = ImageCrop.from_image(image)
    filtered = sitk.LaplacianRecursiveGaussian(image, sigma_mm, True)
    expected = sitk.GetArrayFromImage(filtered)[OUTPUT_BOX.to_slices(crop.box)]
    (actual,) = compute_laplacians_of_gaussians(crop, crop.box, OUTPUT_BOX, [sigma_mm])
    assert np.mean(actual == expected) > 0.999
    np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize("shape", [(4, 4, 4), (5, 17, 15), (18, 5, 16), (6, 33, 33)], ids=str)
def test_whole_window_matches_itk_at_any_strip_remainder(shape):
    image, _ = generate_case(shape=shape, mask_count=1)
    crop = ImageCrop.from_image(image)
    (actual,) = compute_laplacians_of_gaussians(crop, crop.box, crop.box, [1.5])
    expected = sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(image, 1.5, True))
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_constant_image_gives_exactly_zero():
    crop = ImageCrop.from_image(create_image(np.full((10, 20, 100), -1023.7)))
    assert not np.any(compute_laplacians_of_gaussians(crop, crop.box, OUTPUT_BOX, [1, 3]))
