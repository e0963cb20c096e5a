import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.imaging.peaks import compute_sphere_means


def test_a_point_source_is_spread_over_one_millilitre():
    voxels = np.zeros((21, 41, 41))
    voxels[10, 20, 20] = 1
    assert compute_sphere_means(voxels, (1, 0.5, 0.5))[10, 20, 20] == pytest.approx(0.25 / 1000, rel=0.02)


def test_the_global_peak_of_the_ibsi_phantom_is_the_reference_value(real_data):
    image, mask = (sitk.ReadImage(real_data / "ibsi" / name) for name in ("phantom.nii.gz", "mask.nii.gz"))
    means = compute_sphere_means(sitk.GetArrayFromImage(image), image.GetSpacing()[::-1])
    assert means[sitk.GetArrayFromImage(mask) > 0].max() == pytest.approx(3.1, abs=0.005)
