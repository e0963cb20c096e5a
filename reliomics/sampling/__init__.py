"""Outline samplers: given one reader's outline of a lesion, draw the outlines that other readers might have drawn.

An *outline* is the field's "contour" or "segmentation", held as a boolean mask. A *draw* is one sampled outline.
`Sampler` is the extension point. Training and evaluation are in `reliomics.sampler_training`.
"""

from reliomics.sampling.draws import draw_outlines, sample_outlines
from reliomics.sampling.protocol import Draws, Sampler, SamplingRequest
from reliomics.sampling.registry import SAMPLER_NAMES, find_sampler, list_sampler_files

__all__ = [
    "SAMPLER_NAMES",
    "Draws",
    "Sampler",
    "SamplingRequest",
    "draw_outlines",
    "find_sampler",
    "list_sampler_files",
    "sample_outlines",
]
