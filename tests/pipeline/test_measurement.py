import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from reliomics.imaging.lesion import Lesion
from reliomics.pipeline.measurement import measure_lesion, preprocess_lesion
from reliomics.preprocessing.resampling import Resample
from reliomics.profiles.profile import load_profile
from tests.support.dicom_builders import make_image_like, make_tumour

PAPER = load_profile("lung-ct-paper").settings.model_copy(update={"sampler": "geometric"})
spacings = st.tuples(st.floats(0.6, 1.4), st.floats(0.6, 1.4), st.floats(1.0, 5.0))


def get_box_pixels(region):
    return sitk.GetArrayFromImage(region.image)[region.box]


@settings(max_examples=10)
@given(spacings, st.integers(1, 6))
def test_the_extent_of_the_scan_does_not_matter(spacing, crop_offset):
    image, mask = make_tumour(size=(100, 100, 64), spacing=spacing, radius_mm=7)
    whole, part = (preprocess_lesion(Lesion(image[n:, n:, n:], mask[n:, n:, n:], "x"), PAPER) for n in (0, crop_offset))
    assert np.array_equal(whole.given_mask, part.given_mask)
    assert np.abs(get_box_pixels(whole) - get_box_pixels(part)).max() <= 1  # a value may round either way


@settings(max_examples=10)
@given(spacings)
def test_resampling_preserves_a_linear_gradient(spacing):
    image, mask = make_tumour(size=(90, 90, 50), spacing=spacing)
    slope = sitk.GetArrayFromImage(
        sitk.PhysicalPointSource(sitk.sitkVectorFloat64, image.GetSize(), image.GetOrigin(), spacing)
    )
    region = preprocess_lesion(Lesion(make_image_like(image, slope @ (2, 3, -1) - 100), mask, "x"), PAPER)
    z, y, x = np.argwhere(sitk.GetArrayViewFromImage(region.mask))[0].tolist()
    expected = np.dot(region.image.TransformIndexToPhysicalPoint((x, y, z)), (2, 3, -1)) - 100
    assert region.image[x, y, z] == pytest.approx(expected, abs=0.501)
    assert region.image.GetSpacing() == pytest.approx((1, 1, 3))


def test_an_image_on_the_profiles_grid_is_not_interpolated_again():
    image, mask = make_tumour(spacing=(1, 1, 3))
    region = preprocess_lesion(Lesion(image, mask, "x"), PAPER)
    assert np.array_equal(get_box_pixels(region), sitk.GetArrayFromImage(image)[region.box].clip(-1024, 200))
    assert region.given_mask[region.feature_slices].sum() == sitk.GetArrayFromImage(mask).sum(axis=(1, 2)).max()


def test_a_largest_slice_profile_measures_the_volume_of_each_draw_and_the_features_of_one_slice():
    image, mask = make_tumour(spacing=(1, 1, 3))
    result = measure_lesion(Lesion(image, mask, "x"), PAPER, outlines=10)
    areas = result.draws.outlines.sum(axis=(2, 3))
    assert areas[0].sum() == sitk.GetArrayFromImage(mask).sum()
    assert result.volumes_mm3 == pytest.approx(3 * areas.sum(axis=1))
    assert result.features["original_shape2D_PixelSurface"].tolist() == areas[:, areas[0].argmax()].tolist()


def test_shuffling_preserves_shape_and_shifting_changes_little():
    image, mask = make_tumour(size=(60, 60, 20), spacing=(1, 1, 3), radius_mm=14)
    result = measure_lesion(Lesion(image, mask, "x"), PAPER, outlines=5, perturbations=True)
    area = "original_shape2D_PixelSurface"
    assert result.shuffled[area] == result.features[area][0] == result.sizes[0]
    assert result.shifted[area].to_numpy() == pytest.approx(result.sizes[0], rel=0.07)
    assert result.shifted["original_firstorder_Mean"].nunique() == 4
    assert result.noise == pytest.approx(25, rel=0.35)


@pytest.mark.parametrize("region", ["largest-slice", "volume"])
def test_a_much_larger_reader_mask_is_not_cropped(region):
    (image, small), (_, large) = (make_tumour(size=(80, 80, 40), spacing=(0.9, 0.9, 2), radius_mm=mm) for mm in (6, 28))
    settings = PAPER.model_copy(
        update={"sampler": "readers", "region": region, "features": {"featureClass": {"firstorder": ["Mean"]}}}
    )
    areas = sitk.GetArrayFromImage(large).sum(axis=(1, 2)) * 0.9**2
    expected = 2 * areas.sum() if region == "volume" else areas[18]
    assert measure_lesion(Lesion(image, small, "x"), settings, readers=[large]).sizes[1] == pytest.approx(
        expected, rel=0.04
    )


@pytest.mark.parametrize("region", ["largest-slice", "volume"])
def test_packed_draws_in_batches_give_the_features_of_dense_draws(region, monkeypatch):
    lesion = Lesion(*make_tumour(spacing=(1, 1, 3)), "x")
    settings = PAPER.model_copy(update={"region": region, "features": {"featureClass": {"glcm": []}}})
    expected = measure_lesion(lesion, settings, outlines=5)
    monkeypatch.setattr("reliomics.pipeline.measurement.MAX_DENSE_VOXELS", 0)
    monkeypatch.setattr("reliomics.pipeline.preprocessed_lesion.MAX_BATCH_VOXELS", 0)
    actual = measure_lesion(lesion, settings, outlines=5)
    assert not isinstance(actual.draws.outlines, np.ndarray)
    assert np.array_equal(actual.volumes_mm3, expected.volumes_mm3)
    np.testing.assert_allclose(actual.features, expected.features, rtol=1e-9)


def test_a_distant_stray_voxel_is_reported():
    image, mask = make_tumour(size=(90, 40, 16), spacing=(1, 1, 3))
    assert measure_lesion(Lesion(image, mask, "x"), PAPER, outlines=2).notes == ()
    mask[89, 18, 7] = 1
    (note,) = measure_lesion(Lesion(image, mask, "x"), PAPER, outlines=2).notes
    assert "separate parts" in note and "39 mm past" in note


def test_a_spline_through_two_slices_is_that_of_the_mirrored_image():
    image, mask = (volume[:, :, 7:9] for volume in make_tumour(spacing=(1, 1, 3)))
    resampled = sitk.GetArrayFromImage(Resample(spacing_mm=(0, 0, 1), interpolator="bspline").apply(image, mask)[0])
    coordinates = np.meshgrid((np.arange(6) - 1) / 3, *map(np.arange, resampled.shape[1:]), indexing="ij")
    expected = ndimage.map_coordinates(sitk.GetArrayFromImage(image), coordinates, float, mode="mirror")
    np.testing.assert_allclose(resampled, expected, atol=1e-4)
