import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

from reliomics.sampler_training.scores import (
    compute_coverage,
    compute_energy_distance,
    compute_ged,
    compute_surface_distances,
)
from tests.support.nodules import compute_radii


@given(st.integers(0, 2**16), st.floats(0, 1))
def test_ged_matches_scipy_jaccard_distances(seed, density):
    draws, readers = np.split(np.random.default_rng(seed).random((9, 6)) < density, [6])
    between, within_draws, within_readers = (
        cdist(first, second, "jaccard").mean()
        for first, second in ((draws, readers), (draws, draws), (readers, readers))
    )
    assert compute_ged(draws, readers) == pytest.approx(2 * between - within_draws - within_readers, abs=1e-12)


def test_energy_distance_and_coverage_of_normal_samples():
    rng = np.random.default_rng(0)
    draws, readers = rng.normal(size=2000), rng.normal(0, 2, size=2000)
    assert compute_energy_distance(draws, readers) == pytest.approx(stats.energy_distance(draws, readers) ** 2)
    assert compute_coverage(draws, readers) == pytest.approx(2 * stats.norm.cdf(1.645 / 2) - 1, abs=0.03)


def test_the_surface_distance_of_concentric_spheres_is_the_difference_of_their_radii():
    radii_mm = compute_radii(30, spacing_mm := (0.6, 0.5, 0.4), single_slice=False, margin_mm=1)
    spheres = np.stack([radii_mm <= radius_mm for radius_mm in (15, 10, 8)])
    distances_mm = compute_surface_distances(spheres, [(0, 1), (1, 0), (1, 2), (2, 2)], spacing_mm)
    assert distances_mm == pytest.approx([5, 5, 2, 0], abs=0.5)
