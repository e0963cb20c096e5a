"""Rotation-invariant local binary patterns (LBP) in 3D (Banerjee et al., ACCV 2012 workshops), as in pyradiomics."""

import math
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from reliomics.features import kernels
from reliomics.features.base_settings import NonNegativeInteger, PositiveInteger, PositiveReal, TextureSettings
from reliomics.features.filters.base import Bands, FilterInput, ImageFilter
from reliomics.features.geometry import VoxelBox

_MAX_CHUNK_SAMPLES = 2**20
"""The maximum number of samples in memory at a time."""
_SPLINE_RADIUS = 50
"""Voxels further away than this do not change the last bit of a spline coefficient."""


class Lbp3dSettings(TextureSettings):
    """The number of spherical harmonic degrees, and the radius in voxels and subdivision count of the icosphere."""

    lbp3DLevels: Annotated[PositiveInteger, Field(le=10)] = 2
    lbp3DIcosphereRadius: PositiveReal = 1
    lbp3DIcosphereSubdivision: Annotated[NonNegativeInteger, Field(le=3)] = 1


class Lbp3dFilter(ImageFilter[Lbp3dSettings]):
    """One band for each degree of spherical harmonics, and one for the kurtosis of the samples.

    The image is sampled on a sphere around each voxel. The indicator of the samples that are at least as bright as the
    voxel is a function on that sphere, and each band is the norm of its component of one degree.
    """

    settings_type = Lbp3dSettings
    in_pyradiomics = True

    def list_band_names(self, settings: Lbp3dSettings) -> list[str]:
        return [*(f"lbp-3D-m{degree + 1}" for degree in range(settings.lbp3DLevels)), "lbp-3D-k"]

    def get_radius(self, settings: Lbp3dSettings) -> None:
        return None  # the spline prefilter is recursive

    def apply(self, source: FilterInput, settings: Lbp3dSettings) -> Bands:
        union = np.zeros(source.box.shape, bool)
        for region in source.regions:
            union[region.intensity_mask.box.to_slices(source.box)] |= region.intensity_mask.voxels
        voxels = np.argwhere(union) + np.subtract(source.box.start, source.window.start)
        patterns = _compute_patterns(source.crop.get_values(source.window), voxels, settings)
        for name, values in zip(self.list_band_names(settings), patterns, strict=True):
            band = np.zeros(source.box.shape)
            band[union] = values
            yield name, band


def _compute_patterns(values: np.ndarray, voxels: np.ndarray, settings: Lbp3dSettings) -> np.ndarray:
    """Return the bands at the (n, 3) indices `voxels` of `values`, with shape (band_count, n)."""
    from scipy import ndimage, stats

    radius, bounds = settings.lbp3DIcosphereRadius, VoxelBox.from_shape(values.shape)
    sphere, harmonics = _build_sphere(settings.lbp3DIcosphereSubdivision, radius, settings.lbp3DLevels)
    support = _find_bounding_box(voxels).expand(_SPLINE_RADIUS + math.ceil(radius), bounds).to_slices(bounds)
    spline = np.zeros(values.shape)
    ndimage.spline_filter(values[support], order=3, output=spline[support], mode="constant")
    patterns, chunk_size = np.empty((len(harmonics) + 1, len(voxels))), _MAX_CHUNK_SAMPLES // len(sphere)
    for start in range(0, len(voxels), chunk_size):
        chunk = slice(start, start + chunk_size)
        centres = values[tuple(voxels[chunk].T)]
        samples = _sample_sphere(spline, voxels[chunk], centres, sphere)
        is_brighter = samples >= centres
        for degree, basis in enumerate(harmonics):
            # Sum sequentially: the rounding of a matrix product would break ties between equal patterns.
            weights: Any = sum(basis[sample, :, None] * is_brighter[sample] for sample in range(len(sphere)))
            components = (sum(weights[order] * point[order] for order in range(len(point))) for point in basis)
            patterns[degree, chunk] = np.sqrt(sum(component**2 for component in components)).real
        patterns[-1, chunk] = stats.kurtosis(samples.T.copy(), axis=1)
    return patterns


@cache
def _build_sphere(subdivision: int, radius: float, degree_count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the icosphere's vertices, and for each degree their spherical harmonics, with a column for each order."""
    from scipy.special import sph_harm_y
    from trimesh.creation import icosphere

    points = np.array(icosphere(subdivision, radius).vertices)
    # pyradiomics swaps the two angles, and its values are the reference.
    azimuth, polar = np.arccos(points[:, 2:] / radius), np.abs(np.arctan2(points[:, 1:2], points[:, :1]))
    harmonics = [sph_harm_y(degree, np.arange(-degree, degree + 1), polar, azimuth) for degree in range(degree_count)]
    return points, harmonics


def _find_bounding_box(voxels: np.ndarray) -> VoxelBox:
    return VoxelBox(tuple(voxels.min(axis=0)), tuple(voxels.max(axis=0) + 1))


def _sample_sphere(spline: np.ndarray, voxels: np.ndarray, centres: np.ndarray, sphere: np.ndarray) -> np.ndarray:
    """Return samples of shape (len(sphere), len(voxels)) in the image's dtype.

    SciPy recomputes those for which rounding error could change the nearest integer or the comparison with the centre.
    """
    from scipy import ndimage

    values, is_integer = _interpolate_spline(spline, voxels, sphere), centres.dtype.kind != "f"
    margin = np.abs(values - np.floor(values) - 0.5 if is_integer else values - centres)
    point, voxel = np.nonzero(~(margin > 1e-6 * np.fmax.reduce(np.abs(values), axis=None)))
    values[point, voxel] = 0
    if is_integer:
        values = np.rint(values).clip(np.iinfo(centres.dtype).min, np.iinfo(centres.dtype).max)
    samples, coordinates = values.astype(centres.dtype), (voxels[voxel] + sphere[point]).T
    samples[point, voxel] = ndimage.map_coordinates(spline, coordinates, output=centres.dtype, order=3, prefilter=False)
    return samples


def _interpolate_spline(spline: np.ndarray, voxels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Evaluate a cubic spline at each offset from each voxel, as a separable filter. Near the border, return NaN."""
    values, radius = np.full((len(offsets), len(voxels)), np.nan), math.ceil(np.abs(offsets).max()) + 2
    interior = np.flatnonzero(((voxels >= radius) & (voxels + radius < spline.shape)).all(axis=1))
    if interior.size:
        box = _find_bounding_box(voxels[interior]).expand(radius)
        block = spline[box.to_slices(VoxelBox.from_shape(spline.shape))].copy()
        steps, floors = np.array(block.strides) // block.itemsize, np.floor(offsets).astype(int)
        t = (offsets - floors)[..., None]
        taps = np.concatenate([t**3, 4 + 3 * (1 - t) ** 2 * (-1 - t), 4 + 3 * t**2 * (t - 2), (1 - t) ** 3], axis=2) / 6
        flat_indices = (voxels[interior] - box.start) @ steps
        for row, flat_offset, offset_taps in zip(values, (floors - 1) @ steps, taps, strict=True):
            filtered = block.ravel()
            for axis_taps, step in zip(offset_taps, steps, strict=True):
                filtered = kernels.filters.convolve(filtered, axis_taps, step)
            row[interior] = filtered[flat_indices + flat_offset]
    return values
