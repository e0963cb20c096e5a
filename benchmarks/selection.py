"""Times forward selection against a scikit-survival fit for each candidate.

    python -m benchmarks.selection DATA_DIRECTORY

Both select three of the paper's 439 features on the Lung1 patients, by training C-index, on one thread.
"""

import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sksurv.linear_model import CoxPHSurvivalAnalysis
from threadpoolctl import threadpool_limits

from reliomics.imaging.files import load_files
from reliomics.modelling.selection import is_nearly_constant, select_forward
from reliomics.pipeline.measurement import preprocess_lesion
from reliomics.profiles.profile import load_profile
from reliomics.stats import cox
from reliomics.stats.survival import SurvivalOutcome

FEATURE_COUNT = 3
_PATIENTS_WITH_EMPTY_MASKS = ("P003", "P256", "P263", "P327", "P391")
CandidateScorer = Callable[[list[int], np.ndarray], np.ndarray]


def load_lung1(data_directory: Path) -> tuple[np.ndarray, SurvivalOutcome]:
    """Return the standardised features of the given outlines, of shape (patients, features), and the outcomes."""
    directory, settings = data_directory / "nsclc", load_profile("lung-ct-paper").settings
    table = pd.read_csv(directory / "cohort.csv")
    table = table[(table["site"] == "Lung1") & ~table["patient_id"].isin(_PATIENTS_WITH_EMPTY_MASKS)]
    rows = []
    for image, mask in zip(table["image"], table["mask"], strict=True):
        lesion = load_files(directory / image, directory / mask, lesion_id="lesion", modality="CT")
        region = preprocess_lesion(lesion, settings)
        rows.append(region.compute_features(region.given_mask[None], settings, 1, "reliomics"))
    values = pd.concat(rows).dropna(axis=1).to_numpy()
    values = values[:, ~is_nearly_constant(values)]
    outcome = SurvivalOutcome.from_arrays(table["time_days"], table["event"])
    return (values - values.mean(axis=0)) / values.std(axis=0), outcome


def build_reliomics_scorer(features: np.ndarray, outcome: SurvivalOutcome) -> CandidateScorer:
    """Return a scorer that fits the Cox models of all candidates in one batch."""

    def compute_c_index(selected: list[int], candidates: np.ndarray) -> np.ndarray:
        columns = features[:, selected], features[:, candidates]
        return outcome.compute_c_index(cox.fit_candidates(*columns, outcome).predict_scores(*columns))

    return compute_c_index


def build_sksurv_scorer(features: np.ndarray, outcome: SurvivalOutcome) -> CandidateScorer:
    """Return a scorer that fits a scikit-survival Cox model for each candidate."""
    records = outcome.records

    def compute_c_index(design: np.ndarray) -> float:
        with warnings.catch_warnings(action="ignore"):
            return CoxPHSurvivalAnalysis().fit(design, records).score(design, records)

    return lambda selected, candidates: np.array(
        [compute_c_index(features[:, [*selected, column]]) for column in candidates]
    )


def time_selection(features: np.ndarray, scorer: CandidateScorer) -> tuple[float, list[int]]:
    """Return the CPU seconds of forward selection with `scorer`, and the selected column indices."""
    start = time.process_time()
    selected = select_forward(features, scorer, FEATURE_COUNT)
    return time.process_time() - start, selected


def main(data_directory: Path) -> None:
    features, outcome = load_lung1(data_directory)
    repeated_rows = np.tile(np.arange(len(features)), 10)
    with threadpool_limits(1):
        time_selection(features[:, :5], build_reliomics_scorer(features, outcome))  # loads the compiled kernels
        seconds, selected = time_selection(features, build_reliomics_scorer(features, outcome))
        sksurv_seconds, sksurv_selected = time_selection(features, build_sksurv_scorer(features, outcome))
        large_scorer = build_reliomics_scorer(features[repeated_rows], outcome[repeated_rows])
        large_seconds, _ = time_selection(features[repeated_rows], large_scorer)
    print(f"{len(features)} patients, {features.shape[1]} candidates, {FEATURE_COUNT} chosen")
    print(f"scikit-survival  {sksurv_seconds:8.3f} s  columns {sksurv_selected}")
    speedup = sksurv_seconds / seconds
    print(f"Reliomics        {seconds:8.3f} s  columns {selected}  {speedup:.0f} times faster")
    print(f"Reliomics with ten times the patients: {large_seconds:.3f} s")
    if selected != sksurv_selected:
        sys.exit(f"the selections differ: {selected} and {sksurv_selected}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
