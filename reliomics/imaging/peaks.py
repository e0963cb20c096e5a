"""Mean intensities in a sphere of 1 ml, which define SUVpeak and IBSI's intensity peaks."""

import numpy as np

PEAK_RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)


def compute_sphere_means(
    voxels: np.ndarray, spacing_mm: tuple[float, ...], box: tuple[slice, ...] = (slice(None),) * 3
) -> np.ndarray:
    """Return, for each voxel, the mean of the voxels whose centres lie within `PEAK_RADIUS_MM` of its own.

    Args:
        voxels: Intensities, of shape (z, y, x). Near its boundary, the mean covers the part of the sphere inside it.
        spacing_mm: The voxel size along (z, y, x).
        box: The slices of `voxels` whose means are returned.

    Returns:
        An array of the shape of `voxels[box]`, with NaN where the sphere contains a non-finite value.
    """
    radii = [min(int(PEAK_RADIUS_MM / spacing), n - 1) for spacing, n in zip(spacing_mm, voxels.shape, strict=True)]
    offsets = np.ogrid[tuple(slice(-radius, radius + 1) for radius in radii)]
    squared_distances = sum((offset * spacing) ** 2 for offset, spacing in zip(offsets, spacing_mm, strict=True))
    sphere = np.asarray(squared_distances <= PEAK_RADIUS_MM**2)
    counts, sources, destinations, padded_shape = sphere.astype(float), [], [], []
    for radius, size, axis_slice in zip(radii, voxels.shape, box, strict=True):
        start, stop, _ = axis_slice.indices(size)
        indices = np.arange(-radius, radius + 1)[:, None] + np.arange(start, stop)
        counts = np.tensordot(counts, (indices >= 0) & (indices < size), (0, 0))  # from offsets to positions
        sources.append(source := slice(max(start - radius, 0), min(stop + radius, size)))
        destinations.append(slice(source.start - start + radius, source.stop - start + radius))
        padded_shape.append(stop - start + 2 * radius)
    padded = np.zeros(padded_shape)
    padded[*destinations] = voxels[*sources]
    np.copyto(padded, np.nan, where=np.isinf(padded))
    return _sum_spheres(padded, sphere) / counts


def _sum_spheres(padded: np.ndarray, sphere: np.ndarray) -> np.ndarray:
    """Sum over each position of `sphere` inside `padded`.

    A sphere is a set of rows along x, and each row sum is computed once for all the spheres that contain it. Shifts are
    offsets into flat arrays, so that every addition is contiguous.
    """
    _, height, width = padded.shape
    radius, row_lengths = sphere.shape[2] // 2, sphere.sum(axis=2)
    shape = np.subtract(padded.shape, sphere.shape) + 1
    sums = np.zeros((shape[0], height, width))
    flat_sums = sums.ravel()[: ((shape[0] - 1) * height + shape[1] - 1) * width + shape[2]]  # up to the last result
    flat = padded.ravel()
    row_sums = flat[radius : flat.size - radius].copy()
    for half_length in range(radius + 1):
        for start in (radius - half_length, radius + half_length) if half_length else ():
            row_sums += flat[start : start + row_sums.size]
        for start in np.argwhere(row_lengths == 2 * half_length + 1) @ [height * width, width]:
            flat_sums += row_sums[start : start + flat_sums.size]
    return sums[:, : shape[1], : shape[2]]
