import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.run_fixtures"]


def pytest_addoption(parser):
    parser.addoption(
        "--update-expected", action="store_true", help="rewrite tests/regression/expected/ for the selected tests"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public data sets. Tests that use it are skipped if it does not exist."""
    directory = Path(os.environ.get("RELIOMICS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no public data sets: set RELIOMICS_DATA to their directory")
    return directory


@pytest.fixture(scope="session")
def dicom_case(real_data, tmp_path_factory):
    """A function that extracts a public DICOM case by name and returns its directory, which tests must not modify."""
    root = tmp_path_factory.mktemp("dicom")

    def extract_case(name):
        if not (root / name).exists():
            with tarfile.open(real_data / "dicom" / f"{name}.tar.xz") as archive:
                archive.extractall(root, filter="data")
        return root / name

    return extract_case
