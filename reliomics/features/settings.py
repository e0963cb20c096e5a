"""The validated content of a pyradiomics parameter file. Keys are pyradiomics' own, and so not in snake case."""

import logging
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, field_serializer, field_validator, model_validator

from reliomics.core.settings import Settings, read_yaml
from reliomics.features.base_settings import NonNegativeInteger, PositiveInteger, PositiveReal, Real, TextureSettings
from reliomics.features.catalog import FAMILIES, build_feature_names
from reliomics.features.filters import FILTERS
from reliomics.features.filters.ibsi.base import IbsiFilter

logger = logging.getLogger(__name__)

Interpolator = Literal[
    "sitkNearestNeighbor",
    "sitkLinear",
    "sitkBSpline",
    "sitkGaussian",
    "sitkLabelGaussian",
    "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc",
    "sitkWelchWindowedSinc",
    "sitkLanczosWindowedSinc",
    "sitkBlackmanWindowedSinc",
]

_DECLARED_TYPES = dict.fromkeys(
    extension.settings_type for registry in (FILTERS, FAMILIES) for extension in registry.values()
)
# A class that another one extends is inherited through it, and listing both would make the base order inconsistent.
_EXTENSION_SETTINGS_TYPES = [
    declared for declared in _DECLARED_TYPES if not any(declared in other.__mro__[1:] for other in _DECLARED_TYPES)
]


def _list_filter_keys(*, is_ibsi: bool) -> set[str]:
    filters = [image_filter for image_filter in FILTERS.values() if isinstance(image_filter, IbsiFilter) == is_ibsi]
    return {key for image_filter in filters for key in image_filter.settings_type.model_fields}


_IBSI_FILTER_KEYS = _list_filter_keys(is_ibsi=True) - _list_filter_keys(is_ibsi=False)
"""The keys that only IBSI's filters read. Under any other image type they are an error, since they have no effect."""


def _check_image_type(image_type: str) -> str:
    if image_type not in FILTERS:
        raise ValueError(f"unknown image type {image_type!r}; expected one of {', '.join(FILTERS)}")
    return image_type


ImageType = Annotated[str, AfterValidator(_check_image_type)]


class BandSettings(*_EXTENSION_SETTINGS_TYPES, TextureSettings):  # type: ignore[misc]
    """The keys that an image type may override: those of every registered filter and family, in one namespace."""


class ImageSettings(BandSettings):
    """The `setting` section: how the image and the masks are prepared, and the defaults for every image type."""

    normalize: bool = False
    normalizeScale: PositiveReal = 1
    removeOutliers: PositiveReal | None = None
    resampledPixelSpacing: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | None = None
    interpolator: Interpolator | Annotated[PositiveInteger, Field(le=10)] | None = "sitkBSpline"
    padDistance: NonNegativeInteger = 5
    preCrop: bool = False
    resegmentRange: tuple[Real, ...] | None = Field(None, min_length=1, max_length=2)
    resegmentMode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegmentShape: bool = False
    minimumROIDimensions: Annotated[PositiveInteger, Field(le=3)] = 2
    minimumROISize: PositiveInteger | None = None
    label: PositiveInteger = 1
    label_channel: NonNegativeInteger = 0
    geometryTolerance: PositiveReal | None = None
    ibsi: bool = False
    roundIntensities: bool | None = None
    outlierSigma: PositiveReal | None = None
    # Accepted but without effect: a mask file is always resampled to the image, and the result has no diagnostics.
    correctMask: bool = False
    additionalInfo: bool = True

    @model_validator(mode="after")
    def _check_rounding(self) -> Self:
        if self.roundIntensities is not None and not self.ibsi:
            raise ValueError("roundIntensities requires ibsi: true")
        return self

    @property
    def is_resampled(self) -> bool:
        """Whether the image is resampled. As in pyradiomics, a null `interpolator` disables resampling."""
        return self.resampledPixelSpacing is not None and self.interpolator is not None


