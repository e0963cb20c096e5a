import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.imaging.lesion import Lesion
from reliomics.pipeline.measurement import measure_lesion
from reliomics.pipeline.shuffled_control import make_shuffled_image
from reliomics.profiles.profile import load_profile
from tests.support.dicom_builders import make_tumour


def test_control_is_independent_of_the_patients_intensities():
    settings = load_profile("generic-ct").settings
    image, mask = make_tumour()
    dark, bright = (
        measure_lesion(Lesion(image + offset, mask, "x"), settings, outlines=2, perturbations=True)
        for offset in (0, 150)
    )
    mean = "original_firstorder_Mean"
    assert bright.features[mean][0] - dark.features[mean][0] == pytest.approx(150, abs=2)
    assert bright.shuffled[mean] == pytest.approx(dark.shuffled[mean], abs=25)
    assert dark.shuffled["original_shape_Sphericity"] == pytest.approx(dark.features["original_shape_Sphericity"][0])


@pytest.mark.parametrize(
    ("setting", "expected_range"),
    [
        ({"binWidth": 0.25}, (0, 8)),
        ({"resegmentRange": [-1000, -400]}, (-1000, -400)),
        ({"resegmentRange": [2.5], "binWidth": 1}, (2.5, 34.5)),
    ],
)
def test_control_survives_resegmentation_and_discretisation(setting, expected_range):
    voxels = sitk.GetArrayFromImage(make_shuffled_image(make_tumour()[0], {"setting": setting}, 0))
    np.testing.assert_allclose([voxels.min(), voxels.max()], expected_range, atol=0.01 * np.ptp(expected_range))
