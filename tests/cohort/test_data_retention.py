"""`extract` loses neither a stored result to a transient read error, nor a user's file."""

import os

import pytest

from reliomics.cohort.lesion_task import LesionMeasurer
from reliomics.cohort.study import Study
from tests.support.cli import run_command
from tests.support.dicom_builders import make_seg, make_series, make_tumour, write_datasets


def run_extract(directory, source="cohort.csv"):
    options = ("--profile", directory / "settings.yaml", "--outlines", 3, "--jobs", 1)
    return run_command("extract", directory / source, "-o", directory / "study", *options)


def forbid_measurement(monkeypatch):
    monkeypatch.setattr(LesionMeasurer, "measure_case", lambda *_: pytest.fail("a stored result was not reused"))


def list_patients(directory):
    return Study.open(directory / "study").lesions["patient_id"].tolist()


def test_result_is_retained_while_its_image_is_unreadable(cohort_directory, monkeypatch):
    assert run_extract(cohort_directory) == 0
    assert run_command("reliability", cohort_directory / "study") == 0
    forbid_measurement(monkeypatch)
    moved_path = (cohort_directory / "02_ct.nii").rename(cohort_directory / "moved")
    assert [run_extract(cohort_directory) for _ in range(2)] == [3, 3]
    assert list_patients(cohort_directory) == ["01", "03", "04"]
    assert len(list((cohort_directory / "study" / "outlines").iterdir())) == 3
    moved_path.rename(cohort_directory / "02_ct.nii")
    assert run_extract(cohort_directory) == 0
    assert list_patients(cohort_directory) == ["01", "02", "03", "04"]
    assert (cohort_directory / "study" / "reliability" / "reliability.csv").exists()
    assert not (cohort_directory / "study" / ".retained").exists()


def test_result_is_retained_while_its_dicom_directory_is_absent(cohort_directory, monkeypatch):
    image, mask = make_tumour()
    for patient_id in "AB":
        slices = make_series(image, PatientID=patient_id)
        write_datasets(cohort_directory / "dicom" / patient_id, *slices, make_seg(slices, {"GTV": mask}))
    assert run_extract(cohort_directory, "dicom") == 0
    forbid_measurement(monkeypatch)
    moved_path = (cohort_directory / "dicom" / "B").rename(cohort_directory / "moved")
    assert run_extract(cohort_directory, "dicom") == 0
    moved_path.rename(cohort_directory / "dicom" / "B")
    assert run_extract(cohort_directory, "dicom") == 0
    assert list_patients(cohort_directory) == ["A", "B"]


def test_a_user_file_is_kept_after_a_failed_first_run(cohort_directory, capsys):
    for path in cohort_directory.glob("*_ct.nii"):
        path.rename(path.with_suffix(".moved"))
    assert run_extract(cohort_directory) == 2
    for path in cohort_directory.glob("*.moved"):
        path.rename(path.with_suffix(".nii"))
    (user_path := cohort_directory / "study" / "features.csv").write_text("mine")
    assert (run_extract(cohort_directory), user_path.read_text()) == (2, "mine")
    assert "features.csv exists and is not part of a study" in capsys.readouterr().err


def test_an_edited_table_is_kept_and_a_copied_one_is_replaced(cohort_directory, capsys):
    assert run_extract(cohort_directory) == 0
    paths = sorted((cohort_directory / "study").glob("*.csv"))
    for path in paths:
        os.utime(path, (0, path.stat().st_mtime + 60))
    assert run_extract(cohort_directory) == 0
    paths[-1].write_text("mine")
    os.utime(paths[-1], (0, paths[-1].stat().st_mtime + 60))
    assert (run_extract(cohort_directory), paths[-1].read_text()) == (2, "mine")
    assert "lesions.csv was edited" in capsys.readouterr().err
