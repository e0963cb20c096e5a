"""Paths that are passed to `extract_features` and `sample_outlines`."""

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.inputs import convert_to_image
from tests.support.dicom_builders import make_image_like
from tests.support.lesion_loading import IMAGE, assert_images_equal, to_array


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize(
    "image", [sitk.Cast(sitk.DICOMOrient(IMAGE, "PIR"), sitk.sitkFloat64), IMAGE[:, :, 7]], ids=["3D", "2D"]
)
def test_file_is_read_as_simpleitk_reads_it(tmp_path, image, suffix):
    sitk.WriteImage(image, path := tmp_path / f"image{suffix}")
    actual, expected = convert_to_image(path), sitk.ReadImage(path)
    assert_images_equal(actual, expected, atol_mm=0)
    assert (actual.GetPixelID(), actual.GetSpacing()) == (expected.GetPixelID(), expected.GetSpacing())


def test_truncated_nifti_is_rejected(tmp_path):
    sitk.WriteImage(IMAGE, path := tmp_path / "image.nii")
    path.write_bytes(path.read_bytes()[:-10_000])
    with pytest.raises(InputError, match="truncated"):
        convert_to_image(path)


def test_compressed_nifti_is_not_confused_with_an_uncompressed_one(tmp_path):
    sitk.WriteImage(IMAGE, tmp_path / "scan.nii.gz")
    sitk.WriteImage(IMAGE + 100, tmp_path / "scan.nii")
    assert_images_equal(convert_to_image(tmp_path / "scan.nii.gz"), IMAGE)


def test_nan_is_not_read_as_zero(tmp_path):
    values = to_array(IMAGE).astype(np.float32)
    values[7, 10, 12] = np.nan
    sitk.WriteImage(make_image_like(IMAGE, values), path := tmp_path / "image.nii")
    np.testing.assert_array_equal(to_array(convert_to_image(path)), values)
