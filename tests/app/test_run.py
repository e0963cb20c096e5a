"""`reliomics run`: its results, its errors, and the files that it leaves."""

import gc
import json
import os
import re
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import reliomics
from reliomics.app.application import ReliomicsApplication, RunJob, run_job
from reliomics.pipeline import stages
from tests.support.cli import run_command
from tests.support.dicom_builders import (
    PATIENT_NAME,
    make_image_like,
    make_rtstruct,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)


def write_case(directory, name="GTV", modality="CT", image_and_mask=None, **tags):
    image, mask = image_and_mask or make_tumour(radius_mm=9)
    slices = make_series(image, modality, signed=True, **tags)
    return write_datasets(directory, *slices, make_seg(slices, {name: mask}))


def test_the_risk_is_the_signature_applied_to_the_reported_values(tmp_path, run, example_profile):
    result = run(write_case(tmp_path / "in"), "--profile", example_profile())
    row, features = result.report.iloc[0], result.features.set_index("feature")
    assert (result.status, row.status, len(features)) == (0, "ok", 439)
    assert row.volume_mm3 == pytest.approx(sitk.GetArrayFromImage(make_tumour(radius_mm=9)[1]).sum() * 2.0)
    mean = features.value["original_firstorder_Mean"]
    assert row.risk_score == pytest.approx(0.3 * (np.log(row.volume_mm3) - 10) / 1.5 + 0.1 * mean / 100)
    assert row.risk_high - row.risk_score == pytest.approx(
        1.96 * np.hypot(row.risk_outline_sd, row.risk_model_sd), 1e-3
    )
    assert row.risk_outline_sd > 0
    assert features.reliable.sum() == 77
    assert row.filter(like="survival").isna().all(), "a profile with no baseline hazard only ranks"
    assert {path.name for path in result.series.iterdir()} == {
        "sr.dcm",
        "outlines.dcm",
        "report.html",
        "provenance.json",
    }
    assert "Testname" in PATIENT_NAME
    assert "Testname" not in result.stderr + (result.series / "provenance.json").read_text()


def test_a_profile_with_a_baseline_hazard_gives_survival(tmp_path, run, example_profile):
    result = run(write_case(tmp_path / "in"), "-m", example_profile(baseline=True))
    row = result.report.iloc[0]
    assert row.survival_2y == pytest.approx(np.exp(-0.8 * np.exp(row.risk_score)))
    assert row.survival_2y_low < row.survival_2y < row.survival_2y_high
    assert np.isnan(row.survival_5y), "past the end of follow-up"
    assert "Predicted for this patient" in (result.series / "report.html").read_text()


def test_assess_gives_what_run_writes_and_the_seed_decides_the_spread(tmp_path, run):
    directory = write_case(tmp_path / "in")
    written = run(directory, "--seed", 3)
    (same,), (other,) = (reliomics.assess(directory, outlines=12, seed=seed) for seed in (3, 4))
    assert (same.lesion_id, same.profile.name) == (written.report.lesion_id[0], "lung-ct")
    assert same.risk.outline_sd == pytest.approx(written.report.risk_outline_sd[0])
    assert same.features["sd"].to_numpy() == pytest.approx(written.features.sd)
    assert other.features["value"].to_numpy() == pytest.approx(same.features["value"], rel=1e-9)
    assert other.features["sd"].to_numpy() != pytest.approx(same.features["sd"], rel=1e-3)
    area = same.measurement.features.filter(regex="PixelSurface|VoxelVolume").iloc[:, 0]
    assert same.features.loc[area.name, ["value", "mean"]].tolist() == pytest.approx([area[0], area[1:].mean()])


def _make_tumour_in_background(surroundings_hu):
    image, mask = make_tumour(radius_mm=9)
    values = sitk.GetArrayFromImage(image)
    return make_image_like(
        image, np.where(values < -500, values + 820 + surroundings_hu, values).astype(np.int16)
    ), mask


@pytest.mark.parametrize(
    ("changes", "profile", "reason"),
    [
        ({"name": "Heart"}, "generic-ct", "not a tumour"),
        ({"name": "GTVn"}, "generic-ct", "LYMPH NODE"),
        ({"BodyPartExamined": "ABDOMEN"}, "generic-ct", "ABDOMEN"),
        ({"image_and_mask": _make_tumour_in_background(40)}, "generic-ct", "lies in the lung"),
        (
            {"image_and_mask": _make_tumour_in_background(-1000), "BodyPartExamined": "CHEST"},
            "generic-ct",
            "lies in the lung",
        ),
        ({"modality": "MR", "image_and_mask": _make_tumour_in_background(200)}, "generic-mr", "this image is MR"),
        (
            {"image_and_mask": [volume[:, :, 6:] for volume in make_tumour(radius_mm=9)]},
            "lung-ct",
            "cut by the field of view",
        ),
    ],
)
def test_only_a_whole_lung_tumour_on_ct_gets_a_risk(tmp_path, run, changes, profile, reason):
    result = run(write_case(tmp_path / "in", **changes))
    row = result.report.iloc[0]
    assert (result.status, row.status, row.profile) == (0, "no-risk", profile)
    assert row.message.startswith("Risk not estimated: ")
    assert reason in row.message
    assert row.filter(like="risk_").isna().all()
    assert (result.features.sd > 0).any()


