"""Distances and coverage between a sampler's draws and readers' outlines. Axis 0 of each argument is the outline."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from reliomics.imaging.masks import compute_array_bounding_box, count_voxels

RANGE_PERCENTILES = (5, 95)
MAX_QUERY_VOXELS = 400


def compute_ged(draws: np.ndarray, reader_masks: np.ndarray) -> float:
    """Compute the squared generalised energy distance, 2 E d(S, Y) - E d(S, S') - E d(Y, Y').

    d is 1 - IoU, and 0 for two empty masks. Self-pairs are included, as in the published figures.

    Args:
        draws: Boolean masks S, of shape (draws, ...).
        reader_masks: Boolean masks Y, of shape (readers, ...).
    """
    n = len(draws)
    intersections = _count_pairwise_overlaps(np.concatenate([draws, reader_masks]))
    unions = intersections.diagonal()[:, None] + intersections.diagonal() - intersections
    distances = (unions - intersections) / np.maximum(unions, 1)
    return float(2 * distances[:n, n:].mean() - distances[:n, :n].mean() - distances[n:, n:].mean())


def _count_pairwise_overlaps(masks: np.ndarray) -> np.ndarray:
    """Count the voxels in the intersection of each pair. Only voxels on which masks differ enter the product."""
    in_all_masks = masks.all(axis=0)
    differing_voxels = masks[:, masks.any(axis=0) & ~in_all_masks].astype(np.float32)
    return (differing_voxels @ differing_voxels.T).astype(float) + np.count_nonzero(in_all_masks)


def compute_mean_dice(masks: np.ndarray, given_mask: np.ndarray) -> float:
    """Compute the mean Dice coefficient between `masks`, of shape (count, ...), and `given_mask`."""
    return float(np.mean(2 * count_voxels(masks & given_mask) / (count_voxels(masks) + np.count_nonzero(given_mask))))


def compute_surface_distances(
    masks: np.ndarray, pairs: Sequence[tuple[int, int]], spacing_mm: tuple[float, ...]
) -> np.ndarray:
    """Compute the average symmetric surface distance in mm of each pair of masks.

    The surface voxels of both masks are pooled. A surface voxel has a background voxel among its 26 neighbours, or
    among its 8 neighbours if the image is a single slice. The mean over a surface of more than `MAX_QUERY_VOXELS` is
    estimated from a fixed random sample of that size.

    Args:
        masks: Non-empty boolean masks, of shape (count, z, y, x).
        pairs: Indices into `masks`.
        spacing_mm: The voxel size along (z, y, x).
    """
    footprint_size = (3 if masks.shape[1] > 1 else 1, 3, 3)
    box = compute_array_bounding_box(np.asarray(masks.any(axis=0)))
    masks = masks[:, box[0], box[1], box[2]]
    rng = np.random.default_rng(0)
    surfaces = [mask & ~ndimage.minimum_filter(mask, footprint_size, mode="constant") for mask in masks]
    trees = [KDTree(np.argwhere(surface) * spacing_mm, balanced_tree=False) for surface in surfaces]
    queries = [tree.data[rng.permutation(tree.n)[:MAX_QUERY_VOXELS]] for tree in trees]

    def sum_distances(source: int, target: int) -> float:
        return trees[source].n * trees[target].query(queries[source])[0].mean()

    return np.array([(sum_distances(i, j) + sum_distances(j, i)) / (trees[i].n + trees[j].n) for i, j in pairs])


def compute_coverage(draw_values: np.ndarray, reader_values: np.ndarray) -> np.ndarray:
    """Compute the fraction of the readers' values between the 5th and 95th percentile of the draws' values.

    Args:
        draw_values: Of shape (draws,) or (draws, features).
        reader_values: Of shape (readers,) or (readers, features).

    Returns:
        A scalar, or an array of shape (features,).
    """
    low, high = np.percentile(draw_values, RANGE_PERCENTILES, axis=0)
    return np.mean((reader_values >= low) & (reader_values <= high), axis=0)


def compute_energy_distance(draw_values: np.ndarray, reader_values: np.ndarray) -> float:
    """Compute the squared energy distance between two samples of a scalar: `compute_ged` with d = |a - b|."""
    between, within_draws, within_readers = (
        np.abs(first[:, None] - second).mean()
        for first, second in ((draw_values, reader_values), (draw_values, draw_values), (reader_values, reader_values))
    )
    return float(2 * between - within_draws - within_readers)
