import json
import shlex
import tarfile
from pathlib import Path

import pytest

from reliomics.app.cli import main
from tests.support.snapshots import assert_snapshots_match, format_snapshot

REGRESSION_DIRECTORY = Path(__file__).parent


@pytest.fixture(autouse=True)
def _extract_release_files(tmp_path, monkeypatch):
    """Run each test in a fresh copy of the files that release 0.1.0 wrote. README.md lists them."""
    with tarfile.open(REGRESSION_DIRECTORY / "release-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_cli():
    """A function that runs one `reliomics` command line in this process and asserts its exit code."""

    def run_command_line(command_line, exit_code=0):
        with pytest.raises(SystemExit) as exit_info:
            main(shlex.split(command_line))
        assert exit_info.value.code == exit_code, command_line

    return run_command_line


@pytest.fixture
def check_snapshot(request):
    """A function that compares a snapshot with expected/NAME.json, or rewrites that file under --update-expected."""

    def compare_or_update(name, snapshot, tolerance=1e-5):
        path = REGRESSION_DIRECTORY / "expected" / f"{name}.json"
        if request.config.getoption("--update-expected"):
            path.write_text(format_snapshot(snapshot) + "\n")
        assert_snapshots_match(snapshot, json.loads(path.read_text()), tolerance)

    return compare_or_update
