"""Stratified Cox regression on hundreds of columns with a Gaussian prior, and its Laplace approximation.

`reliomics.stats.cox` suits a few columns. Here the information matrix is formed by matrix products.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import linalg

from reliomics.stats.survival import SurvivalOutcome

_MAX_ITERATIONS = 50
_LIKELIHOOD_TOLERANCE = 0.02
"""Newton-Raphson stops after a step whose expected gain is below this. The error left is of the order of its square."""


class RidgeCoxFit(NamedTuple):
    """The mode of a Cox posterior with its Gaussian approximation.

    Attributes:
        coefficients: Shape (columns,).
        cholesky: The lower Cholesky factor of the penalised information matrix.
        log_evidence: The log marginal partial likelihood, up to a term for the unpenalised columns.
        residuals: The martingale residual of each patient: observed minus expected events.
        expected_events: Each patient's cumulative hazard at the end of follow-up.
    """

    coefficients: np.ndarray
    cholesky: np.ndarray
    log_evidence: float
    residuals: np.ndarray
    expected_events: np.ndarray

    def draw_coefficients(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw from the approximate posterior. The shape is (columns, count)."""
        noise = rng.standard_normal((len(self.coefficients), count))
        return self.coefficients[:, None] + linalg.solve_triangular(self.cholesky, noise, lower=True, trans="T")


def fit_ridge_cox(
    x: np.ndarray, outcome: SurvivalOutcome, penalty: np.ndarray, start: np.ndarray | None = None
) -> RidgeCoxFit:
    """Maximise the log partial likelihood, with Efron's ties, minus `sum(penalty * coefficients**2) / 2`.

    Args:
        x: Design matrix, shape (patients, columns). There may be no columns.
        outcome: The patients' follow-up.
        penalty: The positive prior precision of each coefficient.
        start: The initial coefficients. Defaults to zeros.
    """
    order, *risk_set_flags = outcome.risk_sets
    x = np.ascontiguousarray(x[order], float)
    coefficients, step = np.zeros(x.shape[1]), np.zeros(x.shape[1]) if start is None else start
    best_likelihood = -np.inf
    for _ in range(_MAX_ITERATIONS):
        proposal = coefficients + step
        likelihood, expected, means = _accumulate_risk_sets(x, x @ proposal, *risk_set_flags)
        likelihood -= penalty @ proposal**2 / 2
        if not likelihood > best_likelihood - 1e-9:
            step = step / 2
            continue
        coefficients, best_likelihood, weighted = proposal, likelihood, x * np.sqrt(expected)[:, None]
        gradient = (risk_set_flags[0] - expected) @ x - penalty * coefficients
        cholesky = np.linalg.cholesky(weighted.T @ weighted - means.T @ means + np.diag(penalty))
        step = linalg.cho_solve((cholesky, True), gradient, check_finite=False)
        if gradient @ step / 2 < _LIKELIHOOD_TOLERANCE:
            break
    log_evidence = best_likelihood + gradient @ step / 2 + np.log(np.sqrt(penalty) / np.diag(cholesky)).sum()
    expected = expected[np.argsort(order)]
    return RidgeCoxFit(coefficients + step, cholesky, float(log_evidence), outcome.event - expected, expected)


@njit(cache=True, nogil=True, error_model="numpy")
def _accumulate_risk_sets(
    x: np.ndarray, scores: np.ndarray, event: np.ndarray, is_stratum_start: np.ndarray, is_tie_end: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log partial likelihood, each patient's expected events and the means of `x` over the risk sets.

    Rows are in risk-set order. There is one mean per event.
    """
    patient_count, column_count = x.shape
    weights = np.exp(scores - scores.max())
    increments, tie_corrections, means = np.zeros(patient_count), np.zeros(patient_count), np.empty(x.shape)
    weight_sum, sums, tied_weight_sum, tied_sums = 0.0, np.zeros(column_count), 0.0, np.zeros(column_count)
    likelihood, tied_event_count, event_count = 0.0, 0, 0
    for i in range(patient_count):
        if is_stratum_start[i]:
            weight_sum, sums[:] = 0.0, 0.0
        weight_sum += weights[i]
        for j in range(column_count):
            sums[j] += weights[i] * x[i, j]
        if event[i]:
            likelihood += np.log(weights[i])
            tied_event_count, tied_weight_sum = tied_event_count + 1, tied_weight_sum + weights[i]
            for j in range(column_count):
                tied_sums[j] += weights[i] * x[i, j]
        if is_tie_end[i] and tied_event_count:
            correction = 0.0
            for rank in range(tied_event_count):
                fraction = rank / tied_event_count
                inverse = 1 / (weight_sum - fraction * tied_weight_sum)
                likelihood += np.log(inverse)
                increments[i], correction = increments[i] + inverse, correction + fraction * inverse
                for j in range(column_count):
                    means[event_count + rank, j] = inverse * (sums[j] - fraction * tied_sums[j])
            tie_corrections[i + 1 - tied_event_count : i + 1] = correction
            event_count += tied_event_count
            tied_event_count, tied_weight_sum, tied_sums[:] = 0, 0.0, 0.0
    hazard = 0.0
    for i in range(patient_count - 1, -1, -1):
        hazard += increments[i]
        weights[i] *= hazard - tie_corrections[i]
        if is_stratum_start[i]:
            hazard = 0.0
    return likelihood, weights, means[:event_count]
