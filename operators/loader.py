"""The operator that loads the lesions."""

from collections.abc import Iterator
from typing import Any

from reliomics.operators.base import Batch
from reliomics.operators.sdk import Application, Operator, OperatorSpec
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.pipeline.loading import load_inventory


class LesionLoaderOperator(Operator):
    """Receives an inventory once for each of its image series, and emits the loaded lesions of the next one."""

    def __init__(self, fragment: Application, options: AssessmentOptions) -> None:
        self.options = options
        self.pending_series: Iterator[list[Assessment]] = iter(())
        super().__init__(fragment, name="loader")

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("inventory")
        spec.output("batch")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        inventory = op_input.receive("inventory")
        if (assessments := next(self.pending_series, None)) is None:
            self.pending_series = load_inventory(inventory, self.options)
            assessments = next(self.pending_series)
        op_output.emit(Batch(tuple(assessments)), "batch")
