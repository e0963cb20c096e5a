"""Test-retest repeatability: the agreement of each feature between the baseline and the next time point."""

import numpy as np
import pandas as pd

from reliomics.cohort.study import Study
from reliomics.stats.agreement import compute_ccc, compute_paired_icc
from reliomics.stats.bootstrap import draw_bootstrap_weights, prepend_original_sample
from reliomics.stats.icc import compute_icc_interval

RETEST_COLUMNS = ("icc_retest", "ccc_retest")
MIN_RETEST_LESIONS = 3


def compute_retest_table(
    study: Study, resample_count: int, rng: np.random.Generator, sites: np.ndarray | None = None
) -> pd.DataFrame:
    """Compute ICC(1) and Lin's CCC between the given outlines of the first two time points.

    The arguments other than `study` are those of `estimate_retest_agreement`.

    Returns:
        Indexed by feature: each of `RETEST_COLUMNS` with its `_low` and `_high` limits, which are NaN with fewer than
        `MIN_RETEST_LESIONS`, and in retest_lesions the number of lesions with both values. The table has no columns if
        the study has one time point, or if its time points give delta features, since those measure change.
    """
    index = study.given.columns.rename("feature")
    if not study.header.timepoints or study.settings.deltas:
        return pd.DataFrame(index=index)
    test, retest = (study.read_timepoint(timepoint)[index].to_numpy() for timepoint in study.header.timepoints[:2])
    is_paired = np.isfinite(test) & np.isfinite(retest)
    columns = [name + suffix for name in RETEST_COLUMNS for suffix in ("", "_low", "_high")]
    table = pd.DataFrame(np.nan, index, columns)
    patient_ids = study.lesions["patient_id"].to_numpy()
    # A sequence that few lesions repeat has fewer degrees of freedom than the others, so each is resampled by itself.
    row_masks, mask_indices = np.unique(is_paired.T, axis=0, return_inverse=True)
    for mask_index, rows in enumerate(row_masks):
        if rows.sum() >= MIN_RETEST_LESIONS:
            features = mask_indices == mask_index
            cells, row_sites = np.ix_(rows, features), None if sites is None else sites[rows]
            limits = estimate_retest_agreement(
                test[cells], retest[cells], patient_ids[rows], resample_count, rng, row_sites
            )
            table.loc[features] = np.concatenate(list(limits.values())).T
    return table.assign(retest_lesions=is_paired.sum(axis=0))


def estimate_retest_agreement(
    test: np.ndarray,
    retest: np.ndarray,
    patient_ids: np.ndarray,
    resample_count: int,
    rng: np.random.Generator,
    sites: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Estimate the agreement between two scans, with 95% intervals from a bootstrap over patients.

    Args:
        test: The features of the first scan, shape (lesions, features).
        retest: Those of the second scan.
        patient_ids: The patient of each lesion, shape (lesions,).
        resample_count: Number of bootstrap resamples.
        rng: Source of randomness.
        sites: The site of each lesion, shape (lesions,). Agreement is then computed within site.

    Returns:
        For each of `RETEST_COLUMNS`, the estimate, the lower limit and the upper limit, shape (3, features).
    """
    weights = prepend_original_sample(draw_bootstrap_weights(patient_ids, resample_count, rng))
    resampled = (
        compute_agreement(test, retest, weights, sites) for compute_agreement in (compute_paired_icc, compute_ccc)
    )
    return {
        name: np.array([values[0], *compute_icc_interval(values, len(set(patient_ids)))])
        for name, values in zip(RETEST_COLUMNS, resampled, strict=True)
    }
