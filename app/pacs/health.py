"""The heartbeat file in the spool, which `reliomics spool health` reads.

Unlike C-ECHO, it needs no certificate or allowed caller, and it also covers the workers and the disk.
"""

import time
from pathlib import Path

HEARTBEAT_TIMEOUT_SECONDS = 10
_FILE_NAME = "heartbeat"


def write_heartbeat(spool_directory: Path, health_error: str) -> None:
    """Atomically replace the heartbeat file with `health_error`, which is empty if the service is healthy."""
    temporary_path = spool_directory / f".{_FILE_NAME}.partial"
    temporary_path.write_text(health_error)
    temporary_path.replace(spool_directory / _FILE_NAME)


def remove_heartbeat(spool_directory: Path) -> None:
    """Delete the heartbeat file, which marks the service as not running."""
    (spool_directory / _FILE_NAME).unlink(missing_ok=True)


def read_health_error(spool_directory: Path) -> str:
    """Return why the spool's service is unhealthy, or an empty string if it is healthy."""
    path = spool_directory / _FILE_NAME
    try:
        age_seconds = time.time() - path.stat().st_mtime
        health_error = path.read_text()
    except FileNotFoundError:
        return f"no service is running on {spool_directory}"
    except OSError as error:
        return f"cannot read {spool_directory}: {error.strerror}"
    if age_seconds > HEARTBEAT_TIMEOUT_SECONDS:
        return f"the last heartbeat is {age_seconds:.0f} s old (limit: {HEARTBEAT_TIMEOUT_SECONDS} s)"
    return health_error
