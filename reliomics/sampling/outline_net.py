"""The network of the `learned` sampler, which models other readers' outlines given the image and one outline.

The names of the modules' attributes are the keys of the stored weights.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from reliomics.sampling.network_input import INPUT_CHANNELS

LATENT_SIZE = 8
FACTOR_COUNT = 12
NOISE_SIGMAS_PX = (0.7, 1.6, 4.0)


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2)


class ResidualBlock(nn.Module):
    """A pre-activation residual block. It has no normalisation, so its output is independent of the window size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _build_convolution(width, width), _build_convolution(width, width)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, width, rows, columns) to the same shape."""
        return x + self.second(self.first(x.relu()).relu())


class OutlineNet(nn.Module):
    """A U-Net whose output maps parameterise how readers shift the given outline. One pass serves any number of draws.

    A draw is the region where this sum is positive: the given outline's signed distance, a mean map, factor maps
    weighted by the draw's style latent, and smooth noise at three scales, each weighted by its own amplitude map.

    Args:
        width: The number of channels at the finest level.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        fine, middle, coarse = width, width * 3 // 2, width * 2
        map_count = 1 + FACTOR_COUNT + len(NOISE_SIGMAS_PX)
        self.stem = nn.Sequential(_build_convolution(INPUT_CHANNELS, fine), nn.ReLU(), _build_convolution(fine, fine))
        self.down_middle = nn.Sequential(nn.ReLU(), _build_convolution(fine, middle, stride=2), ResidualBlock(middle))
        self.down_coarse = nn.Sequential(nn.ReLU(), _build_convolution(middle, coarse, stride=2), ResidualBlock(coarse))
        self.context = nn.Sequential(nn.Linear(coarse, coarse), nn.ReLU(), nn.Linear(coarse, coarse))
        self.up_coarse = nn.Sequential(ResidualBlock(coarse), _build_convolution(coarse, middle, 1))
        self.up_middle = nn.Sequential(ResidualBlock(middle), _build_convolution(middle, fine, 1))
        self.head = nn.Sequential(
            nn.ReLU(), _build_convolution(fine, fine), nn.ReLU(), _build_convolution(fine, map_count, 1)
        )
        self.skip = _build_convolution(INPUT_CHANNELS, map_count, 1)
        # Reader variation is heavy-tailed: most readers agree closely, and a few include a whole vessel.
        self.style = nn.Sequential(nn.Linear(LATENT_SIZE, 64), nn.SiLU(), nn.Linear(64, map_count - 1))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map inputs (batch, INPUT_CHANNELS, height, width) to maps (batch, 1 + factors + scales, height, width)."""
        fine = self.stem(inputs)
        middle = self.down_middle(fine)
        coarse = self.down_coarse(middle)
        # Pooling along the whole boundary estimates whether the given reader draws tight or wide outlines.
        boundary_weights = functional.avg_pool2d(1 - inputs[:, 1:2].square(), 4).square() + 1e-6
        pooled = (coarse.relu() * boundary_weights).sum((2, 3)) / boundary_weights.sum((2, 3))
        coarse = coarse + self.context(pooled)[..., None, None]
        middle = middle + functional.interpolate(self.up_coarse(coarse), scale_factor=2)
        fine = fine + functional.interpolate(self.up_middle(middle), scale_factor=2)
        return 2 * self.head(fine).float() + self.skip(inputs).float() / 2

    @staticmethod
    def split_maps(maps: Tensor) -> tuple[Tensor, Tensor]:
        """Split the output of `forward` into the factor maps and the amplitude map of each noise scale."""
        return maps[:, 1 : 1 + FACTOR_COUNT], functional.softplus(maps[:, 1 + FACTOR_COUNT :] - 1)

    def compute_weights(self, latent: Tensor, spread: float) -> tuple[Tensor, Tensor]:
        """Compute each draw's weights on the two results of `split_maps`. The arguments are as in `compute_shifts`."""
        style = self.style(latent)
        weights = style[..., :FACTOR_COUNT] + functional.pad(latent, (0, FACTOR_COUNT - LATENT_SIZE)) / 2
        if spread != 1:
            weights = self.style(latent.new_zeros(LATENT_SIZE))[:FACTOR_COUNT].lerp(weights, spread)
        return weights, 2 * spread * style[..., FACTOR_COUNT:].sigmoid()

    def compute_central_shifts(self, maps: Tensor) -> Tensor:
        """Compute the shifts of the draw with zero latent and zero noise, of shape (batch, height, width)."""
        return self.compute_shifts(maps, maps.new_zeros(len(maps), 1, LATENT_SIZE), maps.new_empty(0))[:, 0]

    def compute_shifts(self, maps: Tensor, latent: Tensor, noise: Tensor, spread: float = 1.0) -> Tensor:
        """Compute what each draw adds to the signed distance map.

        Args:
            maps: The output of `forward`.
            latent: Standard normal, of shape (batch, draws, LATENT_SIZE).
            noise: Standard normal fields, of shape (scales, batch, draws, height, width).
            spread: A scale factor on each draw's deviation from the draw with zero latent and zero noise.

        Returns:
            Shifts in working pixels, of shape (batch, draws, height, width), positive outward.
        """
        factors, amplitudes = self.split_maps(maps)
        factor_weights, noise_weights = self.compute_weights(latent, spread)
        shifts = torch.einsum("bnk,bkhw->bnhw", factor_weights, factors).add_(maps[:, :1])
        for scale, field in enumerate(noise):
            shifts.addcmul_(field * amplitudes[:, scale, None], noise_weights[..., scale, None, None])
        return shifts
