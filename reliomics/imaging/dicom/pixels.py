"""Decoding of individual frames into real-world values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.pixels import get_decoder, iter_pixels
from pydicom.uid import UID, RLELossless

from reliomics.core.errors import InputError
from reliomics.imaging.dicom.frames import get_frame_count
from reliomics.imaging.dicom.provenance import is_lossy_compressed, is_parametric_map
from reliomics.imaging.dicom.rescale import rescale_frame
from reliomics.imaging.dicom.tags import (
    get_functional_group,
    get_integer,
    get_number,
    get_raw_string,
    get_value,
    read_dataset,
)
from reliomics.imaging.intensity import fill_padding, find_border_runs, narrow_dtype
from reliomics.imaging.parse_errors import InvalidElementError, redact_file_name, sanitise_text, translate_parse_errors
from reliomics.imaging.units import HOUNSFIELD

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_PIXEL_GROUP_TAG = 0x7FE00000
_MAX_EAGER_READ_BYTES = 64_000_000
"""From a larger file, only the requested frames are read."""


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    """One slice in real-world units.

    Attributes:
        values: Array of shape (rows, columns).
        padding: Boolean mask of the pixels outside the field of view, or None if there are none.
        header: The instance, without pixel data.
        unit: The UCUM expression of the unit of `values`, or "" if it is unspecified.
        is_quantitative: Whether the frame belongs to a parametric MR map.
        is_lossy_compressed: Whether the frame has undergone lossy compression.
        is_erased: Whether a RescaleSlope of 0 has erased stored values that differ from each other.
        thickness_mm: The SliceThickness, if present and plausible.
        rescale_tag_count: How many of RescaleSlope and RescaleIntercept are present.
        stored_mean: The mean of a subsample of the stored values.
        rescaled_mean: The mean of that subsample after rescaling.
    """

    values: np.ndarray
    padding: np.ndarray | None
    header: Dataset
    unit: str
    is_quantitative: bool
    is_lossy_compressed: bool
    is_erased: bool
    thickness_mm: float | None
    rescale_tag_count: int
    stored_mean: float
    rescaled_mean: float


def decode_frames(path: Path, indices: Sequence[int]) -> list[DecodedFrame]:
    """Decode the frames at `indices` into real-world units, each with its own rescale.

    Raises:
        InputError: If a frame cannot be decoded, or its rescale or SUV tags are invalid.
    """
    header, stored_frames = read_stored_frames(path, indices)
    frames = []
    for index, stored in zip(indices, stored_frames, strict=True):
        with translate_parse_errors(path):
            frames.append(_convert_frame(stored, header, index))
    return frames


def read_stored_frames(path: Path, indices: Sequence[int]) -> tuple[Dataset, Iterator[np.ndarray]]:
    """Read a file's header, and the stored values of the frames at `indices`.

    Returns:
        The header without pixel data, and an iterator that lazily decodes arrays of shape (rows, columns).

    Raises:
        InputError: If the file is truncated or corrupt. The iterator raises it too.
    """
    with translate_parse_errors(path):
        if path.stat().st_size > _MAX_EAGER_READ_BYTES:
            header = read_dataset(path, pixels=False)
            if header.preamble and not header.file_meta.TransferSyntaxUID.is_deflated:
                return header, iterate_frames(path, path, header, indices)
        dataset = read_dataset(path, pixels=True)
        _check_pixel_data_length(path, dataset)
        header = dataset[:_PIXEL_GROUP_TAG]
        header.file_meta = dataset.file_meta
        return header, iterate_frames(path, dataset, header, indices)


def require_consistent_rescale(frames: Sequence[DecodedFrame]) -> None:
    """Reject a slice that lacks the rescale tags of its neighbours.

    A slice with neither tag is accepted if its values are continuous with the rescaled values of the nearest slice
    that has both.
    """
    complete_indices = [index for index, frame in enumerate(frames) if frame.rescale_tag_count == 2]
    for index, frame in enumerate(frames):
        if frame.rescale_tag_count == 2 or not complete_indices:
            continue
        nearest = frames[min(complete_indices, key=lambda other_index: abs(other_index - index))]
        is_offset = abs(frame.rescaled_mean - nearest.rescaled_mean) > abs(frame.stored_mean - nearest.stored_mean)
        if nearest.stored_mean != nearest.rescaled_mean and (is_offset or frame.rescale_tag_count == 1):
            raise InputError("a slice lacks the RescaleSlope or RescaleIntercept that its neighbours have")


def _check_pixel_data_length(path: Path, dataset: Dataset) -> None:
    data = next((dataset[keyword].value for keyword in _PIXEL_KEYWORDS if keyword in dataset), None)
    if not data:
        raise InputError(f"{redact_file_name(path)} has no PixelData: it is only a header, or is truncated")
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax.is_transfer_syntax and not syntax.is_compressed:
        row_bytes = get_integer(dataset, "Columns") * get_integer(dataset, "BitsAllocated") / 8
        expected_bytes = row_bytes * get_integer(dataset, "Rows") * get_frame_count(dataset)
        # Some writers pad each 1-bit frame to a byte boundary. Such frames would be decoded at the wrong offset.
        if not expected_bytes <= len(data) < expected_bytes + max(row_bytes * (dataset.BitsAllocated > 1), 2):
            raise InputError(
                f"in {redact_file_name(path)}, PixelData has {len(data):,} bytes, "
                f"but Rows, Columns, NumberOfFrames and BitsAllocated imply {np.ceil(expected_bytes):,.0f}"
            )


def iterate_frames(path: Path, source: Path | Dataset, header: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Lazily decode the stored values of the frames at `indices`.

    Args:
        path: The file, which errors name.
        source: The file again, or its dataset with pixel data.
        header: The dataset, with or without pixel data.
        indices: The 0-based frame numbers.

    Raises:
        InputError: If a frame cannot be decoded.
    """
    with translate_parse_errors(path):
        syntax = UID(header.file_meta.TransferSyntaxUID)
        shape = (get_integer(header, "Rows"), get_integer(header, "Columns"))
        is_single_bit = get_integer(header, "BitsAllocated") == 1
        if is_single_bit and (syntax == RLELossless or (syntax.is_transfer_syntax and not syntax.is_compressed)):
            dataset = source if isinstance(source, Dataset) else read_dataset(path, pixels=True)
            frames = (_decode_single_bit_rle if syntax == RLELossless else _unpack_bits)(dataset, indices)
        else:
            _check_pixel_description(header)
            frames = iter_pixels(source, indices=indices, raw=True)
    reason = f"cannot be decoded: it is corrupt, or its transfer syntax ({sanitise_text(syntax.name)}) is not supported"
    for _ in indices:
        with translate_parse_errors(path, reason):
            frame = next(frames).reshape(shape)
        yield frame


