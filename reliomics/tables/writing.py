"""Write CSV files that are safe to open in a spreadsheet, and metrics.json."""

from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import to_json

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_csv(frame: pd.DataFrame, path: Path, *, append: bool = False) -> None:
    """Write `frame` as UTF-8 without its index, or append its rows to an existing file.

    Appended cells are matched to the file's header by name, and a new column is added to the file. Text that a
    spreadsheet would evaluate as a formula is prefixed with an apostrophe.
    """
    escaped = frame.rename(columns=_escape_formula)
    for column in escaped.select_dtypes(exclude=["number", "bool"]):
        escaped[column] = escaped[column].map(_escape_formula)
    if append:
        header = pd.read_csv(path, nrows=0).columns
        if len(escaped.columns.difference(header)):
            header = header.union(escaped.columns, sort=False)
            stored = pd.read_csv(path, dtype=str, keep_default_na=False)
            stored.reindex(columns=header).to_csv(path, index=False, lineterminator="\n")
        escaped = escaped.reindex(columns=header)
    escaped.to_csv(path, index=False, mode="a" if append else "w", header=not append, lineterminator="\n")


def write_metrics(metrics: dict[str, Any], output_directory: Path) -> None:
    """Write metrics.json to `output_directory`, with null for NaN and infinity, which JSON cannot represent."""
    (output_directory / "metrics.json").write_bytes(to_json(metrics, indent=1, inf_nan_mode="null") + b"\n")


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value
