import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from sksurv.metrics import concordance_index_censored

from reliomics.cohort.study import Study
from reliomics.modelling.survival.recalibration import recalibrate_profile
from reliomics.modelling.survival.validation import ValidationOptions, validate_signature
from reliomics.phantom import lung_phantom
from reliomics.predictors.risk import predict_risk
from reliomics.profiles.profile import load_profile
from tests.support.cli import run_command
from tests.support.survival_studies import FAST_ARGUMENTS, FEATURE_NAMES, SIGNAL, write_survival_study

OPTIONS = ValidationOptions("new")


@pytest.fixture(scope="module")
def trained_profile(tmp_path_factory):
    """The directory of a ranking-only profile. Its training study is the sibling directory "study"."""
    root = tmp_path_factory.mktemp("profiles")
    study = write_survival_study(root / "study")
    assert run_command("train", study.directory, "-o", root / "p", "--ranking-only", *FAST_ARGUMENTS) == 0
    return root / "p"


def test_metrics_match_predictions_and_predictions_match_profile(trained_profile, tmp_path):
    study = write_survival_study(tmp_path / "new", 100, seed=1)
    assert (
        run_command("validate", trained_profile, study.directory, "-o", tmp_path / "out", "--record", tmp_path / "p")
        == 0
    )
    table = pd.read_csv(tmp_path / "out/predictions.csv")
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    for column, key in (("risk_score", "c_index"), ("volume_mm3", "c_index_volume")):
        expected = concordance_index_censored(table["event"] == 1, table["time_days"], table[column])[0]
        assert metrics[key] == pytest.approx(expected)
    assert (metrics["n"], metrics["events"], metrics["patients_in_training"]) == (100, table["event"].sum(), 0)
    assert metrics["warnings"] == []
    assert table["survival_2y"].isna().all()
    lesion = next(study.iter_outline_rows()).select_kinds("given", "draw")
    risk = predict_risk(
        load_profile(trained_profile).signature, pd.DataFrame(lesion.values, columns=FEATURE_NAMES), lesion.volumes_mm3
    )
    assert table.loc[0, ["risk_score", "risk_high"]].tolist() == pytest.approx([risk.score, risk.high])
    assert (
        f"| new | external | 100 | {metrics['events']} | {metrics['c_index']:.3f}" in load_profile(tmp_path / "p").card
    )


def test_training_overlap_is_detected_despite_changed_ids_and_follow_up(trained_profile, tmp_path, capsys):
    study = write_survival_study(
        tmp_path / "s", prefix="X", edit=lambda table: table.assign(time_days=table["time_days"] + 9)
    )
    result = validate_signature(load_profile(trained_profile), study, OPTIONS)
    assert result.results.verdict.startswith("Not an independent validation: 150 of the 150")
    assert result.predictions["in_training"].all()
    assert (
        run_command("validate", trained_profile, study.directory, "-o", tmp_path / "out", "--record", tmp_path / "p")
        == 2
    )
    assert "X0-000" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_training_overlap_is_detected_from_smaller_lesion(trained_profile, tmp_path):
    study, training_lesions = (
        write_survival_study(tmp_path, 30, 7),
        Study.open(trained_profile.parent / "study").lesions,
    )
    lesions = study.lesions.copy()
    lesions.loc[1, ["patient_id", "time_days", "event"]] = lesions.loc[0, ["patient_id", "time_days", "event"]]
    lesions.loc[1, ["volume_mm3", "mask_sha256"]] = 20.0, training_lesions.loc[5, "mask_sha256"]
    result = validate_signature(load_profile(trained_profile), replace(study, lesions=lesions), OPTIONS)
    assert result.predictions.query("in_training")["lesion_id"].tolist() == ["L0000"]


def test_profile_is_independent_of_patient_ids(trained_profile, tmp_path):
    for prefix in "AB":
        study = write_survival_study(tmp_path / prefix / "study", 40, prefix=prefix).directory
        options = ("--recipe", "volume", "--where", f"patient_id!={prefix}0-007", *FAST_ARGUMENTS)
        assert run_command("train", study, "-o", tmp_path / prefix / "p", *options) == 0
    first, second = ({file.name: file.read_bytes() for file in (tmp_path / name / "p").iterdir()} for name in "AB")
    for name in ("report.html", ".reliomics-files.json"):  # The plots have random element IDs, which the index digests.
        del first[name], second[name]
    assert first == second and "signature.json" in first


def test_too_few_events_for_recalibration_fail_before_scoring(trained_profile, tmp_path, capsys):
    study = write_survival_study(tmp_path / "s", 9, 6).directory
    assert run_command("validate", trained_profile, study, "-o", tmp_path / "out", "--recalibrate", tmp_path / "p") == 2
    stderr = capsys.readouterr().err
    assert "a baseline hazard needs 10" in stderr and "Scoring" not in stderr and not (tmp_path / "out").exists()


def test_shifted_feature_is_reported_and_its_patients_are_kept(trained_profile, tmp_path):
    study = write_survival_study(tmp_path, 60, seed=2, offset=lambda _: 3.0 * (np.array(FEATURE_NAMES) == SIGNAL))
    result = validate_signature(load_profile(trained_profile), study, OPTIONS)
    assert [shift.term for shift in result.shifts if shift.shifted] == ["radiomic score", SIGNAL]
    assert result.results.n == 60
    assert (result.predictions["out_of_range"] == f"radiomic score; {SIGNAL}").any()


