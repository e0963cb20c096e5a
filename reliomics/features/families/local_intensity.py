"""IBSI's local intensity family: mean intensities in a sphere of 1 ml, which may extend beyond the mask."""

import numpy as np

from reliomics.features.families.base import Feature, FeatureFamily, FeatureUnit, RegionBatch, RegionCalculator
from reliomics.features.geometry import VoxelBox
from reliomics.imaging.peaks import PEAK_RADIUS_MM, compute_sphere_means


def _compute_peaks(batch: RegionBatch) -> np.ndarray:
    table = np.full((2, len(batch.regions)), np.nan)
    for crop in {region.crop for region in batch.regions}:
        masks = {lane: region.intensity_mask for lane, region in enumerate(batch.regions) if region.crop is crop}
        box = VoxelBox.enclose(mask.box for mask in masks.values())
        sphere_means = compute_sphere_means(crop.values, batch.spacing_mm, box.to_slices(crop.box))
        for lane, mask in masks.items():
            intensities = crop.get_values(mask.box)[mask.voxels]
            if np.isfinite(intensities).all():
                means = sphere_means[mask.box.to_slices(box)][mask.voxels]
                table[:, lane] = means[intensities == intensities.max()].max(), means.max()
    return table


LOCAL_INTENSITY = FeatureFamily(
    "localintensity",
    RegionCalculator(
        _compute_peaks,
        [Feature("LocalPeak", "VJGA", FeatureUnit.INTENSITY), Feature("GlobalPeak", "0F91", FeatureUnit.INTENSITY)],
        margin_mm=PEAK_RADIUS_MM,
    ),
)
