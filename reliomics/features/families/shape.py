"""The shape families, in 3D and in a plane.

The surface is the marching cubes mesh, whose vertices lie midway between a voxel inside and one outside. A cube's
contribution to an area or a volume depends only on its pattern of inside corners, so the kernels only count patterns.
"""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from reliomics.features import kernels
from reliomics.features.base_settings import TextureSettings
from reliomics.features.batches import pack_masks
from reliomics.features.families.base import (
    Feature,
    FeatureFamily,
    FeatureUnit,
    RegionBatch,
    RegionCalculator,
    is_ibsi_mode,
)
from reliomics.features.geometry import MaskRegion, VoxelBox
from reliomics.features.neighbourhoods import compute_flat_steps

_DIAMETERS_3D = [
    Feature("Maximum2DDiameterSlice", None, FeatureUnit.MM),
    Feature("Maximum2DDiameterColumn", None, FeatureUnit.MM),
    Feature("Maximum2DDiameterRow", None, FeatureUnit.MM),
    Feature("Maximum3DDiameter", "L0JK", FeatureUnit.MM),
]
_FEATURES_3D = [
    Feature("MeshVolume", "RNU0", FeatureUnit.MM3),
    Feature("VoxelVolume", "YEKZ", FeatureUnit.MM3),
    Feature("SurfaceArea", "C0JK", FeatureUnit.MM2),
    Feature("SurfaceVolumeRatio", "2PR5", FeatureUnit.PER_MM),
    Feature("Compactness1", "SKGS", is_default=False),
    Feature("Compactness2", "BQWJ", is_default=False),
    Feature("SphericalDisproportion", "KRCK", is_default=False),
    Feature("Sphericity", "QCFX"),
    *_DIAMETERS_3D,
    Feature("MajorAxisLength", "TDIC", FeatureUnit.MM, ibsi_condition=is_ibsi_mode),
    Feature("MinorAxisLength", "P9VJ", FeatureUnit.MM, ibsi_condition=is_ibsi_mode),
    Feature("LeastAxisLength", "7J51", FeatureUnit.MM, ibsi_condition=is_ibsi_mode),
    Feature("Elongation", "Q3CK"),
    Feature("Flatness", "N17B"),
]
_FEATURES_2D = [
    Feature("MeshSurface", None, FeatureUnit.MM2),
    Feature("PixelSurface", None, FeatureUnit.MM2),
    Feature("Perimeter", None, FeatureUnit.MM),
    Feature("PerimeterSurfaceRatio", None, FeatureUnit.PER_MM),
    Feature("Sphericity"),
    Feature("SphericalDisproportion", is_default=False),
    Feature("MaximumDiameter", None, FeatureUnit.MM),
    Feature("MajorAxisLength", None, FeatureUnit.MM),
    Feature("MinorAxisLength", None, FeatureUnit.MM),
    Feature("Elongation"),
]


class _PatternMeshes(NamedTuple):
    """The mesh in the unit cube of each of the 256 patterns.

    Attributes:
        triangle_normals: Each triangle's (z, y, x) normal, whose length is twice its area, with shape (256, 5, 3).
        normals: Their sum for each pattern.
        determinants: Six times the signed volume between each pattern's triangles and the cube's first corner.
    """

    triangle_normals: np.ndarray
    normals: np.ndarray
    determinants: np.ndarray


@cache
def _build_pattern_meshes() -> _PatternMeshes:
    a, b, c = np.moveaxis(_build_triangle_table(), 2, 0)
    normals = np.cross(b - a, c - a)
    return _PatternMeshes(normals, normals.sum(axis=1), (a * normals).sum(axis=(1, 2)))


def _build_triangle_table() -> np.ndarray:
    """Return the (z, y, x) vertices of each pattern's triangles in the unit cube, with shape (256, 5, 3, 3).

    Unused triangles are degenerate. The table is Lorensen and Cline's, from scikit-image. pyradiomics uses the half in
    which corner (1, 1, 0) is outside, and reverses the orientation for the complementary patterns.
    """
    from skimage.measure import marching_cubes

    triangles = np.zeros((256, 5, 3, 3))
    for pattern in range(1, 256):
        cube = (pattern >> np.arange(8) & 1).reshape(2, 2, 2)
        if not cube[1, 1, 0]:
            vertices, faces, _, _ = marching_cubes(cube, 0.5, method="lorensen")
            triangles[pattern, : len(faces)] = vertices[faces][:, ::-1]
            triangles[255 - pattern, : len(faces)] = vertices[faces]
    return triangles


def _pack_shape_masks(regions: Sequence[MaskRegion]) -> tuple[np.ndarray, VoxelBox]:
    """Return the words of the shape masks with a margin of one voxel, and the box that they cover."""
    masks = [region.shape_mask for region in regions]
    box = VoxelBox.enclose(mask.box for mask in masks).expand(1)
    return pack_masks(masks, box), box


