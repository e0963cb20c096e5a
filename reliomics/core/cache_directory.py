"""A cache directory for an account that can write neither to the installation nor to its home directory."""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def ensure_writable_cache() -> None:
    """Redirect the user's cache to a private temporary directory, if the usual one is not writable.

    numba refuses to define a cached function unless it finds a writable directory, and matplotlib prints a warning.
    Call this before importing either.
    """
    if sys.platform != "linux" or _is_writable(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")):
        return
    directory = _create_private_directory()
    os.environ["XDG_CACHE_HOME"] = str(directory)
    os.environ.setdefault("MPLCONFIGDIR", str(directory / "matplotlib"))


def _is_writable(directory: Path) -> bool:
    with suppress(OSError, RuntimeError):  # RuntimeError: the account has no home directory
        directory = directory.expanduser().absolute()
        existing_path = next(path for path in (directory, *directory.parents) if path.exists())
        return existing_path.is_dir() and os.access(existing_path, os.W_OK)
    return False


def _create_private_directory() -> Path:
    """Return a directory that later runs reuse, or a new one if another account could have written to that.

    numba's cache holds executable code.
    """
    directory = Path(tempfile.gettempdir()) / f"reliomics-cache-{os.getuid()}"
    with suppress(FileExistsError):
        directory.mkdir(mode=0o700)
    status = directory.lstat()
    if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
        return directory
    directory = Path(tempfile.mkdtemp(prefix="reliomics-cache-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory
