"""Running external validators."""

import shutil
import subprocess
import sysconfig

import pytest


def run_tool(name, *arguments):
    """Run an external program and return its stdout and stderr. Skip the test if it is not installed."""
    if not (program := shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))):
        pytest.skip(f"{name} is not installed")
    process = subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, errors="replace", timeout=120
    )
    return process.stdout + process.stderr
