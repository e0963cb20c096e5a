"""Discovery of DICOM images and outlines in directory trees and zips."""

import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from copy import deepcopy

import numpy as np
import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from reliomics.core.errors import InputError
from reliomics.imaging.dicom import slices
from reliomics.imaging.dicom.scan import OWN_MANUFACTURER
from reliomics.imaging.inventory import find_outlines
from tests.support.dicom_builders import make_dataset, make_rtstruct, make_seg, make_series, make_tumour, write_datasets
from tests.support.lesion_loading import (
    IMAGE,
    MASK,
    assert_lesion_equal,
    get_load_error,
    load_lesions,
    load_single_lesion,
    to_array,
)


def test_file_names_nesting_and_duplicates_do_not_affect_result(tmp_path, ct_slices, make_outline):
    flat_directory = write_datasets(tmp_path / "clean", *ct_slices, make_outline(ct_slices))
    nested_directory = tmp_path / "Müller 患者"
    for index, file in enumerate(np.random.default_rng(0).permutation(sorted(flat_directory.iterdir()))):
        (subdirectory := nested_directory / f"é{index % 3}" / "深").mkdir(parents=True, exist_ok=True)
        shutil.copy(file, subdirectory / f"IM{index}")
    shutil.copytree(flat_directory, nested_directory / "copy")
    (nested_directory / "loop").symlink_to(nested_directory)
    (nested_directory / "dangling").symlink_to("nowhere")
    os.mkfifo(nested_directory / "pipe")
    (nested_directory / os.fsdecode(b"latin\xe9.txt")).write_text("notes")
    (nested_directory / "Thumbs.db").write_bytes(bytes(range(256)))
    (nested_directory / "._CT-0001.dcm").write_bytes(b"\0\5\x16\7")
    (nested_directory / "empty").touch()
    with find_outlines(nested_directory) as inventory:
        (outline,) = inventory.outlines
        assert_lesion_equal(outline.load())
        assert inventory.file_errors == ()
    assert outline.lesion_id == load_single_lesion(flat_directory).lesion_id


def test_dicomdir(tmp_path, ct_slices):
    files = FileSet()
    for dataset in (*ct_slices, make_rtstruct(ct_slices, {"GTV": MASK})):
        files.add(dataset)
    files.write(tmp_path)
    for path in (tmp_path, tmp_path / "DICOMDIR"):
        with find_outlines(path) as inventory:
            assert_lesion_equal(inventory.outlines[0].load())
            assert inventory.file_errors == ()


def test_files_without_a_preamble(tmp_path, ct_slices, make_outline):
    for index, dataset in enumerate([*ct_slices, make_outline(ct_slices)]):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(index), implicit_vr=True, little_endian=True)
    assert_lesion_equal(load_single_lesion(tmp_path))


def test_localisers_and_secondary_captures_are_skipped(tmp_path, ct_slices, make_outline):
    localiser, unmarked, capture = (deepcopy(ct_slices[0]) for _ in range(3))
    localiser.ImageType = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    localiser.ImageOrientationPatient = unmarked.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
    capture.SOPClassUID = uid.SecondaryCaptureImageStorage
    del capture.ImagePositionPatient
    for dataset in (localiser, unmarked, capture):
        dataset.SOPInstanceUID = uid.generate_uid()
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *ct_slices, localiser, unmarked, capture, make_outline(ct_slices)))
    )


def test_empty_series_number_and_latin_names(tmp_path, make_outline):
    slices = make_series(IMAGE, SeriesNumber=None, SpecificCharacterSet="ISO_IR 100", PatientID="007 Zoë")
    outline = make_outline(slices, name="Läsion 1")
    outline.SeriesNumber = None
    lesion = load_single_lesion(write_datasets(tmp_path, *slices, outline), rois=["LÄSION 1"])
    assert (lesion.patient_id, lesion.roi, lesion.is_tumour) == ("007 Zoë", "Läsion 1", True)


@pytest.mark.parametrize("location", ["input path", "input path without a suffix", "in the input directory"])
def test_zip(tmp_path, ct_slices, make_outline, location, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(temporary_directory := tmp_path / "temporary"))
    temporary_directory.mkdir()
    (tmp_path / "input").mkdir()
    zip_path = tmp_path / "input" / ("study" if "suffix" in location else "study.ZIP")
    with zipfile.ZipFile(zip_path, "w", zipfile.ZIP_DEFLATED) as archive:
        for index, file in enumerate(write_datasets(tmp_path / "clean", *ct_slices, make_outline(ct_slices)).iterdir()):
            archive.write(file, f"directory {index}\\IMAGE")
        archive.writestr("../../outside.txt", "stays inside")
    assert_lesion_equal(load_single_lesion(zip_path.parent if "directory" in location else zip_path))
    assert not list(temporary_directory.iterdir())
    assert not list(tmp_path.rglob("outside.txt"))