class VoxelSettings(Settings):
    """The `voxelSetting` section, which applies only to voxel-based feature maps."""

    kernelRadius: PositiveInteger = 1
    maskedKernel: bool = True
    initValue: float = Field(0, allow_inf_nan=True)
    voxelBatch: PositiveInteger | None = None

    @field_validator("initValue", mode="before")
    @classmethod
    def _restore_nan(cls, value: Any) -> Any:
        """JSON, in which a study stores its settings, writes NaN as null."""
        return float("nan") if value is None else value


_PYRADIOMICS_COMMON_KEYS = frozenset(ImageSettings.model_fields.keys() - BandSettings.model_fields.keys()) - {
    "label",
    "ibsi",
    "roundIntensities",
    "outlierSigma",
}
"""The keys that pyradiomics accepts under an image type, and ignores there."""
_REMOVED_FEATURES = {
    "glcm": ("Dissimilarity", "Homogeneity1", "Homogeneity2", "SumVariance"),
    "gldm": ("GrayLevelNonUniformityNormalized", "DependencePercentage"),
}
"""The features that pyradiomics accepts and skips, because each duplicates another or is constant."""


@cache
def _warn_of_ignored_entry(entry: str) -> None:
    logger.warning("%s is ignored, as it is by pyradiomics.", entry)


def _drop_removed_features(family_name: str, names: tuple[str, ...]) -> tuple[str, ...]:
    """Drop the `_REMOVED_FEATURES`, unless none would remain, which would select the family's default features."""
    removed_names = [name for name in names if name in _REMOVED_FEATURES.get(family_name, ())]
    if not 0 < len(removed_names) < len(names):
        return names
    _warn_of_ignored_entry(f"{' and '.join(removed_names)} under featureClass.{family_name}")
    return tuple(name for name in names if name not in removed_names)


