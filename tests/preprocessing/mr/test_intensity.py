from math import exp

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from reliomics.core.errors import InputError
from reliomics.preprocessing.mr.bias import correct_bias
from reliomics.preprocessing.mr.intensity import apply_z_score, compute_landmarks, match_histogram
from reliomics.preprocessing.mr.susan import apply_susan_filter, denoise_image
from tests.support.synthetic_heads import make_brain, make_image

BRAIN = make_brain()
BRAIN_MASK = BRAIN > 0


def make_noisy_brain(seed, sd=3.0):
    return (BRAIN + np.random.default_rng(seed).normal(0, sd, BRAIN.shape)) * BRAIN_MASK


def test_susan_matches_explicit_weights():
    patch = np.array([[[10, 12, 10], [11, 10, 30], [10, 8, 10]]], float)
    # With sigma 1 and t 4, the weight is exp(-1/2 - d²/16) for a side, exp(-1 - d²/16) for a corner, 0 for the centre.
    sides = {12: exp(-0.5 - 4 / 16), 11: exp(-0.5 - 1 / 16), 30: exp(-0.5 - 400 / 16), 8: exp(-0.5 - 4 / 16)}
    corners = 4 * exp(-1)
    expected = (sum(value * weight for value, weight in sides.items()) + 10 * corners) / (sum(sides.values()) + corners)
    assert apply_susan_filter(patch, (1, 1, 1), sigma_mm=1, threshold=4)[0, 1, 1] == pytest.approx(expected)


def test_susan_replaces_isolated_spike_with_neighbour_median():
    patch = np.array([[[1, 2, 3], [4, 900, 6], [7, 8, 20]]], float)
    assert apply_susan_filter(patch, (1, 1, 1), 0.5, 4)[0, 1, 1] == 5


@given(st.integers(0, 99), st.sampled_from([0.5, 1.0]))
def test_susan_matches_formula_at_every_voxel(seed, sigma_mm):
    voxels, spacing = np.random.default_rng(seed).normal(50, 5, (2, 3, 4)), np.array([2, 1, 0.8])
    radii = np.maximum(1, (2 * sigma_mm / spacing).astype(int))
    actual = apply_susan_filter(voxels, spacing, sigma_mm, 9)
    for index in np.ndindex(voxels.shape):
        neighbours = [
            other
            for other in np.ndindex(voxels.shape)
            if other != index and (abs(np.subtract(other, index)) <= radii).all()
        ]
        squared_distances, values = (
            ((np.subtract(neighbours, index) * spacing) ** 2).sum(1),
            voxels[tuple(np.transpose(neighbours))],
        )
        weights = np.exp(-squared_distances / (2 * sigma_mm**2) - (values - voxels[index]) ** 2 / 81)
        assert actual[index] == pytest.approx(np.average(values, weights=weights))


def test_susan_reduces_noise_and_preserves_edges_and_background():
    denoised = sitk.GetArrayFromImage(denoise_image(make_image(make_noisy_brain(0)), 3.0))
    assert (denoised - BRAIN)[BRAIN_MASK].std() < 1.2
    assert not denoised[~BRAIN_MASK].any()


def test_n4_recovers_a_known_bias_field():
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in BRAIN.shape), indexing="ij")
    field = np.exp(0.25 * x - 0.15 * y * y + 0.1 * z)
    biased = make_noisy_brain(0, 1.0) * field
    corrected = sitk.GetArrayFromImage(correct_bias(make_image(biased), (30, 20), voxel_mm=6))
    estimated, expected = np.log(biased[BRAIN_MASK] / corrected[BRAIN_MASK]), np.log(field[BRAIN_MASK])
    assert np.corrcoef(estimated, expected)[0, 1] > 0.97
    assert (estimated - expected).std() < 0.25 * expected.std()
    assert abs(estimated.mean()) < 0.01


def test_n4_after_z_score_is_rejected():
    with pytest.raises(InputError, match="before any z-score"):
        correct_bias(apply_z_score(make_image(make_noisy_brain(0))))


@pytest.mark.parametrize("padding", [0, 20])
def test_z_score_is_independent_of_background_padding(padding):
    scores = sitk.GetArrayFromImage(apply_z_score(make_image(np.pad(7.5 * make_noisy_brain(0), padding)), 100))[
        np.pad(BRAIN_MASK, padding)
    ]
    assert (scores.mean(), scores.std()) == pytest.approx((0, 100), abs=0.01)


def test_blank_image_is_rejected():
    with pytest.raises(InputError, match="blank"):
        apply_z_score(make_image(np.zeros((5, 5, 5))))


def test_histogram_matching_agrees_with_itk():
    image, reference = make_image(make_noisy_brain(0, 6) ** 2 / 30), make_image(make_noisy_brain(1, 6))
    expected = sitk.GetArrayFromImage(sitk.HistogramMatching(image, reference, 128, 10, True))
    actual = sitk.GetArrayFromImage(match_histogram(image, compute_landmarks(reference)))
    assert abs(actual - expected).max() < 0.01
    assert np.median(actual[BRAIN_MASK]) == pytest.approx(np.median(make_noisy_brain(1, 6)[BRAIN_MASK]), abs=2)
