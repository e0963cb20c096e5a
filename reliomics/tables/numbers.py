"""Parse numbers with a decimal point or comma and optional digit grouping. An ambiguous number is an error."""

import math
import re
from collections.abc import Collection
from itertools import permutations

import pandas as pd

from reliomics.core.errors import InputError

DECIMAL_MARK_KEY = "decimal_mark"
"""The key in a table's `attrs` for its file's decimal mark: ".", ",", or "" if it cannot be inferred."""

MISSING_VALUE_TOKENS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none"}
)
"""The cell values, case-folded, that denote a missing value."""

_GROUP_SEPARATOR_PATTERNS = {".": r"[,'\u2019\s]", ",": r"[.'\u2019\s]"}
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, group in _GROUP_SEPARATOR_PATTERNS.items()
}


def is_missing(cells: pd.Series) -> pd.Series:
    """Return a boolean series that is true where a cell is null or one of `MISSING_VALUE_TOKENS`."""
    return cells.fillna("").astype(str).str.casefold().isin(MISSING_VALUE_TOKENS)


def parse_numbers(cells: pd.Series) -> pd.Series:
    """Convert a column of text to floats, with NaN for missing values.

    A column has one decimal mark. If its cells do not determine which (all look like 1.234 or 1,234), their mark is
    read as decimal only if it equals `cells.attrs[DECIMAL_MARK_KEY]`.

    Raises:
        InputError: A cell is not a number or is ambiguous, or the column mixes decimal marks. The message names the
            column, the row and the value.
    """
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    is_present = ~is_missing(cells).to_numpy()
    texts = cells[is_present].astype(str)
    point_values, comma_values = ([_parse_number(text, mark) for text in texts] for mark in ".,")

    def describe_cell(row: int) -> str:
        return f"{texts.iloc[row]!r} ({texts.index.name or 'row'} {texts.index[row]})"

    for row, pair in enumerate(zip(point_values, comma_values, strict=True)):
        if pair == (None, None):
            raise InputError(f"column {cells.name!r}: {describe_cell(row)} is not a number")
    if None in point_values and None in comma_values:
        raise InputError(
            f"column {cells.name!r} mixes decimal commas and points: "
            f"{describe_cell(point_values.index(None))} and {describe_cell(comma_values.index(None))}"
        )
    values = comma_values if None in point_values else point_values
    if None not in point_values and None not in comma_values and point_values != comma_values:
        row = next(row for row, pair in enumerate(zip(point_values, comma_values, strict=True)) if pair[0] != pair[1])
        mark = cells.attrs.get(DECIMAL_MARK_KEY)
        if not mark or mark not in texts.iloc[row]:
            raise InputError(
                f"column {cells.name!r}: {describe_cell(row)} could be {point_values[row]:g} or {comma_values[row]:g}; "
                "save the table without thousands separators, or with another number of decimals"
            )
        values = point_values if mark == "." else comma_values
    numbers = pd.Series(math.nan, index=cells.index, name=cells.name)
    numbers[is_present] = values
    return numbers


def infer_decimal_mark(cells: Collection[str], default: str) -> str:
    """Return the decimal mark of the unambiguous numbers in `cells`: "" if both occur, `default` if neither does."""
    marks = {
        mark
        for mark, other_mark in permutations(".,")
        if any(
            _NUMBER_PATTERNS[mark].fullmatch(text) and not _NUMBER_PATTERNS[other_mark].fullmatch(text)
            for text in cells
            if mark in text or text.count(other_mark) > 1
        )
    }
    return "" if len(marks) == 2 else marks.pop() if marks else default


def _parse_number(text: str, mark: str) -> float | None:
    """Parse `text` with `mark` as the decimal mark. Return None unless it is a finite number."""
    text = text.replace("\u2212", "-")
    if not _NUMBER_PATTERNS[mark].fullmatch(text):
        return None
    value = float(re.sub(_GROUP_SEPARATOR_PATTERNS[mark], "", text).replace(mark, "."))
    return value if math.isfinite(value) else None
