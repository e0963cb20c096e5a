"""A trained classifier of two MR sequences and age, applied to DICOM by `run` and by the service's engine."""

import json

import numpy as np
import pandas as pd
import pydicom
import pytest

from reliomics import assess
from reliomics.app.pacs.graph_engine import GraphEngine
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.modelling.classification.export import build_classifier_profile
from reliomics.profiles.profile import load_profile
from tests.support.dicom_builders import make_rtstruct, make_series, make_tumour, write_datasets
from tests.support.labelled_studies import classify_fast
from tests.support.sequence_studies import ADC_MEAN, T2_MEAN, make_sequence, make_study_tags, save_sequence_profile
from tests.support.synthetic_studies import write_synthetic_study

PATIENT_COUNT = 60


def train_profile(directory, settings, means_by_feature, **options):
    """Train a classifier whose last feature is 400 higher in benign lesions, and return the profile's directory."""
    rng, is_benign = np.random.default_rng(0), np.arange(PATIENT_COUNT) % 2
    values = np.array(list(means_by_feature.values())) + 150 * rng.normal(size=(PATIENT_COUNT, len(means_by_feature)))
    values[:, -1] += 400 * is_benign
    table = pd.DataFrame(
        {"pathology": np.where(is_benign, "benign", "malignant"), "age": rng.integers(40, 80, len(values))}
    )
    outlines, volumes = values[:, None] + rng.normal(size=(len(values), 3, 1)), rng.uniform(500, 4000, len(values))
    study = write_synthetic_study(
        directory / "study", outlines, list(means_by_feature), volumes, table, settings=settings
    )
    result = classify_fast(study, "pathology", folds=2, **options)
    build_classifier_profile(result, "prostate", "the test cohort").save(directory / "profile")
    return directory / "profile"


@pytest.fixture(scope="module")
def sequence_profile(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sequences")
    settings = load_profile(save_sequence_profile(directory / "settings")).settings
    means = {"T2.original_firstorder_Mean": T2_MEAN, "ADC.original_firstorder_Mean": ADC_MEAN}
    return train_profile(directory, settings, means, model="ensemble", covariates=("age",))


def write_study(directory, adc_mean=ADC_MEAN, sequences=("T2", "ADC")):
    tags, means = make_study_tags(PatientAge="060Y"), {"T2": T2_MEAN, "ADC": adc_mean}
    write_datasets(directory, *(item for name in sequences for item in make_sequence(name, name, means[name], tags)))
    return directory


def read_sr_items(path):
    group = pydicom.dcmread(path).ContentSequence[-1].ContentSequence[0]
    return {item.ConceptNameCodeSequence[0].CodeValue: item for item in group.ContentSequence}


def test_run_reports_the_probability_in_every_output(run, sequence_profile, tmp_path):
    result = run(write_study(tmp_path / "in"), "--profile", sequence_profile, "--pdf")

    row, classifier = result.report.iloc[0], load_profile(sequence_profile).classifier
    features = pd.DataFrame({"T2.original_firstorder_Mean": [T2_MEAN], "ADC.original_firstorder_Mean": [ADC_MEAN]})
    expected = classifier.predict_scores(features, np.array([row["volume_mm3"]]), pd.DataFrame({"age": [60]}))[0, 1]
    assert (result.status, row["status"], row["predicted_class"]) == (0, "ok", "malignant")
    assert row["probability"] == row["score_malignant"] == pytest.approx(expected)
    assert row["probability_threshold"] == 0.5 and row["probability_p05"] <= row["probability_p95"]
    assert "The predicted class of pathology is malignant." in (result.series / "report.html").read_text()
    assert (result.series / "report.pdf").is_file()
    items = read_sr_items(result.series / "sr.dcm")
    assert items["PREDICTED_CLASS"].TextValue == items["PROBABILITY"].ContentSequence[0].TextValue == "malignant"
    assert float(items["PROBABILITY"].MeasuredValueSequence[0].NumericValue) == pytest.approx(expected)
    assert json.loads((result.series / "provenance.json").read_text())["lesions"][0]["signature_sha256"]


def test_service_engine_applies_the_classifier(sequence_profile, tmp_path):
    options = {"spool": tmp_path / "spool", "destination": "PACS@127.0.0.1:104", "outlines": 4, "send": ["sr"]}
    engine = GraphEngine(ServiceSettings.load(None, profile=str(sequence_profile), **options))
    engine.write_results(write_study(tmp_path / "in", ADC_MEAN + 500), tmp_path / "out")
    assert read_sr_items(next((tmp_path / "out").glob("*/sr.dcm")))["PREDICTED_CLASS"].TextValue == "benign"


@pytest.mark.parametrize(
    ("options", "reason"), [({"sequences": ["T2"]}, "ADC"), ({"adc_mean": 9000}, "far outside the training range")]
)
def test_no_class_is_predicted_out_of_scope(sequence_profile, tmp_path, options, reason):
    (assessment,) = assess(write_study(tmp_path, **options), sequence_profile, outlines=4)
    assert (assessment.status, assessment.prediction) == ("no-risk", None)
    assert assessment.message.startswith("Class not predicted") and reason in assessment.refusal_message


def test_every_lesion_is_classified_but_no_organ_or_margin(sequence_profile, tmp_path):
    image, mask = make_tumour()
    slices = make_series(image, "MR", signed=True)
    rois = {"GTV": mask, "Metastasis 2": make_tumour(radius_mm=7)[1], "cyst?": make_tumour(radius_mm=7.5)[1]}
    rois |= {"PTV": make_tumour(radius_mm=9)[1], "Bladder": make_tumour(radius_mm=8.5)[1]}
    write_datasets(tmp_path / "in", *slices, make_rtstruct(slices, rois))
    settings = load_profile(sequence_profile).settings.sequences["T2"]
    profile = train_profile(tmp_path, settings, {"original_firstorder_Mean": 0})

    assessments = assess(tmp_path / "in", profile, rois=list(rois), outlines=4)

    assert {item.roi for item in assessments if item.prediction} == {"GTV", "Metastasis 2", "cyst?"}
    assert all("not a tumour" in item.message for item in assessments if not item.prediction)
