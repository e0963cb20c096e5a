"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

OutlinesOption = Annotated[int, typer.Option(metavar="N", help="How many outlines to sample for each lesion.")]
SeedOption = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")]
SamplerOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|DIR",
        help="learned, phiseg, geometric, erode-dilate, readers, or a trained one's directory. Default: the profile's.",
    ),
]
DeviceOption = Annotated[str, typer.Option(metavar="NAME", help="Where the networks run: auto, cpu, cuda or cuda:N.")]
SegmenterOption = Annotated[
    Path | None,
    typer.Option(
        metavar="BUNDLE", help="A MONAI bundle that outlines each series without an outline. Its code is run."
    ),
]
DeepFeaturesOption = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="Add an encoder's features: a Hugging Face name, or a model's directory."),
]
EncoderOption = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="The encoder of the profile's deep features, if it has moved or is a bundle."),
]
EngineOption = Annotated[
    str, typer.Option(metavar="NAME", help="What computes the features: reliomics, or pyradiomics as a check.")
]
ModelsOption = Annotated[
    Path | None, typer.Option("--models", "-m", metavar="DIR", help="A directory of your own profiles and samplers.")
]
JobsOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Local processes. Default: one per core, as memory allows.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers see the images at the same paths."),
]
OutcomeTableOption = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="For a DICOM directory: a table with a row per patient_id.")
]
ColumnRolesOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ROLE=COLUMN",
        help="The table's column for a role, such as patient_id=MRN; lesion_id= for none. May be repeated.",
    ),
]
RoisOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="In DICOM, an ROI to measure; may be repeated. Default: the tumours."),
]
PhaseOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="In a DICOM series that holds several phases, the one to use.")
]

CovariateTableOption = Annotated[
    Path | None,
    typer.Option(
        "--covariates", metavar="TABLE", help="Clinical values by patient_id. Age and sex otherwise come from DICOM."
    ),
]
DeltaOption = Annotated[
    bool, typer.Option("--delta", help="Add each feature's change from the baseline to each later time point.")
]
BaselineOption = Annotated[
    str | None, typer.Option(metavar="LABEL", help="The first time point, if the column timepoint does not show it.")
]

_PANEL = "Patients and outcomes"

WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUE", help="Use only these rows; also != < <= > >=. May be repeated.", rich_help_panel=_PANEL
    ),
]
TimeOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The follow-up time, if it is not time_days.", rich_help_panel=_PANEL),
]
TimeUnitOption = Annotated[
    str | None,
    typer.Option(
        metavar="UNIT", help="days, weeks, months or years, if the column's name does not say.", rich_help_panel=_PANEL
    ),
]
EventOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The event column, if it is not event.", rich_help_panel=_PANEL)
]
EventValueOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="VALUE",
        help="What means an event, if not 1, yes or dead. Other values mean censored. May be repeated.",
        rich_help_panel=_PANEL,
    ),
]
CompetingValueOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="VALUE",
        help="What means a competing event, such as death from another cause. May be repeated.",
        rich_help_panel=_PANEL,
    ),
]
EndpointOption = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT",
        help="The endpoint's name in reports, such as 'overall survival'. Default: inferred from the columns.",
        rich_help_panel=_PANEL,
    ),
]
ManuscriptOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Also write a paper's methods, tables, figures and checklists to this directory."),
]
HorizonOption = Annotated[
    float | None, typer.Option(metavar="YEARS", help="Censor follow-up at this time.", rich_help_panel=_PANEL)
]
SiteOption = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN|none", help="The institutions within which patients are compared.", rich_help_panel=_PANEL
    ),
]
CohortNameOption = Annotated[
    str | None, typer.Option(metavar="TEXT", help="What reports call these patients.", rich_help_panel=_PANEL)
]
