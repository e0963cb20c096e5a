"""Every classifier with every selection method, and a nested estimate for the best that is free of selection bias."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reliomics.modelling.classification.config import ENSEMBLE
from reliomics.modelling.classification.estimator import ClassifierPipelineConfig
from reliomics.modelling.classification.evaluation import (
    ClassificationFolds,
    ClassifierPredictions,
    PipelineEvaluator,
    PipelineResults,
)
from reliomics.modelling.classification.learners import CLASSIFIERS
from reliomics.modelling.classification.selectors import SELECTORS
from reliomics.modelling.dataset import FeatureDataset

INNER_FOLD_COUNT = 3
COMPARED_MODELS = [name for name in CLASSIFIERS if name != ENSEMBLE]
"""The ensemble is designed to use every feature, so it is not combined with the selection methods."""


@dataclass(frozen=True)
class ClassifierComparison:
    """The result of --compare."""

    predictions: PipelineResults
    """Ordered by classifier, then by selection method."""
    fold_winners: list[ClassifierPipelineConfig]
    """For each fold, the best pipeline in an inner cross-validation on its training patients."""

    @property
    def winner(self) -> ClassifierPipelineConfig:
        """The pipeline with the highest cross-validated AUROC."""
        return _select_best_pipeline(self.predictions)

    @property
    def nested_predictions(self) -> ClassifierPredictions:
        """The test lesions of each fold, scored by that fold's winner."""
        folds = self.predictions[self.winner].folds
        fold_scores, selections = [], []
        for index, (fold, pipeline) in enumerate(zip(folds, self.fold_winners, strict=True)):
            fold_scores.append(self.predictions[pipeline].scores[fold.round_index, fold.test_positions])
            selections.append(self.predictions[pipeline].models[index])
        return ClassifierPredictions(folds, folds.assemble_scores(fold_scores), selections)

    def to_metrics(self) -> dict[str, Any]:
        """Return the comparison's entry in metrics.json."""
        win_counts = Counter(self.fold_winners)
        cells = {
            pipeline: {
                "model": pipeline.model,
                "selection": pipeline.selection,
                "auroc": predictions.auroc,
                "auroc_sd": predictions.auroc_sd,
                "chosen_in_folds": win_counts[pipeline],
            }
            for pipeline, predictions in self.predictions.items()
        }
        nested_auroc = self.nested_predictions.auroc
        return {"winner": cells[self.winner], "auroc_nested": nested_auroc, "cells": list(cells.values())}


def compare_classifiers(
    dataset: FeatureDataset,
    folds: ClassificationFolds,
    base_pipeline: ClassifierPipelineConfig,
    evaluator: PipelineEvaluator,
    rng: np.random.Generator,
) -> ClassifierComparison:
    """Cross-validate the grid, with the `min_icc` and `feature_count` of `base_pipeline`. `rng` draws inner folds."""
    grid = [replace(base_pipeline, model=model, selection=method) for model in COMPARED_MODELS for method in SELECTORS]
    predictions = evaluator.evaluate_pipelines("Models and selection methods", dataset, folds, grid)
    inner_folds = [
        ClassificationFolds.draw(folds.cohort, fold.training_rows, INNER_FOLD_COUNT, 1, rng) for fold in folds
    ]
    inner_results = evaluator.evaluate_on_fold_sets("Nested choice", dataset, inner_folds, grid)
    return ClassifierComparison(predictions, [_select_best_pipeline(results) for results in inner_results])


def _select_best_pipeline(results: PipelineResults) -> ClassifierPipelineConfig:
    return max(results, key=lambda pipeline: np.nan_to_num(results[pipeline].auroc))
