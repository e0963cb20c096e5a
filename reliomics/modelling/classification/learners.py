"""The classifiers: the default ensemble, a random forest, and the six of the review on signature development.

None is tuned. Each returns plain data, so cross-validation scores the same kind of model that a profile stores.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from reliomics.modelling.classification.config import ENSEMBLE
from reliomics.modelling.classification.ensemble import fit_ensemble, fit_forest
from reliomics.modelling.classification.feature_groups import FeatureGroups
from reliomics.predictors.class_models import ClassModel, DistanceModel, GaussianModel
from reliomics.predictors.linear import LinearModel
from reliomics.stats.auroc import list_scored_classes

TREE_COUNT = 100


@dataclass(frozen=True)
class TrainingSet:
    """The inputs of a learner.

    Attributes:
        z: Finite standardised columns, shape (lesions, columns).
        codes: Class codes in `range(class_count)`, shape (lesions,).
        class_count: Number of classes.
        weights: The reliability weight of each feature. The columns before the features are volume and covariates.
        groups: The groups of the features.
        seed: Seeds any randomness.
    """

    z: np.ndarray
    codes: np.ndarray
    class_count: int
    weights: np.ndarray
    groups: FeatureGroups
    seed: int

    @cached_property
    def indicators(self) -> np.ndarray:
        """See `encode_classes`."""
        return encode_classes(self.codes, self.class_count)


ClassModels = tuple[ClassModel, ...]


def encode_classes(codes: np.ndarray, class_count: int) -> np.ndarray:
    """Return class indicators, shape (lesions, outputs). Two classes have one column, that of the second."""
    return (codes[:, None] == list_scored_classes(class_count)).astype(float)


def fit_class_models(name: str, data: TrainingSet) -> ClassModels:
    """Fit the learner `name` of `CLASSIFIERS`. Without a column, or if a class is absent, the scores are constant."""
    if not data.z.shape[1] or len(np.unique(data.codes)) < data.class_count:
        return (LinearModel(coefficients=np.zeros((data.z.shape[1], data.indicators.shape[1]))),)
    return CLASSIFIERS[name](data)


def _fit_linear(create_estimator: Callable[[], BaseEstimator], data: TrainingSet) -> ClassModels:
    estimator = create_estimator().fit(data.z, data.codes)
    return (LinearModel(coefficients=np.atleast_2d(estimator.coef_).T, intercept=estimator.intercept_),)


def _fit_svm(data: TrainingSet) -> ClassModels:
    """Fit one machine per output, each class against the rest."""
    gamma, values, intercepts = 1 / (data.z.shape[1] * (data.z.var() or 1)), np.zeros_like(data.indicators), []
    for index, indicator in enumerate(data.indicators.T):
        machine = SVC(gamma=gamma, class_weight="balanced").fit(data.z, indicator)
        values[machine.support_, index] = machine.dual_coef_[0]
        intercepts.append(machine.intercept_[0])
    is_support = values.any(axis=1)
    return (
        DistanceModel(points=data.z[is_support], values=values[is_support], gamma=gamma),
        LinearModel(coefficients=np.zeros((data.z.shape[1], len(intercepts))), intercept=np.array(intercepts)),
    )


def _fit_naive_bayes(data: TrainingSet) -> ClassModels:
    estimator = GaussianNB().fit(data.z, data.codes)
    return (GaussianModel(means=estimator.theta_, variances=estimator.var_.clip(1e-3)),)


def _fit_neighbours(data: TrainingSet) -> ClassModels:
    return (DistanceModel(points=data.z, values=data.indicators, neighbour_count=round(len(data.z) ** 0.5)),)


CLASSIFIERS: dict[str, Callable[[TrainingSet], ClassModels]] = {
    ENSEMBLE: lambda data: fit_ensemble(data.z, data.indicators, data.weights, data.groups, data.seed),
    "forest": lambda data: (fit_forest(data.z, data.indicators, TREE_COUNT, data.seed),),
    "svm": _fit_svm,
    "glm": partial(_fit_linear, partial(RidgeClassifier, alpha=1e-3, class_weight="balanced")),
    "lda": partial(_fit_linear, partial(LinearDiscriminantAnalysis, solver="lsqr", shrinkage=0.1)),
    "logistic": partial(_fit_linear, partial(LogisticRegression, solver="newton-cholesky")),
    "naive-bayes": _fit_naive_bayes,
    "knn": _fit_neighbours,
}
"""By the name that --model takes."""
