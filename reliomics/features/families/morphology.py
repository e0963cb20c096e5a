"""IBSI's morphological features that the shape family lacks. Those that use intensities use the unfiltered image."""

from collections.abc import Iterator

import numpy as np

from reliomics.features.families.base import Feature, FeatureFamily, FeatureUnit, RegionBatch, RegionCalculator
from reliomics.features.families.shape import SHAPE
from reliomics.features.geometry import CroppedMask

_DENSITY_CODES = {
    "AxisAlignedBox": ("PBX1", "R59B"),
    "ApproximateEllipsoid": ("6BDE", "RDD2"),
    "ConvexHull": ("R3ER", "7T7F"),
    "MinimumBox": ("ZH1A", "IQYR"),
    "MinimumEllipsoid": ("SWZ1", "BRI8"),
}
"""The codes of the volume density and the area density in each enclosing solid."""


def _compute_shape_features(batch: RegionBatch) -> dict[str, np.ndarray]:
    """Compute the shape family without its diameters, and with IBSI's axis lengths."""
    (calculator,) = SHAPE.calculators
    shape_batch = batch._replace(settings=batch.settings.model_copy(update={"ibsi": True}), selection={"shape": ()})
    return dict(zip(calculator.names, calculator.compute(shape_batch), strict=True))


def _generate_intensities(batch: RegionBatch) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the lane and the intensities of each region whose intensities are finite."""
    for lane, region in enumerate(batch.regions):
        intensities = region.crop.get_values(region.intensity_mask.box)[region.intensity_mask.voxels].astype(float)
        if np.isfinite(intensities).all():
            yield lane, intensities


def _measure_enclosing_solids(batch: RegionBatch, semi_axes: np.ndarray) -> np.ndarray:
    """Return the volume and the area of each solid of `_DENSITY_CODES`, with shape (5, 2, mask_count)."""
    from reliomics.features import convex_hull

    measures = np.full((len(_DENSITY_CODES), 2, len(batch.regions)), np.nan)
    requested_solids = {name.partition("Density")[2] for name in batch.selection["morphology"]}
    for lane, region in enumerate(batch.regions if requested_solids - {""} else ()):
        hull = convex_hull.build_convex_hull(region.shape_mask.voxels, np.array(batch.spacing_mm))
        measures[0, :, lane] = convex_hull.measure_box(hull.max_bound - hull.min_bound)
        if semi_axes[:, lane].min() > 0:
            measures[1, :, lane] = convex_hull.measure_ellipsoid(semi_axes[:, lane])
        measures[2, :, lane] = hull.volume, hull.area
        if "MinimumBox" in requested_solids:
            measures[3, :, lane] = convex_hull.measure_box(convex_hull.find_minimum_box(hull))
        if "MinimumEllipsoid" in requested_solids:
            measures[4, :, lane] = convex_hull.measure_ellipsoid(convex_hull.find_minimum_ellipsoid(hull))
    return measures


def _compute_mesh_features(batch: RegionBatch) -> np.ndarray:
    shape = _compute_shape_features(batch)
    semi_axes = np.array([shape[f"{axis}AxisLength"] / 2 for axis in ("Major", "Minor", "Least")])
    densities = np.array([shape["MeshVolume"], shape["SurfaceArea"]]) / _measure_enclosing_solids(batch, semi_axes)
    means = np.full(len(batch.regions), np.nan)
    for lane, intensities in _generate_intensities(batch):
        means[lane] = intensities.mean()
    return np.vstack([shape["SphericalDisproportion"] - 1, means * shape["MeshVolume"], *densities])


def _compute_centroid(mask: CroppedMask, weights: np.ndarray) -> np.ndarray:
    """Return the (z, y, x) index of the centre of `weights`, which cover the mask's box."""
    row_sums = weights.sum(axis=2)
    profiles = row_sums.sum(axis=1), row_sums.sum(axis=0), weights.sum(axis=(0, 1))
    return np.add(mask.box.start, [profile @ np.arange(profile.size) / profile.sum() for profile in profiles])


def _compute_centre_of_mass_shift(batch: RegionBatch) -> np.ndarray:
    shifts = np.full((1, len(batch.regions)), np.nan)
    for lane, intensities in _generate_intensities(batch):
        if intensities.sum():
            shape_mask, mask = batch.regions[lane].shape_mask, batch.regions[lane].intensity_mask
            weights = np.zeros(mask.box.shape)
            weights[mask.voxels] = intensities
            offset = _compute_centroid(mask, weights) - _compute_centroid(shape_mask, shape_mask.voxels)
            shifts[0, lane] = np.linalg.norm(offset * batch.spacing_mm)
    return shifts


def _compute_autocorrelation(batch: RegionBatch) -> np.ndarray:
    from reliomics.features.autocorrelation import compute_autocorrelation

    table = np.full((2, len(batch.regions)), np.nan)
    for lane, intensities in _generate_intensities(batch):
        table[:, lane] = compute_autocorrelation(
            batch.regions[lane].intensity_mask.voxels, intensities, batch.spacing_mm
        )
    return table


MORPHOLOGY = FeatureFamily(
    "morphology",
    RegionCalculator(
        _compute_mesh_features,
        [
            Feature("Asphericity", "25C7"),
            Feature("IntegratedIntensity", "99N0", FeatureUnit.INTENSITY_MM3),
            *(
                Feature(f"{measure}Density{solid}", code)
                for solid, codes in _DENSITY_CODES.items()
                for measure, code in zip(("Volume", "Area"), codes, strict=True)
            ),
        ],
    ),
    RegionCalculator(_compute_centre_of_mass_shift, [Feature("CentreOfMassShift", "KLMA", FeatureUnit.MM)]),
    RegionCalculator(_compute_autocorrelation, [Feature("MoransI", "N365"), Feature("GearysC", "NPT7")]),
)
