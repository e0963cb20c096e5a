"""Formatting that the messages of several packages share."""

from collections.abc import Iterable


def format_truncated_list(names: Iterable[object], limit: int = 6) -> str:
    """Join the first `limit` of `names` with commas, and state how many more there are."""
    items = [str(name) for name in names]
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")
