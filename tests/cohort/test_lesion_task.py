"""The checks that `extract` makes on a loaded lesion."""

import pytest
import SimpleITK as sitk

from reliomics.cohort.lesion_task import load_case
from reliomics.cohort.manifest import CohortCase, ReaderMaskFile
from reliomics.core.errors import InputError
from reliomics.profiles.profile import load_profile
from tests.support.dicom_builders import make_series, write_datasets
from tests.support.lesion_loading import IMAGE, MASK


def test_ct_in_another_unit_requires_a_generic_profile(tmp_path):
    image_directory = write_datasets(tmp_path / "ct", *make_series(IMAGE, RescaleType="MGML"))
    sitk.WriteImage(MASK, tmp_path / "mask.nii")
    case = CohortCase("a", "a", image_directory, (ReaderMaskFile(tmp_path / "mask.nii"),))
    with pytest.raises(InputError, match="mg/ml, not HU"):
        load_case(case, load_profile("lung-ct").settings)
    lesion, _ = load_case(case, load_profile("generic-ct").settings)
    assert lesion.intensity_unit == "mg/ml"
