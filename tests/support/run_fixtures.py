"""The fixtures of the tests that drive `reliomics run`."""

from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from reliomics.profiles.profile import load_profile
from tests.support.cli import run_command
from tests.support.signatures import build_example_signature


@pytest.fixture
def run(tmp_path, capfd):
    """Return a function that runs `reliomics run` in this process, and returns its status, stderr and tables."""

    def run_case(directory, *options, output=None):
        output = output or tmp_path / "out"
        status = run_command("run", "-i", directory, "-o", output, "--outlines", 12, *options)
        result = SimpleNamespace(status=status, stderr=capfd.readouterr().err, output=output)
        if (output / "report.csv").exists():
            result.report = pd.read_csv(output / "report.csv", dtype={"patient_id": str})
            result.features = pd.read_csv(output / "features.csv")
            result.series = next(output.glob("*/provenance.json")).parent
        return result

    return run_case


@pytest.fixture(scope="session")
def example_profile(tmp_path_factory):
    """Return a function that saves a lung profile with round coefficients, and returns its directory."""

    def save_profile(**changes):
        directory = tmp_path_factory.mktemp("profile")
        replace(load_profile("lung-ct-paper"), signature=build_example_signature(**changes)).save(directory)
        return directory

    return save_profile
