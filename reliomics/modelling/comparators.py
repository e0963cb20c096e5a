"""The models of volume and of clinical covariates with which a signature or a classifier is compared."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from reliomics.predictors.comparators import Comparator, ComparatorKey
from reliomics.predictors.terms import Term
from reliomics.stats.splines import build_spline_basis, select_knots

_MAX_DEGREES_OF_FREEDOM = 3


def select_covariates(terms: Sequence[Term], z: np.ndarray) -> dict[str, np.ndarray]:
    """Return the clinical covariates by `Term.label`, from `z` (rows, columns), whose leading columns are `terms`."""
    return {term.label: z[:, index] for index, term in enumerate(terms) if term.kind == "covariate"}


def list_comparator_keys(covariates: Mapping[str, np.ndarray], volumes_mm3: np.ndarray) -> list[ComparatorKey]:
    """List the comparators that `covariates`, which may be empty, and `volumes_mm3`, which may be NaN, allow."""
    has_volume, has_covariates = np.isfinite(volumes_mm3).all(), bool(covariates)
    is_available: dict[ComparatorKey, bool] = {
        "volume": has_volume,
        "clinical": has_covariates,
        "clinical_and_volume": has_volume and has_covariates,
    }
    return [key for key, value in is_available.items() if value]


def fit_comparator(
    key: ComparatorKey,
    covariates: Mapping[str, np.ndarray],
    volumes_mm3: np.ndarray,
    fit_regression: Callable[[np.ndarray], tuple[np.ndarray, float]],
    *,
    max_degrees_of_freedom: int,
    sample_size: int,
    nuisance_columns: Sequence[np.ndarray] = (),
) -> Comparator:
    """Fit a regression in which log volume is a line or a natural spline, whichever has the lowest BIC.

    AIC would often fit noise, which is optimistically biased in a comparator that is scored on its own training rows.

    Args:
        key: Selects the covariates, the volume or both.
        covariates: Standardised columns by label, each of shape (rows,).
        volumes_mm3: Shape (rows,).
        fit_regression: Maps standardised columns (rows, columns) to their coefficients and the log likelihood.
        max_degrees_of_freedom: What the sample allows for the spline. At most three are used.
        sample_size: The sample size in the BIC.
        nuisance_columns: Further columns, each of shape (rows,), whose coefficients are not stored.
    """
    covariates = {} if key == "volume" else covariates
    candidates = [(np.empty(0), np.empty((len(volumes_mm3), 0)))]
    if key != "clinical":
        log_volumes = np.log(volumes_mm3)
        spline_degrees = range(2, min(max_degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM) + 1)
        knot_sets = [np.empty(0), *(select_knots(log_volumes, degrees) for degrees in spline_degrees)]
        candidates = [(knots, build_spline_basis(log_volumes, knots)) for knots in knot_sets]

    def fit_candidate(knots: np.ndarray, basis: np.ndarray) -> tuple[float, Comparator]:
        x = np.column_stack([*covariates.values(), basis, *nuisance_columns])
        scales = np.where(x.std(axis=0) > 1e-9, x.std(axis=0), np.inf)
        coefficients, log_likelihood = fit_regression((x - x.mean(axis=0)) / scales)
        values = (coefficients / scales).tolist()
        comparator = Comparator(
            covariate_coefficients=dict(zip(covariates, values, strict=False)),
            volume_knots=knots.tolist(),
            volume_coefficients=values[len(covariates) : len(covariates) + basis.shape[1]],
        )
        return basis.shape[1] * np.log(sample_size) - 2 * log_likelihood, comparator

    return min((fit_candidate(*candidate) for candidate in candidates), key=lambda fit: fit[0])[1]
