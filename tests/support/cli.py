"""Running the command line in the test's own process."""

import pytest

from reliomics.app.cli import main


def run_command(*arguments):
    """Run `reliomics ARGUMENTS` and return its exit code."""
    with pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    return exit_info.value.code
