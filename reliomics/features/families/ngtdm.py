"""The neighbourhood gray tone difference matrix (NGTDM) family."""

import numpy as np

from reliomics.features import kernels
from reliomics.features.families.base import Feature, FeatureFamily, GrayLevelBatch, GrayLevelCalculator


def _compute_features(batch: GrayLevelBatch) -> np.ndarray:
    return kernels.ngtdm.compute_features(
        *batch.kernel_arguments,
        batch.histogram,
        batch.distance_summary,
        batch.distance_partition,
        batch.grid.distance_steps,
    )


NGTDM = FeatureFamily(
    "ngtdm",
    GrayLevelCalculator(
        _compute_features,
        [
            Feature("Coarseness", "QCDE"),
            Feature("Contrast", "65HE"),
            Feature("Busyness", "NQ30"),
            Feature("Complexity", "HDEZ"),
            Feature("Strength", "1X9X"),
        ],
    ),
    in_pyradiomics=True,
)
