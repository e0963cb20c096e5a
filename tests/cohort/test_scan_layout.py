from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from reliomics import InputError
from reliomics.cohort.scan_layout import build_scan_layout, merge_rows

HEADERS = {role: role for role in ("patient_id", "sequence", "timepoint")}


def build_layout(rows):
    return build_scan_layout(pd.DataFrame(rows, columns=list(HEADERS), dtype=str), Path("cohort.csv"), HEADERS)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Train", "train"], "Train"),
        (["1204", "1204.0"], "1204"),
        (["n/a", "1204"], "1204"),
        (["", "NA", "n/a"], "NA"),
        (["none", "mild"], "none | mild"),
        (["1204", "388", "1204"], "1204 | 388"),
    ],
)
def test_rows_of_a_lesion_conflict_only_if_their_values_differ(cells, expected):
    merged = merge_rows(pd.DataFrame({"value": cells}), np.array(["lesion"] * len(cells)))
    assert merged.at["lesion", "value"] == expected


def test_unicode_forms_of_a_sequence_are_one_sequence():
    sequences = [("1", "T2"), ("1", "art\u00e9riel"), ("2", "\uff34\uff12"), ("2", "arte\u0301riel")]
    assert build_layout([(*row, "") for row in sequences]).sequences == ("T2", "art\u00e9riel")


def test_serial_dates_are_not_taken_for_visit_numbers():
    with pytest.raises(InputError, match="'43538' is not a date"):
        build_layout([("1", "", "43538"), ("1", "", "43618"), ("2", "", "43835"), ("2", "", "43942")])
