"""Loads an encoder, and computes the deep features of a lesion's outlines."""

from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import SimpleITK as sitk
import torch

from reliomics.core.errors import InputError
from reliomics.features.deep.bundle_encoder import BundleEncoder
from reliomics.features.deep.feature_map import FeatureMap
from reliomics.features.deep.settings import DeepFeatureSettings
from reliomics.features.deep.slice_encoder import SliceEncoder
from reliomics.imaging.bundle import METADATA_FILE


class Encoder(Protocol):
    """A pretrained network. `revision` and `sha256` are as in `DeepFeatureSettings`."""

    revision: str | None
    sha256: str

    @property
    def feature_count(self) -> int:
        """The number of channels of the feature map."""

    def encode(self, crop: sitk.Image, lesion_slices: np.ndarray, settings: DeepFeatureSettings) -> FeatureMap:
        """Return the feature map of `crop`, in which the lesion lies on the slices with indices `lesion_slices`."""


@lru_cache(maxsize=2)
def load_encoder(model: str, revision: str | None, device: str, allow_code: bool) -> Encoder:
    """Load a bundle or a transformers model onto a torch device, once per process.

    Raises:
        InputError: If `model` cannot be found or loaded, is a bundle and `allow_code` is false, or needs transformers,
            which is not installed.
    """
    if Path(model).is_absolute() and (Path(model) / METADATA_FILE).is_file():
        if not allow_code:
            raise InputError(
                f"the profile's deep_features names the MONAI bundle {model}, whose code is run only if you name it "
                "yourself: if you trust the bundle, give its directory as --deep-features (and delete a deep_features "
                "key that has no sha256)"
            )
        return BundleEncoder(Path(model), device)
    return SliceEncoder(model, revision, device)


def load_verified_encoder(settings: DeepFeatureSettings, device: str) -> Encoder:
    """Return the encoder of `settings`, or raise `InputError` if its digest is not the recorded one."""
    encoder = load_encoder(settings.model, settings.revision, device, settings.allows_code)
    if encoder.sha256 != settings.sha256:
        raise InputError(
            f"the encoder {settings.model} has the digest {encoder.sha256[:12]}, and the profile was made with "
            f"{settings.sha256[:12]}: give the original weights with --deep-features"
        )
    return encoder


def extract_deep_features(
    crop: sitk.Image,
    given_mask: np.ndarray,
    masks: np.ndarray,
    settings: DeepFeatureSettings,
    device: str,
    slices: slice = slice(None),
) -> pd.DataFrame:
    """Encode `crop` once, and average its feature map over each mask.

    Args:
        crop: The image around the lesion.
        given_mask: The given outline as a (z, y, x) array on the grid of `crop`. It selects the slices to encode.
        masks: Boolean masks on that grid, of shape (mask, z, y, x).
        settings: The encoder and its input.
        device: The torch device.
        slices: The slices of the masks to measure.

    Returns:
        A row per mask and a column per feature.
    """
    encoder = load_verified_encoder(settings, device)
    slice_indices = np.arange(len(given_mask))[slices]
    lesion_slices = slice_indices[given_mask[slices].any(axis=(1, 2))]
    # TF32 convolutions would make a GPU's features differ from a CPU's in the third digit.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        feature_map = encoder.encode(crop, lesion_slices, settings)
    return pd.DataFrame(feature_map.pool(masks[:, slices], slice_indices[0]), columns=settings.list_feature_names())
