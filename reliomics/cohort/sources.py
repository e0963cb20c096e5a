"""Read a cohort from a table, or from a directory of DICOM studies with a table of outcomes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
import pydicom
import SimpleITK as sitk

from reliomics.cohort.automatic_outlines import outline_cohort
from reliomics.cohort.lesion_ids import check_patient_ids
from reliomics.cohort.manifest import PATIENT_COLUMNS, Cohort, CohortCase
from reliomics.cohort.multi_scan import read_scan_table
from reliomics.cohort.roles import RoleOverrides, require_role_column
from reliomics.core.errors import InputError
from reliomics.imaging.dicom.tags import get_text
from reliomics.imaging.inventory import RoiReference, find_outlines
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.parse_errors import translate_parse_errors
from reliomics.pipeline.automatic_outlines import NoLesionFound, SeriesOutliner
from reliomics.tables.paths import TablePathResolver
from reliomics.tables.patient_ids import match_patient_ids
from reliomics.tables.reading import read_table

log = logging.getLogger(__name__)


def read_cohort(
    source: Path,
    outcomes: Path | None = None,
    rois: Sequence[str] = (),
    phase: int | None = None,
    roles: RoleOverrides | None = None,
    *,
    sequences: Sequence[str] = (),
    baseline: str | None = None,
    outliner: SeriesOutliner | None = None,
) -> Cohort:
    """Read a cohort without loading its images.

    Args:
        source: A cohort table, or a directory or zip archive of DICOM studies with their SEGs or RTSTRUCTs.
        outcomes: For DICOM input, a table with a row per patient.
        rois: For DICOM input, the ROIs to select, as in `reliomics run`.
        phase: For DICOM input, the 1-based phase of multi-phase series.
        roles: The columns of the table, or of `outcomes`, that the user assigned to roles.
        sequences: For a table, the sequences to use. By default, all.
        baseline: For a table, the label of the first time point, if the labels do not show it.
        outliner: For DICOM input, outlines the series that have no outline. This loads their images.

    Raises:
        InputError: `source` or `outcomes` is invalid, they share no patient, or a DICOM option comes with a table.
    """
    if source.is_dir() or source.suffix.lower() == ".zip":
        if sequences or baseline:
            raise InputError(f"--sequence and --baseline apply only to a cohort table, got {source}")
        table = _read_outcomes(outcomes, roles or {}) if outcomes else pd.DataFrame()
        return _read_dicom_directory(source, outcomes, table, rois, phase, outliner)
    if outliner:
        raise InputError(f"--segmenter applies only to a directory of DICOM studies, got {source}")
    if outcomes or rois or phase:
        raise InputError(
            f"--outcomes, --roi and --phase apply only to a directory of DICOM studies; add them to {source} as columns"
        )
    return read_scan_table(source, roles, sequences, baseline)


@dataclass(frozen=True, kw_only=True)
class DicomCase(CohortCase):
    """A lesion that was found by scanning a directory of DICOM studies."""

    roi_reference: RoiReference = field(compare=False)

    @property
    def input_paths(self) -> tuple[Path, ...]:
        return (*self.roi_reference.files, *dict(self.auxiliary_paths).values())

    def load_lesion(
        self, margin_mm: float | None = None, assumed_modality: str = "", keep_stored_precision: bool = False
    ) -> tuple[Lesion, tuple[sitk.Image, ...]]:
        return replace(self.roi_reference.load(margin_mm), auxiliary_images=self.read_auxiliary_images()), ()


def _read_dicom_directory(
    directory: Path,
    outcomes: Path | None,
    table: pd.DataFrame,
    rois: Sequence[str],
    phase: int | None,
    outliner: SeriesOutliner | None,
) -> Cohort:
    modality = outliner.segmenter.modality if outliner else None
    inventory = find_outlines(directory.absolute(), rois, phase=phase, segmenter_modality=modality)
    inventory = outline_cohort(inventory, outliner) if outliner else inventory
    for message in inventory.file_errors:
        log.warning("%s", message)
    dicom_ids = {roi.patient_id for roi in inventory.outlines}
    table_ids = match_patient_ids(dicom_ids, table.index)
    if outcomes and not table_ids:
        raise InputError(
            f"no patient of {outcomes} is in {directory}: the table has IDs such as {table.index[0]!r}, "
            f"and the DICOM files such as {min(dicom_ids)!r}"
        )
    if outcomes and (unmatched_ids := sorted(dicom_ids - table_ids.keys())):
        message = "%d patients have no row in %s, such as %s; they are measured without outcomes"
        log.warning(message, len(unmatched_ids), outcomes, unmatched_ids[0])

    cases: list[CohortCase] = [
        DicomCase(
            lesion_id=roi.lesion_id,
            patient_id=table_ids.get(roi.patient_id, roi.patient_id),
            image=directory,
            reader_masks=(),
            modality=roi.modality,
            error_message=roi.error_message or ("" if roi.patient_id else "its DICOM files have no PatientID"),
            phase=phase,
            roi_reference=roi,
        )
        for roi in inventory.outlines
        if not isinstance(roi, NoLesionFound)
    ]
    cases += [
        CohortCase(
            patient_id, patient_id, directory, (), error_message="the directory has no DICOM file of this patient"
        )
        for patient_id in table.index.difference(list(table_ids.values()))
    ]
    cases.sort(key=lambda case: case.lesion_id)
    columns = table.reindex([case.patient_id for case in cases], fill_value="")
    columns = columns.set_axis(pd.Index([case.lesion_id for case in cases], name="lesion_id"))
    resolver = TablePathResolver(outcomes.parent, table.to_numpy().ravel()) if outcomes else None
    return Cohort(tuple(cases), _add_series_columns(columns, inventory.outlines), resolver, source=inventory)


def _add_series_columns(columns: pd.DataFrame, rois: Sequence[RoiReference]) -> pd.DataFrame:
    """If a patient has lesions on several series, add the columns by which a model finds the baseline scan."""
    rois, keywords = [roi for roi in rois if roi.files], ["StudyDate", "SeriesDescription"]
    if len({(roi.patient_id, roi.series_uid) for roi in rois}) == len({roi.patient_id for roi in rois}):
        return columns
    columns = columns.assign(dicom_study_date="", dicom_series="", dicom_series_uid="")
    for roi in rois:
        with translate_parse_errors(roi.files[0]):
            header = pydicom.dcmread(roi.files[0], force=True, specific_tags=keywords)
            values = [*(get_text(header, keyword) for keyword in keywords), roi.series_uid]
        columns.loc[roi.lesion_id, ["dicom_study_date", "dicom_series", "dicom_series_uid"]] = values
    return columns


def _read_outcomes(path: Path, roles: RoleOverrides) -> pd.DataFrame:
    """Read a table with a row per patient, and index it by patient ID."""
    table = read_table(path, expected_columns=(*PATIENT_COLUMNS, *filter(None, roles.values())))
    header = require_role_column(table, path, "patient_id", roles)
    check_patient_ids(table[header], path)
    if len(duplicates := table[header][table[header].duplicated()]):
        raise InputError(f"{path}, line {duplicates.index[0]}: patient {duplicates.iloc[0]} has a second row; keep one")
    return table.set_index(header)
