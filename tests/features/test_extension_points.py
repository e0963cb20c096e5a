"""A new feature family or filter needs only its definition and one registry entry."""

import runpy
from collections import Counter

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from reliomics import InputError
from reliomics.features import extract_features, extraction
from reliomics.features import settings as settings_module
from reliomics.features.base_settings import PositiveInteger, Real, TextureSettings
from reliomics.features.catalog import FAMILIES, find_feature
from reliomics.features.families.base import (
    Feature,
    FeatureFamily,
    FeatureUnit,
    GrayLevelCalculator,
    IntensityCalculator,
    RegionCalculator,
)
from reliomics.features.filters import FILTERS
from reliomics.features.filters.base import ImageFilter
from reliomics.features.ibsi import ibsi_code
from tests.support.features import find_differences, generate_case


class ToyFamilySettings(TextureSettings):
    toyThreshold: Real = 0


def count_bright_voxels(batch):
    words = batch.words[batch.values > batch.settings.toyThreshold]
    return np.array([[np.count_nonzero(words >> lane & 1) for lane in range(batch.mask_count)]])


def count_occupied_levels(batch):
    return np.count_nonzero(batch.histogram, axis=0)[None]


def compute_depth(batch):
    return np.array([[region.shape_mask.box.shape[0] * batch.spacing_mm[0] for region in batch.regions]])


TOY_BAND_FAMILY = FeatureFamily(
    "toyband",
    IntensityCalculator(count_bright_voxels, [Feature("BrightCount", "TOY1")]),
    GrayLevelCalculator(count_occupied_levels, [Feature("LevelCount", is_default=False)]),
    settings_type=ToyFamilySettings,
)
TOY_REGION_FAMILY = FeatureFamily("toyregion", RegionCalculator(compute_depth, [Feature("Depth", unit=FeatureUnit.MM)]))


class ToyFilterSettings(TextureSettings):
    toyRadius: PositiveInteger = 1


class ToyFilter(ImageFilter[ToyFilterSettings]):
    """The minimum and the maximum over a cube. It pads with a constant, so the window's ends affect both."""

    settings_type = ToyFilterSettings

    def list_band_names(self, settings):
        return ["toy-min", "toy-max"]

    def get_radius(self, settings):
        return settings.toyRadius

    def apply(self, source, settings):
        values, slices = source.crop.get_values(source.window), source.box.to_slices(source.window)
        for name, function in {"toy-min": ndimage.minimum_filter, "toy-max": ndimage.maximum_filter}.items():
            yield name, function(values, 2 * settings.toyRadius + 1, mode="constant", cval=500)[slices]


@pytest.fixture
def toy_settings_type(monkeypatch):
    """`FeatureSettings` as it would be defined if the registries listed the toy extensions at import time."""
    monkeypatch.setitem(FAMILIES, "toyband", TOY_BAND_FAMILY)
    monkeypatch.setitem(FAMILIES, "toyregion", TOY_REGION_FAMILY)
    monkeypatch.setitem(FILTERS, "Toy", ToyFilter())
    settings_type = runpy.run_path(settings_module.__file__)["FeatureSettings"]
    monkeypatch.setattr(extraction, "FeatureSettings", settings_type)
    return settings_type


