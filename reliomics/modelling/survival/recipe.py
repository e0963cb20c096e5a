"""Recipes: the settings of every step from a study's features to a survival model."""

from collections.abc import Sequence
from glob import has_magic
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from reliomics.core.errors import InputError
from reliomics.core.settings import read_yaml
from reliomics.modelling.dense_features import DENSE_CASCADE
from reliomics.modelling.design import DesignConfig
from reliomics.modelling.selection import ScreeningConfig
from reliomics.modelling.survival.learners import SURVIVAL_LEARNERS
from reliomics.modelling.survival.score_learners import SCORE_LEARNERS
from reliomics.reliability.whitelist import HIGH_ICC, LOW_ICC

EVENTS_PER_TERM = 10
MAX_DEFAULT_FEATURE_COUNT = 5
_SELECTION_KEYS = ("selection", "count", "max_score_shift_sd", "penalties", "log_skewed")
"""The keys that only a learner in `SURVIVAL_LEARNERS` uses."""


class Recipe(DesignConfig):
    """The design matrix, feature selection and learner of a survival model. The fields are a recipe file's keys."""

    name: str = "default"
    description: str = ""
    region: Literal["largest-slice", "volume"] | None = None
    """Among several studies, use only those that measure this region."""
    selection: Literal["mrmr", "forward", "all"] = "mrmr"
    """`forward` maximises the training C-index; `all` keeps every feature that passes screening."""
    count: PositiveInt | None = None
    """Number of features to select. None is one per `EVENTS_PER_TERM` events, up to five."""
    max_score_shift_sd: PositiveFloat | None = 0.25
    """Forward selection rejects a feature if over 5% of grid shifts would change the score by more than this many SDs.
    Reproducible features can give an unstable score when they are correlated and their coefficients have opposite
    signs."""
    learner: str = "cox"
    """A key of `SURVIVAL_LEARNERS`, which are fitted on selected features, or of `SCORE_LEARNERS`, which take all."""
    penalties: tuple[NonNegativeFloat, ...] = Field((0.03, 0.1, 0.3, 1.0, 3.0, 10.0), min_length=1)
    """Ridge penalties on the features, per event; 1 roughly halves a coefficient. Among several, an inner
    cross-validation selects one, or drops the features if they add nothing to volume and the covariates."""

    @field_validator("region", "selection", "learner", mode="before")
    @classmethod
    def _convert_to_lower_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _fill_dependent_defaults(cls, values: Any) -> Any:
        """Keep the features named in full, unless a key asks for screening or selection, and relax a dense cascade."""
        if not isinstance(values, dict):
            return values
        features, keep = values.get("features"), values.get("keep", ())
        if isinstance(features, list | tuple) and isinstance(keep, list | tuple):
            if not values.keys() & {"keep", "cascade", "count"}:
                keep = [name for name in features if isinstance(name, str) and not has_magic(name)]
            values = values | {"keep": keep, "features": [*features, *(name for name in keep if name not in features)]}
        cascade = values.get("cascade", {})
        if str(values.get("learner")).lower() in SCORE_LEARNERS and isinstance(cascade, dict):
            values = values | {"cascade": DENSE_CASCADE.model_dump() | cascade}
        return values

    @property
    def is_dense(self) -> bool:
        """Whether the learner combines all screened features into one radiomic score."""
        return self.learner in SCORE_LEARNERS

    @property
    def named_features(self) -> list[str]:
        """The entries of `features` and `keep` that are names, and not patterns."""
        return [name for name in dict.fromkeys(self.features + self.keep) if not has_magic(name)]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if not self.features and not self.volume:
            raise ValueError("features must not be empty when volume is false")
        if self.learner not in (learner_names := [*SURVIVAL_LEARNERS, *SCORE_LEARNERS]):
            raise ValueError(f"learner must be one of {', '.join(learner_names)}, got {self.learner!r}")
        changed_keys = [key for key in _SELECTION_KEYS if getattr(self, key) != Recipe.model_fields[key].default]
        if self.is_dense and changed_keys:
            raise ValueError(f"{changed_keys[0]} does not apply to learner {self.learner!r}, which takes every feature")
        if self.selection == "all" and min(self.penalties) == 0:
            raise ValueError(f"selection 'all' needs penalties above 0, got {list(self.penalties)}")
        return self


