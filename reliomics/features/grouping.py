"""Partitioning of masks and tasks into groups that can share work."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from reliomics.features.kernels import LANE_COUNT

T = TypeVar("T")


def group_by_key(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Partition items into lists with equal keys, in order of first occurrence."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def split_into_batches(items: list[T]) -> list[list[T]]:
    """Split a non-empty list into the fewest batches of at most `LANE_COUNT` items, of nearly equal size."""
    batch_count = -(-len(items) // LANE_COUNT)
    batch_size = -(-len(items) // batch_count)
    return [items[start : start + batch_size] for start in range(0, len(items), batch_size)]


def split_by_load(items: Iterable[T], get_load: Callable[[T], float]) -> Iterator[list[T]]:
    """Lazily split items into consecutive lists whose loads sum to at most 1. A larger item forms its own list."""
    chunk: list[T] = []
    total_load = 0.0
    for item in items:
        load = get_load(item)
        if chunk and total_load + load > 1:
            yield chunk
            chunk, total_load = [], 0.0
        chunk.append(item)
        total_load += load
    if chunk:
        yield chunk
