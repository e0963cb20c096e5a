"""Export of the final model and its reliability table to the contents of a profile."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from reliomics.core.progress import ProgressCallback
from reliomics.modelling.cohort_ranges import compute_cohort_ranges
from reliomics.modelling.comparators import select_covariates
from reliomics.modelling.design import compute_outline_icc
from reliomics.modelling.selection import DEFAULT_MIN_ICC
from reliomics.modelling.survival.cohort import SurvivalCohort
from reliomics.modelling.survival.comparators import fit_comparators
from reliomics.modelling.survival.curves import build_monthly_grid, estimate_baseline_hazard, summarise_risk_group
from reliomics.modelling.survival.estimator import RecipeEstimator
from reliomics.modelling.survival.results import SurvivalResults
from reliomics.modelling.survival.score_error import estimate_score_error
from reliomics.modelling.survival.search import RecipeCandidate
from reliomics.predictors.ranking import RankingDraws
from reliomics.predictors.signature import BaselineHazard, ReferenceCohort, Signature
from reliomics.reliability.table import PROFILE_ICC_COLUMNS, PROFILE_RESAMPLE_COUNT, compute_reliability_table


@dataclass(frozen=True)
class ProfileMetadata:
    """Descriptive fields of a profile and of its training cohort."""

    name: str
    cohort: str
    description: str = ""
    cohort_description: str = ""
    whitelist_source: str = "a table from elsewhere"
    """The origin of an external ICC table, for the model card."""
    licence: str = ""
    ranking_only: bool = False
    """Whether to omit the baseline hazard, which does not transfer to other sites."""


def export_signature(
    model: RecipeEstimator,
    cohort: SurvivalCohort,
    results: SurvivalResults,
    metadata: ProfileMetadata,
    batch_column: str | None,
) -> Signature:
    """Have the learner export itself, with the cohort's reference distribution and baseline hazards.

    Args:
        model: Fitted on all patients of `cohort`. Its learner must implement `Learner.export_predictor`.
        cohort: The training patients.
        results: The cross-validation of `model`.
        metadata: Descriptive fields.
        batch_column: The column that ComBat harmonised over, if any.
    """
    outcome, table = cohort.target.training, cohort.table
    z = model.training_z_
    scores = model.learner_.predict(z)
    reference = ReferenceCohort(
        name=metadata.cohort,
        description=metadata.cohort_description,
        n=len(table),
        events=outcome.event_count,
        risk_quantiles=tuple(np.percentile(scores, np.arange(101)).round(6)),
        risk_sd=scores.std(ddof=1),
        groups=results.diagnostics.groups,  # Out of fold, so not optimistically biased.
        **compute_cohort_ranges(table),
    )
    # Out of fold, so not optimistically biased. Pooled over the strata, the groups are those of `reference`.
    baselines = estimate_baselines(z, scores, results.is_high_risk[0], cohort)
    if "" in baselines:
        baselines[""] = baselines[""].model_copy(update={"groups": {}})
    signature: Signature = model.learner_.export_predictor(
        model.terms_,
        z,
        outcome,
        threshold=float(np.median(scores)),
        reference=reference,
        baselines={} if metadata.ranking_only else baselines,
        baseline_cohort="" if metadata.ranking_only else metadata.cohort,
        feature_score=model.feature_score_,
        imputer=model.imputer_,
        endpoint=cohort.endpoint,
        strata_column=cohort.strata_column,
        batch_column=batch_column,
        categories=model.dataset_.covariates.categories,
        evaluations=(results.evaluation,),
        comparators=fit_comparators(select_covariates(model.terms_, z), model.dataset_.volumes_mm3, outcome),
        proportional_hazards_p=hazards_p if np.isfinite(hazards_p := results.score_proportional_hazards_p) else None,
        verdict=results.verdict,
        licence=metadata.licence,
        lesion_digests=tuple(sorted(cohort.lesion_digests)),
    )
    if error := estimate_score_error(model, outcome):
        covariance = tuple(map(tuple, error.covariance.tolist()))
        signature = signature.model_copy(update={"covariance": covariance, "residual_sd": error.residual_sd})
    if len(signature.terms) == 1 and not signature.residual_sd:
        return signature
    ranking_draws = RankingDraws.from_model(
        signature.coefficients, np.array(signature.covariance), z, signature.residual_sd
    )
    return signature.model_copy(update={"ranking_draws": ranking_draws})


def estimate_baselines(
    z: np.ndarray, scores: np.ndarray, is_high_risk: np.ndarray, cohort: SurvivalCohort
) -> dict[str, BaselineHazard]:
    """Estimate the baseline hazard of each stratum, and under "" the pooled one if the cohort has it.

    Args:
        z: Standardised terms, shape (patients, terms).
        scores: Log hazard ratios, shape (patients,).
        is_high_risk: Each patient's risk group, shape (patients,), for the observed curves of each stratum.
        cohort: The outcomes and strata.
    """
    masks = {str(label): cohort.strata == label for label in np.unique(cohort.strata)}
    if cohort.has_pooled_baseline:
        masks[""] = np.ones(len(z), bool)
    outcome = cohort.target.training
    baselines = {}
    for label, mask in masks.items():
        group_masks = {"low": mask & ~is_high_risk, "high": mask & is_high_risk}
        groups = {name: summarise_risk_group(outcome[group_mask]) for name, group_mask in group_masks.items()}
        years = build_monthly_grid(outcome[mask], cohort.endpoint.horizon_years)
        baseline = estimate_baseline_hazard(z[mask], scores[mask], outcome[mask], years)
        baselines[label] = baseline.model_copy(update={"groups": groups})
    return baselines


def build_whitelist(
    candidate: RecipeCandidate, fixed_icc_source: str, progress: ProgressCallback
) -> tuple[pd.DataFrame, str]:
    """Return the profile's reliability table, from the training patients, and a sentence that describes it."""
    dataset, study, min_icc = candidate.dataset, candidate.dataset.study, candidate.recipe.cascade.min_icc
    min_icc = DEFAULT_MIN_ICC if min_icc is None else min_icc
    sites = dataset.shift_moments.sites
    table = compute_reliability_table(
        study, min_icc, resample_count=PROFILE_RESAMPLE_COUNT, sites=sites, progress=progress
    )
    is_paper_form = candidate.recipe.cascade.icc_form == "paper"
    screening_icc = table["icc_uncorrected" if is_paper_form else "icc"]
    table = table[[*PROFILE_ICC_COLUMNS, *["icc_uncorrected"] * is_paper_form]]
    sampling = f"{study.lesions['draws'].max()} outlines from the {study.settings.sampler} sampler"
    if study.settings.imported:
        sampling = f"the imported {study.settings.sampler}"
    source = f"They have an ICC of {min_icc:g} or more over {sampling} in the training patients"
    if not dataset.has_replicates:
        source = "The training patients had one outline each, so no feature has an ICC"
    if dataset.fixed_icc is not None:
        screening_icc = dataset.fixed_icc.reindex(table.index)
        table = table.drop(columns=["icc_low", "icc_high"]).rename(columns={"icc": "icc_in_study"})
        table.insert(0, "icc", screening_icc)
        source = f"They have an ICC of {min_icc:g} or more in {fixed_icc_source}. The other columns are from {sampling}"
    elif len(dataset.outline_moments) > 1:
        icc = compute_outline_icc(dataset, np.arange(len(dataset)), np.arange(len(dataset.feature_names)))
        table["icc_lowest_sampler"] = screening_icc = pd.Series(icc, dataset.feature_names).reindex(table.index)
        source += ", and under each further sampler too"
    elif is_paper_form:
        source += ", uncorrected as in the paper"
    table.insert(1, "reliable", screening_icc >= min_icc)
    return table.round(6), f"{source}."
