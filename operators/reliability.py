"""The operator of the reliability stage."""

from reliomics.operators.base import StageOperator
from reliomics.pipeline.stages import summarise_reliability


class ReliabilityOperator(StageOperator):
    """Tabulates each feature's spread, with the profile's ICC whitelist."""

    stage = staticmethod(summarise_reliability)
