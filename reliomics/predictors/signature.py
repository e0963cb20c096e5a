"""A fitted Cox model as plain data: the content of a profile's signature.json."""

import operator
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import special

from reliomics.core.settings import Settings, VersionedSettings
from reliomics.predictors.comparators import Comparator, ComparatorKey
from reliomics.predictors.endpoint import Endpoint
from reliomics.predictors.feature_score import FeatureScore
from reliomics.predictors.imputation import LowRankImputer
from reliomics.predictors.ranking import RankingDraws
from reliomics.predictors.term_model import TermModel
from reliomics.predictors.terms import Term
from reliomics.stats.estimate import Z95, Estimate

REPORTED_YEARS = (1, 2, 3, 5)
"""The times at which survival is reported."""

_CAVEAT_SIGNIFICANCE_LEVEL = 0.05

RiskGroup = Literal["low", "high"]
EvaluationKind = Literal["cross-validation", "external"]


class SurvivalCurve(Settings):
    """A survival function with its pointwise 95% band, on a monthly grid that ends when few patients are at risk."""

    years: tuple[float, ...]
    survival: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    def get_estimate(self, years: float) -> Estimate | None:
        """Return the survival probability at time `years`, or None if that is past the end of the curve."""
        if years > self.years[-1] + 1e-6:
            return None
        index = int(np.searchsorted(self.years, years + 1e-6)) - 1
        return Estimate(value=self.survival[index], low=self.low[index], high=self.high[index])

    def get_incidence(self, years: float) -> Estimate | None:
        """Return the cumulative incidence at time `years`: one minus `get_estimate(years)`."""
        survival = self.get_estimate(years)
        return survival and Estimate(value=1 - survival.value, low=1 - survival.high, high=1 - survival.low)


class GroupSurvival(Settings):
    """The patient count, event count and Kaplan-Meier curve of one risk group."""

    n: int
    events: int
    curve: SurvivalCurve


class ReferenceCohort(Settings):
    """The training cohort, to which a patient's percentile and risk group refer.

    Attributes:
        name: The display name in reports.
        description: Who the patients are.
        n: Number of patients.
        events: Number of events.
        risk_quantiles: Risk scores at evenly spaced percentiles from 0 to 100.
        risk_sd: The SD of the risk scores.
        groups: The observed survival of each risk group.
        thickness_mm: The range of slice thickness in the images.
        noise: The range of noise in the images.
        volume_mm3: The range of the lesions' volumes.
    """

    name: str
    description: str = ""
    n: int
    events: int
    risk_quantiles: tuple[float, ...] = Field(min_length=2)
    risk_sd: float
    groups: dict[RiskGroup, GroupSurvival]
    thickness_mm: tuple[float, float] | None = None
    noise: tuple[float, float] | None = None
    # Not serialised if absent, so that the digest of a signature stored without it is unchanged.
    volume_mm3: tuple[float, float] | None = Field(None, exclude_if=lambda volume_range: volume_range is None)


class BaselineHazard(Settings):
    """The cumulative hazard at a risk score of 0, with the components of its variance (Tsiatis 1981).

    Attributes:
        years: The time grid: every month, and the endpoint's horizon.
        cumulative_hazard: The estimate at each time.
        variance: Its variance given the coefficients. Before the first event: the variance of one event at that time.
        mean_terms: The hazard-weighted mean of each standardised term over the risk sets so far, shape (times, terms).
        slope: The calibration slope that multiplies the risk score. It is 1 except after recalibration.
        slope_variance: The variance of `slope`.
        groups: The observed survival of each risk group in the same patients. Empty if those are the whole reference
            cohort, and in a profile of format 2.
    """

    years: tuple[float, ...]
    cumulative_hazard: tuple[float, ...]
    variance: tuple[float, ...]
    mean_terms: tuple[tuple[float, ...], ...]
    slope: float = 1.0
    slope_variance: float = Field(0.0, ge=0)
    groups: dict[RiskGroup, GroupSurvival] = Field(default_factory=dict, exclude_if=operator.not_)


class SignatureEvaluation(Settings):
    """The out-of-sample C-index of a signature in one cohort, compared with that of volume alone."""

    cohort: str
    kind: EvaluationKind
    n: int
    events: int
    c_index: Estimate
    c_index_volume: Estimate | None
    gain_over_volume: Estimate | None


