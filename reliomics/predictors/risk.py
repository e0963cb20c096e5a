"""The risk of one lesion under a signature, with outline uncertainty and coefficient uncertainty kept separate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reliomics.core.errors import InputError
from reliomics.predictors.endpoint import COMPETING_RISKS_NOTE
from reliomics.predictors.signature import REPORTED_YEARS, BaselineHazard, RiskGroup, Signature, SurvivalCurve
from reliomics.predictors.term_model import TermModel
from reliomics.predictors.terms import Term
from reliomics.stats.estimate import Z95, Estimate
from reliomics.tables.labels import normalise_label
from reliomics.tables.sentinels import find_sentinels

TABULATED_RISK_FIELDS = ("score", "low", "high", "outline_sd", "model_sd", "percentile", "group")
"""The fields of `Risk` that report.csv and the predictions.csv of `validate` have as risk_* columns."""
_POISSON_ZERO_UPPER_LIMIT = 3.689
"""The upper limit of the 95% interval for the mean of a Poisson count of 0."""


@dataclass(frozen=True)
class TermContribution:
    """One term's contribution to a risk score.

    Attributes:
        term: The term.
        value: Its value with the given outline, in the measured units.
        z: That value, standardised.
        score: `z` times the term's coefficient.
    """

    term: Term
    value: float
    z: float
    score: float


@dataclass(frozen=True)
class Risk:
    """The predicted risk of one lesion.

    Attributes:
        score: The log hazard ratio to the mean training patient, with the given outline.
        low: The lower limit of its 95% interval, which combines `outline_sd` and `model_sd`.
        high: The upper limit.
        outline_sd: The SD of the score over sampled outlines.
        model_sd: The root mean square error of the score due to fitting the model.
        percentile: The percentile of `score` in the reference cohort, from 0 to 100.
        percentile_low: The lower limit of its 95% interval over outlines and draws of the model. None if the signature
            lacks the `ranking_draws` that it needs.
        percentile_high: The upper limit.
        group: The risk group with the given outline.
        group_agreement: The fraction of sampled outlines that give the same group.
        draws: The score with each sampled outline, shape (draws,).
        contributions: The contribution of each term to `score`.
        curve: The predicted survival, or None if the signature has no baseline hazard for this patient.
        survival: The predicted survival by year, at those of 1, 2, 3 and 5 years that `curve` covers.
        notes: Caveats for the report.
        horizon_risk: The probability of the event by the signature's horizon, if it has one that `curve` covers.
        stratum: The key of the baseline hazard behind `curve`, or None without a curve.
    """

    score: float
    low: float
    high: float
    outline_sd: float
    model_sd: float
    percentile: float
    percentile_low: float | None
    percentile_high: float | None
    group: RiskGroup
    group_agreement: float
    draws: np.ndarray
    contributions: tuple[TermContribution, ...]
    curve: SurvivalCurve | None
    survival: dict[int, Estimate]
    notes: tuple[str, ...] = ()
    horizon_risk: Estimate | None = None
    stratum: str | None = None

    def __repr__(self) -> str:
        return (
            f"Risk(score={self.score:+.2f}, low={self.low:+.2f}, high={self.high:+.2f}, "
            f"percentile={self.percentile:.0f}, group={self.group!r})"
        )


def predict_risk(
    signature: Signature,
    features: pd.DataFrame,
    volumes_mm3: np.ndarray,
    covariates: Mapping[str, Any] | None = None,
) -> Risk:
    """Predict the risk of one lesion. The training range is not checked: see `find_range_violations`.

    Args:
        signature: The model.
        features: Shape (outlines, features). Row 0 is the given outline, and the others are sampled.
        volumes_mm3: The 3D volume of each outline, shape (outlines,).
        covariates: The patient's covariates, ComBat batch and stratum, by case-insensitive column name.

    Returns:
        The risk. Sampled outlines with an undefined term are excluded, and counted in its notes.

    Raises:
        InputError: If a feature is not in `features`, or a term is undefined for the given outline.
    """
    volumes_mm3 = np.asarray(volumes_mm3, float)
    covariate_table = build_covariate_table(signature, covariates, len(volumes_mm3))
    values = signature.collect_term_values(features, volumes_mm3, covariate_table)
    z = signature.standardise_values(values, volumes_mm3, covariate_table)
    is_defined = np.isfinite(z).all(axis=1)
    if not is_defined[0]:
        raise InputError(
            f"risk not estimated: {'; '.join(find_range_violations(signature, features, volumes_mm3, covariates))}"
        )
    risk = compute_risk(signature, values[0], z[is_defined], _get_label(covariate_table, signature.strata_column))
    if undefined_count := np.count_nonzero(~is_defined):
        note = f"{undefined_count} sampled outlines have an undefined feature, and no score."
        return replace(risk, notes=(*risk.notes, note))
    return risk


def find_range_violations(
    model: TermModel,
    features: pd.DataFrame,
    volumes_mm3: np.ndarray,
    covariates: Mapping[str, Any] | None = None,
) -> list[str]:
    """List the reasons why `model` does not apply to a lesion's given outline.

    The arguments are those of `predict_risk`.

    Returns:
        One message for the report per missing or invalid covariate, unknown ComBat batch, and value that is undefined
        or far outside the training range. Empty if the model applies.
    """
    covariate_table = build_covariate_table(model, covariates, 1)
    values = model.collect_term_values(features.iloc[:1], np.asarray(volumes_mm3[:1], float), covariate_table)
    range_flags = model.flag_out_of_range(values, features.iloc[:1], np.asarray(volumes_mm3[:1], float))
    batch = _get_label(covariate_table, model.batch_column)
    reasons = []
    if missing_names := [name for name in model.covariate_names if name not in covariate_table]:
        reasons.append(
            f"the model needs this patient's {', '.join(missing_names)} (--covariate {missing_names[0]}=VALUE)"
        )
    lacks_batch = bool(model.batch_names) and batch not in model.batch_names
    if lacks_batch and batch:
        batch_names = ", ".join(model.batch_names)
        reasons.append(f"{model.batch_column} is {batch!r}, but features were harmonised for {batch_names} only")
    for term, value, is_out_of_range in zip(model.terms, values[0], range_flags[0], strict=True):
        if term.name in missing_names or (lacks_batch and term.kind == "score"):
            continue
        name = "the volume in mm3" if term.kind == "volume" else term.name
        low, high = term.training_range
        if term.kind == "covariate" and np.isnan(value):
            expected = "a number" if term.level is None else f"one of {', '.join(model.categories[name])}"
            reasons.append(f"{name} is {str(covariate_table[name][0])!r}, but must be {expected}")
        elif value == 1 and term.level in model.find_singleton_levels(term.name):
            reasons.append(f"{name} is {term.level!r}, a category of one training patient")
        elif np.isnan(value):
            reasons.append(f"{name} is undefined for this lesion")
        elif is_out_of_range and term.kind == "score":
            reasons.append(f"the {name}'s main features are undefined or far outside the training range")
        elif term.kind == "covariate" and find_sentinels(pd.Series([value]), term.training_range).any():
            reasons.append(f"{name} is {value:.12g}, which looks like a code for a missing value")
        elif is_out_of_range:
            reasons.append(f"{name} is {value:,.6g}, far outside the training range of {low:,.6g} to {high:,.6g}")

    return list(dict.fromkeys(reasons))


def compute_risk(signature: Signature, values: np.ndarray, z: np.ndarray, stratum: str) -> Risk:
    """Compute the risk of one lesion from its standardised terms.

    Args:
        signature: The model.
        values: The measured values with the given outline, shape (terms,).
        z: Finite standardised values, shape (outlines, terms). Row 0 is the given outline, and the others are sampled.
        stratum: The patient's key in `signature.baselines`, or "" if the stratum is unknown.
    """
    scores = z @ signature.coefficients
    score, draws = float(scores[0]), scores[1:]
    # A single draw has no SD of its own, so it is pooled with the given outline.
    outline_sd = float(np.std(draws if len(draws) > 1 else scores, ddof=1)) if len(draws) else 0.0
    model_sd = float(np.sqrt(max(z[0] @ np.array(signature.covariance) @ z[0], 0) + signature.residual_sd**2))
    half_width = Z95 * float(np.hypot(outline_sd, model_sd))
    percentile = float(compute_percentiles(signature, scores[:1])[0])
    percentile_low, percentile_high = _compute_percentile_interval(signature, z, percentile)
    is_high_risk = scores > signature.threshold

    curve, notes = None, []
    if stratum in signature.baselines:
        curve = predict_survival_curve(signature, signature.baselines[stratum], z[0], outline_sd)
    if signature.baselines and signature.strata_column and not (curve and stratum):
        column, strata = signature.strata_column, ", ".join(filter(None, signature.baselines))
        pooling_note = "The figures here are for a mixture of them all. " if curve else ""
        dependence = f"{signature.endpoint.title} depends on {column} ({strata})."
        notes.append(f"{dependence} {pooling_note}Give it with --covariate {column}=VALUE.")
    horizon_years, horizon_risk = signature.endpoint.horizon_years, None
    if curve and horizon_years and (horizon_risk := curve.get_incidence(horizon_years)):
        notes.append(f"The predicted risk of the event within {horizon_years:g} years is {horizon_risk:.0%}.")
    if signature.endpoint.competing_values:
        notes.append(COMPETING_RISKS_NOTE)
    return Risk(
        horizon_risk=horizon_risk,
        stratum=stratum if curve else None,
        score=score,
        low=score - half_width,
        high=score + half_width,
        outline_sd=outline_sd,
        model_sd=model_sd,
        percentile=percentile,
        percentile_low=percentile_low,
        percentile_high=percentile_high,
        group="high" if is_high_risk[0] else "low",
        group_agreement=float(np.mean(is_high_risk[1:] == is_high_risk[0])) if len(draws) else 1.0,
        draws=draws,
        contributions=tuple(
            TermContribution(term, float(value), float(term_z), float(term_z * term.coefficient))
            for term, value, term_z in zip(signature.terms, values, z[0], strict=True)
        ),
        curve=curve,
        survival={year: estimate for year in REPORTED_YEARS if curve and (estimate := curve.get_estimate(year))},
        notes=tuple(notes),
    )


def compute_percentiles(signature: Signature, scores: np.ndarray) -> np.ndarray:
    """Convert risk scores to percentiles, from 0 to 100, of the signature's reference cohort."""
    quantiles = signature.reference.risk_quantiles
    return np.interp(scores, quantiles, np.linspace(0, 100, len(quantiles)))


