"""The design matrix of one fold: features transformed, screened, standardised and harmonised without the outcome."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

import numpy as np

from reliomics.core.errors import InputError
from reliomics.core.settings import Settings
from reliomics.modelling.dataset import DatasetView, FeatureDataset
from reliomics.modelling.imputation import fit_imputer
from reliomics.modelling.selection import ScreeningConfig, ScreeningResult, screen_features
from reliomics.modelling.stability import StabilityMoments
from reliomics.predictors.imputation import LowRankImputer, impute_columns
from reliomics.predictors.terms import VOLUME_TERM, Term, standardise_terms
from reliomics.stats.combat import fit_combat

_SKEWNESS_THRESHOLD = 1.0


class DesignConfig(Settings):
    """How features become the columns of a design matrix."""

    features: tuple[str, ...] = ("*",)
    """Case-insensitive glob patterns for the candidate features, such as original_shape_*. In a study with several
    images a pattern also matches after the image's prefix."""
    keep: tuple[str, ...] = ()
    """Patterns for those of the candidates that skip screening and selection."""
    cascade: ScreeningConfig = ScreeningConfig()
    volume: bool = True
    """Whether log 3D volume is always in the model."""
    log_skewed: bool = True
    """Whether to log-transform positive, right-skewed features."""
    volume_normalised: bool = False
    """Whether to replace each feature by its residual from a linear fit on log volume. The ICC is the residual's."""


@dataclass(frozen=True)
class DesignMatrix:
    """Standardised training columns with their fitted parameters.

    The columns are log volume, the covariates, and then the features that passed screening.
    """

    training_data: DatasetView
    z: np.ndarray
    """Shape (rows, columns). Each column has mean 0 and SD 1 before ComBat. A missing value is 0."""
    is_missing: np.ndarray
    """Shape (rows, columns)."""
    fixed_count: int
    """Number of columns before the features."""
    source_indices: np.ndarray
    """The origin of each column, as `get_measured_values` defines it."""
    is_logged: np.ndarray
    volume_slopes: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    batch_parameters: dict[str, tuple[np.ndarray, np.ndarray]]
    """ComBat's shift and scale of each feature column, by batch."""
    screening: ScreeningResult

    @property
    def feature_counts(self) -> dict[str, int]:
        """Number of features remaining after each screening step."""
        return self.screening.feature_counts

    @property
    def feature_indices(self) -> np.ndarray:
        """The index in `FeatureDataset.feature_names` of each feature column."""
        return self.source_indices[self.fixed_count :] - 1 - len(self.training_data.dataset.covariates.columns)

    @cached_property
    def shift_deltas(self) -> np.ndarray:
        """The change in `z` under each grid shift, shape (rows * shifts, columns). It is 0 in the fixed columns."""
        dataset, rows = self.training_data.dataset, self.training_data.rows
        columns, features = slice(self.fixed_count, None), self.feature_indices
        unshifted, shifted = dataset.values[rows, None], dataset.shifted_values[rows]
        values = np.concatenate([unshifted[..., features], shifted[..., features]], axis=1)
        values = np.where(self.is_logged[columns], np.log(np.where(values > 0, values, np.nan)), values)
        deltas = np.zeros((*shifted.shape[:2], len(self.source_indices)))
        deltas[..., columns] = np.nan_to_num(values[:, 1:] - values[:, :1]) / self.scales[columns]
        return deltas.reshape(-1, len(self.source_indices))

    def build_terms(self, columns: list[int]) -> tuple[Term, ...]:
        """Describe how to compute `columns` for any patient. The coefficients are 0."""
        values = get_measured_values(self.training_data, self.source_indices[columns])
        ranges = zip(np.nanmin(values, axis=0), np.nanmax(values, axis=0), strict=True)
        return tuple(self._build_term(column, extremes) for column, extremes in zip(columns, ranges, strict=True))

    def transform_rows(self, data: DatasetView, columns: list[int]) -> np.ndarray:
        """Compute `columns` for `data` with the fitted parameters. The shape is (rows, columns)."""
        values = get_measured_values(data, self.source_indices[columns])
        return impute_columns(
            standardise_terms(self.build_terms(columns), values, data.volumes_mm3, data.batches), None
        )

    def impute_training_columns(self, columns: list[int]) -> tuple[np.ndarray, LowRankImputer | None]:
        """Return `z[:, columns]` with each missing value imputed from the row's others, and the fitted imputer."""
        z = np.where(self.is_missing[:, columns], np.nan, self.z[:, columns])
        imputer = fit_imputer(z)
        return impute_columns(z, imputer), imputer

    def _build_term(self, column: int, training_range: tuple[float, float]) -> Term:
        dataset = self.training_data.dataset
        source, covariates = self.source_indices[column], dataset.covariates.columns
        if source > len(covariates):
            name, level = dataset.feature_names[source - 1 - len(covariates)], None
        else:
            name, level = covariates[source - 1] if source else (VOLUME_TERM, None)
        feature = column - self.fixed_count
        batch_parameters = self.batch_parameters if feature >= 0 else {}
        return Term(
            name=name,
            kind="feature" if feature >= 0 else "covariate" if source else "volume",
            level=level,
            transform="log" if self.is_logged[column] else "none",
            volume_slope=self.volume_slopes[column],
            centre=self.centres[column],
            scale=self.scales[column],
            coefficient=0,
            training_range=training_range,
            batches={batch: (shift[feature], scale[feature]) for batch, (shift, scale) in batch_parameters.items()},
        )


