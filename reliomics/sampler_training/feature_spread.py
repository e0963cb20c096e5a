"""The agreement between a sampler and real readers on each feature: coverage, and the ICC under each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reliomics.sampler_training.scores import compute_coverage
from reliomics.stats.icc import LesionMoments

MIN_LESIONS_FOR_ICC = 5
RESAMPLE_COUNT = 200


class FeatureSpreadAccumulator:
    """Accumulates, lesion by lesion, the statistics for each feature's coverage and ICCs.

    Args:
        is_sampled: Whether the draws are random, so that their ICC needs the correction in `reliomics.stats.icc`.
    """

    def __init__(self, is_sampled: bool) -> None:
        self._is_sampled = is_sampled
        self._feature_names = pd.Index([])
        self._coverages: list[np.ndarray] = []
        self._reader_values: list[np.ndarray] = []
        self._draw_moments: list[LesionMoments] = []

    def add_lesion(self, reader_features: pd.DataFrame, draw_features: Sequence[pd.DataFrame]) -> None:
        """Add one lesion. An outline with an undefined feature is excluded from the coverage.

        Args:
            reader_features: A row per reader and a column per feature.
            draw_features: For each reader, the features of the draws given that reader's outline, a row per draw.
        """
        is_defined = reader_features.notna().any()
        defined_names = reader_features.columns[is_defined]
        if defined_names.empty:
            return
        reader_values = reader_features.to_numpy()
        is_complete = reader_features[defined_names].notna().all(axis=1).to_numpy()
        coverages = []
        for reader_index, table in enumerate(draw_features):
            draw_values = table.dropna(subset=defined_names).to_numpy()
            is_target = is_complete & (np.arange(len(reader_values)) != reader_index)
            if len(draw_values) and is_target.any():
                coverages.append(compute_coverage(draw_values, reader_values[is_target]))
        if coverages:
            self._feature_names = reader_features.columns
            self._coverages.append(np.where(is_defined, np.mean(coverages, axis=0), np.nan))
            self._reader_values.append(reader_values)
            outline_values = map(np.vstack, zip(reader_values, draw_features, strict=True))
            if not self._is_sampled:  # the outlines of such a sampler include the given one
                outline_values = map(np.asarray, draw_features)
            self._draw_moments.append(LesionMoments.from_lesions(outline_values, is_sampled=self._is_sampled))

    def build_table(self) -> pd.DataFrame | None:
        """Build the table of `coverage`, `icc_readers` and `icc_sampler` by feature, or None without any lesion.

        The ICCs are NaN with fewer than `MIN_LESIONS_FOR_ICC` lesions.
        """
        if not self._coverages:
            return None
        table = pd.DataFrame(self._coverages, columns=self._feature_names.rename("feature")).mean().to_frame("coverage")
        table["icc_readers"] = table["icc_sampler"] = np.nan
        if len(self._reader_values) >= MIN_LESIONS_FOR_ICC:
            table["icc_readers"], table["icc_sampler"] = self._compute_iccs()
        return table

    def estimate_sampling_errors(self, rng: np.random.Generator) -> dict[str, float]:
        """Bootstrap the lesions, to show how much of the difference between the two ICCs is due to chance.

        Returns:
            `icc_noise_floor`, the mean absolute difference that an exact sampler would show with this many lesions, and
            `icc_mean_difference_se`, the standard error of the signed mean. Empty if no feature has both ICCs.
        """
        if (lesion_count := len(self._reader_values)) < MIN_LESIONS_FOR_ICC:
            return {}
        weights = rng.multinomial(lesion_count, np.full(lesion_count, 1 / lesion_count), RESAMPLE_COUNT)
        reader_iccs, sampler_iccs = self._compute_iccs(np.vstack([np.ones(lesion_count), weights]))
        differences = np.ma.masked_invalid(sampler_iccs - reader_iccs)
        errors = differences[1:] - differences[0]
        if not errors.count():
            return {}
        return {
            "icc_noise_floor": float(abs(errors).mean()),
            "icc_mean_difference_se": float(errors.mean(axis=1).std()),
        }

    def _compute_iccs(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Compute the readers' and the sampler's ICCs. `weights` is as in `LesionMoments.compute_icc`."""
        # A real study has one given outline per lesion. So each reader index defines one study, and the studies' ICCs
        # are averaged.
        studies = (
            LesionMoments.concatenate([moments[[index % len(moments.count)]] for moments in self._draw_moments])
            for index in range(max(len(values) for values in self._reader_values))
        )
        return (
            LesionMoments.from_lesions(self._reader_values).compute_icc(weights),
            np.mean([study.compute_icc(weights) for study in studies], axis=0),
        )
