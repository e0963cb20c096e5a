"""Parsing of follow-up times and event indicators from a cohort table. Ambiguous codings are rejected."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.modelling.columns import (
    BOOLEAN_LABELS,
    COHORT_TABLE_NAME,
    get_cells,
    parse_known_labels,
    parse_known_numbers,
    parse_labels,
    reject_conflicting_cells,
)
from reliomics.modelling.survival.endpoint import censor_at_horizon
from reliomics.modelling.survival.endpoint_names import infer_endpoint_name
from reliomics.predictors.endpoint import COMPETING_RISKS_NOTE, Endpoint
from reliomics.stats.survival import DAYS_PER_YEAR
from reliomics.tables.categories import compute_category_keys
from reliomics.tables.labels import normalise_label
from reliomics.tables.reading import find_column, normalise_column_name
from reliomics.tables.sentinels import reject_sentinels

DAYS_PER_UNIT = {"day": 1.0, "week": 7.0, "month": DAYS_PER_YEAR / 12, "year": DAYS_PER_YEAR}
MIN_FOLLOW_UP_DAYS = 30
MAX_FOLLOW_UP_YEARS = 100
"""A longest follow-up outside these two limits indicates a wrong time unit."""
_MIN_ROWS_FOR_SHORT_FOLLOW_UP_CHECK = 10
_COMPETING_CODE = 2

_TIME_STEMS = ("time", "survival", "survival_time", "os", "os_time", "overall_survival", "follow_up", "followup_time")
_UNITLESS_TIME_HEADERS = ("time", "survival_time", "os_time", "follow_up", "followup_time")
_TIME_HEADERS = (*(f"{stem}_{unit}s" for stem in _TIME_STEMS for unit in DAYS_PER_UNIT), *_UNITLESS_TIME_HEADERS)
_EVENT_HEADERS = (
    "status",
    "vital_status",
    "survival_status",
    "os_status",
    "os_event",
    "dead",
    "death",
    "died",
    "deceased",
    "deadstatus_event",
)
_OUTCOME_HEADER = re.compile(r"dead|died|death|deceas|mortal|alive|vital|event|cens|surviv|recur|relaps|progress|^os$")
"""Names of columns beside which one called just "status" may well describe something else, such as a mutation."""
_EVENT_LABELS = {"dead", "died", "deceased", "death", "event", "1:deceased"}
_CENSORED_LABELS = {"alive", "living", "censored", "no event", "0:living"}
_AMBIGUOUS_EVENT_HEADER = re.compile(r"cens|alive|living|free|vital|surviv(?!.*(?:event|death))")
"""Column names under which 1 may mean alive, as it does in the vital status of cancer registries."""
_DATE_PATTERN = r"\d{1,4}([-/.])\w{1,3}\1(\d{1,2}|\d{4})( .*)?"


@dataclass(frozen=True)
class OutcomeColumns:
    """The user's description of the outcome. Fields left at their default are inferred from the table.

    Attributes:
        time: The column with the time from the scan to the event or to last contact.
        time_unit: Its unit: days, weeks, months or years.
        event: The column with the event status.
        event_values: The values of `event` that mean an event. All others mean censored.
        competing_values: The values of `event` that mean a competing event, which precludes the event.
        horizon_years: Follow-up is censored at this time.
        endpoint_name: The name of the endpoint in reports, such as "overall survival".
    """

    time: str | None = None
    time_unit: str | None = None
    event: str | None = None
    event_values: tuple[str, ...] = ()
    competing_values: tuple[str, ...] = ()
    horizon_years: float | None = None
    endpoint_name: str | None = None

    def apply_endpoint(self, endpoint: Endpoint) -> Self:
        """Return a copy that takes the horizon and the competing values of `endpoint`, where it has none itself."""
        return replace(
            self,
            competing_values=self.competing_values or endpoint.competing_values,
            horizon_years=endpoint.horizon_years if self.horizon_years is None else self.horizon_years,
        )


@dataclass(frozen=True)
class ParsedOutcomes:
    """The result of `read_outcomes`.

    Attributes:
        table: The columns time_days and event (1 or 0) for each patient who has both, indexed by patient. With
            competing events, those have event 0, and 1 in a third column, competing_event.
        headers: The names of the time and event columns that were read.
        coding: Sentences for the report on how the two were interpreted.
        endpoint: The horizon and the competing events.
    """

    table: pd.DataFrame
    headers: tuple[str, str]
    coding: tuple[str, ...]
    endpoint: Endpoint


def read_outcomes(rows: pd.DataFrame, columns: OutcomeColumns) -> ParsedOutcomes:
    """Parse the follow-up time and event status of each patient.

    Args:
        rows: Text cells, indexed by patient. A patient may have several rows if their outcomes agree.
        columns: Which columns to read, and how.

    Raises:
        InputError: If a column, the time unit or the event coding is missing, ambiguous or implausible, if a patient
            has conflicting outcomes, or if there is no event.
    """
    time_column = _resolve_column(rows, columns.time, "time_days", _TIME_HEADERS, "--time")
    event_column = _resolve_column(rows, columns.event, "event", _EVENT_HEADERS, "--event")
    time_cells, event_cells = get_cells(rows, time_column), get_cells(rows, event_column)
    unit = _resolve_time_unit(time_column, columns.time_unit)
    competing_labels = _parse_competing_values(event_cells, columns)
    event_codes = _decode_event_values(
        event_cells[~parse_labels(event_cells).isin(competing_labels)], columns.event_values
    )
    event_codes |= dict.fromkeys(competing_labels, _COMPETING_CODE)
    time_days = _parse_days(time_cells, unit)
    event = parse_labels(event_cells).map(event_codes).astype(float)

    by_patient = pd.DataFrame({"time_days": time_days, "event": event}).groupby(level=0)
    has_conflict = (by_patient.nunique() > 1).any(axis=1)
    if has_conflict.any():
        raise InputError(
            f"duplicate patients with different {time_column} or {event_column}: "
            f"{format_truncated_list(has_conflict.index[has_conflict])}; "
            "expected one outcome per patient, so correct the rows or assign distinct patient IDs"
        )
    table = by_patient.first().dropna()
    if table.empty:
        raise InputError(f"no patient has both {time_column} and {event_column}")

    event_labels, censored_labels = (
        " or ".join(repr(label) for label in sorted(event_codes) if event_codes[label] == code) for code in (1, 0)
    )
    if not (table["event"] == 1).any():
        raise InputError(
            f"there are no events: {event_column} is {censored_labels} for every patient, which means censored"
        )
    is_blank = event_cells.eq("") & time_days.notna()
    if not censored_labels and is_blank.any():
        raise InputError(
            f"{event_column} is {event_labels} or empty, so no patient would be censored: if the empty cells of "
            f"{format_truncated_list(rows.index[is_blank].unique())} mean no event, fill them with 0; "
            "if they are unknown, with NA"
        )

    if columns.horizon_years is not None:
        table = censor_at_horizon(table, columns.horizon_years)
        if not (table["event"] == 1).any():
            raise InputError(f"there are no events within --horizon {columns.horizon_years:g} years")
    years, censored_count = table["time_days"] / DAYS_PER_YEAR, (table["event"] == 0).sum()
    censoring = f"{censored_labels} is censored ({censored_count})" if censored_labels else "and none is censored"
    coding = [
        f"Time is the column {time_column}, in {unit}s: from {years.min():.1f} to {years.max():.1f} years.",
        f"Event is the column {event_column}: {event_labels} is an event ({(table['event'] == 1).sum()} patients), "
        f"{censoring}.",
    ]
    if columns.horizon_years:
        coding.append(f"Follow-up ends at a horizon of {columns.horizon_years:g} years: later events are censored.")
    if competing_labels:
        is_competing, labels = table["event"] == _COMPETING_CODE, " or ".join(map(repr, competing_labels))
        table = table.assign(event=table["event"].mask(is_competing, 0), competing_event=is_competing.astype(int))
        coding.append(f"{labels} is a competing event ({is_competing.sum()} patients). {COMPETING_RISKS_NOTE}")
    name = " ".join((columns.endpoint_name or "").split()) or infer_endpoint_name(
        time_column,
        event_column,
        [label for label, code in event_codes.items() if code == 1],
        has_competing_events=bool(competing_labels),
    )
    coding[1] += f" The endpoint is {name}." if name else " These columns do not name the endpoint; --endpoint does."
    endpoint = Endpoint(name=name, horizon_years=columns.horizon_years, competing_values=competing_labels)
    return ParsedOutcomes(table, (time_column, event_column), tuple(coding), endpoint)


def _parse_competing_values(cells: pd.Series, columns: OutcomeColumns) -> tuple[str, ...]:
    labels, known_labels = set(map(normalise_label, columns.competing_values)), set(parse_known_labels(cells)) - {""}
    if shared_labels := labels & set(map(normalise_label, columns.event_values)):
        raise InputError(f"{min(shared_labels)!r} cannot be both an --event-value and a --competing-value")
    if unused_labels := labels - known_labels:
        raise InputError(
            f"{cells.name} is never {min(unused_labels)!r}, only {format_truncated_list(sorted(known_labels))}: "
            "specify the values that mean a competing event with --competing-value"
        )
    return tuple(sorted(labels))


def _resolve_column(
    rows: pd.DataFrame, requested: str | None, default: str, aliases: Sequence[str], option: str
) -> str:
    """Find the `requested` column, or else `default`, or else the only one of `aliases` that is present."""
    if requested:
        return str(get_cells(rows, requested).name)
    if header := find_column(rows, default):
        return header
    matches = list(dict.fromkeys(filter(None, (find_column(rows, alias) for alias in aliases))))
    if list(map(normalise_column_name, matches)) == ["status"]:
        matches += [
            name
            for name in rows.columns
            if _OUTCOME_HEADER.search(normalise_column_name(name))
            and len(set(parse_known_labels(rows[name])) - {""}) == 2
        ]
    if len(matches) > 1:
        raise InputError(
            f"{COHORT_TABLE_NAME} has several candidate columns ({format_truncated_list(matches)}): "
            f"select one with {option}"
        )
    if not matches:
        raise InputError(
            f"{COHORT_TABLE_NAME} has no column {default!r}: select one with {option}; "
            f"the columns are {format_truncated_list(rows.columns, 30)}"
        )
    return matches[0]


def _resolve_time_unit(header: str, requested_unit: str | None) -> str:
    """Return the key of `DAYS_PER_UNIT` that `requested_unit` or the column name gives."""
    # A unit after a number, as in os_5_years, is the follow-up horizon and need not be the column's unit.
    header_units = [unit for unit in DAYS_PER_UNIT if re.search(rf"(?<!\d){unit}", normalise_column_name(header))]
    if requested_unit is None:
        if len(header_units) != 1:
            raise InputError(f"cannot infer the unit of column {header!r}: pass --time-unit days, months or years")
        return header_units[0]
    unit = requested_unit.strip().lower().removesuffix("s")
    if unit not in DAYS_PER_UNIT:
        raise InputError(f"--time-unit must be days, weeks, months or years, got {requested_unit!r}")
    if header_units and unit not in header_units:
        raise InputError(
            f"--time-unit {requested_unit} contradicts the name of column {header!r}; rename the column if it is wrong"
        )
    return unit


def _parse_days(cells: pd.Series, unit: str) -> pd.Series:
    if cells.astype(str).str.fullmatch(_DATE_PATTERN).any():
        raise InputError(f"{cells.name} holds dates: expected the time from the scan to the event or last contact")
    days = (values := parse_known_numbers(cells)) * DAYS_PER_UNIT[unit]
    if len(negative_ids := days.index[days < 0]):
        raise InputError(
            f"{cells.name} is negative for {format_truncated_list(negative_ids)}: expected the time from the scan to "
            "the event or last contact, or an empty cell if it is unknown"
        )
    is_too_long = days.max() > MAX_FOLLOW_UP_YEARS * DAYS_PER_YEAR
    is_too_short = days.max() < MIN_FOLLOW_UP_DAYS and days.count() >= _MIN_ROWS_FOR_SHORT_FOLLOW_UP_CHECK
    if is_too_long or is_too_short:
        raise InputError(
            f"the maximum of {cells.name} must be between {MIN_FOLLOW_UP_DAYS} days and {MAX_FOLLOW_UP_YEARS} years, "
            f"got {days.max() / DAYS_PER_UNIT[unit]:g} {unit}s (patient {days.idxmax()}): check the time unit"
        )
    reject_sentinels(values)
    return days


def _decode_event_values(cells: pd.Series, event_values: Sequence[str]) -> dict[str, int]:
    """Map each normalised label of the event column to 1 (event) or 0 (censored)."""
    labels = set(parse_known_labels(reject_conflicting_cells(cells))) - {""}
    label_list = format_truncated_list(sorted(labels))
    if event_values:
        requested_labels = set(map(normalise_label, event_values))
        keys = compute_category_keys(labels | requested_labels)
        event_labels = {label for label in labels if keys[label] in map(keys.get, requested_labels)}
        if unused_labels := {label for label in requested_labels if keys[label] not in map(keys.get, labels)}:
            raise InputError(
                f"--event-value: {cells.name} is never {format_truncated_list(sorted(unused_labels))}, "
                f"only {label_list}"
            )
        return {label: int(label in event_labels) for label in labels}

    words = {label: re.sub(r"[.,]0+$", "", label) for label in labels}
    hint = "specify the value that means an event with --event-value, and any competing event with --competing-value"
    if set(words.values()) - _EVENT_LABELS - _CENSORED_LABELS - BOOLEAN_LABELS.keys():
        raise InputError(f"{cells.name} holds {label_list}, but expected 1/0, yes/no or dead/alive: {hint}")
    has_boolean_labels = not BOOLEAN_LABELS.keys().isdisjoint(words.values())
    if has_boolean_labels and _AMBIGUOUS_EVENT_HEADER.search(normalise_column_name(str(cells.name))):
        raise InputError(f"in a column named {cells.name!r}, 1 or yes could mean either outcome: {hint}")
    return {label: int(word in _EVENT_LABELS or BOOLEAN_LABELS.get(word) == "yes") for label, word in words.items()}
