"""The manuscript content of `classify`, and of `validate` for a classifier."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from reliomics.cohort.study import Study
from reliomics.modelling.classification.cohort import LabelledCohort
from reliomics.modelling.classification.export import describe_pipeline_steps
from reliomics.modelling.classification.performance import MODEL
from reliomics.modelling.classification.results import ClassificationResult
from reliomics.modelling.classification.validation import ClassifierValidation, ClassifierValidationOptions
from reliomics.modelling.columns import get_cells, parse_known_labels
from reliomics.profiles.profile import Profile
from reliomics.reports.manuscript import statistics
from reliomics.reports.manuscript.run import ModelRun, Statement
from reliomics.reports.manuscript.statistics import REPORT

_TRAINING_VOLUME_MODEL = (
    "a logistic regression on log volume, as a line or a natural spline by the BIC, fitted once on all training lesions"
)


def summarise_classification(result: ClassificationResult, study: Study, profile: Profile) -> ModelRun:
    """Collect the manuscript content of a result of `classify_study` on `study`, from which `profile` was built."""
    cohort, config = result.cohort, result.config
    groups = _get_sites(cohort)
    if result.held_out:
        groups = pd.Series(np.where(cohort.is_held_out, "test", "training"), cohort.table.index, name="set")
    return ModelRun(
        is_development=True,
        study=study,
        profile=profile,
        where=config.where,
        table=cohort.table,
        outcomes=_get_class_labels(cohort),
        outcome_columns=[cohort.target_column],
        groups=groups,
        selections=_list_selections(study, cohort),
        predictions=result.tabulate_predictions(),
        statements=[*_describe_development(result, profile), *_describe_evaluation(result)],
        options=config.model_dump(mode="json") | {"labelling": cohort.labelling.model_dump(mode="json")},
    )


def summarise_classifier_validation(
    validation: ClassifierValidation, study: Study, options: ClassifierValidationOptions, *, is_recalibrated: bool
) -> ModelRun:
    """Collect the manuscript content of a result of `validate_classifier`, called with `study` and `options`."""
    classifier, cohort = validation.classifier, validation.performance.folds.cohort
    statements = [
        *statistics.describe_external_validation(
            validation.profile.name,
            classifier.reference.name,
            validation.overlap_count,
            bool(classifier.lesion_digests),
        ),
        Statement("development", "Model", f"Its development: {classifier.method}"),
        *statistics.describe_covariates(classifier, "impute" if options.impute else "refuse"),
        *_describe_evaluation(validation),
    ]
    if is_recalibrated:
        statements.append(statistics.describe_recalibration("the calibration and the threshold"))
    return ModelRun(
        is_development=False,
        study=study,
        profile=validation.profile,
        where=options.where,
        table=cohort.table,
        outcomes=_get_class_labels(cohort),
        outcome_columns=[cohort.target_column],
        groups=_get_sites(cohort),
        selections=_list_selections(study, cohort),
        predictions=validation.predictions,
        statements=statements,
        options=to_jsonable_python(options),
    )


def _get_class_labels(cohort: LabelledCohort) -> pd.Series:
    return pd.Series(np.array(cohort.class_names)[cohort.codes], cohort.table.index, name=cohort.target_column)


def _get_sites(cohort: LabelledCohort) -> pd.Series | None:
    return pd.Series(cohort.site_names, cohort.table.index, name=cohort.site_column) if cohort.site_column else None


def _list_selections(study: Study, cohort: LabelledCohort) -> dict[str, Collection[str]]:
    lesion_ids = study.lesions["lesion_id"]
    has_label = parse_known_labels(get_cells(study.lesions, cohort.target_column)) != ""
    return {
        "No label": lesion_ids[has_label | lesion_ids.isin(cohort.table["lesion_id"])],
        "Unusable class, missing covariate, or overlap with the test set": cohort.table["lesion_id"],
    }


def _describe_development(result: ClassificationResult, profile: Profile) -> Iterator[Statement]:
    classifier, config = profile.classifier, result.config
    assert classifier
    for step, text in describe_pipeline_steps(result).items():
        yield Statement(step, "Model", text, ("settings.yaml",) * (step == "algorithm"))
    text = "One primary modelling strategy was evaluated in this run."
    if result.comparison:
        text = (
            f"As a secondary analysis, {len(result.comparison.predictions)} pipelines were compared by nested "
            "cross-validation."
        )
    yield Statement("model_selection", "Model", text)
    yield from statistics.describe_covariates(classifier, config.missing)
    yield from statistics.describe_cross_validation(config)
    if classifier.strata_column:
        yield Statement("confounders", "Model", f"Features were centred within each {classifier.strata_column}.")
    if result.held_out:
        text = (
            f"A test set of {result.held_out.patient_count} patients was held out, and was evaluated once with the "
            f"model fitted on the other {result.cross_validation.patient_count}. The results below are of the test set."
        )
        yield Statement("held_out_test", "Statistical analysis", text, ("predictions.csv",))
    text = (
        f"The final model used {len(classifier.importances)} of {len(result.dataset.feature_names)} candidate "
        f"features, for {classifier.reference.n} patients."
    )
    yield Statement("dimensionality", "Results", text)
    if counts := result.cross_validation.predictions[MODEL].selection_counts.most_common(3):
        names = ", ".join(result.dataset.feature_names[column] for column, _ in counts)
        for topic in ("feature_selection", "interpretation"):
            yield Statement(topic, "Results", f"The features that ranked highest in most folds were {names}.", REPORT)
    yield statistics.describe_model_file("classifier.json")
    yield from statistics.describe_held_out_sites({site.cohort: site.auroc for site in result.held_out_sites}, "AUROC")


def _describe_evaluation(result: ClassificationResult | ClassifierValidation) -> Iterator[Statement]:
    performance = result.performance
    cohort = performance.folds.cohort
    yield Statement(
        "outcome",
        "Outcome",
        f"The outcome was the column {cohort.target_column}, with the classes {', '.join(cohort.class_names)}.",
    )
    counts = ", ".join(f"{row['name']} ({row['n']})" for row in performance.class_metrics)
    for topic in ("event_counts", "class_balance"):
        yield Statement(topic, "Results", f"The evaluated lesions by class were {counts}.", ("table1.csv",))
    text = (
        "Performance was measured by the area under the ROC curve (AUROC), sensitivity, specificity "
        "and predictive values."
    )
    yield Statement("metrics", "Statistical analysis", text)
    text = (
        "Calibration was assessed by smooth curves, the observed-to-expected ratio, the slope and the Brier score, "
        "and clinical utility by decision curves."
    )
    yield Statement("calibration_method", "Statistical analysis", text)
    yield from statistics.describe_comparison(
        performance.baseline_comparison,
        "AUROC",
        interval_kind="Wilson",
        volume_model=statistics.VALIDATION_VOLUME_MODEL if performance.kind == "external" else _TRAINING_VOLUME_MODEL,
        is_refitted=performance.is_cross_validated,
    )
    yield from statistics.describe_sites(cohort.site_column, len(set(cohort.site_codes)))
    for row in performance.diagnostics:
        if row.accuracy.sensitivity and row.accuracy.specificity:
            text = (
                f"For {row.name}, sensitivity was {row.accuracy.sensitivity:.0%} and specificity "
                f"{row.accuracy.specificity:.0%}."
            )
            yield Statement("accuracy", "Results", text, REPORT)
        text = f"The observed-to-expected ratio for {row.name} was {row.calibration.observed_to_expected:.2f}."
        yield Statement("calibration", "Results", text, REPORT)
    yield from statistics.describe_subgroups([subgroup.variable for subgroup in performance.subgroup_aurocs], "AUROC")
    limitations = [*performance.calibration_caveats, *result.warnings]
    yield from statistics.describe_findings(result.verdict, result.notes, limitations)
