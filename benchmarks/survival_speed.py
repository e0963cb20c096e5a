"""The time of a default `train` on 440 patients with 1,700 features, beside the same work in plain scikit-survival.

    python -m benchmarks.survival_speed [--reference-fits 3]

`train` fits its recipe 126 times: 5 rounds of 5 folds, 20 permutations of 5 folds, and the final model. The reference
imputes, quantile-normalises and tunes a near-ridge Coxnet path in 5 inner folds. A few of its fits are timed, and the
mean is multiplied by 126. Only `train`'s time includes reading the study, the intervals and the report.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from reliomics.cohort.table_import import ImportOptions, import_table
from reliomics.modelling.survival.export import ProfileMetadata
from reliomics.modelling.survival.training import SurvivalTrainingOptions
from reliomics.reports.workflows.training import run_training

_PATIENT_COUNT, _FEATURE_COUNT, _FACTOR_COUNT, _FIT_COUNT = 440, 1700, 30, 126
_ALPHAS = np.geomspace(20, 0.5, 8)


def generate_table(rng: np.random.Generator) -> pd.DataFrame:
    """Return a table of skewed, correlated features, whose factors affect survival."""
    factors = rng.normal(size=(_PATIENT_COUNT, _FACTOR_COUNT))
    z = factors @ rng.normal(size=(_FACTOR_COUNT, _FEATURE_COUNT)) / np.sqrt(_FACTOR_COUNT)
    features = pd.DataFrame(np.exp(z + 0.5 * rng.normal(size=z.shape))).add_prefix("feature_")
    columns = {
        "patient_id": [f"P{index:03d}" for index in range(_PATIENT_COUNT)],
        "size": np.exp(9 + factors[:, 0]),
        "time_days": np.ceil(rng.exponential(500 / np.exp(0.1 * factors.sum(axis=1)))),
        "event": (rng.random(_PATIENT_COUNT) < 0.9).astype(int),
    }
    return pd.DataFrame(columns).join(features)


def fit_reference(x: np.ndarray, y: np.ndarray) -> None:
    """Tune the penalty on inner folds, with one Coxnet path per fold, and fit on all rows."""

    def fit_path(rows: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, CoxnetSurvivalAnalysis]:
        scaler = make_pipeline(SimpleImputer(), QuantileTransformer(n_quantiles=17, output_distribution="normal"))
        z = scaler.fit(x[rows]).transform(x)
        return z, CoxnetSurvivalAnalysis(alphas=alphas, l1_ratio=0.001).fit(z[rows], y[rows])

    c_indices = np.zeros(len(_ALPHAS))
    for rows, test_rows in KFold(5, shuffle=True, random_state=0).split(x):
        z, model = fit_path(rows, _ALPHAS)
        for index, scores in enumerate((z[test_rows] @ model.coef_).T):
            c_indices[index] += concordance_index_censored(y["event"][test_rows], y["time"][test_rows], scores)[0]
    fit_path(np.arange(len(x)), _ALPHAS[: c_indices.argmax() + 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reference-fits", type=int, default=3)
    fit_count, table = parser.parse_args().reference_fits, generate_table(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        table.to_csv(directory / "table.csv", index=False)
        import_table(directory / "table.csv", directory / "study", ImportOptions(["feature_*"], volume="size"))
        start, wall_start = time.process_time(), time.perf_counter()
        run_training([directory / "study"], directory / "profile", SurvivalTrainingOptions(), ProfileMetadata("", ""))
        seconds, wall_seconds = time.process_time() - start, time.perf_counter() - wall_start

    x, y = table.filter(like="feature_").to_numpy(), Surv.from_arrays(table["event"], table["time_days"])
    start = time.process_time()
    for rows, _ in list(KFold(max(fit_count, 5)).split(x))[:fit_count]:
        fit_reference(x[rows], y[rows])
    reference_seconds = (time.process_time() - start) / fit_count * _FIT_COUNT
    print(f"reliomics train: {seconds:.0f} s of CPU, {wall_seconds:.0f} s of wall time")
    print(f"scikit-survival: {reference_seconds:.0f} s of CPU, {reference_seconds / seconds:.1f} times as long")


if __name__ == "__main__":
    main()
