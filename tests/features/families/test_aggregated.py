"""IBSI's texture families and their aggregations, against matrices that are counted one voxel at a time."""

import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from reliomics.features import extract_features
from tests.support.features import create_image, find_differences, generate_case, keep_largest_slice
from tests.support.ibsi import FURTHER_FAMILIES, IBSI_CLASSES

BIN_WIDTH, LOWER_LIMIT = 60, -150


def list_offsets(dimension_count):
    return [offset for offset in itertools.product((-1, 0, 1), repeat=dimension_count) if any(offset)]


def count_matrices(levels, shape_mask):
    """Return each family's matrices, by direction, of a 2D or 3D array of gray levels that is 0 outside the mask."""
    levels, offsets = np.pad(levels, 1), list_offsets(levels.ndim)
    voxels, directions = np.argwhere(levels), offsets[: len(offsets) // 2]
    matrices = {name: [Counter() for _ in directions] for name in ("glcm", "glrlm")}
    matrices |= {name: [Counter()] for name in ("glszm", "gldzm", "gldm", "ngtdm")}
    for voxel in voxels:
        level, neighbours = levels[*voxel], levels[*(voxel + offsets).T]
        matrices["gldm"][0][level, 1 + (neighbours == level).sum()] += 1
        if neighbours.any():
            matrices["ngtdm"][0][level, abs(level - neighbours[neighbours > 0].mean())] += 1
        for index, direction in enumerate(map(np.array, directions)):
            if other := neighbours[index]:
                matrices["glcm"][index].update([(level, other), (other, level)])
            if levels[*(voxel - direction)] != level:
                length = next(k for k in itertools.count(1) if levels[*(voxel + k * direction)] != level)
                matrices["glrlm"][index][level, length] += 1
    distances = ndimage.distance_transform_cdt(np.pad(shape_mask, 1), "taxicab")
    for level in np.unique(levels[levels > 0]):
        labels, zone_count = ndimage.label(levels == level, np.ones((3,) * levels.ndim))
        for zone in range(1, zone_count + 1):
            matrices["glszm"][0][level, (labels == zone).sum()] += 1
            matrices["gldzm"][0][level, distances[labels == zone].min()] += 1
    return matrices


def evaluate_matrix(family, matrix, max_level, voxel_count):
    """Return some features of a matrix, chosen so that any miscounted cell changes one."""
    (i, j), n = np.array(list(matrix), float).T, np.array(list(matrix.values()))
    p = n / n.sum()
    entropy = -p @ np.log2(p)
    if family == "ngtdm":
        weighted_sum = sum(p[i == level].sum() * (n @ (j * (i == level))) for level in set(i))
        return {"Coarseness": 1 / weighted_sum if weighted_sum else 1e6}
    return {
        "glcm": {
            "JointEntropy": entropy,
            "Dissimilarity": p @ abs(i - j),
            "SumVariance": p @ (i + j - p @ (i + j)) ** 2,
            "Idn": p @ (1 / (1 + abs(i - j) / max_level)),
        },
        "glrlm": {
            "RunEntropy": entropy,
            "LongRunHighGrayLevelEmphasis": p @ (i * j) ** 2,
            "RunPercentage": 1 / (p @ j or 1),
        },
        "glszm": {"ZoneEntropy": entropy, "LargeAreaHighGrayLevelEmphasis": p @ (i * j) ** 2},
        "gldzm": {
            "ZoneDistanceEntropy": entropy,
            "LargeDistanceHighGrayLevelEmphasis": p @ (i * j) ** 2,
            "ZoneDistanceVariance": p @ (j - p @ j) ** 2,
            "ZonePercentage": n.sum() / voxel_count,
        },
        "gldm": {
            "DependenceEnergy": p @ p,
            "DependencePercentage": n.sum() / voxel_count,
            "GrayLevelNonUniformityNormalized": p @ (i[:, None] == i) @ p,
        },
    }[family]


def compute_expected_features(levels, shape_mask, axis):
    slices = [
        pair for pair in zip(*(np.moveaxis(a, axis, 0) for a in (levels, shape_mask)), strict=True) if pair[0].any()
    ]
    slice_matrices, volume_matrices = [count_matrices(*pair) for pair in slices], count_matrices(levels, shape_mask)
    voxel_count, expected = np.count_nonzero(levels), {}
    for family, directional_matrices in volume_matrices.items():
        by_slice = [matrices[family] for matrices in slice_matrices]
        extents = {  # for each group of voxels, its matrices by direction and its size
            "2D": [(matrices, np.count_nonzero(pair[0])) for matrices, pair in zip(by_slice, slices, strict=True)],
            "2p5D": [([sum(matrices, Counter()) for matrices in zip(*by_slice, strict=True)], voxel_count)],
            "3D": [(directional_matrices, voxel_count)],
        }
        suffixes = ["Averaged", "Merged"] if len(directional_matrices) > 1 else [""]
        for (extent, groups), suffix in itertools.product(extents.items(), suffixes):
            rows = [
                evaluate_matrix(family, matrix, levels.max(), size)
                for matrices, size in groups
                for matrix in ([sum(matrices, Counter())] if suffix == "Merged" else matrices)
                if matrix
            ]
            expected |= pd.DataFrame(rows).mean().add_prefix(f"original_{family}{extent}{suffix}_").to_dict()
    return pd.Series(expected)


@pytest.mark.parametrize(("axis", "force_2d"), [(0, False), (1, True), (2, False)])
def test_aggregations_match_direct_counts(axis, force_2d):
    rng = np.random.default_rng(axis)
    values = (400 * ndimage.gaussian_filter(rng.normal(size=(8, 11, 12)), 0.8)).round()
    _, masks = generate_case(axis, values.shape)
    masks = np.array([*ndimage.binary_dilation(masks[:2], axes=(1, 2, 3)), keep_largest_slice(masks[0])])
    masks[0, 0, 0, 0], values[0, 0, 0] = True, 70  # a voxel without neighbours
    masks[1, -1, -1, :2], values[-1, -1, :2] = True, 10  # pairs in one direction only
    setting = {"ibsi": True, "binWidth": BIN_WIDTH, "resegmentRange": [LOWER_LIMIT], "force2Ddimension": axis}
    params = {"setting": setting | {"force2D": force_2d}, "featureClass": dict.fromkeys(FURTHER_FAMILIES)}
    table = extract_features(create_image(values), masks, params)
    for row, mask in enumerate(masks):
        levels = np.where(mask & (values >= LOWER_LIMIT), (values - LOWER_LIMIT) // BIN_WIDTH + 1, 0).astype(int)
        assert find_differences(table.iloc[row], compute_expected_features(levels, mask, axis)) == {}
    plain, named = (table.filter(like=f"_gldzm{suffix}_") for suffix in ("", "2p5D" if force_2d else "3D"))
    np.testing.assert_array_equal(plain, named)


@pytest.mark.parametrize(
    ("suffix", "setting"),
    [
        ("3DAveraged", {"distances": [1, 2]}),
        ("3DMerged", {"weightingNorm": "no_weighting"}),
        ("2p5DAveraged", {"force2D": True, "gldm_a": 1}),
        ("2p5DMerged", {"force2D": True, "weightingNorm": "no_weighting"}),
    ],
)
def test_aggregations_match_plain_families(suffix, setting):
    extent = suffix.removesuffix("Averaged").removesuffix("Merged")
    names = {"glcm": suffix, "glrlm": suffix, "glszm": extent, "gldm": extent, "ngtdm": extent}
    classes = dict.fromkeys([*names, *(name + suffix for name, suffix in names.items())])
    row = extract_features(*generate_case(mask_count=1), {"setting": setting, "featureClass": classes}).iloc[0]
    for name, name_suffix in names.items():
        expected = row.filter(like=f"_{name}_").drop("original_glcm_MCC", errors="ignore")
        assert find_differences(row, expected.set_axis(expected.index.str.replace(name, name + name_suffix))) == {}


@pytest.mark.parametrize(
    ("mask_count", "setting"),
    [
        (128, {"binWidth": 30}),
        (5, {"binCount": 12, "resampledPixelSpacing": [1, 1, 1], "padDistance": 1}),
        (5, {"ibsi": True, "resegmentRange": [-200, 200], "resampledPixelSpacing": [1, 1, 1.5]}),
    ],
)
def test_features_are_independent_of_other_masks_and_bands(mask_count, setting):
    image, masks = generate_case(mask_count=mask_count, dtype=np.float32)
    masks[1], masks[2] = False, keep_largest_slice(masks[2])
    params = {"setting": setting, "featureClass": dict.fromkeys(FURTHER_FAMILIES)}
    table = extract_features(image, masks, params | {"imageType": {"Original": {}, "Gradient": {}}}, threads=2)
    assert table.iloc[1].isna().all()
    assert table.iloc[-1].notna().all()
    for row, image_type in [(0, "Original"), (2, "Gradient"), (mask_count - 1, "Original"), (-2, "Gradient")]:
        expected = extract_features(image, masks[row], params | {"imageType": {image_type: {}}}).iloc[0]
        assert find_differences(table.iloc[row], expected) == {}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(24))
def test_degenerate_masks_give_no_error_or_infinite_value(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, [1, 3, 250][seed % 3], rng.integers(1, 5, 3) + np.array([0, 0, 1]), np.uint8)
    masks = rng.random((4, *values.shape)) < np.array([0.1, 0.3, 0.7, 1])[:, None, None, None]
    setting = {"minimumROIDimensions": 1, "binCount": 4 if seed % 2 else None, "distances": [1 + seed // 20]}
    params = {"setting": setting, "featureClass": IBSI_CLASSES}
    table = extract_features(create_image(values, rng.uniform(0.3, 8, 3).tolist()), masks, params)
    assert not np.isinf(table).any(axis=None)
    is_measurable = masks.sum(axis=(1, 2, 3)) > 1
    assert table.filter(regex="ivh|gldzm|glrlm|Peak|Minimum").notna().all(axis=1).tolist() == is_measurable.tolist()


def test_non_finite_intensity_affects_only_its_mask():
    values = np.random.default_rng(0).normal(0, 100, (4, 6, 30))
    masks = np.zeros((2, *values.shape), bool)
    masks[0, :, :, :5] = masks[1, :, :, -5:] = True
    values[1, 1, 1] = np.inf
    table = extract_features(create_image(values), masks, {"featureClass": IBSI_CLASSES})
    assert table.iloc[1].notna().all()
    assert table.iloc[0].notna().tolist() == table.columns.str.contains("_shape_|Density|Asphericity").tolist()


def test_default_extraction_imports_no_optional_module():
    script = (
        "import sys, numpy, SimpleITK, reliomics; values = numpy.arange(27).reshape(3, 3, 3);"
        "reliomics.extract_features(SimpleITK.GetImageFromArray(values * 9), values >= 0, {}); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "reliomics.features.kernels.glcm" in modules
    prefixes = tuple(
        f"reliomics.features.{name}" for name in ("kernels.optional.", "aggregation", "convex", "autocorr")
    )
    assert [name for name in modules if name.startswith(prefixes)] == []
