"""The slice-by-slice output of the random samplers, and its topological clean-up."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

_BIT_MASKS = (1 << np.arange(8, dtype=np.uint8)).reshape(8, 1, 1)


class SliceDraws(NamedTuple):
    """All draws of one slice."""

    z: int
    box: tuple[slice, ...]
    """The (rows, columns) of the slice that `masks` covers."""
    masks: np.ndarray
    """Booleans of shape (draws, height, width)."""


class SliceSampler(Protocol):
    """A random sampler initialised for one lesion."""

    def draw(self, rng: np.random.Generator, draw_count: int) -> Iterator[SliceDraws]:
        """Yield `draw_count` draws of each slice that a draw can occupy. Index i is the same draw in every slice."""


def remove_islands_and_holes(masks: np.ndarray, given_mask: np.ndarray) -> np.ndarray:
    """Remove the components of each draw that do not overlap `given_mask`, and fill the holes entirely inside it.

    Args:
        masks: The draws of one slice, as booleans of shape (draws, height, width).
        given_mask: The given outline, as booleans of shape (height, width).

    Returns:
        Booleans of the shape of `masks`. Components are 8-connected, and holes 4-connected.
    """
    draw_count, height, width = masks.shape
    # Eight draws are packed into each byte, and zero padding separates rows and images, so that one flood fill of the
    # flattened array processes all draws.
    padded = np.zeros((-(-draw_count // 8), height + 2, width + 1), np.uint8)
    in_bounds, in_given = np.zeros((2, *padded.shape[1:]), np.uint8)
    interior = (..., slice(1, -1), slice(0, -1))
    in_bounds[interior], in_given[interior] = 255, given_mask * np.uint8(255)
    packed = np.zeros((len(padded), height, width), np.uint8)
    for bit in range(min(8, draw_count)):
        packed[: len(masks[bit::8])] |= masks[bit::8].view(np.uint8) * np.uint8(1 << bit)
    padded[interior] = packed
    lesion = _flood_fill(padded & in_given, padded, include_diagonals=True)
    background = _flood_fill(~lesion & ~in_given & in_bounds, ~lesion & in_bounds, include_diagonals=False)
    packed = ~background[interior]
    return (packed[:, None] & _BIT_MASKS != 0).reshape(-1, height, width)[:draw_count]


def _flood_fill(seeds: np.ndarray, region: np.ndarray, include_diagonals: bool) -> np.ndarray:
    """Find, for each bit independently, the pixels of `region` that are connected to `seeds`."""
    row_stride, filled = seeds.shape[-1], seeds.ravel()
    while True:
        dilated = filled.copy()
        dilated[1:] |= filled[:-1]
        dilated[:-1] |= filled[1:]
        vertical_source = dilated.copy() if include_diagonals else filled
        dilated[row_stride:] |= vertical_source[:-row_stride]
        dilated[:-row_stride] |= vertical_source[row_stride:]
        dilated &= region.ravel()
        if np.array_equal(dilated, filled):
            return dilated.reshape(seeds.shape)
        filled = dilated
