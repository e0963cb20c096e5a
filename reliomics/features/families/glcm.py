"""The gray level co-occurrence matrix (GLCM) family."""

import numpy as np

from reliomics.features import kernels
from reliomics.features.base_settings import TextureSettings
from reliomics.features.families.base import Feature, FeatureFamily, GrayLevelBatch, GrayLevelCalculator


class GlcmSettings(TextureSettings):
    """Whether each pair of voxels is counted in both orders."""

    symmetricalGLCM: bool = True


def _compute_features(batch: GrayLevelBatch) -> np.ndarray:
    return kernels.glcm.compute_features(
        *batch.kernel_arguments,
        batch.stack.level_bounds,
        len(batch.histogram),
        batch.distance_partition,
        batch.lane_count,
        batch.grid.distance_steps,
        batch.grid.pair_weights,
        batch.grid.merges_directions,
        batch.settings.symmetricalGLCM,
        "MCC" in batch.selection["glcm"],
    )


GLCM = FeatureFamily(
    "glcm",
    GrayLevelCalculator(
        _compute_features,
        [
            Feature("MaximumProbability", "GYBY"),
            Feature("JointAverage", "60VM"),
            Feature("SumSquares", "UR99"),
            Feature("JointEntropy", "TU9B"),
            Feature("DifferenceAverage", "TF7R"),
            Feature("DifferenceVariance", "D3YU"),
            Feature("DifferenceEntropy", "NTRS"),
            Feature("SumAverage", "ZGXS"),
            Feature("SumEntropy", "P6QZ"),
            Feature("JointEnergy", "8ZQL"),
            Feature("Contrast", "ACUI"),
            Feature("Id", "IB1Z"),
            Feature("Idn", "NDRX"),
            Feature("Idm", "WF0Z"),
            Feature("Idmn", "1QCO"),
            Feature("InverseVariance", "E8JP"),
            Feature("Correlation", "NI2N"),
            Feature("Autocorrelation", "QWB0"),
            Feature("ClusterTendency", "DG8W"),
            Feature("ClusterShade", "7NFM"),
            Feature("ClusterProminence", "AE86"),
            Feature("Imc1", "R8DG"),
            Feature("Imc2", "JN9H"),
            Feature("MCC"),
        ],
    ),
    settings_type=GlcmSettings,
    ibsi_condition=lambda settings: settings.symmetricalGLCM,
    in_pyradiomics=True,
)
