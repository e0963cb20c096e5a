"""Properties of the samplers' draws, through the public entry points."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage
from threadpoolctl import threadpool_info, threadpool_limits

from reliomics.core.errors import InputError
from reliomics.imaging.masks import count_voxels
from reliomics.sampler_training.scores import compute_mean_dice
from reliomics.sampling import SAMPLER_NAMES, Draws, Sampler, find_sampler, learned, sample_outlines
from tests.support.nodules import array_to_image, compute_radii, make_spherical_nodule

OUTLINE_CONDITIONED_SAMPLERS = ["learned", "geometric"]
RANDOM_SAMPLERS = [*OUTLINE_CONDITIONED_SAMPLERS, "phiseg"]


@pytest.mark.parametrize("name", SAMPLER_NAMES)
def test_every_built_in_sampler_implements_the_protocol(name):
    sampler = find_sampler(name)
    assert isinstance(sampler, Sampler) and sampler.name == name
    assert all(path.is_file() for path in sampler.files)


def test_a_custom_sampler_is_accepted_in_place_of_a_name():
    class TranslationSampler:
        name, files = "translation", ()

        def draw(self, request):
            offsets = request.rng.integers(-2, 3, request.draw_count)
            return Draws(np.stack([np.roll(request.mask, offset, axis=2) for offset in (0, *offsets)]), self.name)

    image, mask, mask_array = make_spherical_nodule()
    masks = sample_outlines(image, mask, 7, sampler=TranslationSampler())
    assert masks.shape == (7, *mask_array.shape) and (count_voxels(masks) == mask_array.sum()).all()


@pytest.mark.parametrize("sampler", RANDOM_SAMPLERS)
def test_draws_depend_only_on_the_seed_and_leave_torch_state_unchanged(sampler):
    image, mask, mask_array = make_spherical_nodule(9, (3, 0.7, 0.7))
    thread_count, rng_state = torch.get_num_threads(), torch.get_rng_state()
    masks = sample_outlines(image, mask, 6, 1, sampler)
    torch.set_num_threads(3)
    try:
        repeated_masks = sample_outlines(image, mask, 6, 1, sampler, device="CPU")
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(thread_count)
    assert masks.shape == (6, *mask_array.shape) and masks.dtype == bool
    assert np.array_equal(masks, repeated_masks)
    assert not np.array_equal(masks, sample_outlines(image, mask, 6, 2, sampler))
    assert torch.equal(rng_state, torch.get_rng_state()) and torch.is_grad_enabled()


def test_concurrent_sampling_restores_the_blas_thread_limit():
    image, mask, _ = make_spherical_nodule(60, single_slice=True)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        expected_info = threadpool_info()
        results = list(pool.map(lambda _: sample_outlines(image, mask, sampler="geometric"), range(16)))
        assert threadpool_info() == expected_info
    assert all(np.array_equal(results[0], masks) for masks in results)


@pytest.mark.parametrize("sampler", OUTLINE_CONDITIONED_SAMPLERS)
@pytest.mark.parametrize("diameter_mm", [3, 12, 50, 150])
def test_the_spread_is_nonzero_and_bounded_at_any_diameter(sampler, diameter_mm):
    image, mask, mask_array = make_spherical_nodule(diameter_mm, (3, 0.8, 0.8), single_slice=True)
    masks = sample_outlines(image, mask, sampler=sampler)
    low, high = np.percentile(count_voxels(masks) / mask_array.sum(), [5, 95])
    min_change = min(0.05, 2 / diameter_mm)  # a change of 0.5 mm in radius
    assert low < 1 - min_change and high > 1 + min_change
    assert (0.6 if diameter_mm < 5 else 0.8) < compute_mean_dice(masks, mask_array) < 0.995
    if sampler == "learned":
        max_shift_mm = ndimage.distance_transform_edt(~mask_array, 0.8)[masks.any(axis=0)].max()
        assert max_shift_mm <= (12.5 if diameter_mm > 80 else 8.5)


@pytest.mark.parametrize("sampler", OUTLINE_CONDITIONED_SAMPLERS)
def test_the_relative_spread_depends_weakly_on_the_pixel_size(sampler):
    area_sds = []
    for pixel_mm in [(0.25, 0.25), (0.7, 0.7), (0.4, 1.2), (1.4, 1.4)]:
        image, mask, mask_array = make_spherical_nodule(24, (1, *pixel_mm), single_slice=True)
        area_sds.append(np.std(count_voxels(sample_outlines(image, mask, 200, sampler=sampler)) / mask_array.sum()))
    assert max(area_sds) < 2 * min(area_sds)


@pytest.mark.parametrize("sampler", OUTLINE_CONDITIONED_SAMPLERS)
def test_adjacent_slices_are_correlated_and_the_axial_extent_varies(sampler):
    image, mask, mask_array = make_spherical_nodule(17, (2, 0.7, 0.7))
    areas = sample_outlines(image, mask, sampler=sampler).sum(axis=(2, 3))
    first, *_, last = outlined_indices = np.flatnonzero(mask_array.any(axis=(1, 2)))
    middle = int(outlined_indices.mean())
    assert np.corrcoef(areas[:, middle], areas[:, middle + 1])[0, 1] > 0.5
    assert areas[:, middle].all()
    if sampler == "learned":
        assert (areas[:, last + 1] <= areas[:, last]).all()
    assert 0 < np.mean(areas[:, last + 1] > 0) < 0.8
    assert 0 < np.mean(areas[:, first] == 0) < 0.8


@pytest.mark.parametrize("sampler", OUTLINE_CONDITIONED_SAMPLERS)
def test_the_range_of_sizes_varies_less_between_seeds_than_that_of_independent_draws(sampler):
    image, mask, _ = make_spherical_nodule(15, single_slice=True)
    areas = np.array([count_voxels(sample_outlines(image, mask, seed=seed, sampler=sampler)) for seed in range(20)])
    independent_areas = np.random.default_rng(0).choice(areas.ravel(), (500, 100))
    actual_sd, independent_sd = (np.std(np.percentile(x, [5, 50, 95], axis=1), 1) for x in (areas, independent_areas))
    assert actual_sd.mean() < 0.75 * independent_sd.mean()


@pytest.mark.parametrize("sampler", OUTLINE_CONDITIONED_SAMPLERS)
@pytest.mark.parametrize("margin_mm", [-2, 0, 3])
def test_the_median_volume_is_the_given_one_whatever_the_readers_margin(sampler, margin_mm):
    image, _, _ = make_spherical_nodule(30, spacing_mm := (3, 1, 1))
    mask_array = compute_radii(30, spacing_mm, single_slice=False) <= 15 + margin_mm
    masks = sample_outlines(image, array_to_image(mask_array, spacing_mm), sampler=sampler)
    tolerance = 0.03 if sampler == "learned" else 0.05  # geometric is centred over a cohort, not for each lesion
    assert np.median(count_voxels(masks)) == pytest.approx(mask_array.sum(), rel=tolerance)


@pytest.mark.parametrize("name", OUTLINE_CONDITIONED_SAMPLERS)
def test_the_consensus_of_a_large_lesions_draws_is_the_given_outline(name):
    image, mask, mask_array = make_spherical_nodule(30, (3, 1, 1))
    draws = sample_outlines(image, mask, 100, sampler=name)
    consensus_dice = compute_mean_dice((draws.mean(axis=0) > 0.5)[None], mask_array)
    assert 1 - consensus_dice < 0.5 * (1 - compute_mean_dice(draws, mask_array))


def test_geometric_shifts_on_a_single_slice_do_not_shrink_in_large_lesions():
    radii = np.hypot(*np.ogrid[-80:81, -80:81])[None]
    radius_sds = []
    for radius in (12, 45):
        mask = radii <= radius
        draws = sample_outlines(mask * 100.0, mask, n=200, sampler="geometric", spacing_mm=(3, 1, 1))
        radius_sds.append(np.sqrt(draws.sum(axis=(1, 2, 3)) / np.pi).std())
    assert radius_sds[1] == pytest.approx(radius_sds[0], rel=0.15)


def test_learned_draws_do_not_depend_on_the_batch_size(monkeypatch):
    image, mask, _ = make_spherical_nodule(20)
    expected = sample_outlines(image, mask, 20)
    monkeypatch.setitem(learned.MAX_BATCH_PIXELS, "cpu", learned.MAX_BATCH_PIXELS["cuda"])
    assert np.count_nonzero(sample_outlines(image, mask, 20) != expected) <= 1e-4 * expected.sum()


def test_learned_is_invariant_to_intensity_units_and_to_the_field_of_view():
    image, mask, mask_array = make_spherical_nodule(single_slice=True)
    expected = sample_outlines(image, mask, 20)
    assert np.mean(sample_outlines(sitk.Cast(image, sitk.sitkFloat32) / 8 + 100, mask, 20) != expected) < 1e-4
    padded_image, padded_mask = (sitk.ConstantPad(volume, [0, 0, 0], [400, 300, 0]) for volume in (image, mask))
    _, height, width = mask_array.shape
    assert np.array_equal(sample_outlines(padded_image, padded_mask, 20)[..., :height, :width], expected)


def test_learned_shifts_a_biased_outline_towards_the_edge_in_the_image():
    image, _, (true_mask,) = make_spherical_nodule(12, single_slice=True)
    area_ratios = []
    for biased in (ndimage.binary_erosion(true_mask, iterations=2), ndimage.binary_dilation(true_mask, iterations=3)):
        masks = sample_outlines(image, array_to_image(biased[None], image.GetSpacing()[::-1]))
        area_ratios.append(np.median(count_voxels(masks)) / biased.sum())
    assert area_ratios[0] > 1.05 and area_ratios[1] < 0.95


@pytest.mark.parametrize("sampler", RANDOM_SAMPLERS)
def test_draws_exclude_a_neighbouring_nodule(sampler):
    image, mask, mask_array = make_spherical_nodule(10, single_slice=True)
    voxels, neighbour_mask = sitk.GetArrayFromImage(image), np.roll(mask_array, 22, axis=2)
    two_nodules = array_to_image(np.maximum(voxels, np.roll(voxels, 22, axis=2)), image.GetSpacing()[::-1])
    masks = sample_outlines(two_nodules, mask, 30, sampler=sampler)
    assert not (masks & ndimage.binary_erosion(neighbour_mask[0], iterations=2)).any()


@pytest.mark.parametrize("sampler", OUTLINE_CONDITIONED_SAMPLERS)
@pytest.mark.parametrize("box", [np.s_[:, 30:, 30:], np.s_[11:13, 28:36, 28:36], np.s_[11:12, 31:32, 31:32]])
def test_an_outline_may_touch_the_border_or_fill_the_image(sampler, box):
    image, _, mask_array = make_spherical_nodule()
    cropped = (array_to_image(array[box], (2, 0.7, 0.7)) for array in (sitk.GetArrayFromImage(image), mask_array))
    assert compute_mean_dice(sample_outlines(*cropped, 10, sampler=sampler), mask_array[box]) > 0.7


def test_invalid_arguments_raise_specific_errors():
    image, mask, mask_array = make_spherical_nodule(single_slice=True)
    translated_mask = sitk.Image(mask)
    translated_mask.SetOrigin((3, 0, 0))
    image_with_nan = array_to_image(np.where(mask_array, np.nan, 0), image.GetSpacing()[::-1])
    for message, overrides in {
        "mask is empty": {"mask": mask * 0},
        "mask size": {"mask": mask[1:, :, :]},
        "mask origin": {"mask": translated_mask},
        "NaN": {"image": image_with_nan},
        "must be a scalar": {"image": sitk.Compose(image, image)},
        "at least 1, got 0": {"n": 0},
        "non-negative integer, got -1": {"seed": -1},
        "no sampler 'unet'": {"sampler": "unet"},
        "no device 'cuda:99'": {"device": "cuda:99"},
        "second reader": {"sampler": "readers"},
    }.items():
        with pytest.raises(InputError, match=message):
            sample_outlines(**{"image": image, "mask": mask} | overrides)


def test_geometric_does_not_import_torch_and_learned_does_not_import_monai(pytestconfig):
    script = """
import sys
from reliomics.sampling import sample_outlines
from tests.support.nodules import make_spherical_nodule
for sampler, module in (("geometric", "torch"), ("erode-dilate", "torch"), ("learned", "monai")):
    sample_outlines(*make_spherical_nodule(single_slice=True)[:2], 2, 0, sampler)
    assert module not in sys.modules, sampler
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=pytestconfig.rootpath)


@pytest.mark.gpu
@pytest.mark.parametrize("sampler", ["learned", "phiseg"])
def test_gpu_draws_are_reproducible_and_match_cpu_draws(sampler):
    image, mask, _ = make_spherical_nodule()
    cpu_masks, gpu_masks = (sample_outlines(image, mask, 20, 0, sampler, device=device) for device in ("cpu", "cuda"))
    assert np.count_nonzero(cpu_masks != gpu_masks) <= 1e-4 * cpu_masks.sum()
    assert np.array_equal(gpu_masks, sample_outlines(image, mask, 20, 0, sampler, device="cuda"))
