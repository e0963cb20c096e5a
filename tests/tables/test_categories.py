import pytest

from reliomics.tables.categories import compute_category_keys


@pytest.mark.parametrize(
    ("first", "second", "is_one_category"),
    [
        ("ex-smoker", "ex smoker", True),
        ("iiia", "stage 3a", True),
        ("m", "male", True),
        ("site-1", "site 1", True),
        ("site - 1", "site 1", True),
        ("1-2", "12", False),
        ("day -1", "day 1", False),
    ],
)
def test_only_spellings_of_one_category_share_a_key(first, second, is_one_category):
    keys = compute_category_keys([first, second])
    assert (keys[first] == keys[second]) == is_one_category