def compute_percentile_scores(signature: Signature, percentiles: ArrayLike) -> np.ndarray:
    """Convert percentiles of the signature's reference cohort to risk scores: the inverse of `compute_percentiles`."""
    quantiles = signature.reference.risk_quantiles
    return np.interp(np.asarray(percentiles, float), np.linspace(0, 100, len(quantiles)), quantiles)


def predict_survival_curve(
    signature: Signature, baseline: BaselineHazard, z: np.ndarray, outline_sd: float = 0.0
) -> SurvivalCurve:
    """Predict one patient's survival, with a 95% band that is normal on the log cumulative hazard.

    Args:
        signature: The model.
        baseline: The baseline hazard of the patient's stratum.
        z: The patient's standardised terms, shape (terms,).
        outline_sd: The SD of the risk score over sampled outlines, which widens the band.
    """
    hazard = np.array(baseline.cumulative_hazard)
    offset = z - np.array(baseline.mean_terms)
    variance = np.divide(baseline.variance, hazard**2, out=np.zeros_like(hazard), where=hazard > 0)
    covariance, coefficients = np.array(signature.covariance), signature.coefficients
    if baseline.slope_variance and (wald_statistic := coefficients @ np.linalg.pinv(covariance) @ coefficients):
        # Recalibration estimated the coefficients' common scale again, so only the error in their direction remains.
        covariance = covariance - np.outer(coefficients, coefficients) / wald_statistic
    variance += baseline.slope**2 * (np.sum(offset @ covariance * offset, axis=1).clip(0) + outline_sd**2)
    variance += baseline.slope_variance * (offset @ signature.coefficients) ** 2 + signature.residual_sd**2
    error_factor = np.exp(Z95 * np.sqrt(variance))
    lower_hazard = hazard / error_factor
    upper_hazard = np.where(hazard > 0, hazard * error_factor, _POISSON_ZERO_UPPER_LIMIT * np.sqrt(baseline.variance))
    hazard_ratio = np.exp(baseline.slope * z @ signature.coefficients)
    return SurvivalCurve(
        years=baseline.years,
        survival=tuple(np.exp(-hazard * hazard_ratio)),
        low=tuple(np.exp(-upper_hazard * hazard_ratio)),
        high=tuple(np.exp(-lower_hazard * hazard_ratio)),
    )


