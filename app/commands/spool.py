"""`reliomics spool`: inspects and administers the spool of `reliomics serve`."""

import json
import time
from collections import Counter
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from reliomics.app.console import console
from reliomics.core.errors import InputError

SpoolDirectory = Annotated[
    Path, typer.Argument(envvar="RELIOMICS_SPOOL", help="The spool directory of `reliomics serve`.")
]

group = typer.Typer(no_args_is_help=True, help="Show the status of `reliomics serve`, and retry or delete its studies.")


class SpoolState(StrEnum):
    """The values of `--state`."""

    waiting = "waiting"
    sending = "sending"
    done = "done"
    failed = "failed"


@group.command("list")
def list_studies(
    spool: SpoolDirectory,
    state: Annotated[list[SpoolState] | None, typer.Option(help="List only this state. May be repeated.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the studies that are waiting, being sent, done or failed, oldest first."""
    from reliomics.app.pacs.queries import list_entries

    entries = list_entries(spool)
    selected_entries = [entry for entry in entries if not state or entry.state in state]
    if as_json:
        print(json.dumps([asdict(entry) for entry in selected_entries], indent=2))
        return
    for entry in selected_entries:
        print("  ".join(filter(None, (f"{entry.state:7}", entry.time, entry.study, entry.job, entry.note))))
    state_counts = Counter(entry.state for entry in entries)
    console.print(", ".join(f"{state_counts[name]} {name}" for name in SpoolState))


@group.command()
def health(spool: SpoolDirectory) -> None:
    """Exit with 0 if the service is listening, has a ready worker and has free disk space; otherwise with 1."""
    from reliomics.app.pacs.health import read_health_error

    health_error = read_health_error(spool)
    print(f"unhealthy: {health_error}" if health_error else "healthy")
    raise typer.Exit(1 if health_error else 0)


@group.command()
def retry(
    spool: SpoolDirectory,
    study: Annotated[str | None, typer.Option(help="The Study Instance UID.")] = None,
    all_studies: Annotated[bool, typer.Option("--all", help="Retry every failed study.")] = False,
) -> None:
    """Run a failed study again. If its instances were deleted from the spool, the PACS must send them again."""
    from reliomics.app.pacs import queries

    if bool(study) == all_studies:
        raise InputError("exactly one of --study UID and --all is required")
    for study_uid in queries.retry_failed_studies(spool, study):
        print(f"{study_uid} will be run again")


@group.command()
def purge(
    spool: SpoolDirectory,
    study: Annotated[str | None, typer.Option(help="Delete only this Study Instance UID, with its outlines.")] = None,
    all_studies: Annotated[
        bool, typer.Option("--all", help="Also delete the studies that have an outline and are waiting or failed.")
    ] = False,
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Keep the studies that received an instance more recently.")
    ] = 0,
) -> None:
    """Delete the images that are waiting for an outline. Results and reports are never deleted."""
    from reliomics.app.pacs.eviction import purge_studies

    received_before = time.time() - older_than * 86_400
    purged_studies = purge_studies(
        spool, received_before=received_before, study_uid=study, include_outlined=all_studies
    )
    for purged in purged_studies:
        print(f"{purged.study_uid}: deleted {purged.instance_count} instances")
    console.print(f"Freed {sum(purged.byte_count for purged in purged_studies) / 1e6:,.1f} MB")
