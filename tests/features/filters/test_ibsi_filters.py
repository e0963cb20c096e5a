"""IBSI's filters on generated images, against direct implementations of their definitions."""

import itertools

import numpy as np
import pytest
import pywt
from scipy import ndimage

from reliomics import InputError
from reliomics.features import FeatureSettings, extract_features
from reliomics.features.filters import FILTERS
from reliomics.features.geometry import VoxelBox
from tests.support.features import create_image, find_differences, generate_case
from tests.support.ibsi_filters import compute_bands

SCIPY_MODES = {"mirror": "reflect", "nearest": "nearest", "periodic": "wrap", "zero": "constant"}
VALUES = np.random.default_rng(0).integers(-200, 200, (6, 11, 14)).astype(float)
IMAGE_TYPES = {
    "Mean": {"meanSupport": [3]},
    "IbsiLoG": {"sigma": [1.5]},
    "Laws": {"lawsKernels": ["L5E5S3"], "rotationPooling": "max", "lawsEnergyDistance": 2},
    "Gabor": {"gaborSigma": [2], "gaborWavelength": [3], "gaborThetaStep": 45, "rotationPooling": "mean"},
    "SeparableWavelet": {"wavelet": "db2", "waveletBands": ["LLH"], "rotationPooling": "mean"},
    "Simoncelli": {"level": 2},
    "Riesz": {"rieszOrders": [[1, 0, 0]]},
    "RieszLoG": {"sigma": [1.5], "rieszOrders": [[0, 2, 0]]},
    "RieszSimoncelli": {"rieszOrders": [[1, 0, 1]], "padding": "mirror"},
}


def compute_band(values, image_type, spacing=(1.0, 1.0, 1.0), **overrides):
    (band,) = compute_bands(create_image(values, spacing), image_type, overrides).values()
    return band


def convolve_rotations(kernel, mode):
    """Convolve `VALUES` with each distinct right-angle rotation of a dense 2D or 3D kernel."""
    planes = list(itertools.combinations(range(kernel.ndim), 2))
    rotations = {kernel.tobytes(): kernel}
    for _ in range(6):
        rotated = [np.rot90(rotation, axes=plane) for rotation in rotations.values() for plane in planes]
        rotations |= {rotation.tobytes(): rotation for rotation in rotated}
    return [ndimage.convolve(VALUES, np.array(rotation, ndmin=3), mode=mode) for rotation in rotations.values()]


@pytest.mark.parametrize("padding", SCIPY_MODES)
def test_mean_matches_scipy_where_the_support_exceeds_the_image(padding):
    expected = ndimage.uniform_filter(VALUES, 15, mode=SCIPY_MODES[padding])
    assert compute_band(VALUES, "Mean", meanSupport=[15], padding=padding) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("padding", SCIPY_MODES)
def test_laws_energy_matches_dense_convolution(padding):
    kernel = np.einsum("z,y,x->zyx", [0, -1, 2, -1, 0], [-1, -2, 0, 2, 1], [1, 4, 6, 4, 1])
    responses = convolve_rotations(kernel / np.linalg.norm(kernel), SCIPY_MODES[padding])
    expected = ndimage.uniform_filter(np.abs(np.max(responses, axis=0)), 5, mode=SCIPY_MODES[padding])
    assert compute_band(VALUES, "Laws", **IMAGE_TYPES["Laws"], padding=padding) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("pooling", ["max", "mean"])
@pytest.mark.parametrize("letters", ["LH", "HH", "HLL", "HHH"])
def test_pooled_wavelet_matches_dense_convolution(letters, pooling):
    wavelet, kernel = pywt.Wavelet("db2"), np.ones(())
    for letter in reversed(letters):
        kernel = np.multiply.outer(kernel, [*(wavelet.dec_lo if letter == "L" else wavelet.dec_hi), 0])
    overrides = {"wavelet": "db2", "waveletBands": [letters], "rotationPooling": pooling, "force2D": len(letters) == 2}
    expected = getattr(np, pooling)(convolve_rotations(kernel, "reflect"), axis=0)
    assert compute_band(VALUES, "SeparableWavelet", **overrides) == pytest.approx(expected, abs=1e-3)


def test_laplacian_is_isotropic_on_anisotropic_voxels_and_ignores_a_constant():
    z, y, x = np.indices((21, 31, 31)) * np.reshape([2.0, 1, 1], (3, 1, 1, 1))
    band = compute_band(x**2 + 2 * y**2 + 3 * z**2, "IbsiLoG", (1, 1, 2), sigma=[3])
    assert band[10, 15, 15] == pytest.approx(12, rel=0.01)
    assert np.abs(compute_band(np.full((5, 9, 9), -1000), "IbsiLoG", (1, 1, 5), sigma=[1.5])).max() < 1e-3


def test_gabor_matches_dense_convolution_on_anisotropic_pixels():
    y, x = np.mgrid[-12:13, -24:25] * np.reshape([1, 0.5], (2, 1, 1))
    along, across = (x + 3**0.5 * y) / 2, (3**0.5 * x - y) / 2
    kernel = np.exp(-(along**2 + (1.5 * across) ** 2) / 8 + 2j * np.pi * along / 3)
    expected = np.abs(ndimage.convolve(VALUES, kernel[None], mode="nearest"))
    overrides = {"gaborSigma": [2], "gaborWavelength": [3], "gaborGamma": 1.5, "gaborTheta": [60], "padding": "nearest"}
    assert compute_band(VALUES, "Gabor", (0.5, 1, 3), **overrides) == pytest.approx(expected, abs=0.01)


