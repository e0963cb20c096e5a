"""A profile with one of IBSI's filters, from its settings to the structured report."""

import highdicom as hd
import pandas as pd
import yaml

from tests.support.cli import run_command
from tests.support.dicom_builders import make_rtstruct, make_series, make_tumour, write_datasets

FEATURE = "laws-L5E5E5-max-3D_firstorder_Mean"
SETTINGS = {
    "name": "laws",
    "sampler": "geometric",
    "region": "volume",
    "features": {
        "imageType": {"Laws": {"lawsKernels": ["L5E5E5"], "rotationPooling": "max"}},
        "featureClass": {"firstorder": ["Mean"]},
    },
}


def test_run_reports_a_filtered_feature_with_the_ibsi_code_of_its_filter(tmp_path):
    (tmp_path / "laws").mkdir()
    (tmp_path / "laws" / "profile.yaml").write_text(yaml.safe_dump(SETTINGS))
    image, mask = make_tumour()
    slices = make_series(image)
    source = write_datasets(tmp_path / "in", *slices, make_rtstruct(slices, {"GTV": mask}))
    options = ("--profile", tmp_path / "laws", "--outlines", 12, "--all-features")
    assert run_command("run", "-i", source, "-o", tmp_path / "out", *options) == 0
    assert list(pd.read_csv(tmp_path / "out" / "features.csv").feature) == [FEATURE]
    report = hd.sr.srread(next((tmp_path / "out").glob("*/sr.dcm")))
    assert {"Q4LE", "FILTER_TYPE", "JTXT"} <= {item.value for item in report.iterall() if item.keyword == "CodeValue"}
