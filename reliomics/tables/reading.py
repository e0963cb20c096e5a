"""Read a user's table: CSV with any common separator and encoding, an Excel workbook, or Parquet."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import charset_normalizer
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.tables.numbers import DECIMAL_MARK_KEY, infer_decimal_mark

MAX_BYTES = 100_000_000
MAX_CELLS = 20_000_000

_RowsByLine = dict[int, list[str]]
"""The cells of each non-empty row, without trailing empty cells, by 1-based line number."""
_HEADER_SEARCH_ROW_COUNT = 50


def read_table(path: Path, expected_columns: Collection[str] = ()) -> pd.DataFrame:
    """Read a table with every cell as text.

    Title rows above the header, comment rows, empty rows and repeats of the header are skipped. Look up columns with
    `find_column`, and convert them with `parse_numbers` or `parse_dates`.

    Args:
        path: A delimited text file, which may be gzipped; an .xlsx or .xlsm workbook; or a Parquet file.
        expected_columns: Names of which the header probably contains one. They locate the header under a title that
            is as wide as the table, and the sheet in a workbook.

    Returns:
        The cells, stripped of whitespace and "" where empty, indexed by line number. `attrs[DECIMAL_MARK_KEY]` is the
        file's decimal mark.

    Raises:
        InputError: The file is unreadable, empty, malformed or too large, or has duplicate column names.
    """
    expected_keys = {normalise_column_name(name) for name in expected_columns}
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES // 10**6} MB, the limit for a table")
        data = path.read_bytes()
        if path.suffix.lower() == ".gz":
            data = _decompress_gzip(data, path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if path.suffix.lower() in {".xls", ".ods", ".numbers"}:
        raise InputError(f"{path}: {path.suffix} files are not supported; save it as .xlsx or CSV")
    if path.suffix.lower() in {".xlsx", ".xlsm"}:
        rows, default_mark = _parse_workbook(data, path, expected_keys), "."
    elif path.suffix.lower() in {".parquet", ".pq"}:
        rows, default_mark = _parse_parquet(data, path), "."
    else:
        rows, separator = _parse_delimited_text(data, path)
        default_mark = "." if separator == "," else ""
    table = _build_table(rows, path, expected_keys)
    table.attrs[DECIMAL_MARK_KEY] = infer_decimal_mark(table.to_numpy().ravel(), default_mark)
    return table


def normalise_column_name(name: str) -> str:
    """Map equivalent spellings of a header, such as "Patient ID", "patient_id" and "PatientID", to one key."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_column(table: pd.DataFrame, *names: str) -> str | None:
    """Return the header, as spelled in `table`, of the first of `names` that it has, or None."""
    headers = {normalise_column_name(header): header for header in table.columns}
    matches = (name if name in table.columns else headers.get(normalise_column_name(name)) for name in names)
    return next(filter(None, matches), None)


def require_column(table: pd.DataFrame, source: object, *names: str) -> str:
    """Like `find_column`, but raise an `InputError` that names `source` and its columns if none of `names` is found."""
    if (header := find_column(table, *names)) is None:
        raise InputError(f"{source} has no column {names[0]!r}; its columns are {', '.join(table.columns[:30])}")
    return header


def _decompress_gzip(data: bytes, path: Path) -> bytes:
    try:
        text = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable gzip file: {error}") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} expands to more than {MAX_BYTES // 10**6} MB, the limit for a table")
    return text


