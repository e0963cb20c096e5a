"""The persistent state of the service.

    spool.db       the instance index and job history (SQLite; `user_version` is the format version)
    objects/       the acknowledged images and outlines, under random file names
    scratch/       runs in progress; emptied at startup
    outbox/JOB/    finished results, until each file has been delivered

A file is synced to disk before the row that references it is committed, and deleted after that row is deleted. A crash
can therefore leave orphaned files, or, during `eviction`, rows without a file; both are removed at startup. A run is
committed in one transaction. Before the commit nothing has been sent, and the run is repeated; after it, the same files
are sent until delivery succeeds.
"""

import fcntl
import json
import os
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from reliomics.app.pacs.instances import ImageInstance, OutlineInstance, OutlineReferences
from reliomics.app.pacs.readiness import OutlineCase, RunCoverage, match_outline_images
from reliomics.core.errors import InputError

FORMAT_VERSION = 1
OBJECTS_DIRECTORY_NAME = "objects"
_DATABASE_FILE_NAME = "spool.db"
_MAX_RUN_BYTES = 50 * 10**6
"""The disk space that is freed for the results of one run, if the reserve has been used up."""

# The names below are part of the format. `earlier` holds the `RunCoverage` of each outline digest, `outlines.starts`
# counts the runs that started and did not finish, and `jobs.trouble` is the last delivery error.
_SCHEMA = f"""
BEGIN;
CREATE TABLE images (
    uid TEXT PRIMARY KEY, study TEXT, series TEXT, frame_of_reference TEXT, modality TEXT, position_mm REAL,
    file TEXT, received REAL
);
CREATE INDEX images_by_study ON images (study, received);
CREATE INDEX images_by_series ON images (series);
CREATE TABLE outlines (
    uid TEXT PRIMARY KEY, study TEXT, series TEXT, digest TEXT, refs TEXT, file TEXT, received REAL,
    starts INTEGER DEFAULT 0, note TEXT DEFAULT ''
);
CREATE INDEX outlines_by_study ON outlines (study);
CREATE TABLE jobs (name TEXT PRIMARY KEY, study TEXT, state TEXT, note TEXT, trouble TEXT DEFAULT '', time REAL);
CREATE TABLE earlier (digest TEXT PRIMARY KEY, job TEXT, images INTEGER, references_met INTEGER, final INTEGER);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class StudySnapshot:
    """The instances of one study in the spool at one point in time."""

    images: list[ImageInstance]
    outlines: list[OutlineInstance]
    previous_runs: dict[str, RunCoverage]
    """By outline digest."""
    files: dict[str, str]
    """File names by SOP Instance UID. An instance that is received again gets a new file name, so a removal based on
    an older snapshot does not delete it."""
    last_received: float
    """The Unix time of the most recent instance, or 0 if there is none."""


def fsync_path(path: Path) -> None:
    """Flush the content of a file, or the entries of a directory, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def fsync_tree(directory: Path) -> None:
    """Flush `directory`, everything below it, and its entry in the parent directory to disk."""
    for path in (*directory.rglob("*"), directory, directory.parent):
        fsync_path(path)


def open_database(spool_directory: Path, *, create: bool = False) -> sqlite3.Connection:
    """Open a spool's database, and create it if it is missing and `create` is set.

    Raises:
        InputError: The database is missing, cannot be opened, or has a newer format.
    """
    path = spool_directory / _DATABASE_FILE_NAME
    if not create and not path.is_file():
        raise InputError(
            f"{spool_directory} is not a spool: expected the directory passed to `reliomics serve --spool`"
        )
    try:
        database = sqlite3.connect(path, timeout=30, check_same_thread=False)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise InputError(
                f"spool {spool_directory} has format {version}, but this release supports format {FORMAT_VERSION}:"
                " upgrade Reliomics"
            )
        if version == 0:
            database.execute("PRAGMA journal_mode = WAL")
            database.executescript(_SCHEMA)
        database.execute("PRAGMA synchronous = FULL")
    except sqlite3.Error as error:
        raise InputError(f"cannot open {path}: {error}") from None
    return database


