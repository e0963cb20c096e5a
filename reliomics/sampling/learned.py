"""The `learned` sampler: one forward pass of `OutlineNet` over a lesion, then any number of draws from its maps."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reliomics.imaging.masks import compute_array_bounding_box
from reliomics.sampling.network_input import (
    MAX_DIAMETER_PX,
    MAX_SHIFT_PX,
    REFERENCE_DIAMETER_PX,
    REFERENCE_PIXEL_MM,
    NetworkInputBuilder,
    SliceInput,
)
from reliomics.sampling.networks import iterate_deterministically, use_deterministic_inference
from reliomics.sampling.noise import TILE_SIZE, SmoothNoise, generate_style_latents
from reliomics.sampling.outline_net import LATENT_SIZE, NOISE_SIGMAS_PX, OutlineNet
from reliomics.sampling.settings import SamplerSettings, ShiftGains
from reliomics.sampling.slice_masks import SliceDraws, remove_islands_and_holes
from reliomics.sampling.stratification import select_stratified_indices
from reliomics.sampling.window import compute_signed_distance, nest_box

MAX_SHIFT_RANGE_MM = (8.0, 12.0)
"""The maximum shift is a tenth of the lesion's diameter, clamped to this range, and at most `MAX_SHIFT_PX`."""
NOISE_GAIN = 1.4
"""Amplifies the local noise: on LIDC's validation patients, draws lack local detail more than variance in size."""
COARSE_PIXEL_RAMP_MM = (0.9, 1.0)
"""The pixel sizes between which the factor on the local noise moves from 1 to `coarse_noise_gain`."""
GROWTH_EXPONENT = 0.15
"""The spread grows with this power of the diameter in working pixels: the network is overconfident on large nodules."""
TAPER_EXPONENT = 0.2
"""Above `MAX_DIAMETER_PX`, the spread in mm grows as diameter ** (1 - this), unless `large_lesions` is set."""
READER_SIZE_EXPONENT = 0.4
"""The disagreement between LIDC's readers, in mm, grows with this power of the diameter."""
CANDIDATE_COUNT = 1024
"""The number of candidates from which a batch of draws is selected, stratified by size."""
CENTRING_DRAW_COUNT = 8
"""The number of candidates of median size on which the centring threshold is computed."""
MAX_BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**26}
"""The limit on slices x draws x working pixels in a batch: a CPU's cache, or on a GPU any usual lesion."""
CPU_SECONDS_PER_SLICE_DRAW = 5e-5
FORWARD_PIXEL_COST = 32
"""The number of draws that take as much memory per working pixel as one layer of the network."""


class _Candidates(NamedTuple):
    """The random inputs of candidate draws. Index i is the same candidate in every slice."""

    latents: Tensor
    """Shape (slices, candidates, LATENT_SIZE)."""
    tile_offsets: Tensor
    """The (row, column) at which each candidate reads the tiles, of shape (2, candidates)."""
    tiles: Tensor
    """Periodic noise whose origin is each window's corner, of shape (slices, scales, TILE_SIZE, TILE_SIZE)."""

    def select(self, indices: np.ndarray) -> "_Candidates":
        return _Candidates(self.latents[:, indices], self.tile_offsets[:, indices], self.tiles)


class _ImageSlice(NamedTuple):
    """The geometry that turns one slice's shifts into masks on the image's grid."""

    z: int
    guide_index: int
    box: tuple[slice, ...]
    """The (rows, columns) within the maximum shift of the given outline."""
    row_matrix: Tensor
    column_matrix: Tensor
    distance_px: Tensor
    """The signed distance to the given outline in `box`. It is infinite where no draw may differ from that outline."""


