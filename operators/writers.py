"""The operators that write the results. `reliomics.reports.case.writing` names the files and handles failures."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from reliomics.operators.base import Batch, BatchOperator
from reliomics.operators.sdk import Application, Operator, OperatorSpec
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.reports.case.writing import append_table_rows, write_dicom_results, write_report_pages


class DicomWriterOperator(BatchOperator):
    """Writes `outlines.dcm` and `sr.dcm` for each series."""

    def __init__(
        self, fragment: Application, output_directory: Path, options: AssessmentOptions, all_features: bool
    ) -> None:
        self.output_directory, self.options, self.all_features = output_directory, options, all_features
        super().__init__(fragment, "dicom_writer")

    def process(self, batch: Batch) -> Batch:
        items = write_dicom_results(batch.items, self.output_directory, self.options, all_features=self.all_features)
        return replace(batch, items=tuple(items))


class PageWriterOperator(BatchOperator):
    """Writes `report.html` and `provenance.json` for each series, and with `pdf` also `report.pdf` and `report.dcm`."""

    def __init__(self, fragment: Application, output_directory: Path, options: AssessmentOptions, pdf: bool) -> None:
        self.output_directory, self.options, self.pdf = output_directory, options, pdf
        super().__init__(fragment, "page_writer")

    def process(self, batch: Batch) -> Batch:
        items = write_report_pages(
            batch.items, self.output_directory, self.options, pdf=self.pdf, figures_by_lesion=batch.figures
        )
        return Batch(tuple(items))


class CsvWriterOperator(Operator):
    """The sink of the graph. Appends to `report.csv` and `features.csv`, then calls `on_lesion` with each lesion."""

    def __init__(self, fragment: Application, output_directory: Path, on_lesion: Callable[[Assessment], None]) -> None:
        self.output_directory, self.on_lesion = output_directory, on_lesion
        super().__init__(fragment, name="csv_writer")

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("batch")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        assessments = op_input.receive("batch").items
        append_table_rows(assessments, self.output_directory)
        for assessment in assessments:
            self.on_lesion(assessment)
