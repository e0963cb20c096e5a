"""Voxel-wise feature maps, against pyradiomics' voxel-based extraction."""

import logging
import warnings

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics import InputError, compute_feature_maps
from tests.support.dicom_builders import make_image_like
from tests.support.features import create_image, generate_case, iterate_nsclc_tumours

CLASSES = {"firstorder": ["Mean", "Entropy"], "glcm": ["Idn", "JointAverage"], "glrlm": ["HighGrayLevelRunEmphasis"]}


def assert_maps_match_pyradiomics(image, mask, params):
    """Compare keys, geometry and values. pyradiomics has no MCC if a kernel lacks a direction."""
    params = params | {"setting": params.get("setting", {}) | {"additionalInfo": False}}
    extractor = pytest.importorskip("radiomics.featureextractor").RadiomicsFeatureExtractor(params)
    logging.getLogger("radiomics").setLevel(logging.CRITICAL)
    labels = make_image_like(image, mask.astype(np.uint8))
    with warnings.catch_warnings(action="ignore"):
        expected_maps = extractor.execute(image, labels, voxelBased=True)
    maps = compute_feature_maps(image, labels, params, threads=2)
    assert list(maps) == list(expected_maps)
    for name, expected_map in expected_maps.items():
        for getter in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection", "GetPixelID"):
            assert getattr(maps[name], getter)() == pytest.approx(getattr(expected_map, getter)()), (name, getter)
        actual, expected = sitk.GetArrayFromImage(maps[name]), sitk.GetArrayFromImage(expected_map)
        if name.endswith("Busyness"):  # pyradiomics divides by the rounding error of a denominator that is zero
            expected[expected > 1e12] = 0
        if not (name.endswith("MCC") and len(np.unique(expected)) == 1):
            np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    "params",
    [
        {"voxelSetting": {"initValue": float("nan")}},
        {"voxelSetting": {"maskedKernel": False, "initValue": -1.0}},
        {"voxelSetting": {"kernelRadius": 2}, "setting": {"force2D": True, "distances": [1, 2], "gldm_a": 1}},
        {"setting": {"force2D": True, "force2Ddimension": 2, "voxelArrayShift": 100}},
        {"setting": {"binCount": 8, "weightingNorm": "euclidean", "symmetricalGLCM": False}},
        {"voxelSetting": {"kernelRadius": 3}, "setting": {"resegmentRange": [-50, 500]}},
        {"imageType": {"Wavelet": {}, "LoG": {"sigma": [1.0]}, "Square": {}, "Gradient": {}}, "featureClass": CLASSES},
        {"setting": {"resampledPixelSpacing": [1.3, 1.3, 1.7]}, "imageType": {"Wavelet": {}}, "featureClass": CLASSES},
        {
            "voxelSetting": {"kernelRadius": 2, "maskedKernel": False},
            "setting": {"resampledPixelSpacing": [1.3, 1.3, 1.7], "padDistance": 1, "normalize": True, "binWidth": 0.5},
            "featureClass": CLASSES,
        },
        {
            "voxelSetting": {"kernelRadius": 2, "maskedKernel": False},
            "setting": {"preCrop": True, "padDistance": 1},
            "featureClass": CLASSES,
        },
    ],
    ids=str,
)
def test_maps_match_pyradiomics(params):
    image, masks = generate_case(shape=(8, 13, 14))
    image.SetOrigin((5, -7, 11))
    image.SetDirection(sitk.VersorTransform((1, 2, 3), 0.4).GetMatrix())
    assert_maps_match_pyradiomics(image, masks[1], params)


def test_maps_of_scattered_voxels_at_the_image_edge_match_pyradiomics():
    rng = np.random.default_rng(0)
    image = create_image(rng.integers(-100, 100, (5, 8, 9)).astype(np.int16))
    assert_maps_match_pyradiomics(image, rng.random((5, 8, 9)) < 0.15, {})


@pytest.mark.parametrize("tumour_count", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_maps_of_parts_of_real_tumours_match_pyradiomics(real_data, tumour_count):
    for index, (_, image_path, mask) in zip(range(tumour_count), iterate_nsclc_tumours(real_data), strict=False):
        voxels = np.argwhere(mask)
        part = np.zeros_like(mask)
        part[tuple(voxels[np.abs(voxels - voxels[len(voxels) // 2]).max(axis=1) <= 3].T)] = True
        assert_maps_match_pyradiomics(
            sitk.ReadImage(image_path), part, {"voxelSetting": {"maskedKernel": index % 2 == 0}}
        )


def test_mcc_is_defined_where_a_kernel_lacks_a_direction():
    mask = np.zeros((1, 3, 6), bool)
    mask[0, 0] = mask[0, 1, 5] = True
    image = create_image(np.broadcast_to([0, 100] * 3, mask.shape).astype(np.int16))
    (mcc,) = compute_feature_maps(image, mask, {"featureClass": {"glcm": ["MCC"]}}).values()
    assert mcc[1, 0, 0] == pytest.approx(1)  # each gray level determines that of its neighbour


def test_intensity_statistics_need_no_bins():
    values = np.random.default_rng(0).uniform(0, 1e6, (3, 3, 3))  # 40,000 bins of the default width
    (mean,) = compute_feature_maps(
        create_image(values), values > 0, {"featureClass": {"firstorder": ["Mean"]}}
    ).values()
    assert mean[1, 1, 1] == pytest.approx(values.mean())


def test_ibsi_filter_and_resampling_give_the_same_grid_as_the_unfiltered_image():
    image, masks = generate_case()
    params = {
        "setting": {"ibsi": True, "resampledPixelSpacing": [1.5] * 3},
        "voxelSetting": {"kernelRadius": 2, "maskedKernel": False},
        "featureClass": {"firstorder": ["Mean"]},
    }
    (wide_mean,) = compute_feature_maps(image, masks[0], params).values()
    params |= {"imageType": {"Original": {}, "Mean": {"meanSupport": [1]}}}
    for feature_map in compute_feature_maps(image, masks[0], params).values():
        assert feature_map.GetOrigin() == wide_mean.GetOrigin()
        assert sitk.GetArrayFromImage(feature_map) == pytest.approx(sitk.GetArrayFromImage(wide_mean))


@pytest.mark.parametrize(
    ("voxel_count", "classes", "message"),
    [
        (0, {}, "mask is empty"),
        (1, {}, "minimumROIDimensions"),
        (40, {"shape": None}, "only shape features"),
        (40, {"gldzm": None}, "featureClass.gldzm has no voxel-wise maps"),
    ],
)
def test_invalid_input_is_refused(voxel_count, classes, message):
    mask = np.arange(60).reshape(3, 4, 5) < voxel_count
    with pytest.raises(InputError, match=message):
        compute_feature_maps(create_image(np.zeros(mask.shape)), mask, {"featureClass": classes})
