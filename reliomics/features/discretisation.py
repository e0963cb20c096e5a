"""The bins that map intensities to gray levels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reliomics.core.errors import InputError
from reliomics.features.base_settings import MAX_GRAY_LEVELS, TextureSettings
from reliomics.features.grouping import group_by_key


class SharedBins(NamedTuple):
    """The bins that some lanes of a batch share.

    Attributes:
        word: The lanes, as an unsigned bitmask.
        origin: The lower edge of the first bin.
        width: The bin width.
        edges: Each bin's lower edge, rounded as in pyradiomics. If empty, the bin is floor((value - origin) / width).
    """

    word: int
    origin: float
    width: float
    edges: np.ndarray


def compute_shared_bins(
    band: str, ranges: np.ndarray, lanes: list[int], settings: TextureSettings, ibsi: bool
) -> Iterator[SharedBins]:
    """Yield the fewest sets of bins that discretise every lane as if it were alone.

    Args:
        band: The band's name, for error messages.
        ranges: The minimum and the maximum of each lane in the band's dtype, with shape (2, mask_count).
        lanes: The lanes to discretise.
        settings: Supplies `binWidth`, `binCount` and `lowerBinEdge`.
        ibsi: Whether bins start at a mask's minimum, instead of the multiple of the width below it.

    Raises:
        InputError: If `binWidth` gives a mask more than `MAX_GRAY_LEVELS` gray levels.
    """
    (minima, maxima), width, lower_edge = ranges, settings.binWidth, settings.lowerBinEdge
    groups = [lanes]
    if settings.binCount:
        groups = group_by_key(lanes, lambda lane: (minima[lane], maxima[lane]))
    elif len(lanes) > 1:
        # Multiples of a width such as 25 or 0.5 are exact, so the edges do not depend on the origin of a mask's bins.
        edges_align = lower_edge is not None or (not ibsi and float(width * 1024).is_integer())
        if not edges_align or float(maxima[lanes].max()) - float(minima[lanes].min()) >= MAX_GRAY_LEVELS * width:
            groups = group_by_key(lanes, lambda lane: minima[lane] if ibsi else _floor_to_multiple(minima[lane], width))
    for group in groups:
        word = sum(1 << lane for lane in group)
        minimum, maximum = min(minima[lane] for lane in group), max(maxima[lane] for lane in group)
        if settings.binCount:
            minimum, maximum = (minimum, maximum) if minimum < maximum else (minimum - 0.5, maximum + 0.5)
            edges = np.linspace(minimum, maximum, settings.binCount + 1)[:-1].astype(float)
            yield SharedBins(word, edges[0], (float(maximum) - edges[0]) / settings.binCount, edges)
            continue
        _check_level_count(band, float(minimum), float(maximum), width)
        if ibsi or lower_edge is not None:
            yield SharedBins(word, float(minimum) if lower_edge is None else lower_edge, width, np.empty(0))
        else:
            origin = _floor_to_multiple(minimum, width)
            yield SharedBins(word, float(origin), width, np.arange(origin, float(maximum) + 2 * width, width))


def _check_level_count(band: str, minimum: float, maximum: float, width: float) -> None:
    if maximum - minimum >= MAX_GRAY_LEVELS * width:
        raise InputError(
            f"binWidth {width:g} gives {math.ceil((maximum - minimum) / width):,} gray levels in the {band} image "
            f"({minimum:g} to {maximum:g}), and the limit is {MAX_GRAY_LEVELS:,}: "
            f"a binWidth near {(maximum - minimum) / 64:.2g} would give 64"
        )


def _floor_to_multiple(value: np.generic, width: float) -> float | np.floating:
    """Round down in the image's precision, as pyradiomics does. Integers become floats, to avoid overflow."""
    number = value if isinstance(value, np.floating) else float(value.item())
    return number - number % width
