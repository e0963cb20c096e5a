"""`run` never loses another result, or a user's edit, unless `--overwrite` is given."""

import json
import os

import pytest

from reliomics.core.output import MANIFEST_FILE
from tests.support.cli import run_command
from tests.support.dicom_builders import make_seg, make_series, make_tumour, write_datasets


def write_case(directory, patient_id, names=("GTV",)):
    image, mask = make_tumour(radius_mm=9)
    slices = make_series(image, PatientID=patient_id)
    return write_datasets(directory / patient_id, *slices, make_seg(slices, dict.fromkeys(names, mask)))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_other_results_are_kept_and_the_same_case_is_replaced(tmp_path, run):
    first_case = write_case(tmp_path / "in", "A", ["GTV 1", "GTV 2"])
    second_case = write_case(tmp_path / "in", "B")
    output = run(first_case).output
    assert run(first_case, "--seed", 1).status == 0
    expected_files = read_files(output)
    for result in (run(second_case), run(first_case, "--roi", "GTV 1")):
        assert result.status == 2
        assert "holds other results (A_GTV-" in result.stderr
        assert "--overwrite" in result.stderr
    assert run_command("demo", "-o", output) == 2
    assert read_files(output) == expected_files
    assert list(run(tmp_path / "in").report.patient_id) == ["A", "A", "B"]
    assert list(run(second_case, "--overwrite").report.patient_id) == ["B"]


@pytest.mark.parametrize("has_digests", [True, False], ids=["current", "written by 0.1.0"])
def test_an_edited_file_is_kept(tmp_path, run, has_digests):
    case = write_case(tmp_path, "A")
    output = run(case).output
    if not has_digests:
        (output / MANIFEST_FILE).write_text(json.dumps(list(json.loads((output / MANIFEST_FILE).read_text()))))
    edited_text = (output / "report.csv").read_text().replace("GTV", "reviewed")
    (output / "report.csv").write_text(edited_text)
    os.utime(output / "report.csv", (0, (output / MANIFEST_FILE).stat().st_mtime + 60))
    result = run(case)
    assert (result.status, (output / "report.csv").read_text()) == (2, edited_text)
    assert "report.csv was edited" in result.stderr
    assert list(run(case, "--overwrite").report.roi) == ["GTV"]


def test_the_demo_replaces_its_own_results(tmp_path):
    assert [run_command("demo", "-o", tmp_path, "--seed", seed) for seed in (0, 1)] == [0, 0]
