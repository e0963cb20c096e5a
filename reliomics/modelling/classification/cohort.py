"""The labelled lesions of a study, with folds and permutations that respect patients and sites."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.modelling.classification.config import ClassificationConfig
from reliomics.modelling.classification.target import MIN_CLASS_SIZE, ClassificationTarget, read_classes
from reliomics.modelling.columns import Covariates
from reliomics.modelling.conditions import match_hold_out
from reliomics.modelling.covariates import read_checked_covariates
from reliomics.modelling.dataset import SelectionLog, reject_duplicate_patients, select_lesions
from reliomics.modelling.sites import NO_SITE_COLUMN, is_modelled, read_sites
from reliomics.predictors.classifier import ClassLabelling
from reliomics.stats.resampling import assign_folds, permute_within_groups
from reliomics.tables.labels import normalise_label

_MIN_COMPARABLE_LESIONS = 4
"""Minimum number of lesions per class that share their site with a lesion of another class."""


@dataclass(frozen=True)
class LabelledCohort:
    """Labelled lesions. Every array has one entry per row of `table`."""

    table: pd.DataFrame
    """Rows of `Study.lesions`, indexed by patient."""
    labelling: ClassLabelling
    codes: np.ndarray
    """Indices into `class_names`."""
    patient_codes: np.ndarray
    """Patients, numbered from 0."""
    site_column: str | None
    """The column within whose groups lesions are compared."""
    site_codes: np.ndarray
    """The groups of `site_column`, numbered from 0; all 0 without one."""
    site_names: np.ndarray
    """Each lesion's group as the table spells it; all "" without `site_column`."""
    is_held_out: np.ndarray
    """Whether each lesion is in the hold-out test set."""

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        labelling: ClassLabelling,
        codes: np.ndarray,
        sites: pd.Series | None,
        is_held_out: np.ndarray,
    ) -> Self:
        """Number the patients and the sites. `sites` is a result of `read_sites`."""
        site_column = None if sites is None else str(sites.name)
        site_names = np.full(len(table), "") if sites is None else sites.to_numpy(str)
        patient_codes, site_codes = pd.factorize(table.index)[0], pd.factorize(site_names)[0]
        return cls(table, labelling, codes, patient_codes, site_column, site_codes, site_names, is_held_out)

    @property
    def target_column(self) -> str:
        """The predicted column."""
        return self.labelling.column

    @property
    def class_names(self) -> tuple[str, ...]:
        """With two classes, the second is the positive one."""
        return self.labelling.names

    @cached_property
    def site_labels(self) -> np.ndarray:
        """`site_names` in normalised form."""
        return np.array(list(map(normalise_label, self.site_names)))

    def count_patients(self, rows: np.ndarray) -> int:
        """Count the distinct patients in `rows`, which holds indices or a boolean mask."""
        return len(np.unique(self.patient_codes[rows]))

    def assign_patient_folds(self, rows: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the result of the function `assign_patient_folds` for `rows`."""
        return assign_patient_folds(self.codes[rows], self.patient_codes[rows], self.site_codes[rows], fold_count, rng)

    def permute_labels(self, rng: np.random.Generator) -> np.ndarray:
        """Return `codes` permuted within each site and partition.

        Labels move in contiguous runs, which roughly preserves their correlation among the lesions of a patient.
        """

        def draw_order() -> np.ndarray:
            patient_ranks = rng.permutation(self.patient_codes.max() + 1)[self.patient_codes]
            return np.lexsort(
                (permute_within_groups(self.patient_codes, rng), patient_ranks, self.site_codes, self.is_held_out)
            )

        codes = np.empty_like(self.codes)
        codes[draw_order()] = self.codes[draw_order()]
        return codes


def assign_patient_folds(
    codes: np.ndarray, patient_codes: np.ndarray, site_codes: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a fold index per lesion, grouped by patient and stratified by site and the patient's rarest class."""
    frequency_ranks = np.argsort(np.argsort(np.bincount(codes), kind="stable"))
    labels = pd.Series(frequency_ranks[codes] * (site_codes.max() + 1) + site_codes).groupby(patient_codes).min()
    return assign_folds(labels.to_numpy(), fold_count, rng)[labels.index.get_indexer(patient_codes)]


def build_labelled_cohort(
    study: Study, target: ClassificationTarget, config: ClassificationConfig, notes: SelectionLog
) -> tuple[LabelledCohort, Covariates, tuple[str, ...]]:
    """Select every labelled lesion that meets `config.where`; a patient may contribute several.

    Args:
        study: The lesions and the cohort's columns.
        target: The label.
        config: The conditions, the site column and the covariates. If a patient has a lesion that meets
            `config.hold_out`, the patient's other lesions are excluded.
        notes: Receives notes on excluded lesions.

    Returns:
        The cohort, its covariates, and warnings about its classes.

    Raises:
        InputError: If a covariate is invalid, or a class has too few patients in the training or test set, or is
            confounded with the site.
    """
    table, hold_out = select_lesions(study, config.where, notes), config.hold_out
    classes = read_classes(table, target, notes)
    labelling, codes_by_lesion = classes.labelling, pd.Series(classes.codes, table["lesion_id"])
    table = table[classes.codes >= 0]
    if hold_out is not None:
        is_held_out = match_hold_out(table, hold_out)
        if (is_excluded := ~is_held_out & table.index.isin(table.index[is_held_out])).any():
            notes.add_note(
                f"Lesions left out because another of their patient's is held out: {is_excluded.sum()}.",
                table.index[is_excluded],
            )
        held_out_ids, table = table["lesion_id"][is_held_out], table[~is_excluded]
    table, covariates = read_checked_covariates(
        table, config.covariates, config.categorical, config.missing, [labelling.column], notes
    )
    is_held_out = table["lesion_id"].isin(() if hold_out is None else held_out_ids).to_numpy()
    by_lesion = table.set_index("lesion_id", drop=False)
    reject_duplicate_patients(study, by_lesion, by_lesion[[]])
    if flagged_count := int((table["flags"] != "").sum()):
        notes.add_note(f"Lesions that have a flag in the study's lesions.csv, and are kept: {flagged_count}.")

    covariate_names = [name for name, _ in covariates.columns]
    site = NO_SITE_COLUMN if config.across_sites else config.site
    sites = read_sites(table, notes.add_note, site, [labelling.column, *covariate_names])
    if sites is not None and sites.name == labelling.column:
        sites = None
    if sites is not None and is_modelled(sites, covariate_names):
        raise InputError(
            f"lesions are compared within {sites.name}, so it has no effect as a covariate: remove it, or pass "
            "--across-sites"
        )
    codes = codes_by_lesion[table["lesion_id"]].to_numpy()
    cohort = LabelledCohort.from_table(table, labelling, codes, sites, is_held_out)
    _check_partition(cohort, ~is_held_out, "remain for training", MIN_CLASS_SIZE)
    if hold_out:
        _check_partition(cohort, is_held_out, f"meet --hold-out {hold_out}", 2)
    return cohort, covariates, classes.warnings


def _check_partition(cohort: LabelledCohort, mask: np.ndarray, description: str, min_patients: int) -> None:
    counts = {
        name: cohort.count_patients(mask & (cohort.codes == code)) for code, name in enumerate(cohort.class_names)
    }
    if small_classes := [f"{count} with {name}" for name, count in counts.items() if count < min_patients]:
        raise InputError(
            f"too few patients {description}: {format_truncated_list(small_classes)}, and each class needs "
            f"{min_patients}; hold out others, or choose the classes with --where or --positive"
        )
    class_counts = pd.crosstab(cohort.site_codes[mask], cohort.codes[mask]).to_numpy()
    comparable_counts = np.minimum(class_counts, class_counts.sum(axis=1, keepdims=True) - class_counts).sum(axis=0)
    if comparable_counts.min() < min(min_patients, _MIN_COMPARABLE_LESIONS):
        raise InputError(
            f"class {cohort.class_names[comparable_counts.argmin()]} is confounded with {cohort.site_column}, so a "
            f"model could score well by recognising the {cohort.site_column} alone; pass --across-sites to accept that"
        )
