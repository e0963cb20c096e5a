import numpy as np
import SimpleITK as sitk

from reliomics.sampling import draw_outlines, sample_outlines
from tests.support.nodules import make_spherical_nodule


def test_erode_dilate_matches_itk():
    image, mask, _ = make_spherical_nodule()
    expected = [operation(mask, [1, 1, 0], sitk.sitkCross) for operation in (sitk.BinaryErode, sitk.BinaryDilate)]
    masks = sample_outlines(image, mask, sampler="erode-dilate")
    assert np.array_equal(masks, list(map(sitk.GetArrayFromImage, expected)))


def test_readers_returns_the_other_masks_and_counts_an_empty_one_as_rejected():
    image, mask, _ = make_spherical_nodule()
    other_mask = sitk.BinaryDilate(mask)
    draws = draw_outlines(image, mask, n=100, seed=0, sampler="readers", reader_masks=[other_mask, mask * 0])
    assert np.array_equal(draws.masks, [sitk.GetArrayFromImage(other_mask)])
    assert draws.rejected_count == 1 and "1 of the 2" in draws.notes[0]
