"""`reliomics maps`, on DICOM and on volume files."""

import highdicom as hd
import numpy as np
import pytest
import SimpleITK as sitk
import yaml

from reliomics import compute_feature_maps
from tests.support.cli import run_command
from tests.support.dicom_builders import make_multiframe, make_rtstruct, make_series, make_tumour, write_datasets
from tests.support.tools import run_tool

PARAMS = {
    "imageType": {"Original": {}, "Mean": {"meanSupport": [3]}},
    "featureClass": {"firstorder": ["Mean"], "glcm": ["Contrast"], "shape": None},
    "voxelSetting": {"initValue": float("nan")},
}


@pytest.fixture
def run_maps(tmp_path):
    def run(*arguments, setting=None):
        (tmp_path / "params.yaml").write_text(yaml.safe_dump(PARAMS | {"setting": setting}))
        return run_command("maps", "-o", tmp_path / "out", "--params", tmp_path / "params.yaml", *arguments)

    return run


@pytest.mark.parametrize(
    ("setting", "is_multiframe"), [({}, False), ({"ibsi": True, "resampledPixelSpacing": [2, 2, 2]}, False), ({}, True)]
)
def test_dicom_input_gives_valid_parametric_maps_in_the_source_frame(tmp_path, run_maps, setting, is_multiframe):
    image, mask = make_tumour()
    slices = make_series(image, SpecificCharacterSet="ISO_IR 100", PatientName="Tëst^Ñame")
    outline = make_rtstruct(slices, {"GTV": mask})
    source = write_datasets(tmp_path / "in", *([make_multiframe(slices)] if is_multiframe else slices), outline)
    assert run_maps("-i", source, setting=setting) == 0
    (directory,) = (tmp_path / "out").glob("*GTV*")
    expected_maps = compute_feature_maps(image, mask, PARAMS | {"setting": setting})
    assert sorted(path.stem for path in directory.glob("dicom/*")) == sorted(expected_maps)
    for name, expected_map in expected_maps.items():
        expected, nifti = sitk.GetArrayFromImage(expected_map), sitk.ReadImage(directory / f"{name}.nii.gz")
        assert nifti.GetOrigin() == pytest.approx(expected_map.GetOrigin())
        np.testing.assert_allclose(sitk.GetArrayFromImage(nifti), np.nan_to_num(expected))  # ITK reads NaN as 0
        dataset = hd.imread(directory / "dicom" / f"{name}.dcm")
        volume = dataset.get_volume().to_patient_orientation("HPL")
        assert volume.position == pytest.approx(expected_map.GetOrigin())
        assert volume.spacing[::-1] == pytest.approx(expected_map.GetSpacing())
        np.testing.assert_allclose(volume.array, expected, rtol=1e-6)
        assert (dataset.PatientName, dataset.FrameOfReferenceUID) == ("Tëst^Ñame", slices[0].FrameOfReferenceUID)
        tool_output = run_tool("dciodvfy", directory / "dicom" / f"{name}.dcm")
        assert "ParametricMap" in tool_output
        assert not [line for line in tool_output.splitlines() if line.startswith("Error")]
    (mapping,) = dataset.SharedFunctionalGroupsSequence[0].RealWorldValueMappingSequence
    codes = [item.ConceptCodeSequence[0] for item in mapping.QuantityDefinitionSequence]
    assert [code.get("CodeValue") or code.LongCodeValue for code in codes] == ["ACUI", "mean-support3-3D", "S60F"]


def test_volume_files_give_nifti_and_do_not_replace_another_lesion(tmp_path, run_maps, capfd):
    image, mask = make_tumour()
    image_path, mask_path = tmp_path / "image.nrrd", tmp_path / "mask.nrrd"
    sitk.WriteImage(image, image_path)
    sitk.WriteImage(mask, mask_path)
    assert run_maps("-i", image_path) == 2
    assert "--mask must give its mask" in capfd.readouterr().err
    for _ in range(2):
        assert run_maps("-i", image_path, "--mask", mask_path) == 0
    first_files = list((tmp_path / "out").glob("*/*"))
    assert [path.suffixes for path in first_files] == [[".nii", ".gz"]] * 4
    sitk.WriteImage(make_tumour(radius_mm=6)[1], mask_path)
    assert run_maps("-i", image_path, "--mask", mask_path) == 2
    assert all(path.exists() for path in first_files)
    assert run_maps("-i", image_path, "--mask", mask_path, "--overwrite") == 0
    assert not any(path.exists() for path in first_files)


def test_a_lesion_that_fails_leaves_the_others(tmp_path, run_maps):
    image, mask = make_tumour()
    slices = make_series(image)
    outline = make_rtstruct(slices, {"GTV-1": mask, "GTV-2": make_tumour(radius_mm=4)[1]})
    assert run_maps("-i", write_datasets(tmp_path / "in", *slices, outline), setting={"minimumROISize": 500}) == 3
    assert ["GTV-1" in path.name for path in (tmp_path / "out").glob("*GTV*")] == [True]
