"""Input checks of a validation that need only the cohort table, and so run before any image is measured."""

from reliomics.cohort.manifest import Cohort
from reliomics.modelling.columns import read_group_labels
from reliomics.modelling.conditions import match_conditions
from reliomics.modelling.covariates import read_model_covariates
from reliomics.modelling.dataset import SelectionLog, fill_patient_columns, select_baseline_lesions, tabulate_cohort
from reliomics.modelling.survival.outcomes import read_outcomes
from reliomics.modelling.survival.validation import ValidationOptions, require_events_for_baseline, require_signature
from reliomics.profiles.profile import Profile


def check_validation_cohort(cohort: Cohort, profile: Profile, options: ValidationOptions) -> Cohort:
    """Check the outcomes, covariates and strata of a cohort for validating `profile`.

    Returns:
        The cohort, restricted to the lesions of baseline scans that satisfy `options.where`.

    Raises:
        InputError: If `validate_signature` would reject one of those columns, or there are too few events for
            `options.recalibrate`.
    """
    rows = tabulate_cohort(cohort)
    is_selected = match_conditions(rows, options.where)
    rows = select_baseline_lesions(rows[is_selected], (), SelectionLog())
    outcomes = read_outcomes(rows, options.outcome.apply_endpoint(require_signature(profile).endpoint)).table
    if options.recalibrate:
        require_events_for_baseline(int(outcomes["event"].sum()))
    filled_rows = fill_patient_columns(rows)
    patients = filled_rows[~filled_rows.index.duplicated()]
    read_model_covariates(require_signature(profile), patients, options.impute)
    if options.strata:
        read_group_labels(patients.loc[outcomes.index], options.strata)
    return cohort.select_lesions(set(rows["lesion_id"]))