@pytest.mark.parametrize("signal", [0.9, 0.01])
def test_recalibration_corrects_survival_and_preserves_scores(trained_profile, tmp_path, signal):
    site, later_study = (
        write_survival_study(tmp_path / str(seed), 250, seed, hazard=0.15, signal=signal) for seed in (3, 4)
    )
    outputs = ("-o", tmp_path / "out", "--recalibrate", tmp_path / "site-profile")
    assert run_command("validate", trained_profile, site.directory, *outputs) == 0
    site_profile = load_profile(tmp_path / "site-profile")
    before, after = (
        validate_signature(profile, later_study, OPTIONS) for profile in (load_profile(trained_profile), site_profile)
    )
    original, recalibrated = before.results.performance.calibration[1], after.results.performance.calibration[1]
    assert original.predicted < original.observed.value - 0.25
    log_hazard = np.linalg.norm([signal, 0.4, 0.3]) * np.random.default_rng(0).normal(size=10_000)
    assert recalibrated.predicted == pytest.approx(np.exp(-0.15 * 2 * np.exp(log_hazard)).mean(), abs=0.06)
    assert recalibrated.brier < original.brier - 0.05
    assert (site_profile.signature.baselines[""].slope < 0.5) == (signal < 0.5)
    assert after.predictions["risk_score"].tolist() == before.predictions["risk_score"].tolist()


def test_outputs_cannot_overwrite_profile(trained_profile, tmp_path):
    study, before = trained_profile.parent / "study", (trained_profile / "signature.json").read_bytes()
    assert run_command("validate", trained_profile, study, "-o", tmp_path, "--recalibrate", trained_profile) == 2
    assert run_command("validate", "lung-ct", study, "-o", trained_profile) == 2
    assert run_command("classify", study, "--target", "sex", "-o", trained_profile) == 2
    assert run_command("reliability", study, "-o", trained_profile) == 2
    assert run_command("profile", trained_profile, "-o", trained_profile) == 2
    assert (trained_profile / "signature.json").read_bytes() == before


def test_table_is_checked_before_extraction_and_failures_are_listed(tmp_path, capsys):
    rng, rows = np.random.default_rng(0), ["Patient ID;Image;Mask;OS months;Status;Group"]
    for index, diameter in enumerate((14, 20, 26, 32, 20, 20)):
        image, mask = lung_phantom(rng, diameter_mm=diameter)
        sitk.WriteImage(image, tmp_path / f"{index}.nrrd")
        sitk.WriteImage(mask * (index != 4), tmp_path / f"{index}m.nrrd")
        status, group = "Dead" if index else "alive", "a" if index < 5 else "b"
        rows.append(f"N{index};{index}.nrrd;{index}m.nrrd;{40 - 7 * index},5;{status};{group}")
    (tmp_path / "cohort.csv").write_text("\n".join(rows))
    arguments = ("validate", "lung-ct", tmp_path / "cohort.csv", "-o", tmp_path / "out", "--outlines", 5, "--jobs", 1)
    assert run_command(*arguments, "--time-unit", "days") == 2
    assert run_command(*arguments, "--recalibrate", tmp_path / "site-profile") == 2
    assert run_command(*arguments, "--strata", "group") == 2
    assert not (tmp_path / "out").exists()
    existing_study = write_survival_study(tmp_path / "out/study", 20)
    assert run_command(*arguments, "--where", "group=A") == 3
    assert len(Study.open(existing_study.directory).lesions) == 20
    assert "N4" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out/predictions.csv")["patient_id"].tolist() == ["N0", "N1", "N2", "N3"]
    assert json.loads((tmp_path / "out/metrics.json").read_text())["c_index_volume"] == 1


def test_new_combat_batch_is_harmonised_from_its_own_patients(tmp_path):
    training_study = write_survival_study(tmp_path / "a")
    options = ("--combat", "scanner", *FAST_ARGUMENTS)
    assert run_command("train", training_study.directory, "-o", tmp_path / "p", *options) == 0
    study = write_survival_study(
        tmp_path / "b", 60, 5, offset=lambda _: 1.5, edit=lambda table: table.assign(scanner="C")
    )
    result = validate_signature(load_profile(tmp_path / "p"), study, OPTIONS)
    assert not any(shift.shifted for shift in result.shifts)
    assert set(recalibrate_profile(result, "site").signature.batch_names) == {"a", "b", "c"}


@pytest.mark.parametrize("patient_count", [3, 10])
def test_report_warns_of_few_events(trained_profile, tmp_path, patient_count):
    study = write_survival_study(tmp_path / "s", patient_count, 6, hazard=0.3)
    assert run_command("validate", trained_profile, study.directory, "-o", tmp_path / "out") == 0
    assert "the estimates and their intervals are unreliable" in (tmp_path / "out/report.html").read_text()


def test_signature_without_lesion_digests_gives_warning(trained_profile, tmp_path):
    profile = load_profile(trained_profile)
    profile = replace(profile, signature=profile.signature.model_copy(update={"lesion_digests": ()}))
    result = validate_signature(profile, write_survival_study(tmp_path, 40, 9), OPTIONS)
    assert "does not record its training lesions" in result.results.warnings[0]


def test_site_stratification_is_reported_and_reproducible_from_predictions(trained_profile, tmp_path):
    def validate_two_sites(patient_count):
        study = write_survival_study(
            tmp_path / str(patient_count),
            patient_count,
            8,
            edit=lambda table: table.rename(columns={"scanner": "site"}),
        )
        return validate_signature(load_profile(trained_profile), study, OPTIONS)

    assert any("2 values of site are pooled" in note for note in validate_two_sites(15).results.notes)
    result = validate_two_sites(40)
    assert "the C-index within site was" in result.results.verdict
    concordant, discordant = sum(
        np.array(concordance_index_censored(site["event"].to_numpy(bool), site["time_days"], site["risk_score"])[1:3])
        for _, site in result.predictions.groupby("compared_within")
    )
    assert result.to_metrics()["c_index"] == pytest.approx(concordant / (concordant + discordant))
