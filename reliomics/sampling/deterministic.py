"""The samplers that use no random numbers and return a fixed number of outlines."""

import numpy as np
from scipy import ndimage

from reliomics.core.errors import InputError
from reliomics.imaging.masks import compute_array_bounding_box
from reliomics.sampling.protocol import Draws, SamplingRequest

_IN_PLANE_STRUCTURE = ndimage.generate_binary_structure(2, 1)[None]


class ErodeDilateSampler:
    """A baseline: the given outline eroded and dilated by one pixel in plane."""

    name = "erode-dilate"
    files = ()

    def draw(self, request: SamplingRequest) -> Draws:
        """Return the eroded and the dilated outline. The image border is not a boundary to erode from."""
        mask = request.mask
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in compute_array_bounding_box(mask))
        masks = np.zeros((2, *mask.shape), bool)
        masks[0][box] = ndimage.binary_erosion(mask[box], _IN_PLANE_STRUCTURE, border_value=1)
        masks[1][box] = ndimage.binary_dilation(mask[box], _IN_PLANE_STRUCTURE)
        return _select_usable_masks(masks, request, self.name)


class ReadersSampler:
    """The outlines that the cohort's other readers drew."""

    name = "readers"
    files = ()

    def draw(self, request: SamplingRequest) -> Draws:
        """Return `request.reader_masks`, or raise `InputError` if there are none."""
        if not request.reader_masks:
            raise InputError(
                "sampler 'readers' requires a second reader's outline of the lesion: add one, or choose another sampler"
            )
        return _select_usable_masks(np.stack(request.reader_masks), request, self.name)


def _select_usable_masks(masks: np.ndarray, request: SamplingRequest, sampler_name: str) -> Draws:
    """Omit the masks that are empty or fail `request.mask_filter`.

    No minimum Dice applies, because a real reader's outline is plausible by definition.
    """
    is_usable = masks.max(axis=(1, 2, 3))
    if request.mask_filter and is_usable.any():
        is_usable[is_usable] = request.mask_filter(masks[is_usable])
    if not is_usable.any():
        raise InputError(f"all {len(masks)} outlines of sampler {sampler_name!r} are empty or too small to measure")
    rejected_count = int((~is_usable).sum())
    note = f"{rejected_count} of the {len(masks)} other outlines were empty or too small to measure, and are left out."
    outlines = np.concatenate([request.mask[None], masks[is_usable]])
    return Draws(outlines, sampler_name, rejected_count, (note,) if rejected_count else ())