def get_measured_values(data: DatasetView, source_indices: np.ndarray) -> np.ndarray:
    """Return untransformed values in their own units, shape (rows, sources).

    Args:
        data: The rows to read.
        source_indices: 0 is volume, followed by the covariate columns and then the features. Features must come last.
    """
    dataset, rows = data.dataset, data.rows
    first_feature = 1 + len(dataset.covariates.columns)
    is_feature = source_indices >= first_feature
    fixed_values = np.column_stack([data.volumes_mm3, dataset.covariates.values[rows]])
    feature_values = dataset.values[np.ix_(rows, source_indices[is_feature] - first_feature)]
    return np.column_stack([fixed_values[:, source_indices[~is_feature]], feature_values])


def fit_design_matrix(data: DatasetView, config: DesignConfig) -> DesignMatrix:
    """Fit every unsupervised step on `data`, the training rows of one fold."""
    dataset, rows = data.dataset, data.rows
    cascade = skip_unavailable_steps(config.cascade, dataset)
    candidates = match_features(dataset, config.features)
    is_kept = np.isin(candidates, match_features(dataset, config.keep))
    values, log_volumes = dataset.values[np.ix_(rows, candidates)], np.log(data.volumes_mm3)
    values[np.isinf(values)] = np.nan
    is_logged = np.zeros(len(candidates), bool)
    icc_dataset = _use_paper_iccs(dataset) if cascade.icc_form == "paper" else dataset
    icc = compute_outline_icc(icc_dataset, rows, candidates)
    if config.log_skewed:
        is_reliable = _meets_min_icc(icc, cascade) | is_kept
        log_values = dataset.log_values[np.ix_(rows, candidates[is_reliable])]
        skewness = _compute_skewness(values[:, is_reliable])
        is_logged[is_reliable] = (skewness > _SKEWNESS_THRESHOLD) & (np.abs(_compute_skewness(log_values)) < skewness)
        values[:, is_logged] = log_values[:, is_logged[is_reliable]]
    if (slopes := fit_volume_slopes(data, values, config)).any():
        values = values - slopes * log_volumes[:, None]

    def compute_transformed_icc(moments: StabilityMoments, mask: np.ndarray) -> np.ndarray:
        return moments.compute_icc(rows, candidates[mask], is_logged[mask], slopes[mask])

    if dataset.fixed_icc is None:  # A feature must be reproducible both as measured and as transformed.
        is_transformed = (is_logged | (slopes != 0)) & _meets_min_icc(icc, cascade)
        transformed_iccs = (compute_transformed_icc(moments, is_transformed) for moments in icc_dataset.outline_moments)
        icc[is_transformed] = np.min([icc[is_transformed], *transformed_iccs], axis=0)
    shift_icc = np.full(len(candidates), np.nan)
    if cascade.min_shift_icc is not None:
        is_reliable = _meets_min_icc(icc, cascade)
        shift_icc[is_reliable] = compute_transformed_icc(icc_dataset.shift_moments, is_reliable)
    screening = screen_features(values, cascade, icc, shift_icc, is_kept)
    retained = screening.column_indices

    fixed_values = np.column_stack([log_volumes, dataset.covariates.values[rows]])
    fixed = np.flatnonzero(np.ma.masked_invalid(fixed_values).std(axis=0).filled(0) > 1e-9)
    fixed = fixed if config.volume else fixed[fixed > 0]
    columns = np.column_stack([fixed_values[:, fixed], values[:, retained]])
    centres, scales = np.nanmean(columns, axis=0), np.nanstd(columns, axis=0)
    z = (columns - centres) / scales
    batch_parameters = {}
    if (batches := data.batches) is not None and len(retained):
        batch_parameters = harmonise_in_place(z[:, len(fixed) :], batches)
    return DesignMatrix(
        data,
        np.nan_to_num(z),
        np.isnan(z),
        fixed_count=len(fixed),
        source_indices=np.concatenate([fixed, fixed_values.shape[1] + candidates[retained]]),
        is_logged=np.concatenate([fixed == 0, is_logged[retained]]),
        volume_slopes=np.concatenate([np.zeros(len(fixed)), slopes[retained]]),
        centres=centres,
        scales=scales,
        batch_parameters=batch_parameters,
        screening=screening,
    )


