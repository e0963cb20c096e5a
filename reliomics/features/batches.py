"""Masks packed for the kernels, one bit per mask, and stacks of such batches with their gray levels.

Masks that cannot share gray levels can still share the feature formulas: each group of them is a tile, and a stack
concatenates the tiles. `kernels` defines the terms word, lane, tile and stack.
"""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from reliomics.features import kernels
from reliomics.features.discretisation import SharedBins
from reliomics.features.geometry import CroppedMask, MaskRegion, VoxelBox
from reliomics.features.kernels import LANE_COUNT, STRIP_LENGTH
from reliomics.features.neighbourhoods import TextureGrid

MAX_STACK_VOXELS = 100_000
"""Tiles are stacked up to this size. Beyond it, the formulas are a small part of the work."""


def pack_masks(masks: Sequence[CroppedMask], box: VoxelBox) -> np.ndarray:
    """Pack up to `LANE_COUNT` masks into an int64 array that covers `box`, in which bit m is mask m."""
    words = np.zeros(box.shape, np.int64)
    z0, y0, x0 = box.start
    for lane, mask in enumerate(masks):
        z, y, x = mask.box.start
        voxels = np.ascontiguousarray(mask.voxels).view(np.uint8)
        kernels.packing.pack_mask(words, voxels, lane, z - z0, y - y0, x - x0)
    return words


class PackedMasks(NamedTuple):
    """The intensity masks of up to `LANE_COUNT` regions, packed once for all the bands of an image type.

    Attributes:
        rows: Each lane's row in the feature table.
        union: A boolean array of a band's shape, which is true where any mask is.
        voxels: The flat indices of those voxels in the padded grid.
        words: Their words.
        direction_words: For each adjacent step, the word of the masks that have two voxels on a line along it.
        regions: Each lane's region. The kernels of a feature map have none.
        box: The box of the padded grid.
        cache: Results that depend only on the masks, and so serve every band.
    """

    rows: list[int]
    union: np.ndarray
    voxels: np.ndarray
    words: np.ndarray
    direction_words: np.ndarray
    regions: Sequence[MaskRegion]
    box: VoxelBox
    cache: dict[Hashable, Any]

    @classmethod
    def from_regions(cls, regions: Sequence[MaskRegion], box: VoxelBox, grid: TextureGrid) -> "PackedMasks":
        """Pack the regions on `grid`, for bands that cover `box`."""
        padded_box = VoxelBox(box.start, tuple(map(operator.add, box.start, grid.shape))).expand(grid.margin)
        words = pack_masks([region.intensity_mask for region in regions], padded_box)
        return cls.from_words(words, padded_box, box, grid, [region.row for region in regions], regions)

    @classmethod
    def from_words(
        cls,
        words: np.ndarray,
        padded_box: VoxelBox,
        box: VoxelBox,
        grid: TextureGrid,
        rows: list[int],
        regions: Sequence[MaskRegion] = (),
    ) -> "PackedMasks":
        """Index the words of `grid` and its margin, which cover `padded_box`, for bands that cover `box`."""
        union = words != 0
        return cls(
            rows,
            union[box.to_slices(padded_box)].copy(),
            np.flatnonzero(union).astype(np.uint32),
            words[union],
            kernels.glrlm.find_direction_words(words, grid.adjacent_steps, len(rows)),
            regions,
            padded_box,
            {},
        )


class MaskedBand(NamedTuple):
    """The values of one band at the voxels of one batch of masks."""

    band: str
    masks: PackedMasks
    values: np.ndarray

    def get_load(self) -> float:
        """Return the fraction of a stack's lanes or voxels that this takes, whichever is larger."""
        return max(len(self.masks.rows) / LANE_COUNT, self.values.size / MAX_STACK_VOXELS)


class Tile(NamedTuple):
    """Those lanes of a `MaskedBand` that share their bins.

    Attributes:
        masks: The batch.
        values: The band's values as float64.
        ranges: The minimum and the maximum of each lane of the batch, with shape (2, mask_count).
        first_lane: The lane of the stack that corresponds to lane 0 of the batch.
        bins: The bins, and the lanes that use them.
    """

    masks: PackedMasks
    values: np.ndarray
    ranges: np.ndarray
    first_lane: int
    bins: SharedBins

    def get_load(self) -> float:
        """Return the fraction of a stack's voxels that this takes. A tile typically has half of its batch's."""
        return self.values.size / (2 * MAX_STACK_VOXELS)


@dataclass(frozen=True)
class TileStack:
    """Discretised tiles, concatenated into the flat arrays that the texture kernels take.

    Attributes:
        words: See `kernels`.
        voxels: See `kernels`.
        levels: See `kernels`.
        level_bounds: Each lane's lowest level, its highest, and the level of its first bin: (3, LANE_COUNT).
        tiles: Each tile's word, the end of its part of `voxels`, and its level count: (tile_count, 3).
        direction_words: As in `PackedMasks`, for the lanes of the stack.
    """

    words: np.ndarray
    voxels: np.ndarray
    levels: np.ndarray
    level_bounds: np.ndarray
    tiles: np.ndarray
    direction_words: np.ndarray

    @property
    def lane_word(self) -> np.int64:
        """The word of the lanes that have voxels in the stack."""
        return np.bitwise_or.reduce(self.tiles[:, 0])

    @classmethod
    def from_tiles(cls, tiles: Sequence[Tile], max_step: int) -> Self:
        """Discretise and concatenate tiles, separated by `max_step`, the longest flat step to a neighbour."""
        spans = [(int(tile.masks.voxels[0]), int(tile.masks.voxels[-1]) + 1) for tile in tiles]
        size = max_step + sum(stop - start + max_step for start, stop in spans) + STRIP_LENGTH
        words, levels = np.zeros(size, np.int64), np.full(size, -1, np.int32)
        voxels = np.empty(sum(tile.values.size for tile in tiles), np.uint32)
        level_bounds = np.zeros((3, LANE_COUNT))
        tile_rows, voxel_count, position = [], 0, max_step
        for (masks, values, ranges, first_lane, bins), (start, stop) in zip(tiles, spans, strict=True):
            destination = words, voxels[voxel_count:], levels, level_bounds, position - start
            source = masks.voxels, masks.words, values, ranges, first_lane
            word, tile_voxel_count, level_count = kernels.packing.append_tile(*destination, *source, *bins)
            voxel_count += tile_voxel_count
            position += stop - start + max_step
            tile_rows.append((word, voxel_count, level_count))
        direction_words = np.bitwise_or.reduce([tile.masks.direction_words << tile.first_lane for tile in tiles])
        return cls(words, voxels[:voxel_count], levels, level_bounds, np.array(tile_rows), direction_words)
