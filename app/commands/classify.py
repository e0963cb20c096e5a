"""The `reliomics classify` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from reliomics.app.console import console, show_progress
from reliomics.app.options import CohortNameOption, ManuscriptOption, SeedOption, SiteOption, WhereOption
from reliomics.core.errors import InputError
from reliomics.modelling.classification.config import ClassificationConfig, ClassifierName, SelectorName

_DEFAULTS = ClassificationConfig()


def classify(
    study: Annotated[Path, typer.Argument(help="Output of `extract` or `import`.")],
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The label: a column of the cohort table.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory for the profile and the report.")],
    positive: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="Predict this class against all others. May be repeated.")
    ] = None,
    cut: Annotated[float | None, typer.Option(help="For a numeric target: predict whether it is above this.")] = None,
    manuscript: ManuscriptOption = None,
    where: WhereOption = None,
    hold_out: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="Lesions for one final test: site=B or 'scan_date>=2021-01-01'."),
    ] = None,
    site: SiteOption = None,
    across_sites: Annotated[
        bool,
        typer.Option("--across-sites", help="Also compare lesions of different sites, which can inflate the AUROC."),
    ] = False,
    covariate: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A clinical covariate. May be repeated.")
    ] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A covariate whose numeric values are categories.")
    ] = None,
    missing: Annotated[
        Literal["refuse", "drop", "impute"],
        typer.Option(case_sensitive=False, help="How to handle patients with a missing covariate."),
    ] = _DEFAULTS.missing,
    min_sensitivity: Annotated[
        float | None, typer.Option(help="Set the threshold for this sensitivity. Default: at the prevalence.")
    ] = None,
    cohort_name: CohortNameOption = None,
    min_icc: Annotated[float, typer.Option(help="Reject features whose ICC is below this.")] = _DEFAULTS.min_icc,
    selection: Annotated[
        SelectorName | None,
        typer.Option(case_sensitive=False, help="Selection method. Default: none for the ensemble, else mrmr."),
    ] = None,
    features: Annotated[
        int | None, typer.Option(help="Number of features to select. Default: one per ten patients, up to 25.")
    ] = None,
    model: Annotated[ClassifierName, typer.Option(case_sensitive=False, help="The classifier.")] = _DEFAULTS.model,
    compare: Annotated[bool, typer.Option("--compare", help="Also try every model with every selection.")] = False,
    folds: Annotated[int, typer.Option(help="Number of folds per round.")] = _DEFAULTS.folds,
    rounds: Annotated[int, typer.Option(help="Number of rounds, each with new folds.")] = _DEFAULTS.rounds,
    permutations: Annotated[int, typer.Option(help="Number of runs on permuted labels.")] = _DEFAULTS.permutations,
    seed: SeedOption = _DEFAULTS.seed,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Number of processes. Default: one per core, up to one per fold.")
    ] = None,
) -> None:
    """Fit a classifier of a label on a study, cross-validate it against volume, and write a profile."""
    if hold_out and len(hold_out) > 1:
        raise InputError("--hold-out may be given only once; write several sites as site=A,B")
    options = {
        "where": where or (),
        "hold_out": hold_out[0] if hold_out else None,
        "site": site,
        "across_sites": across_sites,
        "covariates": covariate or (),
        "categorical": categorical or (),
        "missing": missing,
        "min_sensitivity": min_sensitivity,
        "min_icc": min_icc,
        "selection": selection,
        "features": features,
        "model": model,
        "compare": compare,
        "folds": folds,
        "rounds": rounds,
        "permutations": permutations,
        "seed": seed,
    }
    config = ClassificationConfig.parse(options, "options")

    from reliomics.modelling.classification.target import ClassificationTarget
    from reliomics.reports.page import REPORT_FILE
    from reliomics.reports.workflows.classification import PROFILE_SUBDIRECTORY, run_classification

    label = ClassificationTarget(target, positive or (), cut)
    with show_progress() as progress:
        result = run_classification(
            study,
            output,
            label,
            config,
            cohort_name=cohort_name,
            manuscript_directory=manuscript,
            jobs=jobs,
            progress=progress,
        )
    for warning in result.warnings:
        console.print(f"warning: {warning}")
    console.print(result.performance.verdict)
    console.print(f"Profile, without patient IDs: {output / PROFILE_SUBDIRECTORY}")
    console.print(f"Predictions, with patient IDs: {output / 'predictions.csv'}")
    if manuscript:
        console.print(f"Manuscript files: {manuscript}")
    console.print(f"Report: {output / REPORT_FILE}")