def _parse_parquet(data: bytes, path: Path) -> _RowsByLine:
    """Return the header as line 1, and the rows as text. A pandas index is a column if it has a name."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(data))
        if file.metadata.num_rows * file.metadata.num_columns > MAX_CELLS:
            raise InputError(f"{path} has more than {MAX_CELLS:,} cells, the limit for a table")
        frame = file.read().to_pandas()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    frame = frame.reset_index() if any(frame.index.names) else frame
    rows = (map(_format_value, row) for row in frame.astype(object).where(frame.notna(), None).to_numpy())
    return _collect_nonempty_rows(enumerate(chain([map(str, frame.columns)], rows), 1), path)


def _parse_delimited_text(data: bytes, path: Path) -> tuple[_RowsByLine, str]:
    """Detect the encoding and the separator, and return the rows and the separator."""
    decodings = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    # `decodings.best()` misidentifies some short UTF-8 tables as cp1252.
    text = max(decodings, key=lambda decoding: "utf_8" in decoding.could_be_from_charset, default=None)
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a table: expected CSV in UTF-8, or .xlsx")
    rows_by_separator = {}
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(str(text), newline=""), delimiter=separator, skipinitialspace=True)
        try:
            rows_by_separator[separator] = _collect_nonempty_rows(((reader.line_num, cells) for cells in reader), path)
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}; check for an unclosed quotation mark") from None
    # The true separator splits the most rows (decimal commas spare the header), and then makes the most cells.
    separator = max(
        rows_by_separator,
        key=lambda candidate: (
            sum(len(cells) > 1 for cells in rows_by_separator[candidate].values()),
            sum(map(len, rows_by_separator[candidate].values())),
        ),
    )
    rows = rows_by_separator[separator]
    width = max(map(len, rows.values()), default=0)
    for line, cells in rows.items():
        if width > 1 and any(part.count(separator) >= width - 1 for cell in cells for part in cell.splitlines()[1:]):
            raise InputError(
                f"{path}: a cell that ends on line {line} contains whole rows; check for an unclosed quotation mark"
            )
    return rows, separator


def _parse_workbook(data: bytes, path: Path, expected_keys: set[str]) -> _RowsByLine:
    """Return the rows of the only sheet that has an expected column, or else of the only non-empty sheet."""
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers store wrong dimensions, which would truncate the table
            lines = enumerate((map(_format_cell, row) for row in sheet.iter_rows()), 1)
            if rows := _collect_nonempty_rows(lines, path):
                sheets[sheet.title] = rows
    except InputError:
        raise
    except (BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not a readable Excel workbook: {error}") from None
    candidate_sheets = [name for name, rows in sheets.items() if _find_header_line(rows, expected_keys)] or list(sheets)
    if len(candidate_sheets) > 1:
        raise InputError(
            f"{path} has a table on each of the sheets {', '.join(candidate_sheets)}; save one as its own file"
        )
    if not candidate_sheets:
        return {}
    _reject_uncalculated_formulas(data, workbook[candidate_sheets[0]], path)
    return sheets[candidate_sheets[0]]


def _reject_uncalculated_formulas(data: bytes, sheet: Any, path: Path) -> None:
    """Raise `InputError` if a program wrote formulas into `sheet` without their results, which would read as empty."""
    import openpyxl

    with ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if re.search(r"(book|sheet\d*)\.xml$", name)]
        parts = [archive.open(name).read(MAX_BYTES) for name in names]
    if not any(re.search(rb"<(?:\w+:)?f[ >]", part) for part in parts):
        return
    formula_sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[sheet.title]
    formula_sheet.reset_dimensions()
    results = [
        result
        for formula_row, row in zip(formula_sheet.iter_rows(), sheet.iter_rows(), strict=True)
        for formula, result in zip(formula_row, row, strict=True)
        if formula.data_type == "f"
    ]
    # A result of type "str" may be the empty text. XlsxWriter stores 0 for every result, and requests a recalculation.
    placeholders = (None, 0) if any(b'fullCalcOnLoad="1"' in part for part in parts) else (None,)
    if all(result.value in placeholders for result in results):
        uncalculated = results
    else:
        uncalculated = [result for result in results if result.value is None and result.data_type != "str"]
    if uncalculated:
        raise InputError(
            f"{path}: cell {uncalculated[0].coordinate} holds a formula without a saved result; "
            "open the workbook in a spreadsheet program and save it, or replace the formulas by their values"
        )


def _format_cell(cell: Any) -> str:
    """Convert a cell's value to text. An ID stored as 7 with the number format 000 becomes "007"."""
    text = _format_value(cell.value)
    is_padded = _is_whole_number(cell.value) and set(cell.number_format) == {"0"}
    return text.zfill(len(cell.number_format)) if is_padded else text


def _format_value(value: Any) -> str:
    if value is None:
        return ""
    return str(int(value)) if _is_whole_number(value) else str(value).removesuffix(" 00:00:00")


def _is_whole_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0


def _collect_nonempty_rows(lines: Iterable[tuple[int, Iterable[str]]], path: Path) -> _RowsByLine:
    """Strip the cells, and drop empty rows and comments. Raise `InputError` beyond `MAX_CELLS`."""
    rows, cell_count = {}, 0
    for line, raw_cells in lines:
        cells = [cell.strip().strip("\ufeff\u200b\x1a") for cell in raw_cells]
        if (cell_count := cell_count + len(cells) + 1) > MAX_CELLS:
            raise InputError(f"{path} has more than {MAX_CELLS:,} cells, the limit for a table")
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (len(cells) == 1 and cells[0].startswith("#")):
            rows[line] = cells
    return rows


def _find_header_line(rows: _RowsByLine, expected_keys: set[str]) -> int | None:
    """Return the line, among the first rows, that contains the most expected columns, or None if none has any."""
    match_counts = {
        line: len(expected_keys.intersection(map(normalise_column_name, rows[line])))
        for line in list(rows)[:_HEADER_SEARCH_ROW_COUNT]
    }
    return max(match_counts, key=lambda line: match_counts[line]) if any(match_counts.values()) else None


def _build_table(rows: _RowsByLine, path: Path, expected_keys: set[str]) -> pd.DataFrame:
    """Build the table under its header. Without an expected column, that is the first row of at least median width."""
    if not rows:
        raise InputError(f"{path} is empty")
    widths = sorted(map(len, rows.values()))
    header_line = _find_header_line(rows, expected_keys) or next(
        line for line in rows if len(rows[line]) >= widths[(len(rows) - 1) // 2]
    )
    header = rows[header_line]
    body = {line: cells for line, cells in rows.items() if line > header_line and cells != header}
    if not body:
        raise InputError(f"{path} has a header (line {header_line}) and no rows under it")
    for line, cells in body.items():
        if len(cells) > len(header):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {len(header)}; "
                "name every column, and put quotation marks around values that contain the separator"
            )
    names = [" ".join(name.split()) or f"column_{position}" for position, name in enumerate(header, 1)]
    names_by_key: dict[str, str] = {}
    for name in names:
        # The punctuation of numbers counts, since it distinguishes features such as entropy_-1-10 and entropy_1-10.
        key = " ".join([normalise_column_name(name) or name, *re.findall(r"[-+.]?\d+", name)])
        if key in names_by_key:
            raise InputError(f"{path}: the columns {names_by_key[key]!r} and {name!r} have the same name; rename one")
        names_by_key[key] = name
    cells_by_row = [cells + [""] * (len(header) - len(cells)) for cells in body.values()]
    table = pd.DataFrame(cells_by_row, index=pd.Index(list(body), name="line"), columns=names, dtype=str)
    return table[
        [name for name, header_cell in zip(names, header, strict=True) if header_cell or (table[name] != "").any()]
    ]
