"""Content digests of input files, and the cache key that ties a stored result to them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from reliomics.cohort.manifest import CohortCase
from reliomics.core.errors import InputError
from reliomics.core.output import compute_file_digest
from reliomics.core.progress import ProgressCallback
from reliomics.core.workers import TaskFailure

KEY_DIGEST_LENGTH = 20
"""The number of hexadecimal digits after the lesion ID in a result key."""

_HASHING_THREAD_COUNT = 4
_DETACHED_HEADER_SUFFIXES = {".nhdr", ".mhd", ".hdr"}
_DATA_FILE_FIELD = re.compile(r"(?im)^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$")


@dataclass(frozen=True)
class FileFingerprint:
    """The content of a file, or of all files under a directory, at the time it was read."""

    path: Path
    sha256: str
    """A digest of the bytes only, so a cohort that is moved or copied keeps its results."""
    stat_digest: str
    """A digest of sizes and timestamps, which shows without reading that the files are unmodified."""

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Hash every byte under `path`, including the data file of a detached header.

        Raises:
            InputError: A file is missing or unreadable.
        """
        try:
            files = list(_iter_input_files(path))
            stat_digest = _compute_stat_digest(files)  # first, so that a write during hashing is detected later
            return cls(path, compute_json_digest(sorted(map(compute_file_digest, files))), stat_digest)
        except OSError as error:
            raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None

    def verify_unchanged(self) -> None:
        """Raise `InputError` if the content at `path`, as this machine sees it, differs from the fingerprint."""
        try:
            is_unmodified = _compute_stat_digest(_iter_input_files(self.path)) == self.stat_digest
        except OSError:
            is_unmodified = False
        if not is_unmodified and self.from_path(self.path).sha256 != self.sha256:
            raise InputError(f"{self.path} changed during the run, or differs on the worker's machine; run again")


@dataclass(frozen=True)
class MethodFingerprint:
    """Everything that a result depends on, other than the case."""

    digest: str
    """A digest of the settings, the code and the content of `files`."""
    files: tuple[FileFingerprint, ...]
    """The files that are read for every case, such as sampler weights or an atlas."""


def compute_json_digest(values: Any) -> str:
    """Return the hexadecimal SHA-256 of `values` serialised as JSON."""
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()


def fingerprint_inputs(
    cases: Sequence[CohortCase], progress: ProgressCallback
) -> Iterator[tuple[CohortCase, tuple[FileFingerprint, ...] | TaskFailure]]:
    """Hash the input files of `cases` in background threads. A file that several cases share is read once.

    Yields:
        Each case, in order, with a fingerprint per input path, or a failure if it is invalid or a file is unreadable.
    """
    paths = dict.fromkeys(path for case in cases if not case.error_message for path in case.input_paths)
    pool = ThreadPoolExecutor(_HASHING_THREAD_COUNT)
    try:
        futures = {path: pool.submit(FileFingerprint.from_path, path) for path in paths}
        for done_count, case in enumerate(cases, 1):
            inputs: tuple[FileFingerprint, ...] | TaskFailure = TaskFailure(case.error_message)
            if not case.error_message:
                try:
                    inputs = tuple(futures[path].result() for path in case.input_paths)
                except InputError as error:
                    inputs = TaskFailure.from_exception(error)
            yield case, inputs
            progress("Checking inputs", done_count, len(cases))
    finally:
        pool.shutdown(cancel_futures=True)


def compute_result_key(case: CohortCase, inputs: Sequence[FileFingerprint], method_digest: str) -> str:
    """Return the cache key of a result, as "<lesion_id>.<digest>".

    Outcomes and the table's other columns are not part of the key, so editing them invalidates no result.
    """
    digest = compute_json_digest([method_digest, case.cache_key_fields, [file.sha256 for file in inputs]])
    return format_result_key(case.lesion_id, digest)


def format_result_key(name: str, digest: str) -> str:
    """Return the stem of a result's file, from the name of its lesion and a hexadecimal digest."""
    return f"{name}.{digest[:KEY_DIGEST_LENGTH]}"


def _iter_input_files(path: Path) -> Iterator[Path]:
    """Yield the files that make up `path`. A symbolic link to an ancestor directory is not followed."""
    if path.is_dir():
        for entry in sorted(path.iterdir()):
            if entry.is_file() or (entry.is_dir() and not path.resolve().is_relative_to(entry.resolve())):
                yield from _iter_input_files(entry)
        return
    yield path
    if path.suffix.lower() in _DETACHED_HEADER_SUFFIXES:
        data_files = [path.parent / name for name in _DATA_FILE_FIELD.findall(path.read_text("latin-1"))]
        yield from filter(Path.is_file, (*data_files, path.with_suffix(".img"), path.with_suffix(".img.gz")))


def _compute_stat_digest(files: Iterable[Path]) -> str:
    return compute_json_digest([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)])
