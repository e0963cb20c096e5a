"""`python app -i INPUT -o OUTPUT -m MODELS`: `reliomics run`, with the options of any MONAI Deploy application."""

import argparse
import tempfile
from pathlib import Path

from reliomics.app.cli import main


def run_application() -> None:
    """Apply the SDK's `--log-level` and `--workdir`, and pass the other arguments to `reliomics run`."""
    parser = argparse.ArgumentParser(prog="app", add_help=False, allow_abbrev=False)
    levels = ("DEBUG", "INFO", "WARN", "WARNING", "ERROR", "CRITICAL")
    parser.add_argument("-l", "--log-level", type=str.upper, choices=levels, default="INFO")
    parser.add_argument("-w", "--workdir", type=Path)
    options, run_arguments = parser.parse_known_args()
    if options.workdir:
        try:
            options.workdir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"cannot use {options.workdir} as --workdir: {error.strerror}")
        tempfile.tempdir = str(options.workdir.absolute())
    main(["run", *run_arguments], options.log_level)


if __name__ == "__main__":
    run_application()
