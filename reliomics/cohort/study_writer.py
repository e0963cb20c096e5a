"""Crash-safe writing of a study: a kill at any moment loses no lesion and exposes no mix of old and new results."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from reliomics.cohort.fingerprint import KEY_DIGEST_LENGTH
from reliomics.cohort.study import (
    ACQUISITION_KEY,
    BOUNDS_KEY,
    FAILURES_FILE,
    FEATURES_FILE,
    HEADER_FILE,
    LESIONS_FILE,
    OUTLINES_DIRECTORY,
    THUMBNAIL_KEY,
    TIMEPOINTS_FILE,
    Study,
    StudyHeader,
    read_outline_rows,
)
from reliomics.core.errors import InputError
from reliomics.core.output import read_output_kind, stage_output_directory, write_atomic
from reliomics.tables.reading import normalise_column_name
from reliomics.tables.writing import write_csv

RELIABILITY_DIRECTORY = "reliability"
"""The default output of `reliomics reliability`, inside the study. It is deleted when the study's results change."""
RELIABILITY_OUTPUT_KIND = "the results of `reliomics reliability`"

_PENDING_DIRECTORY = ".pending"
_RETAINED_DIRECTORY = ".retained"
"""Holds the results of lesions that are not in the study only because the last run could not read them."""
_LOCK_FILE = ".reliomics-study.lock"
_TABLE_FILES = (LESIONS_FILE, FEATURES_FILE, FAILURES_FILE, TIMEPOINTS_FILE)
_RESULT_FILE_SUFFIX = re.compile(rf"\.[0-9a-f]{{{KEY_DIGEST_LENGTH}}}\.parquet$")


@dataclass(frozen=True)
class LesionResult:
    """One measured lesion, ready to store."""

    metadata: dict[str, Any]
    """Its row of the lesions table."""
    given_features: np.ndarray
    """The features of the given outline, shape (features,)."""
    parquet_bytes: bytes
    """Its file in the outlines directory, from `encode_outline_rows`."""


