"""Cross-validation of a signature and its comparators, after Müller-Franzes et al. 2022 and Welch et al. 2019."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np
from scipy import stats

from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback
from reliomics.modelling.columns import read_covariates
from reliomics.modelling.config import CrossValidationConfig
from reliomics.modelling.cross_validation import OutOfFoldPredictions, cross_validate, cross_validate_all
from reliomics.modelling.dataset import FeatureDataset
from reliomics.modelling.design import fit_design_matrix
from reliomics.modelling.survival.estimator import RecipeEstimator, fit_final_model, screen_candidates
from reliomics.modelling.survival.folds import SurvivalFolds, SurvivalTarget
from reliomics.modelling.survival.outline_scores import predict_by_outline
from reliomics.modelling.survival.recipe import ICC_GROUP_RECIPES, ICC_PERCENTILE_RECIPES, VOLUME_RECIPE, Recipe
from reliomics.modelling.survival.results import CLINICAL, CLINICAL_AND_VOLUME, FEATURE_SEARCH, SIGNATURE
from reliomics.modelling.survival.search import RecipeCandidate, build_search_experiment, select_by_one_standard_error
from reliomics.modelling.verdict import SHUFFLED, VOLUME_ALONE
from reliomics.stats.bootstrap import PairedBootstrap
from reliomics.stats.resampling import permute_within_groups

SurvivalPredictions = OutOfFoldPredictions[RecipeEstimator]

_PATIENTS_PER_THREAD = 300
"""With fewer patients per thread the arrays are so small that the threads mostly wait for the GIL."""


@dataclass(frozen=True)
class IccGroupResult:
    """The cross-validation of a model restricted to features with high, any or low ICC."""

    feature_count: int
    is_percentile_based: bool
    """Whether the group is the paper's fraction of the features, because too few meet the paper's ICC threshold."""
    c_indices: np.ndarray
    """The C-index of each fold with each sampled outline, flattened."""


@dataclass(frozen=True)
class SurvivalComparison:
    """The signature and its comparators, cross-validated on the same folds."""

    config: CrossValidationConfig
    folds: SurvivalFolds
    predictions: dict[str, SurvivalPredictions]
    c_index: PairedBootstrap
    candidates: tuple[RecipeCandidate, ...]
    selected_candidate: RecipeCandidate
    model: RecipeEstimator
    """The selected candidate, fitted on all patients."""
    final_scores: np.ndarray | None
    """The scores of `model`, if it has features and some fold's model has none. They widen its gains' intervals."""
    outline_c_indices: np.ndarray
    """The signature's C-index with each sampled outline."""
    icc_groups: dict[str, IccGroupResult]
    """The non-empty groups."""
    permuted_c_indices: np.ndarray

    @property
    def fold_c_indices(self) -> np.ndarray:
        """The signature's C-index in each fold that has a comparable pair."""
        c_indices = self.folds.compute_fold_c_indices(self.predictions[SIGNATURE].scores)
        return c_indices[np.isfinite(c_indices)]

    @property
    def search_predictions(self) -> SurvivalPredictions:
        """The predictions of the whole search. They are the signature's unless the final model has no feature."""
        return self.predictions.get(FEATURE_SEARCH, self.predictions[SIGNATURE])

    def count_feature_selections(self) -> Counter[str]:
        """Count the folds whose model has each feature as a term, or among the most important of its score."""
        return Counter(
            name
            for model in self.search_predictions.models
            for name in (model.feature_score_.key_feature_names if model.feature_score_ else model.feature_names_)
        )

    def count_candidate_selections(self, candidate: RecipeCandidate) -> int:
        """Count the folds whose inner cross-validation selected `candidate`."""
        models = self.search_predictions.models
        return sum(model.recipe is candidate.recipe and model.dataset_ is candidate.dataset for model in models)

    def compute_paper_p_values(self) -> dict[str, float]:
        """Test the ICC groups as the paper does, which treats each fold and outline as an independent observation."""
        samples = {name: group.c_indices for name, group in self.icc_groups.items()}
        p_values = {}
        with np.errstate(divide="ignore", invalid="ignore"):
            if len(samples) == 3:
                p_values["Friedman: the three groups"] = stats.friedmanchisquare(*samples.values()).pvalue
            for name in ("high ICC", "low ICC"):
                if name in samples and (samples[name] != samples["all ICC"]).any():
                    pair = samples[name], samples["all ICC"]
                    p_values[f"Wilcoxon: {name} against all"] = stats.wilcoxon(*pair).pvalue
                    p_values[f"Bartlett: the variance of {name} against all"] = stats.bartlett(*pair).pvalue
        return {name: float(p_value) for name, p_value in p_values.items()}

    def to_metrics(self) -> dict[str, Any]:
        """Return the comparison's entries in metrics.json."""

        def summarise_model(name: str) -> dict[str, Any]:
            metrics = {"c_index": self.c_index.get_estimate(name).model_dump()}
            if VOLUME_ALONE in self.c_index:
                metrics["gain_over_volume"] = self.c_index.compute_gain(name, VOLUME_ALONE).model_dump()
            return metrics

        return {
            "plan": self.config.model_dump(),
            "c_index_fold_sd": float(self.fold_c_indices.std()),
            "icc_groups": {
                name: {
                    **summarise_model(name),
                    "features": group.feature_count,
                    "by_share": group.is_percentile_based,
                    "gain_over_all": self.c_index.compute_gain(name, "all ICC").model_dump(),
                    "mean_over_folds_and_outlines": float(group.c_indices.mean()),
                    "sd_over_folds_and_outlines": float(group.c_indices.std()),
                }
                for name, group in self.icc_groups.items()
            },
            "paper_tests_p": self.compute_paper_p_values(),
            "recipes": {
                candidate.label: {
                    **summarise_model(format_candidate_key(candidate)),
                    "folds_chosen_in": self.count_candidate_selections(candidate),
                }
                for candidate in self.candidates
                if len(self.candidates) > 1
            },
        }


