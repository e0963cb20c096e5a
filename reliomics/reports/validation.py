"""The output of `reliomics validate`."""

from pathlib import Path

from reliomics.core.output import stage_output_directory
from reliomics.modelling.classification.validation import ClassifierValidation
from reliomics.modelling.survival.validation import SurvivalValidation
from reliomics.reports.classification import render_classifier_page
from reliomics.reports.page import REPORT_FILE
from reliomics.reports.survival_page import render_survival_page
from reliomics.tables.writing import write_csv, write_metrics

VALIDATION_OUTPUT_KIND = "the results of `reliomics validate`"
"""Stored in the output directory, so it must not change."""


def write_validation_report(validation: SurvivalValidation | ClassifierValidation, output_directory: Path) -> None:
    """Write report.html, metrics.json and predictions.csv.

    Raises:
        InputError: If `output_directory` is not writable, or contains the output of another command.
    """
    if isinstance(validation, ClassifierValidation):
        html = render_classifier_page("classifier_validation.html", validation)
    else:
        html = render_survival_page(
            "validation.html",
            validation.profile,
            validation.results,
            reference_groups=None if validation.is_published else validation.scored.signature.reference.groups,
            validation=validation,
        )
    with stage_output_directory(output_directory, VALIDATION_OUTPUT_KIND) as staging_directory:
        write_csv(validation.predictions, staging_directory / "predictions.csv")
        (staging_directory / REPORT_FILE).write_text(html, encoding="utf-8")
        write_metrics(validation.to_metrics(), staging_directory)
