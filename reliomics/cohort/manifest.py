"""Group the rows of a cohort table into the lesions to measure."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics.cohort.lesion_ids import check_patient_ids, format_lesion_ids
from reliomics.cohort.roles import ROLE_HEADERS, RoleOverrides, find_dual_purpose_columns, resolve_roles
from reliomics.cohort.scan_layout import SCAN_ROLES, merge_rows
from reliomics.core.errors import InputError
from reliomics.imaging.files import ImageSource, read_image
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.modality import is_quantitative_sequence, parse_modality
from reliomics.profiles.sequence_rules import infer_sequence_modality
from reliomics.tables.paths import TablePathResolver
from reliomics.tables.reading import read_table, require_column

log = logging.getLogger(__name__)

PATIENT_COLUMNS, IMAGE_COLUMNS, MASK_COLUMNS = (ROLE_HEADERS[role] for role in ("patient_id", "image", "mask"))

_SIBLING_MARGIN_MM = 20.0
"""Only the mask of a sibling image is used, and its interpolation needs an empty slice on each side."""


@dataclass(frozen=True)
class ReaderMaskFile:
    """The location of one reader's mask of a lesion."""

    mask: Path
    roi: str = ""
    """The ROI's name, or label numbers such as 1+4, if the file holds several."""
    reader: str = ""


@dataclass(frozen=True)
class CohortCase:
    """One lesion of a cohort, not yet loaded."""

    lesion_id: str
    patient_id: str
    image: Path
    reader_masks: tuple[ReaderMaskFile, ...]
    """Sorted by reader name. The first is the given outline."""
    modality: str = ""
    error_message: str = ""
    """The reason why the case cannot be loaded, if that is known without reading its files."""
    phase: int | None = None
    """The 1-based phase of a multi-phase DICOM series."""
    auxiliary_paths: tuple[tuple[str, Path], ...] = ()
    """(column, path) of each auxiliary image that preprocessing needs."""
    is_quantitative: bool = False
    """Whether the table's column 'sequence' names a parametric map, such as ADC."""
    geometry_tolerance: float = 0
    """pyradiomics' geometryTolerance, as in `resolve_mask_grid`."""
    sibling_images: tuple[tuple[Path, int | None], ...] = ()
    """(path, phase) of the lesion's other DICOM sequences that share its SEG or RTSTRUCT."""

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """The files and directories that the case's results depend on."""
        mask_paths = (mask_file.mask for mask_file in self.reader_masks)
        return (self.image, *mask_paths, *dict(self.auxiliary_paths).values(), *dict(self.sibling_images))

    @property
    def cache_key_fields(self) -> tuple[Any, ...]:
        """The values that the case's results depend on, other than the content of `input_paths`."""
        readers = [(mask_file.roi, mask_file.reader) for mask_file in self.reader_masks]
        return self.lesion_id, self.patient_id, self.modality, self.phase, readers, self.is_quantitative

    def load_lesion(
        self, margin_mm: float | None = None, assumed_modality: str = "", keep_stored_precision: bool = False
    ) -> tuple[Lesion, tuple[sitk.Image, ...]]:
        """Read the image and every reader's mask.

        Args:
            margin_mm: If given, slices farther than this from the mask may be skipped.
            assumed_modality: Used if the table states no modality.
            keep_stored_precision: Passed to `ImageSource`.

        Returns:
            The lesion with its given outline, and the other readers' masks on the same grid.

        Raises:
            InputError: A file is invalid, or a reader's mask does not overlap the given one.
        """
        if len(self.reader_masks) != 1:
            margin_mm = None  # all readers must share one grid
        with self.open_image(margin_mm, assumed_modality, keep_stored_precision) as source:
            lesion, *other_lesions = (self._load_outline(source, mask_file) for mask_file in self.reader_masks)
        given_mask = sitk.GetArrayViewFromImage(lesion.mask)
        for mask_file, other in zip(self.reader_masks[1:], other_lesions, strict=True):
            if not (given_mask & sitk.GetArrayViewFromImage(other.mask)).any():
                raise InputError(
                    f"the masks of readers {self.reader_masks[0].reader} and {mask_file.reader} do not overlap; "
                    "if they are different lesions, distinguish them in a column 'lesion_id'"
                )
        is_quantitative = lesion.is_quantitative or self.is_quantitative
        lesion = replace(lesion, auxiliary_images=self.read_auxiliary_images(), is_quantitative=is_quantitative)
        return lesion, tuple(other.mask for other in other_lesions)

    def _load_outline(self, source: ImageSource, mask_file: ReaderMaskFile) -> Lesion:
        """Load one mask on `source`. An outline that was drawn on a sibling image is transferred, as `run` does."""
        arguments = mask_file.mask, mask_file.roi, self.lesion_id, self.patient_id
        if self.sibling_images and not source.is_referenced_by(mask_file.mask, mask_file.roi):
            for path, phase in self.sibling_images:
                with ImageSource(path, phase=phase, margin_mm=_SIBLING_MARGIN_MM) as sibling:
                    if sibling.is_referenced_by(mask_file.mask, mask_file.roi):
                        return source.transfer_outline(sibling.load_lesion(*arguments))
        return source.load_lesion(*arguments)

    def open_image(
        self, margin_mm: float | None = None, assumed_modality: str = "", keep_stored_precision: bool = False
    ) -> ImageSource:
        """Open the image, so that several masks can be loaded onto it. The arguments are those of `load_lesion`."""
        if self.error_message:
            raise InputError(self.error_message)
        modality = self.modality or assumed_modality
        return ImageSource(self.image, modality, self.phase, margin_mm, keep_stored_precision, self.geometry_tolerance)

    def read_auxiliary_images(self) -> dict[str, sitk.Image]:
        """Read the auxiliary images, by column name."""
        return {column: read_image(path) for column, path in self.auxiliary_paths}


