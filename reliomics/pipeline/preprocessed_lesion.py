"""A lesion on the grid of its profile, and the features of any masks within its box."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics.features import extract_features
from reliomics.features.subregions import VoxelIndex, measure_subregions
from reliomics.imaging.masks import BoundingBox, crop_image
from reliomics.profiles.profile import ProfileSettings
from reliomics.sampling.mask_stack import PackedMaskStack

MAX_BATCH_VOXELS = 100_000_000
"""The limit on masks times voxels for packed draws that are unpacked together to compute their features."""


@dataclass(frozen=True)
class PreprocessedLesion:
    """A lesion after a profile's preprocessing.

    Attributes:
        image: The preprocessed image.
        mask: The given outline, on the grid of `image`.
        box: The (z, y, x) slices within which all outlines lie.
        original: The image before preprocessing.
        digest: The lesion's digest before preprocessing, from which its seed is derived.
        is_quantitative: See `Lesion`.
        feature_slices: The slices of `box` on which features are computed: all, or the given outline's largest.
        device: Where the encoder of deep features runs.
    """

    image: sitk.Image
    mask: sitk.Image
    box: BoundingBox
    original: sitk.Image
    digest: str
    is_quantitative: bool = False
    feature_slices: slice = field(default_factory=lambda: slice(0, None))
    device: str = "cpu"

    def resample_original(self) -> sitk.Image:
        """Return the box in the original intensities, as a reader would see it, since clipping can erase an edge."""
        return sitk.Resample(
            self.original, crop_image(self.mask, self.box), sitk.Transform(), sitk.sitkLinear, 0, sitk.sitkFloat32, True
        )

    @property
    def given_mask(self) -> np.ndarray:
        """The given outline within the box, as a boolean (z, y, x) array."""
        return sitk.GetArrayViewFromImage(self.mask)[self.box] != 0

    def compute_features(
        self, masks: np.ndarray, settings: ProfileSettings, threads: int | None, engine: str
    ) -> pd.DataFrame:
        """Return the table of `compute_features_with_notes`."""
        return self.compute_features_with_notes(masks, settings, threads, engine)[0]

    def compute_features_with_notes(
        self, masks: np.ndarray, settings: ProfileSettings, threads: int | None, engine: str
    ) -> tuple[pd.DataFrame, tuple[str, ...]]:
        """Compute the features of each mask and of its subregions, and its deep features.

        Args:
            masks: Boolean masks within the box, of shape (mask, z, y, x).
            settings: The feature and subregion settings.
            threads: The number of threads. None uses every core.
            engine: "reliomics" or "pyradiomics".

        Returns:
            A table with a row per mask and a column per feature, and the reasons why any subregion has no features.
        """
        features, notes = self._compute_handcrafted_features(masks, settings, threads, engine)
        if settings.deep_features:
            features = pd.concat([features, self._compute_deep_features(masks, settings, threads)], axis=1)
        return features, notes

    def _compute_deep_features(self, masks: np.ndarray, settings: ProfileSettings, threads: int | None) -> pd.DataFrame:
        from reliomics.features.deep.extraction import extract_deep_features
        from reliomics.sampling.networks import choose_device, limit_threads

        assert settings.deep_features
        crop, device = crop_image(self.image, self.box), str(choose_device(self.device))
        with limit_threads(threads) if threads else nullcontext():
            return extract_deep_features(
                crop, self.given_mask, masks, settings.deep_features, device, self.feature_slices
            )

    def _compute_handcrafted_features(
        self, masks: np.ndarray, settings: ProfileSettings, threads: int | None, engine: str
    ) -> tuple[pd.DataFrame, tuple[str, ...]]:
        def extract_from_masks(box_masks: np.ndarray, start: VoxelIndex, names: list[str] | None) -> pd.DataFrame:
            params = settings.get_feature_params(self.is_quantitative)
            return extract_features(self.image, box_masks, params, threads, names=names, engine=engine, start=start)

        z, y, x = (axis.start for axis in self.box)
        z, masks = z + self.feature_slices.start, masks[:, self.feature_slices]
        batch_size = len(masks)
        if isinstance(masks, PackedMaskStack):
            batch_size = max(MAX_BATCH_VOXELS // math.prod(masks.shape[1:]), 1)
        batches = (np.asarray(masks[start : start + batch_size]) for start in range(0, len(masks), batch_size))
        lesion_features = pd.concat(
            [extract_from_masks(batch, (z, y, x), None) for batch in batches], ignore_index=True
        )
        if not settings.subregions:
            return lesion_features, ()
        planar = settings.region == "largest-slice"
        subregion_features, notes = measure_subregions(
            settings.subregions,
            self.image,
            np.asarray(masks),
            (z, y, x),
            list(lesion_features.columns),
            extract_from_masks,
            planar=planar,
        )
        return pd.concat([lesion_features, subregion_features], axis=1), notes
