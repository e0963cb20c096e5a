"""Only a patient's largest lesion carries the risk, and only if it is not far smaller than the training lesions."""

import numpy as np
import pytest
import SimpleITK as sitk

import reliomics
from tests.support.dicom_builders import (
    make_image_like,
    make_rtstruct,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)

GRID, _ = make_tumour(size=(70, 36, 16), spacing=(1.0, 1.0, 2.0))


def make_sphere(x_mm, radius_mm):
    z, y, x = np.ogrid[:16, :36, :70]
    return make_image_like(GRID, (x - x_mm) ** 2 + (y - 18) ** 2 + (2 * z - 16) ** 2 <= radius_mm**2)


LARGE, SMALL = make_sphere(18, 10), make_sphere(50, 7)


def write_series(directory, masks, rtstruct_masks=None, **tags):
    is_solid = np.any([sitk.GetArrayFromImage(mask) for mask in masks.values()], axis=0)
    hu = np.where(is_solid, 30, -820) + np.random.default_rng(0).integers(-30, 30, is_solid.shape)
    slices = make_series(make_image_like(GRID, hu.astype(np.int16)), **tags)
    rtstructs = [make_rtstruct(slices, rtstruct_masks)] if rtstruct_masks else []
    return write_datasets(directory, *slices, make_seg(slices, masks), *rtstructs)


def list_scored_rois(directory, **options):
    return sorted(item.roi for item in reliomics.assess(directory, outlines=2, **options) if item.status == "ok")


def test_every_outline_of_the_largest_lesion_carries_the_risk(tmp_path):
    write_series(tmp_path, {"GTV 1": SMALL, "GTV 2": LARGE}, {"GTV 3": LARGE, "GTV 4": make_sphere(19, 9)})
    assert list_scored_rois(tmp_path) == ["GTV 2", "GTV 3", "GTV 4"]


def test_selecting_a_smaller_lesion_does_not_give_it_the_risk(tmp_path):
    write_series(tmp_path, {"GTV 1": SMALL, "GTV 2": LARGE})
    (assessment,) = reliomics.assess(tmp_path, outlines=2, rois=["GTV 1"])
    assert assessment.status == "no-risk"
    assert "largest lesion, which is GTV 2" in assessment.message


@pytest.mark.parametrize(("name", "expected"), [("GTVn", ["GTV"]), ("Lung met", ["GTV"]), ("GTV xyz", [])])
def test_a_larger_lesion_counts_unless_it_is_known_not_to_be_the_primary(tmp_path, name, expected):
    assert list_scored_rois(write_series(tmp_path, {"GTV": SMALL, name: LARGE})) == expected


@pytest.mark.parametrize(
    ("tags", "expected"),
    [({}, ["GTV 2"]), ({"StudyDate": "20250102"}, ["GTV 1"]), ({"PatientID": "other"}, ["GTV 1", "GTV 2"])],
    ids=["another series", "a follow-up study", "another patient"],
)
def test_lesions_are_compared_across_the_series_of_one_patient(tmp_path, tags, expected):
    write_series(tmp_path / "first", {"GTV 1": SMALL})
    write_series(tmp_path / "second", {"GTV 2": LARGE}, **tags)
    assert list_scored_rois(tmp_path) == expected


@pytest.mark.parametrize("profile", ["lung-ct", "lung-ct-paper"])
def test_a_lesion_far_under_the_training_sizes_gets_no_risk(tmp_path, profile):
    (assessment,) = reliomics.assess(write_series(tmp_path, {"GTV": make_sphere(18, 3.8)}), profile, outlines=2)
    assert 200 < assessment.volume_mm3 < 300
    assert assessment.status == "no-risk"
    assert "training" in assessment.message
