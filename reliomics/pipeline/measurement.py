"""From a lesion to the features of its outlines. `run` and `extract` both take this path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.features import FeatureSettings
from reliomics.features.extraction import check_engine
from reliomics.features.subregions import get_max_ring_distance_mm
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.masks import (
    BoundingBox,
    compute_bounding_box,
    count_voxels,
    crop_image,
    find_largest_slice,
    resample_mask,
)
from reliomics.pipeline.mask_filters import build_mask_filter
from reliomics.pipeline.preprocessed_lesion import PreprocessedLesion
from reliomics.pipeline.seeding import compute_lesion_digest, derive_lesion_seed
from reliomics.pipeline.shuffled_control import make_shuffled_image
from reliomics.preprocessing.resampling import GridShift
from reliomics.preprocessing.steps import apply_steps
from reliomics.profiles.profile import ProfileSettings
from reliomics.sampling import Draws, Sampler, draw_outlines

MARGIN_MM = 12.0
"""The margin around the given outline within which a sampler reads the image and may draw."""
SLAB_MARGIN_MM = 30.0
"""The margin of image to load, which suffices for every profile that does not need the whole image."""
MIN_VOLUME_MM3 = 10.0
MAX_OUTLINES = 10_000
MAX_OUTLINE_VOXELS = 3_000_000_000
"""The limit on the number of outlines times the voxels of their box."""
MAX_DENSE_VOXELS = 300_000_000
"""Above this product, draws are stored at a bit per voxel. Subregions in 3D need a byte, so it is their limit."""
MAX_BOX_VOXELS = 14_000_000
"""The limit on the voxels of the box, which bounds the memory: features need about 100 bytes for each."""
GRID_SHIFTS: tuple[GridShift, ...] = ((0.25, 0.25, 0.5), (-0.25, 0.5, -0.25), (0.5, -0.25, 0.25), (-0.25, -0.25, -0.5))
"""Sub-voxel shifts of the resampling grid, in voxels along (x, y, z)."""


@dataclass(frozen=True)
class Measurement:
    """The features of a lesion's outlines.

    Attributes:
        features: A row per outline and a column per feature. Row 0 is the given outline, and the draws follow.
        volumes_mm3: The lesion's 3D volume for each row.
        sizes: The size of the measured region for each row: in mm2 for one slice, and otherwise in mm3.
        noise: The SD of the pixel noise in the lesion, after preprocessing.
        draws: The sampled outlines.
        lesion_digest: The result of `compute_lesion_digest`.
        shifted: The given outline's features under each of `GRID_SHIFTS`.
        shuffled: The given outline's features on the image of `make_shuffled_image`.
        notes: Warnings about distant components of the outline, and about subregions without features.
    """

    features: pd.DataFrame
    volumes_mm3: np.ndarray
    sizes: np.ndarray
    noise: float
    draws: Draws
    lesion_digest: str
    shifted: pd.DataFrame | None = None
    shuffled: pd.Series | None = None
    notes: tuple[str, ...] = ()


def check_measurement_options(outlines: int, seed: int, engine: str, device: str) -> None:
    """Raise `InputError`, before any lesion is read, for an option that would fail every lesion."""
    if not 2 <= outlines <= MAX_OUTLINES:
        raise InputError(f"outlines must be from 2 to {MAX_OUTLINES:,}, got {outlines}")
    if seed < 0:
        raise InputError(f"seed must be a non-negative integer, got {seed}")
    check_engine(engine)
    if device not in ("auto", "cpu"):  # these are always valid, so torch need not be imported
        from reliomics.sampling.networks import choose_device

        choose_device(device)


def check_encoders(settings: ProfileSettings) -> None:
    """Raise `InputError`, before any lesion is read, if an encoder of deep features is missing or has changed."""
    for image_settings in (settings, *settings.sequences.values()):
        if image_settings.deep_features:
            from reliomics.features.deep.extraction import load_verified_encoder

            load_verified_encoder(image_settings.deep_features, "cpu")


def measure_lesion(
    lesion: Lesion,
    settings: ProfileSettings,
    *,
    outlines: int = 100,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    engine: str = "reliomics",
    readers: Sequence[sitk.Image] = (),
    models: Path | None = None,
    perturbations: bool = False,
) -> Measurement:
    """Preprocess a lesion, sample its outlines, and compute their features.

    Args:
        lesion: The image and the given outline.
        settings: The profile's settings.
        outlines: The number of outlines to sample.
        seed: The user's seed, from which the lesion's own seed is derived.
        device: Where the sampler's network and the encoder of deep features run.
        threads: The number of threads. None uses every core.
        engine: "reliomics" or "pyradiomics".
        readers: Other readers' masks on the lesion's grid, for the sampler "readers".
        models: A directory that is searched for the sampler before the shipped ones.
        perturbations: Whether to compute `Measurement.shifted` and `Measurement.shuffled`.

    Raises:
        InputError: If the lesion is under `MIN_VOLUME_MM3`, or the outlines exceed `MAX_OUTLINE_VOXELS`.
    """
    readers = readers if settings.sampler == "readers" else ()
    regions = preprocess_with_shifts(
        lesion, settings, [(0, 0, 0), *GRID_SHIFTS], _compute_overhang_mm(lesion.mask, readers)
    )
    regions = (replace(region, device=device) for region in regions)
    region = next(regions)
    if readers:  # a reader's outline may extend far beyond the sampler's margin
        readers = [resample_mask(mask, region.mask) for mask in readers]
        box, feature_slices = _compute_box(region.mask, sitk.NaryMaximum([region.mask, *readers]), settings)
        region = replace(region, box=box, feature_slices=feature_slices)
    draws = sample_region(region, settings, outlines=outlines, seed=seed, device=device, readers=readers, models=models)
    measurement = measure_draws(lesion, region, draws, settings, threads=threads, engine=engine)
    if not perturbations:
        return measurement
    control_image = make_shuffled_image(region.image, settings.features, derive_lesion_seed(seed, region.digest))
    *shifted, shuffled = (
        perturbed.compute_features(perturbed.given_mask[None], settings, threads, engine)
        for perturbed in chain(regions, [replace(region, image=control_image)])
    )
    return replace(measurement, shifted=pd.concat(shifted, ignore_index=True), shuffled=shuffled.iloc[0])


def preprocess_lesion(lesion: Lesion, settings: ProfileSettings) -> PreprocessedLesion:
    """Apply the profile's preprocessing steps."""
    return next(preprocess_with_shifts(lesion, settings, [(0, 0, 0)]))


