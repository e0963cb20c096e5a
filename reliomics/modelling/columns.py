"""Parsing of a cohort table's columns for a model: categories, numbers, patient groups and clinical covariates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reliomics.cohort.scan_layout import CONFLICT_SEPARATOR
from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.tables.categories import UNKNOWN_PATTERN, compute_category_keys, find_suspect_spellings
from reliomics.tables.labels import normalise_label
from reliomics.tables.numbers import is_missing, parse_numbers
from reliomics.tables.reading import find_column, require_column
from reliomics.tables.sentinels import reject_sentinels

COHORT_TABLE_NAME = "the cohort"
MAX_CATEGORIES = 12
MIN_CATEGORY_SIZE = 3
"""Minimum number of patients in a category of a covariate."""
MIN_GROUP_SIZE = 8
"""Minimum number of patients in a stratum or a ComBat batch."""
BOOLEAN_LABELS = dict.fromkeys(("yes", "y", "true", "1"), "yes") | dict.fromkeys(("no", "n", "false", "0"), "no")
_USER_COLUMN_PREFIX = "table_"
"""A study stores a user's column under this prefix if one of its own columns has the same name."""


def list_user_columns(table: pd.DataFrame) -> list[str]:
    """List the columns that come from the cohort table. In `Study.lesions`, they follow the column "key"."""
    names = list(table.columns)
    return names[names.index("key") + 1 :] if {"key", "mask_sha256"} <= set(names) else names


def find_cells(table: pd.DataFrame, name: str) -> pd.Series | None:
    """Return the column that a user means by `name`, or None.

    A column of the cohort table takes precedence over the study's own column of that name, such as "noise". The
    result is named as in the cohort table.
    """
    study_columns = table.iloc[:0, : len(table.columns) - len(list_user_columns(table))]
    for header in filter(None, (find_column(table, _USER_COLUMN_PREFIX + name), find_column(table, name))):
        user_name = header.removeprefix(_USER_COLUMN_PREFIX)
        if user_name != header and find_column(study_columns, user_name):
            return table[header].rename(user_name)
    return None if (plain_header := find_column(table, name)) is None else table[plain_header]


def get_cells(table: pd.DataFrame, name: str) -> pd.Series:
    """Like `find_cells`, but raise an `InputError` that lists the columns if there is none of that name."""
    cells = find_cells(table, name)
    return table[require_column(table, COHORT_TABLE_NAME, name)] if cells is None else cells


def reject_conflicting_cells(cells: pd.Series) -> pd.Series:
    """Return `cells`, indexed by patient, or raise `InputError` if the rows of some lesion had different values."""
    if len(conflicts := cells[cells.astype(str).str.contains(CONFLICT_SEPARATOR, regex=False)]):
        raise InputError(
            f"the rows of {format_truncated_list(conflicts.index.unique())} disagree on {cells.name}, as in "
            f"{conflicts.iloc[0]!r}: give every row of a lesion the same value, or leave the other rows' cells empty"
        )
    return cells


def parse_labels(cells: pd.Series) -> pd.Series:
    """Normalise category labels; a missing cell becomes "". "None" is a category, and so is "-" if "+" occurs."""
    labels = cells.map(normalise_label).astype(str)
    labels = labels.where(~is_missing(cells) | (labels == "none"), "")
    return labels.mask(cells.isin(["-", "\N{MINUS SIGN}", "\N{EN DASH}"]), "-") if (labels == "+").any() else labels


def parse_categories(cells: pd.Series) -> pd.Series:
    """Like `parse_labels`, but each category gets its most frequent spelling: "m" and "male" become one label."""
    labels = parse_labels(cells)
    spellings = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    keys = compute_category_keys(spellings)
    return labels.map(keys).map({keys[spelling]: spelling for spelling in reversed(spellings)}).astype(str)


def format_suspect_spellings(cells: pd.Series, labels: Sequence[str]) -> str:
    """Format the error for a result of `find_suspect_spellings`, quoting the labels as `cells` spells them."""
    spellings = cells.groupby(parse_labels(cells).to_numpy()).first()
    quoted = " and ".join(repr(spellings.get(label, label)) for label in labels)
    return f"{cells.name} holds {quoted}, which may be spellings of the same category; write each category in one way"


def parse_known_labels(cells: pd.Series) -> pd.Series:
    """Like `parse_labels`, but "unknown" and its synonyms count as missing."""
    labels = parse_labels(cells)
    return labels.mask(labels.str.fullmatch(UNKNOWN_PATTERN), "")


def parse_known_categories(cells: pd.Series) -> pd.Series:
    """Like `parse_categories`, but a missing or "unknown" cell becomes NaN."""
    return parse_categories(cells).mask(parse_known_labels(cells) == "")


