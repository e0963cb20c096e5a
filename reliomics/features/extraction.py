"""The public entry point: validates the arguments and dispatches to an engine."""

import difflib
import logging
from collections.abc import Collection, Sequence
from functools import cache
from os import PathLike

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.features import kernels
from reliomics.features.columns import get_column_layout
from reliomics.features.geometry import GridIndex
from reliomics.features.settings import FeatureSettings, Params
from reliomics.imaging.inputs import ImageLike, convert_to_image, convert_to_mask_array

logger = logging.getLogger(__name__)

ENGINES = ("reliomics", "pyradiomics")


def check_engine(engine: str) -> None:
    """Raise `InputError` unless `engine` is one of `ENGINES`."""
    if engine not in ENGINES:
        raise InputError(f"engine must be {' or '.join(ENGINES)}, got {engine!r}")


def compile_kernels(*, include_optional: bool = False) -> None:
    """Load the compiled kernels. The first call on a machine compiles them, and logs one line.

    Args:
        include_optional: Also load those that only IBSI's further families need, and that otherwise load on first use.
    """
    kernels.jit.load_kernels()
    for name in kernels.optional.list_kernel_modules() if include_optional else ():
        getattr(kernels.optional, name)


def extract_features(
    image: ImageLike,
    masks: ImageLike,
    params: Params,
    threads: int | None = None,
    *,
    names: Collection[str] | None = None,
    engine: str = "reliomics",
    start: tuple[int, int, int] | None = None,
    spacing_mm: Sequence[float] | None = None,
) -> pd.DataFrame:
    """Compute the radiomic features of each mask, with pyradiomics' names, order and values.

    Args:
        image: A 3D scalar image, its file, or its array with `spacing_mm`. A single slice is an image with z = 1.
        masks: Booleans of shape (n, z, y, x) on the image's grid, or (z, y, x) for one mask. In a numeric array, the
            mask is where the array equals the setting `label`. Of a vector mask's array, of shape (z, y, x, channels),
            the setting `label_channel` selects one. One mask may also be a SimpleITK image or a file.
        params: A pyradiomics parameter file, its dict, or `FeatureSettings`.
        threads: The maximum number of threads. The default is one for each core available to the process.
        names: Compute only these of the features that `params` enables.
        engine: "reliomics", or "pyradiomics" to run the same extraction on pyradiomics itself.
        start: If the masks cover only a box of the image, the (z, y, x) index of its first voxel.
        spacing_mm: If `image` is an array, its (z, y, x) voxel size in mm.

    Returns:
        A row for each mask and a column for each feature. Lengths are in mm. A feature that is undefined for a mask is
        NaN, as are all features of a mask that is too small to measure.

    Raises:
        InputError: If an argument or a setting is invalid, or the settings exceed the limit on gray levels or on
            resampled voxels.

    Examples:
        >>> image = np.arange(64.0).reshape(4, 4, 4)
        >>> masks = np.stack([image < 32, image >= 32])
        >>> params = {"featureClass": {"firstorder": ["Mean"], "shape": ["VoxelVolume"]}}
        >>> reliomics.extract_features(image, masks, params, spacing_mm=(3, 1, 1))
           original_shape_VoxelVolume  original_firstorder_Mean
        0                        96.0                      15.5
        1                        96.0                      47.5
    """
    settings = FeatureSettings.load(params)
    check_engine(engine)
    thread_count = resolve_thread_count(threads)
    layout = get_column_layout(tuple(_select_names(settings.list_feature_names(), names)))
    for family_name in settings.list_skipped_families():
        logger.warning("featureClass.%s is skipped, because it requires force2D: true.", family_name)
    image, masks = convert_inputs(image, masks, settings, start, spacing_mm)
    start_index = (0, 0, 0) if start is None else tuple(map(int, start))
    if engine == "pyradiomics":
        from reliomics.features import pyradiomics_engine

        table = pyradiomics_engine.compute_feature_table(image, masks, start_index, settings, layout.names)
    else:
        from reliomics.features.engine import compute_feature_table

        compile_kernels()
        table = compute_feature_table(image, masks, start_index, settings, layout, thread_count)
    return pd.DataFrame(table, columns=layout.index.copy())


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or the number of available cores for None. Raise `InputError` if it is below 1."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, got {threads}")
    return threads or _count_cores()


