"""A quick, seeded part of the simulation whose full results are in docs/results/classification.md."""

import pandas as pd
import pytest

from benchmarks.classification_simulation import run_simulation


@pytest.mark.parametrize(("kind", "cohort_count"), [("cross-validation", 2), ("external", 30)])
def test_intervals_cover_and_false_claims_are_rare(kind, cohort_count):
    """A rate over few cohorts is noisy, so rates are pooled over statistics and scenarios."""
    names = ("no effect", "U-shaped volume", "rare class", "many lesions")
    table = pd.concat(run_simulation(kind, name, cohort_count, round_count=1) for name in names)
    is_claim = table.columns.str.startswith("false")
    assert table.loc[:, is_claim].stack().mean() <= 0.05
    assert table.loc[:, ~is_claim].stack().mean() >= 0.9


@pytest.mark.slow
def test_each_interval_covers_in_external_validation_with_clustered_lesions():
    assert run_simulation("external", "many lesions", 400).mean().min() >= 0.9
