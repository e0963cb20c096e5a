"""A profile with several sequences, applied to a DICOM study."""

import json

import pydicom
import pytest
from pydicom import Dataset

import reliomics
from reliomics.profiles.sequence_rules import build_selection_rule
from tests.support.dicom_builders import write_datasets
from tests.support.sequence_studies import ADC_MEAN, T2_MEAN, make_sequence, make_study_tags, save_sequence_profile

EXPECTED_RISK = (T2_MEAN - ADC_MEAN) / 1000


@pytest.fixture
def tags():
    return make_study_tags()


@pytest.fixture
def assess(tmp_path, tags):
    """Return a function that assesses a T2 series together with further datasets."""

    def assess_datasets(*datasets, shares_outline=False, **options):
        write_datasets(tmp_path / "in", *make_sequence("T2", "t2_tse_tra", T2_MEAN, tags), *datasets)
        profile = save_sequence_profile(tmp_path / "profile", shares_outline=shares_outline)
        return reliomics.assess(tmp_path / "in", profile, outlines=4, **options)

    return assess_datasets


def test_run_reports_one_risk_from_both_sequences(tmp_path, run, tags):
    adc = make_sequence("ADC", "ep2d_diff_tra_ADC", ADC_MEAN, tags, roi="Tumour")
    unoutlined_t2 = make_sequence("T2", "t2_tse_sag", 700, tags)[:-1]
    write_datasets(tmp_path / "in", *make_sequence("T2", "t2_tse_tra", T2_MEAN, tags), *adc, *unoutlined_t2)

    result = run(tmp_path / "in", "--profile", save_sequence_profile(tmp_path / "profile"))

    assert result.status == 0, result.stderr
    assert result.report["risk_score"].tolist() == pytest.approx([EXPECTED_RISK])
    values = result.features.set_index("feature")["value"]
    assert values[["T2.original_firstorder_Mean", "ADC.original_firstorder_Mean"]].tolist() == [T2_MEAN, ADC_MEAN]
    (lesion,) = json.loads((result.series / "provenance.json").read_text())["lesions"]
    assert lesion["sequences"]["ADC"] == {"series_uid": adc[0].SeriesInstanceUID, "roi": "Tumour"}
    assert "sequence_ADC" in str(pydicom.dcmread(result.series / "sr.dcm"))


def test_missing_sequence_gives_features_and_no_risk(assess):
    (assessment,) = assess()

    assert assessment.status == "no-risk"
    assert "the sequence ADC is missing" in assessment.message
    assert assessment.features.loc["T2.original_firstorder_Mean", "value"] == T2_MEAN


def test_ambiguous_sequence_is_resolved_by_series(tmp_path, assess, tags):
    first, second = (make_sequence("ADC", "ADC", value, tags) for value in (ADC_MEAN, 1500))

    assessments = assess(*first, *second)

    assert {assessment.status for assessment in assessments} == {"no-risk"}
    assert all("the sequence ADC is ambiguous" in assessment.message for assessment in assessments)
    (t2_uid,) = {assessment.series_uid for assessment in assessments if assessment.sequence == "T2"}
    series = [t2_uid, first[0].SeriesInstanceUID]
    (selected,) = reliomics.assess(tmp_path / "in", tmp_path / "profile", outlines=4, series=series)
    assert selected.risk.score == pytest.approx(EXPECTED_RISK)


@pytest.mark.parametrize("shares_outline", [False, True])
def test_outline_is_transferred_only_if_it_was_shared_in_training(assess, tags, shares_outline):
    (assessment,) = assess(*make_sequence("ADC", "ADC", ADC_MEAN, tags)[:-1], shares_outline=shares_outline)

    if shares_outline:
        assert assessment.risk.score == pytest.approx(EXPECTED_RISK)
    else:
        assert "the sequence ADC has no outline" in assessment.refusal_message


def test_distant_outlines_are_not_one_lesion(assess, tags):
    (assessment,) = assess(*make_sequence("ADC", "ADC", ADC_MEAN, tags, offset_mm=60))

    assert "another lesion" in assessment.refusal_message


def test_series_of_another_study_is_never_used(assess):
    assessments = assess(*make_sequence("ADC", "ADC", ADC_MEAN, make_study_tags(StudyDate="20250101")))

    assert [assessment.status for assessment in assessments] == ["no-risk", "no-risk"]


def test_outline_on_an_unrelated_series_is_reported(assess, tags):
    assessments = assess(*make_sequence("ADC", "ADC", ADC_MEAN, tags), *make_sequence("T2", "t1_vibe", 100, tags))

    assert sorted(assessment.status for assessment in assessments) == ["no-risk", "ok"]
    assert any("matches none of T2, ADC" in assessment.message for assessment in assessments)


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("t2_tse_tra", "T2"),
        ("Ax T2 PROPELLER", "T2"),
        ("t2_tirm_tra_dark-fluid", "FLAIR"),
        ("Ax T2 FLAIR", "FLAIR"),
        ("T2* GRE", None),
        ("t1_mprage_sag", "T1"),
        ("Ax T1 +C", "T1ce"),
        ("T1 post contrast", "T1ce"),
        ("ep2d_diff_tra_ADC", "ADC"),
        ("Apparent Diffusion Coefficient (mm2/s)", "ADC"),
        ("ep2d_diff_tra_TRACEW", "DWI"),
        ("Liver late arterial", "late-arterial"),
        ("Liver arterial", "arterial"),
    ],
)
def test_default_rules_assign_usual_descriptions(description, expected):
    names = {"T1", "T1ce", "T2", "FLAIR", "ADC", "DWI", "arterial", "late-arterial"}
    header = Dataset()
    header.Modality, header.SeriesDescription = "MR", description

    rules = {name: build_selection_rule(name, "MR", names - {name}, shares_outline=False) for name in names}

    assert [name for name, rule in rules.items() if rule.matches(header)] == ([expected] if expected else [])
