"""The source operator of the graph."""

from collections.abc import Iterator
from typing import Any

from reliomics.imaging.inventory import Inventory
from reliomics.operators.sdk import Application, CountCondition, Operator, OperatorSpec
from reliomics.pipeline.assessment import AssessmentOptions
from reliomics.pipeline.loading import group_by_series, outline_inventory


class SegmenterOperator(Operator):
    """Outlines the series that have no outline, if a segmenter is given. For each series, emits its inventory."""

    def __init__(self, fragment: Application, inventory: Inventory, options: AssessmentOptions) -> None:
        self.pending_series = _repeat_for_each_series(outline_inventory(inventory, options))
        super().__init__(fragment, CountCondition(fragment, len(group_by_series(inventory.outlines))), name="segmenter")

    def setup(self, spec: OperatorSpec) -> None:
        spec.output("inventory")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        op_output.emit(next(self.pending_series), "inventory")


def _repeat_for_each_series(inventories: Iterator[Inventory]) -> Iterator[Inventory]:
    for inventory in inventories:
        yield from [inventory] * len(group_by_series(inventory.outlines))
