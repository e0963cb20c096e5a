"""Decoding of only those slices of a stack that an outline requires."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from reliomics.core.errors import InputError
from reliomics.imaging import limits
from reliomics.imaging.dicom.frames import Frame
from reliomics.imaging.dicom.phases import select_phase
from reliomics.imaging.dicom.pixels import DecodedFrame, decode_frames, require_consistent_rescale
from reliomics.imaging.dicom.series import ImageSeries, SliceStack
from reliomics.imaging.dicom.tags import get_raw_string
from reliomics.imaging.geometry import SpatialRegion, VoxelGrid
from reliomics.imaging.lesion import SourceFrame
from reliomics.imaging.units import ARBITRARY, HOUNSFIELD, format_unit
from reliomics.imaging.volume import (
    MaskedVolume,
    Volume,
    align_mask,
    compute_slab_bounds,
    make_outside_image_error,
    rasterise_regions,
)

_MAX_CACHED_VOXELS = 100_000_000
_AIR_CENTRE_HU, _AIR_RADIUS_HU = -900, 150
_MIN_AIR_FRACTION = 0.01


@dataclass(eq=False)
class SliceReader:
    """Decodes slices, and caches those of the most recent volume for neighbouring outlines."""

    _cache: dict[Frame, DecodedFrame] = field(default_factory=dict)

    def read_volume(
        self,
        stack: SliceStack,
        grid: VoxelGrid,
        first_slice: int,
        phase: int | None,
        referenced_frames: frozenset[Frame] = frozenset(),
    ) -> Volume:
        """Decode a contiguous range of slices.

        Args:
            stack: The stack to read from.
            grid: The grid of the range.
            first_slice: The index of its first slice in `stack`.
            phase: The requested 1-based phase, if any.
            referenced_frames: The frames that the outline references, which determine the default phase.

        Raises:
            InputError: If a slice cannot be decoded, the phase is ambiguous, or the volume exceeds a limit.
        """
        voxel_count = np.prod(grid.size, dtype=float)
        limits.require_at_most(limits.MAX_VOXELS, voxel_count, "voxels in one volume")
        phase_count = max(len({(frame.uid, frame.index) for frame in frames}) for frames in stack.slices)
        slices = stack.slices[first_slice : first_slice + grid.size[2]]
        slices, conflict_message = select_phase(slices, phase, referenced_frames, phase_count)
        required_frames = [frame for frames in slices for frame in frames]

        results: dict[Frame, DecodedFrame | InputError] = dict(self._cache)
        pending_by_path = defaultdict(list)
        for frame in required_frames:
            if frame not in results:
                pending_by_path[frame.path].append(frame)
        decoded: dict[Frame, DecodedFrame] = {}
        for frames in slices:
            for frame in frames:
                if frame not in results:
                    results |= _try_decode_file(frame.path, pending_by_path[frame.path])
            decoded |= _merge_duplicates({frame: results[frame] for frame in frames}, conflict_message)
        require_consistent_rescale(list(decoded.values()))
        valid = {frame: result for frame in required_frames if isinstance(result := results[frame], DecodedFrame)}
        self._cache = valid if voxel_count <= _MAX_CACHED_VOXELS else {}
        return _stack_frames(decoded, grid)


def read_entire_series(series: ImageSeries, phase: int | None) -> Volume:
    """Decode every slice of `series`, in its 1-based `phase` if it has several.

    Raises:
        InputError: If an instance is invalid, the phase is ambiguous, or the slices do not form one uniform grid.
    """
    series.require_all_instances()
    stack = series.get_single_stack()
    return SliceReader().read_volume(stack, *stack.find_uniform_grid(), phase)


def load_masked_slab(
    regions: list[SpatialRegion],
    stack: SliceStack,
    reader: SliceReader,
    margin_mm: float | None,
    phase: int | None,
    referenced_frames: frozenset[Frame] = frozenset(),
) -> MaskedVolume:
    """Rasterise an outline on a stack, and decode the slices around it.

    Args:
        regions: The outline as read from each duplicate of its file.
        stack: The image.
        reader: Decodes and caches the slices.
        margin_mm: Decode only the slices within this distance of the mask, or all if it is None.
        phase: See `SliceReader.read_volume`.
        referenced_frames: See `SliceReader.read_volume`.

    Raises:
        SliceSpacingError: If the required slices do not lie on a uniform grid.
        InputError: If the outline does not fit the image, or a slice cannot be read.
    """
    points = regions[0].points
    if not stack.intersects(points):
        raise make_outside_image_error(regions[0], stack.bounding_grid)
    grid, first_slice = stack.find_uniform_grid() if margin_mm is None else stack.find_uniform_grid(points, margin_mm)
    mask = rasterise_regions(regions, grid)
    start, stop = compute_slab_bounds(mask, grid, margin_mm)
    slab = reader.read_volume(stack, grid.crop(start, stop), first_slice + start[2], phase, referenced_frames)
    return align_mask(regions[0], mask, grid, slab, start)


def _try_decode_file(path: Path, frames: list[Frame]) -> dict[Frame, DecodedFrame | InputError]:
    try:
        return dict(zip(frames, decode_frames(path, [frame.index for frame in frames]), strict=True))
    except InputError as error:
        return dict.fromkeys(frames, error)


def _merge_duplicates(
    duplicates: dict[Frame, DecodedFrame | InputError], conflict_message: str
) -> dict[Frame, DecodedFrame]:
    """Return the first valid duplicate of a slice. Corrupt duplicates are ignored, and valid ones must be equal."""
    valid = [(frame, result) for frame, result in duplicates.items() if isinstance(result, DecodedFrame)]
    if not valid:
        raise InputError(str(next(iter(duplicates.values()))))
    if not all(np.array_equal(valid[0][1].values, other.values) for _, other in valid[1:]):
        raise InputError(conflict_message)
    return dict(valid[:1])


def _resolve_unit(frames: list[DecodedFrame], values: np.ndarray) -> str:
    """Return the unit of a volume. General-purpose writers label HU as unspecified, so such a CT is tested for air."""
    units = {frame.unit for frame in frames} - {""}
    if len(units) > 1:
        names = ", ".join(map(format_unit, sorted(units)))
        raise InputError(f"the slices differ in RescaleType or RealWorldValueMappingSequence: {names}")
    if units or get_raw_string(frames[0].header, "Modality").upper() != "CT":
        return "".join(units)
    air_fractions = [
        np.mean((np.abs(plane - _AIR_CENTRE_HU) < _AIR_RADIUS_HU) & (True if frame.padding is None else ~frame.padding))
        for plane, frame in zip(values, frames, strict=True)
    ]
    return HOUNSFIELD if np.mean(air_fractions) > _MIN_AIR_FRACTION else ARBITRARY


def _stack_frames(decoded: dict[Frame, DecodedFrame], grid: VoxelGrid) -> Volume:
    frames = list(decoded.values())
    dtypes = {frame.values.dtype for frame in frames}
    common_dtype = np.dtype(np.float32) if any(dtype.kind == "f" for dtype in dtypes) else np.result_type(*dtypes)
    values = np.stack([frame.values for frame in frames], dtype=common_dtype, casting="unsafe")
    headers = tuple({id(frame.header): frame.header for frame in frames}.values())
    return Volume(
        values,
        grid,
        [frame.padding for frame in frames],
        headers,
        frames[len(frames) // 2].thickness_mm,
        source_frames=tuple(SourceFrame(result.header, frame) for frame, result in decoded.items()),
        erased_slices=tuple(index for index, frame in enumerate(frames) if frame.is_erased),
        intensity_unit=_resolve_unit(frames, values),
        is_quantitative=all(frame.is_quantitative for frame in frames),
        is_lossy_compressed=any(frame.is_lossy_compressed for frame in frames),
    )