def test_naming_a_profile_does_not_force_a_risk(tmp_path, run, example_profile):
    organ = run(write_case(tmp_path / "organ", "Heart"), "--profile", "lung-ct-paper").report.iloc[0]
    assert (organ.status, organ.profile) == ("no-risk", "lung-ct-paper")
    mr = run(
        write_case(tmp_path / "mr", modality="MR", image_and_mask=_make_tumour_in_background(200)),
        "--profile",
        "lung-ct-paper",
        "--overwrite",
    ).report.iloc[0]
    assert (mr.status, mr.profile) == ("no-risk", "generic-mr")
    tiny = run(
        write_case(tmp_path / "tiny", image_and_mask=make_tumour(radius_mm=2.2)),
        "--profile",
        example_profile(),
        "--overwrite",
    ).report.iloc[0]
    assert "far outside the training range" in tiny.message


@pytest.mark.parametrize(
    ("corrupt", "options", "cause"),
    [
        (lambda files: files[:-1], (), "no outline"),
        (lambda files: files[:7] + files[8:], (), "missing"),
        (lambda files: files, ("--roi", "liver"), "available: 'GTV'"),
        (lambda files: files, ("--profile", "lungs"), "lung-ct-paper"),
        (lambda files: files, ("--outlines", 10**6), "10,000"),
        (lambda files: files, ("--covariate", "age=60"), "no covariate 'age'"),
        (lambda files: files, ("--sampler", "guess"), "guess"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(tmp_path, run, corrupt, options, cause):
    image, mask = make_tumour()
    slices = make_series(image)
    result = run(write_datasets(tmp_path / "in", *corrupt([*slices, make_seg(slices, {"GTV": mask})])), *options)
    assert result.status == 2
    assert cause in result.stderr
    assert len(result.stderr.strip().splitlines()) == 1
    assert not result.output.exists()


def test_one_invalid_patient_does_not_fail_the_others(tmp_path, run):
    write_case(tmp_path / "in" / "a", PatientID="007")
    image, mask = make_tumour()
    slices = make_series(image, PatientID="008")
    write_datasets(tmp_path / "in" / "b", *slices[:7], *slices[8:], make_rtstruct(slices, {"GTV": mask}))
    result = run(tmp_path / "in")
    assert result.status == 3
    assert dict(zip(result.report.patient_id, result.report.status, strict=True)) == {
        "007": "ok",
        "008": "failed",
    }
    assert len(list(result.output.glob("*/sr.dcm"))) == 1


def test_a_report_names_no_roi_of_another_patient(tmp_path, run):
    image, mask = make_tumour(radius_mm=9)
    for patient in "AB":
        slices = make_series(image, PatientID=patient)
        write_datasets(tmp_path / "in" / patient, *slices, make_seg(slices, {"GTV": mask, f"Heart of {patient}": mask}))
    result = run(tmp_path / "in")
    assert "Heart of A, Heart of B" in result.stderr
    for row in result.report.itertuples():
        for name in ("report.html", "provenance.json"):
            text = (result.output / row.series_uid / name).read_text()
            assert re.findall(r"Heart of (\w)", text) == [row.patient_id]


def test_patients_who_share_a_series_uid_never_share_a_report(tmp_path, run):
    for patient, series_uid in (("A", "1.2.3"), ("B", "1.2.3"), ("C", "1.2.4")):
        write_case(tmp_path / "in" / patient, PatientID=patient, SeriesInstanceUID=series_uid)
    result = run(tmp_path / "in")
    assert (list(result.report.status), result.series.name) == (["failed", "failed", "ok"], "1.2.4")
    assert "the same SeriesInstanceUID" in result.report.message[0]
    assert [lesion.status for lesion in reliomics.assess(tmp_path / "in", outlines=2)] == ["failed", "failed", "ok"]


def test_only_an_identical_lesion_reuses_results(tmp_path):
    image, mask = make_tumour(radius_mm=9)
    shifted = make_image_like(mask, np.roll(sitk.GetArrayFromImage(mask), 1, axis=2))
    slices = make_series(image)
    directory = write_datasets(
        tmp_path, *slices, make_seg(slices, {"GTV 1": mask, "GTV 2": mask, "GTV 3": shifted, "GTVn": mask})
    )
    first, duplicate, moved, node = reliomics.assess(directory, outlines=4)
    assert [item.duplicate_of for item in (first, duplicate, moved, node)] == ["", first.lesion_id, "", ""]
    assert (duplicate.roi, duplicate.lesion.dicom.roi_number, node.status) == ("GTV 2", 2, "no-risk")
    assert duplicate.features.equals(reliomics.assess(directory, outlines=4, rois=["GTV 2"])[0].features)
    assert not moved.features.equals(first.features)


def test_an_internal_error_fails_only_its_lesion(tmp_path, run, monkeypatch):
    def preprocess_or_fail(lesion, settings, preprocess=stages.preprocess_lesion):
        return preprocess(lesion, settings) if lesion.patient_id == "A" else 1 / 0

    monkeypatch.setattr(stages, "preprocess_lesion", preprocess_or_fail)
    for patient in "AB":
        write_case(tmp_path / "in" / patient, PatientID=patient)
    result = run(tmp_path / "in")
    assert (result.status, list(result.report.status)) == (1, ["ok", "failed"])


def test_an_interrupted_run_leaves_nothing(tmp_path, run, monkeypatch):
    monkeypatch.setattr(ReliomicsApplication, "run", lambda self: None)  # as when Holoscan takes a signal
    result = run(write_case(tmp_path / "in"))
    assert (result.status, result.output.exists()) == (130, False)


def test_a_second_run_replaces_the_first_and_a_failed_one_leaves_it(tmp_path, run):
    first = run(write_case(tmp_path / "a", PatientID="A"))
    (first.output / "notes.txt").write_text("mine")
    second = run(write_case(tmp_path / "b", PatientID="B"), "--overwrite")
    assert not first.series.exists()
    third = run(tmp_path / "b", "--roi", "absent")
    assert (third.status, list(third.report.patient_id), third.series) == (2, ["B"], second.series)
    assert (first.output / "notes.txt").read_text() == "mine"


def test_user_text_is_escaped(tmp_path, run):
    name = "=GTV <script>alert(1)</script> $x^$ ü"
    directory = write_case(tmp_path / "in", name, PatientID="@../<b>", SpecificCharacterSet="ISO_IR 100")
    result = run(directory, "--pdf")
    assert (result.report.roi[0], result.report.patient_id[0]) == (f"'{name}", "'@../<b>")
    page = (result.series / "report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; $x^$ ü" in page
    assert page.count("<script") == 1, "only the viewer's"
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"}


def test_series_selection_rules_choose_the_series(tmp_path, run):
    for kernel in ("Soft", "Sharp"):
        write_case(tmp_path / "in" / kernel, f"GTV {kernel}", SeriesDescription=f"Thorax {kernel}")
    rules = {"selections": [{"name": "soft", "conditions": {"Modality": "CT", "SeriesDescription": "(?i)soft$"}}]}
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    assert list(run(tmp_path / "in", "--selection-rules", tmp_path / "rules.json").report.roi) == ["GTV Soft"]


def test_python_app_takes_the_holoscan_variables_and_is_quiet(tmp_path):
    variables = {"HOLOSCAN_INPUT_PATH": str(write_case(tmp_path / "in")), "HOLOSCAN_OUTPUT_PATH": str(tmp_path / "out")}
    app = Path(__file__).parents[2] / "app"
    process = subprocess.run(
        [sys.executable, app, "-l", "error", "-w", tmp_path / "work"],
        env=os.environ | variables,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert list(pd.read_csv(tmp_path / "out" / "report.csv").status) == ["ok"]
    assert (tmp_path / "work").is_dir()
    assert "warn" not in process.stderr.lower()


def test_the_demo_gives_a_risk_and_says_that_it_is_a_phantom(tmp_path):
    assert run_command("demo", "-o", tmp_path) == 0
    assert list(pd.read_csv(tmp_path / "report.csv").status) == ["ok"]
    assert "Generated phantom, not a patient" in next(tmp_path.glob("*/report.html")).read_text()


def test_a_real_tumour_is_the_same_from_seg_and_rtstruct(dicom_case, run):
    result = run(dicom_case("lung1_001"), "--profile", "lung-ct-paper")
    assert list(result.report.roi_source) == ["RTSTRUCT", "SEG"]
    assert list(result.report.volume_mm3.round()) == [156_323] * 2
    first, second = (
        table.drop(columns="lesion_id").reset_index(drop=True) for _, table in result.features.groupby("lesion_id")
    )
    assert first.equals(second)
    assert "The same outline and results as lesion 1. GTV-1 (RTSTRUCT)" in (result.series / "report.html").read_text()
    assert "Lung-Left, Lung-Right, Spinal-Cord" in result.stderr


@pytest.mark.parametrize(("name", "statuses"), [("small_lung", {"ok"}), ("sarcoma_ct_mr_pet", {"no-risk"})])
def test_real_anatomy_determines_the_status(dicom_case, run, name, statuses):
    assert set(run(dicom_case(name)).report.status) == statuses


def test_a_finished_run_is_garbage_collected(tmp_path):
    job = RunJob(write_case(tmp_path / "in"), tmp_path / "out", outlines=4)
    run_job(job)
    job_reference = weakref.ref(job)
    del job
    gc.collect()
    assert job_reference() is None, "a service runs the graph thousands of times in one process"
