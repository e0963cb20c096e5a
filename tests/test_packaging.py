"""Checks pyproject.toml against the source tree. The test environment hides both an undeclared dependency and a data
file that the wheel lacks."""

import re
import sys
import tomllib
from fnmatch import fnmatch
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.documentation import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SOURCE_DIRECTORIES = ("reliomics", "app", "operators")
OPTIONAL_MODULES = {"huggingface_hub", "radiomics", "transformers", "trimesh"}
"""The modules that the extras `deep` and `pyradiomics` install."""
INDIRECTLY_LOADED_DISTRIBUTIONS = {
    *("holoscan-cu13", "nvidia-cuda-runtime"),  # MONAI Deploy loads both
    "nibabel",  # MONAI's LoadImage reads a bundle's input with it
    *("pyjpegls", "pylibjpeg", "pylibjpeg-libjpeg", "pylibjpeg-openjpeg"),  # pydicom's decoder plugins
}
IMPORT_PATTERN = re.compile(r"^\s*(?:import (\w+)[\w.]*(?: as \w+)?(?:  #.*)?$|from (\w+)[\w.]* import )", re.MULTILINE)


def find_third_party_modules():
    paths = [path for name in SOURCE_DIRECTORIES for path in (ROOT / name).rglob("*.py")]
    modules = {"".join(groups) for path in paths for groups in IMPORT_PATTERN.findall(path.read_text())}
    return modules - sys.stdlib_module_names - {"reliomics"}


def test_declared_dependencies_equal_used_distributions():
    distributions_by_module = packages_distributions()
    imported_distributions = {
        canonicalize_name(distribution)
        for module in find_third_party_modules() - OPTIONAL_MODULES
        for distribution in distributions_by_module[module]
    }
    requirements = [Requirement(line) for line in PYPROJECT["project"]["dependencies"]]
    declared_distributions = {canonicalize_name(requirement.name) for requirement in requirements}
    assert declared_distributions == imported_distributions | INDIRECTLY_LOADED_DISTRIBUTIONS


def test_package_data_patterns_match_every_data_file():
    patterns = PYPROJECT["tool"]["setuptools"]["package-data"]["*"]
    paths = [path for name in (*SOURCE_DIRECTORIES, "models") for path in (ROOT / name).rglob("*")]
    file_names = {path.name for path in paths if path.is_file() and "__pycache__" not in path.parts}
    unpackaged_names = {name for name in file_names if not any(fnmatch(name, item) for item in ("*.py", *patterns))}
    assert unpackaged_names == {"Makefile", "requirements.txt"}
