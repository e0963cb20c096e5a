"""What the IBSI filters share: their settings, their interface, and the padding of the image."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from reliomics.features.base_settings import TextureSettings
from reliomics.features.filters.base import Bands, FilterInput, ImageFilter
from reliomics.features.geometry import VoxelBox

Padding = Literal["mirror", "nearest", "periodic", "zero"]
Pooling = Literal["max", "mean"]
BandFunction = Callable[[FilterInput], np.ndarray]
"""Computes one band for the box of its argument."""

_NUMPY_MODES: dict[str, Any] = {"mirror": "symmetric", "nearest": "edge", "zero": "constant"}


class PaddingSettings(TextureSettings):
    """How the image is extended beyond its ends. None selects the filter's own default."""

    padding: Padding | None = None


class PoolingSettings(PaddingSettings):
    """How the responses to the rotations of a filter are combined. None leaves the filter unrotated."""

    rotationPooling: Pooling | None = None


SettingsT = TypeVar("SettingsT", bound=PaddingSettings)


class IbsiFilter(ImageFilter[SettingsT]):
    """A filter that reads the whole image, in 3D or with `force2D` in each slice, once for all masks.

    Attributes:
        required_keys: The settings that must not be empty.
        default_padding: The padding where the settings give none.
        ibsi_code: IBSI's permanent identifier of the filter.
    """

    required_keys: ClassVar[tuple[str, ...]] = ()
    default_padding: ClassVar[Padding] = "mirror"
    ibsi_code: ClassVar[str | None] = None

    @abstractmethod
    def define_bands(self, settings: SettingsT) -> dict[str, BandFunction]:
        """Return the function of each band by its name, in column order.

        Raises:
            ValueError: If the settings are inconsistent.
        """

    def get_padding(self, settings: SettingsT) -> Padding:
        """Return the padding that applies under `settings`."""
        return settings.padding or self.default_padding

    def check_settings(self, settings: Any) -> None:
        if missing_keys := [key for key in self.required_keys if not getattr(settings, key)]:
            raise ValueError(f"{' and '.join(missing_keys)} must be a non-empty list for this image type")
        if not settings.ibsi and (settings.is_resampled or settings.preCrop):
            raise ValueError(
                "IBSI's filters require ibsi: true with resampledPixelSpacing or preCrop, which otherwise keep only "
                "padDistance voxels around each mask"
            )
        self.define_bands(settings)

    def list_band_names(self, settings: SettingsT) -> list[str]:
        return list(self.define_bands(settings))

    def get_radius(self, settings: SettingsT) -> None:
        return None  # it depends on the voxel spacing, and periodic padding reads the opposite end

    def apply(self, source: FilterInput, settings: SettingsT) -> Bands:
        for name, compute_band in self.define_bands(settings).items():
            if name in source.band_names:
                yield name, compute_band(source)


def format_band_name(*parts: str | None, settings: TextureSettings) -> str:
    """Join the non-empty parts and the dimension count. A decimal point becomes `p`, as in `sigma1p5`."""
    return "-".join([*filter(None, parts), f"{len(settings.axes)}D"]).replace(".", "p")


def expand_box(box: VoxelBox, radii: Sequence[int]) -> VoxelBox:
    """Return `box` with `radii[axis]` voxels added at both ends of each axis."""
    return VoxelBox(tuple(np.subtract(box.start, radii).tolist()), tuple(np.add(box.stop, radii).tolist()))


def evaluate_padded(
    evaluate: Callable[[VoxelBox], np.ndarray], box: VoxelBox, window: VoxelBox, padding: Padding
) -> np.ndarray:
    """Evaluate an image on the part of `box` inside `window`, and pad the result to the shape of `box`.

    With periodic padding, `evaluate` receives all of `box`, and must itself be periodic.
    """
    if padding == "periodic":
        return evaluate(box)
    inner = box.expand(0, window)
    widths = np.transpose([np.subtract(inner.start, box.start), np.subtract(box.stop, inner.stop)])
    return np.pad(evaluate(inner), widths, _NUMPY_MODES[padding]) if widths.any() else evaluate(inner)


def read_padded(source: FilterInput, radii: Sequence[int], padding: Padding, dtype: type = float) -> np.ndarray:
    """Return a C-contiguous copy of the image on `source.box` and `radii` further voxels along each axis."""
    window = source.window

    def read_periodic(box: VoxelBox) -> np.ndarray:
        if box.expand(0, window) == box:
            return source.crop.get_values(box)
        spans = zip(box.to_slices(window), window.shape, strict=True)
        return source.crop.get_values(window)[np.ix_(*(np.arange(span.start, span.stop) % n for span, n in spans))]

    return evaluate_padded(read_periodic, expand_box(source.box, radii), window, padding).astype(dtype, order="C")
