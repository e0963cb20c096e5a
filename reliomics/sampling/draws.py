"""The entry points for sampling: they validate the images and delegate to a `Sampler`."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.inputs import ImageLike, convert_to_image, convert_to_mask_image
from reliomics.imaging.masks import compute_array_bounding_box
from reliomics.sampling.protocol import Draws, MaskFilter, Sampler, SamplingRequest
from reliomics.sampling.registry import find_sampler


def sample_outlines(
    image: ImageLike,
    mask: ImageLike,
    n: int = 100,
    seed: int = 0,
    sampler: str | Path | Sampler = "learned",
    *,
    device: str = "auto",
    spacing_mm: Sequence[float] | None = None,
) -> np.ndarray:
    """Sample the outlines that other readers might have drawn.

    Args:
        image: A scalar 2D or 3D image, its file, or its array with `spacing_mm`. A single slice may have z = 1.
        mask: One reader's outline on the grid of `image`, as an image, a file or an array. Voxels above 0 are inside.
        n: The number of outlines. `erode-dilate` returns two for any `n`.
        seed: A non-negative integer, which determines the draws at any thread count.
        sampler: `learned`, `phiseg`, `geometric`, `erode-dilate`, a directory written by `reliomics sampler train`,
            or an implementation of `Sampler`.
        device: Where a network runs: `auto`, `cpu`, `cuda` or `cuda:N`.
        spacing_mm: If `image` is an array, its (z, y, x) voxel size in mm.

    Returns:
        Booleans of shape (n, z, y, x) on the grid of `image`.

    Raises:
        InputError: If an argument is invalid, `mask` is empty or on another grid, or almost every draw is rejected.

    Examples:
        >>> from reliomics.phantom import lung_phantom
        >>> image, mask = lung_phantom(np.random.default_rng(0), whole_chest=False)
        >>> masks = reliomics.sample_outlines(image, mask, n=10, sampler="geometric")
        >>> masks.shape == (10, *image.GetSize()[::-1])
        True
    """
    image = convert_to_image(image, spacing_mm)
    return draw_outlines(
        image, convert_to_mask_image(mask, image), n=n, seed=seed, sampler=sampler, device=device
    ).masks


def draw_outlines(
    image: sitk.Image,
    mask: sitk.Image,
    *,
    n: int,
    seed: int,
    sampler: str | Path | Sampler,
    device: str = "auto",
    reader_masks: Sequence[sitk.Image] = (),
    models_directory: Path | None = None,
    mask_filter: MaskFilter | None = None,
    pack_bits: bool = False,
) -> Draws:
    """Sample outlines as `sample_outlines` does, and return them with their provenance.

    Args:
        image: A scalar 2D or 3D image.
        mask: One reader's outline on the grid of `image`.
        n: The number of outlines.
        seed: A non-negative integer.
        sampler: Anything that `find_sampler` resolves.
        device: Where a network runs: `auto`, `cpu`, `cuda` or `cuda:N`.
        reader_masks: Other readers' outlines on the grid of `image`, for the sampler `readers`.
        models_directory: A site's own models, searched before the shipped samplers.
        mask_filter: Rejects draws. A random sampler redraws them, and a deterministic one omits them.
        pack_bits: See `SamplingRequest`.

    Raises:
        InputError: If an argument is invalid, `mask` is empty, or a mask is on another grid.
        NoUsableDrawsError: If almost every draw is rejected.
    """
    if n < 1:
        raise InputError(f"the number of outlines must be at least 1, got {n}")
    if seed < 0:
        raise InputError(f"seed must be a non-negative integer, got {seed}")
    if image.GetDimension() not in (2, 3) or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(
            f"image must be a scalar 2D or 3D image, got {image.GetDimension()}D {image.GetPixelIDTypeAsString()}"
        )
    given_mask = _get_mask_voxels(mask, image)
    if not given_mask.any():
        raise InputError("mask is empty: it has no voxel above 0")
    request = SamplingRequest(
        image=_get_voxels(image),
        mask=given_mask,
        spacing_mm=(*image.GetSpacing(), 1.0)[2::-1],
        draw_count=n,
        rng=np.random.default_rng([seed, _hash_mask(given_mask)]),
        device=device,
        reader_masks=[_get_mask_voxels(reader_mask, image) for reader_mask in reader_masks],
        mask_filter=mask_filter,
        pack_bits=pack_bits,
    )
    return find_sampler(sampler, models_directory).draw(request)


def _hash_mask(mask: np.ndarray) -> int:
    """Hash the content of the bounding box of `mask`, so that lesions with one seed do not share their noise."""
    return zlib.crc32(np.packbits(mask[compute_array_bounding_box(mask)]).tobytes())


def _get_voxels(image: sitk.Image) -> np.ndarray:
    """Return a (z, y, x) view of a 2D or 3D image."""
    voxels = sitk.GetArrayViewFromImage(image)
    return voxels if voxels.ndim == 3 else voxels[None]


def _get_mask_voxels(mask: sitk.Image, image: sitk.Image) -> np.ndarray:
    """Return `mask` as (z, y, x) booleans, after checking that it is on the grid of `image`."""
    for name, actual, expected, tolerance in (
        ("size", mask.GetSize(), image.GetSize(), 0),
        ("spacing", mask.GetSpacing(), image.GetSpacing(), 1e-3),
        ("origin", mask.GetOrigin(), image.GetOrigin(), min(image.GetSpacing()) / 10),
        ("direction", mask.GetDirection(), image.GetDirection(), 1e-3),
    ):
        if len(actual) != len(expected) or not np.allclose(actual, expected, rtol=0, atol=tolerance):
            raise InputError(
                f"mask {name} {actual} differs from image {name} {expected}: resample the mask to the image's grid"
            )
    return _get_voxels(mask) > 0
