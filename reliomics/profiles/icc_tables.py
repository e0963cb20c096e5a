"""Reading of ICC tables and whitelists: published tables, and the reliability.csv of a profile or an analysis."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.tables.numbers import parse_numbers
from reliomics.tables.reading import find_column, read_table, require_column

VOLUME_CORRELATION_THRESHOLD = 0.8
"""A feature whose absolute rank correlation with volume exceeds this is reported as a proxy for volume."""

_FEATURE_HEADERS = ("feature", "feature_name", "features")
_BOOLEANS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)


def read_icc_table(path: Path, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read a table with a column of feature names and one or more columns of ICCs.

    Args:
        path: The table file.
        columns: The columns to read. Defaults to the column icc if there is one, and otherwise to all numeric columns.

    Returns:
        Shape (features, columns), indexed by feature.

    Raises:
        InputError: If a column is missing, a feature is repeated, or a value is not a number from -1 to 1.
    """
    features, table = _read_feature_table(path)
    icc_header = find_column(table, "icc")
    numeric_headers = [name for name in table.columns if table[name].str.fullmatch(r"-?[\d.,]*\d(?:[eE]-?\d+)?").any()]
    headers = [require_column(table, path, name) for name in columns] or (
        [icc_header] if icc_header else numeric_headers
    )
    if not headers:
        raise InputError(f"{path} has no numeric column of ICCs")
    return _parse_iccs(table, headers, path).set_axis(features)


def read_whitelist(path: Path) -> pd.Series:
    """Read whether each feature is whitelisted: from the column reliable or, without one, true for every row.

    Raises:
        InputError: If a feature is repeated, or a value of reliable is not Boolean.
    """
    features, table = _read_feature_table(path)
    if (header := find_column(table, "reliable")) is None:
        return pd.Series(True, features)
    return _parse_booleans(table[header], path).set_axis(features)


def read_iccs_and_whitelist(path: Path, optional_columns: Sequence[str]) -> pd.DataFrame:
    """Read the columns icc, reliable and those of `optional_columns` that are present, indexed by feature.

    Raises:
        InputError: If icc or reliable is missing, a feature is repeated, or a value is invalid.
    """
    features, table = _read_feature_table(path)
    names_by_header = {require_column(table, path, "icc"): "icc"}
    names_by_header |= {header: name for name in optional_columns if (header := find_column(table, name))}
    reliable = _parse_booleans(table[require_column(table, path, "reliable")], path)
    return (
        _parse_iccs(table, list(names_by_header), path)
        .rename(columns=names_by_header)
        .assign(reliable=reliable)
        .set_axis(features)
    )


def _parse_iccs(table: pd.DataFrame, headers: Sequence[str], path: Path) -> pd.DataFrame:
    try:
        iccs = pd.DataFrame({name: parse_numbers(table[name]) for name in headers})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name, values in iccs.items():
        if len(invalid := values[values.abs() > 1 + 1e-9]):
            raise InputError(
                f"{path}, line {invalid.index[0]}: column {name!r} must be an ICC from -1 to 1, got {invalid.iloc[0]:g}"
            )
    return iccs


def _parse_booleans(cells: pd.Series, path: Path) -> pd.Series:
    booleans = cells.str.casefold().map(_BOOLEANS)
    if len(invalid := cells[booleans.isna()]):
        raise InputError(f"{path}, line {invalid.index[0]}: reliable must be true or false, got {invalid.iloc[0]!r}")
    return booleans.astype(bool)


def _read_feature_table(path: Path) -> tuple[pd.Index, pd.DataFrame]:
    table = read_table(path, expected_columns=_FEATURE_HEADERS)
    features = table.pop(require_column(table, path, *_FEATURE_HEADERS))
    features, table = features[features != ""], table[features != ""]
    if features.empty:
        raise InputError(f"{path} has no feature names")
    if len(duplicates := features[features.duplicated()]):
        raise InputError(f"{path}, line {duplicates.index[0]}: the feature {duplicates.iloc[0]} is listed twice")
    return pd.Index(features, name="feature"), table
