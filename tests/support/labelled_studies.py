"""Synthetic studies whose labels have a known relation to the features."""

import numpy as np
import pandas as pd

from reliomics.modelling.classification.analysis import classify_study
from reliomics.modelling.classification.config import ClassificationConfig
from reliomics.modelling.classification.target import ClassificationTarget
from tests.support.synthetic_studies import write_synthetic_study

SIGNAL, UNRELIABLE = "original_glcm_F0", "original_glcm_F1"
FAST_CONFIG = {"model": "lda", "rounds": 1, "permutations": 2}


def write_labelled_study(directory, table, values, log_volumes=None, unreliable=()):
    """Write a study of `values` (lesions, features). Columns in `unreliable` vary as much over outlines as lesions."""
    rng = np.random.default_rng(0)
    outline_sd = np.where(np.isin(np.arange(values.shape[1]), unreliable), 1.5, 0.05)
    outlines = (
        values[:, None] + outline_sd * rng.normal(size=(len(values), 5, values.shape[1])) * (np.arange(5) > 0)[:, None]
    )
    volumes = np.exp(9 + (rng.normal(size=len(values)) if log_volumes is None else log_volumes))
    names = [f"original_glcm_F{column}" for column in range(values.shape[1])]
    return write_synthetic_study(
        directory, outlines, names, volumes, pd.DataFrame(table), shuffled=rng.normal(size=values.shape)
    )


def write_signal_study(directory, lesion_count=120):
    """SIGNAL separates the grades by 2 SD, an AUROC of 0.92. UNRELIABLE separates them by 2.5 SD, but has a low ICC."""
    rng = np.random.default_rng(1)
    is_high, values = np.arange(lesion_count) % 2, rng.normal(size=(lesion_count, 12))
    values[:, :2] += np.outer(is_high, [2, 2.5])
    table = {
        "patient_id": [f"=P{row}" for row in range(lesion_count)],
        "Grade": np.where(
            is_high, rng.choice(["high", "High", "HIGH"], lesion_count), rng.choice(["low", "Low"], lesion_count)
        ),
        "shuffled": rng.permutation(is_high),
        "ki67": np.where(is_high, rng.uniform(21, 80, lesion_count), rng.uniform(0, 20, lesion_count)).round(1),
        "kind": np.where(is_high, "<b>$x^", rng.choice(["b", "c"], lesion_count)),
        "site": np.where(np.arange(lesion_count) < 80, "A", "B"),
        "scanned": pd.date_range("2019-01-01", periods=lesion_count, freq="9D").strftime("%d/%m/%Y"),
    }
    return write_labelled_study(directory, table, values, unreliable=(1, 8, 9, 10, 11))


def classify_fast(study, column, **options):
    """Classify in one process with `FAST_CONFIG`, overridden by `options`."""
    return classify_study(study, ClassificationTarget(column), ClassificationConfig(**FAST_CONFIG | options), jobs=1)


def generate_problem(class_count, lesion_count=200, seed=0):
    """Return ten standard normal columns, of which 3 and 7 depend on the class, and the class codes."""
    rng = np.random.default_rng(seed)
    codes, z = rng.integers(class_count, size=lesion_count), rng.normal(size=(lesion_count, 10))
    z[:, [3, 7]] += 1.5 * (codes[:, None] - (class_count - 1) / 2)
    return z, codes
