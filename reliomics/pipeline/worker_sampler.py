"""A sampler whose draws are made in another process, so that the calling process does not import torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from reliomics.core.preloaded_process import PreloadedProcess
from reliomics.sampling import Draws, Sampler, SamplingRequest
from reliomics.sampling.mask_stack import PackedMaskStack


@dataclass(frozen=True)
class WorkerSampler:
    """Implements `Sampler`, with the same draws as `sampler`.

    Attributes:
        sampler: The sampler that `worker` calls.
        worker: The process that draws. It receives the request, so `mask_filter` must be picklable.
        while_waiting: Called in this process while `worker` draws.
    """

    sampler: Sampler
    worker: PreloadedProcess
    while_waiting: Callable[[], None]

    @property
    def name(self) -> str:
        """The name of `sampler`."""
        return self.sampler.name

    @property
    def files(self) -> Sequence[Path]:
        """The files of `sampler`."""
        return self.sampler.files

    def draw(self, request: SamplingRequest) -> Draws:
        """Sample the outlines of one lesion in `worker`."""
        future = self.worker.submit(_draw_packed, self.sampler, request)
        self.while_waiting()
        draws = future.result()
        return draws if request.pack_bits else replace(draws, outlines=np.asarray(draws.outlines))


def _draw_packed(sampler: Sampler, request: SamplingRequest) -> Draws:
    """Draw, and pack the masks at one bit per voxel for the transfer."""
    draws = sampler.draw(request)
    if isinstance(draws.outlines, PackedMaskStack):
        return draws
    packed_masks: Any = PackedMaskStack(np.packbits(draws.outlines, axis=-1), draws.outlines.shape[-1])
    return replace(draws, outlines=packed_masks)
