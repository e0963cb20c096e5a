"""Writes the output of `reliomics run`.

    report.csv, features.csv    the rows of every series
    SERIES_UID/                 outlines.dcm, sr.dcm, report.html, provenance.json; report.pdf and report.dcm,
                                if requested; automatic.dcm, if a segmenter drew the outlines

Each function takes the assessments of one image series. A file that cannot be built is omitted and named in the
lesions' notes, and the other files are still written. An `OSError` from writing, such as a full disk, propagates and
ends the run.
"""

import io
import json
import logging
import re
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from pydicom import Dataset

from reliomics.imaging.parse_errors import suppress_pydicom_output
from reliomics.pipeline.assessment import Assessment, AssessmentOptions
from reliomics.pipeline.assessment_types import select_summarised
from reliomics.reports import page
from reliomics.reports.case.content import build_series_report
from reliomics.reports.case.lesion_figures import LesionFigures
from reliomics.reports.case.provenance import build_provenance
from reliomics.reports.case.tables import build_feature_table, build_report_table
from reliomics.reports.dicom.derived import fill_missing_uids, get_dicom_source
from reliomics.reports.dicom.seg import build_seg
from reliomics.reports.dicom.sr import build_sr
from reliomics.tables.writing import write_csv

logger = logging.getLogger(__name__)

_Content = TypeVar("_Content", bound=Dataset | str | bytes)


def get_series_directory_name(series_uid: str) -> str:
    """Return `series_uid` if it is well formed, and therefore safe in a path; otherwise a digest of it."""
    is_well_formed = re.fullmatch(r"[0-9][0-9.]{0,62}[0-9]", series_uid)
    return series_uid if is_well_formed else f"series-{sha256(series_uid.encode()).hexdigest()[:16]}"


def write_dicom_results(
    assessments: Sequence[Assessment], output_directory: Path, options: AssessmentOptions, *, all_features: bool = False
) -> list[Assessment]:
    """Write `outlines.dcm` and `sr.dcm` for one series, and return its assessments with any new note.

    Args:
        assessments: The lesions of one series. Nothing is written if all have failed.
        output_directory: The parent of the series directory.
        options: The options that produced `assessments`.
        all_features: Put every feature in the SR, not only the key features.
    """
    if not (measured := select_summarised(assessments)):
        return list(assessments)
    for assessment in measured:
        fill_missing_uids(assessment)
    writer = _SeriesWriter(list(assessments), output_directory)
    if measured[0].automatic_seg:
        writer.write("automatic.dcm", measured[0].automatic_seg.read_bytes)
    seg = writer.write("outlines.dcm", lambda: build_seg(measured))
    writer.write("sr.dcm", lambda: build_sr(measured, seg, options, all_features=all_features))
    return writer.assessments


def write_report_pages(
    assessments: Sequence[Assessment],
    output_directory: Path,
    options: AssessmentOptions,
    *,
    pdf: bool = False,
    figures_by_lesion: Mapping[str, LesionFigures] | None = None,
) -> list[Assessment]:
    """Write `report.html` and `provenance.json` for one series, and return its assessments with any new note.

    Args:
        assessments: The lesions of one series, as returned by `write_dicom_results`. Nothing is written if all have
            failed.
        output_directory: The parent of the series directory.
        options: The options that produced `assessments`.
        pdf: Also write `report.pdf` and its DICOM encapsulation, `report.dcm`.
        figures_by_lesion: The figures that a worker renders.
    """
    if not (measured := select_summarised(assessments)):
        return list(assessments)
    writer = _SeriesWriter(list(assessments), output_directory)
    build_blocks = cache(lambda: build_series_report(assessments, figures_by_lesion))
    writer.write("report.html", lambda: page.render_page("case.html", blocks=build_blocks()))
    if pdf:
        from reliomics.reports.case.pdf import render_pdf  # imports reportlab, which most runs do not need
        from reliomics.reports.dicom.encapsulated_pdf import build_encapsulated_pdf

        if pdf_bytes := writer.write("report.pdf", lambda: render_pdf(build_blocks())):
            source_image = get_dicom_source(measured[0]).images[0]
            writer.write("report.dcm", lambda: build_encapsulated_pdf(pdf_bytes, source_image))
    writer.write("provenance.json", lambda: json.dumps(build_provenance(writer.assessments, options), indent=1))
    return writer.assessments


def append_table_rows(assessments: Sequence[Assessment], output_directory: Path) -> None:
    """Append the rows of `assessments`, including failed ones, to `report.csv` and `features.csv`."""
    tables = {"report.csv": build_report_table(assessments), "features.csv": build_feature_table(assessments)}
    for file_name, table in tables.items():
        path = output_directory / file_name
        write_csv(table, path, append=path.exists())


@dataclass
class _SeriesWriter:
    """Writes the files of one series independently, and records each missing file in `assessments`."""

    assessments: list[Assessment]
    output_directory: Path

    def write(self, file_name: str, build_content: Callable[[], _Content]) -> _Content | None:
        """Build and write a file. Return its content, or None if it could not be built."""
        try:
            # Warnings and exception messages may quote source values, including names and private elements.
            with warnings.catch_warnings(action="ignore"), suppress_pydicom_output():
                content = build_content()
                data = _encode_content(content)
        except Exception as error:
            note = f"{file_name} was not written, because of a fault in Reliomics ({type(error).__name__})."
            logger.error("%s\n%s", note, "".join(traceback.format_tb(error.__traceback__)))
            self.assessments = [
                assessment
                if assessment.failure
                else replace(assessment, notes=(*assessment.notes, note), is_internal_error=True)
                for assessment in self.assessments
            ]
            return None
        series_directory = self.output_directory / get_series_directory_name(self.assessments[0].series_uid)
        series_directory.mkdir(exist_ok=True)
        (series_directory / file_name).write_bytes(data)
        return content


def _encode_content(content: Dataset | str | bytes) -> bytes:
    if isinstance(content, Dataset):
        stream = io.BytesIO()
        content.save_as(stream)
        return stream.getvalue()
    return content.encode() if isinstance(content, str) else content
