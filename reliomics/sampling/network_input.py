"""The networks' input, which is built by the same code in training and in inference."""

from dataclasses import dataclass

import numpy as np

from reliomics.imaging.masks import compute_array_bounding_box, count_voxels
from reliomics.sampling.window import SliceWindow, compute_diameter_mm, compute_signed_distance

MAX_SHIFT_PX = 8
"""The maximum in-plane distance of a draw from the given outline, in working pixels."""
MAX_AXIAL_SHIFT_PX, MAX_AXIAL_SHIFT_MM = 4, 6.0
"""The maximum extension past the first and last outlined slice. The smaller applies, with a minimum of one slice."""
MAX_DIAMETER_PX = 32
"""A larger lesion is downscaled to this diameter in working pixels."""
REFERENCE_DIAMETER_PX = 15
"""The lesion diameter for which a sampler's settings state the spread."""
REFERENCE_PIXEL_MM = 0.7
"""The pixel size for which a network's settings state the spread."""
INPUT_CHANNELS = 11


@dataclass(frozen=True)
class SliceInput:
    """The input of `OutlineNet` for one slice."""

    window: SliceWindow
    guide_index: int
    """The index of the nearest outlined slice, which is this slice if it is outlined."""
    channels: np.ndarray
    """Float32 of shape (INPUT_CHANNELS, height, width). `NetworkInputBuilder.build_input` lists the channels."""
    distance_px: np.ndarray
    """The signed distance to the outline on slice `guide_index`, in working pixels, positive inside."""


