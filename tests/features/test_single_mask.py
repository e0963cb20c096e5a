"""A mask in a tile of its own is counted by strips of voxels. It must give what it gives among other masks."""

import numpy as np
import pytest

from reliomics.features import extract_features
from tests.support.features import (
    BAND_FAMILIES,
    assert_matches_pyradiomics,
    create_image,
    find_differences,
    generate_perturbed_masks,
    generate_smooth_noise,
)

SETTINGS = [
    {"binWidth": 150},  # runs that span several strips
    {"binWidth": 4, "symmetricalGLCM": False},  # more keys than a replicated histogram holds
    {"binWidth": 30, "weightingNorm": "euclidean", "distances": [1, 2], "gldm_a": 1},
    {"binWidth": 30, "force2D": True, "force2Ddimension": 2},
]


@pytest.mark.parametrize("width", [3, 13, 14, 15, 16, 17, 50])
@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_single_mask_matches_shared_counting_and_pyradiomics(setting, width):
    rng, shape = np.random.default_rng(width), (7, 18, width)
    image = create_image((100 * generate_smooth_noise(rng, shape, (1, 2, 6))).astype(np.int16))
    masks = generate_perturbed_masks(generate_smooth_noise(rng, shape, 1.5) > -1.2, 6, rng)
    params = {"setting": setting, "featureClass": BAND_FAMILIES}
    alone = assert_matches_pyradiomics(image, masks[:1], params)
    assert find_differences(alone.iloc[0], extract_features(image, masks, params).iloc[0]) == {}
