"""`reliomics classify` end to end, on synthetic studies with a known answer."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.modelling.classification.analysis import classify_study
from reliomics.modelling.classification.config import ClassificationConfig
from reliomics.modelling.classification.evaluation import compute_mean_roc
from reliomics.modelling.classification.performance import MODEL
from reliomics.modelling.classification.target import ClassificationTarget
from reliomics.reports.classification import write_classification_report
from tests.support.cli import run_command
from tests.support.labelled_studies import SIGNAL, UNRELIABLE, classify_fast, write_labelled_study, write_signal_study


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_signal_study(tmp_path_factory.mktemp("study"))


@pytest.fixture
def run_classify(study, tmp_path, capfd):
    def run(*options):
        base_options = ["-o", tmp_path / "out", "--rounds", 1, "--permutations", 2, "--jobs", 1]
        return run_command("classify", study.directory, *base_options, *options), capfd.readouterr().err

    return run


def test_icc_threshold_selects_the_reliable_signal_and_rejects_the_unreliable_one(run_classify, tmp_path):
    status, stderr = run_classify("--target", "grade", "--min-icc", 0.8, "--model", "lda")
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert status == 0 and "Cross-validation: 5/5" in stderr and "Better than volume alone" in stderr
    assert (metrics["n"], metrics["positive"], metrics["warnings"]) == (120, "high", [])
    assert 0.85 < metrics["auroc"] < 0.97 and metrics["auroc_volume"] < 0.65 and metrics["gain_over_volume_low"] > 0
    assert metrics["selected_in_folds"][SIGNAL] == 5 and UNRELIABLE not in metrics["selected_in_folds"]
    by_icc = {row["min_icc"]: row for row in metrics["by_icc_threshold"]}
    assert (by_icc[0]["features"], by_icc[0.8]["features"]) == (12, 7)
    assert by_icc[0.8]["auroc"] == metrics["auroc"] != by_icc[0.8]["auroc_random"]
    predictions = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert predictions["patient_id"].str.startswith("'=").all()
    assert (predictions["label"] == predictions["predicted"]).mean() > 0.75
    profile_paths = sorted((tmp_path / "out" / "profile").iterdir())
    assert [path.name for path in profile_paths] == ["README.md", "classifier.json", "profile.yaml", "reliability.csv"]
    assert all(path.read_bytes() == (tmp_path / "out" / path.name).read_bytes() for path in profile_paths)
    assert not any("=P1" in path.read_text() for path in (*profile_paths, tmp_path / "out" / "report.html"))


def test_random_labels_give_a_chance_auroc(tmp_path):
    """With 300 features for 100 patients, selecting before the split would find some that fit any label."""
    rng = np.random.default_rng(2)
    label, values = np.arange(100) % 2, rng.normal(size=(100, 300))
    values[:, :10] += label[:, None]
    study = write_labelled_study(tmp_path, {"label": label, "shuffled": rng.permutation(label)}, values)
    real = classify_fast(study, "label", permutations=20).to_metrics()
    assert real["auroc"] > 0.85 and real["auroc_permuted"] == pytest.approx(0.5, abs=0.05)
    shuffled = classify_fast(study, "shuffled", model="forest").to_metrics()
    assert shuffled["auroc_low"] < 0.5 < shuffled["auroc_high"]
    assert "not clearly better than chance" in shuffled["verdict"]


def test_folds_are_grouped_by_patient(tmp_path):
    """A patient's lesions are near-duplicates with one random label, which a training neighbour would leak."""
    rng = np.random.default_rng(3)
    patient = np.repeat(np.arange(40), 4)
    values = rng.normal(size=(40, 10))[patient] + 0.01 * rng.normal(size=(160, 10))
    study = write_labelled_study(tmp_path, {"patient_id": patient, "label": patient % 2}, values)
    result = classify_fast(study, "label", model="knn", features=10, rounds=2)
    patient_codes, metrics = result.cohort.patient_codes, result.to_metrics()
    for fold in result.performance.folds:
        assert not set(patient_codes[fold.training_rows]) & set(patient_codes[fold.test_rows])
    assert (metrics["n"], metrics["patients"]) == (160, 40) and metrics["auroc"] < 0.7
    assert metrics["auroc_high"] - metrics["auroc_low"] > 0.25, "the interval is that of 40 patients, not of 160"
    assert "11 features from 32 patients: 2.9 for each" in result.warnings[0]


def test_feature_with_few_missing_values_is_imputed(tmp_path):
    label, values = np.arange(80) % 2, np.random.default_rng(6).normal(size=(80, 5))
    values[:, :2] += 3 * label[:, None]
    values[:6, 0] = values[:70, 1] = np.nan
    metrics = classify_fast(write_labelled_study(tmp_path, {"label": label}, values), "label", features=1).to_metrics()
    assert metrics["n"] == 80 and metrics["selected_in_folds"] == {SIGNAL: 5}
    assert "are imputed" in metrics["notes"][0] and f"left out: 1, such as {UNRELIABLE}" in metrics["notes"][1]


def test_volume_proxies_give_no_gain_over_volume(tmp_path):
    rng = np.random.default_rng(4)
    log_volumes = rng.normal(size=120)
    values = log_volumes[:, None] + 0.5 * rng.normal(size=(120, 8))
    study = write_labelled_study(tmp_path, {"label": log_volumes + 0.5 * rng.normal(size=120) > 0}, values, log_volumes)
    performance = classify_fast(study, "label").performance
    assert performance.baseline_comparison.estimate.value > 0.85 and performance.verdict.startswith(
        "No better than volume alone."
    )


