"""`extract --params` gives pyradiomics' values for the same files and the same parameter file."""

import numpy as np
import pytest
import SimpleITK as sitk
import yaml

from reliomics import extract_features
from reliomics.cohort.extraction import extract_cohort
from reliomics.cohort.manifest import read_manifest
from reliomics.cohort.settings_selection import select_settings
from tests.support.dicom_builders import make_image_like
from tests.support.lesion_loading import IMAGE, MASK, to_array

FEATURE_CLASSES = {"shape": ["MeshVolume", "SurfaceArea"], "firstorder": ["Mean", "Energy"], "glcm": ["Contrast"]}
RAGGED_MASK = make_image_like(MASK, to_array(MASK) * (np.random.default_rng(0).random(to_array(MASK).shape) < 0.7))
LABELS = make_image_like(MASK, to_array(MASK) * np.where(np.arange(40) < 20, 1, 2).astype(np.uint8))
LAYERS = sitk.Compose(MASK * 2, LABELS)
DISPLACED_MASK = sitk.Image(MASK)
DISPLACED_MASK.SetOrigin(np.add(MASK.GetOrigin(), [3, 0, 0]).tolist())
FILTERS = {"imageType": {"Original": {}, "Wavelet": {}}}
IGNORED_ENTRIES = {
    "voxelSetting": {"kernelRadius": 2, "initValue": float("nan")},
    "imageType": {"Original": {"normalize": True, "binWidth": 5}, "LoG": {}},
    "featureClass": {"glcm": ["Contrast", "Homogeneity1"]},
}


@pytest.mark.filterwarnings("ignore:the load_module:DeprecationWarning")  # pyradiomics' schema validator
@pytest.mark.parametrize(
    ("orientation", "mask", "params"),
    [
        ("RPS", RAGGED_MASK, FILTERS),
        ("ASL", MASK, {"setting": {"force2D": True, "force2Ddimension": 1}} | FILTERS),
        ("RAI", MASK, {"setting": {"resampledPixelSpacing": [1.3, 1.7, 2.1]}}),
        ("LPS", LABELS, {"setting": {"label": 2}}),
        ("LPS", LAYERS, {"setting": {"label": 2, "label_channel": 1}}),
        ("LPS", DISPLACED_MASK, {"setting": {"geometryTolerance": 10.0}}),
        ("LPS", DISPLACED_MASK, {"setting": {"correctMask": True}}),
        ("LPS", MASK, IGNORED_ENTRIES),
    ],
)
def test_values_equal_those_of_pyradiomics(tmp_path, orientation, mask, params):
    feature_extractor = pytest.importorskip("radiomics.featureextractor")
    paths = [str(tmp_path / name) for name in ("image.nrrd", "mask.nrrd")]
    for image, path in zip((IMAGE, mask), paths, strict=True):
        sitk.WriteImage(image if orientation == "LPS" else sitk.DICOMOrient(image, orientation), path)
    params_path = tmp_path / "params.yaml"
    params_path.write_text(yaml.safe_dump({"featureClass": FEATURE_CLASSES} | params))
    (tmp_path / "batch.csv").write_text("Image,Mask\nimage.nrrd,mask.nrrd")

    cohort = read_manifest(tmp_path / "batch.csv")
    study = extract_cohort(cohort, tmp_path / "study", select_settings(cohort, params=params_path), outlines=2, jobs=1)

    default_tolerance = sitk.ProcessObject.GetGlobalDefaultCoordinateTolerance()
    try:
        result = feature_extractor.RadiomicsFeatureExtractor(str(params_path)).execute(*paths)
    finally:  # pyradiomics applies geometryTolerance to the whole process
        sitk.ProcessObject.SetGlobalDefaultCoordinateTolerance(default_tolerance)
        sitk.ProcessObject.SetGlobalDefaultDirectionTolerance(default_tolerance)
    expected = {name: float(value) for name, value in result.items() if not name.startswith("diagnostics")}
    assert study.given.iloc[0].to_dict() == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_label_channel_selects_a_component_of_a_vector_array():
    params = {"setting": {"label": 2, "label_channel": 1}, "featureClass": {"firstorder": ["Mean"]}}
    mean = extract_features(IMAGE, sitk.GetArrayFromImage(LAYERS), params).iloc[0, 0]
    assert mean == pytest.approx(to_array(IMAGE)[to_array(LABELS) == 2].mean())
