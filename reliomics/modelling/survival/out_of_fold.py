"""The results of `reliomics train`, computed from its out-of-fold predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from reliomics.modelling.dataset import SelectionLog
from reliomics.modelling.subgroups import build_subgroups
from reliomics.modelling.survival import diagnostics
from reliomics.modelling.survival.cohort import SurvivalCohort
from reliomics.modelling.survival.comparison import SurvivalComparison, SurvivalPredictions
from reliomics.modelling.survival.curves import estimate_baseline_hazard
from reliomics.modelling.survival.folds import SurvivalFolds, SurvivalTarget
from reliomics.modelling.survival.named_features import explain_omitted_features
from reliomics.modelling.survival.performance import MIN_EVENTS, compute_survival_performance
from reliomics.modelling.survival.recipe import EVENTS_PER_TERM
from reliomics.modelling.survival.results import (
    SIGNATURE,
    SurvivalResults,
    build_evaluation,
    build_proportional_hazards_warnings,
)
from reliomics.modelling.survival.round_pooling import pool_diagnostics
from reliomics.modelling.verdict import VOLUME_ALONE
from reliomics.predictors.signature import SignatureEvaluation
from reliomics.stats.cross_validated import REFIT_INFLATION
from reliomics.stats.survival import SurvivalOutcome

_MAX_LOG_HAZARD_RATIO = 50
"""Scores are clipped to it so that `exp` does not overflow."""


def summarise_cross_validation(
    comparison: SurvivalComparison,
    cohort: SurvivalCohort,
    cohort_name: str,
    coding: tuple[str, ...],
    notes: SelectionLog,
) -> SurvivalResults:
    """Compute the metrics, diagnostics and warnings of a training run.

    The final model is used only to test proportional hazards. Every performance metric is out of fold.

    Args:
        comparison: The cross-validated models.
        cohort: Their patients.
        cohort_name: The name that the report gives the cohort.
        coding: Sentences on how the outcome columns were interpreted.
        notes: Notes on which patients were included.
    """
    outcome, model, sites = cohort.target.training, comparison.model, cohort.sites
    scores, is_high_risk, predicted_survival = predict_out_of_fold(comparison.predictions[SIGNATURE], outcome)
    z = model.training_z_
    hazards_p = diagnostics.compute_proportional_hazards_p_by_term(outcome, model.terms_, z, model.learner_.predict(z))

    warnings = explain_omitted_features(model) + build_proportional_hazards_warnings(hazards_p)
    if outcome.event_count < EVENTS_PER_TERM * len(model.terms_):
        warnings.append(
            f"There are {outcome.event_count / len(model.terms_):.1f} events for each term of the model, and a stable "
            f"fit needs about {EVENTS_PER_TERM}."
        )
    if sites is not None and not cohort.strata_column:
        warnings.append(
            f"Some {sites.name} is missing, or has too few patients or events for its own baseline hazard. "
            "All share one, so a feature may be selected as a proxy for it, and predictions are pooled over the groups."
        )
    return SurvivalResults(
        cohort=cohort_name,
        kind="cross-validation",
        n=len(outcome),
        events=outcome.event_count,
        coding=coding,
        notes=tuple(notes.lines),
        warnings=tuple(warnings),
        c_index=comparison.c_index,
        site_column=None if sites is None else str(sites.name),
        pooled_c_index=None if sites is None else _compute_pooled_c_index(comparison),
        by_site=() if sites is None else _evaluate_sites(comparison, sites),
        outline_c_indices=comparison.outline_c_indices,
        permuted_c_indices=comparison.permuted_c_indices,
        diagnostics=pool_diagnostics(cohort.target.evaluation, scores, is_high_risk),
        performance=compute_survival_performance(
            cohort.target.evaluation,
            scores,
            predicted_survival,
            cohort.strata,
            np.random.default_rng(comparison.config.seed),
            interval_scale=REFIT_INFLATION,
            follow_up=cohort.follow_up,
            fold_indices=comparison.folds.fold_indices,
            subgroups=build_subgroups(cohort.table, [name for name, _ in model.dataset_.covariates.columns]),
        ),
        proportional_hazards_p=hazards_p,
        endpoint=cohort.endpoint,
        is_high_risk=is_high_risk,
        term_kinds=frozenset(term.kind for term in model.terms_),
    )


def _compute_pooled_c_index(comparison: SurvivalComparison) -> float:
    """Return the signature's C-index over pairs from any site."""
    outcome = comparison.folds.target.training
    pooled_target = SurvivalTarget(outcome, SurvivalOutcome.from_arrays(outcome.time_days, outcome.event))
    pooled_folds = replace(comparison.folds, target=pooled_target)
    return float(pooled_folds.compute_c_index(comparison.predictions[SIGNATURE].scores))


def _evaluate_sites(comparison: SurvivalComparison, sites: pd.Series) -> tuple[SignatureEvaluation, ...]:
    """Evaluate the signature in each site that has at least `MIN_EVENTS` events."""
    folds, rng, evaluations = comparison.folds, np.random.default_rng(comparison.config.seed), []
    for site in sorted(set(sites)):
        rows = np.flatnonzero(sites == site)
        if (event_count := folds.target.evaluation[rows].event_count) >= MIN_EVENTS:
            names = [name for name in (SIGNATURE, VOLUME_ALONE) if name in comparison.predictions]
            scores = {name: comparison.predictions[name].scores[:, rows] for name in names}
            site_folds = SurvivalFolds(rows, folds.fold_indices[:, rows], folds.target)
            c_index = site_folds.estimate_c_index(scores, rng, comparison.final_scores)
            evaluations.append(build_evaluation(c_index, site, "cross-validation", len(rows), event_count))
    return tuple(evaluations)


def predict_out_of_fold(
    predictions: SurvivalPredictions, outcome: SurvivalOutcome
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Apply the median threshold and the baseline hazard of each fold's training rows to its test rows.

    Returns:
        The scores and whether they are above the threshold, both of shape (rounds, patients), and the predicted
        survival, shape (rounds, patients, horizons).
    """
    years, scores = diagnostics.select_horizons(outcome), predictions.scores
    is_high_risk, survival = np.zeros(scores.shape, bool), np.empty((*scores.shape, len(years)))
    for (round_index, training_rows, test_rows, _), model in zip(predictions.folds, predictions.models, strict=True):
        z = model.training_z_
        training_scores = model.learner_.predict(z)
        is_high_risk[round_index, test_rows] = scores[round_index, test_rows] > np.median(training_scores)
        for stratum in np.unique(outcome.strata[test_rows]):
            mask, rows = outcome.strata[training_rows] == stratum, test_rows[outcome.strata[test_rows] == stratum]
            baseline = estimate_baseline_hazard(z[mask], training_scores[mask], outcome[training_rows[mask]], years)
            hazard_ratios = np.exp(np.minimum(scores[round_index, rows], _MAX_LOG_HAZARD_RATIO))
            survival[round_index, rows] = np.exp(-np.outer(hazard_ratios, baseline.cumulative_hazard))
    return scores, is_high_risk, survival