def _compute_percentile_interval(
    signature: Signature, z: np.ndarray, percentile: float
) -> tuple[float, float] | tuple[None, None]:
    if signature.ranking_draws:
        percentiles = signature.ranking_draws.compute_percentiles(z)
    elif len(signature.terms) == 1 or not np.any(signature.covariance):  # No error of the model changes a rank.
        percentiles = compute_percentiles(signature, z @ signature.coefficients)
    else:
        return None, None
    low, high = np.percentile(percentiles, [2.5, 97.5]).tolist()
    return min(low, percentile), max(high, percentile)


def build_covariate_table(model: TermModel, covariates: Mapping[str, Any] | None, row_count: int) -> pd.DataFrame:
    """Repeat one patient's non-empty covariates on `row_count` rows, under the model's column names."""
    values = {normalise_label(name): value for name, value in (covariates or {}).items() if normalise_label(value)}
    names = filter(None, [*model.covariate_names, model.strata_column])
    columns = {name: values[normalise_label(name)] for name in names if normalise_label(name) in values}
    table = pd.DataFrame(columns, index=range(row_count))
    return table.assign(**{name: model.match_levels(name, table[name]) for name in columns})


def _get_label(covariate_table: pd.DataFrame, column: str | None) -> str:
    return normalise_label(covariate_table[column][0]) if column in covariate_table else ""
