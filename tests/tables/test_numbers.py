import math

import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.tables.numbers import parse_numbers


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1,234", "NA", ""], [1.5, 1.234, math.nan, math.nan]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1 234", "1'234", "\u22123"], [1234, 1234, -3]),
        (["0,125", "1,5E+03", ",5"], [0.125, 1500, 0.5]),
    ],
)
def test_number_formats_are_parsed(cells, expected):
    assert parse_numbers(pd.Series(cells)).tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        (["715", "2.572"], "could be 2.572 or 2572"),
        (["1,5", "2.5"], "mixes"),
        (["12 months"], "not a number"),
        (["inf"], "not a number"),
        (["1e999"], "not a number"),
    ],
)
def test_ambiguous_or_invalid_numbers_are_rejected(cells, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_numbers(pd.Series(cells, name="time"))
