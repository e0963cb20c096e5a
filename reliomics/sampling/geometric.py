"""The `geometric` sampler: smooth noise added to the outline's distance map. It does not use the image."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from reliomics.imaging.masks import compute_array_bounding_box
from reliomics.sampling.network_input import MAX_DIAMETER_PX, REFERENCE_DIAMETER_PX
from reliomics.sampling.noise import SmoothNoise
from reliomics.sampling.settings import GeometricSettings, LargeLesionSettings, ShiftGains
from reliomics.sampling.slice_masks import SliceDraws, remove_islands_and_holes
from reliomics.sampling.stratification import sample_stratified_normal
from reliomics.sampling.window import SliceWindow, compute_diameter_mm, compute_signed_distance, nest_box

MAX_SHIFT_SDS = 3.5
"""Outward shifts are truncated at this many standard deviations."""


class GeometricSliceSampler:
    """The `geometric` sampler, initialised for one lesion.

    Args:
        mask: The given outline, as booleans of shape (z, y, x).
        spacing_mm: The voxel size along (z, y, x).
        settings: The calibrated noise parameters.
        large_lesions: The growth of the shifts in large lesions. None makes them proportional to the diameter.
    """

    def __init__(
        self,
        mask: np.ndarray,
        spacing_mm: tuple[float, ...],
        settings: GeometricSettings,
        large_lesions: LargeLesionSettings | None,
    ) -> None:
        min_spacing_mm = min(spacing_mm if len(mask) > 1 else spacing_mm[1:])
        diameter_mm = compute_diameter_mm(mask, spacing_mm)
        # Reader error scales with the pixel size, so a coarse image gets more spread.
        base_pixel_mm = max(settings.pixel_mm, min_spacing_mm)
        pixel_mm = max(base_pixel_mm, diameter_mm / MAX_DIAMETER_PX)
        size_factor = (diameter_mm / pixel_mm / REFERENCE_DIAMETER_PX) ** settings.size_exponent
        shift_factor, gains = size_factor, ShiftGains()
        if large_lesions and large_lesions.noise_gain != 1 and len(mask) == 1:
            # That exponent holds only with the 3D gains. The readers' surface distance does not depend on size.
            large_lesions = large_lesions.model_copy(update={"growth_exponent": 0.0})
        if large_lesions:
            shift_factor *= large_lesions.compute_shift_scale(diameter_mm, base_pixel_mm, settings.size_exponent)
            gains = large_lesions.compute_gains(diameter_mm, is_volume=len(mask) > 1)
        self._offset_sd_px = gains.offset * shift_factor * settings.offset_sd_px
        self._noise_sd_px = gains.noise * shift_factor * settings.noise_sd_px
        self._noise_sigma_px = size_factor * settings.noise_sigma_px
        self._slice_step_px = spacing_mm[0] / pixel_mm
        self._pixel_ratio = tuple(pixel_mm / spacing for spacing in spacing_mm[1:])
        self._max_shift_px = MAX_SHIFT_SDS * float(np.hypot(self._offset_sd_px, self._noise_sd_px))

        max_step_px = settings.slice_step_px * shift_factor / size_factor
        if large_lesions:
            max_step_px *= large_lesions.compute_slice_step_scale(diameter_mm)
        spacing_px = (
            min(self._slice_step_px, max(max_step_px, min_spacing_mm / pixel_mm)),
            *(min(spacing / pixel_mm, settings.slice_step_px) for spacing in spacing_mm[1:]),
        )
        # The nearest voxels lie half a step from the boundary, and a smaller limit would leave a draw no voxel.
        self._max_shift_px = max(self._max_shift_px, min(spacing_px[1:]))
        margins = [int(self._max_shift_px / spacing) + 1 for spacing in spacing_px]
        self._box = tuple(
            slice(max(side.start - margin, 0), side.stop + margin)
            for side, margin in zip(compute_array_bounding_box(mask), margins, strict=True)
        )
        self._mask, self._centring_px = mask[self._box], 0.0
        self._distance_px = (
            compute_signed_distance(self._mask, spacing_px, self._max_shift_px)
            if len(mask) > 1
            else compute_signed_distance(self._mask[0], spacing_px[1:], self._max_shift_px)[None]
        )

        if large_lesions and large_lesions.noise_gain != 1 and gains.weight:
            centring_px = _compute_centring(self._distance_px, self._noise_sd_px, self._max_shift_px)
            self._centring_px = gains.weight * centring_px

    def draw(self, rng: np.random.Generator, draw_count: int) -> Iterator[SliceDraws]:
        """Yield the draws of each slice within the maximum shift of the given outline."""
        offsets_px = (self._offset_sd_px * sample_stratified_normal(rng, draw_count)).astype(np.float32)[:, None, None]
        offsets_px += self._centring_px
        noise = SmoothNoise(rng, draw_count, [self._noise_sigma_px], self._slice_step_px)
        outlined_indices = np.flatnonzero(self._mask.any(axis=(1, 2)))
        for z, distance_px in enumerate(self._distance_px):
            is_in_range = distance_px > -self._max_shift_px
            if not is_in_range.any():
                continue
            shape = tuple(
                int((side.stop - side.start) / ratio) + 2
                for side, ratio in zip(compute_array_bounding_box(is_in_range), self._pixel_ratio, strict=True)
            )
            window = SliceWindow.from_mask(is_in_range, self._pixel_ratio, shape)
            fields = noise.generate_slice(window.corner, window.shape)[0]
            shifts_px = window.resample_to_image(offsets_px + self._noise_sd_px * fields)
            masks = (shifts_px > -distance_px[window.box]) & is_in_range[window.box]
            guide_mask = self._mask[outlined_indices[np.abs(outlined_indices - z).argmin()]]
            box = nest_box(self._box[1:], window.box)
            yield SliceDraws(self._box[0].start + z, box, remove_islands_and_holes(masks, guide_mask[window.box]))


def _compute_centring(distance_px: np.ndarray, sd_px: float, max_shift_px: float) -> float:
    """Compute the offset at which local shifts of SD `sd_px` preserve the expected volume.

    Without it they enlarge a convex lesion, which has more voxels just outside its boundary than just inside.
    """
    unclipped_px = distance_px[np.abs(distance_px) < 0.999 * max_shift_px]
    counts, edges = np.histogram(unclipped_px, 200)
    centres, inside_count = (edges[:-1] + edges[1:]) / 2, np.count_nonzero(unclipped_px > 0)
    offsets_px = np.linspace(-sd_px, sd_px, 41)
    expected_counts = special.ndtr((centres + offsets_px[:, None]) / sd_px) @ counts
    return float(np.interp(inside_count, expected_counts, offsets_px)) if counts.any() else 0.0
