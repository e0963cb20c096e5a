"""The message type and the base classes of the operators."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from reliomics.operators.sdk import Application, Operator, OperatorSpec
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.pipeline.stages import Stage, run_stage
from reliomics.reports.case.lesion_figures import LesionFigures


@dataclass(frozen=True)
class Batch:
    """The lesions of one image series. It is a dataclass because Holoscan would convert a dict's arrays to tensors."""

    items: tuple[Assessment, ...]
    figures: Mapping[str, LesionFigures] = field(default_factory=dict)
    """The figures that a worker process renders, by lesion ID."""


class BatchOperator(Operator):
    """An operator that receives one batch and emits one. Subclasses implement `process`."""

    def __init__(self, fragment: Application, name: str) -> None:
        super().__init__(fragment, name=name)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("batch")
        spec.output("batch")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        op_output.emit(self.process(op_input.receive("batch")), "batch")

    def process(self, batch: Batch) -> Batch:
        """Return the batch to emit."""
        raise NotImplementedError


class StageOperator(BatchOperator):
    """An operator that runs one of the pipeline's stages. Subclasses set `stage`."""

    stage: Stage

    def __init__(self, fragment: Application, options: AssessmentOptions) -> None:
        self.options = options
        super().__init__(fragment, self.stage.__name__)

    def process(self, batch: Batch) -> Batch:
        return replace(batch, items=tuple(run_stage(self.stage, batch.items, self.options)))