def _compute_corner_steps(words: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    offsets = itertools.product(*((0, 1) if axis in axes else (0,) for axis in range(3)))
    return compute_flat_steps(np.array(list(offsets)), words.shape)


def _compute_moments(
    words: np.ndarray, mask_count: int, spacing_mm: np.ndarray, axes: list[int], ibsi: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxel counts, and the principal axis lengths, longest first. IBSI's variances are over n - 1."""
    sums = kernels.shape.compute_moments(words)[:, :mask_count].T.reshape(-1, 4, 4)
    counts, totals = sums[:, :1, :1], sums[:, 1:, :1]
    scatter = (counts * sums[:, 1:, 1:] - totals * totals.mT) * np.outer(spacing_mm, spacing_mm)
    variances = np.linalg.eigvalsh((scatter / (counts * (counts - ibsi)))[:, axes][:, :, axes], UPLO="L")[:, ::-1]
    return counts.ravel(), 4 * np.sqrt(np.where(variances > 1e-14 * variances[:, :1], variances, 0)).T


def _measure_meshes(batch: RegionBatch, words: np.ndarray, box: VoxelBox) -> tuple[np.ndarray, np.ndarray]:
    """Return the volume in mm3 and the area in mm2 of each mask's mesh, from the `words` that cover `box`."""
    mask_count, spacing_mm, meshes = len(batch.regions), np.array(batch.spacing_mm), _build_pattern_meshes()
    pattern_areas = np.linalg.norm(meshes.triangle_normals / spacing_mm, axis=2).sum(axis=1) * spacing_mm.prod() / 2
    table = kernels.shape.count_cube_patterns(words, _compute_corner_steps(words, (0, 1, 2)), meshes.normals)
    counts, moment = table[:-1, :mask_count].T, table[-1, :mask_count]
    # The volume is that of the tetrahedra between the triangles and an origin. The classic mesh has small gaps where
    # voxels touch only at an edge, so the origin matters: pyradiomics puts it one voxel before each mask's box.
    origins = np.array([region.shape_mask.box.start for region in batch.regions]) - 1 - box.start
    determinants = counts @ meshes.determinants + moment - (counts @ meshes.normals * origins).sum(axis=1)
    return determinants * spacing_mm.prod() / 6, counts @ pattern_areas


def _compute_shape_3d(batch: RegionBatch) -> np.ndarray:
    mask_count, spacing_mm = len(batch.regions), np.array(batch.spacing_mm)
    words, box = _pack_shape_masks(batch.regions)
    volume, area = _measure_meshes(batch, words, box)
    voxel_count, (major, minor, least) = _compute_moments(words, mask_count, spacing_mm, [0, 1, 2], batch.settings.ibsi)
    sphericity = np.cbrt(36 * np.pi * volume**2) / area
    diameters = np.full((len(_DIAMETERS_3D), mask_count), np.nan)
    if any(feature.name in batch.selection["shape"] for feature in _DIAMETERS_3D):
        diameters = kernels.shape.compute_diameters(words, np.arange(3), spacing_mm)[:, :mask_count]
    values = {
        "MeshVolume": volume,
        "VoxelVolume": voxel_count * spacing_mm.prod(),
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "Compactness1": volume / np.sqrt(np.pi * area**3),
        "Compactness2": sphericity**3,
        "SphericalDisproportion": 1 / sphericity,
        "Sphericity": sphericity,
        **{feature.name: diameter for feature, diameter in zip(_DIAMETERS_3D, diameters, strict=True)},
        "MajorAxisLength": major,
        "MinorAxisLength": minor,
        "LeastAxisLength": least,
        "Elongation": minor / major,
        "Flatness": least / major,
    }
    return np.array([values[feature.name] for feature in _FEATURES_3D])


def _is_single_slice(region: MaskRegion, settings: TextureSettings) -> bool:
    return region.shape_mask.voxels.shape[settings.force2Ddimension] == 1


def _compute_shape_2d(batch: RegionBatch) -> np.ndarray:
    """Use marching squares, in which pixels that touch only at a corner are not connected."""
    mask_count, spacing_mm, axes = len(batch.regions), np.array(batch.spacing_mm), list(batch.settings.axes)
    words, _ = _pack_shape_masks(batch.regions)
    height, width = spacing_mm[axes]
    table = kernels.shape.count_cube_patterns(words, _compute_corner_steps(words, axes), np.zeros((16, 3)))
    counts = table[:, :mask_count]
    convex = counts[[0b0001, 0b0010, 0b0100, 0b1000]].sum(axis=0) + 2 * counts[[0b0110, 0b1001]].sum(axis=0)
    concave = counts[[0b1110, 0b1101, 0b1011, 0b0111]].sum(axis=0)
    horizontal, vertical = counts[0b0011] + counts[0b1100], counts[0b0101] + counts[0b1010]
    perimeter = horizontal * width + vertical * height + (convex + concave) * np.hypot(height, width) / 2
    pixel_count, (major, minor) = _compute_moments(words, mask_count, spacing_mm, axes, batch.settings.ibsi)
    area = (pixel_count + (concave - convex) / 8) * height * width  # each corner adds or removes an eighth of a pixel
    sphericity = 2 * np.sqrt(np.pi * area) / perimeter
    values = {
        "MeshSurface": area,
        "PixelSurface": pixel_count * height * width,
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / area,
        "Sphericity": sphericity,
        "SphericalDisproportion": 1 / sphericity,
        "MaximumDiameter": kernels.shape.compute_diameters(words, np.array(axes), spacing_mm)[-1, :mask_count],
        "MajorAxisLength": major,
        "MinorAxisLength": minor,
        "Elongation": minor / major,
    }
    return np.array([values[feature.name] for feature in _FEATURES_2D])


SHAPE = FeatureFamily("shape", RegionCalculator(_compute_shape_3d, _FEATURES_3D), in_pyradiomics=True)
SHAPE_2D = FeatureFamily(
    "shape2D",
    RegionCalculator(_compute_shape_2d, _FEATURES_2D, is_defined=_is_single_slice),
    requires_force_2d=True,
    in_pyradiomics=True,
)