def format_candidate_key(candidate: RecipeCandidate) -> str:
    """Return the key of `candidate` in `SurvivalComparison.predictions` and `SurvivalComparison.c_index`."""
    return f"recipe {candidate.label}"


def compare_survival_models(
    candidates: Sequence[RecipeCandidate],
    target: SurvivalTarget,
    config: CrossValidationConfig,
    progress: ProgressCallback,
) -> SurvivalComparison:
    """Cross-validate the search among `candidates` and its comparators, then fit the selected one on all patients.

    Args:
        candidates: From simplest to most complex. The comparators use the first one's data set.
        target: The outcome of each row of the data sets.
        config: The numbers of folds, rounds and permutations, and the seed.
        progress: Called once per fold.

    Raises:
        InputError: If a candidate has nothing to fit, no fold has a comparable pair, or the final fit is degenerate.
    """
    for candidate in candidates:
        _require_columns(candidate)
    dataset, rng = candidates[0].dataset, np.random.default_rng(config.seed)
    folds = SurvivalFolds.draw(dataset.all_rows, target, config.folds, config.rounds, rng)
    if np.isnan(folds.compute_c_index(np.zeros(folds.fold_indices.shape))):
        raise InputError(f"too few events to compare patients within {config.folds} folds: reduce --folds")

    image_dataset = replace(dataset, covariates=read_covariates(dataset.table, ()))
    groups = _build_icc_groups(image_dataset) if dataset.has_replicates else {}
    searches = _build_searches(candidates)
    searches |= {name: [RecipeCandidate("", image_dataset, recipe)] for name, (recipe, _) in groups.items()}
    if len(candidates) > 1:
        searches |= {format_candidate_key(candidate): [candidate] for candidate in candidates}
    null_targets = (target[permute_within_groups(target.evaluation.strata, rng)] for _ in range(config.permutations))
    null_folds = [SurvivalFolds.draw(dataset.all_rows, null, config.folds, 1, rng) for null in null_targets]
    results = _cross_validate_searches(list(searches.values()), folds, null_folds, config.seed, progress)
    predictions = dict(zip(searches, results[: len(searches)], strict=True))
    if dataset.has_volume:
        predictions[VOLUME_ALONE] = _score_by_volume(folds, dataset.volumes_mm3)
    null_results = zip(null_folds, results[len(searches) :], strict=True)
    permuted_c_indices = np.array([null.compute_c_index(result.scores) for null, result in null_results])

    selected = candidates[0]
    if len(candidates) > 1:
        scores = {key: predictions[key].scores for key in map(format_candidate_key, candidates)}
        selected = candidates[select_by_one_standard_error(folds.bootstrap_c_index(scores, rng), list(scores))]
    model = fit_final_model(selected.recipe, selected.dataset.all_rows, target.training, config.seed)
    if not model.feature_names_ and any(candidate.recipe.features for candidate in candidates):
        # The profile then holds a prespecified model, and the reported metrics must be that model's.
        prespecified = replace(selected, recipe=selected.recipe.model_copy(update={"features": ()}))
        predictions[FEATURE_SEARCH] = predictions[SIGNATURE]
        predictions[SIGNATURE] = cross_validate(build_search_experiment([prespecified], folds, rng))
    final_scores = None
    if model.feature_names_ and not all(fold_model.feature_names_ for fold_model in predictions[SIGNATURE].models):
        final_scores = model.learner_.predict(model.training_z_)
    c_index = folds.estimate_c_index({name: result.scores for name, result in predictions.items()}, rng, final_scores)

    signature_scores, group_scores = predictions[SIGNATURE].scores[None], []
    if any(candidate.dataset.has_replicates for candidate in candidates):
        signature_scores, *group_scores = predict_by_outline([predictions[name] for name in (SIGNATURE, *groups)])
    icc_groups = {}
    for (name, (recipe, feature_count)), outline_scores in zip(groups.items(), group_scores, strict=True):
        c_indices = folds.compute_fold_c_indices(outline_scores)
        is_percentile_based = recipe is not ICC_GROUP_RECIPES[name]
        icc_groups[name] = IccGroupResult(feature_count, is_percentile_based, c_indices[np.isfinite(c_indices)])
    return SurvivalComparison(
        config=config,
        folds=folds,
        predictions=predictions,
        c_index=c_index,
        candidates=tuple(candidates),
        selected_candidate=selected,
        model=model,
        final_scores=final_scores,
        outline_c_indices=folds.compute_c_index(signature_scores),
        icc_groups=icc_groups,
        permuted_c_indices=permuted_c_indices,
    )


