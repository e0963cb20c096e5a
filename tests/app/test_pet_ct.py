"""A model of PET with CT, from a cohort of DICOM studies to `validate`, `run` and the service's engine."""

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
import yaml

import reliomics
from reliomics.app.api import ModelResult
from reliomics.app.pacs.graph_engine import GraphEngine
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.profiles.profile import Profile
from tests.support.dicom_builders import (
    convert_to_becquerels,
    make_image_like,
    make_rtstruct,
    make_series,
    make_tumour,
    write_datasets,
)
from tests.support.sequence_studies import make_study_tags

PATIENT_COUNT = 24
SUVS = np.arange(PATIENT_COUNT) / 4 + 3
"""Each patient's uniform uptake. The last patient has no PET."""
_GRIDS = {"CT": ((16, 16, 9), (2.0, 2.0, 4.0)), "PT": ((10, 10, 9), (3.0, 3.0, 4.0))}


def write_patient(directory, index, rng):
    """Write a CT and a PET in Bq/ml, each with its own RTSTRUCT, and yield their rows of the cohort table."""
    radius_mm, age = rng.uniform(7, 10), int(rng.integers(40, 85))
    tags = make_study_tags(PatientID=f"{index:03}", PatientAge=f"{age:03}Y")
    outcome = {"time_days": round(2e4 / SUVS[index] ** 2 * rng.uniform(0.4, 1.6)), "event": 1 + (index % 6 == 0)}
    for sequence, modality, value in (("CT", "CT", rng.integers(20, 70)), ("PET", "PT", SUVS[index])):
        if sequence == "CT" or index < PATIENT_COUNT - 1:
            image, mask = make_tumour(*_GRIDS[modality], (0, 0, 0), radius_mm)
            voxels = np.where(sitk.GetArrayViewFromImage(mask), value, 1.0)
            slices = make_series(make_image_like(image, voxels), modality, slope=0.25, SeriesDescription="WB", **tags)
            slices = convert_to_becquerels(slices) if modality == "PT" else slices
            path = write_datasets(directory / str(index) / sequence, *slices, make_rtstruct(slices, {"GTV": mask}))
            yield {
                "patient_id": tags["PatientID"],
                "sequence": sequence,
                "image": path,
                "mask": "",
                "age": age,
            } | outcome


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with a DICOM study per patient, and the `study`, `model` and `validation` of them all."""
    directory, rng = tmp_path_factory.mktemp("pet-ct"), np.random.default_rng(0)
    table = pd.DataFrame([row for index in range(PATIENT_COUNT) for row in write_patient(directory, index, rng)])
    settings = {"name": "mean", "features": {"featureClass": {"firstorder": ["Mean"]}}}
    (directory / "mean.yaml").write_text(yaml.safe_dump(settings))
    (directory / "recipe.yaml").write_text("features: [PET.original_firstorder_Mean]")
    options = {"profile": directory / "mean.yaml", "outlines": 2, "jobs": 1}
    study = reliomics.extract(table.sample(frac=1, random_state=0), directory / "study", **options)
    options = {"recipe": directory / "recipe.yaml", "covariate": "age", "competing_value": 2, "horizon": 2.5}
    model = reliomics.train(study, directory / "model", folds=2, rounds=1, permutations=1, **options)
    reliomics.validate(model, study, directory / "validation")
    return directory


def test_study_pairs_each_patient_with_their_own_pet(directory):
    means = reliomics.Study.open(directory / "study").given["PET.original_firstorder_Mean"]
    np.testing.assert_allclose(means, [*SUVS[:-1], np.nan], rtol=1e-4)
    assert "For 1 of the 24 lesions, missing values were imputed" in (directory / "validation/metrics.json").read_text()


def test_run_gives_the_risk_of_validate_and_shows_both_images(directory, run):
    result = run(directory / "8", "--profile", directory / "model")

    row, expected = result.report.iloc[0], pd.read_csv(directory / "validation/predictions.csv").iloc[8]
    assert row[["risk_score", "horizon_risk"]].tolist() == pytest.approx(
        expected[["risk_score", "horizon_risk"]].tolist()
    )
    assert row["horizon_risk_low"] < row["horizon_risk"] < row["horizon_risk_high"]
    assert row["suv_max"] == pytest.approx(SUVS[8], rel=1e-4)
    page = (result.series / "report.html").read_text()
    assert page.count('class="viewer"') == 2 and "The sequence PET is series 1 (WB), with the outline GTV." in page
    assert "CT.original_firstorder_Mean (HU)" in page and "PET.original_firstorder_Mean (SUV" in page


def test_service_engine_stores_the_risk_at_the_horizon(directory, tmp_path):
    options = {"spool": tmp_path / "spool", "destination": "PACS@127.0.0.1:104", "outlines": 4, "send": ["sr"]}
    engine = GraphEngine(ServiceSettings.load(None, profile=str(directory / "model"), **options))
    engine.write_results(directory / "8", tmp_path / "out")

    items = pydicom.dcmread(next(tmp_path.glob("out/*/sr.dcm"))).ContentSequence[-1].ContentSequence[0].ContentSequence
    item = next(item for item in items if item.ConceptNameCodeSequence[0].CodeValue == "RISK_BY_2.5Y")
    expected = pd.read_csv(directory / "validation/predictions.csv")["horizon_risk"][8]
    assert float(item.MeasuredValueSequence[0].NumericValue) == pytest.approx(100 * expected)


def test_outline_of_the_ct_is_transferred_to_the_pet_alike_by_extract_and_run(directory, tmp_path):
    tags, rng = make_study_tags(), np.random.default_rng(0)
    ct_image, mask = make_tumour((16, 16, 14), (2.0, 2.0, 2.5), (0, 0, 0))
    pet_image = make_tumour(*_GRIDS["PT"], (0, 0, 1))[0]
    ct_slices = make_series(ct_image, **tags)
    pet_slices = make_series(make_image_like(pet_image, rng.uniform(2, 9, (9, 10, 10))), "PT", slope=0.01, **tags)
    parts = {"CT": ct_slices, "PET": pet_slices, "mask": [make_rtstruct(ct_slices, {"GTV": mask})]}
    paths = {name: write_datasets(tmp_path / "in" / name, *datasets) for name, datasets in parts.items()}
    table = pd.DataFrame([{"patient_id": "P001"} | paths])

    study = reliomics.extract(table, tmp_path / "study", profile=directory / "mean.yaml", outlines=2, jobs=1)
    Profile(study.settings).save(tmp_path / "profile")
    (assessment,) = reliomics.assess(tmp_path / "in", tmp_path / "profile", outlines=2)

    assert study.failures.empty and study.given.notna().all(axis=None)
    assert assessment.features["value"].to_dict() == pytest.approx(study.given.iloc[0].to_dict())


def test_assess_takes_the_result_of_train_and_a_single_roi_name(directory):
    (assessment,) = reliomics.assess(directory / "8", ModelResult(directory / "model"), outlines=2, rois="GTV")
    assert assessment.risk.score == pytest.approx(
        pd.read_csv(directory / "validation/predictions.csv")["risk_score"][8]
    )
    with pytest.raises(reliomics.InputError, match="no option 'roi'"):
        reliomics.assess(directory / "8", roi="GTV")


def test_study_without_pet_gets_no_imputed_risk(directory):
    (assessment,) = reliomics.assess(directory / str(PATIENT_COUNT - 1), directory / "model", outlines=2)
    assert assessment.risk is None and "the sequence PET is missing" in assessment.refusal_message
