"""The output of `reliomics classify`, and the sections that a classifier's validation shares with it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reliomics.modelling.classification.comparison import ClassifierComparison
from reliomics.modelling.classification.evaluation import compute_mean_roc
from reliomics.modelling.classification.export import DISPLAY_NAMES, describe_method
from reliomics.modelling.classification.performance import MODEL, WINNER, ClassifierPerformance
from reliomics.modelling.classification.results import ClassificationResult
from reliomics.modelling.classification.validation import ClassifierValidation
from reliomics.modelling.design import compute_outline_icc
from reliomics.modelling.verdict import VOLUME_ALONE
from reliomics.reports.page import REPORT_FILE, render_page
from reliomics.reports.plots.classification import plot_overview, plot_pipeline_heat_map, plot_threshold_sweep
from reliomics.reports.plots.correlation import plot_correlation_map
from reliomics.reports.plots.probabilities import (
    plot_net_benefit,
    plot_probability_calibration,
    plot_subgroup_estimates,
)
from reliomics.stats.volume import compute_volume_correlation
from reliomics.tables.writing import write_csv, write_metrics

_MAX_LISTED_FEATURES = 12
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)


def write_classification_report(result: ClassificationResult, output_directory: Path) -> None:
    """Write report.html, metrics.json and predictions.csv. Only the last contains patient IDs.

    Args:
        result: The result of `classify_study`.
        output_directory: An existing directory.
    """
    dataset, rows = result.dataset, result.cross_validation.folds.rows
    selection_counts = result.cross_validation.predictions[MODEL].selection_counts
    fold_count_by_column = dict(selection_counts.most_common(_MAX_LISTED_FEATURES))
    feature_names = [dataset.feature_names[column] for column in fold_count_by_column]
    volumes_mm3 = dataset.volumes_mm3[rows]
    selected_features = zip(
        feature_names,
        fold_count_by_column.values(),
        compute_outline_icc(dataset, rows, np.array(list(fold_count_by_column), int)),
        compute_volume_correlation(dataset.study.given[feature_names].iloc[rows], volumes_mm3),
        strict=True,
    )
    sweep, aurocs = result.tabulate_threshold_sweep(), result.cross_validation.baseline_comparison.bootstrap.observed
    html = render_classifier_page(
        "classification.html",
        result,
        display_names=DISPLAY_NAMES,
        method=describe_method(result),
        threshold_figure=plot_threshold_sweep(sweep, aurocs.get(VOLUME_ALONE)) if sweep else None,
        heat_map_figure=result.comparison and _plot_comparison(result.comparison),
        selected_features=list(selected_features),
        correlation=plot_correlation_map(dataset.values[rows], dataset.feature_names, volumes_mm3, feature_names),
    )
    (output_directory / REPORT_FILE).write_text(html, encoding="utf-8")
    write_metrics(result.to_metrics(), output_directory)
    write_csv(result.tabulate_predictions(), output_directory / "predictions.csv")


def _tabulate_roc_curves(performance: ClassifierPerformance) -> pd.DataFrame:
    """Return the sensitivities of the model and of volume alone, indexed by the false positive rate."""
    names = [name for name in (MODEL, VOLUME_ALONE) if name in performance.predictions]
    curves = {name: compute_mean_roc(performance.predictions[name], _FALSE_POSITIVE_RATES) for name in names}
    return pd.DataFrame(curves, pd.Index(_FALSE_POSITIVE_RATES, name="false_positive_rate"))


def render_classifier_page(
    template_name: str, result: ClassificationResult | ClassifierValidation, **context: Any
) -> str:
    """Render a template that extends `classifier_base.html`. `context` holds its other variables."""
    performance = result.performance
    comparison, target = performance.baseline_comparison, performance.folds.cohort.target_column
    subgroups = [(f"{row.variable}: {row.level} (n = {row.n})", row.auroc) for row in performance.subgroup_aurocs]
    return render_page(
        template_name,
        result=result,
        performance=performance,
        cohort=performance.folds.cohort,
        MODEL=MODEL,
        WINNER=WINNER,
        VOLUME_ALONE=VOLUME_ALONE,
        overview_figure=plot_overview(comparison, _tabulate_roc_curves(performance)),
        class_figures={
            row.name: (
                plot_probability_calibration(row.calibration.bins, row.calibration.curve, f"{target} = {row.name}"),
                plot_net_benefit(row.decision_curve),
            )
            for row in performance.diagnostics
        },
        subgroup_figure=plot_subgroup_estimates(subgroups, comparison.estimate.value, "AUROC") if subgroups else None,
        **context,
    )


def _plot_comparison(comparison: ClassifierComparison) -> Figure:
    cells = pd.DataFrame(comparison.to_metrics()["cells"]).replace({"model": DISPLAY_NAMES, "selection": DISPLAY_NAMES})
    table = cells.pivot_table(["auroc", "auroc_sd"], "model", "selection", sort=False, dropna=False)
    return plot_pipeline_heat_map(table["auroc"], table["auroc_sd"])
