"""The criterion by which a sampler rejects the draws that have no features."""

from functools import partial

import numpy as np

from reliomics.imaging.masks import count_voxels
from reliomics.sampling.protocol import MaskFilter


def build_mask_filter(given_mask: np.ndarray, feature_slices: slice) -> MaskFilter:
    """Return a picklable filter that accepts the draws that are as measurable as `given_mask` on `feature_slices`."""
    has_texture = _has_texture(feature_slices, given_mask[None])[0]
    return partial(_has_texture if has_texture else _has_voxels, feature_slices)


def _has_voxels(feature_slices: slice, masks: np.ndarray) -> np.ndarray:
    """Return whether each mask is non-empty."""
    return count_voxels(masks[:, feature_slices]) > 0


def _has_texture(feature_slices: slice, masks: np.ndarray) -> np.ndarray:
    """Return whether each mask has neighbouring pixels along both in-plane axes, which texture features need."""
    return np.array(
        [
            (mask[:, 1:] & mask[:, :-1]).any() and (mask[..., 1:] & mask[..., :-1]).any()
            for mask in masks[:, feature_slices]
        ]
    )
