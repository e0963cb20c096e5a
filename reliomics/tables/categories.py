"""Recognise the spellings of one category. All functions take labels from `normalise_label`."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from itertools import permutations

UNKNOWN_PATTERN = r"\[?(?:unknown|unk|missing|not (?:known|available|reported|collected|recorded))\]?"

_VOCABULARIES = (
    {"yes": "yes y true t 1 ja oui si sí", "no": "no n false f 0 nein non nee"},
    {"male": "male m man men männlich homme masculino", "female": "female f woman women w weiblich femme femenino"},
    {"positive": "positive pos + +ve yes 1", "negative": "negative neg - -ve no 0"},
    {"left": "left l lt", "right": "right r rt", "bilateral": "bilateral both"},
)
"""Synonyms by category. A vocabulary applies only to a column that it covers, since "f" is not always "female"."""
_SYNONYMS = [{word: key for key, words in vocabulary.items() for word in words.split()} for vocabulary in _VOCABULARIES]
_ROMAN_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_STAGE_PATTERN = re.compile(r"(?:stage|grade|g)?(i{1,3}|iv|v|\d)([a-d]\d?)?")
_SEPARATOR_PATTERN = re.compile(r"(?<=[^\W\d_])(?! -\d)[\s_.-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d_])|(?<=[^\W\d_])\.$")
"""Separators next to a letter. Those between digits are significant, as in "1-2", and so is the sign in "day -1"."""
_MIN_TYPO_LENGTH = 5


def compute_category_keys(labels: Iterable[str]) -> dict[str, str]:
    """Map the labels of one column to keys that are equal where the labels plainly denote one category.

    Such labels differ in separators ("ex-smoker", "ex smoker"), in the notation of a stage ("iiia", "stage 3a"), or
    are synonyms ("m", "male").
    """
    keys = {label: _SEPARATOR_PATTERN.sub("", label) for label in labels}
    known_keys = {label: key for label, key in keys.items() if label and not re.fullmatch(UNKNOWN_PATTERN, label)}
    synonyms = next((synonyms for synonyms in _SYNONYMS if set(known_keys.values()) <= synonyms.keys()), None)
    for label, key in keys.items():
        if label not in known_keys:
            keys[label] = label and "unknown"
        elif synonyms:
            keys[label] = synonyms[key]
        elif stage := _STAGE_PATTERN.fullmatch(key):
            keys[label] = _ROMAN_NUMERALS.get(stage[1], stage[1]) + (stage[2] or "")
    return keys


def match_category(label: str, categories: Collection[str]) -> str:
    """Return the only one of `categories` that `label` denotes, or else `label`."""
    if label in categories:
        return label
    keys = compute_category_keys([*categories, label])
    matches = [category for category in categories if keys[category] == keys[label]]
    return matches[0] if len(matches) == 1 else label


def find_suspect_spellings(labels: Collection[str]) -> list[tuple[str, ...]]:
    """Return the groups of `labels` that may denote one category, but that `compute_category_keys` cannot merge.

    A group is an abbreviation or a typing error with its counterpart, or all labels if they mix codes with words.
    """
    labels = sorted(label for label in labels if label and not re.fullmatch(UNKNOWN_PATTERN, label))
    if sum(map(str.isdigit, labels)) > 1 and sum(_is_word(label) for label in labels) > 1:
        return [tuple(labels)]
    return [pair for pair in permutations(labels, 2) if _is_abbreviation(*pair) or _is_typing_error(*pair)]


def _is_word(label: str) -> bool:
    return not re.search(r"\d", label) and not _STAGE_PATTERN.fullmatch(label.replace(" ", ""))


def _is_abbreviation(short_label: str, long_label: str) -> bool:
    if short_label.isdigit():
        return re.fullmatch(rf"[^\W\d]+ ?{short_label}", long_label) is not None
    words, short_key = re.findall(r"[^\W\d_]+", long_label), _SEPARATOR_PATTERN.sub("", short_label)
    if not (short_key.isalpha() and _is_word(short_label) and _is_word(long_label) and words):
        return False
    is_acronym = len(words) > 1 and short_key == "".join(word[0] for word in words)
    # One more letter makes another category, as in "type a" and "type ab". A plural does not.
    suffix = "".join(words).removeprefix(short_key)
    is_prefix = len(short_key) != 2 and suffix != "".join(words) and (len(suffix) > 1 or suffix == "s")
    return is_acronym or is_prefix


def _is_typing_error(first: str, second: str) -> bool:
    """Return whether the labels differ in one word, by one letter or by two transposed letters."""
    first_words, second_words = (re.findall(r"\w+", label) for label in (first, second))
    if first > second or len(first_words) != len(second_words):
        return False
    word_pairs = [pair for pair in zip(first_words, second_words, strict=True) if pair[0] != pair[1]]
    if len(word_pairs) != 1 or not all(word.isalpha() and len(word) >= _MIN_TYPO_LENGTH for word in word_pairs[0]):
        return False
    shorter, longer = sorted(word_pairs[0], key=len)
    # The first and the last letter can be a negation or an index: "atypical", "groupb".
    is_affix = shorter[0] != longer[0] or (len(shorter) == len(longer) and shorter[:-1] == longer[:-1])
    match_length = sum(block.size for block in SequenceMatcher(None, shorter, longer).get_matching_blocks())
    return not is_affix and match_length >= len(longer) - 1
