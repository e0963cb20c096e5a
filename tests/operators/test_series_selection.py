"""Series selection rules on headers and rule files as they are really written."""

import json

import pytest

from reliomics.imaging.inventory import find_outlines
from reliomics.operators.series_selection import build_series_selector
from tests.support.dicom_builders import make_seg, make_series, set_raw_value, write_datasets
from tests.support.lesion_loading import IMAGE, MASK

RULES = {"selections": [{"name": "thin", "conditions": {"SeriesDescription": "Soft", "SliceThickness": [2, 3]}}]}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("series_number", [b"", b"none"])
def test_tab_indented_rules_apply_despite_malformed_headers(tmp_path, series_number):
    for kernel in ("Soft", "Sharp"):
        slices = make_series(IMAGE, SeriesDescription=kernel)
        for dataset in slices:
            set_raw_value(dataset, "SeriesNumber", series_number)
            set_raw_value(dataset, "SliceThickness", b"2,5")
        write_datasets(tmp_path / "in", *slices, make_seg(slices, {f"GTV {kernel}": MASK}))
    (tmp_path / "rules.json").write_text(json.dumps(RULES, indent="\t"))
    with find_outlines(tmp_path / "in", select_series=build_series_selector(tmp_path / "rules.json")) as inventory:
        assert [outline.roi for outline in inventory.outlines] == ["GTV Soft"]
