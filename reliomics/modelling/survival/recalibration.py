"""Profiles derived from a validation: with its evaluation recorded, or recalibrated to its cohort."""

from dataclasses import replace

import numpy as np

from reliomics.core.errors import InputError
from reliomics.core.text import format_truncated_list
from reliomics.modelling.evaluations import add_evaluation
from reliomics.modelling.survival.diagnostics import estimate_calibration_slope
from reliomics.modelling.survival.export import estimate_baselines
from reliomics.modelling.survival.results import SurvivalResults
from reliomics.modelling.survival.validation import SurvivalValidation, require_events_for_baseline, require_signature
from reliomics.predictors.signature import Signature
from reliomics.profiles.profile import Profile
from reliomics.stats.estimate import Z95
from reliomics.stats.survival import SurvivalOutcome


def record_evaluation(validation: SurvivalValidation) -> Profile:
    """Return the validated profile with this evaluation added, replacing any earlier one for the same cohort.

    Raises:
        InputError: If a validation patient was in the training set.
    """
    if validation.results.training_overlap_count:
        patient_ids = validation.predictions.query("in_training")["patient_id"]
        raise InputError(
            f"--record needs an independent cohort, but {format_truncated_list(patient_ids)} were in the training "
            "set: exclude them, or omit --record"
        )
    signature = _add_evaluation(require_signature(validation.profile), validation.results)
    return replace(validation.profile, signature=signature)


def recalibrate_profile(validation: SurvivalValidation, name: str) -> Profile:
    """Return the validated profile with baseline hazards estimated on the validation cohort.

    Scores, percentiles and risk groups are unchanged. Predicted survival uses the cohort's calibration slope, and its
    band includes that slope's error. The evaluation is recorded too, unless the cohort overlaps the training set.

    Args:
        validation: The result of `validate_signature`.
        name: The name of the new profile.

    Raises:
        InputError: If the cohort has too few events for a baseline hazard, or no finite calibration slope.
    """
    cohort, scored, results = validation.cohort, validation.scored, validation.results
    outcome = cohort.target.training
    require_events_for_baseline(outcome.event_count)
    slope, slope_variance = estimate_recalibration_slope(outcome, scored.scores)
    is_high_risk = scored.scores > scored.signature.threshold
    baselines = {
        stratum: baseline.model_copy(update={"slope": slope, "slope_variance": slope_variance})
        for stratum, baseline in estimate_baselines(scored.z, slope * scored.scores, is_high_risk, cohort).items()
    }

    signature = scored.signature
    if not results.training_overlap_count:
        signature = _add_evaluation(signature, results)
    signature = signature.model_copy(
        update={
            "baselines": baselines,
            "baseline_cohort": results.cohort,
            "endpoint": results.endpoint,
            "strata_column": cohort.strata_column,
            "lesion_digests": tuple(sorted(cohort.lesion_digests.union(signature.lesion_digests))),
        }
    )
    settings = validation.profile.settings.model_copy(update={"name": name})
    return replace(validation.profile, settings=settings, signature=signature)


def estimate_recalibration_slope(outcome: SurvivalOutcome, scores: np.ndarray) -> tuple[float, float]:
    """Estimate the `slope` and `slope_variance` of a recalibrated `BaselineHazard` from `scores` (patients,).

    Raises:
        InputError: If the calibration slope is not finite.
    """
    if (estimate := estimate_calibration_slope(outcome, scores)) is None:
        raise InputError(
            "the calibration slope is undefined, because the scores are constant or order the events perfectly: "
            "add patients, or omit --recalibrate"
        )
    slope = max(estimate.value, 0.0)  # A negative slope would predict longer survival for the high-risk group.
    return slope, ((slope - estimate.low) / Z95) ** 2  # The band still spans the interval of a negative estimate.


def _add_evaluation(signature: Signature, results: SurvivalResults) -> Signature:
    evaluations = add_evaluation(signature.evaluations, results.evaluation)
    verdict = signature.verdict or results.verdict  # A published signature has none of its own.
    return signature.model_copy(update={"evaluations": evaluations, "verdict": verdict})
