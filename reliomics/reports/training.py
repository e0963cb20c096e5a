"""The output of `reliomics train`."""

from pathlib import Path

from reliomics.core.output import stage_output_directory
from reliomics.modelling.survival.comparison import format_candidate_key
from reliomics.modelling.survival.training import SurvivalTrainingResult
from reliomics.reports.page import REPORT_FILE
from reliomics.reports.plots.correlation import plot_correlation_map
from reliomics.reports.plots.nomogram import plot_nomogram
from reliomics.reports.plots.survival import plot_icc_group_violins
from reliomics.reports.survival_page import render_survival_page
from reliomics.tables.writing import write_metrics

TRAINING_OUTPUT_KIND = "a trained profile"
"""Stored in the output directory, so it must not change."""


def write_training_report(training: SurvivalTrainingResult, output_directory: Path) -> None:
    """Write the trained profile with report.html and metrics.json. No file contains a patient ID.

    Raises:
        InputError: If `output_directory` is not writable, or contains the output of another command.
    """
    dataset, signature = training.selected_candidate.dataset, training.profile.signature
    assert signature
    c_indices_by_group = {
        f"{name}\n{group.feature_count} features": group.c_indices
        for name, group in training.comparison.icc_groups.items()
    }
    html = render_survival_page(
        "training.html",
        training.profile,
        training.results,
        training=training,
        comparison=training.comparison,
        format_candidate_key=format_candidate_key,
        nomogram=plot_nomogram(signature),
        correlation=plot_correlation_map(
            dataset.values, dataset.feature_names, dataset.volumes_mm3, signature.key_feature_names
        ),
        violin_figure=plot_icc_group_violins(c_indices_by_group) if c_indices_by_group else None,
    )
    with stage_output_directory(output_directory, TRAINING_OUTPUT_KIND) as staging_directory:
        training.profile.write(staging_directory)
        (staging_directory / REPORT_FILE).write_text(html, encoding="utf-8")
        write_metrics(training.to_metrics(), staging_directory)
