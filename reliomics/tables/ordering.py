"""The order and the spelling in which a report lists categories."""

import re
from collections.abc import Iterable

_ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
_ORDINAL_SCALES = (
    ("none", "low", "mild", "intermediate", "medium", "moderate", "high", "severe"),
    ("never", "former", "current"),
)
_WORD_RANKS = {word: rank for scale in _ORDINAL_SCALES for rank, word in enumerate(scale)}
_ROMAN_PATTERN = re.compile(r"\b(x|ix|iv|vi{0,3}|i{1,3})(?=[abc]?\d?\b)")


def sort_categories(labels: Iterable[str]) -> list[str]:
    """Sort labels so that numbers, Roman numerals and grades ascend: "2" before "10", "IV" before "IX", "low" first."""
    return sorted(labels, key=_compute_sort_key)


def format_category(label: str) -> str:
    """Restore the upper case of a normalised label that is a code, such as "f", "t2a" or the stage "iiia"."""
    if re.fullmatch(r"[a-z](\d[a-d]?)?", label):
        return label.capitalize()
    return label.upper() if _ROMAN_PATTERN.match(label) and re.fullmatch(r"[ivx]+[abc]?\d?", label) else label


def _compute_sort_key(label: str) -> list[tuple[float, str]]:
    text = _ROMAN_PATTERN.sub(lambda match: str(_ROMAN_NUMERALS.index(match[0]) + 1), label.casefold())
    return [
        (float(number) if number else _WORD_RANKS.get(word, float("inf")), word)
        for number, word in re.findall(r"(\d+(?:\.\d+)?)|([^\d\s]+)", text)
    ]
