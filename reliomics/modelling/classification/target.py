"""Conversion of a cohort table's column to a class for each lesion."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.modelling.columns import (
    BOOLEAN_LABELS,
    MAX_CATEGORIES,
    format_suspect_spellings,
    get_cells,
    parse_categories,
    parse_known_labels,
    parse_known_numbers,
    parse_labels,
    reject_conflicting_cells,
)
from reliomics.modelling.dataset import SelectionLog
from reliomics.predictors.classifier import ClassLabelling
from reliomics.tables.categories import find_suspect_spellings, match_category
from reliomics.tables.sentinels import reject_sentinels

MIN_CLASS_SIZE = 8
"""Minimum number of patients per class. With fewer, some folds have no test patients or too few training patients."""
_MAX_RARE_CLASS_FRACTION = 0.2
_MAX_COMPARED_SPELLINGS = 100
_POSITIVE_LABELS = ("yes", "positive", "pos", "+", "malignant", "high")


@dataclass(frozen=True)
class ClassificationTarget:
    """The column to predict, and how its values map to classes."""

    column: str
    positive: Sequence[str] = ()
    """Values that form the positive class; all others form the negative class."""
    cut: float | None = None
    """For a numeric column: values above it form the positive class."""


@dataclass(frozen=True)
class ClassLabels:
    """The classes of a column, and the class of each lesion."""

    labelling: ClassLabelling
    codes: np.ndarray
    """Each lesion's index into `names`, or -1 if it is unlabelled or its class is too small."""
    warnings: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """With two classes, the second is the positive one."""
        return self.labelling.names


def read_classes(table: pd.DataFrame, target: ClassificationTarget, notes: SelectionLog) -> ClassLabels:
    """Read the class of each row of `table`, which has a row per lesion and is indexed by patient.

    Raises:
        InputError: If `target` does not fit the column, or does not give 2 to `MAX_CATEGORIES` classes of
            `MIN_CLASS_SIZE` patients that cover most patients.
    """
    cells = reject_conflicting_cells(get_cells(table, target.column))
    column = str(cells.name)
    if target.cut is not None and target.positive:
        raise InputError("--cut and --positive are mutually exclusive")
    labels, class_order = _dichotomise(cells, target.cut) if target.cut is not None else _normalise_labels(cells)
    spellings = labels
    if len(unlabelled_ids := labels.index[labels == ""]):
        notes.add_note(f"Lesions with no {column}, left out of every figure: {len(unlabelled_ids)}.", unlabelled_ids)
    if target.positive:
        labels, class_order = _group_one_vs_rest(labels, class_order, target.positive)

    patient_counts = labels.index.to_series().groupby(labels.to_numpy()).nunique().reindex(class_order, fill_value=0)
    names = [name for name in class_order if patient_counts[name] >= MIN_CLASS_SIZE]
    rare_classes = patient_counts[patient_counts < MIN_CLASS_SIZE]
    size_summary = format_truncated_list(
        (f"{name} has {count}" for name, count in patient_counts.sort_values(ascending=False).items()), 8
    )
    if not 2 <= len(names) <= MAX_CATEGORIES or rare_classes.sum() > _MAX_RARE_CLASS_FRACTION * patient_counts.sum():
        hint = (
            "; dichotomise a numeric column with --cut, or group values with --positive" if len(class_order) > 2 else ""
        )
        raise InputError(
            f"{column} must have 2 to {MAX_CATEGORIES} classes with at least {MIN_CLASS_SIZE} patients each, "
            f"but {size_summary or 'it is empty'}{hint}"
        )
    if target.cut is None and spellings.nunique() <= _MAX_COMPARED_SPELLINGS:
        for suspects in find_suspect_spellings(set(spellings)):
            if labels[spellings.isin(suspects) & labels.isin(names)].nunique() > 1:
                raise InputError(f"{format_suspect_spellings(cells, suspects)}, or rename them if they differ")
    warnings = []
    if len(rare_classes):
        rare_summary = format_truncated_list(f"{name} ({count})" for name, count in rare_classes.items())
        warnings.append(f"Classes with fewer than {MIN_CLASS_SIZE} patients are left out: {rare_summary}.")
    codes = pd.Index(names).get_indexer(labels)
    codes_by_label = {label: code for label, code in zip(spellings, codes.tolist(), strict=True) if label}
    labelling = ClassLabelling(
        column=column,
        names=tuple(names),
        cut=target.cut,
        codes_by_label=dict(sorted(codes_by_label.items())) if target.cut is None else {},
    )
    return ClassLabels(labelling, codes, tuple(warnings))


