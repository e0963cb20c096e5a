"""The `reliomics train` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from reliomics.app.console import console, show_progress
from reliomics.app.options import (
    CohortNameOption,
    CompetingValueOption,
    EndpointOption,
    EventOption,
    EventValueOption,
    HorizonOption,
    ManuscriptOption,
    SiteOption,
    TimeOption,
    TimeUnitOption,
    WhereOption,
)


def _create_option(panel: str, metavar: str | None, help_text: str, *names: str) -> typer.models.OptionInfo:
    return typer.Option(*names, metavar=metavar, help=help_text, rich_help_panel=panel, case_sensitive=False)


def train(
    studies: Annotated[
        list[Path],
        typer.Argument(metavar="STUDY...", help="Output of `extract`. With several, cross-validation selects one."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="Output directory for the profile and its report.")],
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
    recipe: Annotated[
        list[str] | None,
        _create_option(
            "Model",
            "NAME|FILE",
            "default, ridge, lasso, elastic-net, forest, boosting, mrmr, paper, volume or a YAML file. "
            "Repeat it, simplest first, to select one.",
        ),
    ] = None,
    covariate: Annotated[
        list[str] | None, _create_option("Model", "COLUMN", "A clinical covariate. May be repeated.")
    ] = None,
    categorical: Annotated[
        list[str] | None, _create_option("Model", "COLUMN", "A covariate whose numeric values are categories.")
    ] = None,
    missing: Annotated[
        Literal["refuse", "drop", "impute"],
        _create_option("Model", None, "How to handle patients with a missing covariate."),
    ] = "refuse",
    strata: Annotated[str | None, _create_option("Model", "COLUMN", "Give each group its own baseline hazard.")] = None,
    combat: Annotated[
        str | None, _create_option("Model", "COLUMN", "Harmonise features over these batches with ComBat.")
    ] = None,
    volume_normalised: Annotated[
        bool,
        _create_option("Model", None, "Regress log volume out of each feature.", "--volume-normalised"),
    ] = False,
    also_reliable_in: Annotated[
        list[Path] | None,
        _create_option("Model", "STUDY", "The same lesions with another sampler: features must pass in both."),
    ] = None,
    icc: Annotated[
        Path | None,
        _create_option("Model", "TABLE", "Take ICCs from this table (the median of its columns), not the study."),
    ] = None,
    icc_source: Annotated[
        str, _create_option("Model", "TEXT", "The source of the --icc table, for the model card.")
    ] = "",
    folds: Annotated[int, _create_option("Cross-validation", None, "Number of folds per round.")] = 5,
    rounds: Annotated[int, _create_option("Cross-validation", None, "Number of rounds, each with new folds.")] = 5,
    permutations: Annotated[int, _create_option("Cross-validation", None, "Number of runs on permuted outcomes.")] = 20,
    seed: Annotated[int, _create_option("Cross-validation", None, "The same seed gives the same profile.")] = 0,
    name: Annotated[str | None, _create_option("Profile", "TEXT", "Profile name. Default: the directory name.")] = None,
    description: Annotated[str, _create_option("Profile", "TEXT", "The purpose of the profile.")] = "",
    cohort_description: Annotated[
        str, _create_option("Profile", "TEXT", "A description of the training patients.")
    ] = "",
    licence: Annotated[str, _create_option("Profile", "TEXT", "Terms of use and credit for the data.")] = "",
    ranking_only: Annotated[
        bool,
        _create_option("Profile", None, "Omit survival probabilities, for use at other sites.", "--ranking-only"),
    ] = False,
) -> None:
    """Fit a survival signature on a study, cross-validate it against volume, and write a profile."""
    from reliomics.modelling.config import CrossValidationConfig
    from reliomics.modelling.survival.export import ProfileMetadata
    from reliomics.modelling.survival.outcomes import OutcomeColumns
    from reliomics.modelling.survival.recipe import load_recipes
    from reliomics.modelling.survival.training import SurvivalTrainingOptions
    from reliomics.reports.page import REPORT_FILE
    from reliomics.reports.workflows.training import run_training

    resampling = {"folds": folds, "rounds": rounds, "permutations": permutations, "seed": seed}
    options = SurvivalTrainingOptions(
        recipes=load_recipes(recipe or (), volume_normalised=volume_normalised),
        outcome=OutcomeColumns(
            time, time_unit, event, tuple(event_value or ()), tuple(competing_value or ()), horizon, endpoint
        ),
        where=where or (),
        covariates=covariate or (),
        categorical=categorical or (),
        missing=missing,
        strata=strata,
        site=site,
        combat=combat,
        cross_validation=CrossValidationConfig.parse(resampling, "options"),
    )
    metadata = ProfileMetadata(
        name=name or "",
        cohort=cohort_name or "",
        description=description,
        cohort_description=cohort_description,
        whitelist_source=icc_source,
        licence=licence,
        ranking_only=ranking_only,
    )
    with show_progress() as progress:
        result = run_training(
            studies,
            output,
            options,
            metadata,
            also_reliable_in=also_reliable_in or (),
            icc_table=icc,
            manuscript_directory=manuscript,
            progress=progress,
        )
    for warning in result.results.warnings:
        console.print(f"warning: {warning}")
    console.print(result.results.verdict)
    console.print(f"Report: {output / REPORT_FILE}")
    if manuscript:
        console.print(f"Manuscript files: {manuscript}")
    console.print(f"The profile is in {output}")