def fit_volume_slopes(data: DatasetView, values: np.ndarray, config: DesignConfig) -> np.ndarray:
    """Return the slope of each column of `values` on log volume, over its finite rows; 0 unless `config` asks for it.

    Raises:
        InputError: If `config.volume_normalised` is set and the study has no volumes.
    """
    if not config.volume_normalised:
        return np.zeros(values.shape[1])
    if not data.dataset.has_volume:
        raise InputError(f"volume normalisation needs volumes, and {data.dataset.study.directory} has none")
    is_finite, log_volumes = np.isfinite(values), np.log(data.volumes_mm3)
    deviations = is_finite * (log_volumes[:, None] - log_volumes @ is_finite / is_finite.sum(axis=0).clip(1))
    sums_of_squares = np.sum(deviations**2, axis=0)
    products = np.sum(deviations * np.where(is_finite, values, 0), axis=0)
    return np.divide(products, sums_of_squares, out=np.zeros_like(products), where=sums_of_squares > 1e-18)


def compute_outline_icc(
    dataset: FeatureDataset, rows: np.ndarray, feature_indices: np.ndarray, volume_slopes: np.ndarray | None = None
) -> np.ndarray:
    """Return the ICC in `rows` of features less `volume_slopes` times log volume: the minimum over the samplers."""
    if dataset.fixed_icc is not None:
        return dataset.fixed_icc.to_numpy(float)[feature_indices]
    is_logged = np.zeros(len(feature_indices), bool)
    slopes = np.zeros(len(feature_indices)) if volume_slopes is None else volume_slopes
    iccs = [moments.compute_icc(rows, feature_indices, is_logged, slopes) for moments in dataset.outline_moments]
    return np.min(iccs, axis=0)


def _use_paper_iccs(dataset: FeatureDataset) -> FeatureDataset:
    outline_moments = tuple(moments.to_paper_form() for moments in dataset.outline_moments)
    return replace(dataset, outline_moments=outline_moments, shift_moments=dataset.shift_moments.to_paper_form())


def skip_unavailable_steps(cascade: ScreeningConfig, dataset: FeatureDataset) -> ScreeningConfig:
    """Turn off the screening steps that need ICCs which an imported study lacks."""
    keys = [] if dataset.has_replicates else ["min_icc", "max_icc", "icc_percentiles"]
    keys += [] if dataset.has_perturbations else ["min_shift_icc"]
    return cascade.model_copy(update=dict.fromkeys(keys))


def harmonise_in_place(z: np.ndarray, batches: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Apply ComBat to `z`, and return the shift and scale of each batch. A NaN stays one."""
    filled = z.copy()
    for batch in np.unique(batches) if np.isnan(z).any() else ():
        # A missing value gets the batch's mean, and the observed deviations are scaled so as to keep the batch's SD.
        observed = np.ma.masked_invalid(z[batches == batch])
        means, factors = observed.mean(axis=0).filled(0), np.sqrt(len(observed) / observed.count(axis=0).clip(1))
        filled[batches == batch] = means + factors * (observed - means).filled(0)
    parameters = fit_combat(filled, batches)
    for batch, (shift, scale) in parameters.items():
        z[batches == batch] = (z[batches == batch] - shift) / scale
    return parameters


def _meets_min_icc(icc: np.ndarray, cascade: ScreeningConfig) -> np.ndarray:
    """Screening drops the other features, which are the majority, so the earlier steps skip them."""
    return np.ones(len(icc), bool) if cascade.min_icc is None else icc >= cascade.min_icc


def _compute_skewness(values: np.ndarray) -> np.ndarray:
    deviations = values - values.mean(axis=0)
    squares = deviations * deviations
    with np.errstate(divide="ignore", invalid="ignore"):
        return (squares * deviations).mean(axis=0) / squares.mean(axis=0) ** 1.5


def match_features(dataset: FeatureDataset, patterns: tuple[str, ...]) -> np.ndarray:
    """Return the indices of the features of `dataset` that match one of `patterns`."""
    return match_feature_names(tuple(dataset.feature_names), patterns)


@lru_cache
def match_feature_names(names: tuple[str, ...], patterns: tuple[str, ...]) -> np.ndarray:
    """Return the indices of the `names` that match one of `patterns`, as `DesignConfig.features` defines it."""
    globs = [prefix + pattern.lower() for pattern in patterns for prefix in ("", "*.")]
    return np.flatnonzero([any(fnmatchcase(name.lower(), glob) for glob in globs) for name in names])
