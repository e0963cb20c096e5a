"""The output of `reliomics compare-preprocessing`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from reliomics.core.errors import InputError
from reliomics.core.output import MANIFEST_FILE, check_output_directory, stage_output_directory
from reliomics.reliability.analysis import RELIABILITY_FILE
from reliomics.reliability.preprocessing.comparison import PipelineComparison
from reliomics.reliability.preprocessing.extraction import PipelineMeasurements
from reliomics.reliability.whitelist import LOW_ICC
from reliomics.reports.page import REPORT_FILE, render_page
from reliomics.reports.plots.preprocessing import IMAGE_TYPE_LABELS, plot_excellent_icc_bars
from reliomics.tables.writing import write_csv

_OUTPUT_KIND = "the results of `reliomics compare-preprocessing`"
"""Stored in the output directory, so it must not change."""
_OUTPUT_FILES = (REPORT_FILE, "settings.yaml", "features.parquet", "failures.csv", "whitelist.csv", RELIABILITY_FILE)


def check_comparison_directory(output_directory: Path) -> None:
    """Raise `InputError` if `write_comparison_report` would fail on `output_directory`. Call it before extraction."""
    if not (output_directory / MANIFEST_FILE).exists():
        for name in _OUTPUT_FILES:
            if (path := output_directory / name).exists():
                raise InputError(f"{path} exists and is not an earlier output: move it, or choose another directory")
    check_output_directory(output_directory, _OUTPUT_KIND)


def write_comparison_report(
    comparison: PipelineComparison,
    measurements: PipelineMeasurements,
    regions: Mapping[str, str],
    params: dict[str, Any],
    output_directory: Path,
) -> None:
    """Write report.html, settings.yaml, the features and the tables that docs/mr-preprocessing.md lists.

    Args:
        comparison: The agreement of each pipeline with the baseline.
        measurements: The features from which `comparison` was computed.
        regions: The mask labels of each region, as text.
        params: The feature settings.
        output_directory: Created if necessary. An earlier report in it is replaced.

    Raises:
        InputError: If `output_directory` is not writable, or contains the output of another command.
    """
    robust_counts = comparison.count_robust_features()
    category_counts = comparison.count_icc_grades(["sequence", "image_type", "category", "pipeline"])
    region_counts = comparison.count_icc_grades(["sequence", "region", "image_type", "pipeline"])
    groups = list(comparison.agreement[["sequence", "region"]].drop_duplicates().itertuples(index=False, name=None))
    whitelists = {group: comparison.build_whitelist(*group) for group in groups}
    whitelist_paths = _name_whitelist_files(groups)
    overall_whitelist = comparison.build_whitelist()
    html = render_page(
        "preprocessing.html",
        summary=format_comparison_summary(comparison),
        comparison=comparison,
        measurements=measurements,
        regions=regions,
        patient_count=measurements.features.index.get_level_values("patient_id").nunique(),
        pipelines=next(iter(measurements.pipelines.values())),
        compared_pipelines=list(comparison.agreement["pipeline"].unique()),
        pipeline_counts=comparison.count_icc_grades(["pipeline"]),
        robust_counts=robust_counts,
        sequences=[
            {
                "name": name,
                "counts": counts.droplevel(0),
                "figure": plot_excellent_icc_bars(region_counts["excellent_percent"].xs(name), comparison.threshold),
            }
            for name, counts in category_counts.groupby(level="sequence", sort=False)
        ],
        whitelists=[(*group, int(whitelists[group]["reliable"].sum()), whitelist_paths[group]) for group in groups],
        image_type_labels=IMAGE_TYPE_LABELS,
        low_icc=LOW_ICC,
    )
    tables = {
        "agreement.csv": comparison.agreement,
        "robust_counts.csv": robust_counts.reset_index(),
        "icc_counts.csv": category_counts.reset_index(),
        "failures.csv": measurements.failures,
        "left_out.csv": measurements.left_out,
        RELIABILITY_FILE: overall_whitelist.reset_index(),
        "whitelist.csv": overall_whitelist.loc[overall_whitelist["reliable"], ["icc"]].reset_index(),
        **{whitelist_paths[group]: whitelists[group].reset_index() for group in groups},
    }
    with stage_output_directory(output_directory, _OUTPUT_KIND) as staging_directory:
        (staging_directory / "whitelists").mkdir()
        for name, table in tables.items():
            write_csv(table, staging_directory / name)
        measurements.features.reset_index().to_parquet(staging_directory / "features.parquet", index=False)
        settings_text = _format_settings(measurements, regions, params)
        (staging_directory / "settings.yaml").write_text(settings_text, encoding="utf-8")
        (staging_directory / REPORT_FILE).write_text(html, encoding="utf-8")


def format_comparison_summary(comparison: PipelineComparison) -> str:
    """Summarise the comparison in two sentences."""
    percentages = comparison.count_icc_grades(["pipeline"])["excellent_percent"]
    whitelist = comparison.build_whitelist()
    return (
        f"Features whose ICC with the baseline is at least {comparison.threshold:g}: "
        f"{'; '.join(f'{percentage:.0f}% under {name}' for name, percentage in percentages.items())}. "
        f"{whitelist['reliable'].sum()} of {len(whitelist)} hold under every pipeline, in every sequence and region."
    )


def _format_settings(measurements: PipelineMeasurements, regions: Mapping[str, str], params: dict[str, Any]) -> str:
    """Serialise the regions, the feature settings and the steps that ran on each sequence as YAML."""
    steps_by_sequence = {
        sequence: {name: [step.model_dump(mode="json") for step in steps] for name, steps in pipelines.items()}
        for sequence, pipelines in measurements.pipelines.items()
    }
    settings = {"regions": dict(regions), "features": params, "pipelines": steps_by_sequence}
    return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True)


def _name_whitelist_files(groups: Sequence[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Map each (sequence, region) to a relative path. Names that would collide get a numeric suffix."""
    slugs = [re.sub(r"\W+", "-", "_".join(group).lower()).strip("-")[:80] for group in groups]
    return {
        group: f"whitelists/{slug}{f'-{number}' if slugs.count(slug) > 1 else ''}.csv"
        for number, (group, slug) in enumerate(zip(groups, slugs, strict=True), 1)
    }
