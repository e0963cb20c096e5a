"""The queries behind `reliomics spool`. They are safe to run while the service is using the spool."""

from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from reliomics.app.pacs.spool import open_database
from reliomics.core.errors import InputError

_ENTRIES_QUERY = """
SELECT 'waiting', study, max(received), '', 'waiting for an outline: ' || count(*) || ' images of series ' || series
FROM images WHERE study NOT IN (SELECT study FROM outlines) GROUP BY study, series
UNION ALL
SELECT 'waiting', study, max(received), '', coalesce(nullif(note, ''), 'waiting for the sender to finish')
FROM outlines WHERE note != '' OR digest NOT IN (SELECT digest FROM earlier) GROUP BY study, note
UNION ALL
SELECT state, study, time, name, trouble || iif(trouble != '' AND note != '', '; ', '') || note FROM jobs
ORDER BY 3
"""


@dataclass(frozen=True)
class SpoolEntry:
    """One line of `reliomics spool list`. The field names are the keys of its JSON output."""

    state: str
    """One of `waiting`, `sending`, `done` and `failed`."""
    study: str
    time: str
    job: str
    """The job name, which is also the name of its output directory. Empty in state `waiting`."""
    note: str


def list_entries(spool_directory: Path) -> list[SpoolEntry]:
    """Return the waiting studies and all jobs, oldest first."""
    with closing(open_database(spool_directory)) as database:
        return [
            SpoolEntry(state, study_uid, _format_local_time(unix_time), job_name, note)
            for state, study_uid, unix_time, job_name, note in database.execute(_ENTRIES_QUERY)
        ]


def _format_local_time(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).astimezone().isoformat(timespec="seconds")


def retry_failed_studies(spool_directory: Path, study_uid: str | None) -> list[str]:
    """Delete failed jobs, so that the service runs their outlines again once the instances are in the spool.

    Args:
        spool_directory: The spool.
        study_uid: The study to retry, or None for every failed study.

    Returns:
        The UIDs of the affected studies.

    Raises:
        InputError: `study_uid` has no failed job.
    """
    failed_jobs = "FROM jobs WHERE state = 'failed' AND study = coalesce(?, study)"
    with closing(open_database(spool_directory)) as database, database:
        study_uids = [row[0] for row in database.execute(f"SELECT DISTINCT study {failed_jobs}", (study_uid,))]
        database.execute(f"DELETE FROM earlier WHERE job IN (SELECT name {failed_jobs})", (study_uid,))
        database.execute(f"DELETE {failed_jobs}", (study_uid,))
    if study_uid and not study_uids:
        raise InputError(f"study {study_uid} has no failed job: see `reliomics spool list --state failed`")
    return study_uids
