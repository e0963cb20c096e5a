"""docs/api-reference.md covers every public name, whose docstrings are complete and have correct examples."""

import doctest
import inspect
import pkgutil
import re

import numpy as np
import pytest

import reliomics
from reliomics.phantom import write_lung_cohort
from tests.support.documentation import ROOT

IDENTIFIERS = re.findall(r"^::: (.*)", (ROOT / "docs" / "api-reference.md").read_text(), flags=re.MULTILINE)
COHORT_NAMES = ("extract", "import_features", "train", "classify", "validate", "Study")
"""In the order of the reference page, since each example may use the outputs of earlier ones."""
LESION_NAMES = [name for name in reliomics.__all__ if name not in (*COHORT_NAMES, "InputError")]


def check_examples(names):
    """Run the docstring examples of the top-level `names` in one namespace, and check their printed results."""
    text = "\n\n".join(inspect.getdoc(getattr(reliomics, name)) for name in names)
    assert text.count("\nExamples:\n") == len(names)
    examples = doctest.DocTestParser().get_doctest(text, {"reliomics": reliomics, "np": np}, "examples", None, 0)
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0


def test_reference_has_every_top_level_name():
    assert [name for name in reliomics.__all__ if f"reliomics.{name}" not in IDENTIFIERS] == []


def test_reference_has_every_name_that_a_user_page_imports():
    text = "\n".join(page.read_text() for page in ROOT.glob("docs/*.md") if page.name != "extending.md")
    imports = re.findall(r"^from (reliomics\S*) import (.*)", text, flags=re.MULTILINE)
    imported = {f"{module}.{name}" for module, names in imports for name in names.split(", ")}
    assert imported and imported <= set(IDENTIFIERS)


@pytest.mark.parametrize("identifier", IDENTIFIERS)
def test_docstring_describes_the_parameters_and_the_result(identifier):
    documented = pkgutil.resolve_name(identifier)
    docstring = inspect.getdoc(documented)
    assert docstring
    if inspect.isfunction(documented):
        signature = inspect.signature(documented)
        assert signature.parameters.keys() - {"self"} <= set(re.findall(r"^    \**(\w+):", docstring, re.MULTILINE))
        assert ("\nReturns:\n" in docstring) == (signature.return_annotation is not None)


@pytest.mark.parametrize("name", LESION_NAMES)
def test_example_for_one_lesion_prints_its_result(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_examples([name])


@pytest.mark.slow
def test_examples_for_a_cohort_print_their_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lung_cohort(np.random.default_rng(0), 40, tmp_path)
    check_examples(COHORT_NAMES)
