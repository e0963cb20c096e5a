"""Translation of parser exceptions into errors that identify the file without identifying the patient.

pydicom quotes element values, patient names included, in its exceptions, warnings and log records. Its warnings and
log records are therefore dropped while Reliomics parses a file. `warnings.catch_warnings` cannot do that safely: before
Python 3.14 it swaps the filters of the whole process. Instead, two hooks are installed once, on import. They consult a
context variable, so other threads and the caller's own use of pydicom are unaffected.
"""

import errno
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydicom.misc

from reliomics.core.errors import InputError

log = logging.getLogger(__name__)

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")

_WORD_PATTERN = re.compile(r"[^\W\d_]{2,}|[^\x00-\x7f]")
_UNREDACTED_WORDS = {
    *("ct", "mr", "pt", "pet", "rs", "rt", "rtss", "rtstruct", "seg", "mask", "im", "ima", "img", "image", "slice"),
    *("dcm", "dicom", "zip", "study", "series", "copy"),
}
_FILE_SYSTEM_ERRNOS = (errno.EACCES, errno.ENOENT, errno.ENOSPC, errno.EIO)
_PYDICOM_LOGGER_NAMES = ("pydicom", "pydicom.pixels.utils", "pydicom.pixels.decoders.base")
"""Every logger that pydicom uses for reading. A logger's filter does not apply to its children's records."""

_is_suppressed = ContextVar("is_pydicom_output_suppressed", default=False)


class InvalidElementError(ValueError):
    """A DICOM element is missing or malformed. The message omits its value, which may identify the patient."""

    def __init__(self, keyword: str, expected: str) -> None:
        super().__init__(f"has no valid {keyword}: expected {expected}")


@contextmanager
def suppress_pydicom_output() -> Iterator[None]:
    """Drop pydicom's warnings and log records in the current thread or asyncio task only."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


@contextmanager
def translate_parse_errors(path: Path, reason: str = "is truncated or corrupt") -> Iterator[None]:
    """Convert any exception raised while parsing `path` into an `InputError`.

    The parser's message and the parent directories of `path` are omitted, since both may contain the patient's name.

    Args:
        path: The file being parsed.
        reason: The text that follows the redacted file name in the message.

    Raises:
        InputError: If the block raises. An `InputError` from the block propagates unchanged.
    """
    try:
        with suppress_pydicom_output(), np.errstate(all="ignore"):
            yield
    except InputError:
        raise
    except InvalidElementError as error:
        raise InputError(f"{redact_file_name(path)} {error}") from None
    except MemoryError:
        raise InputError(f"{redact_file_name(path)} is corrupt, or too large for the available memory") from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _FILE_SYSTEM_ERRNOS:
            raise InputError(f"{redact_file_name(path)} cannot be read: {error.strerror}") from None
        log.debug("parsing %r raised %s", redact_file_name(path), type(error).__name__)
        raise InputError(f"{redact_file_name(path)} {reason}") from None


def sanitise_text(text: str) -> str:
    """Return `text` as one stripped line, with each control character replaced by a space."""
    return "".join(character if character.isprintable() else " " for character in text).strip()


def redact_file_name(path: Path) -> str:
    """Return the name of `path` for use in messages, with each word outside an allowlist replaced by `*`.

    Scanners name DICOM files after the patient. Volume files are not redacted, because the user typed their names.
    """
    if path.name.lower().endswith(VOLUME_SUFFIXES):
        return sanitise_text(path.name)
    return sanitise_text(
        _WORD_PATTERN.sub(lambda word: word[0] if word[0].lower() in _UNREDACTED_WORDS else "*", path.name)
    )


def _warn_unless_suppressed(message: str, category: type[Warning] | None = None, stacklevel: int = 1) -> None:
    if not _is_suppressed.get():
        warnings.warn(message, category, stacklevel=stacklevel + 1)


def _install_pydicom_hooks() -> None:
    for name in _PYDICOM_LOGGER_NAMES:
        logging.getLogger(name).addFilter(lambda _record: not _is_suppressed.get())
    # All of pydicom's warnings are issued by one call, in `pydicom.misc.warn_and_log`.
    pydicom.misc.warnings = SimpleNamespace(warn=_warn_unless_suppressed)  # type: ignore[assignment]


_install_pydicom_hooks()
