"""`reliomics train`: from studies to a cross-validated profile."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.columns import Covariates, get_cells, parse_categories, read_group_labels
from reliomics.modelling.config import CrossValidationConfig, MissingPolicy
from reliomics.modelling.covariates import read_checked_covariates
from reliomics.modelling.dataset import FeatureDataset, SelectionLog
from reliomics.modelling.protocols import Learner
from reliomics.modelling.survival.cohort import SurvivalCohort, build_survival_cohort, read_patients
from reliomics.modelling.survival.comparison import SurvivalComparison, compare_survival_models
from reliomics.modelling.survival.export import ProfileMetadata, build_whitelist, export_signature
from reliomics.modelling.survival.learners import SURVIVAL_LEARNERS
from reliomics.modelling.survival.named_features import require_named_features
from reliomics.modelling.survival.out_of_fold import summarise_cross_validation
from reliomics.modelling.survival.outcomes import OutcomeColumns
from reliomics.modelling.survival.recipe import DEFAULT_RECIPE, Recipe
from reliomics.modelling.survival.results import SurvivalResults
from reliomics.modelling.survival.search import RecipeCandidate
from reliomics.modelling.survival.site_holdout import evaluate_held_out_sites
from reliomics.predictors.signature import SignatureEvaluation
from reliomics.profiles.card import add_model_card
from reliomics.profiles.profile import Profile

logger = logging.getLogger(__name__)

MIN_PATIENTS = 15
MIN_TRAINING_EVENTS = 5
_MIN_SHARED_LESION_FRACTION = 0.5
_NO_MODALITY_WARNING = (
    "The images state no one modality, so the profile will give a risk for CT, MR and PET alike. "
    "Add a column 'modality' to the cohort and extract again, or set it in profile.yaml."
)


@dataclass(frozen=True)
class SurvivalTrainingOptions:
    """The patients, the model and the resampling of a training run."""

    recipes: Sequence[Recipe] = (DEFAULT_RECIPE,)
    """From simplest to most complex. Among several, a nested cross-validation selects one."""
    outcome: OutcomeColumns = field(default_factory=OutcomeColumns)
    where: Sequence[str] = ()
    """Conditions that every included lesion meets; see `match_conditions`."""
    covariates: Sequence[str] = ()
    categorical: Sequence[str] = ()
    """Covariates to treat as categorical even if their values are numbers."""
    missing: MissingPolicy = "refuse"
    """How to handle a patient with a missing covariate. `impute` predicts it from the other terms in each fold."""
    strata: str | None = None
    """The column whose groups each get a baseline hazard."""
    site: str | None = None
    """The column of institutions, as in `read_sites`."""
    combat: str | None = None
    """The column that holds the ComBat batches."""
    also_reliable_in: Sequence[Study] = ()
    """Studies of the same lesions with other samplers, in which features must meet the ICC threshold too."""
    fixed_icc: pd.Series | None = None
    """External ICCs by feature name, which replace the study's."""
    cross_validation: CrossValidationConfig = field(default_factory=CrossValidationConfig)


@dataclass(frozen=True)
class SurvivalTrainingResult:
    """A trained profile with its cross-validation."""

    profile: Profile
    results: SurvivalResults
    comparison: SurvivalComparison
    cohort: SurvivalCohort
    held_out_sites: tuple[SignatureEvaluation, ...] = ()
    """Each site's evaluation of the recipe fitted on the other sites."""

    @property
    def selected_candidate(self) -> RecipeCandidate:
        """The recipe and the data set of the final model."""
        return self.comparison.selected_candidate

    @property
    def feature_counts(self) -> dict[str, int]:
        """Number of features remaining after each step of the final model."""
        return self.comparison.model.feature_counts_

    @property
    def penalty(self) -> float:
        """The ridge penalty per event on the final model's features."""
        model = self.comparison.model
        is_feature = [term.kind == "feature" for term in model.terms_]
        return float(model.penalty_[is_feature].max(initial=0)) / self.results.events

    def to_metrics(self) -> dict[str, Any]:
        """Return the content of metrics.json."""
        return {
            **self.results.to_metrics(),
            "recipe": self.selected_candidate.label,
            "events_per_term": self.results.events / len(self.comparison.model.terms_),
            "leave_one_site_out": [evaluation.model_dump() for evaluation in self.held_out_sites],
            **self.comparison.to_metrics(),
        }


def train_signature(
    studies: Sequence[Study],
    options: SurvivalTrainingOptions,
    metadata: ProfileMetadata,
    progress: ProgressCallback = ignore_progress,
) -> SurvivalTrainingResult:
    """Cross-validate the recipes with their comparators, then fit the selected one on all patients.

    Args:
        studies: Extractions of one cohort, among which the search also selects. The first supplies the patients,
            outcomes and covariates.
        options: The patients, the model and the resampling.
        metadata: Descriptive fields of the profile.
        progress: Called once per lesion read and once per fold.

    Raises:
        InputError: If the options do not fit the studies, or there are too few patients or events.
    """
    notes = SelectionLog()
    table, outcomes = read_patients(studies[0], options.outcome, options.where, notes)
    for sentence in outcomes.coding:
        logger.info(sentence)
    table = _intersect_studies(table.loc[outcomes.table.index], [*studies[1:], *options.also_reliable_in], notes)
    table, covariates = read_checked_covariates(
        table, options.covariates, options.categorical, options.missing, outcomes.headers, notes
    )
    cohort = build_survival_cohort(
        studies[0], table, outcomes, options.strata, notes, options.site, [*options.covariates, *options.categorical]
    )
    _check_cohort(cohort, covariates, options.cross_validation.folds)
    batch_column, batches = _read_batches(table, options.combat)
    datasets = _load_datasets(studies, table, covariates, batches, cohort.sites, options, progress)
    candidates = _build_candidates(datasets, options.recipes)
    require_named_features(candidates)

    comparison = compare_survival_models(candidates, cohort.target, options.cross_validation, progress)
    selected = comparison.selected_candidate
    results = summarise_cross_validation(comparison, cohort, metadata.cohort, outcomes.coding, notes)

    settings = selected.dataset.study.build_profile_settings(metadata.name)
    settings = settings.model_copy(update={"description": metadata.description or settings.description})
    if settings.modality is None and not (settings.imported or settings.sequences):
        results = replace(results, warnings=(*results.warnings, _NO_MODALITY_WARNING))
    whitelist, whitelist_source = build_whitelist(selected, metadata.whitelist_source, progress)
    signature = export_signature(comparison.model, cohort, results, metadata, batch_column).model_copy(
        update={"method": _describe_method(comparison), "whitelist_source": whitelist_source}
    )
    profile = add_model_card(Profile(settings, whitelist, signature))
    held_out_sites = tuple(evaluation for evaluation, _ in evaluate_held_out_sites(comparison, cohort))
    return SurvivalTrainingResult(profile, results, comparison, cohort, held_out_sites)


def _intersect_studies(table: pd.DataFrame, other_studies: Sequence[Study], notes: SelectionLog) -> pd.DataFrame:
    """Keep the rows of `table` whose lesion is in each of `other_studies`."""
    for study in other_studies:
        is_shared = table["lesion_id"].isin(study.lesions["lesion_id"])
        if is_shared.mean() < _MIN_SHARED_LESION_FRACTION:
            raise InputError(f"{study.directory} lacks most of the first study's lesions; extract both from one cohort")
        if len(absent_ids := table.index[~is_shared]):
            notes.add_note(f"Patients left out as {study.directory.name} lacks them: {len(absent_ids)}.", absent_ids)
        table = table[is_shared]
    return table


def _check_cohort(cohort: SurvivalCohort, covariates: Covariates, fold_count: int) -> None:
    event_count, min_event_count = cohort.target.training.event_count, max(MIN_TRAINING_EVENTS, fold_count)
    if len(cohort.table) < MIN_PATIENTS or event_count < min_event_count:
        raise InputError(
            f"training needs {MIN_PATIENTS} patients and {min_event_count} events or more, "
            f"got {len(cohort.table)} patients with {event_count} events"
        )
    for name, levels in covariates.categories.items():
        event_labels = set(parse_categories(get_cells(cohort.table, name))[cohort.target.training.event])
        if eventless_levels := set(levels) - event_labels:
            raise InputError(
                f"there are no events where {name} is {min(eventless_levels)!r}, so its hazard ratio cannot be "
                "estimated; merge it with another category, or exclude it with --where"
            )
    if cohort.strata_column and covariates.columns:
        varies = pd.DataFrame(covariates.values).groupby(cohort.strata).nunique().max() > 1
        if not varies.all():
            name, _ = covariates.columns[int(varies.idxmin())]
            raise InputError(f"covariate {name} is constant within each stratum of {cohort.strata_column}")


