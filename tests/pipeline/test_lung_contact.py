import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from reliomics.imaging.files import load_files
from reliomics.imaging.inventory import find_outlines
from reliomics.imaging.lesion import Lesion
from reliomics.pipeline.lung_contact import measure_lung_contact
from tests.support.dicom_builders import make_image_like, make_tumour


def make_sphere_lesion(is_aerated, radius_mm=15, aerated_hu=-850, spacing=(1.0, 1.0, 3.0)):
    """Return a solid sphere at the origin. `is_aerated(x, z)` selects the aerated tissue around it."""
    z, y, x = np.meshgrid(*(np.arange(-45, 45, step) for step in spacing[::-1]), indexing="ij")
    mask = x**2 + y**2 + z**2 <= radius_mm**2
    image = sitk.GetImageFromArray(np.where(is_aerated(x, z) & ~mask, aerated_hu, 40).astype(np.int16))
    image.SetSpacing(spacing)
    return Lesion(image, make_image_like(image, mask), "sphere")


@pytest.mark.parametrize("spacing", [(0.6, 0.6, 1.0), (1.0, 1.0, 3.0), (1.4, 1.4, 5.0)])
@pytest.mark.parametrize("cap_height_mm", [8, 15, 22])
def test_protrusion_is_the_height_of_the_cap_in_the_lung(cap_height_mm, spacing):
    contact = measure_lung_contact(make_sphere_lesion(lambda x, z: x > 15 - cap_height_mm, spacing=spacing))
    assert contact.protrusion_mm == pytest.approx(cap_height_mm, abs=2)
    assert contact.is_in_lung


@pytest.mark.parametrize("radius_mm", [5, 15, 30])
@pytest.mark.parametrize("axis", [0, 1], ids=["chest wall", "liver dome"])
def test_a_lesion_that_only_touches_the_lung_is_not_in_it(axis, radius_mm):
    lesion = make_sphere_lesion(lambda *coordinates: coordinates[axis] > radius_mm - 1, radius_mm)
    assert not measure_lung_contact(lesion).is_in_lung


@pytest.mark.parametrize(("direction", "expected"), [(1, False), (-1, True)], ids=["liver dome", "lung apex"])
def test_lung_above_a_lesion_is_weaker_evidence_than_lung_below_it(direction, expected):
    assert measure_lung_contact(make_sphere_lesion(lambda x, z: direction * z > 9)).is_in_lung is expected


def test_gas_and_its_rim_are_not_lung():
    lesion = make_sphere_lesion(lambda x, z: x > 0, aerated_hu=-1000)
    blurred = sitk.SmoothingRecursiveGaussian(lesion.image, 1.0)
    assert measure_lung_contact(Lesion(blurred, lesion.mask, "x")).fraction == 0


def test_a_single_thin_slice_is_checked():
    image, mask = make_tumour(size=(60, 60, 16), spacing=(0.6, 0.6, 0.6), radius_mm=4)
    assert measure_lung_contact(Lesion(image[:, :, 7:8], mask[:, :, 7:8], "x")).is_in_lung


@pytest.mark.parametrize("name", ["ibsi_lung", "small_lung"])
def test_real_dicom_tumours_are_in_the_lung(dicom_case, name):
    assert measure_lung_contact(find_outlines(dicom_case(name)).outlines[0].load(30)).is_in_lung


@pytest.mark.slow
def test_at_least_97_percent_of_real_lung_tumours_are_in_the_lung(real_data):
    directory = real_data / "nsclc"
    cohort = pd.read_csv(directory / "cohort.csv", index_col="patient_id").drop(
        ["P003", "P256", "P263", "P327", "P391"]
    )
    lesions = (
        load_files(directory / row.image, directory / row["mask"], lesion_id=name) for name, row in cohort.iterrows()
    )
    assert np.mean([measure_lung_contact(lesion).is_in_lung for lesion in lesions]) >= 0.97
