"""The operator of the feature extraction stage."""

from reliomics.operators.base import StageOperator
from reliomics.pipeline.stages import compute_features


class FeatureExtractorOperator(StageOperator):
    """Computes the radiomic features of every outline."""

    stage = staticmethod(compute_features)
