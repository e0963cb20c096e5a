"""A written phantom is the same volume when ITK reads it."""

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.phantom import write_dicom


@pytest.mark.parametrize("angles", [(0, 0, 0), (0, 0, np.pi), (0.3, -0.2, 0.7)], ids=["axial", "flipped", "oblique"])
def test_series_keeps_the_geometry_and_the_nearest_integers(tmp_path, angles):
    values = np.random.default_rng(0).uniform(-1000, 1000, (3, 5, 6))
    image = sitk.GetImageFromArray(values)
    image.SetSpacing((0.8, 0.9, 2.5))
    image.SetOrigin((-40, 7, 11))
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), *angles).GetMatrix())
    write_dicom(image, image > 0, tmp_path)
    series = sitk.ReadImage(sorted(tmp_path.glob("ct*.dcm")))
    assert series.IsSameImageGeometryAs(image, 1e-3)
    assert np.abs(sitk.GetArrayFromImage(series) - values).max() <= 0.5
