"""The subgroups of a cohort in which a model's discrimination is reported separately."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.modelling.columns import MAX_CATEGORIES, find_cells, parse_known_categories, parse_known_numbers
from reliomics.tables.sentinels import find_sentinels

SUBGROUP_COLUMNS = ("sex", "gender", "age", "stage", "t_stage", "grade", "histology")
"""The columns that define subgroups if the cohort has them, besides the model's covariates and volume."""
MAX_NUMERIC_LEVELS = 6


class Subgroup(NamedTuple):
    """The patients whose `variable` is at `level`, as a Boolean `mask` of shape (patients,)."""

    variable: str
    level: str
    mask: np.ndarray


def build_subgroups(table: pd.DataFrame, covariate_names: Sequence[str] = ()) -> list[Subgroup]:
    """Divide the patients by volume, by each of `covariate_names`, and by each of `SUBGROUP_COLUMNS`.

    A number is split at its median. A patient with a missing value is in no subgroup of that variable.

    Args:
        table: One row of `Study.lesions` per patient.
        covariate_names: The model's covariates.
    """
    subgroups = list(_split_at_median("volume (ml)", table["volume_mm3"].astype(float) / 1000))
    columns = (find_cells(table, name) for name in (*covariate_names, *SUBGROUP_COLUMNS))
    for name, cells in {str(cells.name): cells for cells in columns if cells is not None}.items():
        labels = parse_known_categories(cells)
        if labels.nunique() > MAX_NUMERIC_LEVELS and (numbers := parse_if_numeric(cells)) is not None:
            subgroups += _split_at_median(name, numbers)
        elif 1 < labels.nunique() <= MAX_CATEGORIES:
            spellings = cells.groupby(labels).first()
            subgroups += (Subgroup(name, str(text), (labels == label).to_numpy()) for label, text in spellings.items())
    return subgroups


def parse_if_numeric(cells: pd.Series) -> pd.Series | None:
    """Parse a column of numbers, with NaN for missing values and their codes. Return None for any other column."""
    try:
        numbers = parse_known_numbers(cells)
    except InputError:
        return None
    return numbers.mask(find_sentinels(numbers))


def _split_at_median(variable: str, values: pd.Series) -> Iterator[Subgroup]:
    if values.nunique() > 1:
        cut = float(f"{values.median():.3g}")
        yield Subgroup(variable, f"\N{LESS-THAN OR EQUAL TO} {cut:g}", (values <= cut).to_numpy())
        yield Subgroup(variable, f"> {cut:g}", (values > cut).to_numpy())
