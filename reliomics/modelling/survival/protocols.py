"""The interface of the survival learners that combine many features into one radiomic score."""

from typing import NamedTuple, Protocol

import numpy as np

from reliomics.modelling.protocols import Estimator
from reliomics.predictors.linear import LinearModel
from reliomics.predictors.trees import TreeEnsemble


class ScoreInputs(NamedTuple):
    """The standardised, imputed training columns of a `ScoreLearner`.

    Attributes:
        fixed: Log volume and the covariates, shape (patients, fixed columns). There may be none.
        fixed_penalty: The weak ridge penalty of each fixed column.
        features: Shape (patients, features).
        weights: The relative prior variance of each feature's coefficient, from its reliability.
    """

    fixed: np.ndarray
    fixed_penalty: np.ndarray
    features: np.ndarray
    weights: np.ndarray


class ScoreLearner(Estimator, Protocol):
    """An estimator that is fitted on `ScoreInputs` and a `SurvivalOutcome`.

    The log hazard ratio is `fixed @ fixed_coef_ + score_coef_ * model_.predict(features)`.

    Attributes:
        model_: The radiomic score as plain data.
        importances_: A non-negative value per feature, which is 0 only if `model_` ignores the feature.
        training_scores_: The radiomic score of each training patient. Trees fit these patients too closely, so
            theirs is out of bag or out of fold.
        fixed_coef_: The coefficient of each fixed column.
        score_coef_: The coefficient of the radiomic score.
    """

    model_: LinearModel | TreeEnsemble
    importances_: np.ndarray
    training_scores_: np.ndarray
    fixed_coef_: np.ndarray
    score_coef_: float
