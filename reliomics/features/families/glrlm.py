"""The gray level run length matrix (GLRLM) family."""

import numpy as np

from reliomics.features import kernels
from reliomics.features.families.base import Feature, FeatureFamily, GrayLevelBatch, GrayLevelCalculator


def _compute_features(batch: GrayLevelBatch) -> np.ndarray:
    return kernels.glrlm.compute_features(
        *batch.kernel_arguments,
        batch.histogram,
        batch.adjacent_summary,
        batch.distance_partition,
        batch.lane_count,
        batch.grid.adjacent_steps,
        batch.grid.run_weights,
        batch.grid.merges_directions,
        batch.stack.direction_words,  # pyradiomics omits a direction in which a mask is only one voxel wide
        max(batch.grid.shape),
    )


GLRLM = FeatureFamily(
    "glrlm",
    GrayLevelCalculator(
        _compute_features,
        [
            Feature("ShortRunEmphasis", "22OV"),
            Feature("LongRunEmphasis", "W4KF"),
            Feature("LowGrayLevelRunEmphasis", "V3SW"),
            Feature("HighGrayLevelRunEmphasis", "G3QZ"),
            Feature("ShortRunLowGrayLevelEmphasis", "HTZT"),
            Feature("ShortRunHighGrayLevelEmphasis", "GD3A"),
            Feature("LongRunLowGrayLevelEmphasis", "IVPO"),
            Feature("LongRunHighGrayLevelEmphasis", "3KUM"),
            Feature("GrayLevelNonUniformity", "R5YN"),
            Feature("GrayLevelNonUniformityNormalized", "OVBL"),
            Feature("RunLengthNonUniformity", "W92Y"),
            Feature("RunLengthNonUniformityNormalized", "IC23"),
            Feature("RunPercentage", "9ZK5"),
            Feature("GrayLevelVariance", "8CE5"),
            Feature("RunVariance", "SXLW"),
            Feature("RunEntropy", "HJ9O"),
        ],
    ),
    in_pyradiomics=True,
)
