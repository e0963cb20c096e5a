"""The manuscript content of `train`, and of `validate` for a survival signature."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from reliomics.cohort.study import Study
from reliomics.modelling.survival.cohort import SurvivalCohort
from reliomics.modelling.survival.diagnostics import select_horizons
from reliomics.modelling.survival.out_of_fold import predict_out_of_fold
from reliomics.modelling.survival.results import SIGNATURE, SurvivalResults
from reliomics.modelling.survival.training import SurvivalTrainingOptions, SurvivalTrainingResult
from reliomics.modelling.survival.validation import SurvivalValidation, ValidationOptions
from reliomics.predictors.endpoint import Endpoint
from reliomics.predictors.hazard_ratios import tabulate_hazard_ratios
from reliomics.profiles.profile import Profile
from reliomics.reports.manuscript import statistics
from reliomics.reports.manuscript.recipe import describe_recipe
from reliomics.reports.manuscript.run import ModelRun, Statement
from reliomics.reports.manuscript.statistics import REPORT

_TRAINING_VOLUME_MODEL = "volume itself, in the direction that gave the higher C-index"


def summarise_training(training: SurvivalTrainingResult, options: SurvivalTrainingOptions) -> ModelRun:
    """Collect the manuscript content of a result of `train_signature`, which was called with `options`."""
    values = {field.name: getattr(options, field.name) for field in fields(options)} | {
        "also_reliable_in": [study.settings.sampler for study in options.also_reliable_in],
        "fixed_icc": options.fixed_icc is not None,
    }
    statements = [
        *_describe_development(training, options),
        *statistics.describe_cross_validation(options.cross_validation),
    ]
    study = Study.open(training.selected_candidate.dataset.study.directory)
    return _build_run(
        study,
        training.profile,
        training.cohort,
        training.results,
        options.where,
        _tabulate_out_of_fold(training),
        statements,
        to_jsonable_python(values),
    )


def summarise_validation(validation: SurvivalValidation, study: Study, options: ValidationOptions) -> ModelRun:
    """Collect the manuscript content of a result of `validate_signature`, called with `study` and `options`."""
    signature, results = validation.scored.signature, validation.results
    statements = [
        *statistics.describe_external_validation(
            validation.profile.name,
            signature.reference.name,
            results.training_overlap_count,
            bool(signature.lesion_digests),
        ),
        *statistics.describe_covariates(signature, "impute" if options.impute else "refuse"),
    ]
    if signature.method:
        statements.append(Statement("development", "Model", f"Its development: {signature.method}"))
    if validation.shifts:
        shifted_terms = ", ".join(shift.term for shift in validation.shifts if shift.shifted) or "none"
        text = (
            "The distribution of each model term was compared with training; those that had shifted were: "
            f"{shifted_terms}."
        )
        statements.append(Statement("case_mix", "Results", text, REPORT))
    if validation.uses_group_curves and results.performance.calibration:
        text = (
            "The model has no baseline hazard for these patients, so calibration is that of the "
            "training cohort's risk groups."
        )
        statements.append(Statement("calibration_method", "Statistical analysis", text))
    if options.recalibrate:
        statements.append(statistics.describe_recalibration("the calibration slope and the baseline hazard"))
    return _build_run(
        study,
        validation.profile,
        validation.cohort,
        results,
        options.where,
        validation.predictions,
        statements,
        to_jsonable_python(options),
    )


def _build_run(
    study: Study,
    profile: Profile,
    cohort: SurvivalCohort,
    results: SurvivalResults,
    where: Sequence[str],
    predictions: pd.DataFrame,
    statements: Sequence[Statement],
    options: dict[str, Any],
) -> ModelRun:
    table, lesions = cohort.table, study.lesions
    outcomes = cohort.outcomes.table.loc[table.index]
    status = outcomes["event"].map({0: "censored", 1: "event"})
    if "competing_event" in outcomes:
        status = status.mask(outcomes["competing_event"] == 1, "competing event")
    first, median, third = (
        "not reached" if years is None else f"{years:.1f}" for years in results.performance.follow_up_years
    )
    follow_up = f"{median} ({first} to {third})"
    return ModelRun(
        is_development=results.kind == "cross-validation",
        study=study,
        profile=profile,
        where=where,
        table=table,
        outcomes=status.rename(f"Outcome ({results.endpoint.name})" if results.endpoint.name else "Outcome"),
        outcome_columns=cohort.outcomes.headers,
        groups=cohort.sites,
        selections={
            "No baseline scan with a known outcome": lesions["lesion_id"][
                lesions["patient_id"].isin(cohort.outcomes.table.index)
            ],
            "Missing covariate or measurement": lesions["lesion_id"][lesions["patient_id"].isin(table.index)],
            "Not the largest baseline lesion": table["lesion_id"],
        },
        predictions=predictions,
        statements=[*statements, *_describe_evaluation(results, cohort, follow_up)],
        options=options,
        follow_up=follow_up,
    )


def _tabulate_out_of_fold(training: SurvivalTrainingResult) -> pd.DataFrame:
    """Return a row per patient: the means over the rounds, then the fold and the score of each round."""
    cohort, comparison = training.cohort, training.comparison
    outcome = cohort.target.training
    scores, is_high_risk, survival = predict_out_of_fold(comparison.predictions[SIGNATURE], outcome)
    columns = {
        "risk_score": scores.mean(axis=0),
        "risk_group": np.where(is_high_risk.mean(axis=0) > 0.5, "high", "low"),
    }
    columns |= {
        f"survival_{years:.3g}y": values
        for years, values in zip(select_horizons(outcome), survival.mean(axis=0).T, strict=True)
    }
    if cohort.sites is not None:
        columns["compared_within"] = cohort.sites.to_numpy()
    for number, (folds, round_scores) in enumerate(zip(comparison.folds.fold_indices, scores, strict=True), 1):
        columns |= {f"fold_round_{number}": folds + 1, f"risk_score_round_{number}": round_scores}
    outcomes = cohort.outcomes.table.astype({"event": int})
    return cohort.table[["patient_id", "lesion_id", "volume_mm3"]].join(outcomes).assign(**columns)


def _describe_development(training: SurvivalTrainingResult, options: SurvivalTrainingOptions) -> Iterator[Statement]:
    signature, candidate = training.profile.signature, training.selected_candidate
    assert signature
    text = "The model was a Cox proportional hazards model, with Efron's method for ties."
    if signature.endpoint.competing_values:
        text = (
            "The model was a Fine-Gray subdistribution hazards model. It was fitted and evaluated as a Cox model after "
            "imputing a censoring time for each patient with a competing event (Ruan and Gray 2008)."
        )
    yield Statement("algorithm", "Model", text, ("settings.yaml",))
    yield from describe_recipe(candidate.recipe, candidate.dataset)
    if candidate.recipe.features:
        counts = "; ".join(f"{step}: {count}" for step, count in training.feature_counts.items())
        text = f"The numbers of features after each step were: {counts}."
        yield Statement("feature_selection", "Model", text, REPORT)
    yield from statistics.describe_covariates(signature, options.missing)
    if candidate.dataset.covariates.columns:
        text = "The log hazard ratio per SD of each covariate had a standard normal prior."
        yield Statement("tuning", "Model", text)
    if len(candidates := training.comparison.candidates) == 1:
        yield Statement("model_selection", "Model", "One modelling strategy was evaluated in this run.")
    else:
        text = (
            f"Nested cross-validation selected {candidate.label} by the one-standard-error rule among "
            f"{', '.join(item.label for item in candidates)}."
        )
        yield Statement("model_selection", "Model", text, REPORT)
    if signature.strata_column:
        yield Statement("confounders", "Model", f"The baseline hazard was stratified by {signature.strata_column}.")
    if signature.batch_column:
        yield Statement("confounders", "Model", f"Features were harmonised over {signature.batch_column} with ComBat.")
    text = "The output is a risk score (log hazard ratio), which was split into risk groups at its training median."
    yield Statement("output", "Model", text)
    text = (
        f"The final model, fitted on all patients, had {len(signature.terms)} terms and "
        f"{len(training.comparison.model.used_feature_names_)} radiomic features, for {training.results.events} events."
    )
    yield Statement("dimensionality", "Results", text)
    ratios = "; ".join(
        f"{row.label}: {f'{row.ratio:.2f}' if row.ratio else 'reference'}" for row in tabulate_hazard_ratios(signature)
    )
    text = f"Its hazard ratios (95% CI), per SD for image terms, were: {ratios}."
    text += " These intervals allow for selection and shrinkage." * bool(signature.residual_sd)
    yield Statement("interpretation", "Results", text, REPORT)
    yield statistics.describe_model_file("signature.json")
    estimates_by_site = {site.cohort: site.c_index for site in training.held_out_sites}
    yield from statistics.describe_held_out_sites(estimates_by_site, "C-index")


def _describe_outcome(endpoint: Endpoint, time_column: str, event_column: str) -> Statement:
    sentences = [f"The endpoint was {endpoint.name}."] if endpoint.name else []
    sentences.append(f"Follow-up time and event status were read from the columns {time_column} and {event_column}.")
    if endpoint.horizon_years:
        sentences.append(f"Follow-up was censored at year {endpoint.horizon_years:g}.")
    if endpoint.competing_values:
        sentences.append(f"A status of {' or '.join(endpoint.competing_values)} was a competing event.")
    return Statement("outcome", "Outcome", " ".join(sentences), REPORT)


def _describe_evaluation(results: SurvivalResults, cohort: SurvivalCohort, follow_up: str) -> Iterator[Statement]:
    performance, is_cross_validated = results.performance, results.kind == "cross-validation"
    yield _describe_outcome(results.endpoint, *cohort.outcomes.headers)
    text = (
        f"Of {results.n} patients, {results.events} had the event. Median follow-up by reverse Kaplan-Meier, in years "
        f"with its interquartile range, was {follow_up}."
    )
    yield Statement("event_counts", "Results", text, ("table1.csv",))
    text = "Discrimination was measured by Harrell's C-index"
    text += ", Uno's C-index and the time-dependent AUC" * bool(performance.discrimination)
    text += (
        ". Risk groups were compared by the log-rank test, and proportional hazards were tested "
        "on Schoenfeld residuals."
    )
    yield Statement("metrics", "Statistical analysis", text)
    yield from statistics.describe_comparison(
        results.comparison,
        "C-index",
        interval_kind="normal" if is_cross_validated else "percentile",
        volume_model=_TRAINING_VOLUME_MODEL if is_cross_validated else statistics.VALIDATION_VOLUME_MODEL,
        is_refitted=is_cross_validated,
    )
    yield from statistics.describe_sites(results.site_column, 0 if cohort.sites is None else cohort.sites.nunique())
    for entry in performance.discrimination:
        text = f"At year {entry.years:.3g}, the AUC was {entry.auc} and Uno's C-index {entry.c_index_uno}."
        yield Statement("time_dependent", "Results", text, REPORT)
    if performance.calibration:
        text = (
            "Calibration was assessed by smooth curves, observed-to-expected ratios and the Brier score, and "
            "clinical utility by decision curves."
        )
        yield Statement("calibration_method", "Statistical analysis", text)
        ratios = "; ".join(
            f"{entry.observed_to_expected:.2f} at year {entry.years:.3g}"
            for entry in performance.calibration
            if entry.observed_to_expected
        )
        yield Statement(
            "calibration", "Results", f"The observed-to-expected ratio was {ratios or 'undefined'}.", REPORT
        )
    if results.diagnostics.slope:
        yield Statement("calibration", "Results", f"The calibration slope was {results.diagnostics.slope:.2f}.", REPORT)
    yield from statistics.describe_subgroups([subgroup.variable for subgroup in performance.subgroups], "C-index")
    if results.by_site:
        estimates = "; ".join(f"{site.cohort}: {site.c_index}" for site in results.by_site)
        yield Statement("site_results", "Results", f"By {results.site_column}, the C-index was: {estimates}.", REPORT)
    yield from statistics.describe_findings(
        results.verdict, results.notes, [*results.calibration_caveats, *results.warnings]
    )
