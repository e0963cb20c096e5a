"""Reading of multi-reader data sets, from a cohort table or from NumPy archives."""

import logging
from pathlib import Path

from reliomics.cohort.manifest import Cohort, build_cohort, read_cohort_table
from reliomics.cohort.roles import find_role_column, require_role_column
from reliomics.core.errors import InputError
from reliomics.core.progress import ProgressCallback, ignore_progress
from reliomics.sampler_training.archives import read_archives
from reliomics.sampler_training.lesions import SPLITS, MultiReaderLesion, assign_split
from reliomics.tables.reading import find_column

_SPLIT_ALIASES = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}

log = logging.getLogger(__name__)


def read_lesions(
    path: Path, split: str = "all", progress: ProgressCallback = ignore_progress
) -> list[MultiReaderLesion]:
    """Read the lesions of one split.

    Args:
        path: A cohort table with a row per lesion and reader, an .npz archive, or a directory of archives. The
            images are optional in each.
        split: One of `SPLITS`, or `all`.
        progress: Called after each lesion of a cohort table.

    Raises:
        InputError: If the data are missing or invalid, or `split` has no patient.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir() or path.suffix.lower() == ".npz":
        lesions = read_archives(path, split)
    else:
        lesions = _read_cohort(path, split, progress)
    if not lesions:
        raise InputError(f"{path} has no patient in the split {split!r}: choose another split, or 'all'")
    return lesions


def _read_cohort(path: Path, split: str, progress: ProgressCallback) -> list[MultiReaderLesion]:
    cohort, has_images = _read_manifest(path)
    if not cohort.has_multiple_readers:
        raise InputError(
            f"{path} has no lesion with two readers: expected a 'reader' column, and a row per lesion and reader"
        )
    split_by_patient = _read_splits(cohort, path)
    cases = [case for case in cohort.cases if split in ("all", split_by_patient[case.patient_id])]
    lesions = []
    for read_count, case in enumerate(cases, 1):
        try:
            lesion, other_masks = case.load_lesion()
        except InputError as error:
            raise InputError(f"{path}, lesion {case.lesion_id}: {error}") from None
        masks = (lesion.mask, *other_masks)
        patient_split = split_by_patient[case.patient_id]
        cropped = MultiReaderLesion.from_images(lesion.image, masks, case.patient_id, patient_split)
        if not has_images:
            cropped = MultiReaderLesion.from_masks(cropped.masks, cropped.spacing_mm, case.patient_id, patient_split)
        lesions.append(cropped)
        progress("Reading lesions", read_count, len(cases))
    if single_reader_count := sum(len(case.reader_masks) == 1 for case in cases):
        log.warning(
            "%d of the %d lesions have only one reader, and carry no information on inter-reader variability",
            single_reader_count,
            len(cases),
        )
    return lesions


def _read_manifest(path: Path) -> tuple[Cohort, bool]:
    """Read a cohort table, and return whether it names images. If not, each lesion's first mask defines its grid."""

    table = read_cohort_table(path, {})
    image_column = find_role_column(table, path, "image", {})
    has_images = bool(image_column and (table[image_column] != "").any())
    if not has_images:
        patient_column, mask_column = (require_role_column(table, path, role, {}) for role in ("patient_id", "mask"))
        lesion_columns = list(filter(None, [patient_column, find_role_column(table, path, "lesion_id", {})]))
        table[image_column or "image"] = table.groupby(lesion_columns)[mask_column].transform("first")
    return build_cohort(table, path), has_images


def _read_splits(cohort: Cohort, path: Path) -> dict[str, str]:
    """Map each patient ID to its split: the value in the column `split` if there is one, or else `assign_split`."""
    column = find_column(cohort.columns, "split")
    split_by_patient: dict[str, str] = {}
    for case in cohort.cases:
        value = cohort.columns.at[case.lesion_id, column].lower() if column else assign_split(case.patient_id)
        split = _SPLIT_ALIASES.get(value, value)
        if split not in SPLITS:
            raise InputError(f"{path}: the split of {case.lesion_id} is {value!r}, expected one of {', '.join(SPLITS)}")
        if (first_split := split_by_patient.setdefault(case.patient_id, split)) != split:
            raise InputError(
                f"{path}: patient {case.patient_id} is in two splits, {first_split!r} and {split!r}; "
                "all lesions of a patient must be in one"
            )
    return split_by_patient
