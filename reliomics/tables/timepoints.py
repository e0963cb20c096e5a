"""Put the time points of a table in order. A baseline that the labels do not determine is an error."""

import re

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.tables.dates import parse_dates
from reliomics.tables.labels import normalise_label

_BASELINE_PATTERN = re.compile(
    r"base[\W_]?line|base|bl|before|initial|first|screening|test|scan"
    r"|pre(?:[\W_]?(?:treatment|therapy|op\w*|rt|crt|tx|chemo\w*))?"
)
_FOLLOW_UP_PATTERN = re.compile(r"follow|post|after|\bfu|re[\W_]?(?:test|scan)")
_DATE_PATTERN = re.compile(r"(?:19|20)\d{6}|.*(?<!\d)(?:19|20)\d\d(?!\d).*|\d+[-/.]\d+[-/.]\d+|[34]\d{4}")
"""Labels that are meant as dates. The last form is a spreadsheet's serial date, which `parse_dates` refuses."""
_NUMBERED_PATTERN = re.compile(r"(\D*?)((?<!\w)-?\d+(?:\.\d+)?|\d+(?:\.\d+)?)(\D*)")
_DAYS_BY_UNIT = {"d|days?": 1.0, "w|wks?|weeks?": 7.0, "m|mo|months?": 30.4375, "y|yrs?|years?": 365.25}


def order_timepoints(
    cells: pd.Series, patient_ids: pd.Series, baseline: str | None = None
) -> tuple[pd.Series, tuple[str, ...]]:
    """Normalise the time point of each row, and sort the distinct ones.

    Args:
        cells: Non-empty labels such as baseline, pre, 0, t1 or week 6; or dates, which are numbered within each patient
            and become scan1, scan2 and so on.
        patient_ids: The patient of each row of `cells`.
        baseline: The label of the first time point, if the labels do not show it.

    Returns:
        The label of each row, and the distinct labels with the baseline first.

    Raises:
        InputError: `baseline` is not among the labels, or it is None and the labels do not show which is first.
    """
    labels = cells.map(normalise_label)
    if labels.str.fullmatch(_DATE_PATTERN).all():
        days = pd.Series([first.toordinal() for first, _ in parse_dates(cells)], cells.index)
        labels = "scan" + days.groupby(patient_ids).rank(method="dense").astype(int).astype(str)
    positions = {label: _parse_position(label) for label in labels.unique()}
    ordered = sorted(positions, key=lambda label: (positions[label], label))
    listing = ", ".join(ordered[:8])
    if baseline is not None:
        if (first := normalise_label(baseline)) not in positions:
            raise InputError(f"--baseline {baseline!r} is not a value of column {cells.name!r}: {listing}")
    elif len(named_baselines := [label for label in ordered if _BASELINE_PATTERN.fullmatch(label)]) == 1:
        first = named_baselines[0]
    elif len({scale for scale, _ in positions.values()}) == 1 and not _FOLLOW_UP_PATTERN.search(ordered[0]):
        first = ordered[0]
    else:
        raise InputError(f"column {cells.name!r} does not show which of {listing} is first: name it with --baseline")
    return labels, (first, *(label for label in ordered if label != first))


def _parse_position(label: str) -> tuple[str, float]:
    """Return a scale, within which labels are comparable, and the label's position on it."""
    if not (match := _NUMBERED_PATTERN.fullmatch(label)):
        return f"text {label}", 0.0
    words = re.sub(r"[\W_]+", "", match[1] + match[3])
    for pattern, day_count in _DAYS_BY_UNIT.items():
        if re.fullmatch(pattern, words):
            return "days", float(match[2]) * day_count
    return f"numbered {words}", float(match[2])
