"""The unsupervised steps of a classification fold, which all its pipelines share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from reliomics.modelling.classification.feature_groups import FeatureGroups
from reliomics.modelling.dataset import DatasetView
from reliomics.modelling.dense_features import DENSE_CASCADE, fit_dense_features
from reliomics.modelling.design import DesignConfig, compute_outline_icc, fit_design_matrix, get_measured_values
from reliomics.modelling.selection import MAX_CORRELATION, compute_absolute_correlations
from reliomics.predictors.classifier import ColumnScaler

ResultT = TypeVar("ResultT")

TERM_DESIGN = DesignConfig(features=(), cascade=DENSE_CASCADE, log_skewed=False)
"""The design of log volume and the covariates, without any feature."""


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Standardised columns: log volume and the covariates, then every feature that varies in the training lesions."""

    values: np.ndarray
    """Shape (lesions, columns)."""
    fixed_count: int
    """Number of columns before the features."""
    feature_indices: np.ndarray
    """The index in `FeatureDataset.feature_names` of each feature column."""
    icc: np.ndarray
    """The ICC of each feature column in the training lesions."""
    weights: np.ndarray
    """The reliability weight of each feature column."""
    groups: FeatureGroups
    """The groups of the feature columns."""
    patient_codes: np.ndarray
    """The patient of each lesion."""
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def is_correlated(self) -> np.ndarray:
        """Whether two features have a rank correlation above `MAX_CORRELATION`, shape (features, features)."""
        return compute_absolute_correlations(self.values[:, self.fixed_count :], ranks=True) > MAX_CORRELATION

    def get_or_compute(self, key: Hashable, compute: Callable[[], ResultT]) -> ResultT:
        """Memoise a step on this matrix, so that pipelines with a step in common run it once."""
        if key not in self._cache:
            self._cache[key] = compute()
        result: ResultT = self._cache[key]
        return result


class ClassificationPreprocessor(BaseEstimator):
    """Map features to normal scores, impute them, and centre each site on its training lesions.

    Without the centring, features that identify the site would displace all others.

    Args:
        site_labels: The normalised site of each row of the data set; all "" without sites. A site without training
            lesions is not centred.
        patient_codes: The patient of each row of the data set.

    Attributes:
        scaler_: The fitted steps, as plain data.
    """

    def __init__(self, site_labels: np.ndarray, patient_codes: np.ndarray) -> None:
        self.site_labels = site_labels
        self.patient_codes = patient_codes

    def fit(self, x: DatasetView, y: None = None) -> Self:
        """Fit every step on the rows of `x`."""
        self.fit_transform(x)
        return self

    def fit_transform(self, x: DatasetView, y: None = None) -> FeatureMatrix:
        """Fit on the rows of `x` and return their columns."""
        design = fit_design_matrix(x, TERM_DESIGN)
        features, term_columns = (
            fit_dense_features(x, DesignConfig(cascade=DENSE_CASCADE)),
            list(range(design.fixed_count)),
        )
        term_z, term_imputer = design.impute_training_columns(term_columns)
        self.term_sources_, self.feature_indices_ = design.source_indices, features.screening.column_indices
        self.icc_, self.weights_ = compute_outline_icc(x.dataset, x.rows, self.feature_indices_), features.weights
        self.groups_ = FeatureGroups.from_names([x.dataset.feature_names[index] for index in self.feature_indices_])

        z, sites, site_means = np.column_stack([term_z, features.z]), self.site_labels[x.rows], {}
        for site in np.unique(sites) if len(set(sites)) > 1 else ():
            site_means[str(site)] = z[sites == site].mean(axis=0)
            z[sites == site] -= site_means[site]
        self.scaler_ = ColumnScaler(
            terms=design.build_terms(term_columns),
            term_imputer=term_imputer,
            features=features.scaler,
            site_means=site_means,
        )
        return self._build_matrix(z, x)

    def transform(self, x: DatasetView) -> FeatureMatrix:
        """Return the columns of the rows of `x`, computed with the training parameters."""
        term_values = get_measured_values(x, self.term_sources_)
        feature_values = x.dataset.values[np.ix_(x.rows, self.feature_indices_)]
        z = self.scaler_.compute_columns(term_values, feature_values, x.volumes_mm3, self.site_labels[x.rows])
        return self._build_matrix(z, x)

    def _build_matrix(self, z: np.ndarray, x: DatasetView) -> FeatureMatrix:
        return FeatureMatrix(
            z,
            len(self.term_sources_),
            self.feature_indices_,
            self.icc_,
            self.weights_,
            self.groups_,
            self.patient_codes[x.rows],
        )
