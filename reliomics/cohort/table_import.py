"""Make a study from features that other software computed."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reliomics.cohort.assembly import CaseAssembler
from reliomics.cohort.feature_columns import parse_feature_values, read_volumes, select_feature_columns
from reliomics.cohort.fingerprint import format_result_key
from reliomics.cohort.roles import ROLE_HEADERS, RoleOverrides, find_role_column, require_role_column
from reliomics.cohort.scan_layout import SCAN_ROLES, ScanKey, ScanLayout, build_scan_layout
from reliomics.cohort.study import ExtractionMethod, OutlineRows, Study, StudyHeader, encode_lesions
from reliomics.cohort.study_writer import open_study_writer
from reliomics.core.errors import InputError
from reliomics.imaging.modality import parse_modality
from reliomics.profiles.feature_names import normalise_image_label
from reliomics.profiles.profile import ImportedFeatures, ProfileSettings
from reliomics.tables.numbers import DECIMAL_MARK_KEY
from reliomics.tables.reading import find_column, read_table

_OPTIONAL_ROLES = ("lesion_id", "roi", "reader", "modality", *SCAN_ROLES)


@dataclass(frozen=True)
class ImportOptions:
    """How to read a table of features.

    Attributes:
        features: Headers or glob patterns of the feature columns. By default, those with pyradiomics' names.
        exclude: Headers or glob patterns of columns that are never features.
        volume: The column of volumes in mm3. By default, pyradiomics' volume if the table has it in its own units.
        delta: Whether later time points give delta features. Otherwise they are repeat measurements.
        baseline: The label of the first time point, if the labels do not show it.
        roles: The columns that the user assigned to roles, such as patient_id.
        sequences: Spellings that replace those of the table's sequences, if they differ only in letter case.
    """

    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    volume: str | None = None
    delta: bool = False
    baseline: str | None = None
    roles: RoleOverrides = field(default_factory=dict)
    sequences: Sequence[str] = ()

    @classmethod
    def from_settings(
        cls, settings: ProfileSettings, roles: RoleOverrides | None = None, baseline: str | None = None
    ) -> "ImportOptions":
        """Return the options that read the same columns as in the study that `settings` come from."""
        assert settings.imported
        return cls(
            settings.imported.names,
            volume=settings.imported.volume_column,
            delta=bool(settings.deltas),
            baseline=baseline,
            roles=roles or {},
            sequences=settings.imported.sequences,
        )


def import_table(path: Path, output_directory: Path, options: ImportOptions | None = None) -> Study:
    """Store a table of features as a study.

    The table has a row per lesion, or per lesion and reader, sequence or time point. A lesion's first reader by name
    gives its values, and the other readers its ICCs. Without several readers, later time points give the ICCs.

    Args:
        path: A table as `read_table` takes it.
        output_directory: The study's directory. It is created if missing, and an earlier study in it is replaced.
        options: Which columns to read. None takes the defaults.

    Returns:
        The study. Its `failures` lists the lesions that have no baseline, no feature value or no volume.

    Raises:
        InputError: The table or an option is invalid, or no lesion is usable.
    """
    options = options or ImportOptions()
    table = read_table(path, (*ROLE_HEADERS["patient_id"], *filter(None, options.roles.values())))
    headers = {role: find_role_column(table, path, role, options.roles) for role in _OPTIONAL_ROLES}
    headers["patient_id"] = require_role_column(table, path, "patient_id", options.roles)
    if header := headers["sequence"]:
        spellings = {name.casefold(): name for name in options.sequences}
        table[header] = table[header].map(lambda cell: spellings.get(normalise_image_label(cell).casefold(), cell))
    layout = build_scan_layout(table, path, headers, options.baseline)
    if options.delta and len(layout.timepoints) == 1:
        raise InputError(f"delta features need a lesion with rows that differ in 'timepoint', and {path} has none")
    candidates = table.drop(columns=list(set(headers.values()) - {None}))
    feature_headers = select_feature_columns(candidates, path, options.features, options.exclude)
    values = parse_feature_values(table[feature_headers])
    volumes_mm3 = read_volumes(table, path, options.volume)

    has_readers = bool(layout.rows.duplicated(["lesion_id", *SCAN_ROLES]).any())
    uses_retests = not has_readers and not options.delta and len(layout.timepoints) > 1
    deltas = layout.timepoints[1:] if options.delta else ()
    imported = ImportedFeatures(
        names=tuple(feature_headers),
        sequences=tuple(filter(None, layout.sequences)),
        volume_column=None if volumes_mm3 is None else str(volumes_mm3.name),
    )
    values.columns = pd.Index(imported.feature_names)
    sampler = "timepoints" if uses_retests else "readers"
    settings = ProfileSettings(
        format_version=2, name="imported", sampler=sampler, features={}, deltas=deltas, imported=imported
    )
    assembler = CaseAssembler(dict.fromkeys(layout.sequences, tuple(values.columns)), layout.timepoints, deltas)

    scans = _collect_scans(layout, values, volumes_mm3)
    rows_by_lesion, metadata, failures = {}, [], []
    for lesion_id, rows in layout.rows.sort_values("reader", kind="stable").groupby("lesion_id"):
        lesion_id, patient_id, lesion_scans = str(lesion_id), rows["patient_id"].iloc[0], scans[str(lesion_id)]
        if reason := _find_failure_reason(lesion_scans, assembler, imported.volume_column):
            failures.append((lesion_id, patient_id, reason))
            continue
        joined = assembler.join_scans(_append_retests(lesion_scans, layout) if uses_retests else lesion_scans)
        rows_by_lesion[lesion_id] = joined
        cells = {role: table.at[rows.index[0], header] for role in ("modality", "roi") if (header := headers[role])}
        metadata.append(_build_metadata(rows, joined, cells, layout.timepoints if uses_retests else ()))
    if not rows_by_lesion:
        raise InputError(f"none of the {len(failures)} lesions of {path} is usable. {failures[0][0]}: {failures[0][2]}")

    used_roles = ("patient_id", "lesion_id", "roi", "reader", "modality", *layout.varying_roles)
    used_headers = {headers[role] for role in used_roles} - {None, find_column(table, "lesion")}
    user_columns, column_notes = layout.merge_columns(table.drop(columns=[*used_headers, *feature_headers]))
    study_header = StudyHeader(
        format_version=2,
        method=ExtractionMethod(settings=settings, outlines=0, engine="imported"),
        decimal_mark=table.attrs[DECIMAL_MARK_KEY],
        timepoints=tuple(filter(None, layout.timepoints)),
        notes=(*assembler.build_notes(scans[lesion_id] for lesion_id in rows_by_lesion), *column_notes),
    )
    feature_names = settings.list_feature_names()
    parquet_bytes = encode_lesions(rows_by_lesion, feature_names, {})
    key = format_result_key("imported", hashlib.sha256(parquet_bytes).hexdigest())
    timepoint_features = assembler.tabulate_timepoints(_tabulate_given(scans, values.columns), list(rows_by_lesion))
    with open_study_writer(output_directory, feature_names) as writer:
        writer.add_lesions(key, parquet_bytes, metadata, [rows.values[0] for rows in rows_by_lesion.values()])
        return writer.finalise_study(study_header, user_columns, failures, timepoint_features)


def _collect_scans(
    layout: ScanLayout, values: pd.DataFrame, volumes_mm3: pd.Series | None
) -> dict[str, dict[ScanKey, OutlineRows]]:
    """Return the rows of each scan of each lesion, sorted by reader. A row without any value counts as absent."""
    rows = layout.rows[values.notna().any(axis=1)].sort_values("reader", kind="stable")
    matrix = values.loc[rows.index].to_numpy()
    volumes = np.full(len(rows), np.nan) if volumes_mm3 is None else volumes_mm3[rows.index].to_numpy()
    scans: dict[str, dict[ScanKey, OutlineRows]] = defaultdict(dict)
    for (lesion_id, *key), indices in rows.groupby(["lesion_id", *SCAN_ROLES]).indices.items():
        scans[lesion_id][ScanKey(*key)] = _build_replicate_rows(matrix[indices], volumes[indices])
    return scans


def _build_replicate_rows(values: np.ndarray, volumes_mm3: np.ndarray) -> OutlineRows:
    return OutlineRows(np.array(["given", *["draw"] * (len(values) - 1)]), volumes_mm3, volumes_mm3, values)


def _append_retests(scans: Mapping[ScanKey, OutlineRows], layout: ScanLayout) -> dict[ScanKey, OutlineRows]:
    """Return the baseline scans, each with its later time points as replicates."""
    baselines = {}
    for sequence in layout.sequences:
        if (baseline_key := ScanKey(sequence, layout.timepoints[0])) in scans:
            parts = [scans[key] for timepoint in layout.timepoints if (key := ScanKey(sequence, timepoint)) in scans]
            volumes_mm3 = np.concatenate([part.volumes_mm3 for part in parts])
            baselines[baseline_key] = _build_replicate_rows(np.vstack([part.values for part in parts]), volumes_mm3)
    return baselines


def _tabulate_given(
    scans: Mapping[str, Mapping[ScanKey, OutlineRows]], feature_names: pd.Index
) -> dict[ScanKey, pd.DataFrame]:
    values: dict[ScanKey, dict[str, np.ndarray]] = defaultdict(dict)
    for lesion_id, lesion_scans in scans.items():
        for key, rows in lesion_scans.items():
            values[key][lesion_id] = rows.values[0]
    return {key: pd.DataFrame(np.array(list(rows.values())), list(rows), feature_names) for key, rows in values.items()}


def _find_failure_reason(
    scans: Mapping[ScanKey, OutlineRows], assembler: CaseAssembler, volume_column: str | None
) -> str:
    if not scans:
        return "its rows have no feature value"
    if not (baseline_keys := assembler.list_baseline_keys(scans)):
        return assembler.missing_baseline_reason
    if volume_column and np.isnan(scans[baseline_keys[0]].volumes_mm3[0]):
        return f"its volume, {volume_column}, is missing or 0"
    return ""


def _build_metadata(
    rows: pd.DataFrame, joined: OutlineRows, cells: Mapping[str, str], retest_timepoints: Sequence[str]
) -> dict[str, Any]:
    """Build the lesion's row of the lesions table, with the keys of an extracted lesion.

    Its replicates are those of `retest_timepoints` that it has or, if there are none, its readers.
    """
    replicates = [name for name in retest_timepoints if name in set(rows["timepoint"])] or rows["reader"].unique()
    return {
        "lesion_id": rows["lesion_id"].iloc[0],
        "patient_id": rows["patient_id"].iloc[0],
        "modality": parse_modality(cells.get("modality", "")),
        "roi": cells.get("roi", ""),
        "readers": "; ".join(replicates),
        "volume_mm3": float(joined.volumes_mm3[0]),
        "thickness_mm": float("nan"),
        "noise": float("nan"),
        "cut_by_field_of_view": False,
        "draws": len(joined.kind) - 1,
        "rejected_draws": 0,
        "flags": "",
        # Sorted, so that the digest finds a training lesion in a table whose columns are in another order.
        "mask_sha256": hashlib.sha256(np.sort(joined.values[0]).astype(np.float32).tobytes()).hexdigest(),
    }
