"""The clinical covariates of one patient: from the command line, else from a table, else from DICOM."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import pandas as pd
from pydicom import Dataset

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.tags import get_raw_string
from reliomics.predictors.term_model import TermModel
from reliomics.tables.categories import UNKNOWN_PATTERN, match_category
from reliomics.tables.labels import normalise_label
from reliomics.tables.numbers import is_missing, parse_numbers
from reliomics.tables.patient_ids import PATIENT_ID_HEADERS, match_patient_ids
from reliomics.tables.reading import find_column, normalise_column_name, read_table, require_column

_AGE_NAME = re.compile(r"(patients?)?age(at(scan|imaging|study|exam|ct|mri?))?((in)?(years|yrs|y))?")
"""Names of the age at the scan. DICOM does not have the age at another time, such as at diagnosis."""
_SEX_NAME = re.compile(r"(patients?|biological)?(sex|gender)")
_YEARS_BY_AGE_UNIT = {"Y": 1.0, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}
_SEX_LABELS = {"M": "male", "F": "female"}


@dataclass(frozen=True)
class CovariateTable:
    """A table with a row per patient, as it was when a job started."""

    path: Path
    cells: pd.DataFrame
    """Text, indexed by patient ID."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the table, or raise `InputError` if it is invalid or has no column of patient IDs."""
        table = read_table(path, PATIENT_ID_HEADERS)
        return cls(path, table.set_index(require_column(table, path, *PATIENT_ID_HEADERS)).rename_axis("patient"))

    def list_values(self, patient_id: str, name: str, categories: Collection[str], *, is_numeric: bool) -> list[str]:
        """Return the distinct values of a covariate in the patient's rows, with a decimal point in numbers.

        Spellings of one of `categories` count once, and "unknown" is a missing value unless it is one of them.
        """
        table_id = match_patient_ids([patient_id], set(self.cells.index) - {""}).get(patient_id)
        if table_id is None or (header := find_column(self.cells, name)) is None:
            return []
        cells = self.cells.loc[[table_id], header]
        labels = cells.map(lambda cell: match_category(normalise_label(cell), categories))
        is_known = labels.isin(categories) | ~labels.str.fullmatch(UNKNOWN_PATTERN)
        if not is_numeric:  # "none" may be a category
            return cells[is_known & (~is_missing(cells) | (labels == "none")) & ~labels.duplicated()].tolist()
        return list(dict.fromkeys(f"{value:.15g}" for value in parse_numbers(cells[is_known]).dropna()))


@dataclass(frozen=True)
class PatientCovariates:
    """The result of `resolve_covariates`.

    Attributes:
        values: By the signature's names. A covariate without a value is absent.
        notes: A sentence on the source of each value that was looked up.
        problems: The reasons why a value that the signature needs is absent.
    """

    values: dict[str, str]
    notes: tuple[str, ...]
    problems: tuple[str, ...]


def resolve_covariates(
    signature: TermModel, patient_id: str, header: Dataset, given: Mapping[str, str], table: CovariateTable | None
) -> PatientCovariates:
    """Find each covariate of `signature`, and the patient's stratum.

    Args:
        signature: The model.
        patient_id: The PatientID.
        header: An image of the study, which may give the age and the sex.
        given: Values from the command line, by case-insensitive name. They take precedence.
        table: The next source, if any.
    """
    values, notes, problems = dict(given), [], []
    given_names = {name.casefold() for name, value in given.items() if str(value).strip()}
    for name in dict.fromkeys(filter(None, [*signature.covariate_names, signature.strata_column])):
        if name.casefold() in given_names:
            continue
        categories, is_numeric = signature.categories.get(name, ()), _is_numeric(signature, name)
        try:
            cells = table.list_values(patient_id, name, categories, is_numeric=is_numeric) if table else []
        except InputError:
            problems.append(f"this patient's {name} in the covariate table is not an unambiguous number")
            continue
        if len(cells) > 1:
            problems.append(f"the covariate table has {len(cells)} different values of {name} for this patient")
        elif value := cells[0] if cells else _read_dicom_value(signature, name, header):
            values[name] = value
            notes.append(f"The covariate {name} is {value}, from {'the covariate table' if cells else 'DICOM'}.")
        elif name in signature.covariate_names and (table or has_dicom_source(signature, name)):
            sources = ["the covariate table"] * bool(table) + ["the DICOM header"] * has_dicom_source(signature, name)
            remedy = f"give it in the table of --covariates, or to `run` as --covariate {name}=VALUE"
            problems.append(f"this patient's {name} is not in {' or '.join(sources)} ({remedy})")
    return PatientCovariates(values, tuple(notes), tuple(problems))


def has_dicom_source(signature: TermModel, name: str) -> bool:
    """Return whether a covariate is the age as a number, or the sex as categories that say which is which."""
    key = normalise_column_name(name)
    if _SEX_NAME.fullmatch(key) and (categories := signature.categories.get(name)):
        return all(match_category(label, categories) in categories for label in _SEX_LABELS.values())
    return bool(_AGE_NAME.fullmatch(key)) and _is_numeric(signature, name)


def require_covariate_sources(
    signature: TermModel, profile_name: str, table: CovariateTable | None, given_names: Collection[str] = ()
) -> None:
    """Raise `InputError` for a covariate that is not in `given_names`, in DICOM or among the columns of `table`."""
    for name in signature.covariate_names:
        if name.casefold() in map(str.casefold, given_names):
            continue
        if not has_dicom_source(signature, name) and (table is None or find_column(table.cells, name) is None):
            remedy = (
                f"add that column to {table.path}"
                if table
                else "give a table with patient_id and that column as --covariates"
            )
            raise InputError(
                f"the profile {profile_name} needs the covariate {name}, which DICOM does not give: {remedy}"
            )


def _is_numeric(signature: TermModel, name: str) -> bool:
    return name not in (*signature.categories, signature.strata_column, signature.batch_column)


def _read_dicom_value(signature: TermModel, name: str, header: Dataset) -> str:
    if not has_dicom_source(signature, name):
        return ""
    if name in signature.categories:
        label = _SEX_LABELS.get(get_raw_string(header, "PatientSex").upper())
        return match_category(label, signature.categories[name]) if label else ""
    age_years = _read_age_years(header)
    return f"{age_years:.4g}" if age_years > 0 else ""  # de-identification often leaves an age of 0


def _read_age_years(header: Dataset) -> float:
    """Return PatientAge or, without it, the completed years from PatientBirthDate to StudyDate; or else 0."""
    if match := re.fullmatch(r"(\d{1,3})([YMWD])", get_raw_string(header, "PatientAge").upper()):
        return int(match[1]) * _YEARS_BY_AGE_UNIT[match[2]]
    try:
        birth, study = (
            datetime.strptime(get_raw_string(header, name), "%Y%m%d") for name in ("PatientBirthDate", "StudyDate")
        )
    except ValueError:
        return 0
    if get_raw_string(header, "PatientIdentityRemoved").upper() == "YES":  # its dates may be replaced or shifted
        return 0
    return study.year - birth.year - ((study.month, study.day) < (birth.month, birth.day))
