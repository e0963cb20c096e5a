"""`reliomics profile`"""

from pathlib import Path
from typing import Annotated

import typer

from reliomics.app.console import console


def profile(
    settings: Annotated[str, typer.Argument(help="A settings file, or a profile whose settings to take.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory for the new profile.")],
    icc: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="ICCs for a whitelist: published, or from `reliability`.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(help="The table's column to use. Of several, the median counts.")
    ] = None,
    threshold: Annotated[float, typer.Option(min=0, max=1, help="The lowest ICC that is reliable.")] = 0.99,
    source: Annotated[str | None, typer.Option(help="Where the ICCs come from, for the model card.")] = None,
) -> None:
    """Make a profile without a signature: settings, and a whitelist from a table of ICCs."""
    from reliomics.profiles.profile import load_profile
    from reliomics.reliability.whitelist_profile import build_whitelist_profile

    build_whitelist_profile(load_profile(settings).settings, icc, column or (), threshold, source).save(output)
    console.print(f"The profile is in {output}")
