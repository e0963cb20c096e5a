"""The montage of axial slices that replaces the viewer in the PDF."""

import numpy as np
from matplotlib.figure import Figure

from reliomics.reports.case.figures import SAMPLED_OUTLINE_COLOUR, build_contour_lines, encode_jpeg
from reliomics.reports.case.viewer import ViewerVolume
from reliomics.reports.plots.style import PAGE_WIDTH_IN, YELLOW

COLUMN_COUNT = 6
MAX_SLICE_COUNT = 12
_SAMPLED_OUTLINE_COUNT = 5


def render_montage(volume: ViewerVolume) -> bytes:
    """Return a JPEG of evenly spaced axial slices, from the top of the given outline to its bottom."""
    outlined_indices = np.flatnonzero(volume.given_mask.any(axis=(1, 2)))[::-1]
    positions = np.linspace(0, len(outlined_indices) - 1, min(len(outlined_indices), MAX_SLICE_COUNT))
    indices = outlined_indices[np.around(positions).astype(int)]
    _, height, width = volume.voxels.shape
    row_count = -(-len(indices) // COLUMN_COUNT)

    def tile_slices(array: np.ndarray, fill_value: float) -> np.ndarray:
        shape = (row_count * COLUMN_COUNT, height + 1, width + 1)
        tiles = np.full(shape, fill_value, np.result_type(array, fill_value))
        tiles[: len(indices), :height, :width] = array[indices]
        return np.block([list(row) for row in tiles.reshape(row_count, COLUMN_COUNT, height + 1, width + 1)])

    pixels, outline_bits = tile_slices(volume.voxels, np.nan), tile_slices(volume.outline_bits, 0)
    aspect = volume.spacing_mm[1] / volume.spacing_mm[2]
    figure = Figure(figsize=(PAGE_WIDTH_IN, PAGE_WIDTH_IN * min(aspect * len(pixels) / len(pixels.T), 0.6)))
    axes = figure.add_axes((0, 0, 1, 1))
    _, low, high = volume.windows[0]
    axes.imshow(pixels, "gray", vmin=low, vmax=high, aspect=aspect, interpolation="bilinear")
    masks = np.array([outline_bits >> bit & 1 for bit in range(1 + min(volume.sampled_count, _SAMPLED_OUTLINE_COUNT))])
    axes.add_collection(build_contour_lines(masks[1:], color=SAMPLED_OUTLINE_COLOUR, linewidth=0.4, alpha=0.7), False)
    axes.add_collection(build_contour_lines(masks[:1], color=YELLOW, linewidth=0.9), False)
    for tile_index, slice_index in enumerate(indices):
        row, column = divmod(tile_index, COLUMN_COUNT)
        label, background = volume.slice_labels[0][slice_index], {"color": "black", "pad": 1, "alpha": 0.6}
        axes.text(column * (width + 1), row * (height + 1), label, color="white", size=7, va="top", bbox=background)
    axes.set_axis_off()
    return encode_jpeg(figure)
