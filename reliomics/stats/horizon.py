"""The performance of survival predictions at one time, by inverse-probability-of-censoring weighting.

Each function takes `HorizonWeights` and returns one value per resample, with NaN where it is undefined.
"""

import numpy as np

from reliomics.stats.censoring import HorizonWeights
from reliomics.stats.survival import SurvivalOutcome


def compute_observed_risk(weights: HorizonWeights) -> np.ndarray:
    """Compute the probability of an event by the horizon: the strata's Kaplan-Meier risks, averaged over patients."""
    return _divide(weights.cases.sum(axis=1), (weights.cases + weights.controls).sum(axis=1))


def compute_brier_score(weights: HorizonWeights, risks: np.ndarray) -> np.ndarray:
    """Compute the mean squared error of the predicted `risks`, shape (patients,) (Graf et al. 1999)."""
    return _divide(weights.cases @ (1 - risks) ** 2 + weights.controls @ risks**2, weights.patients.sum(axis=1))


def compute_time_dependent_auc(weights: HorizonWeights, scores: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Compute the cumulative/dynamic AUC of `scores` over the case-control pairs within `strata`, both (patients,)."""
    is_case = weights.cases[0] > 0
    # With cases as events at time 0 and the others censored at time 1, the comparable pairs are case-control pairs.
    return SurvivalOutcome(1.0 - is_case, is_case, strata).compute_c_index(scores, weights.cases + weights.controls)


def compute_uno_c_index(weights: HorizonWeights, scores: np.ndarray, outcome: SurvivalOutcome) -> np.ndarray:
    """Compute Uno's C-index of `scores` (patients,) for events up to the horizon, within each stratum."""
    event_weights = weights.cases**2 / np.maximum(weights.patients, 1)
    return outcome.compute_c_index(scores, weights.patients, event_weights)


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)