def apply_labelling(table: pd.DataFrame, labelling: ClassLabelling) -> np.ndarray:
    """Return each row's class code under a stored `labelling`, or -1 if it is unlabelled or was left out in training.

    Raises:
        InputError: If the column is absent, or has a label that the training cohort did not have.
    """
    cells = reject_conflicting_cells(get_cells(table, labelling.column))
    if labelling.cut is not None:
        labels, class_order = _dichotomise(cells, labelling.cut)
        return pd.Index(class_order).get_indexer(labels)
    labels, codes_by_label = _normalise_labels(cells)[0], labelling.codes_by_label | {"": -1}
    if labelling.codes_by_label.keys() <= BOOLEAN_LABELS.keys():  # "yes" in one cohort may be 1 in another.
        labels = labels.replace(BOOLEAN_LABELS)
        codes_by_label = {BOOLEAN_LABELS.get(label, label): code for label, code in codes_by_label.items()}
    labels = labels.map({label: match_category(label, codes_by_label) for label in set(labels)})
    if unknown_labels := sorted(set(labels) - codes_by_label.keys()):
        raise InputError(
            f"{cells.name} must be one of {format_truncated_list(labelling.codes_by_label, 12)}, as in training, got "
            f"{format_truncated_list(unknown_labels)}: correct it, or exclude it with "
            f"--where '{cells.name}!={unknown_labels[0]}'"
        )
    return labels.map(codes_by_label).to_numpy(int)


def _dichotomise(cells: pd.Series, cut: float) -> tuple[pd.Series, list[str]]:
    values, class_order = parse_known_numbers(cells), [f"{cut:g} or less", f"above {cut:g}"]
    reject_sentinels(values)
    return pd.Series(np.select([values <= cut, values > cut], class_order, ""), cells.index), class_order


def _normalise_labels(cells: pd.Series) -> tuple[pd.Series, list[str]]:
    """Return labels with one spelling per class ("" if missing), and the classes with the likely positive one last."""
    labels = parse_known_labels(cells)
    present_labels = labels[labels != ""]
    if present_labels.str.fullmatch(r"[-+]?\d*[.,]?\d+").all():
        values = parse_known_numbers(cells)
        return values.map("{:.12g}".format).mask(labels == "", ""), [f"{n:.12g}" for n in np.unique(values.dropna())]
    labels = parse_categories(cells).where(labels != "", "")
    if labels[labels != ""].isin(BOOLEAN_LABELS).all():
        labels = labels.replace(BOOLEAN_LABELS)
    counts = labels[labels != ""].value_counts()
    return labels, sorted(counts.index, key=lambda name: (name in _POSITIVE_LABELS, -counts[name], name))


def _group_one_vs_rest(labels: pd.Series, class_order: list[str], values: Sequence[str]) -> tuple[pd.Series, list[str]]:
    parsed_values = parse_labels(pd.Series(list(values)))
    positive_names = list(dict.fromkeys(match_category(value, class_order) for value in parsed_values))
    if unknown_names := [value for value in positive_names if value not in class_order]:
        raise InputError(
            f"--positive: no lesion has {unknown_names[0]!r}; there are {format_truncated_list(class_order, 12)}"
        )
    negative_names = [name for name in class_order if name not in positive_names]
    names = [negative_names[0] if len(negative_names) == 1 else "all others", " or ".join(positive_names)]
    return pd.Series(
        np.select([labels.isin(negative_names), labels.isin(positive_names)], names, ""), labels.index
    ), names
