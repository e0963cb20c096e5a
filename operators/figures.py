"""The operator that starts the rendering of the figures."""

from dataclasses import replace

from reliomics.core.preloaded_process import PreloadedProcess
from reliomics.operators.base import Batch, BatchOperator
from reliomics.operators.sdk import Application
from reliomics.reports.case.lesion_figures import submit_figures


class FigureOperator(BatchOperator):
    """Has `worker` render the figures while the DICOM objects are written. Without one, the page writer does."""

    def __init__(self, fragment: Application, worker: PreloadedProcess | None) -> None:
        self.worker = worker
        super().__init__(fragment, "figures")

    def process(self, batch: Batch) -> Batch:
        if not (self.worker and self.worker.is_alive):
            return batch
        return replace(batch, figures=submit_figures(batch.items, self.worker))