@pytest.mark.usefixtures("toy_settings_type")
def test_new_families_are_computed_with_each_image_types_settings():
    image, masks = generate_case(mask_count=70)
    masks[1] = False
    params = {
        "setting": {"toyThreshold": 50},
        "imageType": {"Original": {}, "Gradient": {"toyThreshold": 80}},
        "featureClass": {"toyband": ["LevelCount", "BrightCount"], "toyregion": None},
    }
    table = extract_features(image, masks, params)
    assert list(table.columns) == [
        "original_toyregion_Depth",
        *(f"{band}_toyband_{name}" for band in ("original", "gradient") for name in ("LevelCount", "BrightCount")),
    ]
    assert table.iloc[1].isna().all()
    original, gradient = map(sitk.GetArrayFromImage, (image, sitk.GradientMagnitude(image)))
    for row in (0, 2, 69):
        mask = masks[row]
        expected = [(np.ptp(mask.nonzero()[0]) + 1) * 2.1]
        for values, threshold in ((original[mask], 50), (gradient[mask], 80)):
            expected += [np.unique(values // 25).size, np.count_nonzero(values > threshold)]
        assert table.iloc[row].tolist() == pytest.approx(expected)


def test_new_family_is_opt_in_and_described_by_the_catalog(toy_settings_type):
    assert len(toy_settings_type.load({}).list_feature_names()) == 107
    settings = toy_settings_type.load({"featureClass": {"toyband": None}})
    assert settings.list_feature_names() == ["original_toyband_BrightCount"]
    assert ibsi_code("original_toyband_BrightCount", settings) == "TOY1"
    assert find_feature("original_toyregion_Depth").unit == "mm"


@pytest.mark.usefixtures("toy_settings_type")
def test_new_filter_feeds_the_existing_families():
    image, masks = generate_case()
    table = extract_features(image, masks, {"imageType": {"Toy": {"toyRadius": 2}}, "featureClass": {"firstorder": []}})
    band = ndimage.minimum_filter(sitk.GetArrayFromImage(image), 5, mode="constant", cval=500)
    assert table.shape == (3, 2 * 18)
    assert table["toy-min_firstorder_Mean"].tolist() == pytest.approx([band[mask].mean() for mask in masks])


@pytest.mark.usefixtures("toy_settings_type")
@pytest.mark.parametrize("pad_distance", [1, 2])
def test_filter_radius_keeps_each_mask_independent_of_the_others(pad_distance):
    image, masks = generate_case(mask_count=6)
    params = {"setting": {"preCrop": True, "padDistance": pad_distance, "toyRadius": 2}, "imageType": {"Toy": {}}}
    table = extract_features(image, masks, params)
    for row, mask in enumerate(masks):
        assert find_differences(table.iloc[row], extract_features(image, mask, params).iloc[0]) == {}


def test_filter_radius_decides_whether_the_image_may_be_cropped(toy_settings_type):
    local, wide = (toy_settings_type.load({"imageType": {"Toy": {"toyRadius": radius}}}) for radius in (3, 4))
    assert (local.needs_whole_image, wide.needs_whole_image) == (False, True)


@pytest.mark.usefixtures("toy_settings_type")
@pytest.mark.parametrize(
    ("params", "engine", "message"),
    [
        ({"imageType": {"Toy": {"toyRadius": 0}}}, "reliomics", "imageType.Toy.toyRadius"),
        ({"setting": {"toyThreshold": True}}, "reliomics", "setting.toyThreshold"),
        ({"featureClass": {"toyband": ["Mean"]}}, "reliomics", "toyband has no feature Mean"),
        ({"imageType": {"Toy": {}}}, "pyradiomics", "pyradiomics has no image type Toy"),
        ({"featureClass": {"toyband": None}}, "pyradiomics", "pyradiomics has no feature class toyband"),
    ],
)
def test_invalid_use_of_an_extension_is_rejected(params, engine, message):
    with pytest.raises(InputError, match=message):
        extract_features(*generate_case(), params, engine=engine)


@pytest.mark.parametrize(
    ("calculators", "message"),
    [
        ([IntensityCalculator(count_bright_voxels, [Feature("Bright_Count")])], "no underscore"),
        (TOY_BAND_FAMILY.calculators * 2, "must be unique"),
        (TOY_BAND_FAMILY.calculators + TOY_REGION_FAMILY.calculators, "all per-region or all per-band"),
    ],
)
def test_invalid_family_is_rejected(calculators, message):
    with pytest.raises(ValueError, match=message):
        FeatureFamily("invalid", *calculators)


def test_registered_settings_keys_do_not_collide():
    """The keys share one namespace, in which a second declaration would silently shadow the first."""
    settings_types = {
        base for extension in (*FILTERS.values(), *FAMILIES.values()) for base in extension.settings_type.__mro__
    }
    declarations = Counter(
        key for base in settings_types if issubclass(base, TextureSettings) for key in base.__annotations__
    )
    assert [key for key, count in declarations.items() if count > 1] == []
