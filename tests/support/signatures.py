"""A small signature with round numbers, for testing the code that applies one."""

import numpy as np

from reliomics.predictors.signature import BaselineHazard, GroupSurvival, ReferenceCohort, Signature, SurvivalCurve
from reliomics.predictors.terms import VOLUME_TERM, Term

YEARS = tuple(np.arange(49) / 12)


def _build_group(hazard):
    survival = np.exp(-hazard * np.array(YEARS))
    curve = SurvivalCurve(years=YEARS, survival=tuple(survival), low=tuple(survival**1.3), high=tuple(survival**0.75))
    return GroupSurvival(n=50, events=40, curve=curve)


def build_example_signature(*, baseline=False, extra_terms=(), **overrides):
    """Build the model 0.3 * (log(volume) - 10) / 1.5 + 0.1 * mean / 100.

    `baseline` adds a baseline hazard of 0.4 per year, and `overrides` replace fields of the signature.
    """
    volume = {"name": VOLUME_TERM, "kind": "volume", "transform": "log"}
    terms = (
        Term(**volume, centre=10, scale=1.5, coefficient=0.3, training_range=(500, 400_000)),
        Term(name="original_firstorder_Mean", centre=0, scale=100, coefficient=0.1, training_range=(-500, 80)),
        *extra_terms,
    )
    hazard = BaselineHazard(
        years=YEARS,
        cumulative_hazard=tuple(0.4 * years for years in YEARS),
        variance=tuple(0.004 * years for years in YEARS),
        mean_terms=((0.0,) * len(terms),) * len(YEARS),
    )
    reference = ReferenceCohort(
        name="Example",
        n=100,
        events=80,
        risk_quantiles=(-1, -0.2, 0, 0.2, 1),
        risk_sd=0.3,
        groups={"low": _build_group(0.3), "high": _build_group(0.5)},
    )
    values = {"terms": terms, "covariance": (0.01 * np.eye(len(terms))).tolist(), "threshold": 0}
    return Signature(**values | {"reference": reference, "baselines": {"": hazard} if baseline else {}} | overrides)
