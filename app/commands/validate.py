"""`reliomics validate`: external validation and recalibration of a profile."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from reliomics.app.console import console, exit_on_failures, show_progress
from reliomics.app.options import (
    BaselineOption,
    CohortNameOption,
    ColumnRolesOption,
    CompetingValueOption,
    DeviceOption,
    EncoderOption,
    EndpointOption,
    EventOption,
    EventValueOption,
    HorizonOption,
    JobsOption,
    ManuscriptOption,
    ModelsOption,
    OutcomeTableOption,
    OutlinesOption,
    RoisOption,
    SchedulerOption,
    SeedOption,
    SiteOption,
    TimeOption,
    TimeUnitOption,
    WhereOption,
)


def validate(
    profile: Annotated[str, typer.Argument(help="A profile's name or directory, or a table of coefficients.")],
    cohort: Annotated[
        Path, typer.Argument(help="A cohort as `extract` takes it, or a study extracted with this profile.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory for the predictions and the report.")],
    recalibrate: Annotated[
        Path | None, typer.Option(metavar="NEW_PROFILE", help="Write a profile recalibrated to these patients.")
    ] = None,
    record: Annotated[
        Path | None, typer.Option(metavar="NEW_PROFILE", help="Write the profile with this evaluation recorded.")
    ] = None,
    cutoff: Annotated[
        float | None,
        typer.Option(help="With a table of coefficients: the score above which risk is high. Default: the median."),
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A classifier's labels. Default: the column used in training.")
    ] = None,
    manuscript: ManuscriptOption = None,
    where: WhereOption = None,
    time: TimeOption = None,
    time_unit: TimeUnitOption = None,
    event: EventOption = None,
    event_value: EventValueOption = None,
    competing_value: CompetingValueOption = None,
    horizon: HorizonOption = None,
    endpoint: EndpointOption = None,
    site: SiteOption = None,
    cohort_name: CohortNameOption = None,
    missing: Annotated[
        Literal["refuse", "impute"],
        typer.Option(case_sensitive=False, help="How to handle missing covariate values."),
    ] = "refuse",
    strata: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare patients, and recalibrate, within each stratum.")
    ] = None,
    column: ColumnRolesOption = None,
    outcomes: OutcomeTableOption = None,
    roi: RoisOption = None,
    baseline: BaselineOption = None,
    outlines: OutlinesOption = 100,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    models: ModelsOption = None,
    deep_features: EncoderOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Validate a frozen profile on new patients against volume, and optionally recalibrate it to them."""
    from reliomics.cohort.roles import parse_role_overrides
    from reliomics.modelling.conditions import format_cohort_name
    from reliomics.modelling.survival.outcomes import OutcomeColumns
    from reliomics.modelling.survival.validation import SurvivalValidation, ValidationOptions
    from reliomics.reports.page import REPORT_FILE
    from reliomics.reports.workflows.validation import run_validation

    options = ValidationOptions(
        cohort=cohort_name or format_cohort_name(cohort, where or ()),
        outcome=OutcomeColumns(
            time, time_unit, event, tuple(event_value or ()), tuple(competing_value or ()), horizon, endpoint
        ),
        where=where or (),
        impute=missing == "impute",
        strata=strata,
        site=site,
        seed=seed,
    )
    with show_progress() as progress:
        validation, measured_study = run_validation(
            profile,
            cohort,
            output,
            options,
            record_directory=record,
            recalibrate_directory=recalibrate,
            manuscript_directory=manuscript,
            cutoff=cutoff,
            target=target,
            outcome_table=outcomes,
            rois=roi or (),
            roles=parse_role_overrides(column or ()),
            baseline=baseline,
            models=models,
            deep_features=deep_features,
            progress=progress,
            outlines=outlines,
            device=device,
            jobs=jobs,
            scheduler=scheduler,
        )
    results = validation.results if isinstance(validation, SurvivalValidation) else validation
    for warning in results.warnings:
        console.print(f"warning: {warning}")
    console.print(results.verdict)
    console.print(f"Report: {output / REPORT_FILE}")
    if manuscript:
        console.print(f"Manuscript files: {manuscript}")
    if record:
        console.print(f"The profile with these figures is in {record}")
    if recalibrate:
        console.print(f"The recalibrated profile is in {recalibrate}")
    if measured_study is not None:
        exit_on_failures(measured_study.failures, measured_study.directory / "failures.csv")
