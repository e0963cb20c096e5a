"""The distribution of censoring: follow-up by reverse Kaplan-Meier, and inverse-probability-of-censoring weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reliomics.stats.survival import SurvivalOutcome

MIN_UNCENSORED_PROBABILITY = 0.05
"""A stratum in which fewer patients are still under follow-up at a time gives no estimate for that time."""
TIME_TOLERANCE_DAYS = 1e-6


@dataclass(frozen=True)
class CensoringDistribution:
    """The reverse Kaplan-Meier estimate of one stratum, in each resample. At equal times, events precede censoring.

    Attributes:
        time_days: The distinct follow-up times in increasing order, shape (times,).
        probability: The probability of being uncensored: 1, and then its value after each time, shape
            (resamples, 1 + times).
    """

    time_days: np.ndarray
    probability: np.ndarray

    @classmethod
    def from_outcome(cls, outcome: SurvivalOutcome, weights: np.ndarray) -> Self:
        """Estimate it, ignoring strata. `weights` (resamples, patients) is how many times each patient counts."""
        order = np.argsort(outcome.time_days)
        time_days, starts = np.unique(outcome.time_days[order], return_index=True)
        leaving = np.add.reduceat(weights[:, order], starts, axis=1)
        censored = np.add.reduceat(weights[:, order] * ~outcome.event[order], starts, axis=1)
        at_risk = leaving.sum(axis=1, keepdims=True) - leaving.cumsum(axis=1) + censored
        hazard = np.divide(censored, at_risk, out=np.zeros_like(censored), where=at_risk > 0)
        return cls(time_days, np.column_stack([np.ones(len(weights)), np.cumprod(1 - hazard, axis=1)]))

    def get_probability_before(self, time_days: np.ndarray) -> np.ndarray:
        """Return the probability of not being censored before each of `time_days`, shape (resamples, times)."""
        return self.probability[:, np.searchsorted(self.time_days, time_days - TIME_TOLERANCE_DAYS)]


def estimate_follow_up_quartiles(outcome: SurvivalOutcome) -> list[float | None]:
    """Estimate the quartiles of follow-up in days, by reverse Kaplan-Meier. None for a quartile that is not reached."""
    censoring = CensoringDistribution.from_outcome(outcome, np.ones((1, len(outcome))))
    passed_times = (censoring.time_days[censoring.probability[0, 1:] <= level + 1e-12] for level in (0.75, 0.5, 0.25))
    return [float(times[0]) if len(times) else None for times in passed_times]


@dataclass(frozen=True)
class HorizonWeights:
    """Each patient's weight as a case or a control at one time, from the censoring of the patient's own stratum.

    A patient who is censored exactly at the horizon is a control. The arrays have shape (resamples, patients).

    Attributes:
        patients: How many times each patient counts. 0 throughout a stratum whose follow-up ends before the horizon.
        cases: The weight of a patient with an event by the horizon, and otherwise 0.
        controls: The weight of a patient known to be event-free at the horizon, and otherwise 0.
    """

    patients: np.ndarray
    cases: np.ndarray
    controls: np.ndarray

    @classmethod
    def from_outcome(cls, outcome: SurvivalOutcome, horizon_days: float, weights: np.ndarray) -> Self:
        """Compute the weights. `weights` (resamples, patients) must have the original sample in row 0."""
        patients, inverse_probabilities = weights.copy(), np.zeros_like(weights)
        for stratum in np.unique(outcome.strata):
            rows = np.flatnonzero(outcome.strata == stratum)
            censoring = CensoringDistribution.from_outcome(outcome[rows], weights[:, rows])
            if censoring.get_probability_before(np.array([horizon_days]))[0, 0] < MIN_UNCENSORED_PROBABILITY:
                patients[:, rows] = 0
            probabilities = censoring.get_probability_before(np.minimum(outcome.time_days[rows], horizon_days))
            inverse_probabilities[:, rows] = 1 / np.where(probabilities > 0, probabilities, np.inf)
        is_case = outcome.event & (outcome.time_days <= horizon_days + TIME_TOLERANCE_DAYS)
        is_control = ~is_case & (outcome.time_days >= horizon_days - TIME_TOLERANCE_DAYS)
        known_weights = patients * inverse_probabilities
        return cls(patients, known_weights * is_case, known_weights * is_control)

    def restrict_to(self, mask: np.ndarray) -> Self:
        """Give weight 0 to the patients outside the Boolean `mask`, shape (patients,)."""
        return type(self)(self.patients * mask, self.cases * mask, self.controls * mask)
