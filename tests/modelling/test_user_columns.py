"""The commands read the column that the user means, and copy no value of a condition into their outputs."""

import json

import numpy as np
import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.modelling.classification.target import ClassificationTarget, read_classes
from reliomics.modelling.conditions import match_conditions
from reliomics.modelling.covariates import read_model_covariates
from reliomics.modelling.dataset import SelectionLog, select_lesions
from reliomics.modelling.sites import read_sites
from reliomics.modelling.survival.outcomes import OutcomeColumns, read_outcomes
from reliomics.predictors.risk import find_range_violations, predict_risk
from reliomics.profiles.profile import load_profile
from tests.support.cli import run_command
from tests.support.survival_studies import FAST_ARGUMENTS, write_survival_study
from tests.support.text_tables import build_rows

PATIENT_COUNT = 60


def add_columns(table):
    def repeat(*cells):
        return np.resize(cells, len(table))

    return table.assign(
        **{"Thickness (mm)": repeat(1, 5), "Volume (mm3)": np.arange(len(table)), "table_height": repeat(1, 2)},
        height=170,
        noise=repeat("low", "high", "high"),
        site=repeat("RUL", "RUL", "LLL", "LLL"),
        sex=repeat("M", "F", "Male", "F", "M"),
        mrn=[f"MRN{7700 + index}" for index in range(len(table))],
        surgeon=repeat("Quillfeather", "Brightwater", "Brightwater", "Brightwater", "Quillfeather", "Brightwater", "X"),
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_survival_study(tmp_path_factory.mktemp("study"), PATIENT_COUNT, edit=add_columns)


@pytest.fixture(scope="module")
def profile_directory(study, tmp_path_factory):
    directory = tmp_path_factory.mktemp("profile")
    covariates = [f"--covariate={name}" for name in ("noise", "site", "sex", "age")]
    options = ["--recipe", "volume", "--where", "mrn!=MRN7703", *covariates, *FAST_ARGUMENTS]
    assert run_command("train", study.directory, "-o", directory, *options) == 0
    return directory


def read_all_text(directory):
    return "".join(path.read_text().casefold() for path in directory.rglob("*") if path.is_file())


def test_user_column_takes_precedence_in_conditions_and_targets(study):
    assert match_conditions(study.lesions, ["thickness_mm<=3"]).sum() == PATIENT_COUNT / 2
    assert match_conditions(study.lesions, ["height=170"]).all()
    table = select_lesions(study, (), SelectionLog())
    classes = read_classes(table, ClassificationTarget("Volume (mm3)", cut=19.5), SelectionLog())
    assert (classes.labelling.column, classes.codes.tolist()) == ("Volume (mm3)", [0] * 20 + [1] * 40)


def test_covariates_are_the_users_columns_under_their_own_names(profile_directory):
    signature = load_profile(profile_directory).signature
    assert signature.categories == {"noise": ("high", "low"), "site": ("rul", "lll"), "sex": ("m", "f")}
    assert signature.strata_column is None


def test_profile_accepts_every_spelling_of_a_category(profile_directory):
    signature = load_profile(profile_directory).signature
    scores = {
        sex: predict_risk(
            signature, pd.DataFrame(index=[0]), np.array([2e4]), {"noise": "low", "site": "RUL", "age": 60, "sex": sex}
        ).score
        for sex in ("M", "Male", "F", "woman")
    }
    assert scores["M"] == scores["Male"] != scores["F"] == scores["woman"]
    table = build_rows("ab", noise="low|low", site="RUL|RUL", age="60|70", sex="male|Female")
    assert read_model_covariates(signature, table, impute=False)["sex"].tolist() == ["m", "f"]
    with pytest.raises(InputError, match="age is 999"):
        read_model_covariates(signature, table.assign(age="999"), impute=False)


def test_missing_value_code_gives_no_risk(profile_directory):
    covariates = {"noise": "low", "site": "RUL", "age": "-1", "sex": "M"}
    signature = load_profile(profile_directory).signature
    reasons = find_range_violations(signature, pd.DataFrame(index=[0]), np.array([2e4]), covariates)
    assert reasons == ["age is -1, which looks like a code for a missing value"]


def test_stored_category_of_one_patient_gives_no_risk(profile_directory):
    signature = load_profile(profile_directory).signature
    terms = [
        term.model_copy(update={"centre": 1 / signature.reference.n}) if term.name == "noise" else term
        for term in signature.terms
    ]
    signature = signature.model_copy(update={"terms": tuple(terms)})
    covariates = {"noise": "low", "site": "RUL", "age": "60", "sex": "M"}
    reasons = find_range_violations(signature, pd.DataFrame(index=[0]), np.array([2e4]), covariates)
    assert reasons == ["noise is 'low', a category of one training patient"]
    with pytest.raises(InputError, match="a category of one training patient"):
        read_model_covariates(signature, build_rows("a", **covariates), impute=False)


def test_condition_values_reach_no_output(study, profile_directory, tmp_path):
    conditions = ["--where", "mrn!=MRN7703"]
    arguments = (
        "validate",
        profile_directory,
        study.directory,
        "-o",
        tmp_path / "a",
        "--recalibrate",
        tmp_path / "b",
        *conditions,
    )
    assert run_command(*arguments) == 0
    options = ["--target", "noise", "--hold-out", "surgeon=Quillfeather", "--model", "lda", "--jobs", "1"]
    assert run_command("classify", study.directory, "-o", tmp_path / "c", *options, *conditions, *FAST_ARGUMENTS) == 0
    text = read_all_text(profile_directory) + read_all_text(tmp_path)
    assert "mrn7703" not in text
    assert "quillfeather" not in text
    assert json.loads((tmp_path / "c" / "metrics.json").read_text())["plan"]["where"] == ["mrn!=(redacted)"]


def test_site_column_is_selected_by_content_or_by_option():
    table = pd.DataFrame({"site": ["left upper lobe", "RLL"] * 16, "hospital": ["A"] * 16 + ["B"] * 16})
    assert read_sites(table, print).name == "hospital"
    assert read_sites(table, print, "site").name == "site"
    assert read_sites(table, print, "none") is None
    with pytest.raises(InputError, match="'site' and 'hospital' could name"):
        read_sites(table.assign(site=["1", "2"] * 16), print)


@pytest.mark.parametrize("header", ["died", "Death (yes/no)", "recurrence"])
def test_status_beside_another_outcome_is_rejected(header):
    rows = build_rows(time_days="100|200|300", Status="1|0|1", **{header: "0|1|1"})
    with pytest.raises(InputError, match=r"several candidate columns \(Status, "):
        read_outcomes(rows, OutcomeColumns())
    assert read_outcomes(rows, OutcomeColumns(event=header)).table["event"].tolist() == [0, 1, 1]