class FeatureSettings(Settings):
    """Which features are computed, on which images, and how.

    Attributes:
        setting: The settings common to all image types.
        imageType: The enabled filters, each with its overrides of `setting`. If empty, only `Original`.
        featureClass: The enabled families, each with its feature names or None for its default features. If empty,
            the families that pyradiomics has.
        voxelSetting: The settings of feature maps, which do not affect the features of a mask.
    """

    setting: ImageSettings = ImageSettings()
    imageType: dict[ImageType, BandSettings] = Field(default_factory=dict)
    featureClass: dict[str, tuple[str, ...] | None] = Field(default_factory=dict)
    voxelSetting: VoxelSettings = VoxelSettings()

    @classmethod
    def load(cls, params: "Params") -> "FeatureSettings":
        """Validate a parameter file or its dict.

        Args:
            params: The path of a YAML file, its content, or settings that are already validated.

        Returns:
            The validated settings.

        Raises:
            InputError: If the file cannot be read, or a key or a value is invalid.
        """
        if isinstance(params, FeatureSettings):
            return params
        if isinstance(params, str | Path):
            return cls.parse(read_yaml(Path(params)), params)
        return cls.parse(params, "feature settings")

    @model_validator(mode="before")
    @classmethod
    def _drop_log_without_sigma(cls, values: Any) -> Any:
        """Drop LoG where it would yield no image, provided that another image type remains."""
        image_types = values.get("imageType") if isinstance(values, dict) else None
        if not isinstance(image_types, dict) or "LoG" not in image_types or len(image_types) == 1:
            return values
        sections = [image_types["LoG"] or {}, values.get("setting") or {}]
        if not all(isinstance(section, Mapping | BandSettings) for section in sections):
            return values  # the validation of its field reports it
        if any(dict(section).get("sigma") for section in sections):
            return values
        _warn_of_ignored_entry("imageType.LoG without sigma")
        return values | {"imageType": {name: overrides for name, overrides in image_types.items() if name != "LoG"}}

    @field_validator("setting", "imageType", "featureClass", "voxelSetting", mode="before")
    @classmethod
    def _replace_null_section(cls, section: Any) -> Any:
        return {} if section is None else section

    @field_validator("imageType", mode="before")
    @classmethod
    def _clean_overrides(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        section = {image_type: {} if overrides is None else overrides for image_type, overrides in section.items()}
        for image_type, overrides in section.items():
            if isinstance(overrides, dict) and (ignored_keys := _PYRADIOMICS_COMMON_KEYS.intersection(overrides)):
                _warn_of_ignored_entry(f"{' and '.join(sorted(ignored_keys))} under imageType.{image_type}")
                section[image_type] = {key: value for key, value in overrides.items() if key not in ignored_keys}
        return section

    @field_validator("featureClass")
    @classmethod
    def _check_feature_names(cls, section: dict[str, tuple[str, ...] | None]) -> dict[str, tuple[str, ...] | None]:
        for family_name, feature_names in section.items():
            if family_name not in FAMILIES:
                raise ValueError(f"unknown feature class {family_name!r}; expected one of {', '.join(FAMILIES)}")
            if not feature_names:
                continue
            section[family_name] = feature_names = _drop_removed_features(family_name, feature_names)
            available = FAMILIES[family_name].features
            if unknown := [name for name in feature_names if name not in available]:
                raise ValueError(
                    f"{family_name} has no feature {', '.join(unknown)}; expected one of {', '.join(available)}"
                )
        return section

    @field_serializer("imageType")
    def _serialise_overrides(self, section: dict[str, BandSettings]) -> dict[str, Any]:
        """Omit unset keys: a default written out here would override `setting` when it is read back."""
        return {image_type: overrides.model_dump(exclude_unset=True) for image_type, overrides in section.items()}

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        for image_type, settings in self.resolve_image_types().items():
            image_filter = FILTERS[image_type]
            overridden_keys = self.imageType[image_type].model_fields_set if self.imageType else set()
            if unused := (overridden_keys & _IBSI_FILTER_KEYS).difference(image_filter.settings_type.model_fields):
                raise ValueError(f"imageType.{image_type} has no setting {' or '.join(sorted(unused))}")
            image_filter.check_settings(settings)
            if settings.binCount is not None and settings.lowerBinEdge is not None:
                raise ValueError(f"lowerBinEdge requires binWidth, but image type {image_type} has a binCount")
        if self.featureClass and len(skipped := self.list_skipped_families()) == len(self.featureClass):
            raise ValueError(f"featureClass.{skipped[0]} requires force2D: true")
        return self

    @property
    def needs_whole_image(self) -> bool:
        """Whether values depend on the image more than a few voxels from the masks, or on the image's extent."""
        if self.setting.normalize or self.setting.is_resampled:
            return True
        return not self.setting.preCrop and any(
            FILTERS[image_type].needs_whole_image(settings)
            for image_type, settings in self.resolve_image_types().items()
        )

    def resolve_image_types(self) -> dict[str, ImageSettings]:
        """Return each enabled image type with its overrides applied to `setting`.

        A filter changes the intensity scale, so only `Original` inherits `lowerBinEdge`.
        """
        common = self.setting
        lower_edge = common.lowerBinEdge
        if lower_edge is None and common.ibsi and common.resegmentRange and common.resegmentMode == "absolute":
            original = self.imageType.get("Original", common)
            lower_edge = None if common.binCount or original.binCount else min(common.resegmentRange)
        return {
            image_type: common.model_copy(
                update={
                    "lowerBinEdge": lower_edge if image_type == "Original" else None,
                    **overrides.model_dump(exclude_unset=True),
                }
            )
            for image_type, overrides in (self.imageType or {"Original": BandSettings()}).items()
        }

    def list_skipped_families(self) -> list[str]:
        """Return the families in `featureClass` that are not computed because they require `force2D`."""
        if self.setting.force2D:
            return []
        return [name for name in self.featureClass if FAMILIES[name].requires_force_2d]

    def list_feature_names(self) -> list[str]:
        """List the enabled features.

        Returns:
            The columns of `extract_features`, in order.
        """
        enabled = self.featureClass or {name: None for name, family in FAMILIES.items() if family.in_pyradiomics}
        selection = tuple(
            (name, feature_names or FAMILIES[name].default_feature_names)
            for name, feature_names in enabled.items()
            if self.setting.force2D or not FAMILIES[name].requires_force_2d
        )
        bands = tuple(
            band
            for image_type, settings in self.resolve_image_types().items()
            for band in FILTERS[image_type].list_band_names(settings)
        )
        return list(build_feature_names(bands, selection))


Params = FeatureSettings | Path | str | Mapping[str, Any]