class Signature(TermModel, VersionedSettings):
    """A Cox model that implements `Predictor`.

    The risk score, the sum of coefficient times standardised term, is the log hazard ratio to the mean patient.
    A dense linear model or a tree ensemble enters as one term, the radiomic score.

    Attributes:
        terms: The model's columns, with their coefficients.
        covariance: The mean squared error matrix of the coefficients, shape (terms, terms). From format 3 it includes
            the bias from selection and shrinkage.
        residual_sd: The root mean square error of the score that `covariance` does not describe.
        feature_score: Computes the value of the term of kind "score".
        imputer: Imputes the leading standardised terms from each other, if one was missing in training.
        endpoint: The outcome's name, and its horizon and competing events, if there are any.
        threshold: Scores above it are in the high-risk group.
        reference: The training cohort.
        ranking_draws: The basis of a percentile's interval. A model of one term needs none.
        comparators: Simpler models fitted on the training patients, with which `validate` compares this one.
        proportional_hazards_p: The p-value of the test that the score's effect is constant over time, in training.
        baselines: Baseline hazards by stratum label, with "" for all patients pooled. Empty if the model only ranks.
        baseline_cohort: The name of the cohort on which `baselines` were estimated.
        strata_column: The cohort column that selects a baseline hazard.
        batch_column: The cohort column that selects a ComBat batch.
        categories: The normalised levels of each categorical covariate, with the reference level first.
        evaluations: The cross-validation and any recorded external validations.
        verdict: A plain-language summary of the gain over volume.
        method: A description of how the model was trained.
        whitelist_source: The origin of the ICCs by which its features were filtered.
        licence: Terms of use, and credit for the training data.
        lesion_digests: Sorted digests of the lesions used in training or recalibration, for detecting overlap.
        measured_with: The settings of profile.yaml that the features were computed with. A profile whose settings
            differ from these is rejected.
    """

    LATEST_FORMAT: ClassVar[int] = 3
    format_version: int = Field(LATEST_FORMAT, ge=2)
    terms: tuple[Term, ...] = Field(min_length=1)
    covariance: tuple[tuple[float, ...], ...]
    threshold: float
    reference: ReferenceCohort
    # Not serialised if absent, so that the digest of a signature stored without them is unchanged.
    residual_sd: float = Field(0.0, ge=0, exclude_if=operator.not_)
    feature_score: FeatureScore | None = Field(None, exclude_if=operator.not_)
    imputer: LowRankImputer | None = Field(None, exclude_if=operator.not_)
    endpoint: Endpoint = Field(Endpoint(), exclude_if=lambda endpoint: endpoint == Endpoint())
    ranking_draws: RankingDraws | None = Field(None, exclude_if=operator.not_)
    comparators: dict[ComparatorKey, Comparator] = Field(default_factory=dict, exclude_if=operator.not_)
    proportional_hazards_p: float | None = Field(None, exclude_if=lambda p: p is None)
    baselines: dict[str, BaselineHazard] = Field(default_factory=dict)
    baseline_cohort: str = ""
    strata_column: str | None = None
    batch_column: str | None = None
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    evaluations: tuple[SignatureEvaluation, ...] = ()
    verdict: str = ""
    method: str = ""
    whitelist_source: str = ""
    licence: str = ""
    lesion_digests: tuple[str, ...] = ()
    measured_with: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_terms(self) -> Self:
        term_count = len(self.terms)
        if [len(row) for row in self.covariance] != [term_count] * term_count:
            raise ValueError(f"covariance must have shape ({term_count}, {term_count}): one row and column per term")
        if self.ranking_draws and {len(row) for row in self.ranking_draws.coefficients} != {term_count}:
            raise ValueError(f"each row of ranking_draws.coefficients must have {term_count} values: one per term")
        if sum(term.kind == "score" for term in self.terms) != (self.feature_score is not None):
            raise ValueError("terms must have one term of kind 'score' if feature_score is set, and otherwise none")
        if self.imputer and len(self.imputer.loadings) > term_count:
            raise ValueError(f"imputer.loadings must have at most {term_count} rows: one per term")
        for term in self.terms:
            if term.level is not None and term.name not in self.categories:
                raise ValueError(f"term {term.name!r} has level {term.level!r}, so it must be a key of categories")
        return self

    @property
    def stratum_names(self) -> list[str]:
        """The strata that have a baseline hazard."""
        return list(self.baselines)

    @property
    def coefficients(self) -> np.ndarray:
        """The coefficient of each term, shape (terms,)."""
        return np.array([term.coefficient for term in self.terms])

    @property
    def hazard_ratios(self) -> list[Estimate]:
        """The hazard ratio of each term: per SD or, for a category, against the reference level."""
        increments = np.array([1 if term.level is None else 1 / term.scale for term in self.terms])
        offsets = np.outer([0, -Z95, Z95], np.sqrt(np.diag(self.covariance)))
        ratios = np.exp(increments * (self.coefficients + offsets))
        return [Estimate(value=value, low=low, high=high) for value, low, high in ratios.T]

    @property
    def caveats(self) -> list[str]:
        """Sentences on a weak effect and on non-proportional hazards, which a patient's percentile does not show."""
        sentences, covariance = [], np.array(self.covariance)
        wald_statistic = self.coefficients @ np.linalg.pinv(covariance) @ self.coefficients
        if not covariance.any():
            sentences.append("The errors of the model's coefficients are unknown, so the score's interval omits them.")
        elif (p := special.chdtrc(len(self.terms), wald_statistic)) >= _CAVEAT_SIGNIFICANCE_LEVEL:
            sentences.append(
                f"The model's effect is weak: a higher score was not clearly associated with a higher hazard in "
                f"{self.reference.name} (Wald test, p = {p:.2f})."
            )
        if self.proportional_hazards_p is not None and self.proportional_hazards_p < _CAVEAT_SIGNIFICANCE_LEVEL:
            sentences.append("Hazards are not proportional: the score's effect changes with time since the scan.")
        return sentences

    def get_population(self, stratum: str | None) -> tuple[str, dict[RiskGroup, GroupSurvival]]:
        """Return the name and the observed risk groups of the patients on whom a predicted curve is based.

        Args:
            stratum: A key of `baselines`, or None for a patient without a predicted curve.

        Returns:
            The groups are empty if the profile does not store those of this population.
        """
        if stratum is None:
            return self.reference.name, self.reference.groups
        baseline, cohort_name = self.baselines[stratum], self.baseline_cohort or self.reference.name
        is_reference = cohort_name == self.reference.name and not (stratum or baseline.slope_variance)
        name = f"{cohort_name}, {self.strata_column} {stratum}" if stratum else cohort_name
        return name, baseline.groups or (self.reference.groups if is_reference else {})

    def predict_scores(
        self, features: pd.DataFrame, volumes_mm3: np.ndarray, covariates: pd.DataFrame | None = None
    ) -> np.ndarray:
        """Compute the risk score of each row, shape (rows,). See `Predictor.predict_scores`."""
        covariates = pd.DataFrame() if covariates is None else covariates
        values = self.collect_term_values(features, volumes_mm3, covariates)
        return self.standardise_values(values, volumes_mm3, covariates) @ self.coefficients
