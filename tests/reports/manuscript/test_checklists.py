import re

import pytest

from reliomics.reports.manuscript.checklists import CHECKLIST_NAMES, fill_checklist
from reliomics.reports.manuscript.run import Statement


@pytest.mark.parametrize(
    ("name", "item_count", "row_count"), [("clear", 58, 58), ("metrics", 30, 30), ("tripod-ai", 27, 52)]
)
def test_numbering_is_that_of_the_publication(name, item_count, row_count):
    items = fill_checklist(name, [], {""})["item"]
    assert items.nunique() == len(items) == row_count
    assert list(dict.fromkeys(int(re.sub("[a-z]", "", item)) for item in items)) == list(range(1, item_count + 1))


@pytest.mark.parametrize("name", CHECKLIST_NAMES)
def test_nothing_is_shown_without_evidence(name):
    checklist = fill_checklist(name, [], {"", "development", "evaluation"})
    assert set(checklist["status"]) <= {"not shown", "authors only", "not applicable"}
    assert checklist.query("status != 'not applicable'")["for_the_authors"].ne("").all()


def test_an_item_cites_its_evidence():
    statement = Statement("calibration", "Results", "The slope was 1.", ("report.html",))
    (row,) = fill_checklist("metrics", [statement], {""}).query("status == 'shown'").itertuples()
    assert (row.item, row.evidence, row.location) == ("22", statement.text, "methods.md (Results); report.html")
