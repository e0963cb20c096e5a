import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from skimage import measure

from reliomics.imaging.diameters import compute_longest_diameters_mm


def make_mask(voxels, spacing_mm):
    mask = sitk.GetImageFromArray(np.asarray(voxels, np.uint8))
    mask.SetSpacing(spacing_mm[::-1])
    return mask


def test_an_ellipsoid_has_the_lengths_of_its_axes():
    z, y, x = np.ogrid[-40:41:2, -30:31:0.5, -30:31:0.5]
    mask = make_mask((z / 35) ** 2 + (y / 10) ** 2 + (x / 20) ** 2 <= 1, (2, 0.5, 0.5))
    assert compute_longest_diameters_mm(mask) == pytest.approx((40, 70), abs=0.6)


@given(st.integers(0, 10**6), st.tuples(*[st.integers(1, 6)] * 3), st.tuples(*[st.floats(0.4, 5)] * 3))
def test_diameters_are_those_of_scikit_image_meshes(seed, shape, spacing_mm):
    voxels = np.random.default_rng(seed).random(shape) < 0.3
    voxels[0, 0, 0] = True
    padded = np.pad(voxels, 1).astype(float)
    contours = [np.concatenate(measure.find_contours(plane, 0.5)) * spacing_mm[1:] for plane in padded if plane.any()]
    vertices = measure.marching_cubes(padded, 0.5, spacing=spacing_mm)[0]
    expected = max(pdist(contour).max() for contour in contours), pdist(vertices).max()
    assert compute_longest_diameters_mm(make_mask(voxels, spacing_mm)) == pytest.approx(expected, rel=1e-5)
