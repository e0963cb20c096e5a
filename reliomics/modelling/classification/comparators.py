"""The logistic models of volume and of clinical covariates with which a classifier is compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression

from reliomics.modelling.classification.learners import encode_classes
from reliomics.modelling.classification.preprocessor import TERM_DESIGN
from reliomics.modelling.comparators import fit_comparator, list_comparator_keys, select_covariates
from reliomics.modelling.dataset import FeatureDataset
from reliomics.modelling.design import fit_design_matrix, get_measured_values
from reliomics.predictors.class_models import expand_binary_scores
from reliomics.predictors.comparators import Comparator, ComparatorKey
from reliomics.predictors.imputation import impute_columns
from reliomics.predictors.terms import standardise_terms

_LESIONS_PER_DEGREE_OF_FREEDOM = 5
"""Counted in the smaller class."""
_INVERSE_PENALTY = 100.0
"""A ridge penalty this weak only keeps the coefficients finite if the classes are separable."""


@dataclass(frozen=True)
class ComparatorInputs:
    """Standardised `covariates` by `Term.label`, and `volumes_mm3`, which may be NaN. All have shape (lesions,)."""

    covariates: Mapping[str, np.ndarray]
    volumes_mm3: np.ndarray

    @classmethod
    def from_dataset(cls, dataset: FeatureDataset, training_rows: np.ndarray) -> Self:
        """Return the inputs of every row of `dataset`, standardised and imputed as in `training_rows`."""
        if not dataset.covariates.columns:
            return cls({}, dataset.volumes_mm3)
        design = fit_design_matrix(dataset[training_rows], TERM_DESIGN)
        columns = list(range(design.fixed_count))
        terms, imputer = design.build_terms(columns), design.impute_training_columns(columns)[1]
        z = standardise_terms(terms, get_measured_values(dataset.all_rows, design.source_indices), dataset.volumes_mm3)
        return cls(select_covariates(terms, impute_columns(z, imputer)), dataset.volumes_mm3)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)({label: values[rows] for label, values in self.covariates.items()}, self.volumes_mm3[rows])

    @property
    def keys(self) -> list[ComparatorKey]:
        """The comparators that these inputs allow."""
        return list_comparator_keys(self.covariates, self.volumes_mm3)

    def predict_scores(self, comparators: Sequence[Comparator]) -> np.ndarray:
        """Return the scores, shape (lesions, classes), of a result of `fit_comparators`."""
        scores = [comparator.predict_scores(self.covariates, self.volumes_mm3) for comparator in comparators]
        return expand_binary_scores(np.column_stack(scores))


def fit_comparators(
    key: ComparatorKey, inputs: ComparatorInputs, codes: np.ndarray, class_count: int, site_codes: np.ndarray
) -> tuple[Comparator, ...]:
    """Fit each class against the rest, with an intercept per site; two classes need one model."""
    site_indicators = [site_codes == code for code in np.unique(site_codes)[1:]]

    def fit_class(is_case: np.ndarray) -> Comparator:
        if not (smaller_count := min(is_case.sum(), (~is_case).sum())):
            return Comparator()
        return fit_comparator(
            key,
            inputs.covariates,
            inputs.volumes_mm3,
            partial(_fit_logistic, is_case),
            max_degrees_of_freedom=smaller_count // _LESIONS_PER_DEGREE_OF_FREEDOM,
            sample_size=len(codes),
            nuisance_columns=site_indicators,
        )

    return tuple(map(fit_class, encode_classes(codes, class_count).T > 0))


def _fit_logistic(is_case: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, float]:
    model = LogisticRegression(C=_INVERSE_PENALTY, solver="newton-cholesky").fit(z, is_case)
    return model.coef_[0], log_expit(np.where(is_case, 1, -1) * model.decision_function(z)).sum()