def convert_inputs(
    image: ImageLike,
    masks: ImageLike,
    settings: FeatureSettings,
    start: tuple[int, int, int] | None = None,
    spacing_mm: Sequence[float] | None = None,
) -> tuple[sitk.Image, np.ndarray]:
    """Validate these arguments of `extract_features`. Return the image, and booleans of shape (n, z, y, x)."""
    image = convert_to_image(image, spacing_mm)
    _check_image(image)
    if start is not None and isinstance(masks, sitk.Image | str | PathLike):
        raise InputError("start applies only to an array of masks: a file or a SimpleITK image has its own origin")
    masks = convert_to_mask_array(masks, image)
    masks = _select_channel(masks, image, settings) if start is None else masks
    masks = _convert_to_boolean_masks(masks, settings.setting.label)
    _check_mask_box(masks.shape[1:], start, image.GetSize()[::-1])
    return image, masks


@cache
def _count_cores() -> int:
    import joblib

    return joblib.cpu_count()


def _select_names(available: list[str], names: Collection[str] | None) -> list[str]:
    if names is None:
        return available
    requested = {names} if isinstance(names, str) else set(names)
    if unknown := sorted(requested.difference(available)):
        matches = difflib.get_close_matches(unknown[0], available, n=1)
        hint = f"; the closest match is {matches[0]}" if matches else ""
        raise InputError(f"names contains {unknown[0]}, which params does not enable{hint}")
    return [name for name in available if name in requested]


def _select_channel(masks: np.ndarray, image: sitk.Image, settings: FeatureSettings) -> np.ndarray:
    """Return one channel of the array of a vector mask, and any other `masks` unchanged."""
    image_shape = image.GetSize()[::-1]
    if masks.ndim != 4 or masks.shape[:3] != image_shape or masks.shape[1:] == image_shape:
        return masks
    if (channel := settings.setting.label_channel) >= masks.shape[3]:
        raise InputError(f"label_channel must be below the mask's {masks.shape[3]} channels, got {channel}")
    return masks[..., channel]


def _convert_to_boolean_masks(masks: np.ndarray, label: int) -> np.ndarray:
    if masks.ndim not in (3, 4):
        raise InputError(f"masks must have shape (n, z, y, x) or (z, y, x), got {masks.shape}")
    if masks.dtype != bool:
        if masks.dtype.kind == "f" and (masks % 1).any():
            raise InputError("masks must contain booleans or integer labels, got fractions: apply a threshold first")
        labels, masks = masks, masks == label
        if labels.any() and not masks.any():
            raise InputError(f"no voxel of masks equals the setting label ({label}): pass booleans, or set label")
    return masks if masks.ndim == 4 else masks[None]


def _check_image(image: sitk.Image) -> None:
    if not isinstance(image, sitk.Image):
        raise InputError(f"image must be a SimpleITK image, an array or a path, got {type(image).__name__}")
    if image.GetDimension() != 3:
        raise InputError(
            f"image must have 3 dimensions, got {image.GetDimension()}: "
            "sitk.JoinSeries makes a single slice an image with z = 1"
        )
    if image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"image must have a real scalar pixel type, got {image.GetPixelIDTypeAsString()}")


def _check_mask_box(mask_shape: GridIndex, start: GridIndex | None, image_shape: GridIndex) -> None:
    if start is None:
        if mask_shape != image_shape:
            raise InputError(f"masks must have the image's (z, y, x) shape {image_shape}, got {mask_shape}")
    elif np.shape(start) != (3,) or np.mod(start, 1).any():
        raise InputError(f"start must be three integer voxel indices (z, y, x), got {start}")
    elif min(start) < 0 or any(np.add(start, mask_shape) > image_shape):
        raise InputError(
            f"masks of shape {mask_shape} with start={start} do not fit in an image of shape {image_shape}"
        )
