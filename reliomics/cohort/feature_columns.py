"""Find the feature columns and the volume in a user's table, and parse their cells."""

import logging
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.features.catalog import FAMILIES
from reliomics.tables.numbers import DECIMAL_MARK_KEY, MISSING_VALUE_TOKENS, parse_numbers
from reliomics.tables.reading import find_column, require_column

log = logging.getLogger(__name__)

_PYRADIOMICS_NAME = re.compile(
    r"(?<![a-z])(?:original|wavelet|log|square|squareroot|logarithm|exponential|gradient|lbp"
    r"|(?:mean|ibsilog|laws|gabor|swt|simoncelli|riesz[a-z]*)-)[^_]*"
    rf"_(?:{'|'.join(FAMILIES)})_[a-z0-9]",
    re.IGNORECASE,
)
_DIAGNOSTIC_NAME = re.compile(r"diagnostics_|general_info_")
_OUTCOME_WORD = re.compile(
    r"surviv\w*|events?|death|dead|died|censor\w*|outcome|target|label|status|recurrence|relapse|progression"
    r"|metasta\w*|response|followup|days|months|years|os|pfs|dfs|rfs|dss"
)
_CLINICAL_NAME = re.compile(r"time|age|sex|gender|site|class|y|id|index|column \d+|unnamed \d+|grade|stage")
_VOLUME_HEADERS = (
    "volume_mm3",
    "original_shape_VoxelVolume",
    "original_shape_MeshVolume",
    "original_shape_Volume",
    "VoxelVolume",
    "MeshVolume",
)
_UNDEFINED_TOKENS = MISSING_VALUE_TOKENS | {
    "inf",
    "-inf",
    "+inf",
    "infinity",
    "-infinity",
    "#div/0!",
    "#num!",
    "#value!",
}
_MAX_LISTED_COLUMNS = 12


def select_feature_columns(
    table: pd.DataFrame, path: Path, patterns: Sequence[str] = (), excluded_patterns: Sequence[str] = ()
) -> list[str]:
    """Return the headers of the feature columns, in the table's order.

    A wildcard never selects text, pyradiomics' diagnostics, or a column that is named like an outcome or a clinical
    variable, unless the pattern spells that name out. An outcome among the features would leak into every model.

    Args:
        table: The table, without the columns that identify its rows.
        path: The table's file, for error messages.
        patterns: Headers or glob patterns. Without any, the columns that are named as pyradiomics names features.
        excluded_patterns: Headers or glob patterns of columns that are never features.

    Raises:
        InputError: A pattern matches no column, or no feature is left.
    """
    selected = set() if patterns else set(_list_pyradiomics_columns(table.columns))
    skipped: set[str] = set()
    for pattern in patterns:
        for header in _match_headers(table.columns, pattern, path):
            is_feature = header.casefold() == pattern.casefold() or _is_wildcard_feature(table[header], pattern)
            (selected if is_feature else skipped).add(header)
    excluded = {header for pattern in excluded_patterns for header in _match_headers(table.columns, pattern, path)}
    if skipped_headers := [header for header in table.columns if header in skipped - selected - excluded]:
        message = "%d matching columns hold text, an outcome or clinical data, and are not taken as features: %s"
        log.warning(message, len(skipped_headers), format_truncated_list(skipped_headers, _MAX_LISTED_COLUMNS))
    if not (headers := [header for header in table.columns if header in selected and header not in excluded]):
        cause = "no feature is left" if patterns or excluded else "no column is named as pyradiomics names features"
        raise InputError(
            f"{path}: {cause}; select them with --features, as in --features 'T1_*' or --features '*'. "
            f"The columns are {format_truncated_list(table.columns, _MAX_LISTED_COLUMNS)}"
        )
    return headers


