"""Every family, filter and setting gives pyradiomics' values."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.features import extract_features
from reliomics.features.catalog import FAMILIES
from reliomics.features.pyradiomics_engine import restore_sph_harm
from tests.support.features import (
    BAND_FAMILIES,
    FAMILIES_3D,
    PAPER_PARAMS,
    assert_matches_pyradiomics,
    create_image,
    find_differences,
    generate_case,
    generate_perturbed_masks,
    iterate_nsclc_tumours,
    keep_largest_slice,
    run_pyradiomics,
)

pytest.importorskip("radiomics")

SETTINGS = [
    {"binWidth": 7.3},
    {"binWidth": 12.5, "voxelArrayShift": 300},
    {"binCount": 16},
    {"binCount": 13, "binWidth": 3},
    {"force2D": True},
    {"force2D": True, "force2Ddimension": 1},
    {"force2D": True, "force2Ddimension": 2, "distances": [2]},
    {"distances": [1, 2], "gldm_a": 1},
    {"symmetricalGLCM": False},
    *({"weightingNorm": norm} for norm in ["euclidean", "manhattan", "infinity", "no_weighting"]),
    {"weightingNorm": "euclidean", "symmetricalGLCM": False, "distances": [1, 3]},
    {"normalize": True, "normalizeScale": 100, "binWidth": 15},
    {"normalize": True, "removeOutliers": 1.5, "binWidth": 0.2},
    {"resegmentRange": [-100, 150]},
    {"resegmentRange": [90], "minimumROISize": 3},
    {"resegmentRange": [150, -100], "resegmentShape": True},
    {"resegmentRange": [-0.5, 0.7], "resegmentMode": "relative"},
    {"resegmentRange": [-1, 1.5], "resegmentMode": "sigma"},
    {"resampledPixelSpacing": [1, 1, 1]},
    {"resampledPixelSpacing": [1.6, 1.8, 0], "interpolator": "sitkLinear"},  # new voxels are midway between old ones
    {"resampledPixelSpacing": [0, 0, 0.7]},  # a third of the new voxels coincide with old ones
    {"resampledPixelSpacing": [1.1, 1.1, 2], "interpolator": 1, "padDistance": 0},
    {
        "resampledPixelSpacing": [1.5, 1.5, 2],
        "interpolator": "sitkLanczosWindowedSinc",
        "normalize": True,
        "binCount": 9,
    },
    {"resampledPixelSpacing": [1, 1, 1], "interpolator": None},
]
IMAGE_TYPES = [
    {"Wavelet": {}},
    {"Wavelet": {"wavelet": "haar", "level": 2, "force2D": True, "binWidth": 40}},
    {"Wavelet": {"wavelet": "db3", "start_level": 1, "force2D": True, "force2Ddimension": 2}},
    {"LoG": {"sigma": [1, 2.5], "binWidth": 5.1}},
    {"Square": {}, "SquareRoot": {}, "Logarithm": {}, "Exponential": {"binCount": 8}},
    {"Gradient": {}},
    {"Gradient": {"gradientUseSpacing": False}},
    {"LBP2D": {"binWidth": 1}},
    {"LBP2D": {"lbp2DMethod": "ror", "lbp2DRadius": 1.5, "lbp2DSamples": 6, "force2Ddimension": 1, "binWidth": 2}},
    {"LBP3D": {"binWidth": 0.5}},
    {"LBP3D": {"lbp3DLevels": 3, "lbp3DIcosphereRadius": 1.5, "lbp3DIcosphereSubdivision": 0, "binWidth": 0.25}},
]
FILTER_TEST_FAMILIES = {"firstorder": None, "glszm": None}


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_setting_matches(setting):
    assert_matches_pyradiomics(*generate_case(), {"setting": setting, "featureClass": FAMILIES_3D})


@pytest.mark.parametrize("window", [{}, {"preCrop": True, "padDistance": 1}, {"resampledPixelSpacing": [1, 1, 1.7]}])
@pytest.mark.parametrize("image_types", IMAGE_TYPES, ids=str)
def test_filter_matches(image_types, window):
    restore_sph_harm()
    assert_matches_pyradiomics(
        *generate_case(), {"setting": window, "imageType": image_types, "featureClass": FILTER_TEST_FAMILIES}
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_pixel_type_matches(dtype):
    image_types = {"Original": {}, "Wavelet": {"force2D": True}, "LoG": {"sigma": [1.0]}, "LBP2D": {"binWidth": 1}}
    for setting in [{"binWidth": 9.7}, {"binCount": 11, "resampledPixelSpacing": [1, 1, 1.5]}]:
        params = {"setting": setting, "imageType": image_types, "featureClass": FILTER_TEST_FAMILIES}
        assert_matches_pyradiomics(*generate_case(dtype=dtype), params)


def test_oblique_image_matches():
    image, masks = generate_case()
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.3, -0.2, 0.7).GetMatrix())
    image.SetOrigin((-101.3, 40.7, 7.77))
    for spacing in [[1, 1, 1], [1.6, 1.8, 4.2]]:
        assert_matches_pyradiomics(
            image, masks, {"setting": {"resampledPixelSpacing": spacing}, "featureClass": FAMILIES_3D}
        )


def test_default_and_non_default_features_match():
    image, masks = generate_case()
    assert_matches_pyradiomics(image, masks, {"setting": {"label": 1}})
    classes = {name: list(FAMILIES[name].features) for name in ("firstorder", "shape", "shape2D")}
    planar_masks = np.array([keep_largest_slice(mask) for mask in masks])
    assert_matches_pyradiomics(image, planar_masks, {"setting": {"force2D": True}, "featureClass": classes})


def test_single_slice_mask_keeps_its_slice_spacing():
    image, masks = generate_case()
    masks[1] = keep_largest_slice(masks[1])
    assert_matches_pyradiomics(
        image, masks, {"setting": {"resampledPixelSpacing": [1, 1, 1]}, "featureClass": FAMILIES_3D}
    )


def test_two_full_batches_match():
    image, masks = generate_case(mask_count=128)
    assert_matches_pyradiomics(image, masks, {"featureClass": FAMILIES_3D}, rows=[0, 31, 63, 64, 127])


@pytest.mark.parametrize("max_stack_voxels", [2_000, 100_000])
@pytest.mark.parametrize("setting", [{"binCount": 6}, {"binWidth": 60, "weightingNorm": "no_weighting"}], ids=str)
def test_per_mask_bins_and_windows_match(monkeypatch, setting, max_stack_voxels):
    monkeypatch.setattr("reliomics.features.batches.MAX_STACK_VOXELS", max_stack_voxels)
    image_types = {"Original": {}, "LoG": {"sigma": [1.0, 3.0]}}
    params = {
        "setting": setting | {"preCrop": True, "padDistance": 1},
        "imageType": image_types,
        "featureClass": BAND_FAMILIES,
    }
    assert_matches_pyradiomics(*generate_case(mask_count=128), params, rows=[0, 40, 63, 127])


def test_wavelets_wrap_around_each_masks_own_window():
    image, _ = generate_case(shape=(1, 31, 40), spacing=(1, 1, 3))
    masks = np.zeros((6, 1, 31, 40), bool)
    for mask, (top, left, size) in zip(
        masks, [(0, 0, 8), (0, 0, 9), (1, 12, 8), (22, 30, 9), (9, 9, 9), (9, 10, 9)], strict=True
    ):
        mask[0, top : top + size, left : left + size] = True
    assert_matches_pyradiomics(image, masks, PAPER_PARAMS)


def test_every_marching_cubes_pattern_matches():
    cubes = np.array(list(itertools.product([False, True], repeat=8))).reshape(-1, 2, 2, 2)
    masks = np.zeros((256, 4, 5, 6), bool)
    masks[:, 2:, 3:, 4:] = cubes
    masks[:, 0, 0, :2] = masks[:, 0, 1, 0] = True  # so that none is too small, and no cube is at the origin
    assert_matches_pyradiomics(
        create_image(np.zeros((4, 5, 6)), (0.7, 1.3, 2.9)), masks, {"featureClass": {"shape": None}}
    )


def test_both_engines_give_the_same_table():
    image, masks = generate_case(mask_count=5)
    masks[1], masks[2], masks[3] = False, keep_largest_slice(masks[2]), False
    masks[3, 5, 5, 5] = True
    params = {"setting": {"force2D": True}, "imageType": {"Original": {}, "Gradient": {"binWidth": 5}}}
    arguments = {"masks": masks[:, :, 1:, 2:], "start": (0, 1, 2), "params": params}
    actual, expected = extract_features(image, **arguments), extract_features(image, **arguments, engine="pyradiomics")
    assert list(actual.columns) == list(expected.columns)
    assert expected.notna().any(axis=1).tolist() == [True, False, True, False, True]
    assert [find_differences(actual.iloc[row], expected.iloc[row]) for row in range(5)] == [{}] * 5


def check_paper_features(tumours):
    rng, checked_count = np.random.default_rng(0), 0
    for patient, path, mask in tumours:
        image = sitk.Clamp(sitk.ReadImage(path), lowerBound=-1024, upperBound=200)
        masks = generate_perturbed_masks(keep_largest_slice(mask), 4, rng)
        table = extract_features(image, masks, PAPER_PARAMS, threads=1)
        assert table.shape == (4, 439)
        for row in (0, 3):
            assert find_differences(table.iloc[row], run_pyradiomics(image, masks[row], PAPER_PARAMS)) == {}, patient
        checked_count += 1
    return checked_count


def test_paper_features_match_on_lung_tumours(real_data):
    tumours = list(itertools.islice(iterate_nsclc_tumours(real_data), 40))
    border_cases = [case for case in tumours if keep_largest_slice(case[2])[:, [0, -1]].any()]
    assert border_cases
    assert check_paper_features(tumours[:5] + border_cases[:3]) > 5


@pytest.mark.slow
def test_paper_features_match_on_every_lung_tumour(real_data):
    assert check_paper_features(iterate_nsclc_tumours(real_data)) == 295


def check_all_families_and_filters(image, mask, setting, rows):
    """Compare every 3D family on every filter with pyradiomics."""
    restore_sph_harm()
    image_types = {
        name: {} for name in ["Original", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient"]
    }
    image_types |= {"LoG": {"sigma": [2.0]}, "LBP2D": {"binWidth": 1}, "LBP3D": {"binWidth": 0.5}}
    masks = generate_perturbed_masks(mask, 5, np.random.default_rng(0))
    assert_matches_pyradiomics(
        image, masks, {"setting": setting, "imageType": image_types, "featureClass": FAMILIES_3D}, rows
    )


def load_brain_case(real_data):
    labels = sitk.ReadImage(real_data / "brain" / "brain2_label.nrrd")
    return sitk.ReadImage(real_data / "brain" / "brain2_image.nrrd"), sitk.GetArrayFromImage(labels) > 0


def test_all_features_match_on_ct(real_data):
    _, path, mask = next(case for case in iterate_nsclc_tumours(real_data) if 1000 < case[2].sum() < 4000)
    check_all_families_and_filters(sitk.ReadImage(path), mask, {"binWidth": 40}, rows=[1])


def test_all_features_match_on_mr(real_data):
    setting = {"normalize": True, "normalizeScale": 100, "binWidth": 20, "resampledPixelSpacing": [2, 2, 2]}
    check_all_families_and_filters(*load_brain_case(real_data), setting, rows=[1])


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_setting_matches_on_ct_and_mr(real_data, setting):
    _, path, mask = next(case for case in iterate_nsclc_tumours(real_data) if 1000 < case[2].sum() < 4000)
    brain, tumour = load_brain_case(real_data)
    brain = sitk.Cast(brain, sitk.sitkInt16) - 400
    for image, mask_array in [(sitk.ReadImage(path), mask), (brain, tumour)]:
        masks = generate_perturbed_masks(mask_array, 3, np.random.default_rng(0))
        assert_matches_pyradiomics(
            image, masks, {"setting": setting, "featureClass": {"shape": None, **BAND_FAMILIES}}, rows=[0, 2]
        )


@pytest.mark.slow
def test_851_features_match_on_lung_tumours(real_data):
    params = {"imageType": {"Original": {}, "Wavelet": {}}, "featureClass": FAMILIES_3D}
    for _, path, mask in itertools.islice(iterate_nsclc_tumours(real_data), 0, None, 10):
        assert_matches_pyradiomics(
            sitk.ReadImage(path), generate_perturbed_masks(mask, 8, np.random.default_rng(0)), params, rows=[5]
        )
