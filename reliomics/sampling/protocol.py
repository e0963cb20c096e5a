"""The interface that every outline sampler implements, with its input and its result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

MaskFilter = Callable[[np.ndarray], np.ndarray]
"""Maps boolean masks of shape (count, z, y, x) to booleans of shape (count,), which are False for masks to reject."""


@dataclass(frozen=True, kw_only=True)
class SamplingRequest:
    """One lesion and the options for sampling it, validated by `draw_outlines`."""

    image: np.ndarray
    """Intensities, of shape (z, y, x)."""
    mask: np.ndarray
    """The given outline: booleans of shape (z, y, x), not all False."""
    spacing_mm: tuple[float, ...]
    """The voxel size along (z, y, x)."""
    draw_count: int
    """The number of draws. A deterministic sampler ignores it."""
    rng: np.random.Generator
    """The only source of randomness that a sampler may use."""
    device: str = "auto"
    """Where a network runs: `auto`, `cpu`, `cuda` or `cuda:N`."""
    reader_masks: Sequence[np.ndarray] = ()
    """Other readers' outlines, each of the shape of `mask`."""
    mask_filter: MaskFilter | None = None
    """If set, the result contains only draws that this filter accepts."""
    pack_bits: bool = False
    """Whether `Draws.outlines` may be a `PackedMaskStack`, to save memory. A sampler is free to ignore it."""


@dataclass(frozen=True)
class Draws:
    """The sampled outlines of one lesion, and their provenance."""

    outlines: np.ndarray
    """Booleans of shape (1 + draws, z, y, x) on the image's grid. Index 0 is the given outline.

    Under `SamplingRequest.pack_bits` it may be a `PackedMaskStack`, which `np.asarray` unpacks."""
    sampler: str
    """The name of the sampler."""
    rejected_count: int = 0
    """The number of draws that were rejected: redrawn by a random sampler, omitted by a deterministic one."""
    notes: tuple[str, ...] = ()
    """Caveats for the report, as complete sentences."""
    device: str = "cpu"
    """The device on which the sampler ran."""
    weights_sha256: str | None = None
    """The digest of the network's weights file, or None for a sampler without a network."""

    def __repr__(self) -> str:
        return f"Draws(sampler={self.sampler!r}, count={len(self.outlines) - 1}, rejected_count={self.rejected_count})"

    @property
    def masks(self) -> np.ndarray:
        """The draws without the given outline, of shape (draws, z, y, x)."""
        return self.outlines[1:]


@runtime_checkable
class Sampler(Protocol):
    """A source of plausible outlines. `draw_outlines` and `sample_outlines` accept any implementation."""

    @property
    def name(self) -> str:
        """The name that reports show."""

    @property
    def files(self) -> Sequence[Path]:
        """The files whose content determines the draws. They are part of a study's cache key."""

    def draw(self, request: SamplingRequest) -> Draws:
        """Sample the outlines of one lesion.

        Args:
            request: The image, the given outline and the number of draws.

        Returns:
            The given outline, followed by the draws.

        Raises:
            InputError: If the sampler cannot produce usable outlines for this lesion.
        """
