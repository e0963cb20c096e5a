"""Stratified Cox regression with Efron's method for ties and a ridge penalty.

Breslow's method shrinks the coefficients when many times are tied, as they are if follow-up is given in whole years.

scikit-survival has no strata, and forward selection fits thousands of small models, so the solver is compiled here.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from reliomics.stats.survival import SurvivalOutcome

MIN_PENALTY = 1e-9
"""Added to every penalty to keep the information matrix invertible."""
_MAX_ITERATIONS = 100
_STEP_TOLERANCE = 1e-7
_LIKELIHOOD_TOLERANCE = 1e-11


class CandidateFits(NamedTuple):
    """Cox models that share their base columns, each with one candidate column appended.

    Attributes:
        coefficients: Shape (candidates, base columns + 1), with the candidate's coefficient last.
        likelihood_ratios: The likelihood-ratio statistic of each model against the base model, shape (candidates,).
    """

    coefficients: np.ndarray
    likelihood_ratios: np.ndarray

    def predict_scores(self, base: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Compute risk scores (candidates, rows) from `base` (rows, columns) and `candidates` (rows, candidates)."""
        return self.coefficients[:, :-1] @ base.T + self.coefficients[:, -1:] * candidates.T


def fit_coefficients(x: np.ndarray, outcome: SurvivalOutcome, penalty: np.ndarray | float = 0.0) -> np.ndarray:
    """Maximise the log partial likelihood minus `sum(penalty * coefficients**2) / 2`.

    Args:
        x: Design matrix, shape (patients, columns).
        outcome: The patients' follow-up. Each stratum has its own baseline hazard.
        penalty: Ridge penalty, a scalar or one per column, on the scale of scikit-survival's `alpha`.

    Returns:
        The coefficients, shape (columns,).
    """
    coefficients = np.zeros(x.shape[1])
    penalties = np.zeros_like(coefficients) + penalty + MIN_PENALTY
    _maximise_likelihood(_sort_by_risk_set(x, outcome), coefficients, penalties, *outcome.risk_sets[1:])
    return coefficients


def fit_candidates(
    base: np.ndarray, candidates: np.ndarray, outcome: SurvivalOutcome, penalty: np.ndarray | float = 0.0
) -> CandidateFits:
    """Fit one model per candidate column, as in a step of forward selection.

    Args:
        base: The columns of every model, shape (patients, base columns). There may be none.
        candidates: The columns to append one at a time, shape (patients, candidates). They are not penalised.
        outcome: The patients' follow-up.
        penalty: Ridge penalty of the base columns, a scalar or one per column.
    """
    penalty = np.zeros(base.shape[1]) + penalty
    base_coefficients = fit_coefficients(base, outcome, penalty)
    base_likelihood = compute_log_likelihood(base @ base_coefficients, outcome) - penalty @ base_coefficients**2 / 2
    coefficients = np.tile(np.append(base_coefficients, 0), (candidates.shape[1], 1))
    likelihoods = _maximise_candidate_likelihoods(
        _sort_by_risk_set(np.column_stack([base, np.zeros(len(base))]), outcome),
        _sort_by_risk_set(candidates, outcome),
        coefficients,
        np.append(penalty, 0) + MIN_PENALTY,
        *outcome.risk_sets[1:],
    )
    return CandidateFits(coefficients, 2 * (likelihoods - base_likelihood))


def compute_log_likelihood(scores: np.ndarray, outcome: SurvivalOutcome) -> float:
    """Compute the log partial likelihood of the risk `scores`, shape (patients,)."""
    return _compute_derivatives(_sort_by_risk_set(scores[:, None], outcome), np.ones(1), *outcome.risk_sets[1:])[0]


def compute_covariance(
    x: np.ndarray, outcome: SurvivalOutcome, coefficients: np.ndarray, penalty: np.ndarray | float = 0.0
) -> np.ndarray:
    """Invert the penalised information matrix: the posterior covariance, if the penalty is a Gaussian prior.

    Args:
        x: Design matrix, shape (patients, columns).
        outcome: The patients' follow-up.
        coefficients: The fitted coefficients, shape (columns,).
        penalty: The ridge penalty that they were fitted with.

    Returns:
        Shape (columns, columns).
    """
    information = _compute_derivatives(_sort_by_risk_set(x, outcome), coefficients, *outcome.risk_sets[1:])[2]
    return np.linalg.inv(information + np.diag(np.zeros(len(coefficients)) + penalty + MIN_PENALTY))


