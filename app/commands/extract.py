"""`reliomics extract`: compute the features of every outline of every lesion of a cohort."""

from pathlib import Path
from typing import Annotated

import typer

from reliomics.app.console import console, exit_on_failures, show_progress
from reliomics.app.options import (
    BaselineOption,
    ColumnRolesOption,
    DeepFeaturesOption,
    DeltaOption,
    DeviceOption,
    EngineOption,
    JobsOption,
    ModelsOption,
    OutcomeTableOption,
    OutlinesOption,
    PhaseOption,
    RoisOption,
    SamplerOption,
    SchedulerOption,
    SeedOption,
    SegmenterOption,
)


def extract(
    cohort: Annotated[
        Path, typer.Argument(help="A table with patient_id, image and mask, or a directory of DICOM studies.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The study's directory. A second run resumes.")],
    profile: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[SEQUENCE=]PROFILE",
            help="A profile's name or directory. Default: the one that matches the images.",
        ),
    ] = None,
    params: Annotated[
        list[str] | None,
        typer.Option(metavar="[SEQUENCE=]FILE", help="A pyradiomics parameter file, instead of a profile."),
    ] = None,
    sequence: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A sequence to measure; may be repeated. Default: all.")
    ] = None,
    delta: DeltaOption = False,
    baseline: BaselineOption = None,
    region: Annotated[
        str | None,
        typer.Option(help="volume or largest-slice. Default: the profile's; with --params, as shape2D needs."),
    ] = None,
    sampler: SamplerOption = None,
    segmenter: SegmenterOption = None,
    deep_features: DeepFeaturesOption = None,
    outlines: OutlinesOption = 100,
    seed: SeedOption = 0,
    column: ColumnRolesOption = None,
    outcomes: OutcomeTableOption = None,
    roi: RoisOption = None,
    phase: PhaseOption = None,
    engine: EngineOption = "reliomics",
    device: DeviceOption = "auto",
    models: ModelsOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Measure a cohort: sample outlines of each lesion, compute their features, and store a study."""
    from reliomics.cohort.automatic_outlines import build_cohort_outliner
    from reliomics.cohort.roles import parse_role_overrides
    from reliomics.cohort.scan_extraction import extract_scans
    from reliomics.cohort.scan_settings import select_scan_settings
    from reliomics.cohort.sources import read_cohort
    from reliomics.reports.gallery import write_gallery

    roles = parse_role_overrides(column or ())
    outliner = build_cohort_outliner(segmenter, output, roi or (), phase, device) if segmenter else None
    manifest = read_cohort(
        cohort, outcomes, roi or (), phase, roles, sequences=sequence or (), baseline=baseline, outliner=outliner
    )
    settings = select_scan_settings(
        manifest,
        profiles=profile or (),
        params=params or (),
        sampler=sampler,
        region=region,
        delta=delta,
        models=models,
    )
    if deep_features:
        settings = settings.with_deep_features(deep_features)

    console.print(
        f"{len(manifest.cases)} lesions of {manifest.patient_count} patients; "
        f"profile {settings.name}, region {settings.region}, sampler {settings.sampler}"
    )
    if settings.sampler != "readers" and manifest.has_multiple_readers:
        console.print("Outlines are drawn around each lesion's first reader. --sampler readers compares the readers.")
    with show_progress() as progress:
        study = extract_scans(
            manifest,
            output,
            settings,
            outlines=outlines,
            seed=seed,
            engine=engine,
            device=device,
            models=models,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    console.print(f"{len(study.lesions)} lesions with {study.given.shape[1]} features each are in {output}")
    console.print(f"Check the outlines in {write_gallery(study)}")
    for note in study.header.notes:
        console.print(note)
    exit_on_failures(study.failures, output / "failures.csv")
