"""Row filters on a cohort table: the conditions of --where and --hold-out."""

import operator
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.modelling.columns import (
    MAX_CATEGORIES,
    get_cells,
    parse_categories,
    parse_known_labels,
    parse_known_numbers,
    parse_labels,
)
from reliomics.tables.categories import match_category
from reliomics.tables.dates import DATE_PATTERN, parse_dates
from reliomics.tables.labels import normalise_label
from reliomics.tables.sentinels import find_sentinels, reject_sentinels

_CONDITION_PATTERN = re.compile(r"\s*(.+?)\s*(!=|<=|>=|==?|<|>)\s*(.*?)\s*")
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
REDACTED_VALUE = "(redacted)"
SUBSET_INFIX = ", subset by "


def match_conditions(table: pd.DataFrame, conditions: Sequence[str]) -> np.ndarray:
    """Return whether each row of `table` meets all `conditions`.

    Args:
        table: The cohort's columns.
        conditions: For example site=Lung1, stage!=4, age>=60, site=A,B or scanned<2021-07.

    Raises:
        InputError: If a condition is malformed or names an absent column or value, if no row matches, or if
            a comparison would select a row by a missing-value code such as 999.
    """
    is_match = np.ones(len(table), bool)
    for condition in conditions:
        is_match &= _evaluate_condition(table, condition, "--where")
    if not is_match.any():
        raise InputError(f"no row meets --where {' and '.join(conditions)}")
    for condition in conditions:
        _reject_compared_sentinels(table, condition, is_match)
    return is_match


def match_hold_out(table: pd.DataFrame, condition: str) -> np.ndarray:
    """Return whether each row of `table`, which is indexed by patient, meets the hold-out `condition`.

    Raises:
        InputError: As `match_conditions` does, and if a value is missing or every row matches.
    """
    cells = get_cells(table, _parse_condition(condition, "--hold-out")[0])
    if len(unlabelled_ids := cells.index[parse_known_labels(cells) == ""]):
        raise InputError(
            f"{cells.name} is missing for {format_truncated_list(unlabelled_ids)}, "
            "so --hold-out assigns them to neither the training nor the test set; "
            f"fill it in, or exclude them with --where '{cells.name}!='"
        )
    is_held_out = _evaluate_condition(table, condition, "--hold-out")
    _reject_compared_sentinels(table, condition, np.ones(len(table), bool))
    if is_held_out.all() or not is_held_out.any():
        raise InputError(f"{'every' if is_held_out.any() else 'no'} lesion meets --hold-out {condition}")
    return is_held_out


def redact_values(conditions: Sequence[str]) -> list[str]:
    """Return `conditions` without their values, for a profile or a report. Any column may hold names or IDs."""
    parts = [_parse_condition(condition, "--where") for condition in conditions]
    return [f"{name}{relation}{value and REDACTED_VALUE}" for name, relation, value in parts]


def format_cohort_name(source: Path, conditions: Sequence[str]) -> str:
    """Return the default name of the patients in `source` who meet `conditions`, such as "Lung, subset by site"."""
    name = source.resolve().name.partition(".")[0] if source.is_file() else source.resolve().name
    columns = dict.fromkeys(_parse_condition(condition, "--where")[0] for condition in conditions)
    return name + SUBSET_INFIX * bool(columns) + " and ".join(columns)


def _parse_condition(condition: str, option: str) -> tuple[str, ...]:
    if not (parts := _CONDITION_PATTERN.fullmatch(condition)):
        raise InputError(f"{option} {condition!r}: expected COLUMN=VALUE, or one of != < <= > >= in place of =")
    return parts.groups()


def _evaluate_condition(table: pd.DataFrame, condition: str, option: str) -> np.ndarray:
    name, relation, operand = _parse_condition(condition, option)
    cells = get_cells(table, name)
    labels, is_known = parse_labels(cells), (parse_known_labels(cells) != "").to_numpy(copy=True)
    if relation not in _COMPARISONS:
        values = (
            {normalise_label(operand)}
            if (labels == normalise_label(operand)).any()
            else set(map(normalise_label, operand.split(",")))
        )
        # A column of IDs has no synonyms: P-1 and P1 are two patients.
        if parse_categories(cells).nunique() <= MAX_CATEGORIES and name.casefold() not in ("patient_id", "lesion_id"):
            labels = parse_categories(cells)
            values = {match_category(value, set(labels)) for value in values}
        if unknown_values := values - {"", *labels}:
            raise InputError(
                f"{option} {condition!r}: no row has {min(unknown_values)!r}; "
                f"there are {format_truncated_list(cells.unique())}"
            )
        return (labels.isin(values).to_numpy() | (~is_known & ("" in values))) != (relation == "!=")
    if _is_date_comparison(cells, operand):
        is_known[is_known] = _compare_dates(cells[is_known], relation, pd.Series([operand], name=option))
        return is_known
    if not re.fullmatch(r"-?\d*\.?\d+", operand):
        raise InputError(f"{option} {condition!r}: {relation} needs a number or a date, such as 2.5 or 2021-03-31")
    return _COMPARISONS[relation](parse_known_numbers(cells), float(operand)).to_numpy()


def _is_date_comparison(cells: pd.Series, operand: str) -> bool:
    labels = parse_known_labels(cells)
    return bool(re.fullmatch(DATE_PATTERN, operand) or labels[labels != ""].str.fullmatch(DATE_PATTERN).mean() > 0.5)


def _reject_compared_sentinels(table: pd.DataFrame, condition: str, is_used: np.ndarray) -> None:
    name, relation, operand = _parse_condition(condition, "--where")
    cells = get_cells(table, name)
    if relation in _COMPARISONS and not _is_date_comparison(cells, operand):
        values = parse_known_numbers(cells)
        reject_sentinels(values, find_sentinels(values).to_numpy() & is_used)


def _compare_dates(cells: pd.Series, relation: str, limit: pd.Series) -> np.ndarray:
    """A year or a month is an interval: >2020 starts on 1 January 2021, and >=2020 on 1 January 2020."""
    first, last = np.array(parse_dates(cells), "datetime64[D]").reshape(-1, 2).T
    start, end = np.array(parse_dates(limit)[0], "datetime64[D]")
    boundary = start if relation in (">=", "<") else end + 1
    if (is_ambiguous := (first < boundary) & (last >= boundary)).any():
        raise InputError(
            f"{cells.name}: {cells[is_ambiguous].iloc[0]!r} could be before {boundary} or not; give the day"
        )
    return (first >= boundary) == (relation[0] == ">")
