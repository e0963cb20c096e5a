"""PHiSeg (Baumgartner et al. 2019): a conditional variational autoencoder with a latent map at each of five scales.

Sequences over levels are ordered from coarse to fine. The names of the modules' attributes are the keys of the stored
weights.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

LEVEL_COUNT = 5
LATENT_CHANNELS = 2
STRIDE = 2**LEVEL_COUNT
"""The side of a cell of the coarsest latent map, in pixels. A cell of the finest has a side of two."""

Gaussian = tuple[Tensor, Tensor]
"""The mean and the standard deviation."""


def _build_block(*widths: int) -> nn.Sequential:
    """Build a convolution, batch normalisation and ReLU for each consecutive pair of channel counts."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise(widths):
        convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _upsample(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode="bilinear")


class PHiSegEncoder(nn.Module):
    """The prior or the posterior network. Each level is conditioned on the latent of the next coarser one.

    Args:
        in_channels: 1 for the prior (the image), or 2 for the posterior (the image and a mask).
        width: The number of channels at the finest level.
    """

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        widths = [width, 2 * width, *[3 * width] * (LEVEL_COUNT - 1)]
        self.stem = _build_block(in_channels, width, width)
        self.down = nn.ModuleList(_build_block(finer, coarser, coarser) for finer, coarser in pairwise(widths))
        self.lift = nn.ModuleList(_build_block(LATENT_CHANNELS, width) for _ in range(LEVEL_COUNT - 1))
        self.heads = nn.ModuleList(
            nn.Sequential(
                _build_block(level_width + width * (level > 0), level_width),
                nn.Conv2d(level_width, 2 * LATENT_CHANNELS, 1),
            )
            for level, level_width in enumerate(widths[:0:-1])
        )

    def compute_features(self, x: Tensor) -> list[Tensor]:
        """Compute the feature map of each level from inputs of shape (batch, in_channels, height, width)."""
        pyramid = [self.stem(x)]
        for block in self.down:
            pyramid.append(block(functional.avg_pool2d(pyramid[-1], 2)))
        return pyramid[:0:-1]

    def predict_gaussian(self, level: int, features: Tensor, latents: Sequence[Tensor]) -> Gaussian:
        """Predict the distribution of the latent at `level` from its `features` and from `latents[level - 1]`."""
        if level:
            conditioning = self.lift[level - 1](_upsample(latents[level - 1]))
            features = torch.cat([features.expand(len(conditioning), -1, -1, -1), conditioning], dim=1)
        mean, raw_sd = self.heads[level](features).float().chunk(2, dim=1)
        return mean, functional.softplus(raw_sd) + 1e-4

    def sample_latents(
        self, features: Sequence[Tensor], noise: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[Gaussian]]:
        """Sample each level's latent by reparameterising standard normal `noise`. Also return the distributions."""
        latents: list[Tensor] = []
        gaussians = []
        for level in range(LEVEL_COUNT):
            mean, sd = self.predict_gaussian(level, features[level], latents)
            gaussians.append((mean, sd))
            latents.append(mean + sd * noise[level])
        return latents, gaussians


class PHiSeg(nn.Module):
    """The prior, the posterior and the decoder. The decoder's only inputs are the latents.

    Args:
        width: The number of channels at the finest level.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.prior, self.posterior = PHiSegEncoder(1, width), PHiSegEncoder(2, width)
        widths = [*[2 * width] * (LEVEL_COUNT - 1), width]
        self.expand = nn.ModuleList(_build_block(LATENT_CHANNELS, channels, channels) for channels in widths)
        self.merge = nn.ModuleList(_build_block(coarser + finer, finer) for coarser, finer in pairwise(widths))
        self.refine = nn.ModuleList(_build_block(channels, channels) for channels in widths)
        self.logits = nn.ModuleList(nn.Conv2d(channels, 1, 1) for channels in widths)

    def decode(self, latents: Sequence[Tensor]) -> list[Tensor]:
        """Return the cumulative logits after each level, at twice its latent's resolution. The last are the mask's."""
        logits: list[Tensor] = []
        x = self.expand[0](latents[0])
        for level in range(LEVEL_COUNT):
            if level:
                x = self.merge[level - 1](torch.cat([x, self.expand[level](latents[level])], dim=1))
            x = self.refine[level](_upsample(x))
            logits.append(self.logits[level](x).float() + (_upsample(logits[-1]) if logits else 0))
        return logits


def compute_latent_shapes(image_shape: Sequence[int]) -> list[tuple[int, ...]]:
    """Compute the (channels, height, width) of each level's latent, for an image of shape (height, width)."""
    return [(LATENT_CHANNELS, *(side * 2**level // STRIDE for side in image_shape)) for level in range(LEVEL_COUNT)]
