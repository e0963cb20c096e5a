"""Files written by other software, compared with published or independently computed values."""

import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from reliomics.imaging.files import load_files, read_image
from reliomics.imaging.inventory import find_outlines
from tests.support.lesion_loading import assert_images_equal, get_load_error, load_lesions, load_single_lesion, to_array


def count_mask_voxels(lesion):
    return int(to_array(lesion.mask).sum())


def test_seg_and_rtstruct_give_identical_masks(dicom_case):
    with find_outlines(dicom_case("lung1_001")) as inventory:
        assert inventory.skipped_roi_names == ("Lung-Left", "Lung-Right", "Spinal-Cord")
        from_rtstruct, from_seg = (outline.load(30) for outline in inventory.outlines)
    assert (from_rtstruct.roi_source, from_seg.roi_source) == ("RTSTRUCT", "SEG")
    assert from_rtstruct.lesion_id != from_seg.lesion_id
    for lesion in (from_rtstruct, from_seg):
        assert (count_mask_voxels(lesion), round(lesion.volume_mm3)) == (54_639, 156_323)
        assert (lesion.is_tumour, lesion.cut_by_field_of_view, lesion.body_part) == (True, False, "LUNG")
    assert_images_equal(from_rtstruct.mask, from_seg.mask)
    assert_images_equal(from_rtstruct.image, from_seg.image)


def test_lung_with_holes(dicom_case):
    lesion = load_single_lesion(dicom_case("lung1_001"), 0, rois=["lung-left"])
    assert (count_mask_voxels(lesion), lesion.is_tumour) == (795_750, False)


def test_ibsi_phantom(dicom_case):
    lesion = load_single_lesion(dicom_case("ibsi_lung"))
    assert count_mask_voxels(lesion) == 125_256
    mean_hu = to_array(lesion.image)[to_array(lesion.mask) > 0].mean()
    assert mean_hu == pytest.approx(-46.9, abs=0.05)  # IBSI's reference value


def test_small_lung(dicom_case):
    assert count_mask_voxels(load_single_lesion(dicom_case("small_lung"))) == 2_256


def test_oblique_mr(dicom_case):
    lesion = load_single_lesion(dicom_case("oblique_mr"))
    assert (lesion.roi, count_mask_voxels(lesion), round(lesion.volume_mm3)) == ("GTV_Mass", 256_115, 364_895)
    assert (lesion.image.GetSpacing()[2], lesion.slice_thickness_mm) == (5.2, 4)


@pytest.mark.parametrize("name", ["oblique_mr", "ibsi_lung"])
def test_images_agree_with_itk_and_with_their_nifti(dicom_case, tmp_path, name):
    directory = dicom_case(name)
    converted = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory / "image")))
    sitk.WriteImage(converted, tmp_path / "image.nii")
    from_dicom, from_nifti = (
        load_files(image, directory / "mask", lesion_id="a") for image in (directory / "image", tmp_path / "image.nii")
    )
    assert_images_equal(from_dicom.image, from_nifti.image, atol_mm=1e-3)
    assert_images_equal(from_dicom.mask, from_nifti.mask, atol_mm=1e-3)


def test_three_modalities_in_one_frame_of_reference(dicom_case):
    directory = dicom_case("sarcoma_ct_mr_pet")
    lesions = {lesion.modality: lesion for lesion in load_lesions(directory)}
    assert {name: count_mask_voxels(lesion) for name, lesion in lesions.items()} == {
        "CT": 17_090,
        "MR": 17_090,
        "PT": 555,
    }
    slices = sorted(
        map(pydicom.dcmread, (directory / "PET" / "image").iterdir()), key=lambda s: s.ImagePositionPatient[2]
    )
    expected = [dataset.pixel_array * float(dataset.RescaleSlope) for dataset in slices]
    np.testing.assert_allclose(to_array(lesions["PT"].image), expected, rtol=1e-6)


def test_phases_of_a_dynamic_series(dicom_case):
    directory = dicom_case("breast_dce")
    assert "3 phases and the outline references phases 1 and 2: choose one with --phase" in get_load_error(directory)
    files = sorted((directory / "mr").iterdir())
    for phase in (1, 3):
        lesion = load_single_lesion(directory, phase=phase)
        assert count_mask_voxels(lesion) == 82_527
        stored = sum(int(pydicom.dcmread(file).pixel_array.sum()) for file in files[60 * phase - 60 : 60 * phase])
        assert to_array(lesion.image).sum() == stored


@pytest.mark.parametrize("name", ["liver", "liver_expb", "liver_j2k", "liver_nonbyte_aligned", "liver_rle"])
def test_seg_encodings_give_identical_masks(dicom_case, name):
    directory = dicom_case("seg_forms")
    lesion = load_files(directory / "ct-3slice", directory / f"{name}.dcm", lesion_id="a")
    assert count_mask_voxels(lesion) == 107_098
    assert_images_equal(lesion.mask, load_files(directory / "ct-3slice", directory / "liver.dcm", lesion_id="a").mask)
    assert to_array(lesion.image).min() == -1024  # its corners are stored as -3024


def test_overlapping_segments(dicom_case, tmp_path):
    directory = dicom_case("seg_forms")
    shutil.copytree(directory / "ct-3slice", tmp_path / "ct")
    shutil.copy(directory / "partial_overlaps.dcm", tmp_path)
    expected = {"GREEN": 9_602, "ORANGE": 11_888, "PURPLE": 10_743, "LIGHT_BLUE": 6_693, "DARK_BLUE": 4_713}
    assert {lesion.roi: count_mask_voxels(lesion) for lesion in load_lesions(tmp_path, rois=list(expected))} == expected
    assert "choose with --roi among 'DARK_BLUE', 'GREEN'" in get_load_error(tmp_path)


def test_label_map_with_a_gap(dicom_case):
    directory = dicom_case("seg_forms")
    lesion = load_files(directory / "24x38x3" / "image", directory / "sparse-labelmap-ppv5.dcm", lesion_id="a")
    assert to_array(lesion.mask).sum(axis=(1, 2)).tolist() == [315, 0, 315]


@pytest.mark.parametrize("image", ["image", "multiframe"])
def test_seg_equals_its_source_nrrd(dicom_case, image):
    directory = dicom_case("seg_forms") / "24x38x3"
    from_seg, from_nrrd = (
        load_files(directory / image, directory / mask, lesion_id="a") for mask in ("seg", "nrrd/label.nrrd")
    )
    assert count_mask_voxels(from_seg) == 315
    assert_images_equal(from_seg.mask, from_nrrd.mask)
    assert_images_equal(from_seg.image, read_image(directory / "image"))
