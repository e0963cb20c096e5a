"""Simulated survival data that satisfy the assumptions of the Cox model."""

import numpy as np

from reliomics.stats.survival import DAYS_PER_YEAR, SurvivalOutcome

COEFFICIENTS = (0.6, -0.3)
BASELINE_HAZARD_PER_YEAR = 0.4


def simulate_cohort(rng, patient_count=200):
    """Return standard normal terms, shape (patients, 2), and their outcome with uniform censoring."""
    z = rng.normal(size=(patient_count, 2))
    event_days = rng.exponential(DAYS_PER_YEAR / BASELINE_HAZARD_PER_YEAR / np.exp(z @ COEFFICIENTS))
    censoring_days = rng.uniform(300, 3000, patient_count)
    return z, SurvivalOutcome.from_arrays(np.ceil(np.minimum(event_days, censoring_days)), event_days < censoring_days)
