"""The features of a dense model in one fold: screened, mapped to normal scores and imputed, without the outcome."""

from dataclasses import dataclass

import numpy as np

from reliomics.modelling.dataset import DatasetView
from reliomics.modelling.design import (
    DesignConfig,
    compute_outline_icc,
    fit_volume_slopes,
    harmonise_in_place,
    match_features,
    skip_unavailable_steps,
)
from reliomics.modelling.imputation import fit_imputer
from reliomics.modelling.reliability_weights import compute_reliability_weights
from reliomics.modelling.selection import ScreeningConfig, ScreeningResult, screen_features
from reliomics.predictors.imputation import impute_columns
from reliomics.predictors.scaling import KNOT_PROBABILITIES, FeatureScaler, assign_knot_scores, compute_normal_scores

DENSE_CASCADE = ScreeningConfig(max_missing_fraction=0.8, min_icc=None, min_shift_icc=None, max_correlation=None)
"""The default screening of a dense model, which needs no threshold on reliability or redundancy."""
_MIN_SCALE = 1e-9


@dataclass(frozen=True)
class DenseFeatures:
    """Standardised training features with their fitted preprocessing.

    Attributes:
        z: Finite columns, shape (rows, features).
        weights: The reliability weight of each column; see `compute_reliability_weights`.
        scaler: Computes the columns for any patient. None if no feature passes screening.
        screening: Its `column_indices` refer to the features that the patterns match.
    """

    z: np.ndarray
    weights: np.ndarray
    scaler: FeatureScaler | None
    screening: ScreeningResult


def fit_dense_features(data: DatasetView, config: DesignConfig) -> DenseFeatures:
    """Fit every unsupervised step on `data`, the training rows of one fold. `config.log_skewed` is not used."""
    dataset, rows = data.dataset, data.rows
    candidates = match_features(dataset, config.features)
    values = dataset.values[rows].take(candidates, axis=1)
    values[np.isinf(values)] = np.nan
    slopes, is_logged = fit_volume_slopes(data, values, config), np.zeros(len(candidates), bool)
    if slopes.any():
        values -= np.outer(np.log(data.volumes_mm3), slopes)
    icc, shift_icc = np.full((2, len(candidates)), np.nan)
    if dataset.has_replicates:
        icc = compute_outline_icc(dataset, rows, candidates, slopes)
    if dataset.has_perturbations:
        shift_icc = dataset.shift_moments.compute_icc(rows, candidates, is_logged, slopes)
    is_kept = np.isin(candidates, match_features(dataset, config.keep))
    screening = screen_features(values, skip_unavailable_steps(config.cascade, dataset), icc, shift_icc, is_kept)
    retained = screening.column_indices
    if not len(retained):
        return DenseFeatures(values[:, retained], np.empty(0), None, screening)

    values = values.take(retained, axis=1)
    knots = _compute_knots(values)
    z = compute_normal_scores(values, knots, assign_knot_scores(knots))
    centres, scales = np.nanmean(z, axis=0), np.nanstd(z, axis=0)
    scales[scales < _MIN_SCALE] = 1
    z = (z - centres) / scales
    batch_parameters = {} if data.batches is None else harmonise_in_place(z, data.batches)
    scaler = FeatureScaler(
        names=tuple(dataset.feature_names[index] for index in candidates[retained]),
        volume_slopes=slopes[retained],
        knots=knots,
        centres=centres,
        scales=scales,
        missing_fractions=np.isnan(z).mean(axis=0),
        batches={batch: np.array(parameters) for batch, parameters in batch_parameters.items()},
        imputer=fit_imputer(z),
    )
    weights = compute_reliability_weights(icc[retained], shift_icc[retained])
    return DenseFeatures(impute_columns(z, scaler.imputer), weights, scaler, screening)


def _compute_knots(values: np.ndarray) -> np.ndarray:
    """Return `np.nanquantile(values, KNOT_PROBABILITIES, axis=0).T`, which would loop over the columns in Python."""
    ordered = np.sort(values.T)
    positions = np.outer(np.isfinite(values).sum(axis=0) - 1, KNOT_PROBABILITIES)
    lower, upper = (np.take_along_axis(ordered, bound(positions).astype(int), 1) for bound in (np.floor, np.ceil))
    return np.maximum.accumulate(lower + (upper - lower) * (positions % 1), axis=1)
