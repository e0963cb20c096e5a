"""Table 1 and the acquisition summary."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from reliomics.imaging.acquisition import ACQUISITION_LABELS
from reliomics.modelling.columns import MAX_CATEGORIES, list_user_columns, parse_known_categories
from reliomics.modelling.dataset import fill_patient_columns
from reliomics.modelling.subgroups import MAX_NUMERIC_LEVELS, parse_if_numeric
from reliomics.reports.manuscript.run import ModelRun
from reliomics.reports.page import format_number
from reliomics.reports.scan_studies import open_scan_studies
from reliomics.tables.ordering import sort_categories

_IDENTIFIER_HEADER = re.compile(
    r"(?<![a-z])(patient)?(id|uid|mrn|name|surname|initials|dob|birth|date|accession|path|file|phone|zip|postcode)(?![a-z])"
)
"""Columns that may identify a patient, and so never enter Table 1 unless the model uses them."""


def tabulate_characteristics(run: ModelRun) -> pd.DataFrame:
    """Return Table 1: each variable of the cohort table with its missing values, overall and in each of `run.groups`.

    Clinical variables count patients. The outcome and the volume count the analysed lesions. Identifiers and free text
    are omitted.
    """
    table, model = fill_patient_columns(run.table), run.profile.signature or run.profile.classifier
    assert model
    masks = {"all": np.ones(len(table), bool)}
    if run.groups is not None:
        masks |= {
            f"{run.groups.name}: {name}": (run.groups == name).to_numpy()
            for name in sort_categories(run.groups.unique())
        }
    is_first = ~table.index.duplicated()
    patient_masks = {name: mask & is_first for name, mask in masks.items()}
    rows = [_build_row("Patients", "n", {name: str(mask.sum()) for name, mask in patient_masks.items()})]
    if not is_first.all():
        rows.append(_build_row("Lesions", "n", {name: str(mask.sum()) for name, mask in masks.items()}))
    for column in list_user_columns(table):
        name, cells = column.removeprefix("table_"), table[column]
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
        if name in run.outcome_columns or (_IDENTIFIER_HEADER.search(words) and name not in model.covariate_names):
            continue
        labels = parse_known_categories(cells)
        is_continuous = labels.nunique() > MAX_NUMERIC_LEVELS and name not in model.categories
        if is_continuous and (numbers := parse_if_numeric(cells)) is not None:
            rows += _summarise_numbers(name, numbers, patient_masks)
        elif 0 < labels.nunique() <= min(MAX_CATEGORIES, labels[is_first].count() / 2):
            rows += _summarise_categories(name, labels.map(cells.groupby(labels).first()), patient_masks)
    if run.study.has_volume:
        rows += _summarise_numbers("Lesion volume (ml)", table["volume_mm3"] / 1000, masks)
    rows += _summarise_categories(str(run.outcomes.name), run.outcomes, masks)
    if run.follow_up:
        rows.append(_build_row("Follow-up (years), reverse Kaplan-Meier", "median (IQR)", {"all": run.follow_up}))
    return pd.DataFrame(rows).fillna("")


def tabulate_acquisition(run: ModelRun) -> pd.DataFrame:
    """Summarise each acquisition parameter that an analysed lesion has, separately for each scan of a lesion."""
    studies = open_scan_studies(run.study)
    rows = []
    for scan, study in studies.items():
        study = study.select_lesions(
            study.lesions["lesion_id"][study.lesions["lesion_id"].isin(run.table["lesion_id"])]
        )
        parameters = study.read_acquisition()
        variables = {
            "Modality": study.lesions["modality"].replace("", None),
            "Slice thickness (mm)": study.lesions["thickness_mm"],
            **{label: parameters[key] for key, label in ACQUISITION_LABELS.items() if key in parameters},
        }
        for label, values in variables.items():
            numbers, masks = pd.to_numeric(values, errors="coerce"), {"all": np.ones(len(values), bool)}
            if not values.count():
                continue
            if label.endswith(")") and numbers.count() == values.count():
                summary = _summarise_numbers(label, numbers, masks)
            else:
                summary = _summarise_categories(label, values, masks)
            rows += [{"scan": scan} | row for row in summary]
    table = pd.DataFrame(rows, columns=["scan", "characteristic", "level", "all"])
    return table.drop(columns="scan") if "" in studies else table


def _build_row(characteristic: str, level: str, cells: Mapping[str, str]) -> dict[str, str]:
    return {"characteristic": characteristic, "level": level, **cells}


def _summarise_numbers(name: str, values: pd.Series, masks: Mapping[str, np.ndarray]) -> Iterator[dict[str, str]]:
    for level, template, fractions in (
        ("median (IQR)", "{} ({} to {})", [0.5, 0.25, 0.75]),
        ("range", "{} to {}", [0, 1]),
    ):
        cells = {
            # A hyphen at the start of a cell would be escaped as a formula.
            group: template.format(*map(format_number, values[mask].quantile(fractions))).replace("-", "\N{MINUS SIGN}")
            for group, mask in masks.items()
        }
        yield _build_row(name, level, cells)
    yield _build_row(name, "missing", _count_rows(values.isna(), masks))


def _summarise_categories(name: str, labels: pd.Series, masks: Mapping[str, np.ndarray]) -> Iterator[dict[str, str]]:
    for level in sort_categories(labels.dropna().unique()):
        yield _build_row(name, level, _count_rows(labels == level, masks))
    yield _build_row(name, "missing", _count_rows(labels.isna(), masks))


def _count_rows(is_counted: pd.Series, masks: Mapping[str, np.ndarray]) -> dict[str, str]:
    return {
        group: f"{is_counted[mask].sum()} ({is_counted[mask].sum() / max(mask.sum(), 1):.0%})"
        for group, mask in masks.items()
    }