def test_error_names_truncated_zip(tmp_path, ct_slices, make_outline):
    zip_path = tmp_path / "study.zip"
    shutil.make_archive(
        str(tmp_path / "study"), "zip", write_datasets(tmp_path / "clean", *ct_slices, make_outline(ct_slices))
    )
    zip_path.write_bytes(zip_path.read_bytes()[:-500])
    assert "study.zip is not a readable zip" in get_load_error(zip_path)
    with find_outlines(tmp_path) as inventory:
        assert inventory.file_errors == ("study.zip is not a readable zip archive",)
        assert_lesion_equal(inventory.outlines[0].load())


def test_each_outline_matches_its_patient_and_series(tmp_path):
    expected = {}
    for seed, (patient, build) in enumerate([("A", make_seg), ("A", make_rtstruct), ("B", make_seg), ("B", make_seg)]):
        image, mask = make_tumour(seed=seed, radius_mm=5 + seed)
        slices = make_series(image, PatientID=patient, FrameOfReferenceUID="1.2.3")
        write_datasets(tmp_path, *slices, build(slices, {"GTV": mask}))
        expected[slices[0].SeriesInstanceUID] = (patient, image, mask)
    lesions = load_lesions(tmp_path)
    assert len({lesion.lesion_id for lesion in lesions}) == len(lesions) == 4
    for lesion in lesions:
        patient, image, mask = expected[lesion.series_uid]
        assert lesion.patient_id == patient
        assert_lesion_equal(lesion, image, mask)


def test_patients_with_identical_uids_are_distinct(tmp_path, ct_slices, make_outline):
    outline = make_outline(ct_slices)
    for patient in "AB":
        for dataset in (*ct_slices, outline):
            dataset.PatientID = patient
        write_datasets(tmp_path, *ct_slices, outline)
    assert [lesion.patient_id for lesion in load_lesions(tmp_path)] == ["A", "B"]


def test_every_patient_is_listed_and_failures_are_isolated(tmp_path):
    patients = {name: make_series(IMAGE, PatientID=name) for name in ("good", "bare", "organs", "cut", "imageless")}
    write_datasets(tmp_path, *patients["good"], make_seg(patients["good"], {"GTV": MASK}), *patients["bare"])
    write_datasets(tmp_path, *patients["organs"], make_seg(patients["organs"], {"Heart": MASK, "Liver": MASK}))
    write_datasets(tmp_path, make_seg(patients["imageless"], {"GTV": MASK}), *patients["cut"])
    (file,) = write_datasets(tmp_path / "cut", make_rtstruct(patients["cut"], {"GTV": MASK})).iterdir()
    file.write_bytes(file.read_bytes()[:-2000])
    with find_outlines(tmp_path) as inventory:
        outlines = {outline.patient_id: outline for outline in inventory.outlines}
        assert_lesion_equal(outlines.pop("good").load())
    expected_messages = {
        "bare": "no outline",
        "organs": "'Heart', 'Liver'",
        "cut": "truncated",
        "imageless": "not in the input",
    }
    assert outlines.keys() == expected_messages.keys()
    for patient, message in expected_messages.items():
        with pytest.raises(InputError, match=message):
            outlines[patient].load()


def test_input_without_outlines_is_rejected(tmp_path, ct_slices):
    assert "does not exist" in get_load_error(tmp_path / "absent")
    assert "no DICOM images" in get_load_error(tmp_path)
    (tmp_path / "scan.nii.gz").touch()
    assert "reliomics extract" in get_load_error(tmp_path)
    own_output = make_seg(ct_slices, {"GTV": MASK})
    own_output.Manufacturer = OWN_MANUFACTURER
    assert "1 image series but no DICOM SEG or RTSTRUCT" in get_load_error(
        write_datasets(tmp_path, *ct_slices, own_output)
    )


def test_duplicate_slice_with_new_uid_is_merged(tmp_path, ct_slices, make_outline):
    duplicate = deepcopy(ct_slices[7])
    duplicate.SOPInstanceUID = uid.generate_uid()
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *ct_slices, duplicate, make_outline(ct_slices))))


