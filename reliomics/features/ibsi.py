"""The permanent identifiers that the Image Biomarker Standardisation Initiative (IBSI) assigns to features."""

from reliomics.features.catalog import FAMILIES, find_feature, split_feature_name
from reliomics.features.filters import FILTERS
from reliomics.features.filters.base import ImageFilter
from reliomics.features.filters.ibsi.base import IbsiFilter
from reliomics.features.settings import FeatureSettings, ImageSettings


def ibsi_code(feature_name: str, settings: FeatureSettings | None = None) -> str | None:
    """Return the IBSI code of a feature, if it is computed with IBSI's formula.

    Args:
        feature_name: A column name such as `wavelet-LH_glcm_Contrast`.
        settings: The settings of the extraction. Without them, a feature whose own formula depends on a setting
            (kurtosis, energy, root mean square, the axis lengths) has no code.

    Returns:
        A four-character code such as `ACUI`, or None.
    """
    feature = find_feature(feature_name)
    if feature is None:
        return None
    if settings is None:
        return None if feature.ibsi_condition else feature.ibsi_code
    band, family_name, _ = split_feature_name(feature_name)
    family = FAMILIES[family_name]
    band_settings = _find_band(band, settings)[1] if family.is_per_band else settings.setting
    if band_settings is None:
        return None
    conditions = filter(None, (family.ibsi_condition, feature.ibsi_condition))
    return feature.ibsi_code if all(condition(band_settings) for condition in conditions) else None


def get_filter_code(band: str, settings: FeatureSettings) -> str | None:
    """Return the IBSI code of the filter that yields `band` under `settings`, if it has one."""
    image_filter, _ = _find_band(band, settings)
    return image_filter.ibsi_code if isinstance(image_filter, IbsiFilter) else None


def _find_band(band: str, settings: FeatureSettings) -> tuple[ImageFilter | None, ImageSettings | None]:
    for image_type, band_settings in settings.resolve_image_types().items():
        if band in FILTERS[image_type].list_band_names(band_settings):
            return FILTERS[image_type], band_settings
    return None, None
