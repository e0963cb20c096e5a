"""Removes a patient's name from free text, such as an ROI's name or an error message that quotes one."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from reliomics.imaging.parse_errors import suppress_pydicom_output

if TYPE_CHECKING:
    from pydicom import Dataset

REDACTION_MARK = "***"
NAME_KEYWORDS = ("PatientName", "OtherPatientNames", "PatientBirthName")

_LETTER = r"[^\W\d_]"
_MIN_SUBSTRING_LENGTH = 4
"""Shorter ASCII name parts are redacted only as whole words: "GTVSmith" contains a name, but "slice" is not "Li"."""
_TRANSLITERATIONS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa", "æ": "ae"})
_UNDECOMPOSABLE_LETTERS = str.maketrans("øłđı", "oldi")


def remove_accents(text: str) -> str:
    """Return `text` without diacritics."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return unicodedata.normalize("NFC", "".join(letters)).translate(_UNDECOMPOSABLE_LETTERS)


def list_name_parts(header: "Dataset") -> set[str]:
    """Return the words of the patient's names in `header`, in each spelling that an ROI's name may use.

    Words of the PatientID are left out. It is reported anyway, and de-identified data repeat it as the name.
    """
    parts: set[str] = set()
    for keyword in NAME_KEYWORDS:
        # A name that cannot be decoded cannot be recognised in another text.
        with suppress(Exception), suppress_pydicom_output():
            parts |= _split_name(str(header.get(keyword) or ""))
    with suppress(Exception), suppress_pydicom_output():
        parts -= _split_name(str(header.get("PatientID") or ""))
    return {spelling for part in parts for spelling in (part, remove_accents(part), part.translate(_TRANSLITERATIONS))}


def redact_name_parts(text: str, name_parts: Iterable[str]) -> str:
    """Replace each of `name_parts` in `text` with `REDACTION_MARK`, ignoring case."""
    redacted = composed = unicodedata.normalize("NFC", text)
    for part in sorted(name_parts, key=lambda part: (-len(part), part)):
        # Non-ASCII parts always match as substrings, because Chinese and Japanese have no word separators.
        pattern = re.escape(part)
        if len(part) < _MIN_SUBSTRING_LENGTH and part.isascii():
            pattern = rf"(?<!{_LETTER}){pattern}(?!{_LETTER})|(?-i:{part.title()}(?![a-z]))"
        redacted = re.sub(pattern, REDACTION_MARK, redacted, flags=re.IGNORECASE)
    return text if redacted == composed else redacted


def _split_name(name: str) -> set[str]:
    return set(re.findall(rf"{_LETTER}{{2,}}|[^\W\x00-\x7f]", unicodedata.normalize("NFC", name).lower()))
