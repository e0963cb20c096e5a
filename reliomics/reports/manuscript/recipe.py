"""The statements on how a survival recipe turns features into a model."""

from collections.abc import Iterator

from reliomics.modelling.dataset import FeatureDataset
from reliomics.modelling.reliability_weights import describe_reliability_weights
from reliomics.modelling.survival.recipe import EVENTS_PER_TERM, MAX_DEFAULT_FEATURE_COUNT, Recipe
from reliomics.reports.manuscript.run import Statement

_COXNET_TUNING = "whose penalty was selected by the partial likelihood in an inner cross-validation."
_SCORE_MODELS = {
    "adaptive-ridge": (
        "a ridge regression on their leading principal components. The prior variance of the coefficients was "
        "estimated from the marginal likelihood, and each feature's was then multiplied by its score statistic. If "
        "some features had strong evidence of an effect, the model was averaged with one that penalised them only "
        "weakly."
    ),
    "ridge": f"a ridge regression, {_COXNET_TUNING}",
    "lasso": f"the LASSO, {_COXNET_TUNING}",
    "elastic-net": f"an elastic net, {_COXNET_TUNING}",
    "forest": "a random survival forest, which was not tuned. The Cox model was fitted to its out-of-bag score.",
    "boosting": (
        "gradient-boosted trees, whose number was selected in an inner cross-validation. The Cox model was fitted to "
        "their out-of-fold score."
    ),
}
"""How each built-in key of `SCORE_LEARNERS` combines the features."""
_WEIGHTED_LEARNERS = ("adaptive-ridge", "ridge", "lasso", "elastic-net")
_SELECTION_METHODS = {
    "mrmr": "minimum redundancy and maximum relevance (mRMR)",
    "forward": "forward selection on the C-index",
}


def describe_recipe(recipe: Recipe, dataset: FeatureDataset) -> Iterator[Statement]:
    """Describe the terms of `recipe`, and those of its steps that ran on `dataset`."""
    terms = ["log volume"] * (recipe.volume and dataset.has_volume)
    terms += ["clinical covariates"] * bool(dataset.covariates.columns)
    terms += ["a radiomic score" if recipe.is_dense else "radiomic features"] * bool(recipe.features)
    term_list = " and ".join(filter(None, [", ".join(terms[:-1]), terms[-1]]))
    yield Statement("algorithm", "Model", f"Its inputs were {term_list} (recipe {recipe.name}).")
    if recipe.features:
        yield from _describe_screening(recipe, dataset)
        yield from _describe_scaling(recipe)
        yield from _describe_score(recipe, dataset) if recipe.is_dense else _describe_selection(recipe)


def _describe_screening(recipe: Recipe, dataset: FeatureDataset) -> Iterator[Statement]:
    cascade = recipe.cascade
    if recipe.features != ("*",):
        text = f"The candidates were the features that match {', '.join(recipe.features)}."
        yield Statement("feature_selection", "Model", text)
    if recipe.keep:
        text = f"The features that match {', '.join(recipe.keep)} were exempt from screening and selection."
        yield Statement("feature_selection", "Model", text)
    if recipe.volume_normalised:
        yield Statement(
            "scaling", "Model", "Each feature was replaced by its residual from a regression on log volume."
        )
    if dataset.fixed_icc is not None:
        yield Statement("reliability", "Model", "The model used the ICCs of an external table, and not this study's.")
    elif len(dataset.outline_moments) > 1:
        text = f"The model used each feature's lowest ICC over {len(dataset.outline_moments)} sets of segmentations."
        yield Statement("reliability", "Model", text)
    if cascade.min_icc and dataset.has_replicates:
        yield Statement("robust_features", "Model", f"Features with an ICC below {cascade.min_icc:g} were removed.")
    if cascade.min_shift_icc and dataset.has_perturbations:
        text = f"Features with an ICC below {cascade.min_shift_icc:g} under sub-voxel shifts were removed."
        yield Statement("robust_features", "Model", text)
    if cascade.max_correlation:
        text = f"Of two features with a Spearman correlation above {cascade.max_correlation:g}, one was removed."
        yield Statement("redundant_features", "Model", text)


def _describe_scaling(recipe: Recipe) -> Iterator[Statement]:
    transform = ", after log transformation of right-skewed features" * recipe.log_skewed
    scaling = "mapped to normal scores" if recipe.is_dense else f"standardised to mean 0 and SD 1{transform}"
    yield Statement("scaling", "Model", f"Features were {scaling}.")
    if recipe.cascade.max_missing_fraction:
        yield Statement("missing", "Model", "Missing feature values were imputed by probabilistic PCA.")


def _describe_score(recipe: Recipe, dataset: FeatureDataset) -> Iterator[Statement]:
    model = _SCORE_MODELS.get(recipe.learner, f"the learner {recipe.learner}.")
    yield Statement("tuning", "Model", f"The features were combined into the score by {model}")
    if recipe.learner in _WEIGHTED_LEARNERS:
        yield from (Statement("tuning", "Model", text) for text in describe_reliability_weights(dataset))


def _describe_selection(recipe: Recipe) -> Iterator[Statement]:
    if method := _SELECTION_METHODS.get(recipe.selection):
        count = recipe.count or f"one per {EVENTS_PER_TERM} events and at most {MAX_DEFAULT_FEATURE_COUNT}"
        yield Statement("feature_selection", "Model", f"Features were selected by {method}, up to {count}.")
    tuning = "selected by inner cross-validation among" if len(recipe.penalties) > 1 else "fixed at"
    text = f"The ridge penalty per event was {tuning} {', '.join(f'{value:g}' for value in recipe.penalties)}."
    yield Statement("tuning", "Model", text)
