"""`reliomics reliability`: the reproducibility of features across outlines."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from reliomics.app.console import console, show_progress
from reliomics.app.options import SeedOption, SiteOption, WhereOption


def reliability(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="STUDY...", help="Studies, or tables of ICCs (TABLE.csv or TABLE.csv:COLUMN)."),
    ],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: STUDY/reliability.")] = None,
    threshold: Annotated[float, typer.Option(help="The minimum ICC of a whitelisted feature.")] = 0.99,
    combine: Annotated[
        Literal["median", "all"],
        typer.Option(help="With several sources: their median ICC must reach the threshold, or all of them."),
    ] = "median",
    compare: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="A study or table to report without using its ICCs.")
    ] = None,
    require: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="WHITELIST", help="A further whitelist to intersect with, such as one from compare-preprocessing."
        ),
    ] = None,
    save_profile: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a profile: the study's settings with this whitelist.")
    ] = None,
    resamples: Annotated[int, typer.Option(min=50, max=5000, help="Bootstrap resamples for the intervals.")] = 500,
    where: WhereOption = None,
    site: SiteOption = None,
    seed: SeedOption = 0,
) -> None:
    """Compute each feature's ICC over outlines, with volume safeguards, and write a whitelist and a report."""
    from reliomics.reliability.analysis import analyse_reliability
    from reliomics.reports.reliability import format_reliability_summary
    from reliomics.reports.workflows.reliability import select_study_lesions, write_reliability_outputs

    with show_progress() as progress:
        analysis = analyse_reliability(
            sources,
            compare=compare or (),
            require=require or (),
            threshold=threshold,
            rule=combine,
            resample_count=resamples,
            seed=seed,
            select_lesions=partial(select_study_lesions, where=where or (), site_column=site),
            progress=progress,
        )
    output_directory = write_reliability_outputs(analysis, output, save_profile)
    console.print(format_reliability_summary(analysis))
    console.print(f"Report: {output_directory / 'report.html'}")