class Spool:
    """Exclusive access to a spool directory, for one process. Thread-safe.

    Args:
        directory: The spool directory. It is created if it does not exist.
        min_free_mb: The disk space reserved for results. Defaults to 1000 MB, or 5% of the disk if that is less.

    Raises:
        InputError: `directory` is locked by another service, is not writable, or holds files that are not a spool's.
    """

    def __init__(self, directory: Path, min_free_mb: int | None = None) -> None:
        self.directory = directory
        self._objects_directory = directory / OBJECTS_DIRECTORY_NAME
        self._scratch_directory = directory / "scratch"
        self._outbox_directory = directory / "outbox"
        self._acquire_directory()
        try:
            self._database = open_database(directory, create=True)
        except InputError:
            self._lock_file.close()
            raise
        self._lock = threading.RLock()
        disk_bytes = shutil.disk_usage(directory).total
        self._reserve_bytes = min(10**9, disk_bytes // 20) if min_free_mb is None else min_free_mb * 10**6
        self._run_bytes = min(_MAX_RUN_BYTES, disk_bytes // 8)
        self._remove_orphaned_files()

    def _acquire_directory(self) -> None:
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            has_database = (self.directory / _DATABASE_FILE_NAME).exists()
            for subdirectory in (self._objects_directory, self._scratch_directory, self._outbox_directory):
                # Without a database, existing files would be removed as orphans.
                if not has_database and subdirectory.exists() and any(subdirectory.iterdir()):
                    raise InputError(
                        f"{self.directory} is not a spool, but has files in {subdirectory.name}/: use a new directory"
                    )
                subdirectory.mkdir(mode=0o700, exist_ok=True)
            self._lock_file = (self.directory / "lock").open("w")
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock_file.close()
            raise InputError(f"another service is using the spool {self.directory}") from None
        except OSError as error:
            raise InputError(f"cannot use {self.directory} as a spool: {error.strerror}") from None

    def _remove_orphaned_files(self) -> None:
        indexed_names = set(self._query_column("SELECT file FROM images UNION ALL SELECT file FROM outlines"))
        stored_names = {path.name for path in self._objects_directory.iterdir()}
        self._unlink_objects(stored_names - indexed_names)
        with self._open_transaction() as database:
            for table in ("images", "outlines"):
                rows = [(file_name,) for file_name in indexed_names - stored_names]
                database.executemany(f"DELETE FROM {table} WHERE file = ?", rows)
        undelivered_jobs = set(self.list_undelivered_jobs())
        for path in (*self._scratch_directory.iterdir(), *self._outbox_directory.iterdir()):
            if path.name not in undelivered_jobs:
                shutil.rmtree(path, ignore_errors=True)

    def close(self) -> None:
        """Close the database and release the directory lock."""
        with self._lock:
            self._database.close()
            self._lock_file.close()

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database

    def _query_column(self, query: str, *parameters: Any) -> list[Any]:
        with self._lock:
            return [row[0] for row in self._database.execute(query, parameters)]

    def _unlink_objects(self, file_names: Iterable[str]) -> None:
        for file_name in file_names:
            (self._objects_directory / file_name).unlink(missing_ok=True)

    def has_free_space(self, byte_count: int = 0) -> bool:
        """Return whether `byte_count` bytes can be written without using the space reserved for results."""
        return shutil.disk_usage(self.directory).free - byte_count >= self._reserve_bytes

    def has_space_for_run(self, byte_count: int) -> bool:
        """Return whether `byte_count` bytes and the results of one run fit on the disk, the reserve included."""
        return shutil.disk_usage(self.directory).free - byte_count >= self._run_bytes

    def has_image(self, instance_uid: str) -> bool:
        """Return whether the spool holds an image with this SOP Instance UID."""
        return bool(self._query_column("SELECT 1 FROM images WHERE uid = ?", instance_uid))

    def find_image_studies(self, outline: OutlineInstance) -> set[str]:
        """Return the UIDs of the studies in which the spool holds images that `outline` references."""
        study_uids = set(outline.references.studies)
        for series_uid in outline.references.series:
            study_uids.update(self._query_column("SELECT DISTINCT study FROM images WHERE series = ?", series_uid))
        return {uid for uid in study_uids if match_outline_images(outline, self.read_snapshot(uid).images).images}

    def add_instance(self, instance: ImageInstance | OutlineInstance, file_bytes: bytes) -> None:
        """Store an instance, replacing any with the same UID. It is durable when this method returns.

        Raises:
            OSError: The file cannot be written.
            sqlite3.Error: The database cannot be written.
        """
        file_name = f"{secrets.token_hex(16)}.dcm"
        table = "images" if isinstance(instance, ImageInstance) else "outlines"
        row = asdict(instance) | {"file": file_name, "received": time.time()}
        if isinstance(instance, OutlineInstance):
            row["series"] = next(iter(instance.references.series), None)
            row["refs"] = json.dumps(row.pop("references"))
        try:
            (self._objects_directory / file_name).write_bytes(file_bytes)
            fsync_path(self._objects_directory / file_name)
            fsync_path(self._objects_directory)
            with self._open_transaction() as database:
                replaced_names = self._query_column(f"SELECT file FROM {table} WHERE uid = ?", instance.uid)
                database.execute(f"REPLACE INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
        except (OSError, sqlite3.Error):
            self._unlink_objects([file_name])
            raise
        self._unlink_objects(replaced_names)

    def list_studies(self) -> list[str]:
        """Return the UIDs of the studies that have an outline in the spool, oldest first."""
        return self._query_column("SELECT study FROM outlines GROUP BY study ORDER BY min(received)")

    def list_studies_idle_since(self, unix_time: float) -> list[str]:
        """Return the UIDs of the studies whose last instance was received before `unix_time`."""
        return self._query_column(
            "SELECT study FROM (SELECT study, received FROM images UNION ALL SELECT study, received FROM outlines)"
            " GROUP BY study HAVING max(received) < ?",
            unix_time,
        )

    def reassign_outlines(self) -> list[str]:
        """Move each outline to the study of its referenced series, and return the studies that gained an outline."""
        image_study = "(SELECT study FROM images WHERE series = outlines.series LIMIT 1)"
        with self._open_transaction() as database:
            study_uids = self._query_column(f"SELECT DISTINCT {image_study} FROM outlines WHERE study != {image_study}")
            if study_uids:
                database.execute(f"UPDATE outlines SET study = {image_study} WHERE study != {image_study}")
        return study_uids

    def read_snapshot(self, study_uid: str) -> StudySnapshot:
        """Return the study's instances and the previous runs of its outlines."""
        with self._lock:
            image_rows = self._database.execute("SELECT * FROM images WHERE study = ?", (study_uid,)).fetchall()
            outline_rows = self._database.execute(
                "SELECT uid, study, digest, refs, file, received FROM outlines WHERE study = ?", (study_uid,)
            ).fetchall()
            run_rows = self._database.execute(
                "SELECT digest, images, references_met, final, state != 'failed' FROM outlines"
                " JOIN earlier USING (digest) JOIN jobs ON job = name WHERE outlines.study = ?",
                (study_uid,),
            ).fetchall()
        instance_rows = image_rows + outline_rows
        return StudySnapshot(
            images=[ImageInstance(*fields) for *fields, _, _ in image_rows],
            outlines=[
                OutlineInstance(uid, study, digest, OutlineReferences(**json.loads(references_json)))
                for uid, study, digest, references_json, _, _ in outline_rows
            ],
            previous_runs={digest: RunCoverage(*fields) for digest, *fields in run_rows},
            files={uid: file_name for uid, *_, file_name, _ in instance_rows},
            last_received=max((received for *_, received in instance_rows), default=0),
        )

    def read_coverage(self, digest: str) -> RunCoverage | None:
        """Return the coverage of the last run of the outline with `digest`, whether or not it is in the spool."""
        with self._lock:
            row = self._database.execute(
                "SELECT images, references_met, final, state != 'failed' FROM earlier JOIN jobs ON job = name"
                " WHERE digest = ?",
                (digest,),
            ).fetchone()
        return RunCoverage(*row) if row else None

    def set_note(self, cases: Iterable[OutlineCase], note: str) -> None:
        """Set the status text that `reliomics spool list` shows for the outlines of `cases`."""
        with self._open_transaction() as database:
            rows = [(note, case.outline.uid, note) for case in cases]
            database.executemany("UPDATE outlines SET note = ? WHERE uid = ? AND note != ?", rows)

    def increment_start_count(self, cases: Sequence[OutlineCase]) -> int:
        """Record the start of a run, and return the highest number of interrupted earlier runs among `cases`."""
        uids = [case.outline.uid for case in cases]
        with self._open_transaction() as database:
            start_counts = [
                count for uid in uids for count in self._query_column("SELECT starts FROM outlines WHERE uid = ?", uid)
            ]
            database.executemany("UPDATE outlines SET starts = starts + 1 WHERE uid = ?", [(uid,) for uid in uids])
        return max(start_counts, default=0)

    def reset_start_count(self, cases: Sequence[OutlineCase]) -> None:
        """Reset the number of interrupted runs of `cases` to 0."""
        with self._open_transaction() as database:
            rows = [(case.outline.uid,) for case in cases]
            database.executemany("UPDATE outlines SET starts = 0 WHERE uid = ?", rows)

    @contextmanager
    def create_run_directory(self, files: dict[str, str]) -> Iterator[Path]:
        """Yield a temporary directory with a hard link `input/UID.dcm` to each of `files` (names by instance UID).

        The links keep the run's input unchanged if an instance is replaced or removed during the run.
        """
        run_directory = self._scratch_directory / f"run-{secrets.token_hex(8)}"
        try:
            (run_directory / "input").mkdir(parents=True)
            for uid, file_name in files.items():
                (run_directory / "input" / f"{uid}.dcm").hardlink_to(self._objects_directory / file_name)
            yield run_directory
        finally:
            shutil.rmtree(run_directory, ignore_errors=True)

    def record_job(
        self,
        study_uid: str,
        cases: Sequence[OutlineCase],
        note: str,
        results_directory: Path | None,
        removable_files: dict[str, str] | None = None,
    ) -> str:
        """Commit a finished run as a job, in one transaction.

        Args:
            study_uid: The Study Instance UID.
            cases: The cases that were run.
            note: The cause of the failure, or the failed lesions of a successful run.
            results_directory: The results, which are moved to the outbox. None records the job as failed.
            removable_files: The instances to delete, as file names by instance UID.

        Returns:
            The job name.
        """
        job_name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}"
        removable_files = removable_files or {}
        if results_directory:
            fsync_tree(results_directory.rename(self._outbox_directory / job_name))
        with self._open_transaction() as database:
            job_row = (job_name, study_uid, "sending" if results_directory else "failed", note, time.time())
            database.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, '', ?)", job_row)
            for case in cases:
                self._record_coverage(case, job_name, is_reported=results_directory is not None)
            self._delete_rows(removable_files)
        self._unlink_objects(removable_files.values())
        return job_name

    def _record_coverage(self, case: OutlineCase, job_name: str, *, is_reported: bool) -> None:
        digest = case.outline.digest
        coverage = case.compute_coverage(is_reported=is_reported)
        superseded_jobs = self._query_column("SELECT job FROM earlier WHERE digest = ?", digest)
        row = (digest, job_name, coverage.image_count, coverage.resolved_reference_count, coverage.is_final)
        self._database.execute("REPLACE INTO earlier VALUES (?, ?, ?, ?, ?)", row)
        # A failed job is no longer listed once all of its outlines have been run again.
        self._database.executemany(
            "DELETE FROM jobs WHERE name = ? AND state = 'failed'"
            " AND NOT EXISTS (SELECT 1 FROM earlier WHERE job = name)",
            [(name,) for name in superseded_jobs],
        )
        self._database.execute("UPDATE outlines SET starts = 0, note = '' WHERE uid = ?", (case.outline.uid,))

    def remove_instances(self, files: dict[str, str]) -> None:
        """Delete the instances in `files` (file names by instance UID), except any that were replaced since."""
        with self._open_transaction():
            self._delete_rows(files)
        self._unlink_objects(files.values())

    def _delete_rows(self, files: dict[str, str]) -> None:
        for table in ("images", "outlines"):
            self._database.executemany(f"DELETE FROM {table} WHERE uid = ? AND file = ?", files.items())

    def list_undelivered_jobs(self) -> list[str]:
        """Return the names of the jobs in state `sending`, oldest first."""
        return self._query_column("SELECT name FROM jobs WHERE state = 'sending' ORDER BY time")

    def locate_results(self, job_name: str) -> tuple[str, Path]:
        """Return the job's study UID and its directory in the outbox."""
        study_uid = self._query_column("SELECT study FROM jobs WHERE name = ?", job_name)[0]
        return study_uid, self._outbox_directory / job_name

    def record_delivery_error(self, job_name: str, message: str) -> None:
        """Store `message` for `reliomics spool list`, if the database can be written."""
        with suppress(sqlite3.Error), self._open_transaction() as database:
            database.execute("UPDATE jobs SET trouble = ? WHERE name = ?", (message, job_name))

    def mark_delivered(self, job_name: str) -> None:
        """Set the job's state to `done` and delete its directory from the outbox."""
        with self._open_transaction() as database:
            database.execute(
                "UPDATE jobs SET state = 'done', trouble = '', time = ? WHERE name = ?", (time.time(), job_name)
            )
        shutil.rmtree(self._outbox_directory / job_name, ignore_errors=True)

    def read_data_version(self) -> int:
        """Return a number that changes when another process, such as `reliomics spool retry`, writes the database."""
        return int(self._query_column("PRAGMA data_version")[0])
