"""The statements that survival models and classifiers share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from reliomics.modelling.config import CrossValidationConfig
from reliomics.modelling.verdict import SHUFFLED, BaselineComparison
from reliomics.predictors.term_model import TermModel
from reliomics.reports.manuscript.run import Statement
from reliomics.stats.bootstrap import RESAMPLE_COUNT
from reliomics.stats.estimate import Estimate
from reliomics.tables.ordering import format_category

REPORT = ("report.html",)
VALIDATION_VOLUME_MODEL = "a regression on log volume, or volume itself in either direction, whichever performed best"
_MISSING_COVARIATES = {
    "refuse": "No clinical covariate was missing.",
    "drop": "Patients with a missing clinical covariate were excluded.",
    "impute": "Missing clinical covariates were imputed from the training data.",
}


def describe_comparison(
    comparison: BaselineComparison, metric_name: str, *, interval_kind: str, volume_model: str, is_refitted: bool
) -> Iterator[Statement]:
    """Describe the intervals, the comparators and the permutation test, and state their results.

    Args:
        comparison: The model and its comparators.
        metric_name: "C-index" or "AUROC".
        interval_kind: How the resamples give an interval, such as "percentile".
        volume_model: The definition of the comparator "volume alone", as a noun phrase.
        is_refitted: Whether the predictions are cross-validated, so that the intervals are widened.
    """
    widening = ", widened for the variance of model fitting" * is_refitted
    text = (
        f"The 95% confidence intervals of the {metric_name} were {interval_kind} intervals based on {RESAMPLE_COUNT} "
        f"bootstrap resamples of patients{widening}."
    )
    yield Statement("uncertainty", "Statistical analysis", text)
    text = f"The model was compared with chance by permuting the outcome (permutations: {len(comparison.permuted)})."
    yield Statement("permutation", "Statistical analysis", text)
    text = f"The {metric_name} was {comparison.estimate}; the permutation p-value was {comparison.permutation_p:.3f}."
    yield Statement("performance", "Results", text, REPORT)
    if names := comparison.model_names[1:]:
        text = (
            f"The comparators were: {'; '.join(names)}. Each difference has a paired bootstrap interval, and was "
            "considered significant if that excluded 0, without correction for multiple comparisons."
        )
        text += f" Volume alone was {volume_model}." * comparison.has_volume
        yield Statement("comparison_method", "Statistical analysis", text)
    for name in names:
        text = (
            f"For {name}, the {metric_name} was {comparison.bootstrap.get_estimate(name)}, and the model's gain "
            f"{comparison.compute_gain(name):+.3f}."
        )
        is_non_radiomic = name.startswith(("volume", "clinical"))
        topic = "non_radiomic" if is_non_radiomic else "shuffled_control" if name == SHUFFLED else "other_comparator"
        yield Statement(topic, "Results", text, REPORT)
    if comparison.power_caveats:
        text = f"The minimum detectable gain over volume, at 80% power, was {comparison.detectable_gain:.3f}."
        yield Statement("power", "Results", text, REPORT)


def describe_cross_validation(config: CrossValidationConfig) -> Iterator[Statement]:
    """Describe the resampling of a development run."""
    text = (
        f"Internal validation was by {config.rounds} repetition{'s' * (config.rounds > 1)} of {config.folds}-fold "
        f"cross-validation (seed {config.seed}), split by patient and stratified by outcome. Scaling, imputation, "
        "feature selection and tuning were repeated within the training part of each fold. Discrimination was "
        "computed from pairs in the same fold, and averaged over the repetitions."
    )
    yield Statement("cross_validation", "Statistical analysis", text, ("predictions.csv",))


def describe_covariates(model: TermModel, missing: str) -> Iterator[Statement]:
    """Name the clinical covariates of `model`, and how missing ones were handled: a value of `--missing`."""
    names = dict.fromkeys(term.name for term in model.terms if term.kind == "covariate")
    if not names:
        yield Statement("no_covariates", "Model", "The model had no clinical covariates.")
        return
    descriptions = [
        f"{name} (categorical, reference {format_category(model.categories[name][0])})"
        if name in model.categories
        else f"{name} (numeric)"
        for name in names
    ]
    yield Statement("covariates", "Model", f"The clinical covariates were {', '.join(descriptions)}.")
    yield Statement("missing", "Model", _MISSING_COVARIATES[missing], ("table1.csv",))


def describe_sites(column: str | None, site_count: int) -> Iterator[Statement]:
    """State the groups within which patients were compared, if there are any."""
    if column and site_count > 1:
        text = f"Discrimination was computed within the {site_count} groups of the column {column}."
        yield Statement("sites", "Statistical analysis", text)


def describe_external_validation(
    profile_name: str, training_cohort: str, overlap_count: int, has_digests: bool
) -> Iterator[Statement]:
    """Describe a frozen model's validation. `has_digests` is whether overlap with training could be checked."""
    text = f"The model {profile_name} was applied with all parameters frozen, by the command reliomics validate."
    yield Statement("frozen_model", "Model", text, ("predictions.csv",))
    if overlap_count:
        text = f"The validation was not independent: {overlap_count} of the analysed lesions were of training patients."
        yield Statement("overlap", "Participants", text)
    elif has_digests:
        text = f"No analysed segmentation was identical to one of the training cohort ({training_cohort})."
        yield Statement("independent_test", "Participants", text)


def describe_recalibration(parameters: str) -> Statement:
    """State that `parameters`, a plural noun phrase, were estimated again in a validation cohort."""
    text = (
        f"After the evaluation, {parameters} were re-estimated in this cohort. The reported performance is that of "
        "the original model."
    )
    return Statement("recalibration", "Model", text)


def describe_model_file(file_name: str) -> Statement:
    """State that the profile's file `file_name` holds the whole model."""
    return Statement("model_files", "Software", "The model is stored as plain data.", (f"{file_name} of the profile",))


def describe_held_out_sites(estimates_by_site: Mapping[str, Estimate], metric_name: str) -> Iterator[Statement]:
    """State the results of leave-one-site-out validation, if there are any."""
    if estimates := "; ".join(f"{site}: {estimate}" for site, estimate in estimates_by_site.items()):
        text = f"In leave-one-site-out validation the {metric_name} was: {estimates}."
        yield Statement("site_results", "Results", text, REPORT)


def describe_subgroups(variables: Iterable[str], metric_name: str) -> Iterator[Statement]:
    """Name the distinct `variables` by which the report has subgroups, if there are any."""
    if names := ", ".join(dict.fromkeys(variables)):
        yield Statement("subgroups", "Results", f"The {metric_name} is reported in subgroups of {names}.", REPORT)


def describe_findings(verdict: str, notes: Sequence[str], warnings: Sequence[str]) -> Iterator[Statement]:
    """State the first sentence of the report's `verdict`, which has no figures, and its notes and warnings."""
    yield Statement("verdict", "Results", f"Conclusion: {verdict.partition('. ')[0]}.", REPORT)
    if notes:
        yield Statement("notes", "Participants", " ".join(notes))
    if warnings:
        yield Statement("limitations", "Results", f"Limitations: {' '.join(warnings)}", REPORT)
