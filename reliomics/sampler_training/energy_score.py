"""The training objective of the `learned` sampler: the energy score of its draws against the other readers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reliomics.sampler_training.augmentation import apply_random_symmetry, augment_intensities, clip_low_intensities
from reliomics.sampler_training.lesions import MultiReaderLesion
from reliomics.sampling.network_input import MAX_SHIFT_PX, NetworkInputBuilder
from reliomics.sampling.noise import SmoothNoise
from reliomics.sampling.outline_net import LATENT_SIZE, NOISE_SIGMAS_PX, OutlineNet

BATCH_SIZE = 16
DRAW_COUNT = 8
TARGET_READER_COUNT = 3
"""The number of target masks in one example. Readers are repeated if there are fewer."""
VOLUME_EXAMPLE_FRACTION = 0.35
"""The fraction of examples that include their neighbouring slices. The others are presented as single slices."""


class SliceExample(NamedTuple):
    """One slice of one reader's outline. Examples sort by window size."""

    window_size_px: int
    weight: float
    """The relative probability of being sampled."""
    lesion_index: int
    reader_index: int
    z: int
    in_volume: bool
    """Whether the network's input includes the neighbouring slices."""


class EnergyScoreObjective:
    """Samples batches with one reader as the input and the others as the target. It implements `TrainingObjective`.

    Args:
        lesions: The training lesions. Those with fewer than two readers are ignored.
        pixel_range_mm: The network's range of pixel sizes.
    """

    def __init__(self, lesions: Sequence[MultiReaderLesion], pixel_range_mm: tuple[float, float]) -> None:
        self._lesions = [(lesion, masks) for lesion in lesions if len(masks := lesion.nonempty_masks) > 1]
        self._pixel_range_mm = pixel_range_mm
        self._examples = sorted(
            example for lesion_index in range(len(self._lesions)) for example in self._list_examples(lesion_index)
        )
        weights = np.array([example.weight for example in self._examples])
        in_volume = np.array([example.in_volume for example in self._examples])
        for in_group, fraction in ((in_volume, VOLUME_EXAMPLE_FRACTION), (~in_volume, 1 - VOLUME_EXAMPLE_FRACTION)):
            weights[in_group] *= fraction / (weights[in_group].sum() or 1)
        self._cumulative_weights = np.cumsum(weights) / weights.sum()

    def compute_loss(
        self, network: OutlineNet, rng: np.random.Generator, device: torch.device, bfloat16: bool
    ) -> Tensor:
        """Compute the mean energy score of a random batch."""
        # A batch comes from one decile of window size, which minimises padding.
        quantiles = (int(rng.integers(10)) + rng.random(BATCH_SIZE)) / 10
        examples = [self._examples[index] for index in np.searchsorted(self._cumulative_weights[:-1], quantiles)]
        size_px = max(example.window_size_px for example in examples)
        stacks, area_offsets = zip(*(self._prepare_example(example, size_px, rng) for example in examples), strict=True)
        batch = np.stack(stacks)
        unaugmented_image = torch.tensor(batch[:, 0], device=device)
        batch[:, 0] = augment_intensities(batch[:, 0].copy(), rng).numpy()
        inputs, distance_px, targets = torch.tensor(batch, device=device).tensor_split(
            [-TARGET_READER_COUNT - 1, -TARGET_READER_COUNT], dim=1
        )
        noise = SmoothNoise(rng, BATCH_SIZE * DRAW_COUNT, NOISE_SIGMAS_PX).generate_slice((0, 0), (size_px, size_px))
        latent = rng.standard_normal((BATCH_SIZE, DRAW_COUNT, LATENT_SIZE), np.float32)

        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            maps = network(inputs.contiguous(memory_format=torch.channels_last)).contiguous()
        shifted_distance_px = distance_px + network.compute_shifts(
            maps,
            torch.tensor(latent, device=device),
            torch.tensor(noise, device=device).unflatten(1, (BATCH_SIZE, DRAW_COUNT)),
        )
        # Straight-through estimator: the score is that of the binary draws, and the gradient that of soft masks.
        soft_masks, hard_masks = (2 * shifted_distance_px).sigmoid(), (shifted_distance_px > 0).float()
        draws = (soft_masks + (hard_masks - soft_masks).detach()) * (distance_px > -MAX_SHIFT_PX)
        return compute_energy_score(
            draws, targets, unaugmented_image, torch.tensor(area_offsets, dtype=torch.float32, device=device)
        )

    def _list_examples(self, lesion_index: int) -> list[SliceExample]:
        lesion, reader_masks = self._lesions[lesion_index]
        reader_counts = reader_masks.any(axis=(2, 3)).sum(axis=0)
        examples = []
        for reader_index, mask in enumerate(reader_masks):
            builder = NetworkInputBuilder(lesion.image, mask, lesion.spacing_mm, self._pixel_range_mm)
            # Large lesions are weighted up because they are rare. So are large slices among the single-slice examples,
            # because in inference a single slice is a lesion's largest.
            lesion_weight = np.sqrt(builder.slice_areas.max() / np.prod(builder.pixel_ratio))
            slice_weights = (builder.slice_areas / builder.slice_areas.max()) ** 2 * (reader_counts > 1)
            for z in builder.get_slice_range():
                size_px = max(builder.compute_window_shape(mask[builder.find_guide_index(z)]))
                is_outlined = z in builder.outlined_indices
                if len(mask) > 1:
                    weight = lesion_weight * ((1 if is_outlined else 0.5) / len(builder.get_slice_range()))
                    examples.append(SliceExample(size_px, weight, lesion_index, reader_index, z, in_volume=True))
                if is_outlined and slice_weights[z]:
                    weight = lesion_weight * (slice_weights[z] / slice_weights.sum() * (reader_counts[z] - 1))
                    examples.append(SliceExample(size_px, weight, lesion_index, reader_index, z, in_volume=False))
        return examples

    def _prepare_example(
        self, example: SliceExample, size_px: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Build an augmented example in a square window of side `size_px`.

        Returns:
            The input channels, the distance map and the target masks, concatenated along axis 0; and the example's
            `area_offset` for `compute_energy_score`.
        """
        lesion, reader_masks = self._lesions[example.lesion_index]
        image, mask, z = lesion.image, reader_masks[example.reader_index], example.z
        if 0 <= z < len(mask):
            targets = np.delete(reader_masks[:, z], example.reader_index, axis=0)
        else:
            targets = np.zeros((1, *mask.shape[1:]), bool)
        if not example.in_volume:
            image, mask, targets, z = image[z, None], mask[z, None], targets[targets.any(axis=(1, 2))], 0
            if rng.random() < 0.15:
                image = clip_low_intensities(image, mask, rng)
        zoom = rng.uniform(1.1, 1.6) if rng.random() < 0.2 else 1.0
        builder = NetworkInputBuilder(image, mask, lesion.spacing_mm, self._pixel_range_mm, zoom)
        slice_input = builder.build_input(z, (size_px, size_px))
        if rng.random() < 0.5:  # flip the z axis by swapping the neighbouring slices
            slice_input.channels[[2, 3]] = slice_input.channels[[3, 2]]
        target_indices = np.resize(rng.permutation(len(targets)), TARGET_READER_COUNT)
        targets = slice_input.window.resample_to_window(targets[target_indices]) >= 0.5
        stack = np.concatenate([slice_input.channels, slice_input.distance_px[None], targets])
        area_offset = 0.5 + example.in_volume * builder.slice_areas.max() / np.prod(builder.pixel_ratio) / 4
        return apply_random_symmetry(stack, rng), area_offset


def compute_energy_score(draws: Tensor, reader_masks: Tensor, image: Tensor, area_offset: Tensor) -> Tensor:
    """Compute 2 E d(draw, reader) - E d(draw, other draw), which is minimal when draws are distributed as readers are.

    The distance d is 1 - IoU plus the L1 distance between mask statistics, which affect features but hardly the IoU.

    Args:
        draws: Masks with values 0 or 1, of shape (batch, draws, size, size).
        reader_masks: Masks with values 0 or 1, of shape (batch, readers, size, size).
        image: Normalised intensities, of shape (batch, size, size).
        area_offset: An area added to every mask, of shape (batch,), which represents the lesion's other slices.

    Returns:
        The mean over the batch, as a scalar.
    """
    n = draws.shape[1]
    masks, area_offset = torch.cat([draws, reader_masks], dim=1), area_offset[:, None]
    flat_masks = masks.flatten(2)
    areas = flat_masks.sum(2) + area_offset
    intersections = flat_masks[:, :n] @ flat_masks.mT + area_offset[..., None]
    distances = 1 - intersections / (areas[:, :n, None] + areas[:, None] - intersections)
    statistics = _compute_mask_statistics(masks, image, areas, area_offset)
    distances = distances + (statistics[:, :n, None] - statistics[:, None]).abs().sum(3)
    between_draws = distances[..., :n] * (1 - torch.eye(n, device=draws.device))
    return 2 * distances[..., n:].mean() - between_draws.mean() * n / (n - 1)


def _compute_mask_statistics(masks: Tensor, image: Tensor, areas: Tensor, area_offset: Tensor) -> Tensor:
    """Compute each mask's size, roughness, elongation and intensity statistics, weighted relative to 1 for IoU."""
    horizontal_pairs = (masks[..., 1:] * masks[..., :-1]).sum((2, 3))
    vertical_pairs = (masks[..., 1:, :] * masks[..., :-1, :]).sum((2, 3))
    adjacent_pairs = horizontal_pairs + vertical_pairs
    perimeters = 4 * (areas - area_offset) - 2 * adjacent_pairs + 4 * area_offset.sqrt()
    coordinates = torch.arange(image.shape[1], device=image.device) - (image.shape[1] - 1) / 2
    y, x = coordinates[:, None].expand_as(image), coordinates.expand_as(image)
    maps = torch.stack([image, image**2, torch.exp(-2 * image.clamp(min=-1.2)), y, x, y * y, x * x, y * x], dim=3)
    moments = masks.flatten(2) @ maps.flatten(1, 2) / areas[..., None]
    mean, mean_square, darkness, mean_y, mean_x, mean_yy, mean_xx, mean_yx = moments.unbind(2)
    variance_y, variance_x, covariance = mean_yy - mean_y * mean_y, mean_xx - mean_x * mean_x, mean_yx - mean_y * mean_x
    total_variance = variance_y + variance_x + area_offset
    weighted_statistics = (
        0.25 * areas.log(),
        0.5 * (perimeters / areas.sqrt()).log(),
        0.25 * (variance_y - variance_x) / total_variance,
        0.5 * covariance / total_variance,
        0.1 * mean,
        0.15 * (mean_square - mean**2 + 0.01).sqrt(),
        0.05 * (darkness + 0.05).log(),
    )
    return torch.stack(weighted_statistics, dim=2)
