"""External validation of a frozen signature."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.modelling.comparators import select_covariates
from reliomics.modelling.dataset import SelectionLog, require_model_inputs
from reliomics.modelling.overlap import find_training_overlap
from reliomics.modelling.subgroups import build_subgroups
from reliomics.modelling.survival.cohort import SurvivalCohort, build_survival_cohort, read_patients
from reliomics.modelling.survival.comparators import fit_comparators, select_volume_scores
from reliomics.modelling.survival.diagnostics import (
    compute_diagnostics,
    compute_proportional_hazards_p_by_term,
    estimate_calibration_slope,
    select_horizons,
)
from reliomics.modelling.survival.outcomes import OutcomeColumns
from reliomics.modelling.survival.performance import MIN_EVENTS, compute_survival_performance
from reliomics.modelling.survival.results import (
    COMPARATORS,
    SIGNATURE,
    SurvivalResults,
    build_evaluation,
    build_proportional_hazards_warnings,
)
from reliomics.modelling.survival.scoring import ScoredCohort, score_cohort
from reliomics.modelling.survival.shift import TermShift, build_shift_warnings, compute_term_shifts
from reliomics.modelling.verdict import SHUFFLED, VOLUME_ALONE
from reliomics.predictors.signature import Signature, SignatureEvaluation
from reliomics.profiles.profile import Profile
from reliomics.stats.bootstrap import PairedBootstrap, run_paired_bootstrap
from reliomics.stats.resampling import permute_within_groups
from reliomics.stats.survival import SurvivalOutcome

logger = logging.getLogger(__name__)

_PERMUTATION_COUNT = 1000


@dataclass(frozen=True)
class ValidationOptions:
    """The settings of a validation.

    Attributes:
        cohort: The name of the cohort in reports.
        outcome: How to read the time and the event.
        where: Conditions, such as "site=A", that a lesion must all satisfy.
        impute: Whether a missing covariate is imputed, instead of being an error.
        strata: A column within whose groups patients are compared, and recalibrated.
        site: The column of institutions, as in `read_sites`.
        seed: Seeds the bootstrap and the permutations.
        is_published: Whether the signature is a published one, whose reference cohort is the validation cohort itself.
        recalibrate: Whether recalibration will follow. If so, too few events are an error before any scoring.
    """

    cohort: str
    outcome: OutcomeColumns = field(default_factory=OutcomeColumns)
    where: Sequence[str] = ()
    impute: bool = False
    strata: str | None = None
    site: str | None = None
    seed: int = 0
    is_published: bool = False
    recalibrate: bool = False


@dataclass(frozen=True)
class SurvivalValidation:
    """The result of `validate_signature`.

    Attributes:
        profile: The profile that was validated.
        results: Its performance.
        predictions: The rows of predictions.csv: one per patient, with or without an outcome.
        shifts: The distribution shift of each term. Empty for a published signature.
        uses_group_curves: Whether survival was predicted from the reference cohort's risk groups, because a patient
            had no baseline hazard.
        cohort: The patients with an outcome.
        scored: The predictions for `cohort`.
        is_published: As in `ValidationOptions`.
    """

    profile: Profile
    results: SurvivalResults
    predictions: pd.DataFrame
    shifts: list[TermShift]
    uses_group_curves: bool
    cohort: SurvivalCohort
    scored: ScoredCohort
    is_published: bool = False

    def to_metrics(self) -> dict[str, Any]:
        """Return the content of metrics.json."""
        return self.results.to_metrics() | {
            "patients_in_training": self.results.training_overlap_count,
            "feature_shifts": [asdict(shift) | {"shifted": shift.shifted} for shift in self.shifts],
        }


def require_signature(profile: Profile) -> Signature:
    """Return the profile's signature, or raise `InputError` if it has none."""
    if profile.signature is None:
        raise InputError(f"profile {profile.name} has no signature to validate; create one with `reliomics train`")
    return profile.signature


def require_events_for_baseline(event_count: int) -> None:
    """Raise `InputError` if `event_count` is too small for estimating a baseline hazard."""
    if event_count < MIN_EVENTS:
        raise InputError(
            f"a baseline hazard needs {MIN_EVENTS} events, got {event_count}: add patients, or omit --recalibrate"
        )


