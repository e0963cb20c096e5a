"""The gray level size zone matrix.

With one mask, the zones are its `components`. With several, a flood fill crosses the components of one level, for all
masks that contain the seed at once: each component propagates the word of the masks that have reached it.
"""

import numpy as np

from reliomics.features.kernels import LANE_COUNT
from reliomics.features.kernels.components import ComponentGraph, find_components
from reliomics.features.kernels.jit import STACK_TYPES, SUMMARY_TYPE, helper, inline, kernel, leaf
from reliomics.features.kernels.lanes import Lanes, bit_count, broadcast, lowest_bit, store, where
from reliomics.features.kernels.size_matrix import (
    FEATURE_COUNT,
    add_cell,
    add_cells,
    add_features,
    allocate_sums,
    finish_size,
)
from reliomics.features.kernels.tables import (
    SparseMatrix,
    allocate_matrix,
    allocate_table,
    allocate_zero_table,
    count_cell,
    flush_counters,
)

_MIN_LARGE_ZONE_SIZE = 64
"""Smaller zones are counted in the sparse matrix. Larger ones are rare, and are kept in a list."""


@helper
def _sort_by_mask_count(words: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Sort seeds by descending mask count, so that each flood fill serves as many masks as possible."""
    offsets, seeds = np.zeros(LANE_COUNT + 1, np.int64), np.empty(components.size, np.uint32)
    for component in components:
        offsets[LANE_COUNT + 1 - bit_count(words[component])] += 1
    for k in range(LANE_COUNT):
        offsets[k + 1] += offsets[k]
    for component in components:
        k = LANE_COUNT - bit_count(words[component])
        seeds[offsets[k]] = component
        offsets[k] += 1
    return seeds


@inline
def _record_zone(
    matrix: SparseMatrix, large_zones: np.ndarray, large_count: int, size: int, level: int, level_count: int, word: int
) -> int:
    """Count a zone in `matrix`, or append it to `large_zones`. Return the new `large_count`."""
    if size < _MIN_LARGE_ZONE_SIZE:
        count_cell(matrix, size * level_count + level, word, 1.0, 1)
        return large_count
    large_zones[large_count, 0], large_zones[large_count, 1] = size * level_count + level, word
    return large_count + 1


@inline
def _flood_fill(
    seed: int,
    graph: ComponentGraph,
    unvisited: np.ndarray,
    pending: np.ndarray,
    ready_stack: np.ndarray,
    waiting_queue: np.ndarray,
) -> Lanes:
    """Return the size of the seed's zone in each mask in which the seed is `unvisited`.

    `pending` has the masks that have reached a component but are not yet propagated. A component that all its masks
    have reached goes on `ready_stack`. Any other stays in the ring buffer `waiting_queue` until that stack is
    empty, so that few components are visited twice.
    """
    _, sizes, starts, adjacency = graph
    seed_word, size, index_mask = unvisited[seed], broadcast(0), waiting_queue.size - 1
    pending[seed], unvisited[seed], ready_stack[0] = seed_word, 0, seed
    top, head, tail = 1, 0, 0
    while top or head < tail:
        if top:
            top -= 1
            component = ready_stack[np.uint64(top)]
        else:
            component = waiting_queue[np.uint64(head & index_mask)]
            head += 1
        arrived, pending[component] = pending[component], 0
        size = where(arrived, size + sizes[component], size)
        for k in range(starts[component], starts[np.uint64(component + 1)] if arrived else np.uint32(0)):
            neighbour = adjacency[np.uint64(k)]
            newly_reached, already_pending = arrived & unvisited[neighbour], pending[neighbour]
            unvisited[neighbour] ^= newly_reached
            pending[neighbour] = already_pending | newly_reached
            is_complete = unvisited[neighbour] & seed_word == 0
            ready_stack[np.uint64(top)] = waiting_queue[np.uint64(tail & index_mask)] = neighbour
            top += (newly_reached != 0) & is_complete
            tail += (newly_reached != 0) & (already_pending == 0) & (not is_complete)
    return size


@leaf
def _sort_zones(zones: np.ndarray) -> None:
    """Shell sort the rows by their first column. NumPy's sort takes seconds to compile."""
    gap = len(zones)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for k in range(gap, len(zones)):
            key, word, index = zones[k, 0], zones[k, 1], k
            while index >= gap and zones[index - gap, 0] > key:
                zones[index, 0], zones[index, 1] = zones[index - gap, 0], zones[index - gap, 1]
                index -= gap
            zones[index, 0], zones[index, 1] = key, word


@kernel(f"{STACK_TYPES}, f8[::1], i8, {SUMMARY_TYPE}, i8[::1], i8[::1]")
def compute_features(
    words: np.ndarray,
    voxels: np.ndarray,
    levels: np.ndarray,
    base_levels: np.ndarray,
    level_count: int,
    summary: np.ndarray,
    signed_steps: np.ndarray,
    redundant_bits: np.ndarray,
) -> np.ndarray:
    """Return a table of the features. `components.find_components` describes `signed_steps` and `redundant_bits`."""
    first_voxels, sizes, starts, _ = graph = find_components(words, voxels, summary, signed_steps, redundant_bits)
    matrix = allocate_matrix(_MIN_LARGE_ZONE_SIZE * level_count, _MIN_LARGE_ZONE_SIZE * level_count)
    large_zones, large_count = np.empty((voxels.size // _MIN_LARGE_ZONE_SIZE * LANE_COUNT + LANE_COUNT, 2), np.int64), 0
    unvisited, seeds, seed_count = np.empty(first_voxels.size, np.int64), np.empty(first_voxels.size, np.uint32), 0
    for component, k in enumerate(first_voxels):
        unvisited[component], seeds[seed_count] = words[voxels[k]], component
        if starts[component] == starts[component + 1]:
            large_count = _record_zone(
                matrix, large_zones, large_count, sizes[component], levels[voxels[k]], level_count, unvisited[component]
            )
        else:
            seed_count += 1
    queue_capacity = 2
    while queue_capacity <= seed_count:
        queue_capacity *= 2
    ready_stack, waiting_queue = np.empty(seed_count + 1, np.uint32), np.empty(queue_capacity, np.uint32)
    pending, lane_sizes = np.zeros(first_voxels.size, np.int64), allocate_table(1)
    for seed in _sort_by_mask_count(unvisited, seeds[:seed_count]):
        remaining = unvisited[seed]
        if remaining:
            level, size = (
                levels[voxels[first_voxels[seed]]],
                _flood_fill(seed, graph, unvisited, pending, ready_stack, waiting_queue),
            )
            store(lane_sizes, 0, size)
            while remaining:  # read one mask's size, and find all masks that have the same
                zone_size = lane_sizes[0, lowest_bit(remaining)]
                large_count = _record_zone(
                    matrix, large_zones, large_count, int(zone_size), level, level_count, size == zone_size
                )
                remaining ^= size == zone_size
    flush_counters(matrix, 1.0)

    sums, out, n = allocate_sums(level_count), allocate_zero_table(FEATURE_COUNT), broadcast(0)
    add_cells(sums, matrix, level_count)
    _sort_zones(large_zones[:large_count])
    for k in range(large_count):
        key, next_key = large_zones[k, 0], large_zones[k + 1, 0] if k + 1 < large_count else -1
        n += where(large_zones[k, 1], 1, 0)
        if next_key != key:
            add_cell(sums, float(key // level_count), key % level_count, n)
            n = broadcast(0)
        if next_key // level_count != key // level_count:
            finish_size(sums, float(key // level_count))
    add_features(sums, base_levels, out)
    return out
