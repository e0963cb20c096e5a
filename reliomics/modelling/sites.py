"""Find the column of institutions, within which patients are compared."""

import re
from collections.abc import Callable, Collection

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.modelling.columns import MIN_GROUP_SIZE, find_cells, get_cells, parse_categories, parse_known_labels
from reliomics.tables.reading import normalise_column_name

SITE_COLUMN_NAMES = ("site", "centre", "center", "institution", "hospital")
NO_SITE_COLUMN = "none"
_ANATOMICAL_WORD_PATTERN = (
    r"[lr][uml]l|left|right|bilateral|upper|middle|lower|lobe|lingula|hilum|hilar|central|peripheral|frontal|temporal"
    r"|parietal|occipital|\w*pharynx|larynx|\w*glottis|oral|cavity|tongue|tonsil|base|of|and|lung|liver|brain|bone|node"
    r"|lymph|kidney|adrenal|breast|pancreas|colon|sigmoid|rectum|stomach|o?esophagus|head|neck|body|tail|trunk|limb"
    r"|extremity|pelvis|abdomen|thorax|zone|transition|pz|tz|other"
)


def read_sites(
    table: pd.DataFrame,
    add_note: Callable[[str], None],
    column: str | None = None,
    modelled_columns: Collection[str] = (),
) -> pd.Series | None:
    """Return the site of each row, as first spelled in `table`, and "n/a" where it is missing.

    Args:
        table: Rows of `Study.lesions`.
        add_note: Receives the reason if the sites average fewer than `MIN_GROUP_SIZE` rows, and so are pooled.
        column: The value of --site. None looks for one of `SITE_COLUMN_NAMES` that does not hold anatomical sites.
        modelled_columns: The covariates or the target. One of them is the site column only if no other column fits.

    Returns:
        None without a site column, with one site, or if the sites are pooled.

    Raises:
        InputError: If `column` is absent, or several columns fit.
    """
    if column == NO_SITE_COLUMN:
        return None
    cells = get_cells(table, column) if column else _find_site_cells(table, modelled_columns)
    if cells is None or (count := (labels := parse_categories(cells)).nunique()) < 2:
        return None
    if count > len(labels) / MIN_GROUP_SIZE:
        add_note(
            f"The {count} values of {cells.name} are pooled, as they have under {MIN_GROUP_SIZE} patients each on "
            "average. That inflates performance if their outcomes differ."
        )
        return None
    return labels.map(cells.groupby(labels).first()).mask(labels == "", "n/a").rename(cells.name)


def is_modelled(cells: pd.Series, modelled_columns: Collection[str]) -> bool:
    """Return whether the column `cells` is one of `modelled_columns`, in any spelling."""
    return normalise_column_name(str(cells.name)) in map(normalise_column_name, modelled_columns)


def _find_site_cells(table: pd.DataFrame, modelled_columns: Collection[str]) -> pd.Series | None:
    candidates = [
        cells
        for name in SITE_COLUMN_NAMES
        if (cells := find_cells(table, name)) is not None
        and parse_categories(cells).nunique() > 1
        and not _holds_anatomical_sites(cells)
    ]
    candidates = [cells for cells in candidates if not is_modelled(cells, modelled_columns)] or candidates
    if len({tuple(pd.factorize(parse_categories(cells))[0]) for cells in candidates}) > 1:
        raise InputError(
            f"each of the columns {' and '.join(repr(cells.name) for cells in candidates)} could name the patients' "
            f"institutions; select one with --site COLUMN, or pass --site {NO_SITE_COLUMN}"
        )
    return next(iter(candidates), None)


def _holds_anatomical_sites(cells: pd.Series) -> bool:
    labels = parse_known_labels(cells)
    pattern = re.compile(rf"(?:(?:{_ANATOMICAL_WORD_PATTERN})(?:[\W_]+|$))+")
    return bool(labels[labels != ""].drop_duplicates().str.fullmatch(pattern).mean() > 0.5)
