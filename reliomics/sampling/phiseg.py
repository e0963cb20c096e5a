"""The `phiseg` sampler. The given outline sets the window and the scale; the network's only input is the image."""

from collections.abc import Iterator

import numpy as np
import torch

from reliomics.sampling.network_input import NetworkInputBuilder
from reliomics.sampling.networks import use_deterministic_inference
from reliomics.sampling.noise import generate_style_latents
from reliomics.sampling.phiseg_net import STRIDE, PHiSeg, compute_latent_shapes
from reliomics.sampling.settings import SamplerSettings
from reliomics.sampling.slice_masks import SliceDraws, remove_islands_and_holes
from reliomics.sampling.window import SliceWindow

WINDOW_SIZE_PX = 64
"""The side of the window in training, and its minimum in inference."""
MAX_PIXELS_PER_BATCH = 20 * WINDOW_SIZE_PX**2
CPU_SECONDS_PER_DECODING = 5e-4


def standardise_intensity(pixels: np.ndarray) -> np.ndarray:
    """Clip outliers (metal, and padding outside the field of view), then scale to mean 0 and SD 1 in float32."""
    pixels = pixels.clip(*np.percentile(pixels, [5, 99.9]))
    return ((pixels - pixels.mean()) / (pixels.std() or 1)).astype(np.float32)


class PHiSegSliceSampler:
    """The `phiseg` sampler, initialised for one lesion."""

    def __init__(
        self, network: PHiSeg, input_builder: NetworkInputBuilder, settings: SamplerSettings, device: torch.device
    ) -> None:
        assert settings.network
        self._network, self._input_builder, self._device = network, input_builder, device
        self._settings = settings.network
        # All slices share one window, so that a latent cell covers the same position in each.
        projection = input_builder.mask.max(axis=0)
        shape = tuple(max(WINDOW_SIZE_PX, side) for side in input_builder.compute_window_shape(projection, STRIDE))
        self._window = SliceWindow.from_mask(projection, input_builder.pixel_ratio, shape)

    @staticmethod
    def estimate_cpu_seconds(input_builder: NetworkInputBuilder, draw_count: int) -> float:
        """Estimate the time that a GPU could save: a decoder pass per slice and draw."""
        return CPU_SECONDS_PER_DECODING * len(input_builder.get_slice_range()) * draw_count

    def _to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._device)

    def draw(self, rng: np.random.Generator, draw_count: int) -> Iterator[SliceDraws]:
        """Yield the draws of each slice, restricted to the components that overlap the given outline."""
        builder = self._input_builder
        for z, box, masks in self.draw_unguided(rng, draw_count):
            yield SliceDraws(z, box, remove_islands_and_holes(masks, builder.mask[builder.find_guide_index(z)][box]))

    def draw_unguided(self, rng: np.random.Generator, draw_count: int) -> Iterator[SliceDraws]:
        """Yield the network's unprocessed draws of each slice, including any other structure in the window."""
        builder, window, prior = self._input_builder, self._window, self._network.prior
        noise_by_level = [
            generate_style_latents(rng, (draw_count, *shape), self._settings.slice_coherence, builder.slice_step_px)
            for shape in compute_latent_shapes(window.shape)
        ]
        batch_size = max(MAX_PIXELS_PER_BATCH // int(np.prod(window.shape)), 1)
        for z in builder.get_slice_range():
            if not 0 <= z < len(builder.mask):
                continue
            pixels = standardise_intensity(window.resample_to_window(builder.image[z]))
            with use_deterministic_inference():
                features = prior.compute_features(self._to_tensor(pixels[None, None]))
                batches_by_level = [
                    self._to_tensor(self._settings.spread * next(noise)).split(batch_size) for noise in noise_by_level
                ]
                logits = torch.cat(
                    [
                        self._network.decode(prior.sample_latents(features, noise_batch)[0])[-1]
                        for noise_batch in zip(*batches_by_level, strict=True)
                    ]
                )
            yield SliceDraws(z, window.box, window.resample_to_image(logits[:, 0].cpu().numpy()) > 0)
