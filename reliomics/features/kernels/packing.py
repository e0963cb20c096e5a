"""Conversion of masks to words, and of intensities to gray levels."""

import numpy as np

from reliomics.features.kernels.jit import STACK_TYPES, TABLE_TYPE, inline, kernel
from reliomics.features.kernels.lanes import lowest_bit

_MASK_TYPE = "Array(u1, 3, 'C', readonly=True)"


@kernel(_MASK_TYPE)
def find_bounding_box(mask: np.ndarray) -> tuple[int, int, int, int, int, int]:
    """Return the (z, y, x) start and then stop of a mask's bounding box. All stops are 0 if the mask is empty.

    The NumPy version in `imaging.masks` takes ten times as long on a small mask, which would add 25% to a 2D job.
    """
    depth, height, width = mask.shape
    z0, y0, x0, z1, y1, x1 = depth, height, width, 0, 0, 0
    columns = np.zeros(width, np.uint8)
    for z in range(depth):
        for y in range(height):
            row_is_occupied = np.uint8(0)
            for x in range(width):
                row_is_occupied |= mask[z, y, x]
                columns[x] |= mask[z, y, x]
            if row_is_occupied:
                z0, y0, z1, y1 = min(z0, z), min(y0, y), z + 1, max(y1, y + 1)
    for x in range(width):
        if columns[x]:
            x0, x1 = min(x0, x), x + 1
    return z0, y0, x0, z1, y1, x1


@kernel(f"i8[:, :, ::1], {_MASK_TYPE}, i8, i8, i8, i8")
def pack_mask(words: np.ndarray, mask: np.ndarray, lane: int, z0: int, y0: int, x0: int) -> None:
    """Set bit `lane` of `words` wherever `mask`, with its first voxel at (z0, y0, x0), is set."""
    for z in range(mask.shape[0]):
        for y in range(mask.shape[1]):
            row = words[z0 + z, y0 + y, x0:]
            for x in range(mask.shape[2]):
                row[x] |= np.int64(mask[z, y, x] != 0) << lane


@inline
def _find_bin(value: float, origin: float, width: float, edges: np.ndarray) -> int:
    """Return the 0-based bin of a value. If `edges` is not empty, it decides where each bin starts."""
    position = (value - origin) * (1 / width) if edges.size else (value - origin) / width
    index = int(min(position, 2.0**53)) if position > 0 else 0
    if edges.size:
        index = min(index, edges.size - 1)
        while index > 0 and value < edges[np.uint64(index)]:
            index -= 1
        while index < edges.size - 1 and value >= edges[np.uint64(index + 1)]:
            index += 1
    return index


@kernel(f"{STACK_TYPES}, {TABLE_TYPE}, i8, u4[::1], i8[::1], f8[::1], f8[:, ::1], i8, u8, f8, f8, f8[::1]")
def append_tile(
    words: np.ndarray,
    voxels: np.ndarray,
    levels: np.ndarray,
    level_bounds: np.ndarray,
    offset: int,
    batch_voxels: np.ndarray,
    batch_words: np.ndarray,
    values: np.ndarray,
    ranges: np.ndarray,
    first_lane: int,
    tile_word: int,
    origin: float,
    width: float,
    edges: np.ndarray,
) -> tuple[int, int, int]:
    """Discretise some lanes of a batch, and write them into a stack.

    Args:
        words: The stack's words, which are updated.
        voxels: Receives the indices of the tile's voxels in the stack.
        levels: The stack's levels, which are updated.
        level_bounds: Receives each lane's lowest level, its highest, and the level of its first bin.
        offset: The index in the stack of the batch's flat index 0.
        batch_voxels: The flat indices of the batch's voxels.
        batch_words: Their words.
        values: Their intensities.
        ranges: The minimum and the maximum of each lane of the batch.
        first_lane: The lane of the stack that corresponds to lane 0 of the batch.
        tile_word: The lanes of the batch that form the tile.
        origin: The lower edge of the first bin.
        width: The bin width.
        edges: The lower edge of each bin, or an empty array.

    Returns:
        The tile's word in the stack, its voxel count and its level count.
    """
    lanes, lowest, highest, voxel_count = np.int64(tile_word), 2**62, 0, 0
    for lane in range(ranges.shape[1]):
        if lanes >> lane & 1:
            lowest = min(lowest, _find_bin(ranges[0, lane], origin, width, edges))
            highest = max(highest, _find_bin(ranges[1, lane], origin, width, edges))
    for lane in range(ranges.shape[1]):
        if lanes >> lane & 1:
            for end in range(2):
                level_bounds[end, first_lane + lane] = _find_bin(ranges[end, lane], origin, width, edges) - lowest
            level_bounds[2, first_lane + lane] = -lowest
    for k in range(batch_voxels.size):
        word, voxel = batch_words[k] & lanes, np.uint64(batch_voxels[k] + offset)
        if word:
            words[voxel], levels[voxel] = word << first_lane, _find_bin(values[k], origin, width, edges) - lowest
            voxels[np.uint64(voxel_count)] = voxel
            voxel_count += 1
    return int(lanes << first_lane), voxel_count, highest - lowest + 1


@kernel("f8[::1], i8[::1], i8")
def find_value_ranges(values: np.ndarray, words: np.ndarray, mask_count: int) -> np.ndarray:
    """Return each mask's minimum and maximum as (2, mask_count), from ascending `values` and their `words`."""
    ranges = np.empty((2, mask_count))
    for end in range(2):
        pending = ~(-2 << mask_count - 1)
        for k in range(values.size):
            index = values.size - 1 - k if end else k
            new_lanes = words[index] & pending
            pending ^= new_lanes
            while new_lanes:
                ranges[end, lowest_bit(new_lanes)] = values[index]
                new_lanes &= new_lanes - 1
            if not pending:
                break
    return ranges
