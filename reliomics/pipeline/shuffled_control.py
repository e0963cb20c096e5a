"""The image of the voxel-shuffled control (after Welch et al. 2019), whose features depend only on size and shape.

Shuffling a patient's own voxels would keep their histogram, and with it the lesion's mean intensity and contrast.
Every lesion therefore gets voxels in random order from one distribution, which only the feature settings determine.
"""

import numpy as np
import SimpleITK as sitk

from reliomics.features.settings import FeatureSettings, Params
from reliomics.imaging.masks import make_image_like

_GREY_LEVEL_COUNT = 32


def make_shuffled_image(image: sitk.Image, params: Params, seed: int) -> sitk.Image:
    """Return independent, uniformly distributed voxels on the grid of `image`.

    Args:
        image: Supplies the grid only.
        params: The feature settings. The voxels fill an absolute `resegmentRange`, and otherwise span 32 bin widths.
        seed: The lesion's seed.
    """
    setting = FeatureSettings.load(params).setting
    limits = sorted(setting.resegmentRange or ()) if setting.resegmentMode == "absolute" else []
    low = limits[0] if limits else max(setting.lowerBinEdge or 0, 0)
    width = limits[1] - low if len(limits) == 2 else _GREY_LEVEL_COUNT * setting.binWidth
    voxels = np.random.default_rng(seed).random(image.GetSize()[::-1], np.float32)
    return make_image_like(np.float32(low) + np.float32(width) * voxels, image)