def test_simoncelli_levels_pass_their_own_octave():
    wave = np.broadcast_to(np.cos(2 * np.pi * np.arange(65) * 8 / 65), (3, 5, 65))
    bands = compute_bands(create_image(wave + 100), "Simoncelli", {"level": 3})
    for band, gain in zip(bands.values(), [0, 1, 0], strict=True):
        assert band == pytest.approx(gain * wave, abs=1e-3)


def test_riesz_transform_of_a_cosine_is_a_sine():
    phase = np.broadcast_to(2 * np.pi * np.arange(16)[:, None] / 8, (4, 16, 6))
    along_x, along_y = compute_bands(
        create_image(np.cos(phase)), "Riesz", {"rieszOrders": [[1, 0, 0], [0, 1, 0]]}
    ).values()
    assert along_x == pytest.approx(0, abs=1e-5)
    assert along_y == pytest.approx(np.sin(phase), abs=1e-5)


@pytest.mark.parametrize("padding", SCIPY_MODES)
@pytest.mark.parametrize("image_type", IMAGE_TYPES)
def test_band_on_a_box_is_that_part_of_the_whole_band(image_type, padding):
    image, box = create_image(VALUES), VoxelBox((0, 4, 9), (2, 7, 13))
    overrides = IMAGE_TYPES[image_type] | {"padding": padding}
    whole_bands = compute_bands(image, image_type, overrides)
    for name, band in compute_bands(image, image_type, overrides, box).items():
        assert band == pytest.approx(whole_bands[name][0:2, 4:7, 9:13])


@pytest.mark.parametrize("dimension", range(3))
@pytest.mark.parametrize("image_type", ["Mean", "IbsiLoG", "Gabor", "Simoncelli"])
def test_force_2d_filters_each_slice_alone(image_type, dimension):
    overrides = IMAGE_TYPES[image_type] | {"force2D": True}
    volume_bands = compute_bands(create_image(VALUES), image_type, overrides | {"force2Ddimension": dimension})
    for name, band in compute_bands(create_image(VALUES.take(2, dimension)[None]), image_type, overrides).items():
        assert band[0] == pytest.approx(volume_bands[name].take(2, dimension), abs=1e-3)


def test_many_masks_share_one_filtering_and_keep_their_own_values(monkeypatch):
    image, masks = generate_case(mask_count=70)
    params = {"setting": {"ibsi": True, "resampledPixelSpacing": [1.5] * 3, "binCount": 8}, "imageType": IMAGE_TYPES}
    expected = extract_features(image, masks[69], params).iloc[0]
    calls = []
    for image_type in IMAGE_TYPES:
        apply = FILTERS[image_type].apply
        monkeypatch.setattr(FILTERS[image_type], "apply", lambda *args, apply=apply: calls.append(1) or apply(*args))
    table = extract_features(image, masks, params)
    assert len(calls) == len(IMAGE_TYPES)
    assert table.shape == (70, 10 * 93 + 14)
    assert table.notna().all(axis=None)
    assert find_differences(table.iloc[69], expected) == {}


def test_band_names_state_the_parameters():
    names = FeatureSettings.load(
        {"imageType": IMAGE_TYPES, "featureClass": {"firstorder": ["Mean"]}}
    ).list_feature_names()
    assert [name.removesuffix("_firstorder_Mean") for name in names] == [
        "mean-support3-3D",
        "ibsilog-sigma1p5-3D",
        "laws-L5E5S3-max-energy2-3D",
        "gabor-sigma2-lambda3-gamma1-step45-mean-2D",
        "swt-db2-level1-LLH-mean-3D",
        "simoncelli-level1-3D",
        "simoncelli-level2-3D",
        "riesz-order100-3D",
        "rieszlog-sigma1p5-order020-3D",
        "rieszsimoncelli-level1-order101-3D",
    ]


@pytest.mark.parametrize(
    ("image_types", "setting", "message"),
    [
        ({"Mean": {}}, {}, "meanSupport must be a non-empty list"),
        ({"Mean": {"meanSupport": [4]}}, {}, "odd numbers"),
        ({"Laws": {"lawsKernels": ["L5E5"]}}, {}, "each of 3 axes"),
        ({"Riesz": {"rieszOrders": [[1, 0, 0]]}}, {"force2D": True}, "each of 2 axes"),
        ({"Gabor": IMAGE_TYPES["Gabor"] | {"rotationPooling": None}}, {}, "require each other"),
        ({"Gabor": IMAGE_TYPES["Gabor"] | {"gaborSigma": [500]}}, {}, "gaborSigma gives a kernel radius"),
        ({"Wavelet": {"padding": "mirror"}}, {}, "imageType.Wavelet has no setting padding"),
        ({"Simoncelli": {}}, {"resampledPixelSpacing": [1, 1, 1]}, "require ibsi: true"),
    ],
)
def test_invalid_settings_are_refused(image_types, setting, message):
    with pytest.raises(InputError, match=message):
        extract_features(*generate_case(), {"imageType": image_types, "setting": setting})
