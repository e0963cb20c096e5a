"""The parts of NIfTI-1 that ITK reads differently from the standard: compression, scaling and the two transforms."""

import io
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from reliomics.core.errors import InputError
from reliomics.imaging.geometry import require_orthogonal_axes

HEADER_BYTES = 352
"""The header with its extension flag. The standard reads a smaller vox_offset as this; ITK reads it as 348."""

_HEADER_FIELDS = {
    "sizeof_hdr": ("i4", 0),
    "dim": ("(8,)i2", 40),
    "pixdim": ("(8,)f4", 76),
    "scl_slope": ("f4", 112),
    "scl_inter": ("f4", 116),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "srow": ("(3,4)f4", 280),
    "extension": ("i4", 348),
}
_HEADER_DTYPE = np.dtype(
    {
        "names": list(_HEADER_FIELDS),
        "formats": [code for code, _ in _HEADER_FIELDS.values()],
        "offsets": [offset for _, offset in _HEADER_FIELDS.values()],
    }
)
_NIFTI_1_SIZE, _NIFTI_2_SIZE = 348, 540
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW_BITS = 31
_CHUNK_BYTES = 1 << 16
SPACING_TOLERANCE = 1e-3
_ITK_ORTHOGONALITY_TOLERANCE = 1e-5


def open_nifti(path: Path) -> BinaryIO:
    """Open `path` for sequential reading, and decompress it if its content is gzip, whatever its suffix."""
    file = path.open("rb")
    return io.BufferedReader(_GzipStream(file)) if file.peek(2).startswith(_GZIP_MAGIC) else file


def list_header_variants(data: bytes, file_name: str) -> list[bytes]:
    """Correct a header for ITK, once for each voxel-to-world transform that it may mean.

    Args:
        data: The first `HEADER_BYTES` of the file.
        file_name: For error messages.

    Returns:
        Headers that ITK can read. The first leaves the choice of transform to ITK where it can. With an sform that
        competes with the qform or with pixdim, two more follow: one with only the sform, and one without it.

    Raises:
        InputError: If the file is NIfTI-2, or its sform is sheared.
    """
    if _NIFTI_2_SIZE in (int.from_bytes(data[:4], "little"), int.from_bytes(data[:4], "big")):
        raise InputError(f"{file_name} is NIfTI-2 (sizeof_hdr is {_NIFTI_2_SIZE}): save it as NIfTI-1 or NRRD")
    is_big_endian = int.from_bytes(data[:4], "big") == _NIFTI_1_SIZE
    dtype = _HEADER_DTYPE.newbyteorder(">" if is_big_endian else "<")

    def replace_fields(header: bytes, **values: object) -> bytes:
        buffer = bytearray(header)
        for name, value in values.items():
            np.frombuffer(buffer, dtype)[name] = value
        return bytes(buffer)

    data = replace_fields(data, extension=0)
    fields = np.frombuffer(data, dtype)[0]
    if fields["scl_slope"] == 0 or not np.isfinite(fields["scl_slope"]):  # no scaling, but ITK would add scl_inter
        data = replace_fields(data, scl_slope=1, scl_inter=0)
    if fields["sform_code"] <= 0:
        return [data]

    srow = fields["srow"].astype(float)
    if fields["dim"][0] < 3 and not srow[:, 2].any():
        return [data]
    require_orthogonal_axes(srow[:, :3] / np.abs(srow[:, :3]).max(), file_name)  # the sform may use any unit
    spacing = np.linalg.norm(srow[:, :3], axis=0)
    direction = srow[:, :3] / spacing
    if not np.allclose(direction.T @ direction, np.eye(3), rtol=0, atol=_ITK_ORTHOGONALITY_TOLERANCE):
        left, _, right = np.linalg.svd(direction)
        srow[:, :3] = left @ right * spacing  # the nearest orthogonal matrix
    pixdim, axes = fields["pixdim"].copy(), slice(1, 1 + min(fields["dim"][0], 3))
    has_same_spacing = np.allclose(np.abs(pixdim[axes]), spacing[: axes.stop - 1], rtol=SPACING_TOLERANCE, atol=0)
    is_pixdim_unset = np.isin(pixdim[axes], (0, 1)).all()
    if not has_same_spacing:
        pixdim[1:4] = spacing
    sform_header = replace_fields(data, srow=srow, pixdim=pixdim, qform_code=0)
    if fields["qform_code"] <= 0 and (has_same_spacing or is_pixdim_unset):
        return [sform_header]
    first_header = replace_fields(data, srow=srow) if has_same_spacing else sform_header
    return [first_header, sform_header, replace_fields(data, sform_code=0)]


class _GzipStream(io.RawIOBase):
    """Decompresses gzip members and verifies their checksums. Unlike `gzip.open`, it ignores trailing bytes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decompressor = isal_zlib.decompressobj(_GZIP_WINDOW_BITS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while True:
            if self._decompressor.eof:
                compressed = self._decompressor.unused_data + self._file.read(_CHUNK_BYTES)
                if not compressed.startswith(_GZIP_MAGIC):
                    self._file.seek(0, io.SEEK_END)
                    return 0
                self._decompressor = isal_zlib.decompressobj(_GZIP_WINDOW_BITS)
            else:
                compressed = self._decompressor.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            if data := self._decompressor.decompress(compressed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not compressed and not self._decompressor.eof:
                raise EOFError("the gzip stream ends before its checksum")

    def close(self) -> None:
        self._file.close()
        super().close()