def _check_pixel_description(header: Dataset) -> None:
    """Name a missing attribute that the decoder requires, since the decoder's own message is withheld."""
    get_integer(header, "SamplesPerPixel")
    if not get_raw_string(header, "PhotometricInterpretation").startswith(("MONOCHROME", "PALETTE")):
        raise InvalidElementError("PhotometricInterpretation", "MONOCHROME1, MONOCHROME2 or PALETTE COLOR")
    if header.BitsAllocated < 32 or "BitsStored" in header:  # floating-point pixels have neither attribute
        if not 0 < get_integer(header, "BitsStored") <= header.BitsAllocated:
            raise InvalidElementError("BitsStored", "1 to BitsAllocated")
        if get_integer(header, "PixelRepresentation") not in (0, 1):
            raise InvalidElementError("PixelRepresentation", "0 or 1")


def _unpack_bits(dataset: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Unpack 1-bit frames. pydicom fails on some frames that are not byte-aligned unless it unpacks the whole file."""
    packed, pixel_count = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    if dataset["PixelData"].VR == "OW" and not dataset.file_meta.TransferSyntaxUID.is_little_endian:
        packed = packed.view(np.uint16).byteswap().view(np.uint8)
    for index in indices:
        byte_offset, bit_offset = divmod(index * pixel_count, 8)
        bits = np.unpackbits(packed[byte_offset : byte_offset + pixel_count // 8 + 2], bitorder="little")
        yield bits[bit_offset : bit_offset + pixel_count]


def _decode_single_bit_rle(dataset: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Decode 1-bit RLE frames. pydicom decodes only whole bytes, and writers store either 1 or 8 pixels in each."""
    rows, columns = dataset.Rows, dataset.Columns

    def decode_bytes(index: int, row_bytes: int) -> np.ndarray:
        options: dict[str, Any] = {"bits_allocated": 8, "bits_stored": 8, "columns": row_bytes}
        return get_decoder(RLELossless).as_array(dataset, index=index, **options)[0]

    for index in indices:
        try:
            yield decode_bytes(index, columns)
        except RuntimeError:
            if columns % 8:
                raise
            yield np.unpackbits(decode_bytes(index, columns // 8), bitorder="little").reshape(rows, columns)


def _convert_frame(stored: np.ndarray, header: Dataset, index: int) -> DecodedFrame:
    modality = get_raw_string(header, "Modality").upper()
    rescaled = rescale_frame(stored, header, index)
    # Padding is air only on a scale that may be HU.
    padding_modality = modality if rescaled.unit in (HOUNSFIELD, "") else ""
    values, padding = fill_padding(rescaled.values, padding_modality, _find_declared_padding(stored, header))
    thickness_mm = get_number(get_functional_group(header, index, "PixelMeasuresSequence"), "SliceThickness")
    return DecodedFrame(
        values=narrow_dtype(values, np.float32),
        padding=padding,
        header=header,
        unit=rescaled.unit,
        is_quantitative=is_parametric_map(header, index, rescaled.unit),
        is_lossy_compressed=is_lossy_compressed(header),
        is_erased=rescaled.is_erased,
        thickness_mm=thickness_mm if thickness_mm and 0 < thickness_mm < 1e3 else None,
        rescale_tag_count=rescaled.rescale_tag_count,
        stored_mean=float(stored[::8, ::8].mean()),
        rescaled_mean=float(rescaled.values[::8, ::8].mean()),
    )


def _find_declared_padding(stored: np.ndarray, header: Dataset) -> np.ndarray | None:
    """Return the pixels that match PixelPaddingValue, excluding interior ones if real pixels can share that value."""
    bounds = [get_value(header, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not isinstance(bounds[0], int) or stored.dtype.kind == "f":
        return None
    # The tag's signedness and high bits often differ from the pixels', so it is wrapped into the stored range.
    modulus = 1 << header.BitsStored
    minimum = -modulus // 2 if stored.dtype.kind == "i" else 0
    wrapped = [(bound - minimum) % modulus + minimum for bound in bounds if isinstance(bound, int)]
    low, high = min(wrapped), max(wrapped)
    is_match = (stored >= low) & (stored <= high)
    others = stored[~is_match]
    is_distinct = not others.size or high < int(others.min()) - 100 or low > int(others.max()) + 100
    return is_match if is_distinct else find_border_runs(is_match)
