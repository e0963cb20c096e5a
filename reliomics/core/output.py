"""Atomic output: a file, or a directory's set of files, is published completely or not at all."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from reliomics.core.errors import InputError

MANIFEST_FILE = ".reliomics-files.json"
"""Maps each file of a directory's current output to its SHA-256, so that the next output replaces only those."""
KIND_FILE = ".reliomics-kind"
"""Holds the kind of that output, so that a report never replaces a profile or another command's report."""


def write_atomic(path: Path, data: bytes | str) -> None:
    """Write a file so that a reader, even after a crash, finds either the old content or all of `data`."""
    temporary_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_output_kind(directory: Path) -> str | None:
    """Return the kind of output that Reliomics wrote to `directory`, or None."""
    return (directory / KIND_FILE).read_text(encoding="utf-8") if (directory / KIND_FILE).is_file() else None


def compute_file_digest(path: Path) -> str:
    """Return the hexadecimal SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_output_files(directory: Path) -> list[Path]:
    """Return the files that Reliomics last published in `directory`, and that still exist."""
    return [directory / name for name in _read_manifest(directory) if (directory / name).is_file()]


def list_modified_files(directory: Path) -> list[Path]:
    """Return those of `list_output_files` that have changed since they were published."""

    def is_modified(path: Path) -> bool:
        if digest := digests[path.relative_to(directory)]:
            return compute_file_digest(path) != digest
        return path.stat().st_mtime_ns > (directory / MANIFEST_FILE).stat().st_mtime_ns

    digests = _read_manifest(directory)
    return list(filter(is_modified, list_output_files(directory)))


def check_output_directory(directory: Path, kind: str) -> None:
    """Check, before a long job, that output of `kind` can be published in `directory`.

    Raises:
        InputError: If `directory` is not writable, or holds output of another kind.
    """
    if (existing_kind := read_output_kind(directory)) not in (None, kind) and any(
        (directory / name).exists() for name in _read_manifest(directory)
    ):
        raise InputError(f"{directory} holds {existing_kind}, which would be lost: choose another directory")
    existing_path = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing_path.is_dir() or not os.access(existing_path, os.W_OK):
        raise InputError(
            f"cannot write to {directory}: {existing_path} is {'read-only' if existing_path.is_dir() else 'a file'}"
        )


@contextmanager
def stage_output_directory(directory: Path, kind: str = "the results of `reliomics run`") -> Iterator[Path]:
    """Yield an empty staging directory, whose files replace the earlier output in `directory` if the block succeeds.

    Files that Reliomics did not write are never changed. The staging directory is inside `directory`, which may be a
    mount point.

    Args:
        directory: The output directory. It is created if necessary.
        kind: A description of the output. It is stored and compared, so a released value must not change.

    Raises:
        InputError: If `directory` is not writable, is locked by another run, holds output of another kind, or holds a
            file that would be overwritten.
    """
    check_output_directory(directory, kind)
    created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    staging_directory, lock_path = directory / ".reliomics.partial", directory / ".reliomics.lock"
    with ExitStack() as cleanup:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            cleanup.callback(_remove_if_empty, created_directories)
            cleanup.enter_context(FileLock(lock_path, blocking=False))
            cleanup.callback(_remove_lock_file, lock_path)
            shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed run
            staging_directory.mkdir()
            cleanup.callback(shutil.rmtree, staging_directory, ignore_errors=True)
        except Timeout:
            raise InputError(
                f"another run is writing to {directory}: wait for it, or choose another directory"
            ) from None
        except OSError as error:
            raise InputError(f"cannot write to {directory}: {error.strerror}") from None
        yield staging_directory
        _publish(staging_directory, directory, kind)


def _publish(staging_directory: Path, directory: Path, kind: str) -> None:
    # Deepest first: the top-level tables mark a run as complete, so they are published last and removed first.
    new_files = sorted(
        (path.relative_to(staging_directory) for path in staging_directory.rglob("*") if path.is_file()),
        key=lambda path: -len(path.parts),
    )
    old_files = _read_manifest(directory)
    for name in sorted(set(new_files) - set(old_files)):
        if (directory / name).exists():
            raise InputError(
                f"{directory / name} exists and is not an earlier output: move it, or choose another directory"
            )
    digests = {name.as_posix(): compute_file_digest(staging_directory / name) for name in new_files}
    for name in reversed(old_files):
        (directory / name).unlink(missing_ok=True)
        _remove_if_empty([directory / parent for parent in name.parents[:-1]])
    write_atomic(directory / KIND_FILE, kind)
    write_atomic(directory / MANIFEST_FILE, json.dumps(digests))
    for name in new_files:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staging_directory / name).replace(directory / name)


def _read_manifest(directory: Path) -> dict[Path, str | None]:
    """Return the digest of each file by its relative path. Version 0.1.0 stored a list of paths, without digests."""
    if not (directory / MANIFEST_FILE).exists():
        return {}
    entries = json.loads((directory / MANIFEST_FILE).read_bytes())
    return {
        Path(name): digest
        for name, digest in (entries if isinstance(entries, dict) else dict.fromkeys(entries)).items()
        if (directory / name).resolve().is_relative_to(directory.resolve())
    }


def _remove_lock_file(lock_path: Path) -> None:
    with suppress(OSError):  # Windows cannot remove a held lock file, and removes it on release
        lock_path.unlink()


def _remove_if_empty(directories: list[Path]) -> None:
    for directory in directories:
        with suppress(OSError):
            directory.rmdir()
