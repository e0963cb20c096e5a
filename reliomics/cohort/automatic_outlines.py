"""Outlines the series of a DICOM cohort that have no outline, and records the result for each."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.roi_reference import UnoutlinedSeries
from reliomics.imaging.inventory import Inventory
from reliomics.pipeline.automatic_outlines import AutomaticRoiReference, NoLesionFound, SeriesOutliner
from reliomics.segmentation.bundle import load_segmenter
from reliomics.tables.writing import write_csv

log = logging.getLogger(__name__)

SEG_DIRECTORY = "automatic"
"""The directory of a study that holds the automatic SEGs and their index, series.csv."""


def build_cohort_outliner(
    bundle: Path, study_directory: Path, rois: Sequence[str], phase: int | None, device: str
) -> SeriesOutliner:
    """Return an outliner that stores its SEGs in a study. The other arguments are those of `SeriesOutliner`."""
    return SeriesOutliner(load_segmenter(bundle), study_directory.absolute() / SEG_DIRECTORY, rois, phase, device)


def outline_cohort(inventory: Inventory, outliner: SeriesOutliner) -> Inventory:
    """Return `inventory` with the segmenter's lesions, and list every segmented series in series.csv.

    Raises:
        InputError: If there is no lesion to measure.
    """
    outlines = [outline for patient in outliner.outline_patients(inventory) for outline in patient.outlines]
    outlines_by_series = defaultdict(list)
    for outline in outlines:
        outlines_by_series[outline.patient_id, outline.series_uid].append(outline)
    rows = []
    for series in (outline for outline in inventory.outlines if isinstance(outline, UnoutlinedSeries)):
        results = outlines_by_series[series.patient_id, series.series_uid]
        lesions = [result for result in results if isinstance(result, AutomaticRoiReference)]
        file_name = lesions[0].files[-1].name if lesions else ""
        message = results[0].error_message or "No one has reviewed these outlines."
        rows.append((series.patient_id, series.series_uid, len(lesions), file_name, message))
    index_path = outliner.directory / "series.csv"
    outliner.directory.mkdir(parents=True, exist_ok=True)
    write_csv(pd.DataFrame(rows, columns=["patient_id", "series_uid", "lesion_count", "seg", "message"]), index_path)
    if empty_count := sum(isinstance(outline, NoLesionFound) for outline in outlines):
        log.warning("The segmenter found no lesion in %d series, which %s lists.", empty_count, index_path)
    if not any(outline.match for outline in outlines):
        raise InputError(f"there is no lesion to measure: {outlines[0].error_message}")
    return replace(inventory, outlines=tuple(outlines))
