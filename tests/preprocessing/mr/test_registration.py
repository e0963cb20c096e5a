import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.files import read_image
from reliomics.imaging.masks import resample_mask
from reliomics.preprocessing.mr.registration import register_images
from reliomics.preprocessing.mr.steps import Register
from tests.support.overlap import compute_dice
from tests.support.synthetic_heads import make_brain, make_image

T1, T2 = make_image(make_brain()), make_image(make_brain(grey=120, white=80, fluid=200))


def displace_image(image, degrees=(6, -4, 9), shift_mm=(7, -11, 4)):
    """Return the image with its geometry moved rigidly, and the transform from old to new points."""
    centre = image.TransformContinuousIndexToPhysicalPoint([n / 2 for n in image.GetSize()])
    transform = sitk.Euler3DTransform(centre, *np.radians(degrees), shift_mm)
    return sitk.TransformGeometry(image, transform.GetInverse()), transform


def compute_max_error_mm(estimated, expected, image):
    points = [
        image.TransformIndexToPhysicalPoint(index[::-1].tolist())
        for index in np.argwhere(sitk.GetArrayFromImage(image))[::200]
    ]
    return max(
        np.linalg.norm(np.subtract(estimated.TransformPoint(point), expected.TransformPoint(point))) for point in points
    )


def test_known_transform_is_recovered_between_sequences():
    moving, expected = displace_image(T2)
    assert compute_max_error_mm(sitk.Transform(), expected, T1) > 15
    assert compute_max_error_mm(register_images(T1, moving), expected, T1) < 0.75


def test_known_transform_is_recovered_on_real_flair(real_data):
    t1, flair = (read_image(real_data / "brain" / f"Brats18_CBICA_ABM_1_{name}.nii.gz") for name in ("t1", "flair"))
    moving, expected = displace_image(flair)
    assert compute_max_error_mm(register_images(t1, moving), expected, t1) < 1.5


def test_column_registration_aligns_image_with_mask():
    ventricle = sitk.Cast(T1, sitk.sitkInt16) == 25
    misaligned = sitk.Resample(displace_image(T2, (0, 0, 4), (6, -3, 3))[0], T2)
    image, mask = Register(column="t1").apply(misaligned, ventricle, {"t1": T1})
    is_lesion = sitk.GetArrayFromImage(mask) != 0
    assert sitk.GetArrayFromImage(misaligned)[is_lesion].mean() < 165
    assert sitk.GetArrayFromImage(image)[is_lesion].mean() > 180


def test_atlas_registration_preserves_physical_mask_position(tmp_path):
    sitk.WriteImage(T1, tmp_path / "atlas.nrrd")
    patient = displace_image(T2)[0]
    ventricle = sitk.Cast(patient, sitk.sitkInt16) == 200
    image, mask = Register(atlas=tmp_path / "atlas.nrrd").apply(patient, ventricle)
    assert image.GetSize() == T1.GetSize()
    assert compute_dice(sitk.GetArrayFromImage(mask) != 0, sitk.GetArrayFromImage(T1) == 25) > 0.95
    assert compute_dice(sitk.GetArrayFromImage(resample_mask(mask, patient)), sitk.GetArrayFromImage(ventricle)) > 0.95


def test_unrelated_images_are_rejected():
    rod = np.zeros((8, 8, 150))
    rod[2:6, 2:6, 2:-2] = np.arange(146) % 7 + 5
    with pytest.raises(InputError, match="registration failed"):
        register_images(T1, make_image(rod))
