"""The gray level dependence matrix (GLDM) family, which IBSI calls NGLDM."""

import numpy as np

from reliomics.features import kernels
from reliomics.features.families.base import Feature, FeatureFamily, GrayLevelBatch, GrayLevelCalculator

IBSI_FEATURES = [
    Feature("SmallDependenceEmphasis", "SODN"),
    Feature("LargeDependenceEmphasis", "IMOQ"),
    Feature("LowGrayLevelEmphasis", "TL9H"),
    Feature("HighGrayLevelEmphasis", "OAE7"),
    Feature("SmallDependenceLowGrayLevelEmphasis", "EQ3F"),
    Feature("SmallDependenceHighGrayLevelEmphasis", "JA6D"),
    Feature("LargeDependenceLowGrayLevelEmphasis", "NBZI"),
    Feature("LargeDependenceHighGrayLevelEmphasis", "9QMG"),
    Feature("GrayLevelNonUniformity", "FP8K"),
    Feature("GrayLevelNonUniformityNormalized", "5SPA"),
    Feature("DependenceNonUniformity", "Z87G"),
    Feature("DependenceNonUniformityNormalized", "OKJI"),
    Feature("DependencePercentage", "6XV8"),
    Feature("GrayLevelVariance", "1PFV"),
    Feature("DependenceVariance", "DNX2"),
    Feature("DependenceEntropy", "FCBV"),
    Feature("DependenceEnergy", "CAS9"),
]
_NORMALISED_ROW, _PERCENTAGE_ROW, _ENERGY_ROW = 9, 12, 16
"""The features that pyradiomics lacks."""
_PYRADIOMICS_ROWS = np.delete(np.arange(len(IBSI_FEATURES)), [_NORMALISED_ROW, _PERCENTAGE_ROW, _ENERGY_ROW])


def compute_ibsi_features(batch: GrayLevelBatch) -> np.ndarray:
    """Return a table of `IBSI_FEATURES`."""
    table = _run_kernel(batch)
    table[_PERCENTAGE_ROW] = 1  # every voxel has a dependence count
    table[_ENERGY_ROW] /= batch.histogram.sum(axis=0).clip(min=1) ** 2
    return table


def _run_kernel(batch: GrayLevelBatch) -> np.ndarray:
    return kernels.gldm.compute_features(
        *batch.kernel_arguments,
        len(batch.histogram),
        batch.distance_summary,
        batch.distance_partition,
        batch.grid.distance_steps,
        batch.dependence_tolerance,
    )


GLDM = FeatureFamily(
    "gldm",
    GrayLevelCalculator(
        lambda batch: _run_kernel(batch).take(_PYRADIOMICS_ROWS, axis=0),
        [IBSI_FEATURES[row] for row in _PYRADIOMICS_ROWS],
    ),
    in_pyradiomics=True,
)
