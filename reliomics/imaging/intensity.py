"""Handling of padding and pixel types, shared by all readers so that every format yields the same image."""

import numpy as np

AIR_HU = -1024
_MAX_PADDING_HU = -1500
"""Scanners pad the corners with -1500, -2000, -2048 or -3024 HU, often without setting PixelPaddingValue."""


def find_border_runs(mask: np.ndarray) -> np.ndarray:
    """Select the runs of True that reach an end of their row or column.

    Every pixel outside a convex field of view belongs to such a run.

    Args:
        mask: Boolean array of shape (..., rows, columns).

    Returns:
        A boolean array of the same shape.
    """
    runs = np.zeros_like(mask)
    for axis in (-1, -2):
        runs |= np.logical_and.accumulate(mask, axis)
        runs |= np.flip(np.logical_and.accumulate(np.flip(mask, axis), axis), axis)
    return runs


def fill_padding(
    values: np.ndarray, modality: str, declared_padding: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Set the pixels outside the field of view to air (CT) or zero (other modalities).

    Padding is the union of `declared_padding`, non-finite values, and CT border runs at or below -1500 HU.

    Args:
        values: Real-world values of shape (..., rows, columns).
        modality: The DICOM modality code.
        declared_padding: Boolean mask of the pixels that the file declares as padding.

    Returns:
        The filled values, and the boolean padding mask or None if there is no padding.
    """
    masks = [] if declared_padding is None else [declared_padding]
    if values.dtype.kind == "f":
        masks.append(~np.isfinite(values))
    if modality == "CT" and (is_below_air := values <= _MAX_PADDING_HU).any():
        masks.append(find_border_runs(is_below_air))
    padding = np.logical_or.reduce(masks) if masks else None
    if padding is None or not padding.any():
        return values, None
    return np.where(padding, AIR_HU if modality == "CT" else 0, values), padding


def narrow_dtype(values: np.ndarray, float_dtype: type | None = None) -> np.ndarray:
    """Cast `values` to int16 or int32 if that is lossless, and otherwise to a floating-point type.

    Args:
        values: An array of any real dtype.
        float_dtype: The fallback type. By default, the promotion of `values.dtype` with float32.
    """
    if values.dtype == np.int16:
        return values
    minimum, maximum = values.min(), values.max()
    for integer_dtype in (np.int16, np.int32):
        if np.iinfo(integer_dtype).min <= minimum and maximum <= np.iinfo(integer_dtype).max:
            integers = values.astype(integer_dtype)
            if values.dtype.kind != "f" or np.array_equal(integers, values):
                return integers
            break
    return values.astype(float_dtype or np.result_type(values.dtype, np.float32), copy=False)
