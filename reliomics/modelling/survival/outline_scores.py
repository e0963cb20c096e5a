"""Out-of-fold risk scores under each sampled outline."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reliomics.modelling.cross_validation import OutOfFoldPredictions
from reliomics.modelling.survival.estimator import RecipeEstimator


def predict_by_outline(results: Sequence[OutOfFoldPredictions[RecipeEstimator]]) -> np.ndarray:
    """Score each sampled outline of each patient with the model of the fold that tests the patient.

    Each study's outlines are read once for all results.

    Args:
        results: Cross-validations on the same folds, over all rows of their data sets.

    Returns:
        Shape (results, outlines, rounds, patients). A patient with fewer outlines than others, as with real readers,
        repeats them.
    """
    folds = results[0].folds
    model_indices = folds.assemble_scores(
        [np.full(len(fold.test_rows), index) for index, fold in enumerate(folds)]
    ).astype(int)
    all_models = [model for result in results for model in result.models]
    outline_scores: dict[tuple[int, int, int], np.ndarray] = {}
    for study in {id(model.dataset_.study): model.dataset_.study for model in all_models}.values():
        models = [model for model in all_models if model.dataset_.study is study]
        names = pd.Index(sorted({name for model in models for name in model.feature_names_}))
        column_indices = {model: names.get_indexer(model.feature_names_) for model in models}
        for row, lesion in enumerate(study.iter_outline_rows(names.tolist())):
            draws = lesion.select_kinds("draw") if "draw" in lesion.kind else lesion.select_kinds("given")
            for result_index, round_index in np.ndindex(len(results), len(model_indices)):
                model = results[result_index].models[model_indices[round_index, row]]
                if model in column_indices:
                    data = model.dataset_[np.full(len(draws.values), row)]
                    z = model.transform_outlines(data, draws.values[:, column_indices[model]], draws.volumes_mm3)
                    outline_scores[result_index, round_index, row] = model.learner_.predict(z)
    scores = np.empty((len(results), max(map(len, outline_scores.values())), *model_indices.shape))
    for (result_index, round_index, row), draw_scores in outline_scores.items():
        scores[result_index, :, round_index, row] = np.resize(draw_scores, scores.shape[1])
    return scores
