"""The operator of the risk stage."""

from reliomics.operators.base import StageOperator
from reliomics.pipeline.stages import estimate_risk


class RiskOperator(StageOperator):
    """Scores each lesion with the profile's signature, where it applies."""

    stage = staticmethod(estimate_risk)
