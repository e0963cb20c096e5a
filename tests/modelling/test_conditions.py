import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.modelling.conditions import match_conditions, match_hold_out
from tests.support.text_tables import build_rows


@pytest.mark.parametrize(
    ("conditions", "expected_ids"),
    [
        (["SITE = lung1"], "ab"),
        (["site!=Lung1"], "cd"),
        (["site=B,C"], "cd"),
        (["age>=60", "site=Lung1"], "b"),
        (["age!="], "abd"),
        (["scanned>=2021"], "bd"),
        (["scanned<2021-06"], "ab"),
        (["scanned!="], "abd"),
        (["egfr=-"], "bc"),
    ],
)
def test_conditions_select_matching_rows(conditions, expected_ids):
    table = build_rows("abcd", site="Lung1|LUNG1|\uff22|C", age="50|60|n/a|70", egfr="+|-|-|")
    table["scanned"] = ["20201231", "20210101", "unknown", "20210601"]
    assert "".join(table.index[match_conditions(table, conditions)]) == expected_ids


@pytest.mark.parametrize("condition", ["site", "site=Lung2", "site!=Lung2", "place=A", "age>old", "age>99"])
def test_invalid_condition_is_rejected(condition):
    with pytest.raises(InputError):
        match_conditions(build_rows(site="Lung1|Lung1|B", age="50|60|70"), [condition])


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("scanned>=2020", [0, 1, 1, 1]),
        ("scanned>2020", [0, 0, 0, 1]),
        ("scanned>=1st Feb 2020", [0, 0, 1, 1]),
        ("scanned<=2020-01", [1, 1, 0, 0]),
        ("year>=2021", [0, 0, 0, 1]),
        ("month>=03.2020", [0, 0, 1, 1]),
        ("dicom>=2020", [0, 1, 1, 1]),
        ("size>5000", [0, 1, 0, 0]),
        ("age>60.5", [0, 1, 0, 1]),
        ("Site=b,C", [0, 1, 1, 0]),
    ],
)
def test_hold_out_matches_the_expected_rows(condition, expected):
    columns = {
        "scanned": ["31/12/2019", "2020-01-01", "01/02/2020", "March 2021"],
        "year": ["2019", "2020", "2020", "2021"],
        "month": ["11.2019", "01.2020", "03.2020", "02.2021"],
        "dicom": ["20191231", "20200101", "20200201", "20210301"],
        "size": [12.5, 8000, 2020, 300],
        "age": ["50", "61", "60", "70"],
        "site": ["A", "B", "c", "a"],
    }
    assert match_hold_out(pd.DataFrame(columns), condition).tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2019", "2020"], "give the day"),
        (["2019", ""], "neither the training nor the test set"),
        (["2018"], "no lesion"),
    ],
)
def test_ambiguous_or_empty_hold_out_is_rejected(cells, message):
    with pytest.raises(InputError, match=message):
        match_hold_out(pd.DataFrame({"scanned": cells}), "scanned>=2020-07-01")


def test_condition_matches_every_spelling_of_a_category_but_not_of_an_id():
    table = build_rows("abcd", sex="M|Male|F|female", patient_id="P-1|P1|P2|P3")
    assert match_conditions(table, ["sex=man"]).tolist() == [True, True, False, False]
    assert match_conditions(table, ["patient_id=P1"]).tolist() == [False, True, False, False]


def test_comparison_never_selects_a_missing_value_code():
    table = build_rows("abcd", age="50|60|70|999")
    with pytest.raises(InputError, match="age is 999"):
        match_conditions(table, ["age>=60"])
    assert match_conditions(table, ["age>=60", "age!=999"]).tolist() == [False, True, True, False]
