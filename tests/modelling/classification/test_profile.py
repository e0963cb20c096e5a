"""The stored classifier: it scores as in its test, and `validate` applies and recalibrates it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from reliomics.core.errors import InputError
from reliomics.modelling.classification.export import build_classifier_profile, fit_final_classifier
from reliomics.modelling.classification.performance import MODEL
from reliomics.modelling.classification.validation import ClassifierValidationOptions, validate_classifier
from reliomics.predictors.classifier import Classifier
from reliomics.predictors.protocol import Predictor
from reliomics.profiles.profile import load_profile
from tests.support.cli import run_command
from tests.support.labelled_studies import classify_fast, write_labelled_study

OPTIONS = ClassifierValidationOptions("new")


def write_study(directory, seed, lesion_count=100, intercept=0.0):
    """Write a study whose label depends on feature 0 and on age, and in which feature 1 is sometimes missing."""
    rng = np.random.default_rng(seed)
    values, age = rng.normal(size=(lesion_count, 6)), rng.normal(size=lesion_count)
    is_case = rng.random(lesion_count) < expit(2.5 * values[:, 0] + 1.5 * age + intercept)
    values[::9, 1] = np.nan
    table = {
        "patient_id": [f"MRN{seed}x{row}" for row in range(lesion_count)],
        "label": np.where(is_case, "yes", "no"),
        "kind": np.where(is_case, "a", rng.choice(["b", "c"], lesion_count)),
        "age": (60 + 8 * age).round(),
        "sex": rng.choice(["F", "M"], lesion_count),
        "ward": rng.choice(["East", "West"], lesion_count),
        "split": np.where(np.arange(lesion_count) % 3, "train", "test"),
    }
    return write_labelled_study(directory, table, values, rng.normal(size=lesion_count))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("study"), 0)


@pytest.fixture(scope="module")
def new_study(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("new"), 1, 120, intercept=-2.5)


@pytest.fixture(scope="module")
def result(study):
    return classify_fast(study, "label", model="ensemble", covariates=("age", "sex"))


@pytest.fixture(scope="module")
def profile_directory(result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("profile")
    profile = build_classifier_profile(result, "grader", "the training cohort")
    replace(profile, reliability=None).save(directory)  # The synthetic feature names are not those of the settings.
    return directory


@pytest.mark.parametrize(("model", "target"), [("ensemble", "kind"), ("svm", "label"), ("naive-bayes", "kind")])
def test_stored_classifier_reproduces_its_hold_out_test(study, model, target):
    options = {"covariates": ("age", "sex"), "site": "ward", "hold_out": "split=test", "folds": 2, "permutations": 1}
    result = classify_fast(study, target, model=model, **options)
    classifier = Classifier.parse(json.loads(fit_final_classifier(result, "a").model_dump_json()), "classifier.json")
    table = result.cohort.table.iloc[result.held_out.folds.rows]
    actual = classifier.predict_scores(study.given.loc[table["lesion_id"]], table["volume_mm3"].to_numpy(), table)
    np.testing.assert_allclose(actual, result.held_out.predictions[MODEL].scores[0], atol=1e-9)
    assert isinstance(classifier, Predictor)


def test_leave_one_site_out_equals_holding_out_that_site(study):
    options = {"site": "ward", "folds": 2, "permutations": 1}
    east, west = classify_fast(study, "label", model="ensemble", **options).held_out_sites
    held_out = classify_fast(study, "label", model="ensemble", hold_out="ward=East", **options).held_out
    assert (east.cohort, west.cohort, east.n + west.n) == ("East", "West", 100)
    assert east.auroc == held_out.baseline_comparison.estimate


def test_features_are_compared_with_the_covariates(result):
    metrics = result.to_metrics()
    assert metrics["auroc"] > 0.85 > metrics["auroc_clinical"] > 0.6
    assert "The radiomic features add to clinical covariates and volume" in metrics["verdict"]
    assert metrics["brier"] < 0.15 and metrics["calibration_slope_low"] < 1 < metrics["calibration_slope_high"]


def test_profile_has_no_patient_id(profile_directory):
    assert not any("MRN" in path.read_text() for path in profile_directory.iterdir())


def test_validate_equals_scikit_learn_and_recalibration_corrects_the_prevalence(profile_directory, new_study, tmp_path):
    outputs = ["-o", tmp_path / "out", "--recalibrate", tmp_path / "local", "--record", tmp_path / "recorded"]
    assert run_command("validate", profile_directory, new_study.directory, *outputs) == 0

    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    table = pd.read_csv(tmp_path / "out" / "predictions.csv").set_index("lesion_id").sort_index()
    is_case, probabilities = table["label"].to_numpy() == "yes", table["probability"].to_numpy()
    assert metrics["auroc"] == pytest.approx(roc_auc_score(is_case, probabilities)) and metrics["auroc"] > 0.85
    assert metrics["sensitivity"] == pytest.approx((table["predicted_class"][is_case] == "yes").mean())
    is_female, subgroups = (
        new_study.lesions["sex"].to_numpy() == "F",
        {row["level"]: row for row in metrics["subgroups"]},
    )
    assert subgroups["F"]["auroc"]["value"] == pytest.approx(
        roc_auc_score(is_case[is_female], probabilities[is_female])
    )
    curve, is_treated = metrics["diagnostics"][0]["decision_curve"], probabilities >= 0.2
    expected_benefit = np.mean(is_treated & is_case) - np.mean(is_treated & ~is_case) * 0.2 / 0.8
    assert curve["net_benefit"][curve["thresholds"].index(0.2)] == pytest.approx(expected_benefit)
    assert "poorly calibrated: the observed-to-expected ratio" in metrics["verdict"]
    assert load_profile(tmp_path / "recorded").classifier.evaluations[-1].auroc.value == metrics["auroc"]
    repeated = validate_classifier(load_profile(tmp_path / "local"), new_study, OPTIONS)
    assert repeated.to_metrics()["observed_to_expected"] == pytest.approx(1, abs=1e-3)
    assert repeated.verdict.startswith("Not an independent validation")


def test_recording_a_cohort_again_replaces_its_evaluation(profile_directory, new_study):
    profile = load_profile(profile_directory)
    for cohort_name in ("A", "B", "A"):
        profile = validate_classifier(profile, new_study, replace(OPTIONS, cohort=cohort_name)).record_evaluation()
    assert [evaluation.cohort for evaluation in profile.classifier.evaluations] == ["the training cohort", "B", "A"]


def test_thicker_slices_than_in_training_give_a_warning(profile_directory, new_study):
    profile = load_profile(profile_directory)
    reference = profile.classifier.reference.model_copy(update={"thickness_mm": (1, 2)})
    profile = replace(profile, classifier=profile.classifier.model_copy(update={"reference": reference}))
    study = replace(new_study, lesions=new_study.lesions.assign(thickness_mm=5.0))
    expected = "In 100% of the images, slice thickness is outside the training range of 1 to 2; the median here is 5."
    assert expected in validate_classifier(profile, study, OPTIONS).warnings


def test_labels_may_be_spelled_differently_or_be_missing(profile_directory, new_study):
    lesions = new_study.lesions.assign(truth=(new_study.lesions["label"] == "yes").astype(int).astype(str))
    lesions.loc[:4, "truth"] = ""
    study, options = replace(new_study, lesions=lesions), replace(OPTIONS, target="truth")
    validation = validate_classifier(load_profile(profile_directory), study, options)
    assert (len(validation.predictions), validation.to_metrics()["n"]) == (120, 115)
    assert validation.to_metrics()["auroc"] > 0.85


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"label": "maybe"}, "must be one of no, yes"), ({"label": "no"}, "yes has 0"), ({"age": ""}, "age is missing")],
)
def test_invalid_validation_columns_are_reported(profile_directory, new_study, columns, message):
    study = replace(new_study, lesions=new_study.lesions.assign(**columns))
    with pytest.raises(InputError, match=message):
        validate_classifier(load_profile(profile_directory), study, OPTIONS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ("label",)}, "outcome column"),
        ({"covariates": ("ward",), "site": "ward"}, "no effect as a covariate"),
        ({"min_sensitivity": 0.9}, "needs two classes"),
    ],
)
def test_invalid_training_options_are_reported(study, options, message):
    with pytest.raises(InputError, match=message):
        classify_fast(study, "kind" if "min_sensitivity" in options else "label", **options)
