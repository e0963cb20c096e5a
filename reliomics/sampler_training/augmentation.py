"""Data augmentation, which simulates other scanners, preprocessing and orientations."""

import numpy as np
import torch
from torch import Tensor

from reliomics.core.cuda_runtime import preload_cuda_runtime

preload_cuda_runtime()

from monai import transforms  # noqa: E402

SYMMETRY_COUNT = 8


def augment_intensities(images: np.ndarray, rng: np.random.Generator) -> Tensor:
    """Apply random blur, noise and contrast to normalised slices of shape (batch, y, x).

    MONAI treats the batch axis as the channel axis.
    """
    augmented = torch.from_numpy(images)
    for transform in (
        transforms.RandGaussianSmooth(sigma_x=(0.3, 0.9), sigma_y=(0.3, 0.9), prob=0.2),
        transforms.RandGaussianNoise(prob=0.2, std=0.15),
        transforms.RandScaleIntensity(0.15, prob=0.5, channel_wise=True),
    ):
        transform.set_random_state(int(rng.integers(2**31)))
        augmented = torch.as_tensor(transform(augmented)).as_subclass(Tensor)
    return augmented


def clip_low_intensities(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Clip `image` from below, as a profile may, at a random level between the background and the lesion `mask`."""
    background_level, lesion_level = np.percentile(image, 20), np.median(image[mask])
    return np.maximum(image, background_level + rng.uniform(0, 0.6) * max(lesion_level - background_level, 0))


def apply_random_symmetry(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply one of the eight rotations and reflections of a square to the last two axes of `array`."""
    symmetry = int(rng.integers(SYMMETRY_COUNT))
    return np.rot90(array if symmetry < 4 else array[..., ::-1], symmetry, axes=(-2, -1))
