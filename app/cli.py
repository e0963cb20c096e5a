"""The `reliomics` command."""

import atexit
import gc
import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from reliomics import __version__
from reliomics.app.commands import (
    classify,
    compare_preprocessing,
    demo,
    extract,
    import_table,
    maps,
    profile,
    reliability,
    run,
    sampler,
    serve,
    spool,
    train,
    validate,
)
from reliomics.app.console import console
from reliomics.app.interrupts import exit_on_signal
from reliomics.core.errors import InputError


class _RootGroup(TyperGroup):
    """The top-level command. It keeps `--help` from showing `<bool>` beside flags, which take no value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _clear_flag_metavars(self, ctx)
        return super().parse_args(ctx, args)


def _clear_flag_metavars(command: Any, context: Any) -> None:
    for parameter in command.get_params(context):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _clear_flag_metavars(subcommand, context)


cli = typer.Typer(
    cls=_RootGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS_BY_PANEL: dict[str, dict[str, Any]] = {
    "One case": {"demo": demo.demo, "run": run.run, "maps": maps.maps},
    "A cohort, in the order of a study": {
        "extract": extract.extract,
        "import": import_table.import_table,
        "reliability": reliability.reliability,
        "train": train.train,
        "classify": classify.classify,
        "validate": validate.validate,
    },
    "Settings and samplers": {
        "compare-preprocessing": compare_preprocessing.compare_preprocessing,
        "profile": profile.profile,
    },
    "Behind a PACS": {"serve": serve.serve},
}
for panel, commands in _COMMANDS_BY_PANEL.items():
    for name, command in commands.items():
        cli.command(name, rich_help_panel=panel)(command)
cli.add_typer(sampler.group, name="sampler", rich_help_panel="Settings and samplers")
cli.add_typer(spool.group, name="spool", rich_help_panel="Behind a PACS")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"reliomics {__version__}")
        raise typer.Exit


@cli.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Radiomic features and survival risk, with the uncertainty of the tumour outline. For research only."""


def main(argv: list[str] | None = None, log_level: str = "INFO") -> None:
    """Run the command in `argv`, or in `sys.argv`. Invalid input prints one line and exits with status 2."""
    # Importing torch and highdicom makes millions of objects that live to the end. Searching them for cycles, while
    # they load and again at exit, would take a quarter of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logger = logging.getLogger("reliomics")
    logger.setLevel(log_level)
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    try:
        with exit_on_signal():
            cli(argv, prog_name="reliomics")
    except (InputError, OSError) as error:  # OSError: a full disk or an unwritable directory
        console.print(f"error: {' '.join(str(error).split())}")
        sys.exit(2)