def preprocess_with_shifts(
    lesion: Lesion, settings: ProfileSettings, shifts: Sequence[GridShift], overhang_mm: float = 0
) -> Iterator[PreprocessedLesion]:
    """Yield the preprocessed lesion for each shift of the grid. Steps that need the whole image run once.

    Args:
        lesion: The image and the given outline.
        settings: The profile's settings.
        shifts: The shifts, in voxels along (x, y, z).
        overhang_mm: The distance by which other outlines to be measured extend beyond the given one.

    Raises:
        InputError: If the lesion is under `MIN_VOLUME_MM3`.
    """
    if (volume := lesion.volume_mm3) < MIN_VOLUME_MM3:
        raise InputError(f"the outline's volume is {volume:.3g} mm3, below the minimum of {MIN_VOLUME_MM3:g} mm3")
    needs_whole_image = FeatureSettings.load(settings.features).needs_whole_image
    margin_mm = (
        None if needs_whole_image else MARGIN_MM + overhang_mm + get_max_ring_distance_mm(settings.subregions) + 6
    )
    steps, digest = settings.preprocessing, compute_lesion_digest(lesion)
    source_image, source_mask = lesion.image, lesion.mask
    if settings.keep_file_axes and lesion.file_orientation != "LPS":
        source_image, source_mask = (
            sitk.DICOMOrient(image, lesion.file_orientation) for image in (lesion.image, lesion.mask)
        )
    for image, mask in apply_steps(steps, source_image, source_mask, lesion.auxiliary_images, margin_mm, shifts):
        box, feature_slices = _compute_box(mask, mask, settings)
        yield PreprocessedLesion(image, mask, box, lesion.image, digest, lesion.is_quantitative, feature_slices)


def _compute_box(
    given_mask: sitk.Image, union_mask: sitk.Image, settings: ProfileSettings
) -> tuple[BoundingBox, slice]:
    """Return the box around `union_mask`, and its slices to measure: all, or the largest of `given_mask`."""
    box = compute_bounding_box(union_mask, MARGIN_MM)
    if settings.region == "volume":
        return box, slice(0, None)
    z = find_largest_slice(given_mask) - box[0].start
    return box, slice(z, z + 1)


