import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from reliomics.sampling.slice_masks import remove_islands_and_holes


@given(st.integers(0, 2**16), st.integers(1, 19), st.integers(1, 12), st.integers(1, 12), st.floats(0.2, 0.8))
def test_removal_of_islands_and_holes_matches_scipy_propagation(seed, draw_count, height, width, density):
    rng = np.random.default_rng(seed)
    masks, given_mask = rng.random((draw_count, height, width)) < density, rng.random((height, width)) < rng.random()
    for mask, actual in zip(masks, remove_islands_and_holes(masks, given_mask), strict=True):
        lesion = ndimage.binary_propagation(mask & given_mask, np.ones((3, 3)), mask)
        assert np.array_equal(actual, ~ndimage.binary_propagation(~lesion & ~given_mask, mask=~lesion))
