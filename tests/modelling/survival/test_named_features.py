"""A feature that a recipe names is in the model, or the reason is given under its name."""

import pytest

from reliomics.core.errors import InputError
from reliomics.modelling.survival.recipe import Recipe
from tests.support.survival_studies import (
    FEATURE_NAMES,
    GRID_SENSITIVE,
    SIGNAL,
    UNRELIABLE,
    train_fast,
    write_survival_study,
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_survival_study(tmp_path_factory.mktemp("study"), 50)


def test_named_features_are_kept_though_unreliable_redundant_or_uninformative(study):
    names = [SIGNAL, UNRELIABLE, GRID_SENSITIVE, *FEATURE_NAMES[-4:]]
    result = train_fast(study, fold_count=2, recipes=[Recipe(features=names)])
    assert set(result.profile.signature.feature_names) == set(names)


def test_kept_feature_precedes_the_selected_ones(study):
    result = train_fast(study, fold_count=2, recipes=[Recipe(keep=[FEATURE_NAMES[-1]], count=1)])
    assert result.profile.signature.feature_names == [FEATURE_NAMES[-1], SIGNAL]


def test_omitted_feature_is_named_with_the_reason(study):
    recipe = Recipe(features=(SIGNAL, UNRELIABLE, FEATURE_NAMES[6]), count=1)
    warnings = " ".join(train_fast(study, fold_count=2, recipes=[recipe]).results.warnings)
    assert f"{UNRELIABLE}, which is not in the model: it fails the screening step 'ICC of 0.9" in warnings
    assert f"{FEATURE_NAMES[6]}, which is not in the model: selection preferred" in warnings
    assert SIGNAL not in warnings


def test_misspelled_feature_is_rejected(study):
    with pytest.raises(InputError, match="Entrpy; the closest is original_firstorder_Entropy"):
        train_fast(study, recipes=[Recipe(features=(SIGNAL, "original_firstorder_Entrpy"))])
