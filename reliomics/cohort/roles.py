"""Assign the columns of a cohort table to their roles. An ambiguous assignment is an error."""

from collections.abc import Mapping, Sequence

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.tables.patient_ids import PATIENT_ID_HEADERS
from reliomics.tables.reading import find_column, normalise_column_name, require_column

ROLE_HEADERS = {
    "patient_id": PATIENT_ID_HEADERS,
    "image": ("image", "image_path", "image_file", "img_path"),
    "mask": ("mask", "mask_path", "mask_file", "segmentation", "segmentation_path", "seg", "seg_path", "rtstruct"),
    "roi": ("roi", "roi_name", "mask_label"),
    "lesion_id": ("lesion_id", "lesion"),
    "reader": ("reader", "reader_id", "rater", "observer"),
    "sequence": ("sequence",),
    "timepoint": ("timepoint",),
    "modality": ("modality",),
    "series_phase": ("series_phase",),
    "label_channel": ("label_channel",),
}
"""The accepted headers of each role. The first is the role's name, and takes precedence over the others."""

_DUAL_PURPOSE_HEADERS = ("lesion", "label")

RoleOverrides = Mapping[str, str]
"""The header that the user gave for each role. An empty header means that no column has the role."""


def parse_role_overrides(assignments: Sequence[str]) -> dict[str, str]:
    """Parse the ROLE=COLUMN values of --column.

    Raises:
        InputError: A value has no "=", or names an unknown role.
    """
    roles_by_key = {normalise_column_name(name): role for role, names in ROLE_HEADERS.items() for name in names}
    overrides = {}
    for assignment in assignments:
        name, separator, header = assignment.partition("=")
        if not separator or normalise_column_name(name) not in roles_by_key:
            raise InputError(f"--column takes ROLE=COLUMN with a role of {', '.join(ROLE_HEADERS)}, got {assignment!r}")
        overrides[roles_by_key[normalise_column_name(name)]] = header.strip()
    return overrides


def find_role_column(table: pd.DataFrame, source: object, role: str, overrides: RoleOverrides) -> str | None:
    """Return the header of the column that has `role`, or None.

    Args:
        table: The table, from `read_table`.
        source: The table's name in error messages.
        role: A key of `ROLE_HEADERS`.
        overrides: A column that is assigned to another role here is not a candidate.

    Raises:
        InputError: The column in `overrides` is absent, or several columns with different cells fit the role.
    """
    if role in overrides:
        return require_column(table, source, overrides[role]) if overrides[role] else None
    assigned_headers = {find_column(table, header) for header in overrides.values() if header}
    headers = [
        header
        for name in ROLE_HEADERS[role]
        if (header := find_column(table, name)) is not None and (name == role or header not in assigned_headers)
    ]
    if not headers or find_column(table, role) or all(table[header].equals(table[headers[0]]) for header in headers):
        return next(iter(headers), None)
    raise InputError(
        f"{source}: each of the columns {' and '.join(map(repr, headers))} could be {role}; "
        f"rename one to {role}, or select it with --column {role}=COLUMN"
    )


def require_role_column(table: pd.DataFrame, source: object, role: str, overrides: RoleOverrides) -> str:
    """Like `find_role_column`, but raise an `InputError` that lists the table's columns if none has `role`."""
    if (header := find_role_column(table, source, role, overrides)) is None:
        raise InputError(
            f"{source} has no column {role!r}; its columns are {', '.join(table.columns[:30])}; "
            f"rename one, or select it with --column {role}=COLUMN"
        )
    return header


def resolve_roles(table: pd.DataFrame, source: object, overrides: RoleOverrides) -> dict[str, str | None]:
    """Return the header of each role, or None. The arguments are those of `find_role_column`.

    `patient_id` is None only if every column has another role, as in a pyradiomics batch table of Image and Mask.

    Raises:
        InputError: A role is ambiguous, or there is no column of patient IDs or of images.
    """
    headers = {role: find_role_column(table, source, role, overrides) for role in ROLE_HEADERS}
    if headers["roi"] is None and "roi" not in overrides:
        headers["roi"] = _find_label_column(table, headers)
    if headers["patient_id"] is None and not set(table.columns) <= set(headers.values()):
        require_role_column(table, source, "patient_id", overrides)
    require_role_column(table, source, "image", overrides)
    return headers


def find_dual_purpose_columns(table: pd.DataFrame) -> set[str]:
    """Return the columns that stay among the user's even with a role, since they may hold a diagnosis or a class."""
    return {header for name in _DUAL_PURPOSE_HEADERS if (header := find_column(table, name))}


def _find_label_column(table: pd.DataFrame, headers: Mapping[str, str | None]) -> str | None:
    """Return the column "label" if it holds mask labels. Elsewhere that header usually holds the class to predict."""
    header = find_column(table, "label")
    if header is None or not table[header].str.fullmatch(r"(?:[1-9]\d*(?:\.0)?)?").all():
        return None
    if (headers["image"], headers["mask"], header) == ("Image", "Mask", "Label"):  # pyradiomics' exact spelling
        return header
    mask_header = headers["mask"]
    return header if mask_header and (table.groupby(mask_header)[header].nunique() > 1).any() else None
