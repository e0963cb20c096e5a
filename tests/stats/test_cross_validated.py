"""Cross-validated intervals and tests under the null, with a nearest-centroid classifier."""

import numpy as np

from reliomics.stats.cross_validated import pool_round_tests, run_cross_validated_bootstrap
from reliomics.stats.resampling import assign_folds, split_folds


def simulate_null_accuracy(rng, row_count=60):
    """Return whether each out-of-fold prediction is correct, shape (rounds, rows)."""
    x, labels = rng.normal(size=(row_count, 20)), np.resize([-1, 1], row_count)
    is_correct = np.empty((3, row_count))
    for round_row in is_correct:
        for rows, test_rows in split_folds(assign_folds(labels, 5, rng)):
            round_row[test_rows] = labels[test_rows] * (x[test_rows] @ (labels[rows] @ x[rows])) > 0
    return is_correct


def test_interval_and_test_hold_their_level_where_fixed_models_do_not():
    rng, checks = np.random.default_rng(0), []
    for _ in range(150):
        is_correct = simulate_null_accuracy(rng)
        bootstrap = run_cross_validated_bootstrap(
            ["fitted", "as if fixed"],
            lambda weights, is_correct=is_correct: np.array([is_correct @ weights.T / 60] * 2),
            np.arange(60),
            rng,
            unfitted=["as if fixed"],
        )
        covers = [(estimate := bootstrap.get_estimate(name)).low <= 0.5 <= estimate.high for name in bootstrap.observed]
        checks.append([*covers, pool_round_tests((is_correct.mean(axis=1) - 0.5) * np.sqrt(4 * 60)) < 0.05])
    coverage, fixed_coverage, rejection_rate = np.mean(checks, axis=0)
    assert fixed_coverage < 0.9 <= coverage
    assert rejection_rate <= 0.05
