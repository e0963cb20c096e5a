"""Read a wide cohort table: a row per lesion, with a column of images per sequence."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics.cohort.roles import ROLE_HEADERS, RoleOverrides, find_role_column
from reliomics.core.errors import InputError
from reliomics.imaging.files import read_image
from reliomics.imaging.volume_files import get_file_format
from reliomics.tables.paths import TablePathResolver
from reliomics.tables.reading import find_column, normalise_column_name

log = logging.getLogger(__name__)

GLIOMA_LABELS = [1, 2, 4]
"""Necrosis, oedema and enhancement in BraTS. Their union is the whole tumour."""
_MASK_SAMPLE_SIZE = 5


def find_image_columns(table: pd.DataFrame, path: Path) -> list[str]:
    """Return every non-mask column in which most cells are paths of images. `path` is the table's file."""

    def is_image_path(cell: str) -> bool:
        return bool(get_file_format(Path(cell))) or (
            any(separator in cell for separator in "/\\") and (path.parent / cell.replace("\\", "/")).exists()
        )

    excluded_headers = {find_column(table, *ROLE_HEADERS[role]) for role in ("patient_id", "mask")}
    return [
        str(header)
        for header, cells in table.items()
        if header not in excluded_headers
        and not _is_mask_header(str(header))
        and 2 * cells.map(is_image_path).sum() > (cells != "").sum()
    ]


def stack_image_columns(table: pd.DataFrame, path: Path, headers: Sequence[str], roles: RoleOverrides) -> pd.DataFrame:
    """Convert a wide table to a row per lesion and sequence, with the columns sequence, image and mask.

    A sequence takes its mask from a column such as T2_mask or mask_T2, and otherwise from the common one. An empty
    cell is a missing sequence. The columns of images stay, since a preprocessing step may register to one.

    Args:
        table: The table, from `read_table`. Its index is repeated in the result.
        path: The table's file, for error messages.
        headers: The columns of images.
        roles: The columns that the user assigned to roles.
    """
    common_mask_header = find_role_column(table, path, "mask", roles)
    is_empty_row = (table[list(headers)] == "").all(axis=1)
    parts, mask_headers = [], {common_mask_header}
    for header in headers:
        sequence = _remove_image_affixes(header)
        own_names = (f"{sequence}_{name}" for name in ROLE_HEADERS["mask"])
        mask_header = find_column(table, *own_names, *(f"{name}_{sequence}" for name in ROLE_HEADERS["mask"]))
        mask_headers.add(mask_header)
        masks = table[mask_header] if (mask_header := mask_header or common_mask_header) else ""
        part = pd.DataFrame({"sequence": sequence, "image": table[header], "mask": masks})
        parts.append(part[(table[header] != "") | (is_empty_row & (header == headers[0]))])  # an empty row must fail
    scans = pd.concat(parts)
    other_columns = table.drop(
        columns=[*filter(None, mask_headers), *table.columns.intersection(scans.columns)], errors="ignore"
    )
    stacked = pd.concat([scans, other_columns.loc[scans.index]], axis=1)
    if find_role_column(table, path, "roi", roles) is None and _has_glioma_labels(stacked["mask"], path):
        log.info("The masks have BraTS labels, whose union is measured. A column 'roi' selects others, such as 1+4.")
        stacked["roi"] = "all"
    stacked.attrs = table.attrs
    return stacked


def _has_glioma_labels(mask_cells: pd.Series, path: Path) -> bool:
    """Return whether the first few masks together have exactly `GLIOMA_LABELS`."""
    resolver = TablePathResolver(path.parent, mask_cells)
    return collect_mask_labels(map(resolver.resolve_path, mask_cells.unique()[:_MASK_SAMPLE_SIZE])) == GLIOMA_LABELS


def collect_mask_labels(paths: Iterable[Path]) -> list[int]:
    """Return the sorted non-zero labels that occur in any of the mask files `paths`."""
    labels: set[int] = set()
    for path in paths:
        try:
            mask = read_image(path) if get_file_format(path) else None
        except InputError:
            continue  # the error recurs, and is reported, when the case is measured
        if mask is not None:
            labels.update(np.unique(np.rint(sitk.GetArrayViewFromImage(mask))).astype(int).tolist())
    return sorted(labels - {0})


def _is_mask_header(header: str) -> bool:
    key = normalise_column_name(header)
    return "mask" in key or any(
        key.startswith(name) or key.endswith(name) for name in ("seg", "segmentation", "rtstruct")
    )


def _remove_image_affixes(header: str) -> str:
    """Reduce a header such as "T2_image" or "image_path_T2" to the sequence's name."""
    words = [
        word for word in header.replace("_", " ").split() if word.casefold() not in ("image", "img", "path", "file")
    ]
    return "_".join(words) or header
