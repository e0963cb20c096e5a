"""The bias of each ICC and the coverage of its 95% interval, in simulated cohorts with known ICCs.

python -m benchmarks.icc_simulation [--cohorts 400] [--retest]
"""

import argparse
from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from reliomics.reliability.retest import estimate_retest_agreement
from reliomics.stats.bootstrap import draw_bootstrap_weights, prepend_original_sample
from reliomics.stats.icc import LesionMoments, compute_icc_interval, compute_two_way_icc
from reliomics.stats.volume import compute_size_adjusted_icc

Design = Literal["readers", "draws", "shrunken draws"]
"""Four real readers; draws centred on the given outline; or draws from the exact distribution of a second reader."""

DESIGNS: tuple[Design, ...] = ("readers", "draws", "shrunken draws")
TRUE_ICCS = np.array([0.75, 0.9, 0.96, 0.99])
LOG_SIZE_ERROR_SD = 0.15
"""One reader's error in log size. The SD of log size across lesions is 1."""
ERROR_CORRELATIONS = (0.0, 0.5)
"""Each cohort gets one: the correlation of a reader's error in a feature with that in log size."""
RETEST_DESIGNS = {"retest": 0.0, "retest with an offset": 0.5}
"""By design, the fraction of the mean squared difference between two scans that is due to a constant offset."""
_READER_COUNT = 4
_DRAW_COUNT = 30
_RESAMPLE_COUNT = 200


def simulate_outlines(
    design: Design, lesion_count: int, iccs: np.ndarray, error_correlation: float, rng: np.random.Generator
) -> np.ndarray:
    """Simulate variables of variance 1 with the given `iccs`, shape (lesions, outlines, variables).

    `error_correlation` is the correlation of a reader's error in variable 0 with that in each other variable.
    """
    shape = (lesion_count, _READER_COUNT if design == "readers" else 1 + _DRAW_COUNT, len(iccs))
    true_values = np.sqrt(iccs) * rng.normal(size=(lesion_count, 1, len(iccs)))
    errors = rng.normal(size=shape)
    errors[..., 1:] = error_correlation * errors[..., :1] + np.sqrt(1 - error_correlation**2) * errors[..., 1:]
    values = true_values + np.sqrt(1 - iccs) * errors
    given, noise = values[:, :1], errors[:, 1:]
    if design == "draws":
        values[:, 1:] = given + np.sqrt(2 * (1 - iccs)) * noise
    elif design == "shrunken draws":
        values[:, 1:] = iccs * given + np.sqrt(1 - iccs**2) * noise
    return values


def simulate_cohort(
    design: Design, lesion_count: int, site_count: int, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each ICC with its value, lower limit and upper limit, shape (3, len(TRUE_ICCS))."""
    is_sampled, sites = design != "readers", np.arange(lesion_count) % site_count
    true_iccs = np.append(1 - LOG_SIZE_ERROR_SD**2, TRUE_ICCS)
    variables = simulate_outlines(design, lesion_count, true_iccs, rng.choice(ERROR_CORRELATIONS), rng)
    log_sizes, values = variables[..., :1], variables[..., 1:] + 3 * sites[:, None, None]
    weights = prepend_original_sample(draw_bootstrap_weights(np.arange(lesion_count), _RESAMPLE_COUNT, rng))
    iccs = {
        "icc": LesionMoments.from_lesions(values, is_sampled=is_sampled).compute_icc(weights, sites, truncate=False)
    }
    if not is_sampled:
        iccs["icc_agreement"], iccs["icc_consistency"] = compute_two_way_icc(values, weights, sites)
    sizes = np.exp(8 + log_sizes[..., 0])
    size_effects = {"no": 0, "logarithmic": 2 * log_sizes, "proportional": 3 * np.exp(log_sizes)}
    features = np.concatenate([values + effect for effect in size_effects.values()], axis=2)
    lesions = zip(sizes, features, strict=True)
    adjusted, _ = compute_size_adjusted_icc(lesions, sizes[:, 0], weights, sites, is_sampled=is_sampled)
    for effect_name, effect_iccs in zip(size_effects, np.hsplit(adjusted, len(size_effects)), strict=True):
        iccs[f"icc_volume_adjusted, {effect_name} size effect"] = effect_iccs
    for name, resampled in iccs.items():
        yield name, np.array([resampled[0], *compute_icc_interval(resampled, lesion_count)])


def run_simulation(design: Design, lesion_count: int, cohort_count: int, site_count: int = 2) -> pd.DataFrame:
    """Return the bias and the coverage of each ICC at each of `TRUE_ICCS`, over `cohort_count` seeded cohorts."""
    rng = np.random.default_rng([DESIGNS.index(design), lesion_count])
    cohorts = [dict(simulate_cohort(design, lesion_count, site_count, rng)) for _ in range(cohort_count)]
    return _summarise_cohorts(cohorts, dict.fromkeys(cohorts[0], TRUE_ICCS)).assign(design=design, lesions=lesion_count)


def run_retest_simulation(design: str, lesion_count: int, cohort_count: int) -> pd.DataFrame:
    """Return the table of `run_simulation` for two scans of each lesion, whose true CCCs are `TRUE_ICCS`."""
    rng = np.random.default_rng([len(DESIGNS) + list(RETEST_DESIGNS).index(design), lesion_count])
    squared_offsets = 2 * RETEST_DESIGNS[design] * (1 - TRUE_ICCS)
    error_variances, sites = 1 - TRUE_ICCS - squared_offsets / 2, np.arange(lesion_count) % 2
    cohorts = []
    for _ in range(cohort_count):
        true_values, *errors = rng.normal(size=(3, lesion_count, len(TRUE_ICCS)))
        test, retest = np.sqrt(TRUE_ICCS) * true_values + np.sqrt(error_variances) * errors + 3 * sites[:, None]
        retest += np.sqrt(squared_offsets)
        cohorts.append(estimate_retest_agreement(test, retest, np.arange(lesion_count), _RESAMPLE_COUNT, rng, sites))
    true_iccs = (TRUE_ICCS - squared_offsets / 4) / (1 - squared_offsets / 4)
    table = _summarise_cohorts(cohorts, {"icc_retest": true_iccs, "ccc_retest": TRUE_ICCS})
    return table.assign(design=design, lesions=lesion_count)


def _summarise_cohorts(cohorts: list[dict[str, np.ndarray]], true_values: dict[str, np.ndarray]) -> pd.DataFrame:
    tables = []
    for name, truth in true_values.items():
        value, low, high = np.stack([cohort[name] for cohort in cohorts], axis=1)
        coverage = ((low <= truth) & (high >= truth)).mean(0)
        columns = {"statistic": name, "true_icc": truth, "bias": value.mean(0) - truth, "coverage": coverage}
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def main() -> None:
    """Print the largest absolute bias and the lowest coverage over `TRUE_ICCS`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=400)
    parser.add_argument("--retest", action="store_true", help="simulate two scans instead of several outlines")
    arguments = parser.parse_args()
    if arguments.retest:
        counts = (10, 30, 60, 200)
        tables = [run_retest_simulation(name, count, arguments.cohorts) for name in RETEST_DESIGNS for count in counts]
    else:
        tables = [run_simulation(design, count, arguments.cohorts) for design in DESIGNS for count in (30, 60, 200)]
    summary = (
        pd.concat(tables)
        .groupby(["statistic", "design", "lesions"])
        .agg(bias=("bias", lambda biases: max(biases, key=abs)), coverage=("coverage", "min"))
    )
    print(summary.unstack().round(3).to_string())


if __name__ == "__main__":
    main()
