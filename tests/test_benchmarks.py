"""The benchmarks are too slow to run as tests, but their imports must follow the library's renames."""

import importlib

import pytest

from tests.support.documentation import ROOT

EXTERNAL_SCRIPTS = {"features_filters_peers", "features_ibsi_peers", "features_pictologics"}
"""These run in another interpreter, with other packages."""
MODULES = sorted({path.stem for path in ROOT.glob("benchmarks/*.py")} - EXTERNAL_SCRIPTS)


@pytest.mark.parametrize("module", MODULES)
def test_benchmark_imports(module):
    importlib.import_module(f"benchmarks.{module}")
