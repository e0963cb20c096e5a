"""The interface of an image filter.

A filter reads each region's window, and treats the window's ends as the ends of the image. A mask's features must not
depend on the other masks of the call, so regions are filtered together only where that gives the same values.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from reliomics.features.base_settings import TextureSettings
from reliomics.features.geometry import ImageCrop, MaskRegion, VoxelBox
from reliomics.features.grouping import group_by_key

MAX_LOCAL_RADIUS = 3
"""The radius of the default wavelet, in voxels. A caller that crops the image leaves this much around the masks."""

SettingsT = TypeVar("SettingsT", bound=TextureSettings)
Bands = Iterator[tuple[str, np.ndarray]]
"""Pairs of a band's name and its values."""


class FilterInput(NamedTuple):
    """One application of a filter.

    Attributes:
        crop: The image, with its spacing.
        window: The box that the filter may read.
        box: The box for which the filter returns values. It encloses the intensity masks, and lies inside `window`.
        regions: The regions. Values outside their intensity masks are ignored.
        band_names: The requested bands. Others may be skipped.
        thread_count: The maximum number of threads for a library call.
    """

    crop: ImageCrop
    window: VoxelBox
    box: VoxelBox
    regions: Sequence[MaskRegion]
    band_names: Collection[str]
    thread_count: int


class ImageFilter(ABC, Generic[SettingsT]):
    """An image type of the parameter file. One instance serves all calls and threads, so it has no mutable state.

    Attributes:
        settings_type: Declares the filter's own keys, each with a default. The keys of all filters and families share
            one namespace, since any of them may appear under `setting`.
        in_pyradiomics: Whether the pyradiomics engine can run the filter.
    """

    settings_type: ClassVar[type[TextureSettings]] = TextureSettings
    in_pyradiomics: ClassVar[bool] = False

    @abstractmethod
    def list_band_names(self, settings: SettingsT) -> list[str]:
        """Return the names of the bands, in column order. They contain no underscore or full stop."""

    @abstractmethod
    def get_radius(self, settings: SettingsT) -> int | None:
        """Return how many voxels away the input affects an output voxel, or None if the whole window may."""

    @abstractmethod
    def apply(self, source: FilterInput, settings: SettingsT) -> Bands:
        """Yield the name and values of each requested band, with shape `source.box.shape`, in any order.

        The features of a band that is not yielded are NaN. Each band is consumed before the next one is requested.
        """

    def check_settings(self, settings: SettingsT) -> None:
        """Raise `ValueError` if the filter is enabled with settings that it cannot use."""

    def needs_whole_image(self, settings: SettingsT) -> bool:
        """Return whether cropping the image a few voxels from the masks would change the bands."""
        radius = self.get_radius(settings)
        return radius is None or radius > MAX_LOCAL_RADIUS

    def group_regions(self, regions: list[MaskRegion], settings: SettingsT) -> list[list[MaskRegion]]:
        """Partition the regions of one image crop into groups that can be filtered on their combined window."""
        radius = self.get_radius(settings)
        if radius is None:
            return group_by_window(regions)
        return group_by_window_ends(regions, (0, 1, 2), radius, radius) if radius else [regions]


def group_by_window(regions: list[MaskRegion]) -> list[list[MaskRegion]]:
    """Partition regions into groups with equal windows."""
    return group_by_key(regions, lambda region: region.window)


def group_by_window_ends(
    regions: list[MaskRegion], axes: tuple[int, ...], before: int, after: int
) -> list[list[MaskRegion]]:
    """Partition regions by the ends of their windows, on those axes where a filter's support crosses an end.

    Args:
        regions: Regions of one image crop.
        axes: The axes along which the filter acts.
        before: The number of voxels that the filter reads before an output voxel.
        after: The number that it reads after one.
    """
    varying_axes = [
        axis for axis in axes if len({(region.window.start[axis], region.window.stop[axis]) for region in regions}) > 1
    ]

    def get_crossed_ends(region: MaskRegion) -> Hashable:
        (mask_start, mask_stop), (start, stop) = region.intensity_mask.box, region.window
        return tuple(
            (start[axis], stop[axis])
            if mask_start[axis] - before < start[axis] or mask_stop[axis] + after > stop[axis]
            else None
            for axis in varying_axes
        )

    return group_by_key(regions, get_crossed_ends)
