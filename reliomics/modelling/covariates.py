"""Clinical covariates of a cohort: checked for training, or read as a stored model needs them."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.modelling.columns import (
    Covariates,
    find_cells,
    list_user_columns,
    parse_known_labels,
    parse_known_numbers,
    parse_labels,
    read_covariates,
    read_group_labels,
    reject_conflicting_cells,
)
from reliomics.modelling.config import MissingPolicy
from reliomics.modelling.dataset import SelectionLog
from reliomics.modelling.selection import MAX_CORRELATION, compute_absolute_correlations
from reliomics.predictors.term_model import TermModel
from reliomics.tables.sentinels import find_sentinels, reject_sentinels

_MIN_UNIT_RATIO = 4


def read_checked_covariates(
    table: pd.DataFrame,
    names: Sequence[str],
    categorical: Sequence[str],
    missing: MissingPolicy,
    outcome_headers: Collection[str],
    notes: SelectionLog,
) -> tuple[pd.DataFrame, Covariates]:
    """Read training covariates as `read_covariates` does, and apply `missing` to the patients who lack one.

    Returns:
        The remaining rows of `table`, which is indexed by patient, and their covariates.

    Raises:
        InputError: If a covariate is invalid, is one of `outcome_headers`, or is collinear with another or with volume.
    """
    covariates = read_covariates(table, names, categorical)
    column_names = [name for name, _ in covariates.columns]
    if outcome_columns := set(column_names) & set(outcome_headers):
        raise InputError(f"{min(outcome_columns)} is an outcome column, so it cannot be a covariate")
    is_missing = np.isnan(covariates.values)
    if len(incomplete_ids := table.index[is_missing.any(axis=1)].unique()):
        missing_names = " or ".join(
            dict.fromkeys(column_names[index] for index in np.flatnonzero(is_missing.any(axis=0)))
        )
        if missing == "refuse":
            raise InputError(
                f"covariate {missing_names} is missing for {len(incomplete_ids)} of {table.index.nunique()} patients "
                f"({format_truncated_list(incomplete_ids)}): fill it in, or pass --missing impute or --missing drop"
            )
        treatment = "left out" if missing == "drop" else "given a value imputed from volume and any other covariates"
        notes.add_note(f"Patients without {missing_names}, who are {treatment}: {len(incomplete_ids)}.", incomplete_ids)
        if missing == "drop":
            table = table.drop(incomplete_ids)
            covariates = read_covariates(table, names, categorical)
    _reject_collinear_covariates(table, covariates)
    return table, covariates


def _reject_collinear_covariates(table: pd.DataFrame, covariates: Covariates) -> None:
    names = ["volume", *(name for name, _ in covariates.columns)]
    values = np.column_stack([np.nan_to_num(np.log(table["volume_mm3"])), covariates.values])
    values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    correlations = np.triu(compute_absolute_correlations(values), 1)
    first, second = np.unravel_index(correlations.argmax(), correlations.shape)
    if correlations[first, second] > MAX_CORRELATION:
        raise InputError(
            f"covariate {names[second]} is collinear with {names[first]} (correlation "
            f"{correlations[first, second]:.2f}, limit {MAX_CORRELATION}): remove one of them"
        )


def reject_other_unit(label: str, values: pd.Series, training_range: tuple[float, float]) -> None:
    """Raise `InputError` if no value is in `training_range`, and the median is `_MIN_UNIT_RATIO` times beyond it."""
    (low, high), median = training_range, values.dropna().median()
    is_beyond = median > _MIN_UNIT_RATIO * high > 0 or _MIN_UNIT_RATIO * max(median, 0) < low
    if is_beyond and not values.between(low, high).any():
        raise InputError(
            f"{label} is {values.min():,.6g} to {values.max():,.6g} in this cohort, and was {low:,.6g} to {high:,.6g} "
            "in training: convert it to the unit of the training cohort"
        )


def read_model_covariates(model: TermModel, table: pd.DataFrame, impute: bool) -> pd.DataFrame:
    """Parse the covariates and the ComBat batch that a stored model needs.

    Args:
        model: The signature or the classifier.
        table: Text cells, one row per patient, indexed by patient.
        impute: Whether a missing covariate is allowed, and returned as NaN.

    Returns:
        The columns `model.covariate_names`, with the index of `table`.

    Raises:
        InputError: If a column is absent, a level is unknown, a number is a missing-value code or in another unit,
            or a value is missing and `impute` is false.
    """
    columns = {}
    for name in model.covariate_names:
        cells = find_cells(table, name)
        # The study's thickness_mm must not replace a covariate that the training table called "Thickness (mm)".
        if cells is None or (cells.name != name and cells.name in table.columns.difference(list_user_columns(table))):
            raise InputError(f"the model needs the covariate {name}, but the cohort has no such column")
        reject_conflicting_cells(cells)
        if name == model.batch_column:
            columns[name] = model.match_levels(name, pd.Series(read_group_labels(table, name, min_size=1), table.index))
            continue
        if name in model.categories:
            labels = model.match_levels(name, parse_labels(cells))
            labels = labels.where(labels.isin(model.categories[name]) | (parse_known_labels(cells) != ""), "")
            if rare_levels := set(labels) & set(model.find_singleton_levels(name)):
                raise InputError(
                    f"covariate {name} is {min(rare_levels)!r}, a category of one training patient; "
                    f"exclude it with --where '{name}!={min(rare_levels)}', or train again"
                )
            if unknown_labels := set(labels) - {"", *model.categories[name]}:
                raise InputError(
                    f"covariate {name} must be one of {', '.join(model.categories[name])}, "
                    f"got {format_truncated_list(sorted(unknown_labels))}"
                )
            columns[name] = labels.where(labels != "")
        else:
            columns[name] = values = parse_known_numbers(cells)
            training_range = next(term.training_range for term in model.terms if term.name == name)
            reject_sentinels(values, find_sentinels(values, training_range))
            reject_other_unit(f"the covariate {name}", values, training_range)
        if not impute and len(missing_ids := table.index[columns[name].isna()]):
            raise InputError(
                f"the covariate {name} is missing for {len(missing_ids)} of {len(table)} patients "
                f"({format_truncated_list(missing_ids)}): fill it in, pass --missing impute, or exclude them with "
                f"--where '{cells.name}!='"
            )
    return pd.DataFrame(columns, table.index)
