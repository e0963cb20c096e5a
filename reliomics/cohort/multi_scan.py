"""Read a cohort table in which a lesion may have several scans: sequences, modalities and time points."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from reliomics.cohort.manifest import Cohort, CohortCase, build_cohort, read_cohort_table
from reliomics.cohort.roles import RoleOverrides, find_dual_purpose_columns, find_role_column, resolve_roles
from reliomics.cohort.scan_layout import ScanKey, ScanLayout, build_scan_layout, has_several_scans
from reliomics.cohort.wide_table import find_image_columns, stack_image_columns
from reliomics.core.errors import InputError
from reliomics.imaging.volume_files import get_file_format
from reliomics.tables.reading import normalise_column_name

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class MultiScanCohort(Cohort):
    """A cohort whose lesions have several scans. `cases` holds one scan of each lesion, and selects the lesions.

    Attributes:
        scans: The lesions that have each scan.
        layout: The sequences and time points.
        notes: Sentences on how `columns` was derived.
    """

    scans: Mapping[ScanKey, Cohort]
    layout: ScanLayout
    notes: tuple[str, ...] = ()

    def get_scan(self, key: ScanKey) -> Cohort:
        """Return the cohort of those lesions in `cases` that have the scan `key`. It may be empty."""
        lesion_ids, scan = {case.lesion_id for case in self.cases}, self.scans.get(key, Cohort((), pd.DataFrame()))
        return replace(scan, cases=tuple(case for case in scan.cases if case.lesion_id in lesion_ids))

    @property
    def sequences(self) -> tuple[str, ...]:
        return self.layout.sequences

    @property
    def timepoints(self) -> tuple[str, ...]:
        return self.layout.timepoints

    @property
    def has_multiple_readers(self) -> bool:
        return any(scan.has_multiple_readers for scan in self.scans.values())

    @property
    def has_shared_masks(self) -> bool:
        """Whether the sequences of every lesion use one mask at each time point, as registered images do."""
        masks = {
            (case.lesion_id, key.timepoint, case.reader_masks)
            for key, scan in self.scans.items()
            for case in scan.cases
        }
        return len(masks) == len({(lesion_id, timepoint) for lesion_id, timepoint, _ in masks})


def read_scan_table(
    path: Path, roles: RoleOverrides | None = None, sequences: Sequence[str] = (), baseline: str | None = None
) -> Cohort:
    """Read a cohort table, long or wide.

    Args:
        path: A table with a row per lesion, reader, sequence and time point; or with a column of images per sequence.
        roles: The columns that the user assigned to roles.
        sequences: The sequences to use. By default, all.
        baseline: The label of the first time point, if the labels do not show it.

    Returns:
        A `MultiScanCohort` if the rows of some lesion differ in sequence or time point.

    Raises:
        InputError: The table is invalid, or lacks one of `sequences`.
    """
    roles = dict(roles or {})
    table = read_cohort_table(path, roles)
    if find_role_column(table, path, "image", roles) is None and (image_headers := find_image_columns(table, path)):
        table = stack_image_columns(table, path, image_headers, roles)
        roles |= {"image": "image", "mask": "mask", "sequence": "sequence"}
    headers = resolve_roles(table, path, roles)
    if sequences:
        table = _select_sequences(table, path, headers["sequence"], sequences)
    if headers["patient_id"] is None or not (baseline or has_several_scans(table, headers)):
        return build_cohort(table, path, roles=roles)

    layout = build_scan_layout(table, path, headers, baseline)
    scans: dict[ScanKey, Cohort] = {}
    cases: dict[str, CohortCase] = {}
    for key in (ScanKey(sequence, timepoint) for timepoint in layout.timepoints for sequence in layout.sequences):
        in_scan = ((layout.rows["sequence"] == key.sequence) & (layout.rows["timepoint"] == key.timepoint)).to_numpy()
        if in_scan.any():
            scans[key] = build_cohort(table[in_scan], path, roles=roles, lesion_ids=layout.rows["lesion_id"][in_scan])
            cases = {case.lesion_id: case for case in scans[key].cases} | cases
    scans = _link_sibling_images(scans)
    _warn_of_repeated_images(scans)
    retained_headers = {None, *find_dual_purpose_columns(table)}
    role_headers = {header for role, header in headers.items() if role != "sequence" or layout.sequences != ("",)}
    columns, notes = layout.merge_columns(table.drop(columns=list(role_headers - retained_headers)))
    sorted_cases = tuple(cases[lesion_id] for lesion_id in sorted(cases))
    return MultiScanCohort(sorted_cases, columns, scans=scans, layout=layout, notes=tuple(notes))


def _link_sibling_images(scans: Mapping[ScanKey, Cohort]) -> dict[ScanKey, Cohort]:
    """Set `CohortCase.sibling_images` where DICOM sequences of one time point share their DICOM outlines."""
    groups = defaultdict(list)
    for key, scan in scans.items():
        for case in scan.cases:
            if not case.error_message and not any(map(get_file_format, case.input_paths)):
                groups[key.timepoint, case.lesion_id, case.reader_masks].append(case)

    def link_case(case: CohortCase, timepoint: str) -> CohortCase:
        group = groups.get((timepoint, case.lesion_id, case.reader_masks), [])
        siblings = tuple((other.image, other.phase) for other in group if case in group and other.image != case.image)
        return replace(case, sibling_images=siblings)

    return {
        key: replace(scan, cases=tuple(link_case(case, key.timepoint) for case in scan.cases))
        for key, scan in scans.items()
    }


def _warn_of_repeated_images(scans: Mapping[ScanKey, Cohort]) -> None:
    inputs = Counter(
        (case.lesion_id, case.image, case.phase, case.reader_masks)
        for scan in scans.values()
        for case in scan.cases
        if not case.error_message
    )
    if lesion_ids := sorted({lesion_id for (lesion_id, *_), count in inputs.items() if count > 1}):
        message = "%d lesions, such as %s, have the same image and mask for different sequences or time points"
        log.warning(message, len(lesion_ids), lesion_ids[0])


def _select_sequences(table: pd.DataFrame, path: Path, header: str | None, sequences: Sequence[str]) -> pd.DataFrame:
    if header is None:
        raise InputError(
            f"--sequence needs a column 'sequence', or a column of images per sequence; {path} has neither"
        )
    keys = table[header].map(normalise_column_name)
    if unknown_names := [name for name in sequences if normalise_column_name(name) not in set(keys)]:
        raise InputError(
            f"{path} has no sequence {unknown_names[0]!r}; it has {', '.join(table[header].unique()[:20])}"
        )
    return table[keys.isin(list(map(normalise_column_name, sequences)))]
