"""The service with a profile that has several sequences, or covariates."""

import json

import pandas as pd
import pytest

from reliomics import InputError
from reliomics.app.pacs.graph_engine import GraphEngine
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.predictors.terms import Term
from tests.support.dicom_builders import write_datasets
from tests.support.pacs_studies import build_study
from tests.support.sequence_studies import ADC_MEAN, T2_MEAN, make_sequence, make_study_tags, save_sequence_profile

KPS_TERM = Term(name="kps", kind="covariate", centre=0, scale=100, coefficient=1, training_range=(0, 100))


def create_engine(directory, **settings):
    profile = save_sequence_profile(directory / "profile", extra_terms=[KPS_TERM])
    required_settings = {"spool": directory / "spool", "destination": "PACS@127.0.0.1:104", "outlines": 4}
    return GraphEngine(ServiceSettings.load(None, profile=str(profile), send=["sr"], **required_settings, **settings))


def test_service_without_a_covariate_source_does_not_start(tmp_path):
    with pytest.raises(InputError, match="needs the covariate kps"):
        create_engine(tmp_path).warm_up()


def test_covariate_table_is_read_for_each_job(tmp_path):
    tags, table = make_study_tags(), tmp_path / "clinical.csv"
    write_datasets(
        tmp_path / "in", *make_sequence("T2", "T2", T2_MEAN, tags), *make_sequence("ADC", "ADC", ADC_MEAN, tags)
    )
    table.write_text("patient_id,kps\nP002,50\n")
    engine = create_engine(tmp_path, covariates=table)

    engine.write_results(tmp_path / "in", tmp_path / "before")
    table.write_text("patient_id,kps\nP002,50\nP001,80\n")
    engine.write_results(tmp_path / "in", tmp_path / "after")

    before, after = (pd.read_csv(tmp_path / name / "report.csv").iloc[0] for name in ("before", "after"))
    assert before["status"] == "no-risk"
    assert "kps is not in the covariate table" in before["message"]
    assert after["risk_score"] == pytest.approx((T2_MEAN - ADC_MEAN) / 1000 + 0.8)


def test_all_series_and_outlines_of_a_study_run_as_one_job(tmp_path, service_factory, pacs_factory):
    pacs = pacs_factory().start()
    profile = save_sequence_profile(tmp_path / "profile")
    service = service_factory(destination=pacs.address, profile=str(profile), quiet_seconds=3).start()
    first, second, unoutlined = build_study(5), build_study(4), build_study(3)
    for dataset in (*second.datasets, *unoutlined.images):
        dataset.StudyInstanceUID = first.uid

    for datasets in (first.datasets, second.datasets, unoutlined.images):
        service.send(datasets)
    service.wait_until(lambda: pacs.received)

    expected_outlines = sorted(study.outline.SOPInstanceUID for study in (first, second))
    assert json.loads(pacs.received[0].ImageComments) == {"images": 12, "outlines": expected_outlines}