class LearnedSliceSampler:
    """The `learned` sampler, initialised for one lesion. The constructor runs the network on every slice.

    Everything from the network's input to the thresholded masks stays on `device`.
    """

    def __init__(
        self, network: OutlineNet, input_builder: NetworkInputBuilder, settings: SamplerSettings, device: torch.device
    ) -> None:
        assert settings.network
        self._network, self._builder, self._settings, self._device = network, input_builder, settings.network, device
        builder, large_lesions = input_builder, settings.large_lesions
        shift_scale, self._centring_weight = builder.downscale_factor**-TAPER_EXPONENT, 0.0
        base_pixel_mm = builder.pixel_mm / builder.downscale_factor
        is_volume, gains = len(builder.mask) > 1, ShiftGains()
        if large_lesions:
            shift_scale = large_lesions.compute_shift_scale(builder.diameter_mm, base_pixel_mm, READER_SIZE_EXPONENT)
            gains = large_lesions.compute_gains(builder.diameter_mm, is_volume=is_volume)
        if diameters_mm := self._settings.volume_centring_mm if is_volume else self._settings.slice_centring_mm:
            self._centring_weight = float(np.interp(builder.diameter_mm, diameters_mm, (0, 1)))
        growth = (builder.diameter_px / REFERENCE_DIAMETER_PX) ** GROWTH_EXPONENT
        growth *= (base_pixel_mm / REFERENCE_PIXEL_MM) ** self._settings.pixel_exponent
        spread = self._settings.spread * growth * shift_scale
        pixel_gain = float(np.interp(base_pixel_mm, COARSE_PIXEL_RAMP_MM, (1, self._settings.coarse_noise_gain)))
        noise_gain = NOISE_GAIN * pixel_gain
        self._spread, self._noise_gain = spread * gains.offset, noise_gain * gains.noise / gains.offset
        # The central shift follows the image, so it is reduced less than the random part.
        central_scale = shift_scale**0.5 if large_lesions else 1

        shapes = [builder.compute_window_shape(builder.mask[z], 8) for z in builder.outlined_indices]
        self._window_shape = tuple(np.max(shapes, axis=0).tolist())
        slice_indices = _order_slices_outward(builder)
        inputs = [builder.build_input(z, self._window_shape) for z in slice_indices]
        self._corners = [slice_input.window.corner for slice_input in inputs]
        self._slices = [self._build_image_slice(*pair) for pair in zip(slice_indices, inputs, strict=True)]
        with use_deterministic_inference():
            channels = self._to_tensor(np.stack([slice_input.channels for slice_input in inputs]))
            batches = channels.split(self._get_batch_size(FORWARD_PIXEL_COST))
            self._maps = torch.cat([network(batch) for batch in batches]).contiguous()
            distance_px = self._to_tensor(np.stack([slice_input.distance_px for slice_input in inputs]))
            self._boundary_weights = self._adjust_mean_maps(distance_px, central_scale)
        self._threshold_px: float | None = None

    @staticmethod
    def estimate_cpu_seconds(input_builder: NetworkInputBuilder, draw_count: int) -> float:
        """Estimate the time that a GPU could save, which grows with the number of slices and draws."""
        return CPU_SECONDS_PER_SLICE_DRAW * len(input_builder.get_slice_range()) * draw_count

    def draw(self, rng: np.random.Generator, draw_count: int) -> Iterator[SliceDraws]:
        """Yield the draws of each outlined slice, and of the slices within the maximum axial shift of one."""
        for (z, guide_index, box, *_), masks in iterate_deterministically(self._generate_masks(rng, draw_count)):
            yield SliceDraws(z, box, remove_islands_and_holes(masks, self._builder.mask[guide_index][box]))

    def _generate_masks(self, rng: np.random.Generator, draw_count: int) -> Iterator[tuple[_ImageSlice, np.ndarray]]:
        candidates = self._generate_candidates(rng, max(CANDIDATE_COUNT, draw_count))
        size_changes = self._estimate_size_changes(candidates)
        if self._threshold_px is None:
            median_indices = np.argsort(np.abs(size_changes - np.median(size_changes)), kind="stable")
            self._threshold_px = self._compute_threshold(candidates.select(median_indices[:CENTRING_DRAW_COUNT]))
        draws = candidates.select(select_stratified_indices(rng, size_changes, draw_count))
        for image_slice, level_sets in self._generate_level_sets(draws):
            yield image_slice, (level_sets > self._threshold_px).cpu().numpy()

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self._device)

    def _get_batch_size(self, draw_count: int) -> int:
        """Return the number of slices in a batch."""
        return max(MAX_BATCH_PIXELS[self._device.type] // (draw_count * int(np.prod(self._window_shape))), 1)

    def _build_image_slice(self, z: int, slice_input: SliceInput) -> _ImageSlice:
        builder, window = self._builder, slice_input.window
        spacing_px = tuple(1 / ratio for ratio in builder.pixel_ratio)
        max_shift_mm = float(np.clip(builder.diameter_mm / 10, *MAX_SHIFT_RANGE_MM))
        max_shift_px = min(MAX_SHIFT_PX, max(max_shift_mm / builder.pixel_mm, 2 * max(spacing_px)))
        # The shifts are applied to the distance map at the image's resolution, which preserves fine detail.
        guide_mask = builder.mask[slice_input.guide_index][window.box]
        distance_px = compute_signed_distance(guide_mask, spacing_px, MAX_DIAMETER_PX)
        rows, columns = inner_box = compute_array_bounding_box(distance_px > -max_shift_px)
        distance_px[distance_px <= -max_shift_px] = -np.inf
        # The inward shift is unbounded only near the ends, where a draw may omit a slice entirely.
        if not builder.is_near_end(z):
            distance_px[distance_px > max_shift_px] = np.inf
        row_matrix, column_matrix = window.to_image_matrices
        tensors = map(self._to_tensor, (row_matrix[rows], column_matrix[columns].T, distance_px[inner_box]))
        return _ImageSlice(z, slice_input.guide_index, nest_box(window.box, inner_box), *tensors)

    def _adjust_mean_maps(self, distance_px: Tensor, shift_scale: float) -> Tensor:
        """Scale and centre the central shift of each outlined slice, in place.

        Returns:
            Weights of shape (slices, height, width), which are 1 on the central draw's boundary and fall off from it.
        """
        central_shifts = self._network.compute_central_shifts(self._maps)
        given_boundary = torch.exp(-distance_px.square()) + 1e-9
        mean_shifts = (central_shifts * given_boundary).sum((1, 2), True) / given_boundary.sum((1, 2), True)
        is_outlined = self._to_tensor(np.array([item.z == item.guide_index for item in self._slices]))
        adjusted_shifts = shift_scale * (central_shifts - self._centring_weight * mean_shifts)
        corrections = is_outlined[:, None, None] * (adjusted_shifts - central_shifts)
        self._maps[:, 0] += corrections
        return torch.exp(-(distance_px + central_shifts + corrections).square() / 4)

    def _generate_candidates(self, rng: np.random.Generator, count: int) -> _Candidates:
        slice_step_px, indices = self._builder.slice_step_px, np.array([item.z for item in self._slices])
        # The noise is a process along z, whereas the slices are ordered outward from each outlined one.
        ranks = indices.argsort().argsort()
        latents = generate_style_latents(rng, (count, LATENT_SIZE), self._settings.slice_coherence, slice_step_px)
        noise = SmoothNoise(rng, count, NOISE_SIGMAS_PX, slice_step_px)
        tiles = np.empty((len(indices), len(NOISE_SIGMAS_PX), TILE_SIZE, TILE_SIZE), np.float32)
        for index in indices.argsort():
            tiles[index] = np.roll(noise.generate_tiles(), np.negative(self._corners[index]), axis=(1, 2))
        return _Candidates(
            self._to_tensor(np.stack(list(islice(latents, len(indices))))[ranks]),
            torch.as_tensor(noise.tile_offsets, device=self._device),
            self._to_tensor(tiles).mul_(self._noise_gain),
        )

    def _estimate_size_changes(self, candidates: _Candidates) -> np.ndarray:
        """Estimate each candidate's size to first order, up to a constant: its shift, summed along the boundary."""
        size_changes = self._maps.new_zeros(candidates.latents.shape[1])
        tensors = (self._maps, self._boundary_weights[:, None], candidates.latents, candidates.tiles)
        batch_size, (rows, columns) = self._get_batch_size(FORWARD_PIXEL_COST), candidates.tile_offsets
        for maps, boundary, latents, tiles in zip(*(tensor.split(batch_size) for tensor in tensors), strict=True):
            factors, amplitudes = self._network.split_maps(maps)
            factor_weights, noise_weights = self._network.compute_weights(latents, self._spread)
            # One cross-correlation gives the noise's contribution at every offset of the tile.
            kernel_spectra = torch.fft.rfft2(amplitudes * boundary, s=(TILE_SIZE, TILE_SIZE))
            noise_sums = torch.fft.irfft2(torch.fft.rfft2(tiles) * kernel_spectra.conj())[..., rows, columns]
            size_changes += torch.einsum("znk,zk->n", factor_weights, (factors * boundary).sum((2, 3)))
            size_changes += (noise_weights.mT * noise_sums).sum((0, 1))
        return size_changes.cpu().numpy()

    def _compute_threshold(self, median_draws: _Candidates) -> float:
        """Compute the level at which `median_draws` have the given outline's size, times the centring weight."""
        if not self._centring_weight:
            return 0.0
        missing_count = median_draws.latents.shape[1] * int(self._builder.slice_areas.sum())
        bin_count, max_level_px = 1600, MAX_SHIFT_PX / 2
        counts = torch.zeros(bin_count, dtype=torch.int64, device=self._device)
        for _, level_sets in self._generate_level_sets(median_draws):
            depths = (max_level_px - level_sets).mul_(bin_count / (2 * max_level_px)).clamp_(0, bin_count - 1)
            counts += torch.bincount(depths.int().ravel(), minlength=bin_count)
        bin_index = int(np.searchsorted(counts.cumsum(0).cpu().numpy(), missing_count))
        # If the outline fills the image, no level gives a larger size, and the draws are left as they are.
        is_bounded = 0 < bin_index < bin_count - 1 and not self._builder.mask.all()
        return is_bounded * self._centring_weight * max_level_px * (1 - (2 * bin_index + 1) / bin_count)

    def _generate_level_sets(self, draws: _Candidates) -> Iterator[tuple[_ImageSlice, Tensor]]:
        """Yield each slice with its distance map plus each draw's shift, of shape (draws, rows, columns)."""
        guide_level_sets = level_sets = torch.empty(0)
        for item, shifts_px in zip(self._slices, self._generate_shifts(draws), strict=True):
            inner_level_sets = guide_level_sets if abs(item.z - item.guide_index) == 1 else level_sets
            row_matrices = item.row_matrix.expand(len(shifts_px), -1, -1)
            level_sets = torch.baddbmm(item.distance_px, row_matrices, shifts_px @ item.column_matrix)
            if item.z == item.guide_index:
                guide_level_sets = level_sets
            else:  # past an end of the outline, each slice of a draw is a subset of the previous one
                level_sets = level_sets.minimum(inner_level_sets)
            yield item, level_sets

    def _generate_shifts(self, draws: _Candidates) -> Iterator[Tensor]:
        """Compute the shifts in batches of slices, and yield each slice's, of shape (draws, height, width)."""
        (height, width), (rows, columns) = self._window_shape, draws.tile_offsets
        row_indices, column_indices = (
            torch.arange(TILE_SIZE + side, device=self._device) % TILE_SIZE for side in self._window_shape
        )
        batches = (tensor.split(self._get_batch_size(len(rows))) for tensor in (self._maps, draws.latents, draws.tiles))
        for maps, latents, tiles in zip(*batches, strict=True):
            padded_tiles = tiles.index_select(2, row_indices).index_select(3, column_indices)
            fields = padded_tiles.unfold(2, height, 1).unfold(3, width, 1)[:, :, rows, columns]
            yield from self._network.compute_shifts(maps, latents, fields.transpose(0, 1), self._spread)


def _order_slices_outward(builder: NetworkInputBuilder) -> list[int]:
    """List the slices that a draw may occupy: each outlined one, then those below and above it, nearest first."""
    keys = []
    for z in builder.get_slice_range():
        guide_index = builder.find_guide_index(z)
        if 0 <= z < len(builder.mask) and abs(z - guide_index) <= builder.margin_slice_count:
            keys.append((guide_index, z > guide_index, abs(z - guide_index), z))
    return [z for *_, z in sorted(keys)]
