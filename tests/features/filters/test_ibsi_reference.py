"""IBSI's reference results for filters: the response maps of phase 1, and the feature values of phase 2."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from reliomics.features import extract_features
from reliomics.imaging.files import load_files
from tests.support.ibsi_filters import compute_bands

IMAGE_TYPES = {
    "none": "Original",
    "mean": "Mean",
    "log": "IbsiLoG",
    "laws": "Laws",
    "gabor": "Gabor",
    "wavelet": "SeparableWavelet",
    "simoncelli": "Simoncelli",
    "riesz-log": "RieszLoG",
    "riesz-simoncelli": "RieszSimoncelli",
}
LIST_KEYS = {
    "support": "meanSupport",
    "sigma_mm": "sigma",
    "kernels": "lawsKernels",
    "wavelength_mm": "gaborWavelength",
    "theta_deg": "gaborTheta",
    "band": "waveletBands",
    "riesz_order": "rieszOrders",
}
SCALAR_KEYS = {
    "cutoff_sigmas": "logCutoff",
    "energy_distance": "lawsEnergyDistance",
    "gamma": "gaborGamma",
    "theta_step_deg": "gaborThetaStep",
    "planes": "gaborPlanes",
    "wavelet": "wavelet",
    "level": "start_level",
}
FEATURES = {
    "firstorder": {
        "mean": "Mean",
        "var": "Variance",
        "skew": "Skewness",
        "kurt": "Kurtosis",
        "median": "Median",
        "min": "Minimum",
        "p10": "10Percentile",
        "p90": "90Percentile",
        "max": "Maximum",
        "iqr": "InterquartileRange",
        "range": "Range",
        "mad": "MeanAbsoluteDeviation",
        "rmad": "RobustMeanAbsoluteDeviation",
        "energy": "Energy",
        "rms": "RootMeanSquared",
    },
    "dispersion": {
        "medad": "MedianAbsoluteDeviation",
        "cov": "CoefficientOfVariation",
        "qcod": "QuartileCoefficientOfDispersion",
    },
}


def convert_to_overrides(row):
    """Translate a row of the phase 1 or phase 2 table to the settings of its image type."""
    overrides = {"force2D": row.dimensions == 2 and "planes=3" not in row.parameters}
    overrides |= {
        key: value for key, value in [("padding", row.padding), ("rotationPooling", row.rotation_pooling)] if value
    }
    for key, text in (pair.split("=") for pair in row.parameters.split()):
        value = text.split("/") if key == "riesz_order" else int(text) - (key == "level") if text.isdigit() else text
        if key in LIST_KEYS:
            overrides["gaborSigma" if (row.filter, key) == ("gabor", "sigma_mm") else LIST_KEYS[key]] = [value]
        else:
            overrides[SCALAR_KEYS[key]] = value
    return overrides


def test_phase_1_response_maps_are_within_one_percent_of_their_range(real_data):
    directory, errors = real_data / "ibsi2", {}
    for row in pd.read_csv(directory / "phase1_tests.csv", keep_default_na=False).itertuples():
        image = sitk.ReadImage(directory / "phantoms" / f"{row.phantom}.nii.gz")
        (actual,) = compute_bands(image, IMAGE_TYPES[row.filter], convert_to_overrides(row)).values()
        expected = sitk.GetArrayFromImage(sitk.ReadImage(directory / row.response_map))
        errors[row.test_id] = np.abs(actual - expected).max() / np.ptp(expected)
    assert len(errors) == 33
    assert {test_id: error for test_id, error in errors.items() if not error <= 0.01} == {}


@pytest.mark.parametrize("configuration", ["A", pytest.param("B", marks=pytest.mark.slow)])
def test_phase_2_values_are_within_tolerance(real_data, dicom_case, configuration):
    directory = dicom_case("ibsi_lung")
    lesion = load_files(directory / "image", directory / "mask", lesion_id="ibsi", roi="GTV-1")
    references = pd.read_csv(real_data / "ibsi2" / "phase2_reference_values.csv").dropna(subset="consensus_value")
    table = pd.read_csv(real_data / "ibsi2" / "phase2_configurations.csv", keep_default_na=False)
    setting = {"ibsi": True, "resegmentRange": [-1000, 400]}
    setting |= {"resampledPixelSpacing": [1, 1, 1]} if configuration == "B" else {}
    values = {}
    for row in table[table.filter_id.str.endswith(configuration)].itertuples():
        params = {
            "setting": setting,
            "imageType": {IMAGE_TYPES[row.filter]: convert_to_overrides(row)},
            "featureClass": {family: list(names.values()) for family, names in FEATURES.items()},
        }
        features = extract_features(lesion.image, lesion.mask, params).iloc[0]
        tags = [f"stat_{tag}" for names in FEATURES.values() for tag in names]
        values |= {(row.filter_id, tag): value for tag, value in zip(tags, features, strict=True)}
    references = references[references.filter_id.str.endswith(configuration)]
    references["actual"] = [values[key] for key in zip(references.filter_id, references.feature_tag, strict=True)]
    assert len(references) == {"A": 162, "B": 161}[configuration]
    is_within_tolerance = (references.actual - references.consensus_value).abs() <= references.tolerance
    assert is_within_tolerance.all(), references[~is_within_tolerance].to_string()
