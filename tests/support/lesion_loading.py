"""Loading helpers and assertions for the imaging tests, and their default image and mask."""

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.inventory import find_outlines
from tests.support.dicom_builders import PATIENT_NAME, make_seg, make_tumour, write_datasets

IMAGE, MASK = make_tumour()
to_array = sitk.GetArrayFromImage


def load_lesions(path, margin_mm=None, **options):
    """Load every outline under `path`. `options` are passed to `find_outlines`."""
    with find_outlines(path, **options) as inventory:
        return [outline.load(margin_mm) for outline in inventory.outlines]


def load_single_lesion(path, margin_mm=None, **options):
    (lesion,) = load_lesions(path, margin_mm, **options)
    return lesion


def write_and_load(directory, slices, **options):
    """Write `slices` with `MASK` as a SEG, and load the lesion."""
    return load_single_lesion(write_datasets(directory, *slices, make_seg(slices, {"GTV": MASK})), **options)


def assert_images_equal(actual, expected, atol=0.0, atol_mm=1e-4):
    """Assert equal voxels within `atol`, and equal geometry within `atol_mm`."""
    np.testing.assert_allclose(to_array(actual), to_array(expected), rtol=0, atol=atol)
    np.testing.assert_allclose(actual.GetSpacing(), expected.GetSpacing(), rtol=1e-7)
    np.testing.assert_allclose(actual.GetOrigin(), expected.GetOrigin(), atol=atol_mm)
    np.testing.assert_allclose(actual.GetDirection(), expected.GetDirection(), atol=atol_mm)


def assert_lesion_equal(lesion, image=IMAGE, mask=MASK, **tolerances):
    assert_images_equal(lesion.image, image, **tolerances)
    assert_images_equal(lesion.mask, mask, **tolerances)


def get_load_error(path, margin_mm=None, **options):
    """Return the message of the InputError that loading raises, and assert that it is one line without PatientName."""
    with pytest.raises(InputError) as error_info:
        load_lesions(path, margin_mm, **options)
    message = str(error_info.value)
    assert "\n" not in message
    assert not any(part in message for part in PATIENT_NAME.split("^"))
    return message