def _sort_by_risk_set(x: np.ndarray, outcome: SurvivalOutcome) -> np.ndarray:
    return np.ascontiguousarray(x[outcome.risk_sets.order], float)


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_derivatives(
    x: np.ndarray, coefficients: np.ndarray, event: np.ndarray, is_stratum_start: np.ndarray, is_tie_end: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Compute the log partial likelihood, its gradient and the information matrix. Rows are in risk-set order."""
    patient_count, column_count = x.shape
    likelihood, gradient, information = 0.0, np.zeros(column_count), np.zeros((column_count, column_count))
    # The hazard-weighted sums of 1, x and x x' over the risk set.
    s0, s1, s2 = 0.0, np.zeros(column_count), np.zeros((column_count, column_count))
    # The same sums over the events at the current time, if there are several.
    t0, t1, t2 = 0.0, np.zeros(column_count), np.zeros((column_count, column_count))
    tied_event_count = 0
    for i in range(patient_count):
        if is_stratum_start[i]:
            s0, s1[:], s2[:] = 0.0, 0.0, 0.0
        score = 0.0
        for j in range(column_count):
            score += x[i, j] * coefficients[j]
        weight = np.exp(score)
        s0 += weight
        for j in range(column_count):
            weighted_value = weight * x[i, j]
            s1[j] += weighted_value
            gradient[j] += event[i] * x[i, j]
            for k in range(column_count):
                s2[j, k] += weighted_value * x[i, k]
        likelihood += event[i] * score
        tied_event_count += event[i]
        if event[i] and (tied_event_count > 1 or not is_tie_end[i]):
            t0 += weight
            for j in range(column_count):
                t1[j] += weight * x[i, j]
                for k in range(column_count):
                    t2[j, k] += weight * x[i, j] * x[i, k]
        if is_tie_end[i] and tied_event_count > 1:
            likelihood -= _subtract_tied_events(tied_event_count, s0, s1, s2, t0, t1, t2, gradient, information)
            tied_event_count, t0, t1[:], t2[:] = 0, 0.0, 0.0, 0.0
        elif is_tie_end[i] and tied_event_count:
            likelihood -= np.log(s0)
            hazard_increment = 1 / s0
            for j in range(column_count):
                mean = s1[j] / s0
                gradient[j] -= mean
                for k in range(column_count):
                    information[j, k] += hazard_increment * (s2[j, k] - mean * s1[k])
            tied_event_count = 0
    return likelihood, gradient, information


@njit(cache=True, nogil=True, error_model="numpy")
def _subtract_tied_events(
    event_count: int,
    s0: float,
    s1: np.ndarray,
    s2: np.ndarray,
    t0: float,
    t1: np.ndarray,
    t2: np.ndarray,
    gradient: np.ndarray,
    information: np.ndarray,
) -> float:
    """Apply Efron's terms of tied events to `gradient` and `information`, and return the sum of log denominators."""
    # a_n and b_n are the sums of fraction**n / denominator and fraction**n / denominator**2.
    log_sum = a0 = a1 = b0 = b1 = b2 = 0.0
    for index in range(event_count):
        fraction = index / event_count
        inverse = 1 / (s0 - fraction * t0)
        log_sum -= np.log(inverse)
        a0, a1 = a0 + inverse, a1 + fraction * inverse
        b0, b1, b2 = b0 + inverse**2, b1 + fraction * inverse**2, b2 + (fraction * inverse) ** 2
    for j in range(len(gradient)):
        gradient[j] -= a0 * s1[j] - a1 * t1[j]
        for k in range(len(gradient)):
            products = b0 * s1[j] * s1[k] - b1 * (s1[j] * t1[k] + t1[j] * s1[k]) + b2 * t1[j] * t1[k]
            information[j, k] += a0 * s2[j, k] - a1 * t2[j, k] - products
    return log_sum


@njit(cache=True, nogil=True, error_model="numpy")
def _solve_in_place(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Solve a positive definite system by Gaussian elimination, overwriting `vector` with the solution.

    For a few columns, this costs less than the overhead of calling LAPACK.
    """
    size = len(vector)
    for i in range(size):
        for j in range(i + 1, size):
            factor = matrix[j, i] / matrix[i, i]
            vector[j] -= factor * vector[i]
            for k in range(i, size):
                matrix[j, k] -= factor * matrix[i, k]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            vector[i] -= matrix[i, j] * vector[j]
        vector[i] /= matrix[i, i]


@njit(cache=True, nogil=True, error_model="numpy")
def _maximise_likelihood(
    x: np.ndarray,
    coefficients: np.ndarray,
    penalty: np.ndarray,
    event: np.ndarray,
    is_stratum_start: np.ndarray,
    is_tie_end: np.ndarray,
) -> float:
    """Run Newton-Raphson with step halving on `coefficients`, in place, and return the penalised log likelihood."""
    column_count = len(coefficients)
    best_likelihood, proposal = -np.inf, coefficients.copy()
    for _ in range(_MAX_ITERATIONS):
        # `step` holds the gradient until the solver overwrites it.
        likelihood, step, information = _compute_derivatives(x, proposal, event, is_stratum_start, is_tie_end)
        for j in range(column_count):
            likelihood -= penalty[j] * proposal[j] ** 2 / 2
            step[j] -= penalty[j] * proposal[j]
            information[j, j] += penalty[j]
        if not (np.isfinite(likelihood) and likelihood > best_likelihood - 1e-9):
            for j in range(column_count):
                proposal[j] = (proposal[j] + coefficients[j]) / 2
            continue
        _solve_in_place(information, step)
        max_step = 0.0
        for j in range(column_count):
            coefficients[j] = proposal[j]
            proposal[j] += step[j]
            max_step = max(max_step, abs(step[j]))
        improvement, best_likelihood = likelihood - best_likelihood, likelihood
        if max_step < _STEP_TOLERANCE or improvement < _LIKELIHOOD_TOLERANCE:
            break
    return best_likelihood


@njit(cache=True, nogil=True)
def _maximise_candidate_likelihoods(
    x: np.ndarray,
    candidates: np.ndarray,
    coefficients: np.ndarray,
    penalty: np.ndarray,
    event: np.ndarray,
    is_stratum_start: np.ndarray,
    is_tie_end: np.ndarray,
) -> np.ndarray:
    """Fit each row of `coefficients` in place, with the matching candidate copied into the last column of `x`."""
    likelihoods = np.empty(len(coefficients))
    for candidate in range(len(coefficients)):
        for i in range(len(x)):
            x[i, -1] = candidates[i, candidate]
        likelihoods[candidate] = _maximise_likelihood(
            x, coefficients[candidate], penalty, event, is_stratum_start, is_tie_end
        )
    return likelihoods
