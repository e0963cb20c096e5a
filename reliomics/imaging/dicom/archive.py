"""Recursive listing of input files, with extraction of zip archives."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.parse_errors import redact_file_name, sanitise_text, translate_parse_errors

_ZIP_ENCRYPTED_FLAG = 0x1


def make_temporary_directory_factory(cleanup: ExitStack) -> Callable[[], Path]:
    """Return a getter for a private temporary directory, which is created on first use and deleted by `cleanup`."""
    return cache(lambda: Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="reliomics-"))))


def list_files(path: Path, get_temporary_directory: Callable[[], Path], file_errors: list[str]) -> list[Path]:
    """List the regular files at or under `path`, replacing each zip with its extracted members.

    Args:
        path: A directory or a file.
        get_temporary_directory: Returns the directory to extract into.
        file_errors: Receives a message for each unreadable directory, archive or member.

    Raises:
        InputError: If there are too many files, or `path` itself is a zip that cannot be extracted.
    """
    paths = []
    for file in _walk_directory(path, file_errors) if path.is_dir() else filter(Path.is_file, [path]):
        paths.append(file)
        limits.require_at_most(limits.MAX_FILES, len(paths), "files in one input")
    files, extracted_bytes = [], 0
    for file in paths:
        if not (file.suffix.lower() == ".zip" or (file == path and _has_zip_signature(file))):
            files.append(file)
            continue
        try:
            with translate_parse_errors(file, "is not a readable zip archive"), zipfile.ZipFile(file) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
                size = sum(member.file_size for member in members)
                limits.require_at_most(limits.MAX_FILES, len(files) + len(members), "files in one input")
                limits.require_at_most(limits.MAX_ARCHIVE_BYTES, extracted_bytes + size, "bytes extracted from zips")
                if size > shutil.disk_usage(get_temporary_directory()).free:
                    raise InputError(f"not enough disk space to extract {size:,} bytes: set TMPDIR to a larger disk")
                if any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members):
                    raise InputError(f"{redact_file_name(file)} is password-protected: extract it first")
                extracted_bytes += size
                output_directory = Path(tempfile.mkdtemp(dir=get_temporary_directory()))
                files += _extract_members(archive, members, output_directory, file_errors)
        except InputError as error:
            if file == path:
                raise
            file_errors.append(str(error))
    return files


def _has_zip_signature(file: Path) -> bool:
    with translate_parse_errors(file), file.open("rb") as stream:
        return stream.read(4) == b"PK\x03\x04"


def _walk_directory(root: Path, file_errors: list[str]) -> Iterator[Path]:
    """Yield regular files in sorted order, following symbolic links and visiting each directory once."""
    visited = set()

    def record_error(error: OSError) -> None:
        file_errors.append(f"a directory cannot be read: {error.strerror}")

    for parent, subdirectories, file_names in os.walk(root, onerror=record_error, followlinks=True):
        directory = Path(parent)
        if (resolved := directory.resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories.sort()
        yield from filter(os.path.isfile, (directory / name for name in sorted(file_names)))


def _extract_members(
    archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], output_directory: Path, file_errors: list[str]
) -> list[Path]:
    """Extract each member under its base name into a numbered subdirectory, which prevents path traversal."""
    files = []
    for index, member in enumerate(members):
        name = sanitise_text(member.filename.replace("\\", "/").rpartition("/")[2])[-60:]
        file = output_directory / str(index) / (name if name.strip(".") else "unnamed")
        if file.suffix.lower() == ".zip":
            file_errors.append(f"{redact_file_name(file)} is a zip inside a zip: extract it first")
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with (
                translate_parse_errors(file, "is corrupt in the zip"),
                archive.open(member) as source,
                file.open("wb") as target,
            ):
                shutil.copyfileobj(source, target)
        except InputError as error:
            file_errors.append(str(error))
        else:
            files.append(file)
    return files
