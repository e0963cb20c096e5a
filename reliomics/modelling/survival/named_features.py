"""Features that a recipe names in full: each is in the model, or the reason is reported under its name."""

from collections.abc import Sequence
from difflib import get_close_matches

from reliomics.core.errors import InputError
from reliomics.modelling.design import match_feature_names, match_features
from reliomics.modelling.survival.estimator import RecipeEstimator, screen_candidates
from reliomics.modelling.survival.search import RecipeCandidate


def require_named_features(candidates: Sequence[RecipeCandidate]) -> None:
    """Raise `InputError` if a recipe names a feature that none of the studies has."""
    names = tuple(dict.fromkeys(name for candidate in candidates for name in candidate.dataset.study.given.columns))
    for recipe in (candidate.recipe for candidate in candidates):
        for name in recipe.named_features:
            if not len(match_feature_names(names, (name,))):
                suggestion = "".join(f"; the closest is {match}" for match in get_close_matches(name, names, 1))
                raise InputError(f"recipe {recipe.name!r}: no feature of the study matches {name}{suggestion}")


def explain_omitted_features(model: RecipeEstimator) -> list[str]:
    """Return a warning for each feature that the recipe of `model` names, but that `model` does not use."""
    recipe, dataset = model.recipe, model.dataset_
    if not recipe.named_features:
        return []
    rejections = screen_candidates(dataset.all_rows, recipe).rejections
    failed_steps = dict(zip(match_features(dataset, recipe.features).tolist(), rejections, strict=True))
    used_names, reasons = set(model.used_feature_names_), {}
    for name in recipe.named_features:
        if not len(indices := match_features(dataset, (name,))):
            reasons[name] = "on a single slice it is not measured, or depends on the slice spacing"
        for index in indices.tolist():
            if failed_steps[index]:
                reasons[dataset.feature_names[index]] = f"it fails the screening step '{failed_steps[index]}'"
            elif dataset.feature_names[index] not in used_names:
                reasons[dataset.feature_names[index]] = (
                    f"the learner {recipe.learner} gave it no weight"
                    if recipe.is_dense
                    else "selection preferred other terms, or it added nothing in the inner cross-validation"
                )
    return [f"The recipe names {name}, which is not in the model: {reason}." for name, reason in reasons.items()]