def parse_feature_values(table: pd.DataFrame) -> pd.DataFrame:
    """Convert every column to floats, with NaN for a missing or infinite value. A bad cell raises `InputError`."""
    cells = table.to_numpy(object)
    is_undefined = np.array([cell.casefold() in _UNDEFINED_TOKENS for cell in cells.ravel()]).reshape(cells.shape)
    cells = np.where(is_undefined, "nan", cells)
    values = np.empty(cells.shape)
    for index, header in enumerate(table.columns):
        try:  # `parse_numbers` takes ten times as long, so it gets only the columns that are not plain.
            if table.attrs.get(DECIMAL_MARK_KEY) != "." or "_" in "".join(cells[:, index]):
                raise ValueError
            values[:, index] = cells[:, index].astype(float)
        except ValueError:
            values[:, index] = parse_numbers(table[header].mask(is_undefined[:, index], ""))
    return pd.DataFrame(np.where(np.isfinite(values), values, np.nan), table.index, table.columns)


def read_volumes(table: pd.DataFrame, path: Path, column: str | None) -> pd.Series | None:
    """Return the volume of each row, named after its column, with NaN where it is missing or 0.

    Args:
        table: The table.
        path: The table's file, for error messages.
        column: The column of volumes in mm3. None takes pyradiomics' volume if it is positive in every row that has
            it, as a standardised column is not, and otherwise gives None.

    Raises:
        InputError: `column` is absent, or has a negative value.
    """
    header = require_column(table, path, column) if column else find_column(table, *_VOLUME_HEADERS)
    if header is None:
        return None
    volumes = parse_feature_values(table[[header]])[header]
    if len(negative_lines := volumes.index[volumes < 0]) and column:
        raise InputError(
            f"{path}, line {negative_lines[0]}: the volume {header} is {volumes[negative_lines[0]]:g}; if the column "
            "was standardised or log-transformed, omit --volume"
        )
    return None if not column and (volumes.isna().all() or (volumes <= 0).any()) else volumes.where(volumes > 0)


def _list_pyradiomics_columns(headers: Collection[str]) -> list[str]:
    """Return the headers with pyradiomics' full names or, if there is none, with its names without a prefix."""
    bare_names = {name for family in FAMILIES.values() if family.in_pyradiomics for name in family.features}
    full_headers = [name for name in headers if _PYRADIOMICS_NAME.search(name) and not _DIAGNOSTIC_NAME.search(name)]
    return full_headers or [name for name in headers if name in bare_names]


def _match_headers(headers: Collection[str], pattern: str, path: Path) -> list[str]:
    """Match `pattern` as a header, else as a glob, else as a case-insensitive glob."""
    matches = [pattern] if pattern in headers else [name for name in headers if fnmatchcase(name, pattern)]
    if not (matches := matches or [name for name in headers if fnmatchcase(name.casefold(), pattern.casefold())]):
        raise InputError(
            f"no column of {path} matches {pattern!r}; they are {format_truncated_list(headers, _MAX_LISTED_COLUMNS)}"
        )
    return matches


def _is_wildcard_feature(cells: pd.Series, pattern: str) -> bool:
    header, literal_text = str(cells.name), re.sub(r"\[.*?\]|[*?]", "", pattern).casefold()
    if _DIAGNOSTIC_NAME.search(header):
        return False
    if _PYRADIOMICS_NAME.search(header):
        return True
    words = [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", header)]
    reserved_words = words if _CLINICAL_NAME.fullmatch(" ".join(words)) else filter(_OUTCOME_WORD.fullmatch, words)
    if any(word not in literal_text for word in reserved_words):
        return False
    present_cells = {cell for cell in cells if cell.casefold() not in _UNDEFINED_TOKENS}
    if not literal_text and present_cells in ({"0", "1"}, {"0.0", "1.0"}):  # a label under any name
        return False
    number_count = sum(
        bool(re.fullmatch(r"[-+\u2212]?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?", cell)) for cell in present_cells
    )
    return 2 * number_count > len(present_cells) or not present_cells
