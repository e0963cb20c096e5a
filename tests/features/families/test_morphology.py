"""IBSI's morphological and local intensity features, against direct computations and known solids."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import optimize, special
from scipy.spatial import ConvexHull, distance
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from reliomics.features import extract_features
from reliomics.features.convex_hull import (
    build_convex_hull,
    find_minimum_box,
    find_minimum_ellipsoid,
    measure_ellipsoid,
)
from reliomics.imaging.peaks import PEAK_RADIUS_MM
from tests.support.features import create_image, generate_case, keep_largest_slice

CLASSES = {"shape": None, "morphology": None, "localintensity": None}


def extract_rows(image, masks, **setting):
    table = extract_features(image, masks, {"setting": {"ibsi": True, **setting}, "featureClass": CLASSES})
    return [row for _, row in table.rename(columns=lambda name: name.rpartition("_")[2]).iterrows()]


def test_intensity_features_match_sums_over_all_pairs():
    image, masks = generate_case()
    masks[2] = keep_largest_slice(masks[2])
    values, spacing = sitk.GetArrayFromImage(image).astype(float), image.GetSpacing()[::-1]
    all_points = np.argwhere(np.ones(values.shape)) * spacing
    for row, shape_mask in zip(extract_rows(image, masks, resegmentRange=[-50]), masks, strict=True):
        mask = shape_mask & (values >= -50)
        points, x = np.argwhere(mask) * spacing, values[mask]
        weights, d = distance.squareform(1 / distance.pdist(points)), x - x.mean()
        assert row.MoransI == pytest.approx(x.size * (d @ weights @ d) / weights.sum() / (d @ d), abs=1e-6)
        geary_sum = (weights * (x[:, None] - x) ** 2).sum()
        assert row.GearysC == pytest.approx((x.size - 1) * geary_sum / (2 * weights.sum() * (d @ d)), abs=1e-6)
        centroid = (np.argwhere(shape_mask) * spacing).mean(axis=0)
        assert row.CentreOfMassShift == pytest.approx(np.linalg.norm(x @ points / x.sum() - centroid))
        assert row.IntegratedIntensity == pytest.approx(row.MeshVolume * x.mean())
        is_in_sphere = distance.cdist(points, all_points) <= PEAK_RADIUS_MM
        means = is_in_sphere @ values.ravel() / is_in_sphere.sum(axis=1)
        assert [row.LocalPeak, row.GlobalPeak] == pytest.approx([means[x == x.max()].max(), means.max()])


@pytest.mark.parametrize("ibsi", [False, True])
def test_peak_sphere_extends_beyond_the_resampled_mask(ibsi):
    values, mask = np.full((21, 21, 21), 100.0), np.zeros((21, 21, 21), bool)
    values[9:12, 9:12, 9:12], mask[9:12, 9:12, 9:12] = 0, True
    setting = {
        "ibsi": ibsi,
        "resampledPixelSpacing": [0.5] * 3,
        "interpolator": "sitkNearestNeighbor",
        "padDistance": 1,
    }
    (row,) = extract_rows(create_image(values), mask, **setting)
    assert row.GlobalPeak == pytest.approx(100 * (1 - 27 / 1000), abs=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_hull_matches_that_of_the_whole_mesh(seed):
    rng, spacing = np.random.default_rng(seed), np.array([2.1, 0.9, 0.8])
    mask = generate_case(seed)[1][1] if seed % 2 else rng.random(rng.integers(1, 9, 3)) < rng.uniform(0.05, 0.9)
    mask.flat[mask.size // 2] = True
    expected = ConvexHull(marching_cubes(np.pad(mask, 1), 0.5)[0].astype(float) * spacing)
    hull = build_convex_hull(mask, spacing)
    assert [hull.volume, hull.area] == pytest.approx([expected.volume, expected.area])


def test_enclosing_solids_of_a_rotated_box():
    rng, sides = np.random.default_rng(0), np.array([2.0, 5, 11])
    corners = (np.argwhere(np.ones((2, 2, 2))) - 0.5) * sides
    face_points = np.eye(3) * sides * 0.6  # asymmetrical, outside the box but inside its ellipsoid
    rotation = Rotation.random(rng=rng)
    assert np.sort(find_minimum_box(ConvexHull(rotation.apply(corners) + 7))) == pytest.approx(sides)
    semi_axes = find_minimum_ellipsoid(ConvexHull(rotation.apply(np.vstack([corners, face_points])) + 7))
    assert semi_axes == pytest.approx(sides * np.sqrt(3) / 2, rel=1e-3)


def test_enclosing_solids_match_numerical_optimisation():
    hull = build_convex_hull(generate_case(3)[1][1], np.array([2.1, 0.9, 0.8]))
    points = hull.points[hull.vertices] - hull.points.mean(axis=0)
    rotations = Rotation.random(5000, rng=np.random.default_rng(0)).as_matrix()
    sampled_volume = np.ptp(points @ rotations, axis=1).prod(axis=1).min()
    assert 0.95 * sampled_volume < find_minimum_box(hull).prod() < 1.005 * sampled_volume

    def compute_slack(p):
        return 1 - ((points @ np.array([[p[0], p[3], p[4]], [0, p[1], p[5]], [0, 0, p[2]]]) + p[6:]) ** 2).sum(axis=1)

    optimum = optimize.minimize(
        lambda p: -np.log(p[:3]).sum(),
        [0.05] * 3 + [0] * 6,
        bounds=[(1e-3, 1)] * 3 + [(None, None)] * 6,
        constraints={"type": "ineq", "fun": compute_slack},
    )
    assert find_minimum_ellipsoid(hull).prod() == pytest.approx(np.exp(optimum.fun), rel=3e-4)


def test_ellipsoid_area_is_the_sum_of_the_legendre_series():
    a, b, c, degrees = 5, 3, 2, np.arange(200)
    alpha, beta = np.sqrt(1 - (b / a) ** 2), np.sqrt(1 - (c / a) ** 2)
    polynomials = special.eval_legendre(degrees, (alpha**2 + beta**2) / (2 * alpha * beta))
    area = 4 * np.pi * a * b * ((alpha * beta) ** degrees / (1 - 4 * degrees**2) * polynomials).sum()
    assert measure_ellipsoid(np.array([b, a, c])) == pytest.approx((40 * np.pi, area))


def test_densities_of_an_ellipsoid():
    z, y, x = np.ogrid[-12:13, -17:18, -22:23]
    mask = (z / 11.5) ** 2 + (y / 16.5) ** 2 + (x / 21.5) ** 2 <= 1
    (row,) = extract_rows(create_image(np.ones(mask.shape)), mask)
    assert row.VolumeDensityAxisAlignedBox == pytest.approx(np.pi / 6, rel=0.01)
    assert row.AreaDensityAxisAlignedBox == pytest.approx(row.SurfaceArea / (2 * (23 * 33 + 33 * 43 + 23 * 43)))
    assert row.VolumeDensityAxisAlignedBox <= row.VolumeDensityMinimumBox + 1e-12 < 0.55
    assert row.VolumeDensityApproximateEllipsoid == pytest.approx((5 / 4) ** 1.5, rel=0.01)  # a^2 = 5 variances, not 4
    assert 0.9 < row.VolumeDensityMinimumEllipsoid < row.VolumeDensityConvexHull < 1
    assert row.Asphericity == pytest.approx(np.cbrt(row.SurfaceArea**3 / (36 * np.pi * row.MeshVolume**2)) - 1)
    assert row[row.isna()].index.tolist() == ["GearysC", "MoransI"]  # the intensities are constant
