"""Validation and serialisation of pyradiomics parameter files."""

from pathlib import Path

import pytest
import yaml

from reliomics import InputError
from reliomics.features import FeatureSettings
from reliomics.features.catalog import FAMILIES
from reliomics.features.filters import FILTERS
from reliomics.features.settings import ImageSettings


def test_pyradiomics_parameter_file_loads(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text("""
setting:
  binWidth: 25
  interpolator: 'sitkBSpline'
  resampledPixelSpacing:  # left blank
  weightingNorm:
  geometryTolerance: 1e-4
imageType:
  Original:
  LoG:
    sigma: [2, 3.0]
featureClass:
  shape: [VoxelVolume]
  firstorder: [Mean, 10Percentile]
""")
    assert FeatureSettings.load(path).list_feature_names() == [
        "original_shape_VoxelVolume",
        *(
            f"{band}_firstorder_{name}"
            for band in ("original", "log-sigma-2-mm-3D", "log-sigma-3-0-mm-3D")
            for name in ("Mean", "10Percentile")
        ),
    ]


def test_json_round_trip_preserves_overrides():
    params = {"setting": {"binWidth": 9}, "imageType": {"LoG": {"sigma": [1.0, 2]}, "Wavelet": {"level": 2}}}
    settings = FeatureSettings.load(params)
    restored = FeatureSettings.model_validate_json(settings.model_dump_json())
    assert restored.resolve_image_types() == settings.resolve_image_types()
    assert restored.resolve_image_types()["Wavelet"].binWidth == 9


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"setting": {"binwidth": 5}}, "setting.binwidth: unknown key"),
        ({"setting": {"binWidth": 0}}, "setting.binWidth"),
        ({"setting": {"binWidth": True}}, "setting.binWidth"),
        ({"setting": {"binWidth": float("inf")}}, "setting.binWidth"),
        ({"setting": {"label_channel": -1}}, "setting.label_channel"),
        ({"setting": {"resampledPixelSpacing": [1, 1]}}, "setting.resampledPixelSpacing"),
        ({"setting": {"resegmentRange": [1, 2, 3]}}, "setting.resegmentRange"),
        ({"setting": {"wavelet": "morl"}}, "setting.wavelet"),
        ({"setting": {"roundIntensities": True}}, "roundIntensities requires ibsi"),
        ({"setting": {"binCount": 8, "lowerBinEdge": 0}}, "lowerBinEdge requires binWidth"),
        ({"voxelSetting": {"radius": 2}}, "voxelSetting.radius: unknown key"),
        ({"imageType": {"Sobel": {}}}, "imageType.Sobel"),
        ({"imageType": {"Original": {"label": 2}}}, "imageType.Original.label: unknown key"),
        ({"imageType": {"LoG": {}}}, "LoG requires sigma"),
        ({"imageType": {"Original": {}, "LoG": [1.0, 2.0]}}, "imageType.LoG"),
        ({"imageType": {"Original": {}, "LoG": {}}, "setting": 25}, "setting"),
        ({"featureClass": {"ngldm": None}}, "unknown feature class 'ngldm'"),
        ({"featureClass": {"glcm": ["Homogeneity1"]}}, "glcm has no feature Homogeneity1"),
        ({"featureClass": {"shape2D": None}}, "shape2D requires force2D"),
        (Path("missing.yaml"), "cannot read missing.yaml"),
    ],
)
def test_invalid_setting_is_named_in_the_error(params, message):
    with pytest.raises(InputError, match=message):
        FeatureSettings.load(params)


def test_every_pyradiomics_key_is_accepted():
    schema = Path(pytest.importorskip("radiomics").getParameterValidationFiles()[0]).read_text()
    pyradiomics_keys = set(yaml.safe_load(schema)["mapping"]["setting"]["mapping"])
    assert pyradiomics_keys <= set(ImageSettings.model_fields)
    extensions = [*FILTERS.values(), *FAMILIES.values()]
    extension_keys = {key for item in extensions if not item.in_pyradiomics for key in item.settings_type.model_fields}
    assert set(ImageSettings.model_fields) - pyradiomics_keys - extension_keys == {
        "ibsi",
        "outlierSigma",
        "roundIntensities",
    }


def test_non_local_settings_need_the_whole_image():
    def needs_whole_image(image_type="Wavelet", **setting):
        return FeatureSettings.load({"setting": setting, "imageType": {image_type: {}}}).needs_whole_image

    assert not any([needs_whole_image(), needs_whole_image("Gradient"), needs_whole_image("Square", preCrop=True)])
    assert all(
        [
            needs_whole_image(normalize=True),
            needs_whole_image(resampledPixelSpacing=[1, 1, 1]),
            needs_whole_image("Square"),
            needs_whole_image(level=5),
        ]
    )
