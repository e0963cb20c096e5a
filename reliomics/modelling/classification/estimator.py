"""ICC rejection, feature selection, a classifier and its calibration, as one scikit-learn estimator."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import sklearn
from sklearn.base import BaseEstimator

from reliomics.modelling.classification.calibration import build_ranking_calibration, fit_calibration
from reliomics.modelling.classification.cohort import assign_patient_folds
from reliomics.modelling.classification.config import ENSEMBLE, NO_SELECTION
from reliomics.modelling.classification.learners import ClassModels, TrainingSet, fit_class_models
from reliomics.modelling.classification.preprocessor import FeatureMatrix
from reliomics.modelling.classification.selectors import SELECTORS
from reliomics.modelling.selection import drop_correlated
from reliomics.predictors.class_models import Calibration, SquareModel, sum_class_models
from reliomics.predictors.feature_score import KEY_FEATURE_COUNT
from reliomics.predictors.linear import LinearModel
from reliomics.stats.resampling import split_folds

CALIBRATION_FOLD_COUNT = 4


@dataclass(frozen=True)
class ClassifierPipelineConfig:
    """The settings of a `ClassifierPipeline`. It is hashable, and identifies the pipeline in results."""

    min_icc: float
    """0 rejects no feature, although an estimated ICC can be negative."""
    selection: str
    """A key of `SELECTORS`, or `NO_SELECTION`."""
    feature_count: int
    """Number of features to select besides log volume and the covariates, which are always in the model."""
    model: str
    """A key of `CLASSIFIERS`."""
    random_subset: bool = False
    """Whether to replace the features that meet `min_icc` by a random subset of the same size, as a control."""
    is_calibrated: bool = False
    """Whether to calibrate in an inner cross-validation. A control only ranks, and so saves that cost."""
    min_sensitivity: float | None = None
    """See `fit_calibration`."""


@dataclass(frozen=True)
class FitSummary:
    """What the reports need from one fit."""

    retained_count: int
    """Number of features that met `min_icc`."""
    used_count: int
    """Number of features in the model."""
    feature_indices: np.ndarray
    """Indices in `FeatureDataset.feature_names` of the selected features or, without selection, the most important."""
    thresholds: np.ndarray
    """See `Calibration.thresholds`."""


class ClassifierPipeline(BaseEstimator):
    """Reject features by ICC, optionally select among the rest, and fit and calibrate a classifier.

    Each step is memoised on its `FeatureMatrix`, since the pipelines of a fold have most steps in common.

    Args:
        config: The threshold, the selection method and the classifier.
        class_count: Number of classes in the cohort.
        random_state: Seed for the random subset, the order among near-duplicates, the inner folds and the classifier.

    Attributes:
        columns_: Indices of the classifier's columns in the feature matrix.
        models_: The fitted classifier.
        calibration_: The map from its scores to probabilities.
        importances_: The fraction of the importance of each feature among `columns_`.
        summary_: The retained and selected features.
    """

    def __init__(self, config: ClassifierPipelineConfig, class_count: int, random_state: int = 0) -> None:
        self.config = config
        self.class_count = class_count
        self.random_state = random_state

    def fit(self, x: FeatureMatrix, y: np.ndarray) -> Self:
        """Fit on `x` and class codes `y` (lesions,) in `range(class_count)`."""
        retained = self._retain_features(x)
        candidates = self._list_candidates(x, retained)
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            self.columns_, self.models_ = self._fit_rows(x, y, candidates, np.arange(len(y)))
            self.calibration_ = self._fit_calibration(x, y, candidates)
        used = self.columns_[x.fixed_count :] - x.fixed_count
        self.importances_ = self._compute_importances(x.fixed_count)
        is_dense = self.config.selection == NO_SELECTION
        listed = used[np.argsort(-self.importances_, kind="stable")[:KEY_FEATURE_COUNT]] if is_dense else used
        self.summary_ = FitSummary(len(retained), len(used), x.feature_indices[listed], self.calibration_.thresholds)
        return self

    def predict_proba(self, x: FeatureMatrix) -> np.ndarray:
        """Return probabilities, shape (lesions, class_count). Without `config.is_calibrated` they only rank."""
        return self.calibration_.compute_probabilities(sum_class_models(self.models_, x.values[:, self.columns_]))

    def _retain_features(self, x: FeatureMatrix) -> np.ndarray:
        retained = np.flatnonzero((x.icc >= self.config.min_icc) | (self.config.min_icc == 0))
        if not self.config.random_subset:
            return retained
        rng = np.random.default_rng([self.random_state, len(retained)])
        return np.sort(rng.choice(len(x.icc), len(retained), replace=False))

    def _list_candidates(self, x: FeatureMatrix, retained: np.ndarray) -> np.ndarray:
        """Return column indices. Before selection, near-duplicates are dropped in favour of the highest ICC."""
        if self.config.selection == NO_SELECTION:
            return x.fixed_count + retained
        # A random subset must be independent of the ICC, and so must the control without rejection.
        ignore_icc = self.config.random_subset or len(retained) == len(x.icc)
        priority = np.random.default_rng(self.random_state).random(len(retained)) if ignore_icc else x.icc[retained]
        is_distinct = x.get_or_compute(
            ("candidates", retained.tobytes(), ignore_icc, self.random_state),
            lambda: drop_correlated(x.is_correlated[np.ix_(retained, retained)], priority),
        )
        return x.fixed_count + retained[is_distinct]

    def _fit_rows(
        self, x: FeatureMatrix, y: np.ndarray, candidates: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, ClassModels]:
        """Select columns among `candidates` and fit the classifier, both on `rows` alone."""
        config, data_key = self.config, (rows.tobytes(), y.tobytes())
        columns = x.get_or_compute(
            ("columns", *data_key, candidates.tobytes(), config.selection, config.feature_count),
            lambda: self._select_columns(x, y, candidates, rows),
        )

        def fit_models() -> ClassModels:
            z, used = x.values[np.ix_(rows, columns)], columns[x.fixed_count :] - x.fixed_count
            data = TrainingSet(z, y[rows], self.class_count, x.weights[used], x.groups[used], self.random_state)
            return fit_class_models(config.model, data)

        key = ("models", *data_key, columns.tobytes(), config.model, self.class_count, self.random_state)
        return columns, x.get_or_compute(key, fit_models)

    def _select_columns(self, x: FeatureMatrix, y: np.ndarray, candidates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        config, columns = self.config, np.r_[: x.fixed_count, candidates].astype(int)
        if config.selection == NO_SELECTION:
            return columns
        if not (len(candidates) and np.ptp(y[rows])):
            return columns[: x.fixed_count]
        values = x.values[np.ix_(rows, columns)]
        selected = SELECTORS[config.selection](values, y[rows], config.feature_count, x.fixed_count)
        return columns[[*range(x.fixed_count), *sorted(selected)]]

    def _fit_calibration(self, x: FeatureMatrix, y: np.ndarray, candidates: np.ndarray) -> Calibration:
        scores = sum_class_models(self.models_, x.values[:, self.columns_])
        if not self.config.is_calibrated:
            return build_ranking_calibration(scores, self.class_count)
        rng = np.random.default_rng(self.random_state)
        fold_indices = assign_patient_folds(y, x.patient_codes, np.zeros_like(y), CALIBRATION_FOLD_COUNT, rng)
        for training_rows, test_rows in split_folds(fold_indices):
            columns, models = self._fit_rows(x, y, candidates, training_rows)
            scores[test_rows] = sum_class_models(models, x.values[np.ix_(test_rows, columns)])
        return fit_calibration(scores, y, self.class_count, self.config.min_sensitivity)

    def _compute_importances(self, fixed_count: int) -> np.ndarray:
        """The ensemble's importances follow its coefficients. Any other model's features count equally."""
        importances = np.full(len(self.columns_) - fixed_count, 1e-30)
        for model in self.models_ if self.config.model == ENSEMBLE else ():
            if isinstance(model, LinearModel | SquareModel):
                importances += np.sum(model.coefficients[fixed_count:] ** 2, axis=1)
        return importances / importances.sum()
