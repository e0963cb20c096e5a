"""The gray level size zone matrix (GLSZM) family."""

import numpy as np

from reliomics.features import kernels
from reliomics.features.families.base import Feature, FeatureFamily, GrayLevelBatch, GrayLevelCalculator


def _compute_features(batch: GrayLevelBatch) -> np.ndarray:
    return kernels.glszm.compute_features(
        *batch.kernel_arguments,
        len(batch.histogram),
        batch.adjacent_summary,
        batch.grid.signed_steps,
        batch.grid.redundant_bits,
    )


GLSZM = FeatureFamily(
    "glszm",
    GrayLevelCalculator(
        _compute_features,
        [
            Feature("SmallAreaEmphasis", "5QRC"),
            Feature("LargeAreaEmphasis", "48P8"),
            Feature("LowGrayLevelZoneEmphasis", "XMSY"),
            Feature("HighGrayLevelZoneEmphasis", "5GN9"),
            Feature("SmallAreaLowGrayLevelEmphasis", "5RAI"),
            Feature("SmallAreaHighGrayLevelEmphasis", "HW1V"),
            Feature("LargeAreaLowGrayLevelEmphasis", "YH51"),
            Feature("LargeAreaHighGrayLevelEmphasis", "J17V"),
            Feature("GrayLevelNonUniformity", "JNSA"),
            Feature("GrayLevelNonUniformityNormalized", "Y1RO"),
            Feature("SizeZoneNonUniformity", "4JP3"),
            Feature("SizeZoneNonUniformityNormalized", "VB3A"),
            Feature("ZonePercentage", "P30P"),
            Feature("GrayLevelVariance", "BYLV"),
            Feature("ZoneVariance", "3NSA"),
            Feature("ZoneEntropy", "GU8N"),
        ],
    ),
    in_pyradiomics=True,
)