def validate_signature(
    profile: Profile, study: Study, options: ValidationOptions, progress: ProgressCallback = ignore_progress
) -> SurvivalValidation:
    """Score a study with a frozen signature, and compare its C-index with those of volume and of chance.

    The scores do not depend on the outcomes. Patients far outside the training range are scored and flagged.

    Args:
        profile: A profile with a signature.
        study: The new patients, measured with the settings of `profile`.
        options: Which patients to use, and how to read their columns.
        progress: Called after each patient is scored.

    Raises:
        InputError: If `profile` has no signature, `study` was measured with other settings, or its outcomes,
            covariates or strata are invalid.
    """
    require_model_inputs(study, profile)
    notes, rng = SelectionLog(), np.random.default_rng(options.seed)
    outcome_columns = options.outcome.apply_endpoint(require_signature(profile).endpoint)
    patients, outcomes = read_patients(study, outcome_columns, options.where, notes)
    for sentence in outcomes.coding:
        logger.info(sentence)
    if options.recalibrate:
        require_events_for_baseline(int(outcomes.table["event"].sum()))

    all_scored = score_cohort(require_signature(profile), study, patients, options.impute, notes, progress)
    covariate_names = [term.name for term in all_scored.signature.terms if term.kind == "covariate"]
    has_outcome = patients.index.isin(outcomes.table.index)
    cohort = build_survival_cohort(
        study, patients[has_outcome], outcomes, options.strata, notes, options.site, covariate_names
    )
    scored = all_scored[has_outcome]
    signature, outcome, scores = scored.signature, cohort.target.evaluation, scored.scores
    in_training = find_training_overlap(signature.lesion_digests, study, patients.index)
    predictions = all_scored.predictions.join(outcomes.table.astype({"event": "Int64"})).assign(in_training=in_training)

    shifts = [] if options.is_published else compute_term_shifts(scored)
    proportional_hazards_p = _test_proportional_hazards(scored, outcome)
    warnings = _build_overlap_warnings(signature, in_training[has_outcome])
    warnings += build_shift_warnings(signature, shifts, patients)
    warnings += signature.describe_imputation(study.given.loc[patients["lesion_id"]])
    if outcome.event_count < MIN_EVENTS:
        warnings.append(f"With only {outcome.event_count} events, the estimates and their intervals are unreliable.")
    endpoint = cohort.endpoint.model_copy(update={"name": cohort.endpoint.name or signature.endpoint.name})
    if signature.endpoint.name and endpoint.label.casefold() != signature.endpoint.name.casefold():
        warnings.append(
            f"The endpoint here is {endpoint.name}, but the model was trained on {signature.endpoint.name}."
        )
    warnings += build_proportional_hazards_warnings(proportional_hazards_p)

    scores_by_model = _compute_comparator_scores(scored, cohort, notes)
    site_evaluations, pooled_c_index = [], None
    if cohort.sites is not None:
        predictions["compared_within"] = cohort.sites
        pooled_c_index = float(SurvivalOutcome.from_arrays(outcome.time_days, outcome.event).compute_c_index(scores))
        site_evaluations = _evaluate_sites(outcome, scores_by_model, cohort.sites, rng)
    c_index = _bootstrap_c_index(outcome, scores_by_model, rng)
    permutations = [permute_within_groups(outcome.strata, rng) for _ in range(_PERMUTATION_COUNT)]
    predicted_survival, uses_group_curves = _predict_survival(scored, select_horizons(outcome))
    if options.is_published:  # Its group curves are those of these patients, so they predict nothing.
        predicted_survival = np.full_like(predicted_survival, np.nan)

    results = SurvivalResults(
        cohort=options.cohort,
        kind="external",
        n=len(outcome),
        events=outcome.event_count,
        coding=outcomes.coding,
        notes=tuple(notes.lines),
        warnings=tuple(warnings),
        c_index=c_index,
        site_column=None if cohort.sites is None else str(cohort.sites.name),
        pooled_c_index=pooled_c_index,
        by_site=tuple(site_evaluations),
        outline_c_indices=outcome.compute_c_index(scored.draw_scores.T),
        permuted_c_indices=outcome.compute_c_index(scores[permutations]),
        diagnostics=compute_diagnostics(outcome, scores, scores > signature.threshold),
        performance=compute_survival_performance(
            outcome,
            scores[None],
            predicted_survival[None],
            np.where(uses_group_curves, "", scored.strata),
            rng,
            subgroups=build_subgroups(cohort.table, covariate_names),
            follow_up=cohort.follow_up,
        ),
        proportional_hazards_p=proportional_hazards_p,
        endpoint=endpoint,
        is_high_risk=scores[None] > signature.threshold,
        term_kinds=frozenset(term.kind for term in signature.terms),
        training_overlap_count=int(in_training[has_outcome].sum()),
    )
    return SurvivalValidation(
        profile, results, predictions, shifts, uses_group_curves, cohort, scored, options.is_published
    )


