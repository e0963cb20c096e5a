"""The arguments, errors and missing values of `extract_features`."""

import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy import ndimage

from reliomics import InputError
from reliomics.features import FeatureSettings, extract_features, kernels
from tests.support.features import FAMILIES_3D, PAPER_PARAMS, create_image, generate_case, keep_largest_slice

WAVELET_PARAMS = {"imageType": {"Original": {}, "Wavelet": {}}, "featureClass": FAMILIES_3D}


def test_features_match_analytic_values():
    """The gray levels of the two rows are (1, 1, 2) and (1, 3, 2)."""
    image = create_image(np.array([[[0, 10, 30], [20, 60, 40]]]), (2, 1, 5))
    row = extract_features(image, np.ones((1, 2, 3), bool), {"setting": {"force2D": True}}).iloc[0]
    expected = {
        "shape2D_PixelSurface": 12,
        "shape2D_MeshSurface": 11,
        "shape2D_Perimeter": 10 + 2 * 5**0.5,
        "shape_VoxelVolume": 60,
        "firstorder_Median": 25,
        "firstorder_TotalEnergy": 66000,
        "firstorder_Uniformity": 14 / 36,
        "glcm_Contrast": (6 / 4 + 4 / 3 + 5 / 2 + 1 / 2) / 4,
        "glrlm_RunPercentage": (5 + 4 + 6 + 5) / 24,
        "glszm_LargeAreaEmphasis": 14 / 3,
        "gldm_LargeDependenceEmphasis": (27 + 8 + 1) / 6,
    }
    assert {name: row[f"original_{name}"] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("params", "feature_count"), [(PAPER_PARAMS, 439), (WAVELET_PARAMS, 851), ({}, 107)])
def test_standard_feature_sets_have_expected_sizes(params, feature_count):
    assert len(FeatureSettings.load(params).list_feature_names()) == feature_count


def test_names_skips_unneeded_bands_and_families(monkeypatch):
    image, masks = generate_case()
    names = ["wavelet-HLH_glcm_Idm", "original_shape_Sphericity", "wavelet-HLH_firstorder_Mean"]
    all_features = extract_features(image, masks, WAVELET_PARAMS)
    convolution_calls, convolve = [], kernels.filters.convolve
    monkeypatch.setattr(kernels.filters, "convolve", lambda *args: convolution_calls.append(1) or convolve(*args))
    for module in (kernels.glszm, kernels.gldm, kernels.ngtdm):
        monkeypatch.delattr(module, "compute_features")
    selected = extract_features(image, masks, WAVELET_PARAMS, names=names)
    pd.testing.assert_frame_equal(selected, all_features[[names[1], names[2], names[0]]])
    assert len(convolution_calls) == 3  # of 14


@pytest.mark.parametrize("setting", [{}, {"normalize": True, "binWidth": 0.25}, {"resampledPixelSpacing": [1, 1, 1]}])
def test_start_offsets_cropped_masks(setting):
    image, masks = generate_case()
    full_size_masks = np.zeros_like(masks)
    full_size_masks[:, 2:8, 3:15, 1:17] = masks[:, 2:8, 3:15, 1:17]
    params = WAVELET_PARAMS | {"setting": setting}
    cropped_table = extract_features(image, masks[:, 2:8, 3:15, 1:17], params, start=np.array([2, 3, 1]))
    pd.testing.assert_frame_equal(cropped_table, extract_features(image, full_size_masks, params))


def test_label_read_only_and_zero_length_mask_arrays_are_accepted():
    image, masks = generate_case()
    expected = extract_features(image, masks, {})
    pd.testing.assert_frame_equal(extract_features(image, np.where(masks, 4, 1), {"setting": {"label": 4}}), expected)
    masks = np.asfortranarray(masks)
    masks.flags.writeable = False
    pd.testing.assert_frame_equal(extract_features(image, masks, {}), expected)
    assert extract_features(image, masks[:0], {}).shape == (0, 107)


def test_undersized_mask_gives_nan_row():
    image, masks = generate_case(mask_count=5)
    masks[1:4] = False
    masks[2, 5, 5, 5] = masks[3, 5, 5, 3:9] = True

    def find_nan_rows(**setting):
        table = extract_features(image, masks, {"setting": setting})
        assert table.isna().all(axis=1).equals(table.isna().any(axis=1))
        return table.isna().all(axis=1).tolist()

    assert find_nan_rows() == [False, True, True, True, False]
    assert find_nan_rows(minimumROIDimensions=1) == [False, True, True, False, False]
    assert find_nan_rows(minimumROIDimensions=1, minimumROISize=6) == [False, True, True, True, False]
    assert find_nan_rows(resegmentRange=[5000]) == find_nan_rows(resampledPixelSpacing=[90, 90, 90]) == [True] * 5


def test_undefined_family_is_nan_only_for_the_affected_mask():
    image, masks = generate_case()
    masks[1] = keep_largest_slice(masks[1])
    masks[2] = False
    masks[2, 4, 2:12:2, 2:12:2] = True  # no two voxels are adjacent
    table = extract_features(image, masks, {"setting": {"force2D": True}})
    nan_families = [{name.split("_")[1] for name in table.columns[row]} for row in table.isna().to_numpy()]
    assert nan_families == [{"shape2D"}, set(), {"glcm"}]


def test_non_finite_voxel_affects_only_masks_that_contain_it():
    image, masks = generate_case(dtype=np.float32)
    finite_table = extract_features(image, masks, {})
    z, y, x = map(int, np.argwhere(masks[1] & ~masks[0] & ~masks[2])[0])
    for value in (np.nan, -np.inf):
        image[x, y, z] = value
        table = extract_features(image, masks, {})
        pd.testing.assert_frame_equal(table.drop(1), finite_table.drop(1))
        assert table.iloc[1].notna().tolist() == ["_shape_" in name for name in table]


