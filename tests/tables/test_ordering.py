import pytest

from reliomics.tables.ordering import format_category, sort_categories


@pytest.mark.parametrize(
    "labels", [["I", "IIA", "IIB", "IV", "IX"], ["T1", "T2a", "T10"], ["low", "medium", "high"], ["F", "M"]]
)
def test_categories_ascend(labels):
    assert sort_categories(reversed(labels)) == labels


@pytest.mark.parametrize("label", ["F", "T2a", "N0", "IIIA", "IV", "male", "large cell"])
def test_normalised_category_is_shown_in_its_usual_case(label):
    assert format_category(label.casefold()) == label