def _compute_comparator_scores(
    scored: ScoredCohort, cohort: SurvivalCohort, notes: SelectionLog
) -> dict[str, np.ndarray]:
    """Score the signature and its comparators. A comparator that the profile lacks is fitted on `cohort` itself."""
    signature, outcome = scored.signature, cohort.target.evaluation
    covariates, volumes_mm3 = select_covariates(signature.terms, scored.z), cohort.table["volume_mm3"].to_numpy(float)
    scores = {SIGNATURE: scored.scores}
    if not np.isnan(scored.shuffled_scores).all():  # An imported study has no shuffled images.
        scores[SHUFFLED] = scored.shuffled_scores
    if all(term.kind == "volume" for term in signature.terms):
        return scores | {VOLUME_ALONE: scored.scores}

    names = {key: name for name, key in COMPARATORS.items()}
    local_comparators = fit_comparators(covariates, volumes_mm3, outcome)
    for key, comparator in local_comparators.items():
        scores[names[key]] = signature.comparators.get(key, comparator).predict_scores(covariates, volumes_mm3)
    if missing_names := [names[key] for key in local_comparators if key not in signature.comparators]:
        notes.add_note(
            f"The profile stores no model of {' or of '.join(missing_names)}, so each is fitted on these patients. "
            "That favours it, and the signature's gain over it is conservative."
        )
    if VOLUME_ALONE in scores:
        scores[VOLUME_ALONE] = select_volume_scores(scores[VOLUME_ALONE], volumes_mm3, outcome)
    return scores


def _evaluate_sites(
    outcome: SurvivalOutcome, scores_by_model: Mapping[str, np.ndarray], sites: pd.Series, rng: np.random.Generator
) -> list[SignatureEvaluation]:
    """Evaluate the signature separately in each site that has at least `MIN_EVENTS` events."""
    evaluations = []
    for site in sorted(set(sites)):
        in_site = (sites == site).to_numpy()
        site_outcome = outcome[in_site]
        if site_outcome.event_count >= MIN_EVENTS:
            site_scores = {model: scores[in_site] for model, scores in scores_by_model.items()}
            c_index = _bootstrap_c_index(site_outcome, site_scores, rng)
            evaluations.append(build_evaluation(c_index, site, "external", len(site_outcome), site_outcome.event_count))
    return evaluations


def _bootstrap_c_index(
    outcome: SurvivalOutcome, scores_by_model: Mapping[str, np.ndarray], rng: np.random.Generator
) -> PairedBootstrap:
    compute_c_indices = partial(outcome.compute_c_index, np.array(list(scores_by_model.values())))
    return run_paired_bootstrap(list(scores_by_model), compute_c_indices, len(outcome), rng)


def _predict_survival(scored: ScoredCohort, horizons_years: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the predicted survival (patients, horizons), and whether it comes from the reference risk groups."""
    signature = scored.signature
    curves = [curve for curve in scored.curves if curve is not None]
    if uses_group_curves := len(curves) < len(scored.curves):
        groups = signature.reference.groups
        curves = [groups["high" if score > signature.threshold else "low"].curve for score in scored.scores]
    survival = [
        [estimate.value if (estimate := curve.get_estimate(years)) else np.nan for years in horizons_years]
        for curve in curves
    ]
    return np.array(survival), uses_group_curves


def _test_proportional_hazards(scored: ScoredCohort, outcome: SurvivalOutcome) -> dict[str, float]:
    slope = estimate_calibration_slope(outcome, scored.scores)
    return compute_proportional_hazards_p_by_term(
        outcome, scored.signature.terms, scored.z, scored.scores, slope.value if slope else 0
    )


def _build_overlap_warnings(signature: Signature, in_training: np.ndarray) -> list[str]:
    if not signature.lesion_digests:
        return ["The profile does not record its training lesions, so make sure that these patients are all new to it."]
    if not in_training.any():
        return []
    return [
        f"{in_training.sum()} of the {len(in_training)} patients were in the training set. "
        "The results are optimistically biased. predictions.csv marks these patients."
    ]