def _read_batches(table: pd.DataFrame, column: str | None) -> tuple[str | None, np.ndarray | None]:
    """Return the ComBat column as `table` spells it and the batch of each row, or None twice without a column."""
    if not column:
        return None, None
    column = str(get_cells(table, column).name)
    batches = read_group_labels(table, column)
    if len(set(batches)) < 2:
        raise InputError(f"ComBat needs two batches or more, but {column} is {batches[0]} for every patient")
    return column, batches


def _load_datasets(
    studies: Sequence[Study],
    table: pd.DataFrame,
    covariates: Covariates,
    batches: np.ndarray | None,
    sites: pd.Series | None,
    options: SurvivalTrainingOptions,
    progress: ProgressCallback,
) -> list[FeatureDataset]:
    """Load each study together with those of `options.also_reliable_in` that have its measurement settings."""

    def have_same_settings(study: Study, other: Study) -> bool:
        return not study.settings.find_differing_keys(other.settings)

    for other in options.also_reliable_in:
        if not any(have_same_settings(study, other) for study in studies):
            raise InputError(
                f"--also-reliable-in {other.directory}: its settings must match a training study's, except the sampler"
            )
    return [
        FeatureDataset.from_study(
            study,
            table,
            covariates,
            batches,
            also_reliable_in=[other for other in options.also_reliable_in if have_same_settings(study, other)],
            fixed_icc=options.fixed_icc,
            sites=None if sites is None else sites.to_numpy(),
            progress=progress,
        )
        for study in studies
    ]


def _build_candidates(datasets: Sequence[FeatureDataset], recipes: Sequence[Recipe]) -> list[RecipeCandidate]:
    """Pair each recipe with each data set of its region. A recipe without features takes only the first."""
    candidates = []
    for recipe in recipes:
        if not recipe.is_dense and not isinstance(SURVIVAL_LEARNERS[recipe.learner], Learner):
            raise InputError(f"recipe {recipe.name!r}: learner {recipe.learner!r} has no export_predictor method")
        matches = [dataset for dataset in datasets if recipe.region in (None, dataset.study.settings.region)]
        if not matches:
            raise InputError(f"recipe {recipe.name!r} needs a study with region={recipe.region}")
        matches = matches if recipe.features else matches[:1]
        for dataset in matches:
            label = recipe.name if len(matches) == 1 else f"{recipe.name} on {dataset.study.directory.resolve().name}"
            candidates.append(RecipeCandidate(label, dataset, recipe))
    labels = [candidate.label for candidate in candidates]
    if duplicates := [label for label in labels if labels.count(label) > 1]:
        raise InputError(
            f"two candidates are both named {duplicates[0]!r}: give the recipes and study directories distinct names"
        )
    return candidates


def _describe_method(comparison: SurvivalComparison) -> str:
    selected, config = comparison.selected_candidate, comparison.config
    recipe = selected.recipe
    method = f"Recipe {recipe.name}" + (f": {recipe.description}." if recipe.description else ".")
    if covariates := dict.fromkeys(name for name, _ in selected.dataset.covariates.columns):
        method += f" The clinical covariates are {', '.join(covariates)}."
    validation = f"{config.rounds} repetition{'s' * (config.rounds > 1)} of {config.folds}-fold cross-validation"
    if len(comparison.candidates) == 1:
        return f"{method} Every step was nested in {validation}."
    labels = ", ".join(candidate.label for candidate in comparison.candidates)
    return (
        f"{method} It was selected by the one-standard-error rule among: {labels}. "
        f"The selection was nested in {validation}."
    )
