"""The neighbour summary of each voxel, computed for a strip of voxels at once, and the partition that it gives."""

import numpy as np

from reliomics.features.kernels import STRIP_LENGTH
from reliomics.features.kernels.jit import STACK_TYPES, inline, kernel
from reliomics.features.kernels.lanes import Lanes, bit_count, load_strip, lowest_bit, store_strip, where

IS_PARTIAL, COVERING_BITS, SAME_LEVEL_BITS, NEIGHBOUR_COUNT, LEVEL_SUM, DEPENDENT_COUNT = range(6)
"""The rows of a summary, which has a column for each of `voxels`, and one strip of padding.

    IS_PARTIAL       non-zero if a neighbour is in some mask, but not in all of the voxel's. The last three rows are
                     then not valid for every mask, and the neighbours must be visited for each mask.
    COVERING_BITS    bit k: neighbour k is in all of the voxel's masks
    SAME_LEVEL_BITS  bit k: neighbour k has the voxel's level
    NEIGHBOUR_COUNT  the number of neighbours that are in some mask
    LEVEL_SUM        the sum of their levels
    DEPENDENT_COUNT  the number of them that are within `tolerance` of the voxel's level

Neighbour 2 k is at steps[k], and neighbour 2 k + 1 at its opposite. The bits are invalid with more than 16 steps.
"""

Partition = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The voxels of a stack, split into interior and boundary. An interior voxel is in every mask of its tile, and is not
partial. The elements are:

    interiors  each tile's word, the start and the stop of its rows of `strips`, and those of its columns of a summary
    strips     the first column, the first voxel and the number of up to `STRIP_LENGTH` consecutive interior voxels
    boundary   the columns of the other voxels
"""


@inline
def _summarise_strip(
    words: np.ndarray, levels: np.ndarray, start: int, steps: np.ndarray, tolerance: int, has_one_lane: bool
) -> tuple[Lanes, ...]:
    word, level = load_strip(words, start), load_strip(levels, start)
    low, high, partial = level - tolerance - 1, level + tolerance + 1, 0
    covering = same_level = neighbour_count = level_sum = dependent_count = zero = level * 0
    bit = zero + 1
    for step in steps:
        for neighbour in (start + step, start - step):
            neighbour_level = load_strip(levels, neighbour)
            in_any_mask, has_same_level = neighbour_level > -1, neighbour_level == level
            covers = in_any_mask if has_one_lane else word & load_strip(words, neighbour) == word
            is_dependent = (
                in_any_mask & (neighbour_level > low) & (neighbour_level < high) if tolerance else has_same_level
            )
            partial |= in_any_mask & ~covers
            covering = where(covers, covering + bit, covering)
            same_level = where(has_same_level, same_level + bit, same_level)
            neighbour_count = where(in_any_mask, neighbour_count + 1, neighbour_count)
            level_sum = where(in_any_mask, level_sum + neighbour_level, level_sum)
            dependent_count = where(is_dependent, dependent_count + 1, dependent_count)
            bit += bit
    return where(partial, 1, zero), covering, same_level, neighbour_count, level_sum, dependent_count


@kernel(f"{STACK_TYPES}, i8[:, ::1], i8[::1], i8")
def summarise_neighbours(
    words: np.ndarray, voxels: np.ndarray, levels: np.ndarray, tiles: np.ndarray, steps: np.ndarray, tolerance: int
) -> tuple[np.ndarray, Partition]:
    """Return the summary of the neighbours at `steps` and their opposites, and the partition by it.

    `tiles` has each tile's word, the end of its part of `voxels`, and its level count.
    """
    width, boundary = voxels.size + STRIP_LENGTH, np.empty(voxels.size, np.uint32)
    interiors, strips = np.empty((len(tiles), 5), np.int64), np.empty((voxels.size, 3), np.uint32)
    out, column, strip_count, boundary_count = np.empty(6 * width, np.int32), 0, 0, 0
    for tile, (tile_word, stop, _) in enumerate(tiles):
        interiors[tile, 0], interiors[tile, 1], interiors[tile, 3] = tile_word, strip_count, column
        has_one_lane = bit_count(tile_word) == 1
        while column < stop:
            start = np.int64(voxels[column])
            if tolerance:  # the constant arguments specialise the inlined loop
                rows = _summarise_strip(words, levels, start, steps, tolerance, False)
            elif has_one_lane:
                rows = _summarise_strip(words, levels, start, steps, 0, True)
            else:
                rows = _summarise_strip(words, levels, start, steps, 0, False)
            for row, values in enumerate(rows):
                store_strip(out, row * width + column, values)
            size = np.int64(lowest_bit(~(load_strip(levels, start) > -1)))  # up to the first voxel outside all masks
            interior = in_strip = ~(-1 << size)
            if not has_one_lane:
                interior &= (load_strip(words, start) == tile_word) & (rows[IS_PARTIAL] == 0)
            remaining = in_strip & ~interior
            while remaining:
                boundary[np.uint64(boundary_count)] = column + np.int64(lowest_bit(remaining))
                boundary_count, remaining = boundary_count + 1, remaining & (remaining - 1)
            while interior:
                first = np.int64(lowest_bit(interior))
                strips[strip_count, 0], strips[strip_count, 1] = column + first, start + first
                strips[strip_count, 2] = lowest_bit(~(interior >> first))
                strip_count, interior = strip_count + 1, interior & (interior + (1 << first))
            column += size  # type: ignore[assignment]
        interiors[tile, 2], interiors[tile, 4] = strip_count, column
    return out.reshape(6, width), (interiors, strips[:strip_count], boundary[:boundary_count])
