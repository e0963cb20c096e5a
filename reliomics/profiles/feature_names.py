"""The names of features from several images of a lesion: [delta-TIMEPOINT.][SEQUENCE.]FEATURE."""

import re
import unicodedata

_DELTA_PREFIX = "delta-"


def normalise_image_label(label: str) -> str:
    """Make a sequence or time point safe in a feature's and a directory's name, as in "T1 +C" to "T1-+C"."""
    return re.sub(r"(?:[^\w+]|_)+", "-", unicodedata.normalize("NFKC", label)).strip("-")


def format_sequence_feature(sequence: str, feature: str) -> str:
    """Return the name of `feature` as measured on `sequence`. An empty `sequence` adds no prefix."""
    return f"{sequence}.{feature}" if sequence else feature


def format_delta_feature(timepoint: str, feature: str) -> str:
    """Return the name of the change in `feature` from the baseline to `timepoint`."""
    return f"{_DELTA_PREFIX}{timepoint}.{feature}"


def is_delta_feature(name: str) -> bool:
    """Return whether `name` is a result of `format_delta_feature`."""
    return name.startswith(_DELTA_PREFIX)


def get_sequence_name(name: str) -> str:
    """Return the sequence of a feature, delta or not, from settings that have sequences."""
    parts = name.split(".")
    return parts[1 if is_delta_feature(name) and len(parts) > 1 else 0]
