"""Agreement of each feature between the baseline pipeline and every other. Table numbers refer to the paper."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reliomics.core.errors import InputError
from reliomics.reliability.preprocessing.config import PipelineExperiment
from reliomics.reliability.table import ICC_RESAMPLE_COUNT, MIN_PATIENTS
from reliomics.reliability.whitelist import LOW_ICC, parse_feature_names
from reliomics.stats.agreement import compute_ccc, compute_dynamic_range
from reliomics.stats.bootstrap import draw_bootstrap_weights, prepend_original_sample
from reliomics.stats.icc import LesionMoments, compute_icc_interval

METRICS = ["icc", "ccc", "dynamic_range"]
_CATEGORIES = {
    **dict.fromkeys(["shape", "shape2D", "morphology"], "shape"),
    **dict.fromkeys(["firstorder", "dispersion", "histogram", "ivh", "localintensity"], "first order"),
}


@dataclass(frozen=True)
class PipelineComparison:
    """The result of `compare_pipelines`, with the summaries that the report shows."""

    agreement: pd.DataFrame
    """A row per sequence, region, pipeline and feature: lesions, ccc, dynamic_range, and icc with its interval."""
    threshold: float
    """The minimum ICC, CCC and dynamic range of a reliable feature."""
    skipped_groups: tuple[str, ...]
    """Each "sequence, region" that was skipped because it has fewer than `MIN_PATIENTS` patients."""

    def count_robust_features(self) -> pd.DataFrame:
        """Count by region and pipeline the features whose CCC and dynamic range reach the threshold (table 3)."""
        is_robust = (self.agreement[["ccc", "dynamic_range"]] >= self.threshold).all(axis=1)
        return self._count_features({"robust": is_robust}, ["region", "pipeline"])

    def count_icc_grades(self, by: Sequence[str]) -> pd.DataFrame:
        """Count the features whose ICC is excellent (at least the threshold), good (at least `LOW_ICC`) or undefined.

        Args:
            by: The columns to group by, from sequence, region, pipeline, image_type and category. Table 4 uses all but
                region.

        Returns:
            A row per group: the total ("of"), each grade's count, and each grade's "<grade>_percent".
        """
        icc = self.agreement["icc"]
        is_excellent = icc >= self.threshold
        return self._count_features(
            {"excellent": is_excellent, "good": ~is_excellent & (icc >= LOW_ICC), "undefined": icc.isna()}, by
        )

    def build_whitelist(self, sequence: str | None = None, region: str | None = None) -> pd.DataFrame:
        """Find the features that are reliable under every pipeline, in one sequence and region or by default in all.

        Returns:
            A row per feature: the minimum of each of `METRICS` (NaN if any value is undefined), and `reliable`, which
            is true if all reach the threshold.
        """
        rows = self.agreement
        if sequence is not None:
            rows = rows[(rows["sequence"] == sequence) & (rows["region"] == region)]
        minima = rows[METRICS].fillna(-np.inf).groupby(rows["feature"], sort=False).min().replace(-np.inf, np.nan)
        return minima.assign(reliable=(minima >= self.threshold).all(axis=1))

    def _count_features(self, flags: dict[str, pd.Series], by: Sequence[str]) -> pd.DataFrame:
        name_parts = parse_feature_names(pd.Index(self.agreement["feature"].unique())).loc[self.agreement["feature"]]
        group_keys = self.agreement.assign(
            image_type=name_parts["image_type"].to_numpy(),
            category=name_parts["feature_class"].map(_CATEGORIES).fillna("texture").to_numpy(),
        )
        counts = pd.DataFrame({"of": 1, **flags}).groupby([group_keys[name] for name in by], sort=False).sum()
        return counts.join(100 * counts[list(flags)].div(counts["of"], axis=0).add_suffix("_percent"))


def compare_pipelines(experiment: PipelineExperiment, features: pd.DataFrame, threshold: float) -> PipelineComparison:
    """Compute the ICC, CCC and dynamic range of every feature between the baseline and each other pipeline.

    Args:
        experiment: Gives the sequences, regions and pipelines, in the order in which they are reported.
        features: `PipelineMeasurements.features`.
        threshold: The minimum of each metric for a reliable feature.

    Raises:
        InputError: No region was measured in `MIN_PATIENTS` patients.
    """
    groups = dict(iter(features.groupby(level=["sequence", "region", "pipeline"])))
    tables, skipped_groups = [], []
    baseline_pipeline, *other_pipelines = experiment.pipelines
    for sequence in experiment.cohorts:
        for region in experiment.regions:
            baseline = groups.get((sequence, region, baseline_pipeline), features.iloc[:0])
            patient_ids = baseline.index.get_level_values("patient_id")
            if (patient_count := patient_ids.nunique()) < MIN_PATIENTS:
                skipped_groups.append(f"{sequence}, {region}")
                continue
            weights = draw_bootstrap_weights(patient_ids, ICC_RESAMPLE_COUNT, np.random.default_rng(0))
            for pipeline in other_pipelines:
                x, y = baseline.to_numpy(float), groups[sequence, region, pipeline].to_numpy(float)
                keys = {"sequence": sequence, "region": region, "pipeline": pipeline, "feature": features.columns}
                tables.append(pd.DataFrame(keys | _compute_agreement(x, y, weights, patient_count)))
    if not tables:
        raise InputError(f"no region was measured in {MIN_PATIENTS} patients, the minimum for computing agreement")
    return PipelineComparison(pd.concat(tables, ignore_index=True), threshold, tuple(skipped_groups))


def _compute_agreement(x: np.ndarray, y: np.ndarray, weights: np.ndarray, patient_count: int) -> dict[str, np.ndarray]:
    """Compare `x` and `y`, each of shape (lesions, features). `weights` are the bootstrap's, for the ICC's interval."""
    moments = LesionMoments.from_lesions(np.stack([x, y], axis=1))
    iccs = moments.compute_icc(prepend_original_sample(weights))
    low, high = compute_icc_interval(iccs, patient_count)
    return {
        "lesions": (moments.count == 2).sum(0),
        "ccc": compute_ccc(x, y),
        "dynamic_range": compute_dynamic_range(x, y),
        "icc": iccs[0],
        "icc_low": low,
        "icc_high": high,
    }
