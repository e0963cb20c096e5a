"""`reliomics run` as its own process, which is when it forks a worker."""

import json
import os
import subprocess
import sys

import numpy as np
import pydicom
import pytest

from reliomics.phantom import lung_phantom, write_dicom
from tests.support.cli import run_command

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a single core gets no worker")

UNUSED_MODULES = {
    "dask",
    "gevent",
    "matplotlib",
    "monai.transforms",
    "nibabel",
    "openpyxl",
    "pynetdicom",
    "reportlab",
    "requests",
    "scipy.optimize",
    "scipy.stats",
    "skimage",
    "sklearn",
    "sksurv",
    "torch",
}
"""Each is slow to import. torch and matplotlib are the worker's."""

LISTING_COMMAND = """
import json, sys
from reliomics.app.cli import main
try:
    main()
finally:
    print(json.dumps(list(sys.modules)))
"""


def run_in_new_process(*arguments):
    """Return the names of the modules that a successful command imports."""
    process = subprocess.run([sys.executable, "-c", LISTING_COMMAND, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return set(json.loads(process.stdout.splitlines()[-1]))


def test_run_leaves_slow_imports_to_a_worker_that_changes_no_result(tmp_path):
    write_dicom(*lung_phantom(np.random.default_rng(0), 24, spacing_mm=(2, 2, 4)), tmp_path / "in")
    arguments = ("run", "-i", tmp_path / "in", "--outlines", "12", "-o")
    assert not UNUSED_MODULES & run_in_new_process(*arguments, tmp_path / "worker")
    assert run_command(*arguments, tmp_path / "single") == 0

    def find_both(name):
        return (next((tmp_path / output).rglob(name)) for output in ("worker", "single"))

    for name in ("report.csv", "features.csv", "report.html"):
        actual, expected = (path.read_bytes() for path in find_both(name))
        assert actual == expected, name
    assert expected.count(b"data:image/jpeg") == 2
    actual, expected = (pydicom.dcmread(path).PixelData for path in find_both("outlines.dcm"))
    assert actual == expected


def test_the_figures_need_neither_pandas_nor_the_pipeline():
    program = "import sys, reliomics.reports.case.figures; print({'pandas', 'pydicom', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize("arguments", [["--version"], ["run", "--help"]])
def test_help_imports_no_numerical_library(arguments):
    assert "numpy" not in run_in_new_process(*arguments)
