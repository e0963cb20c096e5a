"""Rejection sampling: assemble a random sampler's slices into volumes, and redraw the implausible ones."""

import mmap
from typing import Any

import numpy as np

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_array_bounding_box, count_voxels
from reliomics.sampling.mask_stack import PackedMaskStack
from reliomics.sampling.protocol import MaskFilter
from reliomics.sampling.slice_masks import SliceSampler

MIN_DICE = 0.3
"""A draw with a lower Dice against the given outline counts as another lesion (Müller-Franzes et al. 2022)."""
BATCH_SIZE = 128
"""The number of draws generated together, which bounds the working memory."""
MIN_ACCEPTANCE_RATE = 0.02
"""Sampling fails when a smaller fraction of the draws is accepted."""


class NoUsableDrawsError(InputError):
    """Almost every draw was rejected, so the sampler is unsuitable for this lesion."""


def draw_with_rejection(
    slice_sampler: SliceSampler,
    given_mask: np.ndarray,
    draw_count: int,
    rng: np.random.Generator,
    mask_filter: MaskFilter | None = None,
    pack_bits: bool = False,
) -> tuple[np.ndarray, int]:
    """Draw until `draw_count` draws have reached `MIN_DICE` and passed `mask_filter`.

    Args:
        slice_sampler: A sampler initialised for the lesion.
        given_mask: The given outline, as booleans of shape (z, y, x).
        draw_count: The number of draws to accept.
        rng: The source of randomness.
        mask_filter: An additional criterion for accepting draws.
        pack_bits: Whether to return a `PackedMaskStack` in place of the array.

    Returns:
        Booleans of shape (1 + draw_count, z, y, x) with `given_mask` at index 0, and the number of rejected draws.

    Raises:
        NoUsableDrawsError: If the acceptance rate falls below `MIN_ACCEPTANCE_RATE`.
    """
    shape = (1 + draw_count, *given_mask.shape)
    outlines: Any = PackedMaskStack.from_shape(shape) if pack_bits else _allocate_masks(shape[0], given_mask)
    outlines[0, :, :, :], masks = given_mask, outlines[1:]
    given_size = np.count_nonzero(given_mask)
    accepted_count = rejected_count = 0
    while accepted_count < draw_count:
        batch = masks[accepted_count : accepted_count + BATCH_SIZE]  # a view: draws are written in place
        sizes, overlaps = np.zeros((2, len(batch)))
        is_written = np.zeros(given_mask.shape, bool)
        for z, (rows, columns), slice_masks in slice_sampler.draw(rng, len(batch)):
            batch[:, z, rows, columns], is_written[z, rows, columns] = slice_masks, True
            sizes += count_voxels(slice_masks)
            overlaps += count_voxels(slice_masks & given_mask[z, rows, columns])
        is_accepted = 2 * overlaps >= MIN_DICE * (sizes + given_size)
        if mask_filter:
            is_accepted &= mask_filter(batch)
        if not is_accepted.all():
            written = batch.bits if pack_bits else batch[:, *compute_array_bounding_box(is_written)]
            _compact_accepted_masks(written, is_accepted)
        accepted_count += int(is_accepted.sum())
        rejected_count += int((~is_accepted).sum())
        if accepted_count < draw_count and rejected_count * MIN_ACCEPTANCE_RATE > accepted_count + 5:
            raise NoUsableDrawsError(
                f"{rejected_count} of {rejected_count + accepted_count} draws were too small to measure or had a Dice "
                f"under {MIN_DICE} against the given outline: check the outline, or choose another sampler"
            )
    return outlines, rejected_count


def _compact_accepted_masks(masks: np.ndarray, is_accepted: np.ndarray) -> None:
    """Move the accepted masks to the front of `masks`, in place, and clear the rest for the next batch."""
    for target, source in zip(np.flatnonzero(~is_accepted), np.flatnonzero(is_accepted)[::-1], strict=False):
        if target < source:
            masks[target] = masks[source]
    masks[is_accepted.sum() :] = False


def _allocate_masks(count: int, given_mask: np.ndarray) -> np.ndarray:
    """Allocate `count` empty masks of the shape of `given_mask`.

    For a small lesion in a whole scan, an anonymous memory map commits only the pages that are written. NumPy's own
    allocation would commit 2 MB huge pages.
    """
    shape, byte_count = (count, *given_mask.shape), count * given_mask.size
    if byte_count < 10**8 or given_mask.size < 20 * given_mask[compute_array_bounding_box(given_mask)].size:
        return np.zeros(shape, bool)
    return np.frombuffer(mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY), bool).reshape(shape)
