"""The features of the kernel around each voxel. Here a kernel is pyradiomics' term for a voxel's neighbourhood.

Each kernel is a small mask, and so takes one lane: 64 neighbouring kernels overlap almost entirely, and the families'
own calculators measure them in one pass. All kernels share the bins of the whole region, as in pyradiomics.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reliomics.features import kernels
from reliomics.features.bands import build_gray_level_batch
from reliomics.features.batches import PackedMasks, Tile, TileStack
from reliomics.features.columns import Selection, select_calculators
from reliomics.features.discretisation import SharedBins, compute_shared_bins
from reliomics.features.families.base import GrayLevelBatch, IntensityBatch, IntensityCalculator
from reliomics.features.geometry import VoxelBox
from reliomics.features.kernels import LANE_COUNT
from reliomics.features.neighbourhoods import TextureGrid, list_directions
from reliomics.features.settings import ImageSettings
from reliomics.features.task_pool import TaskPool

_LANE_BITS = 1 << np.arange(LANE_COUNT, dtype=np.int64)


class _RegionBins(NamedTuple):
    """The discretisation that all kernels of a region share on one band.

    Attributes:
        bins: The bins.
        level_range: The region's lowest and highest level, counted from the first bin, with shape (2, 1).
        settings: The band's settings, with `lowerBinEdge` at the first bin.
    """

    bins: SharedBins
    level_range: np.ndarray
    settings: ImageSettings


class KernelSet:
    """The kernels of one region, in batches of `LANE_COUNT`.

    Args:
        is_centre: Booleans that select the voxels to measure.
        is_included: Booleans of the same shape that select the voxels that kernels may contain.
        radius: The setting `kernelRadius`.
        spacing_mm: The (z, y, x) voxel spacing.
        settings: The settings of the image type.

    Attributes:
        centres: The indices of the voxels to measure, with shape (3, voxel_count), in the order of the results.
    """

    def __init__(
        self,
        is_centre: np.ndarray,
        is_included: np.ndarray,
        radius: int,
        spacing_mm: tuple[float, ...],
        settings: ImageSettings,
    ) -> None:
        self._is_included, self._spacing_mm, self._settings = is_included, spacing_mm, settings
        self._radii = np.array([radius * (axis in settings.axes) for axis in range(3)])
        self._grids: dict[tuple[int, ...], TextureGrid] = {}
        self.centres = np.hstack(list(self._split_centres(np.array(is_centre.nonzero()))))

    def compute_features(
        self, band: str, values: np.ndarray, selection: Selection, pool: TaskPool
    ) -> dict[tuple[str, str], np.ndarray]:
        """Measure one band. If it has a non-finite value in any kernel, the bins are undefined and all values are NaN.

        Args:
            band: The band's name, for error messages.
            values: The band, with the shape of `is_centre`.
            selection: The requested features.
            pool: Runs the batches.

        Returns:
            The value at each of `centres`, by family name and feature name. It includes all of `selection`.
        """
        calculators = select_calculators(selection)
        keys = [(family_name, name) for family_name, calculator in calculators for name in calculator.names]
        table = np.full((len(keys), self.centres.shape[1]), np.nan)
        features = dict(zip(keys, table, strict=True))
        included_values = values[self._is_included]
        value_range = np.array([[included_values.min()], [included_values.max()]])
        if not np.isfinite(value_range).all():
            return features
        needs_levels = not all(isinstance(calculator, IntensityCalculator) for _, calculator in calculators)
        region_bins = self._compute_region_bins(band, value_range) if needs_levels else None

        def measure_batch(start: int) -> None:
            centres = self.centres[:, start : start + LANE_COUNT]
            intensities, levels = self._build_batches(centres, values, region_bins, selection)
            tables = [
                calculator.compute(intensities if isinstance(calculator, IntensityCalculator) else levels)
                for _, calculator in calculators
            ]
            table[:, start : start + LANE_COUNT] = np.concatenate([part[:, : centres.shape[1]] for part in tables])

        pool.map(measure_batch, range(0, self.centres.shape[1], LANE_COUNT))
        if "JointAverage" in selection.get("glcm", ()) and self._settings.weightingNorm is None:
            features["glcm", "JointAverage"][self._find_incomplete_kernels()] = np.nan
        return features

    def _compute_region_bins(self, band: str, value_range: np.ndarray) -> _RegionBins:
        """Return the bins of a band whose minimum and maximum are `value_range`, of shape (2, 1)."""
        (bins,) = compute_shared_bins(band, value_range, [0], self._settings, self._settings.ibsi)
        # A stack of one kernel with the region's range discretises both ends exactly as the other stacks do.
        grid, masks, _ = self._pack_kernels(self.centres[:, :1])
        values = np.full(masks.voxels.size, float(value_range[0, 0]))
        bounds = _build_stack(masks, values, value_range.astype(float), grid, bins).level_bounds[:, :1]
        return _RegionBins(
            bins, bounds[:2] - bounds[2], self._settings.model_copy(update={"lowerBinEdge": bins.origin})
        )

    def _build_batches(
        self, centres: np.ndarray, values: np.ndarray, region_bins: _RegionBins | None, selection: Selection
    ) -> tuple[IntensityBatch, GrayLevelBatch | None]:
        """Return the intensities of the kernels around `centres`, and their gray levels if there are `region_bins`."""
        grid, masks, slices = self._pack_kernels(centres)
        lane_count, kernel_values = centres.shape[1], values[slices][masks.union].astype(float)
        order = kernel_values.argsort()
        intensities = IntensityBatch(
            kernel_values[order], masks.words[order], lane_count, self._spacing_mm, self._settings, selection
        )
        if region_bins is None:
            return intensities, None
        ranges = kernels.packing.find_value_ranges(intensities.values, intensities.words, lane_count)
        stack = _build_stack(masks, kernel_values, ranges, grid, region_bins.bins)
        # Idn and Idmn are normalised by the region's highest level, and MCC is 1 only if the region is flat.
        stack.level_bounds[:2] = stack.level_bounds[2] + region_bins.level_range
        return intensities, build_gray_level_batch(stack, lane_count, grid, region_bins.settings, selection)

    def _split_centres(self, centres: np.ndarray) -> Iterator[np.ndarray]:
        """Split the centres into compact batches, as a k-d tree does. Only the last batch has spare lanes."""
        batch_count = -(-centres.shape[1] // LANE_COUNT)
        if batch_count == 1:
            yield centres
            return
        axis = np.argmax(np.ptp(centres, axis=1) / (self._radii + 1e-3))
        order = centres[axis].argsort(kind="stable")
        for half in np.split(order, [batch_count // 2 * LANE_COUNT]):
            yield from self._split_centres(centres[:, half])

    def _pack_kernels(self, centres: np.ndarray) -> tuple[TextureGrid, PackedMasks, tuple[slice, ...]]:
        """Return the grid of the box around some kernels, their words, and the slices that select that box."""
        start = np.maximum(centres.min(axis=1) - self._radii, 0).tolist()
        stop = np.minimum(centres.max(axis=1) + self._radii + 1, self._is_included.shape).tolist()
        box, slices, lane_count = VoxelBox(start, stop), tuple(map(slice, start, stop)), centres.shape[1]
        if (grid := self._grids.get(box.shape)) is None:
            grid = self._grids[box.shape] = TextureGrid(box.shape, self._spacing_mm, self._settings)
        z_words, y_words, x_words = (
            (np.abs(np.arange(span.start, span.stop)[:, None] - indices) <= radius) @ _LANE_BITS[:lane_count]
            for span, indices, radius in zip(slices, centres, self._radii, strict=True)
        )
        words = np.zeros([size + 2 * grid.margin for size in box.shape], np.int64)
        inner = (slice(grid.margin, -grid.margin),) * 3
        np.multiply(z_words[:, None, None] & y_words[:, None] & x_words, self._is_included[slices], out=words[inner])
        return grid, PackedMasks.from_words(words, box.expand(grid.margin), box, grid, list(range(lane_count))), slices

    def _find_incomplete_kernels(self) -> np.ndarray:
        """Return whether each kernel lacks a direction in which another has a pair of voxels.

        pyradiomics averages JointAverage over the empty directions too, so that it is NaN in these kernels.
        """
        from scipy import ndimage

        is_included = np.pad(self._is_included, max(self._settings.distances))
        centres = tuple(self.centres + max(self._settings.distances))
        is_incomplete = np.zeros(self.centres.shape[1], bool)
        for offset in list_directions(self._settings.axes, self._settings.distances):
            if (sizes := 2 * self._radii + 1 - np.abs(offset)).min() > 0:
                # A pair is indexed by the first corner of its bounding box.
                first, second = (np.roll(is_included, -np.maximum(end, 0), (0, 1, 2)) for end in (offset, -offset))
                origins = self._radii - sizes // 2
                has_pair = ndimage.maximum_filter(first & second, sizes, mode="constant", origin=origins)[centres]
                is_incomplete |= ~has_pair & has_pair.any()
        return is_incomplete


def _build_stack(
    masks: PackedMasks, values: np.ndarray, ranges: np.ndarray, grid: TextureGrid, bins: SharedBins
) -> TileStack:
    tile = Tile(masks, values, ranges, 0, bins._replace(word=2 ** len(masks.rows) - 1))
    return TileStack.from_tiles([tile], int(grid.distance_steps.max()))
