"""The output of `reliomics reliability`."""

from pathlib import Path
from typing import Any

from reliomics.cohort.study_writer import RELIABILITY_OUTPUT_KIND
from reliomics.core.output import stage_output_directory
from reliomics.profiles.icc_tables import VOLUME_CORRELATION_THRESHOLD
from reliomics.reliability.analysis import RELIABILITY_FILE, IccSource, ReliabilityAnalysis
from reliomics.reliability.retest import RETEST_COLUMNS
from reliomics.reliability.whitelist import LOW_ICC
from reliomics.reports.page import REPORT_FILE, render_page
from reliomics.reports.plots.reliability import (
    plot_icc_by_class,
    plot_icc_controls,
    plot_icc_ranking,
    plot_source_comparison,
)
from reliomics.stats.volume import MIN_LESIONS_FOR_SIZE_ADJUSTMENT
from reliomics.tables.writing import write_csv

_MAX_COMPARISON_PANELS = 6
_SUGGESTED_THRESHOLD = 0.9
"""The summary suggests this threshold when no feature reaches the requested one."""


def write_reliability_report(analysis: ReliabilityAnalysis, output_directory: Path) -> None:
    """Write report.html, reliability.csv, whitelist.csv, classes.csv and, with several sources, comparison.csv.

    Raises:
        InputError: If `output_directory` is not writable, or contains the output of another command.
    """
    table, threshold = analysis.table, analysis.threshold
    classes, comparisons = analysis.summarise_by_class(), analysis.compare_sources()
    whitelist = table[table["reliable"]]
    first_source, *other_sources = [*analysis.sources, *analysis.compared][: 1 + _MAX_COMPARISON_PANELS]
    html = render_page(
        "reliability.html",
        analysis=analysis,
        summary=format_reliability_summary(analysis),
        group_counts=table["group"].value_counts(),
        low_icc=LOW_ICC,
        min_lesions=MIN_LESIONS_FOR_SIZE_ADJUSTMENT,
        studies=[_build_study_section(source, threshold) for source in analysis.sources if source.study],
        classes=classes.to_dict("records"),
        class_figure=plot_icc_by_class(table, threshold) if table["icc"].notna().any() else None,
        comparisons=comparisons.to_dict("records"),
        comparison_figure=plot_source_comparison(first_source, other_sources, threshold) if other_sources else None,
        whitelist=whitelist.sort_values("icc", ascending=False).reset_index().to_dict("records"),
    )
    with stage_output_directory(output_directory, RELIABILITY_OUTPUT_KIND) as staging_directory:
        write_csv(table.reset_index(), staging_directory / RELIABILITY_FILE)
        write_csv(whitelist[["icc"]].reset_index(), staging_directory / "whitelist.csv")
        write_csv(classes, staging_directory / "classes.csv")
        if len(comparisons):
            write_csv(comparisons, staging_directory / "comparison.csv")
        (staging_directory / REPORT_FILE).write_text(html, encoding="utf-8")


def format_reliability_summary(analysis: ReliabilityAnalysis) -> str:
    """Summarise the analysis in a few sentences."""
    table, threshold = analysis.table, analysis.threshold
    whitelist, studies = table[table["reliable"]], [source.study for source in analysis.sources if source.study]
    if table["icc"].isna().all() and not all(study.has_replicates for study in studies):
        return "No feature has an ICC, which needs a row per lesion and 'reader' or 'timepoint' in the imported table."
    requirement = " and are on every required whitelist" if analysis.required else ""
    sentences = [f"{len(whitelist)} of {len(table)} features have an ICC of at least {threshold:g}{requirement}."]
    if not (table["icc"] >= threshold).any() and (suggested_count := (table["icc"] >= _SUGGESTED_THRESHOLD).sum()):
        sentences.append(f"With --threshold {_SUGGESTED_THRESHOLD:g}, a common choice, {suggested_count} would.")
    if len(whitelist) and "volume_correlation" in table and table["volume_correlation"].notna().any():
        correlated_count = (whitelist["volume_correlation"].abs() > VOLUME_CORRELATION_THRESHOLD).sum()
        sentences.append(
            f"In {correlated_count} of them, the Spearman correlation with volume exceeds "
            f"{VOLUME_CORRELATION_THRESHOLD:g}."
        )
        control_clauses = [
            f"{(whitelist[column] >= threshold).sum()} {condition}"
            for column, condition in (
                ("icc_volume_adjusted", "after adjustment for volume"),
                ("icc_shift", "under grid shifts"),
            )
            if whitelist[column].notna().any()
        ]
        if control_clauses:
            sentences.append(f"Still reaching {threshold:g}: {', and '.join(control_clauses)}.")
    if "icc_retest" in table and table["icc_retest"].notna().any():
        icc, ccc = table[list(RETEST_COLUMNS)].median()
        sentences.append(f"Between test and retest, the median ICC is {icc:.2f} and the median CCC {ccc:.2f}.")
    return " ".join(sentences)


def _build_study_section(source: IccSource, threshold: float) -> dict[str, Any]:
    """Build the template variables of a source that is a study, as opposed to a table of ICCs."""
    assert source.study
    table, lesions = source.table, source.study.lesions
    high_icc_rows = table[table["icc"] >= threshold]
    min_and_max_outlines = dict.fromkeys(str(count + 1) for count in lesions["draws"].agg(["min", "max"]))
    return {
        "name": source.name,
        "notes": dict.fromkeys([*source.notes, *source.study.notes]),
        "timepoints": source.study.header.timepoints,
        "retest_counts": [
            (table[name] >= threshold).sum() for name in ("icc_retest", "icc_retest_low") if name in table
        ],
        "retest_lesion_count": int(table["retest_lesions"].max()) if "retest_lesions" in table else 0,
        "is_sampled": source.study.has_sampled_outlines,
        "method": source.study.header.method,
        "lesion_count": len(lesions),
        "patient_count": lesions["patient_id"].nunique(),
        "failure_count": len(source.study.failed_lesion_ids),
        "extrapolated_count": int(lesions["flags"].str.contains("extrapolation").sum()),
        "outline_count_range": " to ".join(min_and_max_outlines),
        "rejected_fraction": lesions["rejected_draws"].sum()
        / max((lesions["rejected_draws"] + lesions["draws"]).sum(), 1),
        "high_icc_count": len(high_icc_rows),
        "high_lower_bound_count": int((high_icc_rows["icc_low"] >= threshold).sum()),
        "medians": table.median(numeric_only=True),
        "ranking_figure": plot_icc_ranking(table, threshold) if source.study.has_replicates else None,
        "controls_figure": plot_icc_controls(table, threshold) if source.study.has_volume else None,
    }
