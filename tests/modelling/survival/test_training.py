"""`reliomics train` end to end, on synthetic studies with a known answer."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from reliomics.core.errors import InputError
from reliomics.modelling.survival.recipe import PAPER_RECIPE, VOLUME_RECIPE, Recipe
from reliomics.predictors.risk import find_range_violations, predict_risk
from reliomics.profiles.profile import load_profile
from tests.support.cli import run_command
from tests.support.survival_studies import (
    FEATURE_NAMES,
    GRID_SENSITIVE,
    SIGNAL,
    UNRELIABLE,
    train_fast,
    write_survival_study,
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_survival_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def profile_directory(study, tmp_path_factory):
    directory = tmp_path_factory.mktemp("out") / "mine"
    assert run_command("train", study.directory, "-o", directory, "--rounds", 2, "--permutations", 10) == 0
    return directory


def test_simulated_signal_is_selected_and_outperforms_the_controls(profile_directory):
    signature, metrics = (
        load_profile(profile_directory).signature,
        json.loads((profile_directory / "metrics.json").read_text()),
    )
    assert signature.feature_names[0] == SIGNAL
    importances = pd.Series(signature.feature_score.importances, signature.feature_names)
    assert importances[[UNRELIABLE, GRID_SENSITIVE]].sum() < 0.01  # They equal SIGNAL, but are unreliable.
    assert signature.verdict.startswith("Better than volume alone")
    assert metrics["gain_over_volume_low"] > 0.03
    assert metrics["c_index_shuffled"] == pytest.approx(metrics["c_index_volume"], abs=0.04)
    assert metrics["c_index_permuted"] == pytest.approx(0.5, abs=0.03)
    assert metrics["log_rank_p"] < 0.001
    assert all(time["brier"] < time["brier_without_model"] for time in metrics["calibration"][:3])
    assert metrics["calibration_slope_low"] < 1 < metrics["calibration_slope_high"]
    high, low = (metrics["icc_groups"][f"{name} ICC"]["mean_over_folds_and_outlines"] for name in ("high", "low"))
    assert high > low + 0.04


def test_signature_scores_match_scikit_survival(study):
    signature = train_fast(study, recipes=[PAPER_RECIPE]).profile.signature
    x = study.given[signature.feature_names].to_numpy()
    y = Surv.from_arrays(study.lesions["event"] == "1", study.lesions["time_days"].astype(float))
    expected = CoxPHSurvivalAnalysis(ties="efron", tol=1e-12).fit(x, y).predict(x)
    scores = [predict_risk(signature, study.given[i : i + 1], np.ones(1)).score for i in range(20)]
    assert len(signature.terms) == 3
    np.testing.assert_allclose(scores, (expected - expected.mean())[:20], atol=1e-5)


def test_profile_predicts_survival_and_contains_no_patient_id(study, profile_directory):
    risk = predict_risk(
        load_profile(profile_directory).signature, study.given[:1], study.lesions["volume_mm3"][:1].to_numpy()
    )
    assert list(risk.survival) == [1, 2, 3, 5]
    for file in profile_directory.iterdir():
        assert not re.search(r"P0-\d\d\d|\bL0\d\d\d\b", re.sub(r"base64,[^\"]*", "", file.read_text()))


def test_results_do_not_depend_on_thread_count(study, monkeypatch):
    serial = train_fast(study)
    monkeypatch.setattr("reliomics.modelling.survival.comparison._PATIENTS_PER_THREAD", 10)
    parallel = train_fast(study)
    assert (serial.profile.signature, serial.to_metrics()) == (parallel.profile.signature, parallel.to_metrics())


def test_verdict_on_a_random_outcome_is_negative(tmp_path):
    verdict = train_fast(write_survival_study(tmp_path, 60, signal=0, volume_effect=0)).results.verdict
    assert verdict.startswith("No better than volume alone, and not clearly better than chance.")


@pytest.mark.parametrize(("signal", "expected_label"), [(0.9, "default"), (0, "volume")])
def test_search_selects_volume_unless_features_improve_on_it(tmp_path, signal, expected_label):
    result = train_fast(
        write_survival_study(tmp_path, 120, signal=signal), recipes=[VOLUME_RECIPE, Recipe(penalties=(0.1,))]
    )
    assert result.selected_candidate.label == expected_label
    assert ("uses tumour volume only" in result.profile.card) == (expected_label == "volume")
    assert ("No radiomic feature was selected" in result.results.verdict) == (expected_label == "volume")
    assert "+0.000 (+0.000 to +0.000)" not in result.results.verdict


def test_scoring_requires_the_covariates_strata_and_batch(tmp_path):
    def offset(table):
        return 3.0 * (table[["scanner"]] == "A").to_numpy()

    study = write_survival_study(tmp_path, offset=offset)
    result = train_fast(study, covariates=["AGE", "sex"], strata="scanner", combat="Scanner")
    signature, volume = result.profile.signature, np.array([2e4])
    assert result.results.c_index.compute_gain("signature", "clinical covariates and volume").value > 0.04
    assert "It is better than the clinical covariates and volume: +0." in signature.verdict
    patient = {"age": "70", "sex": "f", "scanner": "B"}
    risk_b = predict_risk(signature, study.given[:1], volume, patient)
    risk_a = predict_risk(signature, study.given[:1] + 3, volume, patient | {"scanner": "a"})
    assert risk_a.score == pytest.approx(risk_b.score, abs=0.6)  # 2.7 apart without ComBat
    assert risk_a.survival and risk_a.survival != risk_b.survival
    assert "age, sex, scanner" in find_range_violations(signature, study.given[:1], volume)[0]
    assert (
        "harmonised for a, b only"
        in find_range_violations(signature, study.given[:1], volume, patient | {"scanner": "C"})[0]
    )


def test_categorical_hazard_ratio_is_relative_to_the_reference_level(study):
    signature = train_fast(study, recipes=[VOLUME_RECIPE], covariates=["sex"]).profile.signature
    scores = [
        predict_risk(signature, study.given[:1], np.array([2e4]), {"sex": level}).score
        for level in signature.categories["sex"]
    ]
    assert signature.hazard_ratios[1].value == pytest.approx(np.exp(scores[1] - scores[0]))


def test_features_that_only_identify_the_site_give_no_gain(tmp_path):
    def edit(table):
        return table.assign(
            site=table["scanner"], time_days=table["time_days"] * np.where(table["scanner"] == "A", 6, 1)
        )

    def offset(table):
        return 3.0 * (table[["site"]] == "A").to_numpy() if "site" in table else offset(edit(table))

    study = write_survival_study(tmp_path, signal=0, volume_effect=0, edit=edit, offset=offset)
    result = train_fast(study)
    assert result.results.evaluation.c_index.low < 0.5
    assert all(time.brier > time.brier_without_model - 0.005 for time in result.results.performance.calibration)
    assert [site.cohort for site in result.results.by_site] == ["A", "B"]
    signature = result.profile.signature
    assert signature.reference.risk_sd < 0.25  # the sites' log hazards differ by 1.8
    a, unknown, b = (
        predict_risk(signature, study.given[:1], np.array([2e4]), {"site": level}) for level in ("A", "", "B")
    )
    assert a.survival[2].value > unknown.survival[2].value > b.survival[2].value
    assert not a.notes and "mixture" in unknown.notes[0]


def test_largest_lesion_represents_the_patient(tmp_path):
    def edit(table):
        table.loc[1::2, ["patient_id", "time_days", "event"]] = table[["patient_id", "time_days", "event"]][::2].values
        return table

    study = write_survival_study(tmp_path, 60, edit=edit)
    result = train_fast(study, recipes=[VOLUME_RECIPE])
    assert result.results.n == 30
    assert (
        result.selected_candidate.dataset.volumes_mm3.tolist()
        == study.lesions.groupby("patient_id")["volume_mm3"].max().tolist()
    )


def test_missing_covariate_requires_an_explicit_policy(tmp_path):
    study = write_survival_study(tmp_path, 40, edit=lambda table: table.assign(age=table["age"].where(table.index > 2)))
    with pytest.raises(InputError, match=r"age is missing for 3 of 40 patients \(P0-000, .*--missing"):
        train_fast(study, covariates=["age"])
    assert train_fast(study, covariates=["age"], missing="drop").results.n == 37
    assert train_fast(study, covariates=["age"], missing="impute").results.n == 40


def test_external_iccs_replace_those_of_the_study(study):
    icc = pd.Series(0.5, FEATURE_NAMES).mask(pd.Series(FEATURE_NAMES, FEATURE_NAMES) == UNRELIABLE, 0.995)
    result = train_fast(study, recipes=[PAPER_RECIPE], fixed_icc=icc)
    assert [group.is_percentile_based for group in result.comparison.icc_groups.values()] == [True, False, False]
    profile = result.profile
    assert profile.signature.feature_names == [UNRELIABLE] == profile.reliability.query("reliable").index.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": ["age>85"]}, "training needs 15 patients"),
        ({"covariates": ["event"]}, "cannot be a covariate"),
        ({"covariates": ["scanner"], "strata": "scanner"}, "constant within each stratum of scanner"),
        ({"covariates": ["weight"]}, "no column 'weight'"),
        ({"combat": "age"}, "each age needs 8 patients"),
        ({"recipes": [Recipe(features=("wavelet*",))]}, "no feature of the study matches"),
        ({"recipes": [PAPER_RECIPE], "fixed_icc": pd.Series(0.5, FEATURE_NAMES)}, "no feature passes screening"),
    ],
)
def test_invalid_options_are_rejected(study, options, message):
    with pytest.raises(InputError, match=message):
        train_fast(study, **options)


@pytest.mark.parametrize("modality", ["CT", ""])
def test_profile_takes_the_cohort_modality_and_needs_no_second_reader(study, modality):
    method = study.header.method.model_copy(
        update={"settings": study.settings.model_copy(update={"sampler": "readers"})}
    )
    header = study.header.model_copy(update={"method": method})
    result = train_fast(
        replace(study, header=header, lesions=study.lesions.assign(modality=modality)), recipes=[VOLUME_RECIPE]
    )
    assert study.settings.modality is None
    assert (result.profile.settings.modality, result.profile.settings.sampler) == (modality or None, "geometric")
    assert any("no one modality" in warning for warning in result.results.warnings) == (not modality)


def test_volume_comparator_is_never_below_chance(tmp_path):
    studies = (write_survival_study(tmp_path / str(seed), 30, seed, signal=0, volume_effect=0) for seed in range(4))
    metrics = pd.DataFrame(train_fast(study, recipes=[VOLUME_RECIPE]).results.to_metrics() for study in studies)
    assert metrics["c_index"].min() < 0.5 <= metrics["c_index_volume"].min()  # the first is volume, fitted in folds