@dataclass(frozen=True)
class Cohort:
    """The lesions to measure, with the user's other data on them."""

    cases: tuple[CohortCase, ...]
    """Sorted by lesion_id, so that no result depends on the order of the table's rows."""
    columns: pd.DataFrame
    """The table's other columns as text, indexed by lesion_id."""
    path_resolver: TablePathResolver | None = None
    source: object = None
    """A resource that must outlive the cases, such as an unpacked zip archive."""

    @property
    def sequences(self) -> tuple[str, ...]:
        """The names of a lesion's sequences, or ("",) if it has one."""
        return ("",)

    @property
    def timepoints(self) -> tuple[str, ...]:
        """The names of a lesion's time points, baseline first, or ("",) if it has one."""
        return ("",)

    @property
    def patient_count(self) -> int:
        """The number of distinct patients among `cases`."""
        return len({case.patient_id for case in self.cases})

    @property
    def has_multiple_readers(self) -> bool:
        """Whether any lesion has masks from more than one reader."""
        return any(len(case.reader_masks) > 1 for case in self.cases)

    def select_lesions(self, lesion_ids: Collection[str]) -> Self:
        """Return a copy with only the cases in `lesion_ids`."""
        cases = tuple(case for case in self.cases if case.lesion_id in lesion_ids)
        return replace(self, cases=cases, columns=self.columns.loc[[case.lesion_id for case in cases]])

    def add_auxiliary_columns(self, columns: Collection[str]) -> Self:
        """Return a copy whose cases also load the images in `columns`. A case with an empty cell becomes invalid.

        Raises:
            InputError: The table lacks one of `columns`.
        """
        headers = {column: require_column(self.columns, "the cohort table", column) for column in columns}
        resolver = self.path_resolver or TablePathResolver(Path(), ())

        def add_paths(case: CohortCase) -> CohortCase:
            cells = {column: self.columns.at[case.lesion_id, header] for column, header in headers.items()}
            error_message = next((f"its row names no {column}" for column, cell in cells.items() if not cell), "")
            paths = tuple((column, resolver.resolve_path(cell)) for column, cell in cells.items())
            return replace(case, auxiliary_paths=paths, error_message=case.error_message or error_message)

        return replace(self, cases=tuple(map(add_paths, self.cases))) if headers else self