def test_conflicting_duplicates_are_rejected(tmp_path, ct_slices):
    outline = make_seg(ct_slices, {"GTV": MASK})
    other = deepcopy(ct_slices[7])
    other.PixelData = ct_slices[8].PixelData
    assert "different pixels" in get_load_error(write_datasets(tmp_path / "images", *ct_slices, other, outline))
    edited = make_seg(ct_slices, {"GTV": make_tumour(radius_mm=6)[1]})
    edited.SOPInstanceUID = outline.SOPInstanceUID
    assert "different outlines" in get_load_error(write_datasets(tmp_path / "outlines", *ct_slices, outline, edited))


@pytest.mark.parametrize("truncated_name", ["CT-0007.dcm", "SEG-0016.dcm"])
@pytest.mark.parametrize("copy_name", ["a", "z"])
def test_truncated_duplicate_of_valid_file_is_ignored(tmp_path, ct_slices, truncated_name, copy_name):
    directory = write_datasets(tmp_path / "m", *ct_slices, make_seg(ct_slices, {"GTV": MASK}))
    (tmp_path / copy_name).mkdir()
    (tmp_path / copy_name / truncated_name).write_bytes((directory / truncated_name).read_bytes()[:-300])
    assert_lesion_equal(load_single_lesion(tmp_path))


@pytest.mark.parametrize("kept_bytes", [0, 140, 500, 1000, -1000, -2])
def test_error_names_truncated_slice(tmp_path, ct_slices, make_outline, kept_bytes):
    file = write_datasets(tmp_path, *ct_slices, make_outline(ct_slices)) / "CT-0007.dcm"
    file.write_bytes(file.read_bytes()[:kept_bytes])
    assert "CT-0007.dcm is truncated" in get_load_error(tmp_path)


def test_error_redacts_patient_name_in_file_name(tmp_path, ct_slices, make_outline):
    file = write_datasets(tmp_path / "Testname", *ct_slices, make_outline(ct_slices)) / "CT-0007.dcm"
    file.with_name("Testname_Secret.CT.0007.IMA").write_bytes(file.read_bytes()[:-100])
    file.unlink()
    assert get_load_error(tmp_path) == "*_*.CT.0007.IMA is truncated"


def test_file_deleted_after_scan_is_reported(tmp_path, ct_slices, make_outline):
    with find_outlines(write_datasets(tmp_path, *ct_slices, make_outline(ct_slices))) as inventory:
        (tmp_path / "CT-0007.dcm").unlink()
        with pytest.raises(InputError, match="cannot be read: No such file"):
            inventory.outlines[0].load()


def test_only_the_slab_is_decoded_and_only_once(tmp_path, ct_slices, monkeypatch):
    decoded, decode_frames = [], slices.decode_frames
    monkeypatch.setattr(
        slices, "decode_frames", lambda path, indices: decoded.append(path) or decode_frames(path, indices)
    )
    lesions = load_lesions(
        write_datasets(
            tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK}), make_rtstruct(ct_slices, {"GTV": MASK})
        ),
        margin_mm=4,
    )
    mask_slices = np.flatnonzero(to_array(MASK).any(axis=(1, 2)))
    slab = slice(mask_slices[0] - 2, mask_slices[-1] + 3)
    assert sorted(decoded) == sorted(tmp_path.glob("CT*"))[slab]
    for lesion in lesions:
        assert_lesion_equal(lesion, IMAGE[:, :, slab], MASK[:, :, slab])
        assert not lesion.cut_by_field_of_view
        assert [dataset.SOPInstanceUID for dataset in lesion.dicom.images] == [
            dataset.SOPInstanceUID for dataset in ct_slices[slab]
        ]
        assert not any("PixelData" in header for header in (*lesion.dicom.images, lesion.dicom.outline))


def test_roi_reference_is_picklable_without_caches(tmp_path, ct_slices, make_outline):
    ct_slices[0].add_new(0x00091001, "SQ", [make_dataset(PatientID="nested")])
    with find_outlines(write_datasets(tmp_path, *ct_slices, make_outline(ct_slices))) as inventory:
        (outline,) = inventory.outlines
        outline.load()
        pickled = pickle.dumps(outline)
    assert len(pickled) < to_array(IMAGE).nbytes / 2
    assert_lesion_equal(pickle.loads(pickled).load())
    assert sorted(outline.files) == sorted(tmp_path.iterdir())


def test_loading_does_not_import_slow_libraries(tmp_path, ct_slices):
    write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK}), make_rtstruct(ct_slices, {"GTV": MASK}))
    script = (
        "import sys, reliomics.imaging.files; from reliomics.imaging.inventory import find_outlines\n"
        "[outline.load() for outline in find_outlines(sys.argv[1]).outlines]\n"
        "print({'highdicom', 'torch', 'scipy', 'skimage'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "set()"
