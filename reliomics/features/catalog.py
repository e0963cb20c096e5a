"""The registry of feature families, and the naming of columns as `band_family_Feature`.

To add a family, define a `FeatureFamily` in a module of `families` and list it in `FAMILIES`.
"""

from collections.abc import Iterable
from functools import lru_cache

from reliomics.features.families import (
    aggregated,
    dispersion,
    firstorder,
    glcm,
    gldm,
    glrlm,
    glszm,
    histogram,
    ivh,
    local_intensity,
    morphology,
    ngtdm,
    shape,
)
from reliomics.features.families.base import Feature, FeatureFamily

FAMILIES: dict[str, FeatureFamily] = {
    family.name: family
    for family in (
        firstorder.FIRST_ORDER,
        glcm.GLCM,
        gldm.GLDM,
        glrlm.GLRLM,
        glszm.GLSZM,
        ngtdm.NGTDM,
        shape.SHAPE,
        shape.SHAPE_2D,
        morphology.MORPHOLOGY,
        local_intensity.LOCAL_INTENSITY,
        dispersion.DISPERSION,
        histogram.HISTOGRAM,
        ivh.IVH,
        *aggregated.AGGREGATED_FAMILIES,
    )
}
"""Every family by its key under `featureClass`, in the default column order."""

ORIGINAL_BAND = "original"
"""The unfiltered band. It also prefixes the features that are computed once per region, such as shape."""


def split_feature_name(name: str) -> tuple[str, str, str]:
    """Split a column name such as `wavelet-LH_glcm_Contrast` into band, family and feature."""
    band, family_name, feature_name = name.split("_")
    return band, family_name, feature_name


def find_feature(name: str) -> Feature | None:
    """Return the definition of a column such as `wavelet-LH_glcm_Contrast`, or None if the catalog has none."""
    if name.count("_") != 2:
        return None
    _, family_name, feature_name = split_feature_name(name)
    return FAMILIES[family_name].features.get(feature_name) if family_name in FAMILIES else None


def select_band_features(names: Iterable[str]) -> list[str]:
    """Return the column names whose family is computed on each band, which omits those such as shape."""
    return [name for name in names if FAMILIES[split_feature_name(name)[1]].is_per_band]


@lru_cache(maxsize=16)
def build_feature_names(bands: tuple[str, ...], selection: tuple[tuple[str, tuple[str, ...]], ...]) -> tuple[str, ...]:
    """Build the column names in pyradiomics' order: the per-region families, then the other families of each band.

    Args:
        bands: The band names, in order.
        selection: Pairs of a family name and its feature names, in order.
    """
    feature_names = dict(selection)
    prefixes = [(ORIGINAL_BAND, name) for name in FAMILIES if name in feature_names and not FAMILIES[name].is_per_band]
    prefixes += [(band, name) for band in bands for name in feature_names if FAMILIES[name].is_per_band]
    columns = (f"{band}_{family}_{feature}" for band, family in prefixes for feature in feature_names[family])
    return tuple(dict.fromkeys(columns))
