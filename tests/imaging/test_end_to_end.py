"""The features of a lesion are independent of its storage format."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from pydicom import uid

from reliomics import assess
from reliomics.imaging.files import load_files
from reliomics.pipeline.measurement import measure_lesion
from reliomics.profiles.profile import load_profile
from tests.support.cli import run_command
from tests.support.dicom_builders import (
    make_multiframe,
    make_rtstruct,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)

IMAGE, MASK = make_tumour(size=(80, 70, 40), spacing=(0.7, 0.9, 2.5))
PROFILES = ["lung-nodule-ct", "generic-ct"]


def compute_features(directory, profile):
    (result,) = assess(directory, profile, outlines=4, sampler="geometric")
    assert result.status != "failed", result.message
    return result.measurement.features


@pytest.fixture(scope="module", params=PROFILES)
def baseline(request, tmp_path_factory):
    """A profile name, and its features on an axial series for the input outline and each sampled one."""
    slices = make_series(IMAGE)
    features = compute_features(
        write_datasets(tmp_path_factory.mktemp("clean"), *slices, make_seg(slices, {"GTV": MASK})), request.param
    )
    assert features.columns.str.startswith("wavelet").any() or request.param == "generic-ct"
    return request.param, features


@pytest.mark.parametrize("order", ["RPI", "PIR", "LIA"])
def test_features_are_independent_of_axis_order(tmp_path, baseline, order):
    slices = make_series(sitk.DICOMOrient(IMAGE, order))
    write_datasets(tmp_path, *slices, make_rtstruct(slices, {"GTV": sitk.DICOMOrient(MASK, order)}))
    pd.testing.assert_frame_equal(compute_features(tmp_path, baseline[0]), baseline[1], rtol=1e-7)


def test_compressed_multiframe_with_fractional_seg_gives_same_features(tmp_path, baseline):
    multiframe = make_multiframe(make_series(IMAGE, slope=0.5, intercept=-1024 - np.arange(40))[::-1])
    multiframe.compress(uid.JPEGLSLossless, generate_instance_uid=False)
    write_datasets(tmp_path, multiframe, make_seg([multiframe], {"GTV": MASK}, "FRACTIONAL"))
    pd.testing.assert_frame_equal(compute_features(tmp_path, baseline[0]), baseline[1], rtol=1e-7)


def test_nifti_and_dicom_give_same_features(tmp_path, baseline):
    sitk.WriteImage(sitk.Cast(sitk.DICOMOrient(IMAGE, "LAS"), sitk.sitkFloat32), tmp_path / "ct.nii.gz")
    sitk.WriteImage(sitk.DICOMOrient(MASK, "RAS") * 255, tmp_path / "mask.nii.gz")
    lesion = load_files(tmp_path / "ct.nii.gz", tmp_path / "mask.nii.gz", lesion_id="a", modality="CT")
    settings = load_profile(baseline[0]).settings.model_copy(update={"sampler": "geometric"})
    pd.testing.assert_frame_equal(measure_lesion(lesion, settings, outlines=4).features, baseline[1], rtol=1e-7)


def test_run_writes_valid_patients_and_reports_failures(tmp_path):
    image, mask = make_tumour()
    for patient, order, missing_count in [("axial", "LPS", 0), ("sagittal", "PIR", 0), ("gap", "LPS", 1)]:
        slices = make_series(sitk.DICOMOrient(image, order), PatientID=patient)
        write_datasets(tmp_path / "in", *slices[:7], *slices[7 + missing_count :], make_seg(slices, {"GTV": mask}))
    write_datasets(tmp_path / "in", *make_series(image, PatientID="bare"))
    options = ["--outlines", 4, "--sampler", "geometric"]
    assert run_command("run", "-i", tmp_path / "in", "-o", tmp_path / "out", *options) == 3
    report = pd.read_csv(tmp_path / "out" / "report.csv", index_col="patient_id")
    assert sorted(report.index[report.status == "failed"]) == ["bare", "gap"]
    assert "1 slice is missing" in report.message["gap"]
    assert report.volume_mm3["axial"] == report.volume_mm3["sagittal"]
    assert len(list((tmp_path / "out").glob("*/outlines.dcm"))) == 2
