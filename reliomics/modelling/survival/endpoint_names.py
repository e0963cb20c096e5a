"""The name of an endpoint, inferred from the outcome columns."""

import re
from collections.abc import Collection

from reliomics.modelling.columns import BOOLEAN_LABELS
from reliomics.predictors.endpoint import OVERALL_SURVIVAL

_ABBREVIATIONS = {
    "os": OVERALL_SURVIVAL,
    "pfs": "progression-free survival",
    "dfs": "disease-free survival",
    "rfs": "recurrence-free survival",
    "efs": "event-free survival",
    "dss": "disease-specific survival",
    "css": "cancer-specific survival",
    "dmfs": "distant metastasis-free survival",
}
_DEATH_WORDS = {
    *("dead", "death", "died", "deceased", "deadstatus", "mortality"),
    *("vital", "alive", "living", "overall", "survival"),
}
_GENERIC_WORDS = {
    *("event", "events", "status", "outcome", "indicator", "flag", "observed", "censor", "censored", "censoring"),
    *("time", "follow", "up", "followup", "fu", "last", "days", "weeks", "months", "years"),
    *("to", "of", "is", "has", "had"),
}


def infer_endpoint_name(
    time_column: str, event_column: str, event_labels: Collection[str], *, has_competing_events: bool = False
) -> str | None:
    """Name the endpoint, or return None if neither the columns' names nor the event's labels identify it.

    Args:
        time_column: The name of the time column. It is used only if the event column is uninformative.
        event_column: The name of the event column.
        event_labels: The values of `event_column` that mean an event.
        has_competing_events: If so, an endpoint of death is not overall survival.
    """
    label_words = [_extract_words(label) for label in sorted(event_labels) if label not in BOOLEAN_LABELS]
    specific_labels = [" ".join(words) for words in label_words if set(words) - _DEATH_WORDS]
    words = _extract_words(event_column)
    if not set(words) - _DEATH_WORDS and specific_labels:
        events = " or ".join(" ".join(words) for words in label_words)
        return "freedom from " + re.sub(r"\b(died|dead) (of|from)\b", "death from", events)
    words = words or [word for words in label_words for word in words] or _extract_words(time_column)
    if not words or (has_competing_events and set(words) <= {*_DEATH_WORDS, "os"}):
        return None
    if abbreviation := next((word for word in words if word in _ABBREVIATIONS), None):
        return _ABBREVIATIONS[abbreviation]
    if set(words) <= _DEATH_WORDS:
        # A generic event column may be paired with a time column called "survival" for any endpoint.
        return None if set(words) == {"survival"} and not _extract_words(event_column) else OVERALL_SURVIVAL
    description = " ".join(words)
    return description if {"free", "survival", "control"} & set(words) else f"freedom from {description}"


def _extract_words(text: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    while words and words[0] in _GENERIC_WORDS:
        words.pop(0)
    while words and words[-1] in _GENERIC_WORDS:
        words.pop()
    return words