def parse_known_numbers(cells: pd.Series) -> pd.Series:
    """Parse numbers; a missing or "unknown" cell becomes NaN. Any other non-numeric cell raises `InputError`."""
    return parse_numbers(cells.mask(parse_known_labels(cells) == ""))


def read_group_labels(table: pd.DataFrame, column: str, min_size: int = MIN_GROUP_SIZE) -> np.ndarray:
    """Return the stratum or batch label of each row of `table`, which is indexed by patient.

    Raises:
        InputError: If `column` is absent, a label is missing, or a group has fewer than `min_size` rows.
    """
    labels = parse_categories(reject_conflicting_cells(get_cells(table, column)))
    if len(unlabelled_ids := labels.index[labels == ""]):
        raise InputError(
            f"{column} is missing for {format_truncated_list(unlabelled_ids)}; fill it in, "
            f"or exclude them with --where '{column}!='"
        )
    if len(small_groups := (counts := labels.value_counts())[counts < min_size]):
        sizes = format_truncated_list(f"{name} has {count}" for name, count in small_groups.items())
        raise InputError(f"each {column} needs {min_size} patients, but {sizes}; merge them, or use --where")
    return labels.to_numpy(str)


@dataclass(frozen=True)
class Covariates:
    """Clinical covariates as numbers. A categorical one has an indicator column per level except the most frequent."""

    columns: tuple[tuple[str, str | None], ...]
    """The covariate name and the level of each column of `values`. The level of a numeric covariate is None."""
    values: np.ndarray
    """Shape (patients, columns); NaN where missing."""
    categories: dict[str, tuple[str, ...]]
    """The levels of each categorical covariate, starting with the reference level."""


def read_covariates(table: pd.DataFrame, names: Sequence[str], categorical: Sequence[str] = ()) -> Covariates:
    """Encode columns of `table` as covariates.

    Args:
        table: A row per patient.
        names: Columns that are numeric if most of their cells start like a number, and otherwise categorical.
        categorical: Columns that are always categorical, and whose similar spellings are different categories.

    Raises:
        InputError: If a column is absent or constant, has an invalid number or a missing-value code, or has
            categories that are too many, too rare or suspiciously similar.
    """
    categorical_names = [get_cells(table, name).name for name in categorical]
    cells_by_name = {str(cells.name): cells for cells in (get_cells(table, name) for name in (*names, *categorical))}
    columns: dict[tuple[str, str | None], pd.Series] = {}
    categories = {}
    for name, cells in cells_by_name.items():
        labels, is_known = parse_categories(reject_conflicting_cells(cells)), parse_known_labels(cells) != ""
        if labels[is_known].nunique() < 2:
            raise InputError(f"covariate {name} is constant or missing for every patient; remove it")
        if name not in categorical_names and cells[is_known].astype(str).str.match(r"[-+]?[.,]?\d").mean() > 0.5:
            columns[name, None] = _read_numeric_covariate(cells)
            continue
        counts = labels[labels != ""].value_counts().sort_index().sort_values(ascending=False, kind="stable")
        if len(counts) > MAX_CATEGORIES:
            raise InputError(f"covariate {name} has {len(counts)} categories, and the limit is {MAX_CATEGORIES}")
        if name not in categorical_names and (spellings := find_suspect_spellings(counts.index)):
            raise InputError(
                f"{format_suspect_spellings(cells, spellings[0])}, or pass --categorical {name} if they differ"
            )
        _reject_rare_categories(name, counts)
        categories[name] = tuple(counts.index)
        columns |= {(name, level): (labels == level).astype(float).where(labels != "") for level in counts.index[1:]}
    return Covariates(tuple(columns), np.array(list(columns.values())).reshape(-1, len(table)).T, categories)


def _read_numeric_covariate(cells: pd.Series) -> pd.Series:
    try:
        values = parse_known_numbers(cells)
    except InputError as error:
        raise InputError(f"{error}; correct it, or pass --categorical {cells.name}") from None
    reject_sentinels(values)
    if values.nunique() == 2:  # an indicator
        _reject_rare_categories(str(cells.name), values.map("{:g}".format, na_action="ignore").value_counts())
    return values


def _reject_rare_categories(name: str, counts: pd.Series) -> None:
    if len(rare_counts := counts[counts < MIN_CATEGORY_SIZE]):
        sizes = format_truncated_list(f"{level!r} has {count}" for level, count in rare_counts.items())
        raise InputError(
            f"each category of covariate {name} needs {MIN_CATEGORY_SIZE} patients, but {sizes}; merge it with "
            f"another, or exclude it with --where '{name}!={rare_counts.index[0]}'"
        )
