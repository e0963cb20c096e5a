"""Separate a patient's repeat scans from their lesions, so that a model never takes a later scan for the baseline."""

import re
from collections.abc import Callable, Collection
from itertools import product

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.modelling.columns import list_user_columns, parse_known_labels
from reliomics.tables.dates import DATE_PATTERN, parse_dates
from reliomics.tables.reading import normalise_column_name

_BASELINE_PATTERN = (
    r"base[\W_]?line|bl|pre(?:[\W_]?(?:treatment|therapy|op\w*|rt|tx))?|before|initial"
    r"|(?:t|tp|v|visit|week|w|month|m|day|d|cycle)[\W_]?0"
)
_TIMEPOINT_HEADER = re.compile(r"time ?point|visit|session|\b(?:tp|fu)\b|^(?:cycle|day|week|month|year)s?$")
_SCAN_HEADER = re.compile(
    r"sequence|series|^contrast|protocol|acquisition|accession|modality|kernel|\brecon"
    r"|\b(?:seq|phase|scan|exam\w*|study|image type)\b"
)
_SCAN_LABEL = re.compile(
    r"(?<![a-z])(?:base[\W_]?line|follow[\W_]?up|fu\d*|(?:pre|post)[\W_]?(?:treatment|therapy|op|contrast)|re[\W_]?test"
    r"|flair|adc|dwi|t[12]w|t1(?:ce?|gd)|arterial|venous)(?![a-z])"
)


def select_baseline_rows(
    rows: pd.DataFrame, incomplete_ids: Collection[str], add_note: Callable[[str], None]
) -> pd.Series:
    """Return whether each row belongs to its patient's baseline scan.

    A column identifies scans if it differs between the rows of a patient, and its header or its cells name a visit,
    a date, a series or a sequence.

    Args:
        rows: Rows of `Study.lesions`, indexed by patient.
        incomplete_ids: The patients with a row that could not be measured.
        add_note: Receives a sentence on each column that excluded rows.

    Raises:
        InputError: A patient has several scans, and the table does not show which is the baseline.
    """
    is_baseline = pd.Series(True, rows.index)
    columns = [name for name in (*list_user_columns(rows), "modality", "lesion_id") if name in rows]
    for select_rows, name in product((_select_labelled_baseline, _select_earliest_date), columns):
        cells = rows.loc[is_baseline.to_numpy(), name]
        is_selected = select_rows(cells, _find_varying_patients(cells), incomplete_ids)
        if is_selected is not None and not is_selected.all():
            add_note(f"Rows that {name} marks as later scans, which are left out: {(~is_selected).sum()}.")
            is_baseline[is_baseline.to_numpy(copy=True)] = is_selected.to_numpy()
    for name in columns:
        _reject_repeat_scans(rows.loc[is_baseline.to_numpy(), name])
    return is_baseline


def _find_varying_patients(cells: pd.Series) -> pd.Index:
    value_counts = cells[cells.index.duplicated(keep=False)].astype(str).str.casefold().groupby(level=0).nunique()
    return value_counts.index[value_counts > 1]


def _split_header(cells: pd.Series) -> str:
    """Return the column's header in lower case, with spaces between its words."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(cells.name))).lower()


def _select_labelled_baseline(
    cells: pd.Series, repeat_ids: pd.Index, incomplete_ids: Collection[str]
) -> pd.Series | None:
    """Select the rows labelled as the baseline. Return None if the column has no such label, or several."""
    header = _split_header(cells)
    # Without repeat scans, a column such as "cycles" is a covariate. "visit" still marks patients who lack a baseline.
    if not (len(repeat_ids) or re.fullmatch(r"time ?point|visit|session|scan", header)):
        return None
    labels, is_timepoint = parse_known_labels(cells), bool(_TIMEPOINT_HEADER.search(header))
    is_baseline = labels.str.fullmatch(f"{_BASELINE_PATTERN}|0" if is_timepoint else r"base[\W_]?line")
    if labels[is_baseline].nunique() != 1:
        return None
    # An empty cell is taken for the baseline only where the patient has no other scan.
    is_baseline |= (labels == "") & ~cells.index.isin([*repeat_ids, *incomplete_ids])
    if len(patient_ids := cells.index.difference(cells.index[is_baseline])):
        label = min(set(cells[is_baseline]) - {""})
        raise InputError(
            f"{format_truncated_list(patient_ids)}: no measured row has {cells.name} {label!r}, and a later scan "
            f"cannot replace the baseline; leave them out with --where '{cells.name}={label}'"
        )
    return is_baseline


def _select_earliest_date(cells: pd.Series, repeat_ids: pd.Index, incomplete_ids: Collection[str]) -> pd.Series | None:
    """Select each patient's earliest rows. Return None unless the column holds the dates of scans."""
    header, is_repeat = _split_header(cells), cells.index.isin(repeat_ids)
    is_scan_date = re.search(r"^date$|scan|stud|exam|acqui|imag|series|visit|time ?point|\b(?:ct|mri?|pet)\b", header)
    if (
        not (is_scan_date and is_repeat.any())
        or not cells[is_repeat].astype(str).str.casefold().str.fullmatch(DATE_PATTERN).all()
    ):
        return None
    if len(patient_ids := cells.index.intersection(list(incomplete_ids))):
        raise InputError(
            f"{format_truncated_list(patient_ids)}: a row could not be measured, and may be the baseline scan; "
            "correct it and extract again, or leave these patients out with --where"
        )
    is_dated = cells.astype(str).str.casefold().str.fullmatch(DATE_PATTERN).to_numpy()
    try:
        first_days = pd.Series([first.toordinal() for first, _ in parse_dates(cells[is_dated])], cells.index[is_dated])
    except InputError:
        if "date" in header:
            raise
        return None  # such as file names, which can resemble dates
    is_earliest = pd.Series(True, cells.index)
    is_earliest[is_dated] = (first_days == first_days.groupby(level=0).transform("min")).to_numpy()
    return is_earliest


def _reject_repeat_scans(cells: pd.Series) -> None:
    """Raise `InputError` if `cells` shows that a patient still has rows of several scans."""
    if not len(patient_ids := _find_varying_patients(cells)):
        return
    header, patients = _split_header(cells), format_truncated_list(patient_ids)
    values = list(dict.fromkeys(cells[cells.index.isin(patient_ids)].astype(str)))
    if normalise_column_name(str(cells.name)) == "image":
        raise InputError(
            f"{patients}: a patient's rows have different images, and no column says why; add a column 'timepoint' or "
            "'sequence' for repeat scans, or 'lesion_id' for different lesions of one scan, and extract again"
        )
    is_scan_header = _TIMEPOINT_HEADER.search(header) or _SCAN_HEADER.search(header) or "date" in header.split()
    if is_scan_header or any(_SCAN_LABEL.search(value.casefold()) for value in values):
        raise InputError(
            f"{patients}: a patient's rows differ in {cells.name} ({format_truncated_list(map(repr, values), 4)}), so "
            f"they are different scans, and a model takes one; select it with --where '{cells.name}=VALUE', or remove "
            "the column if the rows are lesions of one scan"
        )
