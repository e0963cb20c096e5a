"""The dispersion, intensity histogram and intensity-volume histogram families, against their definitions."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import stats

from reliomics.features import extract_features
from tests.support.features import create_image, generate_case


def extract_family(image, masks, family, setting, image_type="Original"):
    params = {"setting": setting, "imageType": {image_type: {}}, "featureClass": {family: None}}
    return (
        extract_features(image, masks, params).rename(columns=lambda name: name.rpartition("_")[2]).to_dict("records")
    )


def compute_expected_dispersion(x):
    lower, upper = np.percentile(x, [25, 75])
    return {
        "MedianAbsoluteDeviation": np.abs(x - np.median(x)).mean(),
        "CoefficientOfVariation": stats.variation(x),
        "QuartileCoefficientOfDispersion": (upper - lower) / (upper + lower),
    }


def test_dispersion_matches_definitions():
    image, masks = generate_case(dtype=np.float64)
    for row, mask in zip(extract_family(image, masks, "dispersion", {}), masks, strict=True):
        assert row == pytest.approx(compute_expected_dispersion(sitk.GetArrayFromImage(image)[mask]))


@pytest.mark.parametrize("setting", [{"binWidth": 40, "lowerBinEdge": -1000}, {"binCount": 9}, {"ibsi": True}])
def test_histogram_matches_definitions(setting):
    image, masks = generate_case(dtype=np.float64)
    for row, mask in zip(extract_family(image, masks, "histogram", setting), masks, strict=True):
        values = sitk.GetArrayFromImage(image)[mask]
        x = (values - setting.get("lowerBinEdge", values.min())) // setting.get("binWidth", 25) + 1
        if "binCount" in setting:
            x = np.minimum(np.floor(9 * (values - values.min()) / np.ptp(values)) + 1, 9)
        counts, (p10, p90) = np.bincount(x.astype(int))[1:], np.percentile(x, [10, 90])
        gradients, robust = np.gradient(counts), x[(x >= p10) & (x <= p90)]
        assert row == pytest.approx(
            {
                "Mean": x.mean(),
                "Variance": x.var(),
                "Skewness": stats.skew(x),
                "Kurtosis": stats.kurtosis(x),
                "Median": np.median(x),
                "Minimum": x.min(),
                "10Percentile": p10,
                "90Percentile": p90,
                "Maximum": x.max(),
                "InterquartileRange": stats.iqr(x),
                "Range": np.ptp(x),
                "MeanAbsoluteDeviation": np.abs(x - x.mean()).mean(),
                "RobustMeanAbsoluteDeviation": np.abs(robust - robust.mean()).mean(),
                "Mode": min(np.flatnonzero(counts == counts.max()) + 1, key=lambda level: abs(level - x.mean())),
                "MaximumGradient": gradients.max(),
                "MaximumGradientLevel": gradients.argmax() + 1,
                "MinimumGradient": gradients.min(),
                "MinimumGradientLevel": gradients.argmin() + 1,
                **compute_expected_dispersion(x),
            }
        )


def test_histogram_ties():
    values = np.array([5, 6, 6, 7, 7, 8, 8, 9, 9, 9, 10, 10, 10, 11, 11, 11]).reshape(1, 4, 4)
    (row,) = extract_family(create_image(values), values > 0, "histogram", {"binWidth": 1, "lowerBinEdge": 1})
    assert [row["Mode"], row["MinimumGradient"], row["MinimumGradientLevel"]] == [9, 0, 1]


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"resegmentRange": [-500, 500]},
        {"resegmentRange": [-100]},
        {"resegmentRange": [-300, 300], "ivhBinWidth": 2.5},
        {"ivhBinCount": 101},
    ],
)
def test_ivh_matches_the_explicit_curve(setting):
    image, masks = generate_case()
    for row, mask in zip(extract_family(image, masks, "ivh", setting), masks, strict=True):
        x = sitk.GetArrayFromImage(image)[mask].astype(float)
        limits = setting.get("resegmentRange", [x.min()])
        low, high = [*limits, x.max()][:2]
        x, grid = x[(x >= low) & (x <= high)], np.arange(low, high + 1)
        if "ivhBinWidth" in setting:
            grid = np.arange(low + 1.25, high, 2.5)
            x = grid[np.digitize(x, grid - 1.25) - 1]
        if "ivhBinCount" in setting:
            x, grid = np.minimum(101 * (x - low) // (high - low) + 1, 101), np.arange(1, 102)
        volumes, fractions = (x >= grid[:, None]).mean(axis=1), np.arange(grid.size) / (grid.size - 1)
        v10, v90 = (volumes[fractions >= fraction].max() for fraction in (0.1, 0.9))
        i10, i90 = (grid[volumes <= fraction].min() for fraction in (0.1, 0.9))
        assert row == pytest.approx(
            {
                "VolumeAtIntensity10": v10,
                "VolumeAtIntensity90": v90,
                "VolumeDifference": v10 - v90,
                "IntensityAtVolume10": i10,
                "IntensityAtVolume90": i90,
                "IntensityDifference": i10 - i90,
                "AreaUnderCurve": np.trapezoid(volumes, fractions),
            }
        )


def test_ivh_of_continuous_intensities_is_the_limit_of_narrow_bins():
    image, masks = generate_case(dtype=np.float64, mask_count=1)
    (continuous,), (binned,) = (extract_family(image, masks, "ivh", s) for s in ({}, {"ivhBinWidth": 1e-6}))
    assert continuous == pytest.approx(binned, abs=1e-5)


def test_ivh_of_a_filtered_band_ignores_the_resegmentation_range():
    image, masks = generate_case()
    rows = [extract_family(image, masks, "ivh", s, "Gradient") for s in ({}, {"resegmentRange": [-5000, 5000]})]
    assert rows[0] == rows[1]
