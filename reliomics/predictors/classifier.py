"""A fitted classifier as plain data: the content of a profile's classifier.json."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from reliomics.core.settings import Settings, VersionedSettings
from reliomics.predictors.arrays import ArraySettings, FloatArray
from reliomics.predictors.class_models import Calibration, ClassModel, sum_class_models
from reliomics.predictors.comparators import Comparator, ComparatorKey
from reliomics.predictors.feature_score import KEY_FEATURE_COUNT, flag_outlying_rows
from reliomics.predictors.imputation import LowRankImputer, impute_columns
from reliomics.predictors.scaling import FeatureScaler
from reliomics.predictors.term_model import TermModel
from reliomics.predictors.terms import Term, standardise_terms
from reliomics.stats.estimate import Estimate
from reliomics.tables.labels import normalise_label


class ClassLabelling(Settings):
    """How a column of a cohort table defines the classes.

    Attributes:
        column: The column's name in the training table.
        names: The classes. With two, the second is the positive one.
        cut: For a numeric column, the value above which a lesion is in the second class.
        codes_by_label: Otherwise, the index in `names` of each normalised label, or -1 for one that was left out.
    """

    column: str
    names: tuple[str, ...] = Field(min_length=2)
    cut: float | None = None
    codes_by_label: dict[str, int] = Field(default_factory=dict)


class ClassifierCohort(Settings):
    """The training cohort: its lesions per class, and the ranges of its images and volumes."""

    name: str
    n: int
    """Number of patients."""
    class_sizes: tuple[int, ...]
    thickness_mm: tuple[float, float] | None = None
    noise: tuple[float, float] | None = None
    volume_mm3: tuple[float, float] | None = None


class ClassifierEvaluation(Settings):
    """The out-of-sample AUROC of a classifier in `n` lesions, with that of volume alone if there are volumes."""

    cohort: str
    kind: Literal["cross-validation", "held-out", "external"]
    n: int
    auroc: Estimate
    auroc_volume: Estimate | None = None
    gain_over_volume: Estimate | None = None


class ColumnScaler(ArraySettings):
    """The conversion of measured values to a classifier's columns: `terms`, then the features of `features`.

    Attributes:
        terms: Log volume and the clinical covariates. Their coefficients are not used.
        term_imputer: Imputes the standardised terms from each other, if one was missing in training.
        features: The preprocessing of the radiomic features. None if there are none.
        site_means: By normalised site label, the training mean of each column, which is subtracted.
    """

    terms: tuple[Term, ...]
    term_imputer: LowRankImputer | None = None
    features: FeatureScaler | None = None
    site_means: dict[str, FloatArray] = Field(default_factory=dict)

    @property
    def feature_names(self) -> list[str]:
        """The features that are read."""
        return list(self.features.names) if self.features else []

    def compute_columns(
        self, term_values: np.ndarray, feature_values: np.ndarray, volumes_mm3: np.ndarray, sites: np.ndarray
    ) -> np.ndarray:
        """Standardise, impute and centre.

        Args:
            term_values: Measured values, shape (rows, terms).
            feature_values: Measured values, shape (rows, features).
            volumes_mm3: Shape (rows,).
            sites: Normalised site labels, shape (rows,). A site that is not in `site_means` is not centred.

        Returns:
            Finite columns, shape (rows, terms + features).
        """
        z = self.standardise_terms(term_values, volumes_mm3)
        if self.features:
            feature_z = self.features.standardise_values(feature_values, volumes_mm3)
            z = np.column_stack([z, impute_columns(feature_z, self.features.imputer)])
        for site, means in self.site_means.items():
            z[sites == site] -= means
        return z

    def standardise_terms(self, term_values: np.ndarray, volumes_mm3: np.ndarray) -> np.ndarray:
        """Standardise and impute `term_values` (rows, terms), without centring by site."""
        return impute_columns(standardise_terms(self.terms, term_values, volumes_mm3), self.term_imputer)

    def select_features(self, indices: np.ndarray) -> Self:
        """Return the scaler of the terms and of the features at `indices`."""
        columns = np.r_[: len(self.terms), len(self.terms) + indices].astype(int)
        return self.model_copy(
            update={
                "features": self.features.select_features(indices) if self.features and len(indices) else None,
                "site_means": {site: means[columns] for site, means in self.site_means.items()},
            }
        )


class Classifier(TermModel, VersionedSettings):
    """A classifier with calibrated probabilities, which implements `Predictor`.

    Attributes:
        labelling: The classes.
        scaler: Computes the standardised columns.
        importances: Each feature's fraction of the importance, by its name. The imputer may read other features.
        columns: The indices of the columns of `scaler` that `models` take.
        models: The score is their sum.
        calibration: Converts scores to probabilities, and those to a class.
        calibration_cohort: The name of the cohort on which `calibration` was fitted.
        min_sensitivity: The sensitivity that the threshold aims at. None if the thresholds are the prevalences.
        reference: The training cohort.
        strata_column: The cohort column that selects one of `scaler.site_means`.
        categories: The normalised levels of each categorical covariate, with the reference level first.
        comparators: Logistic models of volume and covariates, one per output, with which `validate` compares this one.
        evaluations: The cross-validation, any hold-out test, and any recorded external validations.
        verdict: A plain-language summary of the gain over volume.
        method: A description of how the model was trained.
        lesion_digests: Sorted digests of the lesions used in training or recalibration, for detecting overlap.
        measured_with: The settings of profile.yaml that the features were computed with.
    """

    batch_column: ClassVar[None] = None
    feature_score: ClassVar[None] = None

    labelling: ClassLabelling
    scaler: ColumnScaler
    importances: dict[str, float]
    columns: tuple[int, ...]
    models: tuple[ClassModel, ...] = Field(min_length=1)
    calibration: Calibration
    calibration_cohort: str
    min_sensitivity: float | None = None
    reference: ClassifierCohort
    strata_column: str | None = None
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    comparators: dict[ComparatorKey, tuple[Comparator, ...]] = Field(default_factory=dict)
    evaluations: tuple[ClassifierEvaluation, ...] = ()
    verdict: str = ""
    method: str = ""
    lesion_digests: tuple[str, ...] = ()
    measured_with: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        column_count, class_count = len(self.terms) + len(self.feature_names), len(self.class_names)
        if not all(0 <= index < column_count for index in self.columns):
            raise ValueError(f"columns must be indices below {column_count}, the number of terms and features")
        if not all(model.accepts_columns(len(self.columns)) for model in self.models):
            raise ValueError(f"each of models must take {len(self.columns)} columns")
        if len(self.calibration.intercepts) != class_count:
            raise ValueError(f"calibration.intercepts must have {class_count} values: one per class")
        return self

    @property
    def terms(self) -> tuple[Term, ...]:
        """Log volume and the clinical covariates."""
        return self.scaler.terms

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes. With two, the second is the positive one."""
        return self.labelling.names

    @property
    def feature_names(self) -> list[str]:
        """The radiomic features that a prediction needs."""
        return self.scaler.feature_names

    @property
    def key_feature_names(self) -> list[str]:
        """Up to `KEY_FEATURE_COUNT` of the most important features."""
        return sorted(self.importances, key=lambda name: -self.importances[name])[:KEY_FEATURE_COUNT]

    @property
    def stratum_names(self) -> list[str]:
        """The sites that have means of their own."""
        return list(self.scaler.site_means)

    def compute_columns(self, features: pd.DataFrame, volumes_mm3: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
        """Return all columns of `scaler`. The arguments are those of `Predictor.predict_scores`."""
        term_values = self.collect_term_values(features, volumes_mm3, covariates)
        sites = covariates.get(self.strata_column, pd.Series([""] * len(features))).map(normalise_label).to_numpy()
        return self.scaler.compute_columns(
            term_values, features[self.feature_names].to_numpy(float), volumes_mm3, sites
        )

    def compute_raw_scores(self, z: np.ndarray) -> np.ndarray:
        """Return the uncalibrated scores, shape (rows, outputs), of the result of `compute_columns`."""
        return sum_class_models(self.models, z[:, list(self.columns)])

    def predict_scores(
        self, features: pd.DataFrame, volumes_mm3: np.ndarray, covariates: pd.DataFrame | None = None
    ) -> np.ndarray:
        """Compute calibrated probabilities, shape (rows, classes), with undefined inputs imputed."""
        z = self.compute_columns(features, volumes_mm3, pd.DataFrame() if covariates is None else covariates)
        return self.calibration.compute_probabilities(self.compute_raw_scores(z))

    def flag_outlying_features(self, features: pd.DataFrame, volumes_mm3: np.ndarray) -> np.ndarray:
        """Flag the rows of `features` whose important features are unlike those in training, shape (rows,)."""
        if self.scaler.features is None:
            return np.zeros(len(features), bool)
        importances = np.array([self.importances.get(name, 0) for name in self.feature_names])
        return flag_outlying_rows(
            self.scaler.features, importances, features[self.feature_names].to_numpy(float), volumes_mm3
        )
