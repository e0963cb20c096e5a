"""The data-generating models of `benchmarks.survival_simulation`, with the true values of its statistics.

The true values are expectations over the outcomes of a large population, so they are exact without an effect.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from reliomics.stats import cox
from reliomics.stats.survival import DAYS_PER_YEAR, SurvivalOutcome

EFFECTS = ("null", "volume", "sparse", "dense")
FEATURE_COUNT = 60
SITES = np.array(["A", "B"])
_FACTOR_COUNT = 6
_HAZARD_PER_YEAR = 0.4
_CENSORING_YEARS = (1.1, 6.8)
_SECOND_SITE_HAZARD_RATIO, _SECOND_SITE_FOLLOW_UP_RATIO = 2.0, 0.7
_AGE_LOG_HAZARD_RATIO = 0.3
_PAIR_OFFSETS = 2 * np.arange(1, 11)
"""Sites alternate, so an even offset pairs two patients of one site."""
_OUTCOMES_PER_PATIENT = 4


@dataclass(frozen=True)
class Design:
    """The structure of a cohort.

    Attributes:
        has_sites: Whether there are two sites with different hazards and follow-up, and age is a covariate.
        has_readers: Whether a second reader gives the features an ICC.
        event_probability: The probability that the mean patient has the event, and not a competing one.
        horizon_years: Follow-up is censored at this time.
    """

    has_sites: bool = False
    has_readers: bool = False
    event_probability: float = 1.0
    horizon_years: float | None = None


DESIGNS = {
    "plain": Design(),
    "sites": Design(has_sites=True),
    "competing": Design(event_probability=0.7),
    "horizon": Design(horizon_years=2),
    "readers": Design(has_readers=True),
}


class Patients(NamedTuple):
    """Features (patients, features), volumes in mm3, ages in years, and the log hazard ratios of each of `EFFECTS`."""

    features: pd.DataFrame
    volumes_mm3: np.ndarray
    ages: np.ndarray
    log_hazards: dict[str, np.ndarray]


def draw_patients(count: int, rng: np.random.Generator) -> Patients:
    """Draw features in correlated groups. The first group follows volume, and every third feature is skewed."""
    factors = rng.normal(size=(count, _FACTOR_COUNT))
    z = 0.7 * factors[:, np.arange(FEATURE_COUNT) % _FACTOR_COUNT] + 0.7 * rng.normal(size=(count, FEATURE_COUNT))
    values = np.where(np.arange(FEATURE_COUNT) // _FACTOR_COUNT % 3 == 2, np.exp(z), z)
    volume_effect = 0.4 * factors[:, 0]
    log_hazards = {
        "null": np.zeros(count),
        "volume": volume_effect,
        "sparse": volume_effect + 0.5 * z[:, 1],
        "dense": volume_effect + factors[:, 1:] @ np.resize([0.25, -0.25], _FACTOR_COUNT - 1),
    }
    features = pd.DataFrame(values, columns=[f"feature_{index:02d}" for index in range(FEATURE_COUNT)])
    return Patients(features, np.exp(9 + factors[:, 0]), rng.normal(60, 10, count).round(1), log_hazards)


@dataclass(frozen=True)
class OutcomeModel:
    """Proportional hazards for `patients`. With competing events they are Fine and Gray's subdistribution hazards."""

    patients: Patients
    effect: str
    design: Design

    @cached_property
    def sites(self) -> np.ndarray:
        """Each patient's index in `SITES`."""
        return np.arange(len(self.patients.ages)) % 2 * self.design.has_sites

    @cached_property
    def log_hazards(self) -> np.ndarray:
        """Each patient's log hazard ratio within their site."""
        has_age_effect = self.design.has_sites and self.effect != "null"
        age_effect = _AGE_LOG_HAZARD_RATIO * (self.patients.ages - 60) / 10
        return self.patients.log_hazards[self.effect] + has_age_effect * age_effect

    @cached_property
    def _hazard_ratios(self) -> np.ndarray:
        return np.exp(self.log_hazards) * _SECOND_SITE_HAZARD_RATIO**self.sites

    def draw_outcomes(self, rng: np.random.Generator) -> pd.DataFrame:
        """Draw the columns time_days and event, which is 0 for censoring, 1 for the event and 2 for a competing one."""
        count = len(self.sites)
        probability = self.design.event_probability
        event_survival = (rng.random(count) ** (1 / self._hazard_ratios) - (1 - probability)) / probability
        is_competing = event_survival < 0
        event_years = -np.log(np.where(is_competing, 1 - rng.random(count), event_survival)) / _HAZARD_PER_YEAR
        censoring_years = rng.uniform(*_CENSORING_YEARS, count) * _SECOND_SITE_FOLLOW_UP_RATIO**self.sites
        time_days = (DAYS_PER_YEAR * np.minimum(event_years, censoring_years)).round(2).clip(0.01)
        return pd.DataFrame({"time_days": time_days, "event": (event_years < censoring_years) * (1 + is_competing)})

    def compute_survival(self, years: float) -> np.ndarray:
        """Return each patient's probability of not having had the event by `years`."""
        return self._compute_baseline_survival(years) ** self._hazard_ratios

    def compute_c_index(self, scores: np.ndarray, mask: np.ndarray | None = None) -> float:
        """Return the limit of Harrell's C-index under this censoring, among the patients of `mask`."""
        first, second = self._pairs
        return self._average_concordance(
            scores, self._harrell_weights * (1 if mask is None else mask[first] & mask[second])
        )

    def compute_uno_c_index(self, scores: np.ndarray, years: float) -> float:
        """Return the C-index for events up to `years`."""
        return self._average_concordance(scores, self._compute_first_event_probabilities(years))

    def compute_auc(self, scores: np.ndarray, years: float) -> float:
        """Return the cumulative/dynamic AUC at `years`."""
        (first, second), survival = self._pairs, self.compute_survival(years)
        return self._average_concordance(scores, (1 - survival[first]) * survival[second])

    def compute_calibration_slope(self, scores: np.ndarray) -> float:
        """Return the Cox coefficient of `scores`, from several simulated outcomes per patient."""
        z = np.tile((scores - scores.mean()) / scores.std(), _OUTCOMES_PER_PATIENT)
        return cox.fit_coefficients(z[:, None], self._simulated_outcome)[0] / scores.std() * self.log_hazards.any()

    @cached_property
    def _simulated_outcome(self) -> SurvivalOutcome:
        rng = np.random.default_rng(0)
        table = pd.concat([self.draw_outcomes(rng) for _ in range(_OUTCOMES_PER_PATIENT)])
        sites = np.tile(self.sites, _OUTCOMES_PER_PATIENT)
        censoring_years = rng.uniform(*_CENSORING_YEARS, len(table))
        years = np.where(table["event"] == 2, censoring_years, table["time_days"] / DAYS_PER_YEAR)
        horizon_years = self.design.horizon_years or np.inf
        is_event = (table["event"] == 1).to_numpy() & (years <= horizon_years)
        return SurvivalOutcome(DAYS_PER_YEAR * years.clip(max=horizon_years), is_event, sites)

    def _compute_baseline_survival(self, years: float | np.ndarray) -> np.ndarray:
        return 1 + self.design.event_probability * np.expm1(-_HAZARD_PER_YEAR * years)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The two patients of each pair. Every pair occurs in both orders."""
        rows, offsets = np.arange(len(self.sites)), np.append(_PAIR_OFFSETS, -_PAIR_OFFSETS)
        return np.tile(rows, len(offsets)), ((rows + offsets[:, None]) % len(rows)).ravel()

    def _compute_first_event_probabilities(self, years: float | np.ndarray) -> np.ndarray:
        """Return the probability that a pair's first patient has the event before the second, and by `years`."""
        first, second = (self._hazard_ratios[rows] for rows in self._pairs)
        return first / (first + second) * (1 - self._compute_baseline_survival(years) ** (first + second))

    @cached_property
    def _harrell_weights(self) -> np.ndarray:
        """`_compute_first_event_probabilities`, averaged over the earlier of a pair's two censoring times."""
        fractions = 1 - np.sqrt((np.arange(10) + 0.5) / 10)
        site_ratios = _SECOND_SITE_FOLLOW_UP_RATIO ** self.sites[self._pairs[0]]
        years = np.outer(np.interp(fractions, (0, 1), _CENSORING_YEARS), site_ratios)
        return self._compute_first_event_probabilities(years.clip(max=self.design.horizon_years or np.inf)).mean(axis=0)

    def _average_concordance(self, scores: np.ndarray, weights: np.ndarray) -> float:
        first, second = self._pairs
        return float(0.5 + np.average(np.sign(scores[first] - scores[second]), weights=weights) / 2)
