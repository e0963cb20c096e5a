"""Deletes unreported instances from a spool, for `reliomics spool purge` and to free space for an outline.

Results that await delivery, and published reports, are never deleted. It is safe while the service is running.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from reliomics.app.pacs.spool import OBJECTS_DIRECTORY_NAME, open_database
from reliomics.core.errors import InputError

_STUDIES_QUERY = """
SELECT study FROM (SELECT study, series, received FROM images UNION ALL SELECT study, series, received FROM outlines)
GROUP BY study
HAVING max(received) <= :cutoff AND (
    :include_outlined OR NOT max(study IN (SELECT study FROM outlines) OR series IN (
        SELECT series FROM outlines WHERE series IS NOT NULL
    ))
)
ORDER BY max(received)
"""


@dataclass(frozen=True)
class PurgedStudy:
    """A study whose instances were deleted."""

    study_uid: str
    instance_count: int
    byte_count: int


def purge_studies(
    spool_directory: Path,
    *,
    received_before: float,
    study_uid: str | None = None,
    include_outlined: bool = False,
) -> list[PurgedStudy]:
    """Delete the instances of the studies that have images but no outline.

    Args:
        spool_directory: The spool.
        received_before: A Unix time. A study with a later instance is kept.
        study_uid: Delete only this study, even if it has an outline.
        include_outlined: Also delete the studies that have an outline, and are waiting or have failed.

    Raises:
        InputError: The spool holds no instance of `study_uid` that was received before `received_before`.
    """
    with closing(open_database(spool_directory)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        study_uids = _list_studies(database, received_before, include_outlined or study_uid is not None)
        if study_uid is not None and study_uid not in study_uids:
            raise InputError(f"the spool holds no instance of study {study_uid} to delete: see `reliomics spool list`")
        return [_delete_study(database, spool_directory, uid) for uid in study_uids if study_uid in (None, uid)]


def evict_oldest_study(spool_directory: Path, received_before: float, kept_study_uids: set[str]) -> PurgedStudy | None:
    """Delete the oldest study that has no outline and is not in `kept_study_uids`. Return None if there is none."""
    with closing(open_database(spool_directory)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        for study_uid in _list_studies(database, received_before, include_outlined=False):
            if study_uid not in kept_study_uids:
                return _delete_study(database, spool_directory, study_uid)
    return None


def _list_studies(database: sqlite3.Connection, received_before: float, include_outlined: bool) -> list[str]:
    parameters = {"cutoff": received_before, "include_outlined": include_outlined}
    return [study_uid for (study_uid,) in database.execute(_STUDIES_QUERY, parameters)]


def _delete_study(database: sqlite3.Connection, spool_directory: Path, study_uid: str) -> PurgedStudy:
    """Delete the files before the caller commits, because on a full disk the commit needs their space."""
    instance_count = byte_count = 0
    for table in ("images", "outlines"):
        for (file_name,) in database.execute(f"SELECT file FROM {table} WHERE study = ?", (study_uid,)).fetchall():
            if (path := spool_directory / OBJECTS_DIRECTORY_NAME / file_name).exists():
                instance_count += 1
                byte_count += path.stat().st_size
                path.unlink()
        database.execute(f"DELETE FROM {table} WHERE study = ?", (study_uid,))
    return PurgedStudy(study_uid, instance_count, byte_count)