@pytest.mark.parametrize("interpolator", ["sitkBSpline", 3])
def test_two_slice_image_is_resampled_with_mirrored_spline(interpolator):
    image = create_image(np.array([100.0, 500.0])[:, None, None] + np.zeros((2, 6, 6)), (1, 1, 2))
    params = {"setting": {"resampledPixelSpacing": [1, 1, 1], "interpolator": interpolator}}
    row = extract_features(image, np.ones((2, 6, 6), bool), params).iloc[0]
    near, far = ndimage.map_coordinates([100.0, 500.0], [[0.25, 0.75]], mode="mirror")
    assert row.filter(regex="firstorder_(Minimum|Mean|Maximum)$").tolist() == pytest.approx([far, 300, near])


def test_constant_region_has_exact_degenerate_values():
    row = extract_features(create_image(np.full((3, 5, 7), 0.1)), np.ones((3, 5, 7), bool), {}).iloc[0]
    assert row.filter(regex="Skewness|Kurtosis|firstorder_Variance|JointEntropy").tolist() == [0] * 4
    assert row.filter(regex="MCC|glcm_Correlation").tolist() == [1, 1]


def test_too_many_gray_levels_raise():
    image, masks = generate_case()
    with pytest.raises(InputError, match=r"binWidth 1e-09 gives [\d,]+ gray levels in the original image.*4,096"):
        extract_features(image, masks, {"setting": {"binWidth": 1e-9}})
    with pytest.raises(InputError, match="binCount"):
        extract_features(image, masks, {"setting": {"binCount": 10**9}})
    mean = extract_features(image, masks, {"setting": {"binWidth": 1e-9}}, names=["original_firstorder_Mean"])
    assert mean.notna().all(axis=None)  # it needs no bins


def test_too_few_gray_levels_log_one_warning(caplog):
    image, masks = generate_case()
    with caplog.at_level(logging.WARNING, "reliomics"):
        extract_features(image, masks, WAVELET_PARAMS)
        assert not caplog.messages
        extract_features(image, masks, WAVELET_PARAMS | {"setting": {"binWidth": 5000}})
    assert len(caplog.messages) == 1
    assert caplog.messages[0].startswith("binWidth 5000 leaves at most 2 gray level")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"masks": np.ones((2, 22, 19, 10), bool)}, r"shape \(10, 19, 22\), got \(22, 19, 10\)"),
        ({"masks": np.ones((19, 22), bool)}, r"must have shape \(n, z, y, x\)"),
        ({"masks": np.full((10, 19, 22), 255)}, "label"),
        ({"masks": np.linspace(0, 1, 4180).reshape(10, 19, 22)}, "fractions"),
        ({"masks": sitk.Image(22, 19, sitk.sitkUInt8)}, "another grid"),
        ({"start": (0, 1, 0)}, "do not fit"),
        ({"start": (0, 0)}, "start must be three integer"),
        ({"start": (0.6, 0, 0), "masks": np.ones((3, 3, 3), bool)}, "start must be three integer"),
        ({"image": sitk.Image(22, 19, sitk.sitkInt16), "masks": np.ones((19, 22), bool)}, "JoinSeries"),
        ({"image": [1], "masks": sitk.Image(22, 19, 10, sitk.sitkUInt8)}, "image must be a SimpleITK image"),
        ({"image": sitk.Image((22, 19, 10), sitk.sitkVectorUInt8, 3)}, "real scalar pixel type"),
        ({"image": np.zeros((10, 19, 22))}, "needs spacing_mm"),
        ({"names": ["original_glcm_contrast"]}, "the closest match is original_glcm_Contrast"),
        ({"engine": "mirp"}, "engine must be .*, got 'mirp'"),
        ({"threads": 0}, "threads"),
        ({"params": {"setting": {"resampledPixelSpacing": [0.001] * 3}}}, "resampledPixelSpacing"),
        ({"params": {"setting": {"lowerBinEdge": 0}}, "engine": "pyradiomics"}, "no setting lowerBinEdge"),
    ],
)
def test_invalid_argument_raises(overrides, message):
    image, masks = generate_case()
    with pytest.raises(InputError, match=message):
        extract_features(**{"image": image, "masks": masks, "params": {}} | overrides)


def test_worker_thread_exception_propagates(monkeypatch):
    monkeypatch.setattr("reliomics.features.engine.MIN_PARALLEL_VOXEL_PAIRS", 0)
    with pytest.raises(InputError, match="binWidth"):
        extract_features(*generate_case(), {"imageType": {"Original": {}, "Wavelet": {"binWidth": 1e-3}}}, threads=4)


def test_settings_do_not_import_numba_and_cached_kernels_do_not_recompile():
    extract_features(*generate_case(), {})
    script = """
import logging, sys
logging.basicConfig(level=logging.INFO)
from reliomics.features import FeatureSettings, compile_kernels
FeatureSettings.load({})
assert "numba" not in sys.modules
compile_kernels()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["host", "generic"])
def test_compilation_logs_once_and_values_match_on_each_cpu_target(tmp_path, monkeypatch, processor):
    expected = extract_features(*generate_case(), WAVELET_PARAMS)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    if processor == "generic":
        monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    script = f"""
import logging
logging.basicConfig()
logging.getLogger("reliomics").setLevel(logging.INFO)
from reliomics.features import extract_features
from tests.support.features import generate_case
extract_features(*generate_case(), {WAVELET_PARAMS}).to_csv({str(tmp_path / "features.csv")!r}, index=False)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert process.stderr.count("\n") == process.stderr.count("Compiling the feature kernels") == 1
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "features.csv"), expected, rtol=1e-8)
