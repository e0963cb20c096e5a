"""`reliomics compare-preprocessing`: the reproducibility of features across MR preprocessing pipelines."""

from pathlib import Path
from typing import Annotated

import typer

from reliomics.app.console import console, exit_on_failures, show_progress
from reliomics.app.options import JobsOption, SchedulerOption


def compare_preprocessing(
    cohort: Annotated[Path, typer.Argument(help="A table with patient_id, mask, and a column for each sequence.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory for the report and its tables.")],
    sequence: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column of images. Default: every such column.")
    ] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LABELS", help="Such as core=1+4. Default: from the masks' labels.")
    ] = None,
    pipelines: Annotated[Path | None, typer.Option(help="A YAML file of pipelines. Default: the paper's five.")] = None,
    params: Annotated[
        Path | None, typer.Option(help="A pyradiomics parameter file. Default: the paper's features.")
    ] = None,
    spacing_mm: Annotated[
        float | None, typer.Option(min=0.1, help="The voxel size of the paper's pipelines. Default: 1.")
    ] = None,
    register_to: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The outlined sequence, to which the paper's pipelines register the rest."),
    ] = None,
    atlas: Annotated[
        Path | None, typer.Option(help="A head image to which the paper's pipelines register each image and mask.")
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="PATIENT", help="The reference for histogram matching. Default: the first patient."),
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0.75, max=1, help="The minimum ICC, CCC and dynamic range of a reliable feature.")
    ] = 0.9,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run preprocessing pipelines over sequences and subregions, and report how well features agree between them."""
    from reliomics.reliability.preprocessing.comparison import compare_pipelines
    from reliomics.reliability.preprocessing.config import load_experiment
    from reliomics.reliability.preprocessing.extraction import measure_pipelines
    from reliomics.reports.preprocessing import (
        check_comparison_directory,
        format_comparison_summary,
        write_comparison_report,
    )

    experiment = load_experiment(
        cohort,
        sequences=sequence or (),
        regions=region or (),
        pipelines_path=pipelines,
        params_path=params,
        spacing_mm=spacing_mm,
        register_to=register_to,
        atlas=atlas,
    )
    check_comparison_directory(output)
    console.print(f"sequences: {', '.join(experiment.cohorts)}; regions: {', '.join(experiment.regions)}")
    console.print(f"pipelines: {'; '.join(experiment.pipelines)}")
    with show_progress() as progress:
        measurements = measure_pipelines(
            experiment, output, reference_patient=reference, jobs=jobs, scheduler=scheduler, progress=progress
        )
    comparison = compare_pipelines(experiment, measurements.features, threshold)
    write_comparison_report(comparison, measurements, experiment.regions, experiment.feature_params, output)
    console.print(format_comparison_summary(comparison))
    console.print(f"Report: {output / 'report.html'}")
    exit_on_failures(measurements.failures, output / "failures.csv")
