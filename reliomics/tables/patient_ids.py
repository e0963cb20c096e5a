"""Match the patient IDs of DICOM files with those of a table."""

from collections import defaultdict
from collections.abc import Collection

PATIENT_ID_HEADERS = ("patient_id", "patient", "subject_id", "subject", "case_id", "id")
"""The accepted headers of the column of patient IDs, in order of precedence."""


def match_patient_ids(dicom_ids: Collection[str], table_ids: Collection[str]) -> dict[str, str]:
    """Map each DICOM PatientID to the table's ID.

    Spreadsheets drop leading zeros, so IDs that differ only in those or in letter case match if the match is unique.
    """
    matches = {patient_id: patient_id for patient_id in dicom_ids if patient_id in table_ids}
    spellings: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for source_index, patient_ids in enumerate((dicom_ids, table_ids)):
        for patient_id in patient_ids:
            spellings[patient_id.casefold().lstrip("0")][source_index].append(patient_id)
    for dicom_spellings, table_spellings in spellings.values():
        if len(dicom_spellings) == len(table_spellings) == 1:
            matches[dicom_spellings[0]] = table_spellings[0]
    return matches
