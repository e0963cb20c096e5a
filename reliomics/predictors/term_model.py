"""How a stored model reads its inputs: the part that a survival signature and a classifier have in common."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.predictors.feature_score import KEY_FEATURE_COUNT, FeatureScore
from reliomics.predictors.terms import Term, flag_out_of_range, standardise_terms
from reliomics.tables.categories import match_category
from reliomics.tables.labels import normalise_label


class TrainingCohort(Protocol):
    """The name and the patient count of a model's training cohort, and the ranges of its images and volumes."""

    @property
    def name(self) -> str: ...
    @property
    def n(self) -> int: ...
    @property
    def thickness_mm(self) -> tuple[float, float] | None: ...
    @property
    def noise(self) -> tuple[float, float] | None: ...
    @property
    def volume_mm3(self) -> tuple[float, float] | None: ...


class TermModel:
    """A mixin for a model with terms. A subclass supplies the attributes, and so decides how they are stored."""

    if TYPE_CHECKING:

        @property
        def terms(self) -> tuple[Term, ...]: ...
        @property
        def categories(self) -> dict[str, tuple[str, ...]]: ...
        @property
        def feature_score(self) -> FeatureScore | None: ...
        @property
        def batch_column(self) -> str | None: ...
        @property
        def strata_column(self) -> str | None: ...
        @property
        def stratum_names(self) -> list[str]: ...
        @property
        def reference(self) -> TrainingCohort: ...

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(features={len(self.feature_names)}, covariates={self.covariate_names}, "
            f"trained_on={self.reference.name!r}, patients={self.reference.n})"
        )

    __str__ = __repr__

    @property
    def feature_names(self) -> list[str]:
        """The radiomic features that a score needs. Empty for a model of volume alone."""
        names = [term.name for term in self.terms if term.kind == "feature"]
        return names + (self.feature_score.feature_names if self.feature_score else [])

    @property
    def key_feature_names(self) -> list[str]:
        """The features that a report shows: every term, or the most important of the radiomic score."""
        return self.feature_score.key_feature_names if self.feature_score else self.feature_names

    @property
    def batch_names(self) -> list[str]:
        """The ComBat batches for which the features are harmonised."""
        score_batches = self.feature_score.scaler.batches if self.feature_score else {}
        return list(dict.fromkeys([*(batch for term in self.terms for batch in term.batches), *score_batches]))

    @property
    def needs_volume(self) -> bool:
        """Whether a score depends on the volume."""
        is_score_normalised = bool(self.feature_score and self.feature_score.scaler.volume_slopes.any())
        return is_score_normalised or any(term.kind == "volume" or term.volume_slope for term in self.terms)

    @property
    def covariate_names(self) -> list[str]:
        """The non-image columns that a score needs: clinical covariates and the ComBat batch."""
        names = [term.name for term in self.terms if term.kind == "covariate"]
        if self.batch_column and self.batch_names:
            names.append(self.batch_column)
        return list(dict.fromkeys(names))

    def describe_imputation(self, features: pd.DataFrame) -> list[str]:
        """Return a warning if `features`, the given outlines of one or more lesions, lack a value that is needed."""
        is_missing = ~np.isfinite(features[self.feature_names])
        if not (names := is_missing.columns[is_missing.any()].tolist()):
            return []
        subject = (
            f"{is_missing.any(axis=1).sum()} of the {len(features)} lesions" if len(features) > 1 else "this lesion"
        )
        return [
            f"For {subject}, missing values were imputed in {len(names)} of the model's {is_missing.shape[1]} "
            f"features, such as {names[0]}."
        ]

    def match_levels(self, name: str, values: pd.Series) -> pd.Series:
        """Replace each value of the column `name` that denotes a category, batch or stratum by its training label."""
        levels = {*self.categories.get(name, ()), *(self.stratum_names if name == self.strata_column else ())}
        levels |= set(self.batch_names if name == self.batch_column else ())
        return values.map(lambda value: match_category(normalise_label(value), levels)) if levels else values

    def find_singleton_levels(self, name: str) -> list[str]:
        """List the categories of covariate `name` that one training patient had, so that their effect is arbitrary."""
        return [
            term.level
            for term in self.terms
            if term.name == name and term.level is not None and term.centre * self.reference.n < 1.5
        ]

    def collect_term_values(
        self, features: pd.DataFrame, volumes_mm3: np.ndarray, covariates: pd.DataFrame
    ) -> np.ndarray:
        """Gather the measured value of each term.

        Args:
            features: Shape (rows, features), with at least the columns `feature_names`.
            volumes_mm3: The 3D volume of each row, shape (rows,).
            covariates: Shape (rows, covariates), with columns named as in `covariate_names`.

        Returns:
            Shape (rows, terms), in the measured units. NaN for a non-finite value, and for a covariate that is
            missing or has an unknown level.

        Raises:
            InputError: If `features` lacks one of `feature_names`.
        """
        if missing_names := [name for name in self.feature_names if name not in features]:
            names = ", ".join(missing_names[:KEY_FEATURE_COUNT]) + ", ..." * (len(missing_names) > KEY_FEATURE_COUNT)
            raise InputError(f"the model needs features that the profile does not compute: {names}")
        values = np.full((len(volumes_mm3), len(self.terms)), np.nan)
        for index, term in enumerate(self.terms):
            if term.kind == "score" and (score := self.feature_score):
                batches = self._get_batches(covariates, len(values))
                values[:, index] = score.compute_scores(
                    features[score.feature_names].to_numpy(float), volumes_mm3, batches
                )
            elif term.kind != "covariate":
                values[:, index] = volumes_mm3 if term.kind == "volume" else features[term.name]
            elif term.name in covariates and term.level is None:
                values[:, index] = pd.to_numeric(covariates[term.name], errors="coerce")
            elif term.name in covariates:
                labels = covariates[term.name].map(normalise_label)
                values[:, index] = np.where(labels.isin(self.categories[term.name]), labels == term.level, np.nan)
        return np.where(np.isfinite(values), values, np.nan)

    def standardise_values(self, values: np.ndarray, volumes_mm3: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
        """Standardise the result of `collect_term_values`, taking each row's ComBat batch from `covariates`."""
        return standardise_terms(self.terms, values, volumes_mm3, self._get_batches(covariates, len(values)))

    def flag_out_of_range(self, values: np.ndarray, features: pd.DataFrame, volumes_mm3: np.ndarray) -> np.ndarray:
        """Flag the `values` (rows, terms) that are undefined or far outside the training range.

        A radiomic score is bounded, so it is flagged by the `features` (rows, features) that it was computed from.
        """
        flags = flag_out_of_range(self.terms, values)
        if score := self.feature_score:
            is_outlying = score.flag_out_of_range(features[score.feature_names].to_numpy(float), volumes_mm3)
            index = [term.kind for term in self.terms].index("score")
            flags[:, index] = np.isnan(values[:, index]) | is_outlying
        return flags

    def _get_batches(self, covariates: pd.DataFrame, row_count: int) -> np.ndarray:
        return covariates.get(self.batch_column, pd.Series([""] * row_count)).map(normalise_label).to_numpy()
