"""The output of `reliomics sampler evaluate`."""

from pathlib import Path
from typing import Any

import pandas as pd

from reliomics.core.output import stage_output_directory
from reliomics.reports.page import REPORT_FILE, render_page
from reliomics.reports.plots.sampler import plot_example_outlines, plot_icc_agreement
from reliomics.reports.plots.style import apply_style
from reliomics.sampler_training.evaluation import SamplerEvaluation
from reliomics.tables.writing import write_csv, write_metrics

OUTPUT_KIND = "the results of `reliomics sampler evaluate`"
"""Stored in the output directory, so it must not change."""
TARGET_COVERAGE_RANGE = (0.85, 0.95)
"""The acceptable fraction of readers' values within the 5-95% range of the draws."""
_MIN_FEATURES_FOR_ICC_FIGURE = 8


def write_sampler_report(evaluation: SamplerEvaluation, output_directory: Path) -> None:
    """Write report.html, metrics.json, lesions.csv, features.csv and the figures as PNG files.

    Args:
        evaluation: The result of `evaluate_sampler_on_dataset`.
        output_directory: Created if necessary. An earlier report in it is replaced.

    Raises:
        InputError: If `output_directory` is not writable, or contains the output of another command.
    """
    metrics, features = evaluation.to_metrics(), evaluation.features
    figures = {"outlines": plot_example_outlines(evaluation.examples)}
    if features is not None and len(features_with_icc := features.dropna()) >= _MIN_FEATURES_FOR_ICC_FIGURE:
        figures["icc"] = plot_icc_agreement(features_with_icc)
    with stage_output_directory(output_directory, OUTPUT_KIND) as staging_directory:
        write_metrics(metrics, staging_directory)
        write_csv(pd.DataFrame(evaluation.rows), staging_directory / "lesions.csv")
        if features is not None:
            write_csv(features.reset_index(), staging_directory / "features.csv")
        for name, figure in figures.items():
            apply_style(figure).savefig(staging_directory / f"{name}.png", dpi=150)
        html = render_page(
            "sampler.html",
            metrics=metrics,
            summary=format_sampler_summary(metrics),
            figures=figures,
            target_coverage=TARGET_COVERAGE_RANGE,
        )
        (staging_directory / REPORT_FILE).write_text(html, encoding="utf-8")


def format_sampler_summary(metrics: dict[str, Any]) -> str:
    """State in a few sentences whether the sampler's spread matches the readers', from `to_metrics`' result."""
    min_coverage, max_coverage = TARGET_COVERAGE_RANGE
    coverages = {"areas": metrics["slice"]["size_coverage"]}
    if "volume" in metrics:
        coverages["volumes"] = metrics["volume"]["size_coverage"]
    if "features" in metrics:
        coverages["the median feature"] = metrics["features"]["median_coverage"]
    coverage_text = ", ".join(f"{name} {coverage:.0%}" for name, coverage in coverages.items())
    if min(coverages.values()) < min_coverage:
        conclusion = "too narrow or off centre, so its ranges miss the readers too often"
    elif max(coverages.values()) > max_coverage:
        conclusion = "wider than the readers', so features will look less reliable than they are"
    else:
        conclusion = "like the readers'"
    sentences = [
        f"The spread of {metrics['sampler']} is {conclusion}. Readers' values in its 5-95% range: {coverage_text}."
    ]
    if min(coverages.values()) >= min_coverage:
        sentences += [
            f"For lesions of {quartile['from_mm']:.0f} to {quartile['to_mm']:.0f} mm "
            f"it holds only {quartile['size_coverage']:.0%} of the areas."
            for quartile in metrics["slice"]["by_size"]
            if quartile["size_coverage"] < min_coverage - 0.005  # below the minimum even after rounding
        ]
    if (icc_difference := metrics.get("features", {}).get("icc_mean_absolute_difference")) is not None:
        sentences.append(f"Its ICCs are {icc_difference:.3f} from the readers' on average.")
        if (noise_floor := metrics["features"].get("icc_noise_floor")) is not None:
            sentences.append(f"With this many lesions, chance alone would give about {noise_floor:.3f}.")
    return " ".join(sentences)
