"""Limits on input size. Each is far above real use, and is checked before the allocation or work that it bounds."""

from reliomics.core.errors import InputError

MAX_FILES = 1_000_000
MAX_ARCHIVE_BYTES = 20_000_000_000
MAX_FILE_BYTES = 4_000_000_000
MAX_INFLATED_BYTES = 1_000_000_000
MAX_SLICES = 20_000
MAX_MATRIX_SIZE = 4_096
MAX_VOXELS = 600_000_000
MAX_ROIS = 1_000
MAX_OUTLINES = 50_000
MAX_SEG_FRAMES = 100_000
MAX_CONTOUR_CROSSINGS = 5_000_000
MAX_COORDINATE_MM = 1e5
MIN_MASK_VOXELS = 8


class LimitError(InputError):
    """The input exceeds a documented limit."""


def require_at_most(limit: int, count: float, quantity: str) -> None:
    """Check a count against a limit.

    Args:
        limit: The largest permitted count.
        count: The count in the input.
        quantity: What is counted, such as "slices in one series".

    Raises:
        LimitError: If `count` exceeds `limit` or is NaN.
    """
    if not count <= limit:
        raise LimitError(f"{count:,.0f} {quantity} exceeds the limit of {limit:,}")
