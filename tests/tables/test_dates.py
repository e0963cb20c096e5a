"""Parsing of date columns in the formats that users write."""

from datetime import date

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliomics.core.errors import InputError
from reliomics.tables.dates import parse_dates

DATE_FORMATS = (
    "%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d %B %Y",
    "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y", "%m/%d/%Y %I:%M %p",
)  # fmt: skip


@given(days=st.lists(st.dates(date(1980, 1, 1), date(2024, 12, 31)), max_size=5))
def test_one_unambiguous_cell_fixes_the_field_order(days):
    days = [*days, date(2020, 3, 25)]
    for date_format in DATE_FORMATS:
        assert parse_dates(pd.Series([day.strftime(date_format) for day in days])) == [(day, day) for day in days]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2020", "03/04/2020"], "could be 2 January 2020 or 1 February 2020"),
        (["19-03-15"], "could be 19 March 2015 or 15 March 2019"),
        (["15-Mar-19"], "could be"),
        (["25/02/2020", "02/25/2020"], "mixes orders"),
        (["2020-13-01"], "not a date"),
        (["30/02/2020"], "not a date"),
        (["43831"], "not a date"),
        (["before March 2020"], "not a date"),
        (["spring 2020"], "not a date"),
    ],
)
def test_ambiguous_or_invalid_date_is_rejected(cells, message):
    with pytest.raises(InputError, match=message):
        parse_dates(pd.Series(cells))