DEFAULT_RECIPE = Recipe(
    description="adaptive ridge Cox model on log volume and every feature, with reliability weighting the penalty",
    learner="adaptive-ridge",
)
MRMR_RECIPE = Recipe(
    name="mrmr", description="ridge Cox model on log volume and up to five reliable features chosen by mRMR"
)
VOLUME_RECIPE = Recipe(name="volume", description="Cox model on log volume alone", features=())
PAPER_RECIPE = Recipe(
    name="paper",
    description="unpenalised Cox model on three features by forward selection (Müller-Franzes et al. 2022)",
    cascade=ScreeningConfig(icc_form="paper", min_icc=HIGH_ICC, max_correlation=None),
    volume=False,
    log_skewed=False,
    selection="forward",
    count=3,
    penalties=(0,),
)
_LEARNER_RECIPES = [
    Recipe(name=learner, description=f"{description}, from scikit-survival", learner=learner)
    for learner, description in {
        "ridge": "ridge Cox model on log volume and every feature",
        "lasso": "LASSO Cox model on log volume and every feature",
        "elastic-net": "elastic-net Cox model on log volume and every feature",
        "forest": "Cox model on log volume and the score of a random survival forest",
        "boosting": "Cox model on log volume and the score of gradient-boosted trees",
    }.items()
]
BUILT_IN_RECIPES = {
    recipe.name: recipe for recipe in (DEFAULT_RECIPE, *_LEARNER_RECIPES, MRMR_RECIPE, PAPER_RECIPE, VOLUME_RECIPE)
}


def _build_icc_group_recipe(**limits: Any) -> Recipe:
    cascade = ScreeningConfig(
        icc_form="paper", **{"min_icc": None, "min_shift_icc": None, "max_correlation": None, **limits}
    )
    return PAPER_RECIPE.model_copy(update={"cascade": cascade, "max_score_shift_sd": None})


ICC_GROUP_RECIPES = {
    "high ICC": _build_icc_group_recipe(min_icc=HIGH_ICC),
    "all ICC": _build_icc_group_recipe(),
    "low ICC": _build_icc_group_recipe(max_icc=LOW_ICC),
}
"""The paper's three groups, which are screened only by the ICC over outlines."""
ICC_PERCENTILE_RECIPES = {
    "high ICC": _build_icc_group_recipe(icc_percentiles=(100 - 100 * 77 / 439, 100)),
    "low ICC": _build_icc_group_recipe(icc_percentiles=(0, 100 * 25 / 439)),
}
"""Fallbacks for a group with too few features: the fractions that the paper's thresholds kept (77 and 25 of 439)."""


def load_recipes(names: Sequence[str], *, volume_normalised: bool = False) -> list[Recipe]:
    """Load each of `names`, or the default recipe if there are none. `volume_normalised` turns that key on in all."""
    recipes = [load_recipe(name) for name in names] or [DEFAULT_RECIPE]
    return [
        recipe.model_copy(update={"volume_normalised": True}) if volume_normalised else recipe for recipe in recipes
    ]


def load_recipe(name: str) -> Recipe:
    """Load a built-in recipe by name, or a YAML file. Keys that the file omits take their default values.

    Raises:
        InputError: If `name` is neither, or the file is invalid.
    """
    if name.lower() in BUILT_IN_RECIPES:
        return BUILT_IN_RECIPES[name.lower()]
    if not (path := Path(name)).is_file():
        raise InputError(f"recipe must be a YAML file or one of {', '.join(BUILT_IN_RECIPES)}, got {name!r}")
    recipe = Recipe.parse(read_yaml(path), path)
    return recipe if "name" in recipe.model_fields_set else recipe.model_copy(update={"name": path.stem})
