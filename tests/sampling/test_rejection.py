import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.imaging.masks import count_voxels
from reliomics.sampler_training.scores import compute_mean_dice
from reliomics.sampling import draw_outlines, sample_outlines
from reliomics.sampling.rejection import NoUsableDrawsError
from tests.support.nodules import make_spherical_nodule


def test_rejected_draws_are_redrawn_and_counted():
    image, mask, mask_array = make_spherical_nodule(single_slice=True)
    rejections = []

    def accept_larger_masks(masks):
        is_larger = count_voxels(masks) > mask_array.sum()
        rejections.extend(~is_larger)
        return is_larger

    draws = draw_outlines(image, mask, n=150, seed=0, sampler="geometric", mask_filter=accept_larger_masks)
    assert len(draws.masks) == 150 and (count_voxels(draws.masks) > mask_array.sum()).all()
    assert len({draw.tobytes() for draw in draws.masks}) == 150
    assert draws.rejected_count == sum(rejections) > 75
    assert "rejected and redrawn" in draws.notes[-1]


def test_sampling_fails_when_every_draw_is_rejected():
    image, mask, _ = make_spherical_nodule(single_slice=True)
    with pytest.raises(NoUsableDrawsError, match="too small to measure or had a Dice under"):
        draw_outlines(image, mask, n=50, seed=0, sampler="geometric", mask_filter=lambda masks: count_voxels(masks) < 0)


def test_every_draw_reaches_the_minimum_dice():
    image, mask, mask_array = make_spherical_nodule(2, single_slice=True)
    draws = draw_outlines(image, mask, n=300, seed=0, sampler="geometric")
    assert draws.rejected_count > 0
    assert min(compute_mean_dice(draw[None], mask_array) for draw in draws.masks) >= 0.3


def test_memory_mapped_draws_of_a_whole_scan_equal_those_of_a_crop():
    image, mask, _ = make_spherical_nodule(12)
    crop_draws = sample_outlines(image, mask, 10)
    padded_image, padded_mask = (sitk.ConstantPad(volume, (0, 0, 0), (300, 300, 64)) for volume in (image, mask))
    scan_draws = sample_outlines(padded_image, padded_mask, 10)
    assert scan_draws.size > 10**8 and scan_draws.flags.writeable
    assert np.array_equal(scan_draws[:, :-64, :-300, :-300], crop_draws)
    assert np.count_nonzero(scan_draws) == crop_draws.sum()