def read_manifest(path: Path, roles: RoleOverrides | None = None) -> Cohort:
    """Read a cohort table that has a row per lesion, or per lesion and reader. See `build_cohort`."""
    return build_cohort(read_cohort_table(path, roles or {}), path, roles=roles)


def read_cohort_table(path: Path, roles: RoleOverrides) -> pd.DataFrame:
    """Read the cells of a cohort table. `roles` helps to locate its header."""
    return read_table(path, (*PATIENT_COLUMNS, *IMAGE_COLUMNS, *MASK_COLUMNS, *filter(None, roles.values())))


def build_cohort(
    table: pd.DataFrame,
    path: Path,
    image_column: str | None = None,
    roles: RoleOverrides | None = None,
    lesion_ids: pd.Series | None = None,
) -> Cohort:
    """Group the rows of a cohort table into cases.

    Args:
        table: The table, from `read_table`.
        path: The table's file. Relative paths in the cells start at its directory.
        image_column: The column of images, if it is not one of `IMAGE_COLUMNS`.
        roles: The columns that the user assigned to roles. The other roles are found by their headers.
        lesion_ids: The lesion of each row, if `table` is one scan of a larger table.

    Raises:
        InputError: A required column is missing, or the rows are ambiguous. A row without an image or mask raises
            nothing: its case gets an `error_message`.
    """
    headers = resolve_roles(table, path, {**(roles or {}), **({"image": image_column} if image_column else {})})
    fields = pd.DataFrame({role: table[header] if header else "" for role, header in headers.items()})
    if lesion_ids is not None:
        fields["lesion_id"] = lesion_ids
    if headers["patient_id"] is None:
        fields["patient_id"] = _derive_patient_ids(fields["image"])
    channels = fields.pop("label_channel")
    fields["roi"] = fields["roi"].mask(channels != "", fields["roi"] + "@" + channels)
    check_patient_ids(fields["patient_id"], path)
    groups = _group_rows_by_lesion([_ManifestRow(*cells) for cells in fields.itertuples()])
    for group in groups:
        _check_readers(group, path)
    first_rows = [group[0] for group in groups]
    case_ids = _assign_lesion_ids(first_rows) if lesion_ids is None else [row.lesion for row in first_rows]
    resolver = TablePathResolver(path.parent, table.to_numpy().ravel())
    cases = [_build_case(lesion_id, group, resolver) for lesion_id, group in zip(case_ids, groups, strict=True)]
    _warn_of_shared_files(cases)

    retained_headers = {*find_dual_purpose_columns(table), *(headers[role] for role in SCAN_ROLES)}
    if image_column:
        retained_headers.add(headers["image"])  # other sequences may be registered to it
    user_table = table.drop(columns=list(set(headers.values()) - {None, *retained_headers}))
    if not image_column and _has_unnamed_repeat_images(first_rows):
        # The paths let `select_baseline_rows` tell a repeat scan from a second lesion of one scan.
        user_table = user_table.assign(image=fields["image"].where(fields["lesion_id"] == "", ""))
    ids_by_line = {row.line: lesion_id for lesion_id, group in zip(case_ids, groups, strict=True) for row in group}
    user_columns = merge_rows(user_table.loc[list(ids_by_line)], np.array(list(ids_by_line.values())))
    return Cohort(tuple(sorted(cases, key=lambda case: case.lesion_id)), user_columns.sort_index(), resolver)


@dataclass(frozen=True)
class _ManifestRow:
    line: int
    patient: str
    image: str
    mask: str
    roi: str
    lesion: str
    reader: str
    sequence: str
    timepoint: str
    modality: str
    phase: str


def _derive_patient_ids(image_cells: pd.Series) -> pd.Series:
    """Name each image's patient by the file's stem or, if two images share one, by the whole path."""
    stems = image_cells.map(_get_file_stem)
    return stems if stems.str.casefold().nunique() == image_cells.nunique() else image_cells