class StudyWriter:
    """The `ResultStore` of a study. Create it with `open_study_writer`.

    New results go to a pending directory, so an earlier study stays readable until `finalise_study`.
    """

    def __init__(self, directory: Path, feature_names: Sequence[str]) -> None:
        self._directory = directory
        self._pending_directory = directory / _PENDING_DIRECTORY
        self._outlines_directory = directory / OUTLINES_DIRECTORY
        self._retained_directory = directory / _RETAINED_DIRECTORY
        self._feature_names = list(feature_names)
        self._metadata: dict[str, dict[str, Any]] = {}
        self._given_features: dict[str, np.ndarray] = {}
        self._result_paths: dict[str, Path] = {}

    @property
    def lesion_count(self) -> int:
        """The number of lesions reused or added so far."""
        return len(self._metadata)

    def reuse_result(self, key: str) -> bool:
        """Include the lesion stored under `key`. Return False if its file is missing or unreadable."""
        for directory in (self._pending_directory, self._outlines_directory, self._retained_directory):
            with suppress(InputError):
                rows, metadata = read_outline_rows(directory / f"{key}.parquet", self._feature_names)
                self._register_lesion(key, metadata, rows.values[0].copy())
                self._result_paths[key] = directory / f"{key}.parquet"
                return True
        return False

    def add_result(self, key: str, result: LesionResult) -> None:
        """Store a newly measured lesion under `key`."""
        write_atomic(self._pending_directory / f"{key}.parquet", result.parquet_bytes)
        self._register_lesion(key, result.metadata, result.given_features)

    def add_lesions(
        self, key: str, parquet_bytes: bytes, metadata: Sequence[dict[str, Any]], given_features: Sequence[np.ndarray]
    ) -> None:
        """Store one file from `encode_lesions` under `key`. The other arguments have an item per lesion."""
        write_atomic(self._pending_directory / f"{key}.parquet", parquet_bytes)
        for lesion_metadata, features in zip(metadata, given_features, strict=True):
            self._register_lesion(key, lesion_metadata, features)

    def finalise_study(
        self,
        header: StudyHeader,
        user_columns: pd.DataFrame,
        failures: Sequence[tuple[str, str, str]],
        timepoint_features: pd.DataFrame | None = None,
        *,
        may_omit_lesions: bool = False,
    ) -> Study:
        """Replace the directory's study with exactly the lesions that were reused or added.

        Args:
            header: The content of study.json.
            user_columns: The cohort table's other columns, indexed by lesion_id. A column whose name collides with a
                metadata column gets the prefix "table_".
            failures: (lesion_id, patient_id, reason) of each lesion that was not measured.
            timepoint_features: If `header` has time points, a row per lesion and time point: lesion_id, timepoint and
                the features.
            may_omit_lesions: Whether a lesion may be absent from the cohort because its files were unreadable. Then,
                and if there are `failures`, the stored results of absent lesions are retained for a later run.

        Raises:
            InputError: A user's file would be overwritten.
        """
        lesion_ids = sorted(self._metadata)
        lesions = pd.DataFrame([self._metadata[lesion_id] for lesion_id in lesion_ids])
        reserved_names = set(map(normalise_column_name, lesions.columns))
        user_columns = user_columns.loc[lesion_ids].rename(
            columns=lambda name: f"table_{name}" if normalise_column_name(name) in reserved_names else name
        )
        features = pd.DataFrame(
            np.array([self._given_features[lesion_id] for lesion_id in lesion_ids]),
            pd.Index(lesion_ids, name="lesion_id"),
            self._feature_names,
        )
        tables = {
            LESIONS_FILE: pd.concat([lesions, user_columns.reset_index(drop=True)], axis=1),
            FEATURES_FILE: features.reset_index(),
            FAILURES_FILE: pd.DataFrame(sorted(failures), columns=["lesion_id", "patient_id", "reason"], dtype=str),
        }
        if timepoint_features is not None:
            tables[TIMEPOINTS_FILE] = timepoint_features
        _check_user_files(self._directory)
        self._write_header(header.model_copy(update={"complete": False}))
        self._publish_result_files(set(lesions["key"]), retain_absent=may_omit_lesions or bool(failures))
        for file_name, table in tables.items():
            self._write_table(table, self._directory / file_name)
        self._write_header(header)
        shutil.rmtree(self._pending_directory)
        return Study.open(self._directory)

    def _register_lesion(self, key: str, metadata: dict[str, Any], given_features: np.ndarray) -> None:
        row = {
            name: value for name, value in metadata.items() if name not in (THUMBNAIL_KEY, ACQUISITION_KEY, BOUNDS_KEY)
        }
        self._metadata[metadata["lesion_id"]] = {**row, "key": key}
        self._given_features[metadata["lesion_id"]] = given_features

    def _write_header(self, header: StudyHeader) -> None:
        write_atomic(self._directory / HEADER_FILE, header.model_dump_json(indent=1) + "\n")

    def _write_table(self, table: pd.DataFrame, parquet_path: Path) -> None:
        """Atomically write `table` as Parquet, and as CSV under the same stem."""
        write_atomic(parquet_path, table.to_parquet(index=False))
        temporary_path = self._pending_directory / "table.csv"
        write_csv(table, temporary_path)
        temporary_path.replace(parquet_path.with_suffix(".csv"))

    def _publish_result_files(self, keys: set[str], *, retain_absent: bool) -> None:
        """Make the files of `keys` the only result files in the outlines directory. The user's own files are kept."""
        self._outlines_directory.mkdir(exist_ok=True)
        source_paths = [self._result_paths.get(key, self._pending_directory / f"{key}.parquet") for key in keys]
        lesion_ids = {key.rpartition(".")[0] for key in keys}
        unused_paths = [
            path
            for directory in (self._retained_directory, self._outlines_directory, self._pending_directory)
            for path in directory.glob("*.parquet")
            if path.stem not in keys and _RESULT_FILE_SUFFIX.search(path.name)
        ]
        retained_paths = {
            path for path in unused_paths if retain_absent and path.stem.rpartition(".")[0] not in lesion_ids
        }
        has_new_results = any(path.parent == self._pending_directory for path in source_paths)
        has_deleted_results = any(
            path.parent != self._pending_directory and path not in retained_paths for path in unused_paths
        )
        reliability_directory = self._directory / RELIABILITY_DIRECTORY
        has_reliability_output = read_output_kind(reliability_directory) == RELIABILITY_OUTPUT_KIND
        if has_reliability_output and (has_new_results or has_deleted_results):
            with stage_output_directory(reliability_directory, RELIABILITY_OUTPUT_KIND):
                pass  # publishing an empty output deletes the stale one
        for path in source_paths:
            path.replace(self._outlines_directory / path.name)
        for path in unused_paths:
            if path in retained_paths:
                self._retained_directory.mkdir(exist_ok=True)
                path.replace(self._retained_directory / path.name)
            else:
                path.unlink()
        with suppress(OSError):
            self._retained_directory.rmdir()  # if it is empty


def _check_user_files(directory: Path) -> None:
    """Raise `InputError` if writing a study to `directory` would overwrite a user's file, or their edits of a table."""
    header_path = directory / HEADER_FILE
    is_study = header_path.is_file() and any((directory / name).exists() for name in (LESIONS_FILE, _PENDING_DIRECTORY))
    conflicts = [] if is_study else [directory / name for name in (HEADER_FILE, OUTLINES_DIRECTORY, *_TABLE_FILES)]
    csv_paths = [(directory / name).with_suffix(".csv") for name in _TABLE_FILES]
    conflicts += [path for path in csv_paths if not path.with_suffix(".parquet").exists()]  # which is written first
    if conflict := next(filter(Path.exists, conflicts), None):
        raise InputError(f"{conflict} exists and is not part of a study: move it, or choose another output directory")
    for path in filter(Path.exists, csv_paths):
        if path.stat().st_mtime_ns > header_path.stat().st_mtime_ns and not _matches_parquet(path):
            raise InputError(f"{path} was edited, and the edits would be lost: move it, or choose another directory")


def _matches_parquet(csv_path: Path) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        write_csv(pd.read_parquet(csv_path.with_suffix(".parquet")), expected_path := Path(directory, csv_path.name))
        return csv_path.read_bytes() == expected_path.read_bytes()


@contextmanager
def open_study_writer(directory: Path, feature_names: Sequence[str]) -> Iterator[StudyWriter]:
    """Lock `directory`, creating it if missing, and yield its writer.

    Raises:
        InputError: The directory is locked or not writable, or has a user's file that a study would overwrite.
    """
    _check_user_files(directory)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / _LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another `reliomics extract` is writing to {directory}; wait for it to finish") from None
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from None
    with lock:
        (directory / _PENDING_DIRECTORY).mkdir(exist_ok=True)
        yield StudyWriter(directory, feature_names)
