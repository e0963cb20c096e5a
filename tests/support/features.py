"""Generated images and masks for the feature tests, and comparison with pyradiomics."""

import logging
import warnings

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy import ndimage

from reliomics.features import extract_features
from reliomics.features.catalog import FAMILIES

BAND_FAMILIES = dict.fromkeys(["firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm"])
FAMILIES_3D = {"shape": None, **BAND_FAMILIES}
PAPER_PARAMS = {
    "setting": {"binWidth": 17, "voxelArrayShift": 1024, "force2D": True, "resampledPixelSpacing": [1, 1, 1]},
    "imageType": {"Original": {}, "Wavelet": {}},
    "featureClass": {
        "shape2D": None,
        "firstorder": None,
        "glcm": [name for name in FAMILIES["glcm"].default_feature_names if name not in ("MCC", "SumAverage")],
        "glrlm": None,
        "glszm": None,
        "gldm": None,
    },
}


def create_image(values, spacing=(1.0, 1.0, 1.0)):
    """Convert a (z, y, x) array to an image with the (x, y, z) `spacing`."""
    image = sitk.GetImageFromArray(values)
    image.SetSpacing(spacing)
    return image


def generate_smooth_noise(rng, shape, sigma=1.0):
    """Generate Gaussian-filtered noise with unit standard deviation."""
    noise = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return noise / noise.std()


def generate_perturbed_masks(mask, mask_count, rng, amplitude=1.5):
    """Return `mask`, followed by copies whose boundary is displaced by smooth noise of `amplitude` voxels."""
    is_planar = mask.any(axis=(1, 2)).sum() == 1
    inside, outside = (
        ndimage.distance_transform_edt(region, (1e3 if is_planar else 2, 1, 1)) for region in (mask, ~mask)
    )
    perturbed = [
        inside - outside + amplitude * generate_smooth_noise(rng, mask.shape, 3) > 0 for _ in range(mask_count - 1)
    ]
    return np.array([mask, *perturbed])


def generate_case(seed=0, shape=(10, 19, 22), mask_count=3, spacing=(0.8, 0.9, 2.1), dtype=np.int16):
    """Generate a noisy image, and overlapping masks around its centre."""
    rng = np.random.default_rng(seed)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, size) if size > 1 else [0] for size in shape), indexing="ij")
    image = create_image((120 * generate_smooth_noise(rng, shape) + 20 * rng.normal(size=shape)).astype(dtype), spacing)
    return image, generate_perturbed_masks(z**2 + y**2 + x**2 < 0.3, mask_count, rng)


def iterate_nsclc_tumours(real_data):
    """Yield the patient ID, image path and mask of each tumour in the NSCLC data."""
    for case in pd.read_csv(real_data / "nsclc" / "cohort.csv").itertuples():
        mask = sitk.GetArrayFromImage(sitk.ReadImage(real_data / "nsclc" / case.mask)) > 0
        if mask.any():
            yield case.patient_id, real_data / "nsclc" / case.image, mask


def keep_largest_slice(mask):
    """Return a copy of `mask` in which all slices but the largest are empty."""
    single_slice = np.zeros_like(mask)
    index = mask.sum(axis=(1, 2)).argmax()
    single_slice[index] = mask[index]
    return single_slice


def run_pyradiomics(image, mask, params):
    """Compute the features of one mask with pyradiomics, including its own parameter validation."""
    extractor = pytest.importorskip("radiomics.featureextractor").RadiomicsFeatureExtractor(params)
    logging.getLogger("radiomics").setLevel(logging.CRITICAL)
    labels = sitk.GetImageFromArray(mask.astype(np.uint8))
    labels.CopyInformation(image)
    extractor.addProvenance(False)
    with warnings.catch_warnings(action="ignore"):
        return pd.Series({name: float(np.real(value)) for name, value in extractor.execute(image, labels).items()})


def find_differences(actual, expected):
    """Return the features whose relative difference exceeds 1e-6, with an absolute tolerance for values near zero.

    Imc2, MCC and the axis lengths are square roots, which turn a rounding error of 1e-14 into 1e-7.
    """
    is_square_root = expected.index.str.contains("Imc2|MCC|AxisLength|Flatness|Elongation")
    is_close = np.isclose(
        actual[expected.index], expected, rtol=1e-6, atol=np.where(is_square_root, 5e-7, 1e-9), equal_nan=True
    )
    return {name: (actual[name], expected[name]) for name in expected.index[~is_close]}


def assert_matches_pyradiomics(image, masks, params, rows=None):
    """Extract all masks in one call, compare `rows` (by default, all) with pyradiomics, and return the table."""
    table = extract_features(image, masks, params, threads=1)
    for row in rows or range(len(masks)):
        expected = run_pyradiomics(image, masks[row], params)
        assert list(table.columns) == list(expected.index)
        assert find_differences(table.iloc[row], expected) == {}, f"mask {row}"
    return table