def _has_unnamed_repeat_images(rows: Sequence[_ManifestRow]) -> bool:
    """Return whether a patient has lesions without a name on different images."""
    patient_images = {(row.patient, row.image) for row in rows if not row.lesion}
    return len(patient_images) > len({patient for patient, _ in patient_images})


def _group_rows_by_lesion(rows: Sequence[_ManifestRow]) -> list[list[_ManifestRow]]:
    """Return the rows of each lesion, sorted by reader."""
    groups: dict[tuple[str, ...], list[_ManifestRow]] = {}
    for row in rows:
        # Without a lesion name, the readers of one image share a lesion, and a row without a reader is its own lesion.
        key = (row.lesion,) if row.lesion else (row.image,) if row.reader else (row.image, row.mask, row.roi)
        groups.setdefault((row.patient, *key), []).append(row)
    return [sorted(group, key=lambda row: row.reader) for group in groups.values()]


def _check_readers(group: Sequence[_ManifestRow], path: Path) -> None:
    for previous_row, row in pairwise(group):
        location = f"{path}, lines {previous_row.line} and {row.line}"
        if row.reader == previous_row.reader:
            raise InputError(
                f"{location}: the same lesion of patient {row.patient} occurs twice; "
                "delete one row, or distinguish them in a column 'lesion_id', 'reader', 'sequence' or 'timepoint'"
            )
        if row.image != group[0].image:
            raise InputError(f"{location}: the readers of one lesion of patient {row.patient} have different images")


def _assign_lesion_ids(rows: Sequence[_ManifestRow]) -> list[str]:
    """Name each lesion as its row does or, if its patient has several, by its ROI or file stem."""
    lesion_counts = Counter(row.patient for row in rows)
    suffixes = [
        row.lesion or (row.roi or _get_file_stem(row.mask or row.image) if lesion_counts[row.patient] > 1 else "")
        for row in rows
    ]
    return format_lesion_ids([(row.patient, row.lesion, row.image, row.mask, row.roi) for row in rows], suffixes)


def _get_file_stem(cell: str) -> str:
    return re.split(r"[\\/]", cell.rstrip("\\/"))[-1].split(".")[0]


def _build_case(lesion_id: str, group: Sequence[_ManifestRow], resolver: TablePathResolver) -> CohortCase:
    first_row = group[0]
    image = resolver.resolve_path(first_row.image)
    # Without a mask, a DICOM directory or archive is searched for its own SEG or RTSTRUCT.
    reader_masks = tuple(
        ReaderMaskFile(resolver.resolve_path(row.mask) if row.mask else image, row.roi, row.reader) for row in group
    )
    row_without_mask = next((row for row in group if not row.mask), None)
    error_message = ""
    if not first_row.image:
        error_message = f"line {first_row.line} names no image"
    elif row_without_mask and not image.is_dir() and image.suffix != ".zip":
        error_message = f"line {row_without_mask.line} names no mask"
    elif first_row.phase and not first_row.phase.isdecimal():
        error_message = f"line {first_row.line}: series_phase must be a positive integer, got {first_row.phase!r}"
    phase = int(first_row.phase) if first_row.phase.isdecimal() else None
    modality = parse_modality(first_row.modality) or infer_sequence_modality(first_row.sequence)
    is_quantitative = is_quantitative_sequence(first_row.sequence)
    return CohortCase(
        lesion_id,
        first_row.patient,
        image,
        reader_masks,
        modality,
        error_message,
        phase,
        is_quantitative=is_quantitative,
    )


def _warn_of_shared_files(cases: Sequence[CohortCase]) -> None:
    first_patients: dict[tuple[Path, tuple[ReaderMaskFile, ...]], str] = {}
    patient_pairs = []
    for case in cases:
        if not case.error_message:
            first_patient = first_patients.setdefault((case.image, case.reader_masks), case.patient_id)
            if first_patient != case.patient_id:
                patient_pairs.append((first_patient, case.patient_id))
    if patient_pairs:
        message = "%d lesions have the image and mask of another patient, such as %s and %s"
        log.warning(message, len(patient_pairs), *patient_pairs[0])
