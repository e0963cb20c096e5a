"""Property-based tests on degenerate masks and images."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from reliomics.features import extract_features
from tests.support.features import FAMILIES_3D, create_image, find_differences, generate_smooth_noise, run_pyradiomics


def generate_mask(kind, shape, rng):
    mask = np.zeros(shape, bool)
    box = tuple(slice(*sorted(rng.choice(size + 1, 2, replace=False))) for size in shape)
    match kind:
        case "box":
            mask[box] = True
        case "thin":
            axis = rng.integers(3)
            mask.swapaxes(0, axis)[rng.integers(shape[axis])] = True
            mask &= rng.random(shape) < 0.8
        case "holed":
            mask = rng.random(shape) < 0.95
            mask[box] = False
        case "scattered":
            mask = rng.random(shape) < rng.choice([0.03, 0.15, 0.5])
        case "blobs":
            mask = generate_smooth_noise(rng, shape) > 0
    mask[0, 0, 0] = False  # pyradiomics treats a mask that fills the image as empty
    return mask


@st.composite
def draw_case(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (draw(st.integers(1, 7)), draw(st.integers(2, 10)), draw(st.integers(2, 11)))
    values = {
        "noise": rng.normal(0, 60, shape),
        "smooth": 60 * generate_smooth_noise(rng, shape),
        "two levels": 100.0 * rng.integers(2, size=shape),
        "outliers": rng.normal(0, 5, shape) + 900 * (rng.random(shape) < 0.05),
        "flat": np.full(shape, -75.0),
    }[draw(st.sampled_from(["noise", "smooth", "two levels", "outliers", "flat"]))]
    spacing = draw(st.sampled_from([(1.0, 1.0, 1.0), (0.6, 0.9, 2.5), (2.0, 0.5, 1.1)]))
    image = create_image(values.astype(draw(st.sampled_from([np.int16, np.float32, np.float64]))), spacing)
    kinds = draw(st.lists(st.sampled_from(["box", "thin", "holed", "scattered", "blobs"]), min_size=1, max_size=4))
    return image, np.array([generate_mask(kind, shape, rng) for kind in kinds])


SETTING_STRATEGY = st.fixed_dictionaries(
    {"minimumROIDimensions": st.integers(1, 2)},
    optional={
        "binWidth": st.sampled_from([10, 33.3]),
        "binCount": st.sampled_from([1, 5]),
        "force2D": st.booleans(),
        "force2Ddimension": st.integers(0, 2),
        "distances": st.sampled_from([[2], [1, 2]]),
        "gldm_a": st.integers(0, 2),
        "symmetricalGLCM": st.booleans(),
        "weightingNorm": st.sampled_from(["no_weighting", "infinity"]),
    },
)


@settings(max_examples=100, phases=[Phase.generate])  # seeds do not shrink
@given(draw_case(), SETTING_STRATEGY)
def test_features_match_pyradiomics(case, setting):
    pytest.importorskip("radiomics")
    image, masks = case
    params = {"setting": setting, "featureClass": FAMILIES_3D}
    table = extract_features(image, masks, params, threads=1)
    for row, mask in enumerate(masks):
        if table.iloc[row].isna().all():
            with pytest.raises(ValueError, match=r"No labels|1 segmented voxel|too few dimensions"):
                run_pyradiomics(image, mask, params)
            continue
        actual = table.iloc[row]
        try:
            expected = run_pyradiomics(image, mask, params)
        except RuntimeError:  # pyradiomics fails if the mask is too small to have a direction at these distances
            assert np.isnan(actual["original_glcm_Contrast"])
            continue
        for name in ("original_glrlm_RunPercentage", "original_glcm_Contrast"):
            if np.isnan(expected[name]):  # the matrix is empty, yet pyradiomics gives a few of its features 0 or 1
                expected[expected.index.str.startswith(name.rpartition("_")[0])] = np.nan
        # Busyness is defined as 0 if its denominator is 0, but pyradiomics may divide by that sum's rounding error.
        if expected["original_ngtdm_Busyness"] > 1e12:
            expected["original_ngtdm_Busyness"] = 0
        assert find_differences(actual, expected) == {}


@settings(phases=[Phase.generate])
@given(draw_case(), SETTING_STRATEGY)
def test_features_are_independent_of_other_masks_and_thread_count(case, setting):
    image, masks = case
    params = {"setting": setting | {"preCrop": True, "padDistance": 1}, "imageType": {"Wavelet": {}, "Square": {}}}
    with mock.patch("reliomics.features.engine.MIN_PARALLEL_VOXEL_PAIRS", 0):
        batch_table = extract_features(image, masks, params, threads=3)
    for row, mask in enumerate(masks):
        assert find_differences(batch_table.iloc[row], extract_features(image, mask, params, threads=1).iloc[0]) == {}
