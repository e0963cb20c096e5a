"""The operator of the sampling stage."""

from reliomics.operators.base import StageOperator
from reliomics.pipeline.stages import sample_masks


class OutlineSamplerOperator(StageOperator):
    """Samples the outlines that other readers might have drawn."""

    stage = staticmethod(sample_masks)
