"""Recipe files."""

import pytest

from reliomics.core.errors import InputError
from reliomics.modelling.survival.recipe import Recipe, load_recipe


def test_recipe_file_ignores_case_and_rejects_unknown_keys(tmp_path):
    (tmp_path / "r.yaml").write_text("selection: mRMR")
    assert load_recipe(str(tmp_path / "r.yaml")) == Recipe(name="r")
    (tmp_path / "r.yaml").write_text("cascade: {min_ic: 0.8}")
    with pytest.raises(InputError, match=r"cascade\.min_ic: unknown key"):
        load_recipe(str(tmp_path / "r.yaml"))


def test_unknown_learner_is_rejected(tmp_path):
    (tmp_path / "r.yaml").write_text("learner: forrest")
    with pytest.raises(InputError, match=r"learner must be one of cox, adaptive-ridge, .*, got 'forrest'"):
        load_recipe(str(tmp_path / "r.yaml"))