def test_site_effects_neither_inflate_the_auroc_nor_mask_a_signal(tmp_path):
    rng = np.random.default_rng(5)
    site = np.arange(200) % 2
    label, other = rng.random((2, 200)) < np.where(site, 0.8, 0.2)
    values = rng.normal(size=(200, 20))
    values[:, 2:] += 3 * site[:, None]
    values[:, 0] += 1.2 * other
    table = {"site": site, "label": label, "other": other, "ward": np.where(site, "x", "y")}
    study = write_labelled_study(tmp_path, table, values)
    site_metrics = classify_fast(study, "label").to_metrics()
    assert (
        site_metrics["auroc_low"] < 0.5
        and site_metrics["balanced_accuracy"] < 0.6
        and site_metrics["compared_within"] == "site"
    )
    assert classify_fast(study, "label", across_sites=True).to_metrics()["auroc"] > 0.7
    assert classify_fast(study, "other", features=1).to_metrics()["selected_in_folds"] == {SIGNAL: 5}
    with pytest.raises(InputError, match="recognising the site alone"):
        classify_fast(study, "ward")


def test_held_out_labels_do_not_affect_predictions(study):
    result = classify_fast(study, "grade", hold_out="site=b")
    flipped = study.lesions.copy()
    flipped.loc[80:, "Grade"] = np.where(flipped.loc[80:, "Grade"].str.lower() == "high", "low", "high")
    flipped_result = classify_fast(replace(study, lesions=flipped), "grade", hold_out="site=b")
    metrics = result.to_metrics()
    assert (metrics["kind"], metrics["n"], metrics["cross_validation"]["n"]) == ("held-out", 40, 80)
    assert metrics["auroc"] > 0.8 and flipped_result.to_metrics()["auroc"] == pytest.approx(1 - metrics["auroc"])
    pd.testing.assert_series_equal(
        result.tabulate_predictions()["score_high"], flipped_result.tabulate_predictions()["score_high"]
    )


def test_temporal_hold_out_does_not_split_a_patient(study):
    lesions = study.lesions.copy()
    lesions.loc[0, "patient_id"] = lesions.loc[119, "patient_id"]
    result = classify_fast(replace(study, lesions=lesions), "grade", hold_out="scanned >= July 2021")
    assert (len(result.held_out.folds.rows), len(result.cross_validation.folds.rows)) == (18, 101)
    assert "another of their patient's is held out: 1" in result.notes[0]
    assert "Only 18 patients are held out" in result.warnings[0]


def test_results_do_not_depend_on_process_count(study):
    config = ClassificationConfig(folds=2, rounds=1, permutations=1)
    serial, parallel = (
        classify_study(study, ClassificationTarget("ki67", cut=20), config, jobs=jobs) for jobs in (1, 2)
    )
    assert serial.to_metrics() == parallel.to_metrics() and serial.to_metrics()["auroc"] > 0.8


def test_multiclass_report_uses_the_macro_auroc(study, tmp_path):
    result = classify_fast(study, "kind", hold_out="site=B", rounds=2)
    write_classification_report(result, tmp_path)
    by_class = {row["name"]: row["auroc"] for row in result.to_metrics()["classes"]}
    assert by_class["<b>$x^"] > 0.8 and result.to_metrics()["auroc"] == pytest.approx(np.mean(list(by_class.values())))
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;$x^" in page and "<b>$x^" not in page
    predictions, steps = result.cross_validation.predictions[MODEL], np.linspace(0, 1, 2001)
    assert np.trapezoid(compute_mean_roc(predictions, steps), steps) == pytest.approx(predictions.auroc, abs=0.002)


def test_comparison_selects_its_winner_by_nested_cross_validation(study, tmp_path):
    result = classify_fast(study, "shuffled", compare=True, folds=2, features=3)
    write_classification_report(result, tmp_path)
    comparison = result.to_metrics()["comparison"]
    assert len(comparison["cells"]) == 7 * 9 and sum(cell["chosen_in_folds"] for cell in comparison["cells"]) == 2
    assert comparison["winner"]["auroc"] == max(cell["auroc"] for cell in comparison["cells"])
    assert comparison["auroc_nested"] < comparison["winner"]["auroc"] - 0.02
    assert "nested estimate" in (tmp_path / "report.html").read_text()


def test_no_reliable_feature_gives_a_volume_model_with_a_warning(study, tmp_path):
    result = classify_fast(study, "grade", min_icc=1)
    write_classification_report(result, tmp_path)
    assert result.to_metrics()["selected_in_folds"] == {} and "only volume" in result.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "stage"], "no column 'stage'"),
        (["--target", "ki67"], "--cut"),
        (["--target", "grade", "--cut", "3"], "is not a number"),
        (["--target", "grade", "--min-icc", "80"], "min_icc"),
        (["--target", "grade", "--hold-out", "site=C"], "--hold-out 'site=C': no row has"),
        (["--target", "grade", "--hold-out", "grade=high"], "too few patients remain for training"),
        (["--target", "grade", "--hold-out", "scanned>=01/02/2021"], "could be 2 January 2021 or 1 February 2021"),
    ],
)
def test_invalid_input_is_reported_and_writes_nothing(run_classify, tmp_path, options, message):
    status, stderr = run_classify(*options)
    assert status == 2 and message in stderr and not (tmp_path / "out").exists()


def test_uninformative_volume_is_not_below_chance(tmp_path):
    """Both classes have the same volumes, so a training fold's effect has the opposite sign in its test fold."""
    rng = np.random.default_rng(4)
    label, log_volumes = np.arange(30) % 2, np.repeat(rng.normal(size=15), 2) + 0.01 * rng.normal(size=30)
    study = write_labelled_study(tmp_path, {"label": label}, rng.normal(size=(30, 4)), log_volumes)
    assert classify_fast(study, "label", rounds=10).to_metrics()["auroc_volume"] == pytest.approx(0.5, abs=0.05)
