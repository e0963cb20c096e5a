"""Parse dates in common notations. An ambiguous order of day and month is an error."""

import re
from datetime import date, timedelta

import pandas as pd
from dateutil.parser import parserinfo
from dateutil.relativedelta import relativedelta

from reliomics.core.errors import InputError

DateRange = tuple[date, date]
"""The first and last day of the period that a cell denotes: a day, a month or a year."""

DATE_PATTERN = r"(?:19|20)\d{6}|(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d|.*(?:\d[-/]\d|\d\.\d\d?\.\d|[^\W\d]{3}\W*\d).*"
"""Text that is meant as a date. It includes 20210331 and 03.2021, which also parse as numbers, but no bare year."""

_FIELD_ORDERS = ("ymd", "dmy", "mdy")
_TIME_SUFFIX = re.compile(r"(?:[ ,]+|(?<=\d)t)\d{1,2}:\d\d.*$")
_PARSER_INFO = parserinfo()


def parse_dates(cells: pd.Series) -> list[DateRange]:
    """Parse a column of dates, and return a range per cell.

    The whole column has one order of day, month and year, which any cell may determine. ISO dates fit every order.

    Raises:
        InputError: A cell is not a date or is ambiguous, or the column mixes orders.
    """
    candidates = {text: [_parse_date(text, order) for order in _FIELD_ORDERS] for text in cells.astype(str).unique()}
    possible_orders, deciding_text = list(range(len(_FIELD_ORDERS))), ""
    for text, ranges in candidates.items():
        if not any(ranges):
            raise InputError(f"{cells.name}: {text!r} is not a date; write it as in 2021-03-31")
        if not (remaining_orders := [order for order in possible_orders if ranges[order]]):
            raise InputError(f"{cells.name} mixes orders of day and month: {deciding_text!r} and {text!r}")
        if remaining_orders != possible_orders:
            possible_orders, deciding_text = remaining_orders, text
    range_by_text = {}
    for text, ranges in candidates.items():
        range_by_text[text], *alternatives = sorted(
            {date_range for order in possible_orders if (date_range := ranges[order])}
        )
        if alternatives:
            raise InputError(
                f"{cells.name}: {text!r} could be {_format_start_date(range_by_text[text])} or "
                f"{_format_start_date(alternatives[-1])}; write dates as in 2021-03-31"
            )
    return [range_by_text[text] for text in cells.astype(str)]


def _format_start_date(date_range: DateRange) -> str:
    return f"{date_range[0].day} {date_range[0]:%B %Y}"


def _is_ignored_word(word: str) -> bool:
    """Return whether `word` is a weekday, or a word between fields such as "of" or "th"."""
    return _PARSER_INFO.jump(word) or _PARSER_INFO.weekday(word) is not None


def _parse_date(text: str, order: str) -> DateRange | None:
    """Parse `text` with its fields in `order`, or return None. A four-digit year or a month name overrides `order`."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _TIME_SUFFIX.sub("", text.strip().casefold()))
    parts = [part for part in re.findall(r"\d+|[^\W\d]+", text) if not _is_ignored_word(part)]
    if not 1 <= len(parts) <= 3:
        return None
    years = [part for part in parts if part.isdecimal() and len(part) == 4]
    month_names = [part for part in parts if not part.isdecimal()]
    if years and (month_names or parts[0] in years or len(parts) < 3):
        parts = [years[0], *month_names, *(part for part in parts if part not in (years[0], *month_names))]
        order = "ymd"
    elif len(parts) < 3:
        return None
    elif month_names:
        parts = [*month_names, *(part for part in parts if part not in month_names)]
        order = "myd" if order == "ymd" else "mdy"
    fields = dict(zip(order, parts, strict=False))
    if len(years) > 1 or len(fields["y"]) not in (2, 4):
        return None
    try:
        month = _PARSER_INFO.month(fields["m"]) if month_names else None
        first_day = date(
            _PARSER_INFO.convertyear(int(fields["y"])), month or int(fields.get("m", 1)), int(fields.get("d", 1))
        )
    except (ValueError, OverflowError):
        return None
    if first_day.year < 1900 or (not years and first_day > date.today()):
        return None
    duration = relativedelta(days=1) if "d" in fields else relativedelta(months=1 if "m" in fields else 12)
    return first_day, first_day + duration - timedelta(days=1)
