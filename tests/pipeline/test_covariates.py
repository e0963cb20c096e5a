"""The sources of a patient's covariates in `run` and `serve`."""

import pytest
from pydicom import Dataset

from reliomics import InputError
from reliomics.pipeline.covariates import CovariateTable, require_covariate_sources, resolve_covariates
from reliomics.predictors.terms import Term
from tests.support.signatures import build_example_signature


def build_signature(*names, sex_levels=("f", "m")):
    scaling = {"kind": "covariate", "centre": 0, "scale": 1, "coefficient": 0.01, "training_range": (0, 100)}
    terms = [Term(name=name, level=sex_levels[1] if name == "sex" else None, **scaling) for name in names]
    return build_example_signature(extra_terms=terms, categories={"sex": sex_levels} if "sex" in names else {})


def build_header(**tags):
    header = Dataset()
    header.update(tags)
    return header


def read_table(directory, text):
    (directory / "clinical.csv").write_text(text)
    return CovariateTable.read(directory / "clinical.csv")


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"PatientAge": "063Y"}, "63"),
        ({"PatientAge": "018M"}, "1.5"),
        ({"PatientBirthDate": "19600615", "StudyDate": "20240614"}, "63"),
        ({"PatientBirthDate": "19600615", "StudyDate": "20240615"}, "64"),
        ({"PatientBirthDate": "19500101", "StudyDate": "20240615", "PatientIdentityRemoved": "YES"}, None),
        ({"PatientAge": "000Y"}, None),
        ({}, None),
    ],
)
def test_age_comes_from_dicom(tags, expected):
    covariates = resolve_covariates(build_signature("age"), "P1", build_header(**tags), {}, None)

    assert covariates.values.get("age") == expected
    assert bool(covariates.problems) == (expected is None)


@pytest.mark.parametrize(("levels", "expected"), [(("f", "m"), "m"), (("male", "female"), "male"), (("0", "1"), None)])
def test_sex_comes_from_dicom_unless_it_is_coded(levels, expected):
    signature = build_signature("sex", sex_levels=levels)

    assert resolve_covariates(signature, "P1", build_header(PatientSex="M"), {}, None).values.get("sex") == expected


def test_option_precedes_table_and_table_precedes_dicom(tmp_path):
    table = read_table(tmp_path, "Patient ID;Age;KPS;Sex\n7;61,5;80;\n8;70;90;F\n")
    header = build_header(PatientAge="040Y", PatientSex="M")

    covariates = resolve_covariates(build_signature("age", "kps", "sex"), "007", header, {"kps": "60"}, table)

    assert covariates.values == {"age": "61.5", "kps": "60", "sex": "m"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("P2,80", "not in the covariate table"),
        ("P1,80\nP1,90", "2 different values"),
        ("P1,high", "not an unambiguous"),
    ],
)
def test_unusable_table_value_is_a_problem(tmp_path, rows, message):
    table = read_table(tmp_path, f"patient_id,kps\n{rows}\n")

    covariates = resolve_covariates(build_signature("kps"), "P1", build_header(), {}, table)

    assert covariates.values == {}
    assert message in covariates.problems[0]


def test_covariate_without_a_source_is_rejected(tmp_path):
    require_covariate_sources(build_signature("age", "sex"), "site", None)
    with pytest.raises(InputError, match=r"age_at_diagnosis.*--covariates"):
        require_covariate_sources(build_signature("age_at_diagnosis"), "site", None)
    with pytest.raises(InputError, match=r"kps.*add that column"):
        require_covariate_sources(build_signature("kps"), "site", read_table(tmp_path, "patient_id,ecog\nP1,1\n"))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [("P1,60,F\nP1,60.0,Female", {"age": "60", "sex": "F"}), ("P1,unknown,Unknown", {"age": "63", "sex": "m"})],
)
def test_table_is_read_as_in_training(tmp_path, rows, expected):
    table, header = read_table(tmp_path, f"patient_id,age,sex\n{rows}"), build_header(PatientAge="063Y", PatientSex="M")
    assert resolve_covariates(build_signature("age", "sex"), "P1", header, {}, table).values == expected
