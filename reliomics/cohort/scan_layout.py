"""Arrange the rows of a table by lesion, sequence and time point. A scan is one sequence at one time point."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from reliomics.cohort.lesion_ids import check_patient_ids, format_lesion_ids
from reliomics.core.errors import InputError
from reliomics.profiles.feature_names import normalise_image_label
from reliomics.tables.labels import normalise_label
from reliomics.tables.numbers import MISSING_VALUE_TOKENS
from reliomics.tables.timepoints import order_timepoints

SCAN_ROLES = ("sequence", "timepoint")
CONFLICT_SEPARATOR = " | "
"""Joins the cells of a column on which the rows of one lesion disagree."""
MAX_SCANS = 64
"""The maximum number of combinations of sequence and time point."""
_FIELD_ROLES = ("patient_id", "lesion_id", "roi", "reader", *SCAN_ROLES)


class ScanKey(NamedTuple):
    """Identifies one image of a lesion. A field is "" if the study has only one of its kind."""

    sequence: str
    timepoint: str

    @property
    def label(self) -> str:
        """The name in messages, such as "T2 at week-6"."""
        return " at ".join(filter(None, self)) if self.sequence else f"scan at time point {self.timepoint}"


@dataclass(frozen=True)
class ScanLayout:
    """The lesion and scan of each row of a table.

    Attributes:
        rows: Indexed like the table, with the columns patient_id, lesion_id, reader, sequence and timepoint.
        sequences: By descending number of lesions, then by name. ("",) if no lesion has several.
        timepoints: The baseline first. ("",) if no lesion has several.
    """

    rows: pd.DataFrame
    sequences: tuple[str, ...]
    timepoints: tuple[str, ...]

    @property
    def varying_roles(self) -> list[str]:
        """The `SCAN_ROLES` in which the rows of some lesion differ."""
        return [role for role in SCAN_ROLES if (self.rows[role] != "").any()]

    def merge_columns(self, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        """Reduce the user's columns to a row per lesion, in which no later time point stands in for the baseline.

        A column that differs between the time points of any lesion takes the baseline's cell, even an empty one. Any
        other column takes its cell from whichever row has one.

        Returns:
            The cells, indexed by lesion_id, and a note on the columns that differ between time points, if any do.
        """
        is_baseline = (self.rows["timepoint"] == self.timepoints[0]).to_numpy()
        merged = merge_rows(table, self.rows["lesion_id"].to_numpy())
        baseline = merge_rows(table[is_baseline], self.rows["lesion_id"].to_numpy()[is_baseline])
        baseline = baseline.reindex(merged.index, fill_value="")
        differs = baseline.map(normalise_label) != merged.map(normalise_label)
        varying_names = merged.columns[((baseline != "") & differs).any()]
        merged[varying_names] = baseline[varying_names]
        note = f"These columns differ between time points, and the baseline's are used: {', '.join(varying_names)}."
        return merged, [note] if len(varying_names) else []


def merge_rows(table: pd.DataFrame, lesion_ids: np.ndarray) -> pd.DataFrame:
    """Reduce `table` to a row per lesion. Conflicting cells are joined by `CONFLICT_SEPARATOR`.

    Args:
        table: Text cells, in the order in which they are joined.
        lesion_ids: The lesion of each row, shape (rows,).
    """
    cells, row_indices = table.to_numpy(), pd.Series(lesion_ids).groupby(lesion_ids).indices
    rows = [[_merge_cells(column) for column in cells[indices].T] for indices in row_indices.values()]
    merged = pd.DataFrame(rows, index=pd.Index(list(row_indices), name="lesion_id"), columns=table.columns, dtype=str)
    merged.attrs = table.attrs
    return merged


def _merge_cells(cells: Iterable[str]) -> str:
    """Join the distinct values. Spellings of one label are one value, and a value replaces a token such as NA."""
    spellings = list(dict.fromkeys(filter(None, cells)))
    if len(spellings) < 2:
        return "".join(spellings)
    spelling_by_label: dict[str, str] = {}
    for spelling in spellings:
        label = normalise_label(spelling)
        if label == "none" or label not in MISSING_VALUE_TOKENS:  # "none" may be a category
            spelling_by_label.setdefault(label, spelling)
    return CONFLICT_SEPARATOR.join(spelling_by_label.values()) or spellings[0]


def has_several_scans(table: pd.DataFrame, headers: Mapping[str, str | None]) -> bool:
    """Return whether the rows of some lesion differ in sequence or time point. `headers` is by role."""
    fields = _collect_fields(table, headers)
    return any(_varies_within_lesions(fields, role) for role in SCAN_ROLES)


def build_scan_layout(
    table: pd.DataFrame, path: Path, headers: Mapping[str, str | None], baseline: str | None = None
) -> ScanLayout:
    """Assign each row of `table` to a lesion and a scan.

    Args:
        table: The table, from `read_table`.
        path: The table's file, for error messages.
        headers: The column of each role, or None.
        baseline: The label of the first time point, as in `order_timepoints`.

    Raises:
        InputError: An ID or a label is missing, the baseline is unknown, or rows cannot be matched into lesions.
    """
    fields = _collect_fields(table, headers)
    check_patient_ids(fields["patient_id"], path)
    for role in SCAN_ROLES:
        if not _varies_within_lesions(fields, role):
            fields[role] = ""
        elif len(empty_lines := fields.index[fields[role].map(normalise_image_label) == ""]):
            raise InputError(f"{path}, line {empty_lines[0]}: no {headers[role]}; fill it in or delete the row")
    timepoints: tuple[str, ...] = ("",)
    if (fields["timepoint"] != "").any():
        labels, ordered = order_timepoints(
            fields["timepoint"].rename(headers["timepoint"]), fields["patient_id"], baseline
        )
        names = {label: normalise_image_label(label.replace("-", "minus", label.startswith("-"))) for label in ordered}
        fields["timepoint"], timepoints = labels.map(names), tuple(dict.fromkeys(names.values()))
    elif baseline is not None:
        raise InputError(f"--baseline needs a lesion with several rows that differ in 'timepoint', and {path} has none")
    spellings = fields["sequence"].map(normalise_image_label)
    fields["sequence"] = spellings.groupby(spellings.str.casefold()).transform(lambda group: group.mode().iloc[0])
    fields["lesion_id"] = _identify_lesions(fields, path)

    at_baseline = fields[fields["timepoint"] == timepoints[0]]
    lesion_counts = at_baseline.groupby("sequence")["lesion_id"].nunique()
    sequences = tuple(sorted(set(fields["sequence"]), key=lambda name: (-lesion_counts.get(name, 0), name)))
    if len(sequences) * len(timepoints) > MAX_SCANS:
        raise InputError(
            f"{path} has {len(sequences)} sequences and {len(timepoints)} time points, and the limit is {MAX_SCANS} "
            "combinations: use the same labels for every patient"
        )
    return ScanLayout(fields.drop(columns="roi"), sequences, timepoints)


def _collect_fields(table: pd.DataFrame, headers: Mapping[str, str | None]) -> pd.DataFrame:
    cells = {role: table[header].to_numpy() if (header := headers.get(role)) else "" for role in _FIELD_ROLES}
    return pd.DataFrame(cells, table.index, dtype=str)


def _varies_within_lesions(fields: pd.DataFrame, role: str) -> bool:
    labels = fields[role].map(normalise_label)
    return bool((labels.groupby([fields["patient_id"], fields["lesion_id"]]).nunique() > 1).any())


def _identify_lesions(fields: pd.DataFrame, path: Path) -> pd.Series:
    """Return each row's lesion ID. A patient's unnamed lesions are named by ROI or, with one row each, by order."""
    patient_ids, names = fields["patient_id"], fields["lesion_id"]
    replicate_columns = ["reader", *SCAN_ROLES]

    def find_duplicates(names: pd.Series) -> pd.Series:
        return fields[["patient_id", *replicate_columns]].assign(name=names).duplicated(keep=False)

    def find_ambiguous(names: pd.Series) -> pd.Series:
        return find_duplicates(names).groupby(patient_ids).transform("any") & (names == "")

    names = names.mask(find_ambiguous(names), fields["roi"])
    if (fields[replicate_columns].nunique() == 1).all():
        names = names.mask(find_ambiguous(names), (patient_ids.groupby(patient_ids).cumcount() + 1).astype(str))
    if len(duplicates := fields[find_duplicates(names)].sort_values(["patient_id", *replicate_columns], kind="stable")):
        raise InputError(
            f"{path}, lines {duplicates.index[0]} and {duplicates.index[1]}: "
            f"patient {duplicates['patient_id'].iloc[0]} has two rows with the same reader, sequence and time point; "
            "delete one, or name each lesion in a column 'lesion_id'"
        )
    row_identities = list(zip(patient_ids, names, strict=True))
    identities = list(dict.fromkeys(row_identities))
    lesion_ids = dict(zip(identities, format_lesion_ids(identities, [name for _, name in identities]), strict=True))
    return pd.Series([lesion_ids[identity] for identity in row_identities], fields.index)
