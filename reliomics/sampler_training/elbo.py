"""The training objective of PHiSeg: the negative evidence lower bound (ELBO) of one reader's mask given the image."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from reliomics.sampler_training.augmentation import apply_random_symmetry, augment_intensities
from reliomics.sampler_training.lesions import MultiReaderLesion
from reliomics.sampling.network_input import NetworkInputBuilder
from reliomics.sampling.phiseg import WINDOW_SIZE_PX, standardise_intensity
from reliomics.sampling.phiseg_net import LEVEL_COUNT, PHiSeg, compute_latent_shapes
from reliomics.sampling.window import SliceWindow

BATCH_SIZE = 16
JITTER_PX = 4
"""The maximum random offset of the window, which keeps its centre from revealing the outline's position."""
KL_WEIGHTS = tuple(4.0**level for level in reversed(range(LEVEL_COUNT)))
"""From coarse to fine. A level with a quarter of the cells has four times the weight."""


class ElboObjective:
    """Samples batches of slices, each with one reader's mask, which may be empty. It implements `TrainingObjective`.

    Args:
        lesions: The training lesions.
        pixel_range_mm: The network's range of pixel sizes.
    """

    def __init__(self, lesions: Sequence[MultiReaderLesion], pixel_range_mm: tuple[float, float]) -> None:
        self._pixel_range_mm = pixel_range_mm
        self._slices = [(lesion, z) for lesion in lesions for z in np.flatnonzero(lesion.masks.any(axis=(0, 2, 3)))]

    def compute_loss(self, network: PHiSeg, rng: np.random.Generator, device: torch.device, bfloat16: bool) -> Tensor:
        """Compute the mean negative ELBO of a random batch."""
        slices = [self._slices[index] for index in rng.integers(len(self._slices), size=BATCH_SIZE).tolist()]
        batch = np.stack([self._prepare_example(lesion, z, rng) for lesion, z in slices])
        batch[:, 0] = augment_intensities(batch[:, 0].copy(), rng).numpy()
        image_and_mask = torch.tensor(batch, device=device).contiguous(memory_format=torch.channels_last)
        image, mask = image_and_mask[:, :1].contiguous(), image_and_mask[:, 1:].contiguous()
        noise = [
            torch.tensor(rng.standard_normal((BATCH_SIZE, *shape), np.float32), device=device)
            for shape in compute_latent_shapes(mask.shape[2:])
        ]
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            posterior_features = network.posterior.compute_features(image_and_mask)
            latents, posteriors = network.posterior.sample_latents(posterior_features, noise)
            priors = [
                network.prior.predict_gaussian(level, features, latents)
                for level, features in enumerate(network.prior.compute_features(image))
            ]
            logits_by_level = network.decode(latents)

        loss = torch.zeros((), device=device)
        for kl_weight, posterior, prior, logits in zip(KL_WEIGHTS, posteriors, priors, logits_by_level, strict=True):
            # A coarse logit represents a block of pixels, so its target is their mean.
            block_size = WINDOW_SIZE_PX // logits.shape[-1]
            target = functional.avg_pool2d(mask, block_size)
            loss = loss + block_size**2 * functional.binary_cross_entropy_with_logits(logits, target, reduction="sum")
            loss = loss + kl_weight * kl_divergence(Normal(*posterior), Normal(*prior)).sum()
        return loss / BATCH_SIZE

    def _prepare_example(self, lesion: MultiReaderLesion, z: int, rng: np.random.Generator) -> np.ndarray:
        """Return the augmented image and a random reader's mask, of shape (2, WINDOW_SIZE_PX, WINDOW_SIZE_PX)."""
        masks = lesion.masks[:, z]
        union = masks.max(axis=0)
        zoom = rng.uniform(1.1, 1.6) if rng.random() < 0.15 else 1.0
        builder = NetworkInputBuilder(lesion.image[z, None], union[None], lesion.spacing_mm, self._pixel_range_mm, zoom)
        window = SliceWindow.from_mask(union, builder.pixel_ratio, (WINDOW_SIZE_PX + 2 * JITTER_PX,) * 2)
        crop = tuple(slice(start, start + WINDOW_SIZE_PX) for start in rng.integers(2 * JITTER_PX + 1, size=2))
        image = window.resample_to_window(lesion.image[z])[crop]
        mask = window.resample_to_window(rng.choice(masks))[crop] >= 0.5
        return apply_random_symmetry(np.stack([standardise_intensity(image), mask]), rng)