def _build_searches(candidates: Sequence[RecipeCandidate]) -> dict[str, Sequence[RecipeCandidate]]:
    """Return the candidates of the signature, of its voxel-shuffled control and of the clinical comparators."""
    datasets = {id(candidate.dataset): candidate.dataset for candidate in candidates}
    shuffled_datasets = {key: dataset.with_shuffled_voxels() for key, dataset in datasets.items()}
    searches = {SIGNATURE: candidates}
    if all(dataset.has_perturbations for dataset in datasets.values()):
        searches[SHUFFLED] = [
            replace(candidate, dataset=shuffled_datasets[id(candidate.dataset)]) for candidate in candidates
        ]
    if (dataset := candidates[0].dataset).covariates.columns:
        searches[CLINICAL] = [RecipeCandidate("", dataset, VOLUME_RECIPE.model_copy(update={"volume": False}))]
        if dataset.has_volume:
            searches[CLINICAL_AND_VOLUME] = [RecipeCandidate("", dataset, VOLUME_RECIPE)]
    return searches


def _cross_validate_searches(
    searches: Sequence[Sequence[RecipeCandidate]],
    folds: SurvivalFolds,
    null_folds: Sequence[SurvivalFolds],
    seed: int,
    progress: ProgressCallback,
) -> list[SurvivalPredictions]:
    """Run each of `searches` on `folds`, and then the first on each of `null_folds`, whose models are discarded.

    Every run starts from the same generator state, so that comparisons between runs are paired.
    """
    experiments = [build_search_experiment(search, folds, np.random.default_rng([seed, 1])) for search in searches]
    experiments += [
        replace(
            build_search_experiment(searches[0], null, np.random.default_rng([seed, 1])), extract_model=_discard_model
        )
        for null in null_folds
    ]
    thread_count = min(joblib.cpu_count(), 1 + len(experiments[0].x) // _PATIENTS_PER_THREAD)
    return cross_validate_all(
        experiments, backend="threads", worker_count=thread_count, stage="Cross-validating", progress=progress
    )


def _discard_model(_: object) -> None:
    return None


def _score_by_volume(folds: SurvivalFolds, volumes_mm3: np.ndarray) -> SurvivalPredictions:
    """Use log volume as the score, with the sign that gives a C-index of at least 0.5.

    If it were fitted per fold, a weak effect would take the sign opposite to that in the test rows. Its C-index would
    fall below 0.5, and every gain over it would be optimistically biased.
    """
    scores = np.tile(np.log(volumes_mm3), (len(folds.fold_indices), 1))
    return OutOfFoldPredictions(folds, scores if folds.compute_c_index(scores) >= 0.5 else -scores, [])


def _build_icc_groups(dataset: FeatureDataset) -> dict[str, tuple[Recipe, int]]:
    """Return the recipe and the feature count of each non-empty ICC group."""

    def count_features(recipe: Recipe) -> int:
        return len(fit_design_matrix(dataset.all_rows, recipe).source_indices)

    groups = {name: (recipe, count_features(recipe)) for name, recipe in ICC_GROUP_RECIPES.items()}
    for name, recipe in ICC_PERCENTILE_RECIPES.items():
        if groups[name][1] < (recipe.count or 1):
            groups[name] = recipe, count_features(recipe)
    return {name: (recipe, feature_count) for name, (recipe, feature_count) in groups.items() if feature_count}


def _require_columns(candidate: RecipeCandidate) -> None:
    data, recipe = candidate.dataset.all_rows, candidate.recipe
    screening = screen_candidates(data, recipe)
    if recipe.features and not screening.feature_counts["candidate features"]:
        patterns = ", ".join(recipe.features)
        raise InputError(f"recipe {candidate.label!r}: no feature of the study matches features={patterns}")
    has_fixed_columns = fit_design_matrix(data, recipe.model_copy(update={"features": ()})).fixed_count
    if not (has_fixed_columns or len(screening.column_indices)):
        steps = "; ".join(f"{step}: {count}" for step, count in screening.feature_counts.items())
        raise InputError(f"recipe {candidate.label!r}: no feature passes screening ({steps}); relax its cascade")
