"""The reference engine: the same extraction on pyradiomics itself, one mask at a time."""

import itertools
import logging
import warnings
from typing import Any

import numpy as np
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.features.catalog import FAMILIES, split_feature_name
from reliomics.features.filters import FILTERS
from reliomics.features.geometry import GridIndex
from reliomics.features.settings import FeatureSettings

_UNSUPPORTED_SETTINGS = ("ibsi", "lowerBinEdge", "outlierSigma")
_UNMEASURABLE_MASK_MESSAGES = (
    "No labels found",
    "not present in mask",
    "segmented voxel",
    "too few dim",
    "too small",
    "too many voxels",
)
"""Substrings of the errors with which pyradiomics rejects a mask that has no features."""


def compute_feature_table(
    image: sitk.Image, masks: np.ndarray, start: GridIndex, settings: FeatureSettings, names: tuple[str, ...]
) -> np.ndarray:
    """Compute features with pyradiomics.

    Args:
        image: A 3D scalar image.
        masks: Booleans of shape (mask_count, z, y, x).
        start: The (z, y, x) index in the image of the masks' first voxel.
        settings: The feature settings.
        names: The requested columns.

    Returns:
        An array of shape (mask_count, len(names)), with NaN where a feature is undefined.

    Raises:
        InputError: If pyradiomics is not installed, lacks a requested setting, filter or family, or fails on a mask.
    """
    extractor = _build_extractor(settings, names)
    shape_2d_features = extractor.enabledFeatures.get("shape2D")
    table = np.full((len(masks), len(names)), np.nan)
    for row, mask in enumerate(masks):
        labels = np.zeros(image.GetSize()[::-1], np.uint8)
        labels[tuple(slice(first, first + size) for first, size in zip(start, mask.shape, strict=True))] = mask
        label_image = sitk.GetImageFromArray(labels)
        label_image.CopyInformation(image)
        if shape_2d_features:  # on a mask of several slices, these would make pyradiomics fail for all features
            extractor.enabledFeatures["shape2D"] = shape_2d_features
            if np.count_nonzero(mask.any(axis=settings.setting.axes)) > 1:
                del extractor.enabledFeatures["shape2D"]
        try:
            with warnings.catch_warnings(action="ignore"):
                features = extractor.execute(image, label_image, label=1)
        except ValueError as error:
            if not any(message in str(error) for message in _UNMEASURABLE_MASK_MESSAGES):
                raise InputError(f"pyradiomics failed on mask {row}: {error}") from error
        else:
            table[row] = [np.real(features.get(name, np.nan)) for name in names]
    return table


def restore_sph_harm() -> None:
    """Define `scipy.special.sph_harm`, which SciPy 1.17 removed. Without it, pyradiomics skips LBP3D."""
    from scipy import special

    if not hasattr(special, "sph_harm"):
        special.sph_harm = lambda order, degree, azimuth, polar: special.sph_harm_y(degree, order, abs(polar), azimuth)


def _check_support(settings: FeatureSettings) -> None:
    sections = [settings.setting, *settings.imageType.values()]
    unsupported = [
        f"setting {key}"
        for section, key in itertools.product(sections, _UNSUPPORTED_SETTINGS)
        if (value := getattr(section, key, None)) is not None and value is not False
    ]
    unsupported += [f"image type {name}" for name in settings.imageType if not FILTERS[name].in_pyradiomics]
    unsupported += [f"feature class {name}" for name in settings.featureClass if not FAMILIES[name].in_pyradiomics]
    if unsupported:
        raise InputError(f"pyradiomics has no {unsupported[0]}: use the reliomics engine")


def _build_extractor(settings: FeatureSettings, names: tuple[str, ...]) -> Any:
    _check_support(settings)
    try:
        from radiomics.featureextractor import RadiomicsFeatureExtractor
    except ImportError:
        raise InputError(
            "the pyradiomics engine needs pyradiomics, which installs on Python 3.11 only: "
            "pip install numpy setuptools wheel && pip install --no-build-isolation pyradiomics==3.0.1"
        ) from None
    logging.getLogger("radiomics").setLevel(logging.ERROR)
    if "LBP3D" in settings.imageType:
        restore_sph_harm()

    name_parts = [split_feature_name(name) for name in names]
    bands = {band for band, _, _ in name_parts}
    extractor = RadiomicsFeatureExtractor(
        **settings.setting.model_dump(exclude_unset=True, mode="json") | {"additionalInfo": False}
    )
    extractor.enabledImagetypes = {
        name: settings.imageType[name].model_dump(exclude_unset=True, mode="json") if settings.imageType else {}
        for name, band_settings in settings.resolve_image_types().items()
        if bands.intersection(FILTERS[name].list_band_names(band_settings))
    }
    extractor.enabledFeatures = {}
    for family_name, feature_name in dict.fromkeys(parts[1:] for parts in name_parts):
        extractor.enabledFeatures.setdefault(family_name, []).append(feature_name)
    return extractor