class NetworkInputBuilder:
    """Chooses the working pixel size for one lesion, and builds the network input of its slices.

    Args:
        image: Intensities, of shape (z, y, x).
        mask: The given outline, as booleans of the same shape.
        spacing_mm: The voxel size along (z, y, x).
        pixel_range_mm: The network's training range. A pixel size outside it is clamped to it.
        zoom: A factor on the pixel size before clamping, for augmentation.

    Attributes:
        slice_areas: The number of outlined pixels in each slice.
        outlined_indices: The indices of the slices with outlined pixels.
        pixel_mm: The size of a working pixel.
        downscale_factor: The factor by which `MAX_DIAMETER_PX` enlarges the working pixel; 1 for a small lesion.
        diameter_mm: The lesion's diameter on its largest slice.
        diameter_px: The lesion's diameter in working pixels.
        pixel_ratio: The size of a working pixel in image pixels, along (y, x).
        slice_step_px: The slice spacing in working pixels.
        margin_slice_count: The number of slices by which a draw may extend past an end of the outline.
    """

    def __init__(
        self,
        image: np.ndarray,
        mask: np.ndarray,
        spacing_mm: tuple[float, ...],
        pixel_range_mm: tuple[float, float],
        zoom: float = 1.0,
    ) -> None:
        self.image, self.mask = image, mask
        self.slice_areas = count_voxels(mask)
        self.outlined_indices = np.flatnonzero(self.slice_areas)
        zoomed_pixel_mm = zoom * (spacing_mm[1] * spacing_mm[2]) ** 0.5
        self._clamped_pixel_mm = min(max(zoomed_pixel_mm, pixel_range_mm[0]), pixel_range_mm[1])
        self.diameter_mm = diameter_mm = compute_diameter_mm(mask, spacing_mm)
        self.pixel_mm = max(self._clamped_pixel_mm, diameter_mm / MAX_DIAMETER_PX)
        self.downscale_factor = self.pixel_mm / self._clamped_pixel_mm
        self.diameter_px = diameter_mm / self.pixel_mm
        self.pixel_ratio = tuple(round(self.pixel_mm / spacing, 6) for spacing in spacing_mm[1:])
        self.slice_step_px = spacing_mm[0] / self.pixel_mm
        margin_slices = min(MAX_AXIAL_SHIFT_PX / self.slice_step_px, MAX_AXIAL_SHIFT_MM / spacing_mm[0])
        self.margin_slice_count = max(1, int(margin_slices)) if len(mask) > 1 else 0

    def get_slice_range(self) -> range:
        """Return the indices of the slices that a draw may occupy. They can lie outside the image."""
        margin = self.margin_slice_count
        return range(self.outlined_indices[0] - margin, self.outlined_indices[-1] + margin + 1)

    def is_near_end(self, z: int) -> bool:
        """Return whether a slice without the given outline lies within the maximum axial shift of slice `z`."""
        margin = self.margin_slice_count
        return not np.isin(np.arange(z - margin, z + margin + 1), self.outlined_indices).all()

    def find_guide_index(self, z: int) -> int:
        """Find the index of the outlined slice nearest to slice `z`."""
        return int(self.outlined_indices[np.abs(self.outlined_indices - z).argmin()])

    def compute_window_shape(self, slice_mask: np.ndarray, multiple: int = 4) -> tuple[int, ...]:
        """Compute the (height, width) that contains `slice_mask` plus `MAX_SHIFT_PX`, rounded up to `multiple`."""
        box = compute_array_bounding_box(slice_mask)
        extents = ((side.stop - side.start) / ratio for side, ratio in zip(box, self.pixel_ratio, strict=True))
        return tuple(multiple * int(np.ceil((extent + 2 * MAX_SHIFT_PX) / multiple)) for extent in extents)

    def build_input(self, z: int, shape: tuple[int, ...] | None = None) -> SliceInput:
        """Build the input for slice `z`, in a window of `shape` or else the smallest that suffices.

        A slice without the given outline takes the intensities of the nearest outlined slice. LIDC contains only
        slices that some reader outlined, so their own intensities would teach that the lesion always continues.

        The channels are as follows. Those marked * are zero for a single-slice image.

        0. normalised intensity
        1. distance map
        2. distance map of slice z - 1 *
        3. distance map of slice z + 1 *
        4. sign of the distance map
        5. log pixel size
        6. log area of the outline
        7. axial distance from the nearer end of the outline, negative outside *
        8. log slice spacing *
        9. radius deficit relative to the largest slice *
        10. 1 if the slice is not outlined *
        """
        guide_index = self.find_guide_index(z)
        guide_mask, guide_area = self.mask[guide_index], self.slice_areas[guide_index]
        # Multiples of 8 limit the number of distinct shapes: torch prepares its convolutions again for each.
        window = SliceWindow.from_mask(guide_mask, self.pixel_ratio, shape or self.compute_window_shape(guide_mask, 8))
        distance_px = self._compute_distance_map(window, guide_index)
        channels = np.zeros((INPUT_CHANNELS, *window.shape), np.float32)
        channels[0] = _normalise_intensity(window.resample_to_window(self.image[guide_index]), distance_px)
        channels[1] = np.tanh(distance_px / 3)
        channels[4] = np.sign(distance_px)
        channels[5] = 2 * np.log(self._clamped_pixel_mm / REFERENCE_PIXEL_MM)
        channels[6] = np.log(guide_area / np.prod(self.pixel_ratio) / 100) / 2
        if len(self.mask) > 1:
            channels[2] = np.tanh(self._compute_distance_map(window, z - 1) / 3)
            channels[3] = np.tanh(self._compute_distance_map(window, z + 1) / 3)
            first_index, last_index = self.outlined_indices[[0, -1]]
            depth = min(z - first_index, last_index - z) + 0.5 if z == guide_index else -abs(z - guide_index)
            channels[7] = np.tanh(depth * self.slice_step_px / 4)
            channels[8] = 1 + np.log(np.clip(self.slice_step_px, 0.6, 6)) / 2
            channels[9] = 1 - np.sqrt(guide_area / self.slice_areas.max())
            channels[10] = z != guide_index
        return SliceInput(window, guide_index, channels, distance_px)

    def _compute_distance_map(self, window: SliceWindow, z: int) -> np.ndarray:
        occupancy = window.resample_to_window(self.mask[z]) if 0 <= z < len(self.mask) else np.zeros(window.shape)
        # An outline thinner than a working pixel keeps the pixels with the highest occupancy.
        is_inside = (occupancy > 0) & (occupancy >= min(0.5, occupancy.max()))
        return compute_signed_distance(is_inside, (1, 1), MAX_DIAMETER_PX)


def _normalise_intensity(pixels: np.ndarray, distance_px: np.ndarray) -> np.ndarray:
    """Map dark tissue near the outline to -1 and bright tissue inside it to 1, independently of the image's units."""
    near_values, inside_values = np.sort(pixels[distance_px > -5]), np.sort(pixels[distance_px > 0])
    low, high = near_values[len(near_values) // 6], inside_values[len(inside_values) * 5 // 6]
    scale = max(high - low, (near_values[len(near_values) * 5 // 6] - low) / 2)
    return np.clip((pixels - low) / (scale or 1), -1, 2.5) * 2 - 1
