"""Directory naming and write errors. The contents of the files are tested in test_dicom_output.py."""

import re
from dataclasses import replace

import numpy as np
import pytest

from reliomics import assess
from reliomics.phantom import lung_phantom, write_dicom
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.reports.case import writing

IDENTITY = Assessment("a", "P1", "1.2", "1.2.3", "GTV", "RTSTRUCT")
FAILED = replace(IDENTITY, failure="the mask is empty")


def test_valid_series_uid_is_directory_name():
    assert writing.get_series_directory_name("1.2.3") == "1.2.3"


@pytest.mark.parametrize("series_uid", ["", "..", "../1.2", "1" * 65])
def test_invalid_series_uid_is_replaced_by_digest(series_uid):
    assert re.fullmatch(r"series-[0-9a-f]{16}", writing.get_series_directory_name(series_uid))


def test_series_without_results_gets_no_directory(tmp_path):
    assert writing.write_dicom_results([FAILED], tmp_path, AssessmentOptions()) == [FAILED]
    assert not list(tmp_path.iterdir())


def test_write_error_propagates(tmp_path):
    (tmp_path / "1.2.3" / "provenance.json").mkdir(parents=True)
    write_dicom(*lung_phantom(np.random.default_rng(0), spacing_mm=(2, 2, 4)), tmp_path / "case")
    (measured,) = assess(tmp_path / "case", "generic-ct", sampler="erode-dilate", outlines=2)
    with pytest.raises(IsADirectoryError):
        writing.write_report_pages([replace(measured, series_uid="1.2.3")], tmp_path, AssessmentOptions())
