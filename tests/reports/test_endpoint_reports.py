"""The endpoint, the population and the covariates in a patient's page and SR."""

import pydicom
import pytest

from reliomics import assess
from reliomics.app.application import RunJob, run_job
from reliomics.predictors.endpoint import Endpoint
from reliomics.predictors.terms import Term
from reliomics.reports.case.content import build_series_report
from tests.support.dicom_builders import make_seg, make_series, make_tumour, write_datasets
from tests.support.signatures import build_example_signature


def test_recalibrated_recurrence_model_does_not_read_as_survival(tmp_path, example_profile):
    signature = build_example_signature(baseline=True)
    groups = {name: group.model_copy(update={"n": 37}) for name, group in signature.reference.groups.items()}
    profile = example_profile(
        endpoint=Endpoint(name="freedom from recurrence"),
        baselines={"": signature.baselines[""].model_copy(update={"groups": groups})},
        baseline_cohort="Local",
    )
    image, mask = make_tumour(radius_mm=9)
    slices = make_series(image)
    source = write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV": mask}))
    directory = run_job(RunJob(source, tmp_path / "out", pdf=True, profile=profile, outlines=4)).dicom_files[0].parent

    html = (directory / "report.html").read_text()
    assert "Freedom from recurrence (95% CI)" in html and "Population of the curves: Local." in html
    assert "Observed, low risk (n = 37)" in html
    sr_text = "\n".join(
        str(element.value) for element in pydicom.dcmread(directory / "sr.dcm").iterall() if element.VR != "SQ"
    )
    assert "Predicted 1-year freedom from recurrence" in sr_text and "Population: Local." in sr_text
    assert "survival" not in (html + sr_text).lower()


@pytest.mark.parametrize(("stage", "expected_score"), [("I", "-0.30"), ("II", "+0.10"), ("III", "+0.50")])
def test_categorical_covariate_has_one_row_with_the_patients_category(tmp_path, example_profile, stage, expected_score):
    shared = {"name": "stage", "kind": "covariate", "centre": 0.25, "scale": 0.5, "training_range": (0, 1)}
    terms = [Term(level="ii", coefficient=0.2, **shared), Term(level="iii", coefficient=0.4, **shared)]
    profile = example_profile(extra_terms=terms, categories={"stage": ("i", "ii", "iii")})
    image, mask = make_tumour(radius_mm=9)
    slices = make_series(image)
    source = write_datasets(tmp_path, *slices, make_seg(slices, {"GTV": mask}))
    assessments = assess(source, profile=profile, outlines=2, sampler="geometric", covariates={"stage": stage})
    rows = [row for block in build_series_report(assessments) if block.kind == "table" for row in block.rows]
    assert [(row[1], row[-1]) for row in rows if row[0].startswith("stage")] == [(stage, expected_score)]
