"""`reliomics run`: the main job."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reliomics.app.console import EXIT_PARTIAL_FAILURE, console, show_progress
from reliomics.app.options import (
    CovariateTableOption,
    DeepFeaturesOption,
    DeviceOption,
    EngineOption,
    OutlinesOption,
    PhaseOption,
    RoisOption,
    SamplerOption,
    SeedOption,
    SegmenterOption,
)
from reliomics.core.errors import InputError

if TYPE_CHECKING:
    from reliomics.app.application import RunJob


def run(
    input: Annotated[
        Path,
        typer.Option(
            "--input", "-i", envvar="HOLOSCAN_INPUT_PATH", help="A directory or zip of DICOM images and outlines."
        ),
    ] = Path("input"),
    output: Annotated[
        Path, typer.Option("--output", "-o", envvar="HOLOSCAN_OUTPUT_PATH", help="The directory for the results.")
    ] = Path("output"),
    models: Annotated[
        Path | None,
        typer.Option(
            "--models",
            "--model",
            "-m",
            envvar="HOLOSCAN_MODEL_PATH",
            help="A directory of your own profiles and samplers.",
        ),
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(
            envvar="RELIOMICS_PROFILE", help="A profile's name or directory. By default, chosen for each lesion."
        ),
    ] = None,
    roi: RoisOption = None,
    primary_roi: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Confirm that this ROI is a primary tumour, where its name does not show it; may be repeated.",
        ),
    ] = None,
    outlines: OutlinesOption = 100,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    sampler: SamplerOption = None,
    segmenter: SegmenterOption = None,
    deep_features: DeepFeaturesOption = None,
    engine: EngineOption = "reliomics",
    covariate: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A clinical value that the signature needs.")
    ] = None,
    covariate_file: CovariateTableOption = None,
    series: Annotated[list[str] | None, typer.Option(metavar="UID", help="Use only this image series.")] = None,
    phase: PhaseOption = None,
    selection_rules: Annotated[
        Path | None,
        typer.Option(envvar="RELIOMICS_SELECTION_RULES", help="MONAI Deploy series selection rules (JSON)."),
    ] = None,
    pdf: Annotated[
        bool, typer.Option("--pdf", help="Also write the report as PDF and as DICOM Encapsulated PDF.")
    ] = False,
    all_features: Annotated[bool, typer.Option("--all-features", help="Put every feature in the SR.")] = False,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            envvar="RELIOMICS_OVERWRITE",
            help="Replace other lesions' results, and edited files, in the output directory.",
        ),
    ] = False,
) -> None:
    """Compute the features, their spread and the risk of each tumour outlined in a directory of DICOM files."""
    from reliomics.app.run_worker import start_run_worker

    if malformed := [pair for pair in covariate or () if "=" not in pair]:
        raise InputError(f"--covariate takes NAME=VALUE, not {malformed[0]!r}")
    covariates = {name.strip(): value for name, _, value in (pair.partition("=") for pair in covariate or ())}
    with start_run_worker() as worker:
        from reliomics.app.application import RunJob

        job = RunJob(
            input,
            output,
            pdf,
            all_features,
            selection_rules,
            overwrite,
            worker=worker,
            profile=profile,
            models=models,
            rois=roi or (),
            primary_rois=primary_roi or (),
            series=series or (),
            phase=phase,
            sampler=sampler,
            segmenter=segmenter,
            deep_features=deep_features,
            outlines=outlines,
            seed=seed,
            device=device,
            engine=engine,
            covariates=covariates,
            covariate_file=covariate_file,
        )
        run_and_summarise(job)


def run_and_summarise(job: "RunJob") -> None:
    """Run `job`, print a line per lesion, and exit with a non-zero status if any lesion failed."""
    from reliomics.app.application import run_job
    from reliomics.reports.case.prediction_text import describe_prediction
    from reliomics.reports.summary import format_ordinal

    with show_progress() as progress:
        result = run_job(job, progress)
    for assessment in result.assessments:
        parts = ["failed:"] if assessment.status == "failed" else []
        if assessment.volume_mm3 and not assessment.failure:
            parts.append(f"{assessment.volume_mm3:,.0f} mm3.")
        if assessment.prediction:
            parts.append(describe_prediction(assessment.prediction))
        if risk := assessment.risk:
            interval = f"95% interval {risk.low:+.2f} to {risk.high:+.2f}"
            percentile = format_ordinal(risk.percentile)
            parts.append(f"Risk {risk.score:+.2f} ({interval}), {percentile} percentile, {risk.group} group.")
        name = " ".join(
            filter(
                None, [assessment.patient_id, assessment.roi, assessment.roi_source and f"({assessment.roi_source})"]
            )
        )
        console.print(f"{name}:", *parts, assessment.message)
    if result.skipped_roi_names:
        console.print(f"Skipped ROIs (select one with --roi): {', '.join(result.skipped_roi_names)}")
    pages = [path for path in result.files if path.name == "report.html"]
    console.print(f"Wrote {job.output / 'report.csv'} and {pages[0] if len(pages) == 1 else f'{len(pages)} pages'}")
    if any(assessment.is_internal_error for assessment in result.assessments):
        raise typer.Exit(1)
    if result.failure_count:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
