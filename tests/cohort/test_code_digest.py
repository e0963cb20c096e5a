"""An edit to any module that an extraction imports invalidates the stored results. The edits go to a source copy."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import reliomics
from reliomics.cohort import code_digest
from reliomics.cohort.code_digest import compute_code_digest
from reliomics.cohort.extraction import extract_cohort
from reliomics.cohort.manifest import read_manifest
from reliomics.profiles.profile import load_profile
from reliomics.reliability.preprocessing.config import load_experiment
from reliomics.reliability.preprocessing.extraction import measure_pipelines
from tests.support.ct_cohorts import write_cohort

SOURCE_ROOT = Path(reliomics.__file__).parent
LIST_IMPORTED_MODULES_SCRIPT = """
import json, sys
from pathlib import Path
from reliomics.cohort.extraction import extract_cohort
from reliomics.cohort.settings_selection import select_settings
from reliomics.cohort.sources import read_cohort

cohort = read_cohort(Path("cohort.csv"))
extract_cohort(cohort, Path("other"), select_settings(cohort, profile="settings.yaml"), outlines=2, jobs=1)
print(json.dumps([name for name in sys.modules if name.partition(".")[0] == "reliomics"]))
"""


@pytest.fixture
def source_copy(tmp_path, monkeypatch):
    """A copy of the package's source, which the code digest reads instead of the installed source."""
    ignored = shutil.ignore_patterns("__pycache__")
    root = shutil.copytree(SOURCE_ROOT, tmp_path / "source", symlinks=True, ignore=ignored)
    monkeypatch.setattr(code_digest, "_SOURCE_ROOT", root)
    compute_code_digest.cache_clear()
    yield root
    compute_code_digest.cache_clear()


def edit_module(root, module_name):
    """Append a statement to a module under `root`, and clear the digest's per-process cache."""
    stem = root.joinpath(*module_name.split(".")[1:])
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    assert path.resolve().is_relative_to(root.resolve()), f"{module_name} is outside the copy"
    path.write_bytes(path.read_bytes() + b"EDITED = True\n")
    compute_code_digest.cache_clear()


def list_computing_modules(cohort_directory):
    """List the modules that a real extraction imports, and those that they can import lazily."""
    grimp = pytest.importorskip("grimp")
    command = [sys.executable, "-c", LIST_IMPORTED_MODULES_SCRIPT]
    output = subprocess.run(command, cwd=cohort_directory, check=True, stdout=subprocess.PIPE).stdout
    imported = set(json.loads(output))
    graph = grimp.build_graph("reliomics", exclude_type_checking_imports=True, cache_dir=None)
    return sorted(imported.union(*(graph.find_upstream_modules(name) for name in imported)))


def extract_result_key(directory):
    settings = load_profile(directory / "settings.yaml").settings
    study = extract_cohort(read_manifest(directory / "cohort.csv"), directory / "study", settings, outlines=2, jobs=1)
    (path,) = (directory / "study" / "outlines").iterdir()
    assert path.stem == study.lesions["key"].item()
    return path.stem


def test_edit_to_any_computing_module_invalidates_study(tmp_path, source_copy):
    directory = write_cohort(tmp_path, patient_count=1)
    module_names = list_computing_modules(directory)
    assert {"reliomics.cohort.runner", "reliomics.preprocessing.mr.bias", "reliomics.core.errors"} < set(module_names)

    key = extract_result_key(directory)
    edit_module(source_copy, "reliomics.reports")
    assert extract_result_key(directory) == key
    digest, ignored_modules = compute_code_digest(), []
    for name in module_names:
        edit_module(source_copy, name)
        previous_digest, digest = digest, compute_code_digest()
        if digest == previous_digest:
            ignored_modules.append(name)
    assert ignored_modules == []
    assert extract_result_key(directory) != key


def test_edit_to_comparison_code_invalidates_its_cache(tmp_path, source_copy):
    directory = write_cohort(tmp_path, patient_count=1)
    (directory / "pipelines.yaml").write_text("pipelines: {raw: [], clipped: [{step: clip, low: 0, high: 50}]}")
    (directory / "params.yaml").write_text("featureClass: {firstorder: [Mean]}")
    experiment = load_experiment(
        directory / "cohort.csv", pipelines_path=directory / "pipelines.yaml", params_path=directory / "params.yaml"
    )
    cache_files = set()
    for name in ("reliomics.reports", "reliomics.reliability.preprocessing.extraction", "reliomics.features"):
        edit_module(source_copy, name)
        measure_pipelines(experiment, directory / "out", jobs=1)
        cache_files.update((directory / "out").glob(".*/*.parquet"))
    assert len(cache_files) == 3


def test_digest_is_independent_of_source_location(source_copy, monkeypatch):
    digest = compute_code_digest()
    monkeypatch.setattr(code_digest, "_SOURCE_ROOT", source_copy.rename(source_copy.with_name("moved")))
    compute_code_digest.cache_clear()
    assert compute_code_digest() == digest


def test_missing_package_raises(source_copy):
    (source_copy / "preprocessing").rename(source_copy / "renamed")
    with pytest.raises(FileNotFoundError, match=r"package 'preprocessing' has no \.py file"):
        compute_code_digest()
