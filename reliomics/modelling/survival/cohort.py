"""The patients of a study who have a survival outcome, selected and stratified alike for `train` and `validate`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.modelling.columns import MIN_GROUP_SIZE, get_cells, read_group_labels
from reliomics.modelling.dataset import (
    SelectionLog,
    reject_duplicate_patients,
    select_baseline_lesions,
    select_largest_lesions,
    select_lesions,
)
from reliomics.modelling.overlap import get_lesion_digests
from reliomics.modelling.sites import is_modelled, read_sites
from reliomics.modelling.survival.endpoint import impute_censoring_times
from reliomics.modelling.survival.folds import SurvivalTarget
from reliomics.modelling.survival.outcomes import OutcomeColumns, ParsedOutcomes, read_outcomes
from reliomics.predictors.endpoint import Endpoint
from reliomics.stats.survival import SurvivalOutcome
from reliomics.tables.numbers import is_missing


@dataclass(frozen=True)
class SurvivalCohort:
    """Patients with their outcomes, strata and sites."""

    table: pd.DataFrame
    """The row of each patient's largest lesion, indexed by patient."""
    target: SurvivalTarget
    strata_column: str | None
    strata: np.ndarray
    """Each patient's stratum label, or "" without strata."""
    sites: pd.Series | None
    """The groups within which patients are compared."""
    has_pooled_baseline: bool
    """Whether a patient of unknown stratum gets the pooled baseline hazard. False if the user requested the strata."""
    lesion_digests: frozenset[str]
    """Digests of all lesions of these patients."""
    outcomes: ParsedOutcomes
    """As they were read, before any patient was excluded for another reason and any censoring time was imputed."""

    @property
    def endpoint(self) -> Endpoint:
        """The definition of the outcome."""
        return self.outcomes.endpoint

    @property
    def follow_up(self) -> SurvivalOutcome:
        """The recorded times, with a competing event counted as an event, since it too ends follow-up."""
        rows = self.outcomes.table.loc[self.table.index]
        has_event = rows["event"] + rows.get("competing_event", 0)
        return SurvivalOutcome.from_arrays(rows["time_days"].to_numpy(), has_event.to_numpy())


def read_patients(
    study: Study, columns: OutcomeColumns, where: Sequence[str], notes: SelectionLog
) -> tuple[pd.DataFrame, ParsedOutcomes]:
    """Return the largest baseline lesion of each patient who meets `where`, and the outcomes of those who have one.

    Raises:
        InputError: If a condition or an outcome column is invalid, or a patient appears under two IDs.
    """
    rows = select_baseline_lesions(select_lesions(study, where, notes), set(study.failures["patient_id"]), notes)
    outcomes = read_outcomes(rows, columns)
    table = select_largest_lesions(rows, notes)
    if len(excluded_ids := table.index.difference(outcomes.table.index)):
        notes.add_note(
            f"Patients without a time or an event, left out of every figure: {len(excluded_ids)}.", excluded_ids
        )
    if len(incomplete_ids := table.index.intersection(study.failures["patient_id"])):
        notes.add_note(
            f"Patients whose largest lesion may be one that could not be measured: {len(incomplete_ids)}.",
            incomplete_ids,
        )
    if len(flagged_ids := table.index[table["flags"] != ""]):
        notes.add_note(
            f"Patients who are included although their lesion has a quality flag (see the column flags of the study's "
            f"lesions.csv): {len(flagged_ids)}."
        )
    reject_duplicate_patients(study, table.loc[outcomes.table.index], outcomes.table)
    return table, outcomes


def build_survival_cohort(
    study: Study,
    table: pd.DataFrame,
    outcomes: ParsedOutcomes,
    strata: str | None,
    notes: SelectionLog,
    site: str | None = None,
    covariates: Collection[str] = (),
) -> SurvivalCohort:
    """Stratify the patients of `table`.

    Args:
        study: The source of the lesion digests.
        table: A row per patient, each of whom must be in `outcomes`.
        outcomes: Times and events.
        strata: The column to stratify by. None stratifies by site if every site has enough patients and an event.
        notes: Receives notes on how sites are handled.
        site: The column of sites, as in `read_sites`.
        covariates: The model's covariates. The model is not stratified by one of them unless `strata` names it.

    Raises:
        InputError: If a stratum is too small or has no events, or no pair of patients is comparable.
    """
    outcome_table = outcomes.table.loc[table.index]
    outcome = SurvivalOutcome.from_arrays(outcome_table["time_days"].to_numpy(), outcome_table["event"].to_numpy())
    strata = strata and str(get_cells(table, strata).name)
    labels = read_group_labels(table, strata) if strata else np.full(len(table), "")
    if strata and (eventless_labels := set(labels) - set(labels[outcome.event])):
        raise InputError(
            f"there are no events where {strata} is {min(eventless_labels)}, so its baseline hazard is undefined"
        )
    sites, has_pooled_baseline = read_sites(table, notes.add_note, site, covariates), not strata
    if sites is None and strata:
        sites = get_cells(table, strata).groupby(labels).transform("first")
    elif (
        sites is not None
        and not strata
        and not is_modelled(sites, covariates)
        and _can_stratify_by_site(sites, outcome)
    ):
        # Without strata, a feature that only identifies the site would appear prognostic.
        strata, labels = str(sites.name), read_group_labels(table, str(sites.name))
    if outcomes.endpoint.competing_values:
        by_site = outcome.stratify_by(labels if sites is None else sites.to_numpy(str))
        imputed = impute_censoring_times(by_site, outcome_table["competing_event"].to_numpy(bool))
        outcome = SurvivalOutcome.from_arrays(imputed.time_days, imputed.event)
    training_outcome = outcome.stratify_by(labels)
    evaluation_outcome = training_outcome if sites is None else training_outcome.stratify_by(sites.to_numpy(str))
    if sites is not None:
        notes.add_note(f"The C-index is stratified by {sites.name}, because group differences inflate a pooled one.")
    if np.isnan(evaluation_outcome.compute_c_index(np.zeros(len(table)))):
        raise InputError("the C-index is undefined: no patient was followed beyond another patient's event")
    digests = frozenset(get_lesion_digests(study, table.index))
    return SurvivalCohort(
        table,
        SurvivalTarget(training_outcome, evaluation_outcome),
        strata or None,
        labels,
        sites,
        has_pooled_baseline,
        digests,
        outcomes,
    )


def _can_stratify_by_site(sites: pd.Series, outcome: SurvivalOutcome) -> bool:
    counts = pd.Series(outcome.event).groupby(sites.to_numpy()).agg(["size", "sum"])
    return not is_missing(sites).any() and bool(((counts["size"] >= MIN_GROUP_SIZE) & (counts["sum"] > 0)).all())
