import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.imaging.inventory import find_outlines
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.units import SUV_BODY_WEIGHT
from reliomics.pipeline.windows import list_display_windows
from tests.support.dicom_builders import make_image_like, make_tumour

IMAGE, MASK = make_tumour(size=(70, 60, 16))


def make_lesion(lesion_value, background_value, *, air_from_column=None, **fields):
    voxels = np.where(sitk.GetArrayFromImage(MASK), lesion_value, background_value).astype(float)
    if air_from_column:
        voxels[..., air_from_column:] = -1000
    image = sitk.SmoothingRecursiveGaussian(make_image_like(IMAGE, voxels), 0.8)
    return Lesion(image, MASK, "x", **{"modality": "CT"} | fields)


@pytest.mark.parametrize(
    ("lesion", "expected_name"),
    [
        (make_lesion(30, -820), "Lung"),
        (make_lesion(30, 50, air_from_column=47), "Soft tissue"),
        (make_lesion(30, 60, body_part="LIVER"), "Liver"),
        (make_lesion(30, 35, body_part="BRAIN"), "Brain"),
        (make_lesion(600, 40), "Bone"),
        (make_lesion(5, 1, intensity_unit="mg/ml"), "Surroundings"),
        (make_lesion(0, 0, modality="MR"), "Surroundings"),
        (make_lesion(8, 1, modality="PT", intensity_unit=SUV_BODY_WEIGHT), "Up to SUVmax"),
    ],
)
def test_the_first_window_suits_the_lesion(lesion, expected_name):
    windows = list_display_windows(lesion)
    assert windows[0].name == expected_name
    assert all(window.low < window.high for window in windows)


@pytest.mark.parametrize(
    ("case", "expected_name"),
    [("lung1_001", "Lung"), ("ibsi_lung", "Lung"), ("small_lung", "Lung"), ("sarcoma_ct_mr_pet", "Soft tissue")],
)
def test_real_tumours_get_the_window_of_their_anatomy(dicom_case, case, expected_name):
    with find_outlines(dicom_case(case)) as inventory:
        lesion = next(roi for roi in inventory.outlines if roi.modality == "CT").load(30)
    assert list_display_windows(lesion)[0].name == expected_name
