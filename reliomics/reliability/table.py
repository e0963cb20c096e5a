"""The reliability statistics of every feature of one study."""

from collections import deque
from collections.abc import Iterator

import numpy as np
import pandas as pd

from reliomics.cohort.study import OutlineRows, Study
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.reliability.retest import compute_retest_table
from reliomics.reliability.whitelist import HIGH_ICC, assign_icc_groups
from reliomics.stats.bootstrap import draw_bootstrap_weights, prepend_original_sample
from reliomics.stats.icc import LesionMoments, compute_icc_interval, compute_two_way_icc
from reliomics.stats.volume import compute_size_adjusted_icc, compute_volume_correlation

MIN_PATIENTS = 3
ICC_RESAMPLE_COUNT = 500
PROFILE_RESAMPLE_COUNT = 200
PROFILE_ICC_COLUMNS = ("icc", "icc_low", "icc_high", "icc_volume_adjusted", "volume_correlation", "icc_shift")
"""The columns of the reliability table that a trained profile stores."""
_MAX_CACHE_BYTES = 500_000_000
_FIXED_ROWS_PER_LESION = 6
"""The rows that a lesion has besides its draws: the given outline, four grid shifts and the shuffled image."""


def compute_reliability_table(
    study: Study,
    threshold: float = HIGH_ICC,
    *,
    resample_count: int = ICC_RESAMPLE_COUNT,
    seed: int = 0,
    sites: np.ndarray | None = None,
    progress: ProgressCallback = ignore_progress,
) -> pd.DataFrame:
    """Compute the ICCs of each feature, with 95% intervals from a bootstrap over patients.

    Args:
        study: The measured features.
        threshold: The minimum ICC of a reliable feature.
        resample_count: Number of bootstrap resamples.
        seed: Seeds the bootstrap.
        sites: The site of each lesion, shape (lesions,). ICCs are then computed within site.
        progress: Called after each lesion is read from disk.

    Returns:
        One row per feature, indexed by feature, with the columns of reliability.csv that docs/cohort.md defines.

    Raises:
        InputError: If the study has fewer than `MIN_PATIENTS` patients.
    """
    lesions = study.lesions
    if (patient_count := lesions["patient_id"].nunique()) < MIN_PATIENTS:
        raise InputError(f"an ICC needs at least {MIN_PATIENTS} patients, but {study.directory} has {patient_count}")
    rng = np.random.default_rng(seed)
    weights = prepend_original_sample(draw_bootstrap_weights(lesions["patient_id"], resample_count, rng))
    reader, is_sampled = _LesionReader(study, progress), study.has_sampled_outlines
    crossed_mask = _find_crossed_lesions(lesions)
    outline_parts, shift_parts, given_sizes = [], [], []

    def iterate_crossed_lesions() -> Iterator[np.ndarray]:
        """Also collect the one-way moments of every lesion: reading dominates the cost, so the ICCs share a pass."""
        for is_crossed, lesion in zip(crossed_mask, reader.iterate_lesions("ICC"), strict=True):
            outlines = lesion.select_kinds("given", "draw")
            outline_parts.append(LesionMoments.from_lesions([outlines.values], is_sampled=is_sampled))
            shift_parts.append(LesionMoments.from_lesions([lesion.select_kinds("given", "shifted").values]))
            given_sizes.append(outlines.sizes[0])
            if is_crossed:
                yield outlines.values

    # Every ICC array has shape (1 + resamples, features), with the point estimate in row 0.
    if is_sampled:  # Draws have no rater in common across lesions, so the two-way forms equal the one-way form.
        deque(iterate_crossed_lesions(), maxlen=0)
        two_way_iccs = None
    else:
        crossed_sites = None if sites is None else sites[crossed_mask]
        two_way_iccs = compute_two_way_icc(iterate_crossed_lesions(), weights[:, crossed_mask], crossed_sites)
    moments, shift_moments = LesionMoments.concatenate(outline_parts), LesionMoments.concatenate(shift_parts)
    icc = moments.compute_icc(weights, sites, truncate=False)
    agreement, consistency = two_way_iccs or (icc, icc)
    adjusted_icc, size_r2 = np.full_like(icc, np.nan), np.full(icc.shape[1], np.nan)
    if study.has_volume and study.has_replicates:
        second_pass = (lesion.select_kinds("given", "draw") for lesion in reader.iterate_lesions("Volume-adjusted ICC"))
        adjusted_icc, size_r2 = compute_size_adjusted_icc(
            ((outlines.sizes, outlines.values) for outlines in second_pass),
            np.array(given_sizes),
            weights,
            sites,
            is_sampled=is_sampled,
        )
    iccs = {
        "icc": icc,
        "icc_agreement": agreement,
        "icc_consistency": consistency,
        "icc_shift": shift_moments.compute_icc(weights, sites),
        "icc_volume_adjusted": np.where(np.isnan(icc), np.nan, adjusted_icc),
    }

    table = pd.DataFrame(index=study.given.columns.rename("feature"))
    for name, values in iccs.items():
        patient_counts = _count_patients(shift_moments if name == "icc_shift" else moments, lesions["patient_id"])
        limits = np.array([values[0], *compute_icc_interval(values, patient_counts)])
        is_truncated = name == "icc_volume_adjusted" or (is_sampled and name != "icc_shift")
        table[[name, f"{name}_low", f"{name}_high"]] = (limits.clip(0) if is_truncated else limits).T
    table["icc_uncorrected"] = moments.drop_correction().compute_icc()
    table["volume_correlation"] = compute_volume_correlation(study.given, lesions["volume_mm3"].to_numpy())
    table["size_r2"] = np.where(table["icc"].isna(), np.nan, size_r2)
    table["lesions"] = (moments.count > 1).sum(axis=0)
    table["group"] = assign_icc_groups(table["icc"], threshold)
    table["reliable"] = table["icc"] >= threshold
    return table.join(compute_retest_table(study, resample_count, rng, sites))


def _count_patients(moments: LesionMoments, patient_ids: pd.Series) -> np.ndarray:
    """Count per feature the patients with replicates. A second reader or a sequence often covers only a subset."""
    return pd.DataFrame(moments.count > 1).groupby(patient_ids.to_numpy()).any().sum().to_numpy()


def _find_crossed_lesions(lesions: pd.DataFrame) -> np.ndarray:
    """Mask the largest fully crossed subset: lesions with the same readers, or the same number of draws."""
    designs = lesions["readers"] + "/" + lesions["draws"].astype(str)
    replicated_designs = designs[lesions["draws"] > 0]
    return (designs == (replicated_designs if len(replicated_designs) else designs).mode().iloc[0]).to_numpy()


class _LesionReader:
    """Repeated passes over a study's lesions, which are cached after the first if they fit in `_MAX_CACHE_BYTES`."""

    def __init__(self, study: Study, progress: ProgressCallback) -> None:
        self._study = study
        self._progress = progress
        row_count = (study.lesions["draws"] + _FIXED_ROWS_PER_LESION).sum()
        self._fits_in_cache = row_count * study.given.shape[1] * np.dtype(float).itemsize <= _MAX_CACHE_BYTES
        self._cache: list[OutlineRows] = []

    def iterate_lesions(self, stage: str) -> Iterator[OutlineRows]:
        """Yield each lesion. A pass that reads from disk reports its progress under the name `stage`."""
        if self._cache:
            yield from self._cache
            return
        for completed_count, lesion in enumerate(self._study.iter_outline_rows(), 1):
            if self._fits_in_cache:
                self._cache.append(lesion)
            yield lesion
            self._progress(stage, completed_count, len(self._study.lesions))
