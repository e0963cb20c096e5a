"""Quick, seeded parts of the simulations whose full results are in docs/results/.

A rate over few cohorts is noisy, so these tests average over the conditions that share an estimator.
"""

import pandas as pd
import pytest

from benchmarks import icc_simulation, validation_simulation


@pytest.mark.parametrize("lesion_count", [30, 60, 200])
def test_iccs_are_unbiased_and_their_intervals_cover(lesion_count):
    table = pd.concat(icc_simulation.run_simulation(design, lesion_count, 20) for design in icc_simulation.DESIGNS)
    means = table.groupby(table["statistic"].str.contains("adjusted"))[["bias", "coverage"]].mean()
    assert means["bias"].abs().max() < 0.02
    assert means["coverage"].min() >= 0.9


@pytest.mark.parametrize("lesion_count", [10, 60])
def test_retest_intervals_cover(lesion_count):
    tables = [icc_simulation.run_retest_simulation(name, lesion_count, 40) for name in icc_simulation.RETEST_DESIGNS]
    assert pd.concat(tables).groupby("statistic")["coverage"].mean().min() >= 0.9


def test_intervals_of_validate_cover_and_false_claims_are_rare():
    scenarios = validation_simulation.SCENARIOS
    rates = pd.concat([validation_simulation.run_simulation(name, 100, 15) for name in scenarios], axis=1).mean(axis=1)
    is_false_claim = rates.index.str.startswith("false")
    assert rates[is_false_claim].max() <= 0.05
    assert rates[~is_false_claim].min() >= 0.88
    assert rates[~is_false_claim].mean() >= 0.93
