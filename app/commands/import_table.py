"""`reliomics import`: make a study from a table of features."""

from pathlib import Path
from typing import Annotated

import typer

from reliomics.app.console import console, exit_on_failures
from reliomics.app.options import BaselineOption, ColumnRolesOption, DeltaOption


def import_table(
    table: Annotated[
        Path, typer.Argument(help="CSV (also gzipped), xlsx or Parquet: a row per lesion, or per lesion and reader.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The study's directory.")],
    features: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="The feature columns, such as 'T1_*'; may be repeated. Default: pyradiomics'."
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Columns that are never features; may be repeated.")
    ] = None,
    volume: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The volume in mm3. Default: pyradiomics' volume, or none.")
    ] = None,
    delta: DeltaOption = False,
    baseline: BaselineOption = None,
    column: ColumnRolesOption = None,
) -> None:
    """Make a study from features that you already have, for reliability, train, classify and validate."""
    from reliomics.cohort import table_import
    from reliomics.cohort.roles import parse_role_overrides

    roles = parse_role_overrides(column or ())
    options = table_import.ImportOptions(features or (), exclude or (), volume, delta, baseline, roles)
    study = table_import.import_table(table, output, options)
    assert study.settings.imported
    console.print(f"{len(study.lesions)} lesions with {study.given.shape[1]} features each are in {output}")
    if volume_column := study.settings.imported.volume_column:
        console.print(f"The volume is taken from {volume_column}.")
    for note in study.notes:
        console.print(note)
    exit_on_failures(study.failures, output / "failures.csv")