def sample_region(
    region: PreprocessedLesion,
    settings: ProfileSettings,
    *,
    outlines: int,
    seed: int,
    device: str,
    readers: Sequence[sitk.Image] = (),
    models: Path | None = None,
    sampler: Sampler | None = None,
) -> Draws:
    """Sample outlines within the box of `region`. The arguments are those of `measure_lesion`.

    The masks in `readers` must be on the grid of `region`. `sampler` takes the place of the one that `settings` names.
    """
    given_mask = region.given_mask
    if given_mask.size > MAX_BOX_VOXELS:
        raise InputError(
            f"the outline's box has {given_mask.size:,} voxels, and the limit is {MAX_BOX_VOXELS:,}: "
            "use a profile with larger voxels"
        )
    max_voxels = MAX_DENSE_VOXELS if settings.subregions and settings.region == "volume" else MAX_OUTLINE_VOXELS
    if outlines * given_mask.size > max_voxels:
        raise InputError(
            f"{outlines} outlines in a box of {given_mask.size:,} voxels exceed {max_voxels:,} voxels: "
            f"ask for at most {max_voxels // given_mask.size} outlines, or use a profile with larger voxels"
        )
    return draw_outlines(
        region.resample_original(),
        crop_image(region.mask, region.box),
        n=outlines,
        seed=derive_lesion_seed(seed, region.digest),
        sampler=sampler or settings.sampler,
        device=device,
        reader_masks=[crop_image(reader_mask, region.box) for reader_mask in readers],
        models_directory=models,
        pack_bits=outlines * given_mask.size > MAX_DENSE_VOXELS,
        mask_filter=build_mask_filter(given_mask, region.feature_slices),
    )


def measure_draws(
    lesion: Lesion,
    region: PreprocessedLesion,
    draws: Draws,
    settings: ProfileSettings,
    *,
    threads: int | None = None,
    engine: str = "reliomics",
) -> Measurement:
    """Compute the features of the given outline and of each draw. The arguments are those of `measure_lesion`."""
    counts = count_voxels(draws.outlines)
    # Relative to the given outline, so that its volume is that on the scan's own grid.
    volumes_mm3 = lesion.volume_mm3 * (counts / counts[0])
    dimensions = 2 if settings.region == "largest-slice" else 3
    sizes = count_voxels(draws.outlines[:, region.feature_slices]) * np.prod(region.mask.GetSpacing()[:dimensions])
    features, notes = region.compute_features_with_notes(draws.outlines, settings, threads, engine)
    return Measurement(
        features,
        volumes_mm3,
        sizes,
        _estimate_noise(region),
        draws,
        region.digest,
        notes=(*_describe_distant_components(lesion.mask), *notes),
    )


def _compute_overhang_mm(given_mask: sitk.Image, readers: Sequence[sitk.Image]) -> float:
    """Return the largest distance by which the bounding box of `readers` extends beyond that of `given_mask`."""
    if not readers:
        return 0
    axes = zip(
        compute_bounding_box(given_mask),
        compute_bounding_box(sitk.NaryMaximum([given_mask, *readers])),
        given_mask.GetSpacing()[::-1],
        strict=True,
    )
    return max(
        spacing_mm * max(given_axis.start - union_axis.start, union_axis.stop - given_axis.stop)
        for given_axis, union_axis, spacing_mm in axes
    )


def _describe_distant_components(mask: sitk.Image) -> Iterator[str]:
    """Yield a warning about stray voxels far from the lesion, which change its diameters and its resampling grid."""
    components = sitk.RelabelComponent(sitk.ConnectedComponent(crop_image(mask, compute_bounding_box(mask)), True))
    if (distance_mm := _compute_overhang_mm(components == 1, [components > 0])) > MARGIN_MM:
        yield (
            f"The outline is in separate parts, measured as one: they reach {distance_mm:.0f} mm past the largest. "
            "Check it for stray voxels."
        )


def _estimate_noise(region: PreprocessedLesion) -> float:
    """Estimate the noise SD by a robust form of Immerkær (1996), whose second differences cancel edges and slopes."""
    voxels = sitk.GetArrayViewFromImage(region.image)[region.box][region.feature_slices].astype(float)
    residual = np.diff(np.diff(voxels, 2, axis=1), 2, axis=2)[region.given_mask[region.feature_slices, 1:-1, 1:-1]]
    return float(np.median(np.abs(residual)) / 0.6745 / 6) if residual.size else float("nan")
