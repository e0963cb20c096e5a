"""Loading of NIfTI, NRRD and MetaImage files, alone and combined with DICOM."""

import gzip
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.files import load_files, read_image
from tests.support.dicom_builders import (
    make_image_like,
    make_rtstruct,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)
from tests.support.lesion_loading import IMAGE, MASK, assert_images_equal, assert_lesion_equal, to_array

CORE_MASK = make_tumour(radius_mm=5)[1]


@pytest.fixture
def write_and_load(tmp_path):
    """A function that writes each argument that is an image, and loads the pair with `load_files`."""

    def save_and_load(image=IMAGE, mask=MASK, suffix=".nii.gz", **options):
        paths = []
        for name, source in (("image", image), ("mask", mask)):
            paths.append(tmp_path / f"{name}{suffix}" if isinstance(source, sitk.Image) else source)
            if isinstance(source, sitk.Image):
                sitk.WriteImage(source, paths[-1])
        return load_files(*paths, lesion_id="a", **options)

    return save_and_load


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha"])
def test_formats_in_any_axis_order(write_and_load, suffix):
    lesion = write_and_load(
        sitk.DICOMOrient(IMAGE, "RAS"), sitk.DICOMOrient(MASK, "SPL"), suffix, modality="ct", patient_id="07"
    )
    assert_lesion_equal(lesion)
    assert lesion.image.GetSpacing() == (0.8, 1.0, 2.5)
    assert (lesion.modality, lesion.patient_id, lesion.is_tumour, lesion.slice_thickness_mm) == ("CT", "07", None, 2.5)


@pytest.mark.parametrize("name", ["Zoë 患者.nii.gz", "SCAN.NII", "Scan.Nii.Gz", "SCAN.NRRD"])
def test_file_names(tmp_path, name):
    sitk.WriteImage(IMAGE, written_path := tmp_path / f"plain.{name.lower().partition('.')[2]}")
    assert_images_equal(read_image(written_path.rename(tmp_path / name)), IMAGE)


def test_nii_gz_and_nii_with_same_stem_are_distinct(tmp_path):
    sitk.WriteImage(IMAGE, tmp_path / "scan.nii.gz")
    sitk.WriteImage(IMAGE + 100, tmp_path / "scan.nii")
    assert_images_equal(read_image(tmp_path / "scan.nii.gz"), IMAGE)
    assert_images_equal(read_image(tmp_path / "scan.nii"), IMAGE + 100)


def test_every_mix_of_dicom_and_nifti(tmp_path, ct_slices, write_and_load):
    directory = write_datasets(tmp_path / "ct", *ct_slices)
    masks = [
        MASK,
        *(
            write_datasets(tmp_path / build.__name__, build(ct_slices, {"GTV": MASK}))
            for build in (make_seg, make_rtstruct)
        ),
    ]
    for image in (directory, sitk.Cast(sitk.DICOMOrient(IMAGE, "ASL"), sitk.sitkFloat32)):
        for mask in masks:
            lesion = write_and_load(image, mask, modality="CT")
            assert_lesion_equal(lesion)
            assert (lesion.image.GetPixelID(), lesion.image.GetSpacing()) == (sitk.sitkInt16, IMAGE.GetSpacing())
    assert_images_equal(read_image(directory), IMAGE)
    assert (
        write_and_load(directory, masks[1], margin_mm=0).image.GetDepth()
        == write_and_load(directory, margin_mm=0).image.GetDepth()
        == 6
    )


def test_dicom_image_and_mask_in_one_directory_or_zip(tmp_path, ct_slices, write_and_load):
    other = make_series(IMAGE + 100)
    directory = write_datasets(
        tmp_path / "all", *ct_slices, *other, make_seg(ct_slices, {"GTV-1": MASK, "GTV-2": CORE_MASK, "Heart": MASK})
    )
    zip_path = tmp_path / shutil.make_archive(str(tmp_path / "all"), "zip", directory)
    assert_lesion_equal(write_and_load(directory, directory, roi="gtv-1"))
    assert_lesion_equal(write_and_load(zip_path, zip_path, roi="2"), IMAGE, CORE_MASK)
    with pytest.raises(InputError, match="2 matching outlines"):
        write_and_load(directory, directory)
    with pytest.raises(InputError, match="2 series, expected 1"):
        write_and_load(directory)


def test_invalid_last_slice_is_rejected_if_the_entire_image_is_required(tmp_path, ct_slices, write_and_load):
    ct_slices[-1].ImagePositionPatient = None
    directory = write_datasets(tmp_path / "ct", *ct_slices)
    for load in (read_image, write_and_load):
        with pytest.raises(InputError, match=r"entire image is required, but CT-0015\.dcm has ImagePositionPatient"):
            load(directory)
    assert_lesion_equal(write_and_load(directory, margin_mm=0), IMAGE[:, :, 5:11], MASK[:, :, 5:11])


def test_outline_of_another_series_is_rejected(tmp_path, ct_slices, write_and_load):
    with pytest.raises(InputError, match="is not in the input"):
        write_and_load(
            write_datasets(tmp_path / "ct", *ct_slices),
            write_datasets(tmp_path / "seg", make_seg(make_series(IMAGE), {"GTV": MASK})),
        )


@pytest.mark.parametrize(
    "values",
    [
        to_array(MASK) * 255,
        to_array(MASK) * np.float32(0.99999),
        np.where(to_array(MASK), 0.7, 0.2),
        to_array(MASK) * 2.0,
    ],
    ids=["255", "almost one", "probabilities", "float label"],
)
def test_masks_with_one_label(write_and_load, values):
    assert_lesion_equal(write_and_load(mask=make_image_like(MASK, values)))


def test_several_labels(write_and_load):
    labels = make_image_like(MASK, np.where(to_array(CORE_MASK), 4, to_array(MASK)))
    with pytest.raises(InputError, match="has the labels 1, 4: set roi"):
        write_and_load(mask=labels)
    with pytest.raises(InputError, match="no label 2; its labels are 1, 4"):
        write_and_load(mask=labels, roi="2")
    for roi in ("1+4", "1, 2, 4", "All"):
        assert_lesion_equal(write_and_load(mask=labels, roi=roi))
    for roi in ("4.0", "4,0", "0+4"):
        assert_lesion_equal(write_and_load(mask=labels, roi=roi), IMAGE, CORE_MASK)
    with pytest.raises(InputError, match="no label 0; its labels are 1, 4"):
        write_and_load(mask=labels, roi="0")


def test_segments_of_3d_slicer(write_and_load):
    layers = sitk.Compose(MASK * 2, CORE_MASK)
    for number, (name, label) in enumerate([("Liver", 2), ("Tumor", 1)]):
        for key, value in {"Name": name, "LabelValue": label, "Layer": number}.items():
            layers.SetMetaData(f"Segment{number}_{key}", str(value))
    lesion = write_and_load(mask=layers, suffix=".seg.nrrd", roi="tumor")
    assert_lesion_equal(lesion, IMAGE, CORE_MASK)
    assert (lesion.roi, lesion.is_tumour) == ("Tumor", True)
    with pytest.raises(InputError, match="one of 'Liver', 'Tumor'"):
        write_and_load(mask=layers, suffix=".seg.nrrd")


def test_cropped_mask_and_a_cropped_image(write_and_load):
    assert_lesion_equal(write_and_load(mask=MASK[5:35, 3:30, 2:]))
    lesion = write_and_load(IMAGE[:20, :, :])
    assert_lesion_equal(lesion, IMAGE[:20, :, :], MASK[:20, :, :])
    assert lesion.cut_by_field_of_view


def test_two_and_four_dimensions(write_and_load):
    assert to_array(write_and_load(IMAGE[:, :, 7], MASK[:, :, 7]).mask).sum() == to_array(MASK)[7].sum()
    assert_lesion_equal(write_and_load(sitk.JoinSeries([IMAGE]), suffix=".nrrd"))
    with pytest.raises(InputError, match="2 volumes"):
        write_and_load(sitk.JoinSeries([IMAGE, IMAGE]))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_nan_voxels_are_excluded_from_mask(write_and_load, suffix):
    values = to_array(IMAGE).astype(np.float32)
    values[..., :14] = np.nan
    lesion = write_and_load(make_image_like(IMAGE, values), suffix=suffix, modality="CT")
    assert_lesion_equal(
        lesion,
        make_image_like(IMAGE, np.nan_to_num(values, nan=-1024)),
        make_image_like(MASK, to_array(MASK) * (np.arange(40) >= 14)),
    )
    assert lesion.cut_by_field_of_view


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_slab_equals_crop_of_full_volume(write_and_load, suffix):
    values = to_array(IMAGE) + np.float32(0.5)
    values[6, :3] = np.nan
    full_volume, slab = (
        write_and_load(make_image_like(IMAGE, values), CORE_MASK, suffix, modality="CT", margin_mm=margin_mm)
        for margin_mm in (None, 2.5)
    )
    mask_slices = np.flatnonzero(to_array(CORE_MASK).any(axis=(1, 2)))
    slab_range = slice(int(mask_slices[0]) - 1, int(mask_slices[-1]) + 2)
    assert slab.image.GetDepth() < full_volume.image.GetDepth() and not slab.cut_by_field_of_view
    assert_lesion_equal(slab, full_volume.image[:, :, slab_range], full_volume.mask[:, :, slab_range])
    assert to_array(full_volume.image)[6, 0, 0] == -1024
    assert (
        write_and_load(mask=CORE_MASK, suffix=suffix, margin_mm=2.5 * mask_slices[0]).image.GetSize() == IMAGE.GetSize()
    )


def test_mask_whose_stored_zero_is_a_label(tmp_path, write_and_load):
    full = np.zeros_like(to_array(MASK))
    full[5:9] = 1
    sitk.WriteImage(make_image_like(MASK, 1 - full), tmp_path / "m.nii")
    data = bytearray((tmp_path / "m.nii").read_bytes())
    data[112:120] = np.array([-1, 1], "<f4").tobytes()  # scl_slope and scl_inter
    (tmp_path / "m.nii").write_bytes(data)
    assert_lesion_equal(write_and_load(mask=tmp_path / "m.nii"), IMAGE, make_image_like(MASK, full))


def test_corruption_outside_slab_is_detected(tmp_path, write_and_load):
    sitk.WriteImage(IMAGE, tmp_path / "plain.nii")
    data = bytearray(gzip.compress((tmp_path / "plain.nii").read_bytes(), compresslevel=0))
    data[-20] ^= 1
    (tmp_path / "ct.nii.gz").write_bytes(data)
    with pytest.raises(InputError, match="corrupt"):
        write_and_load(tmp_path / "ct.nii.gz", CORE_MASK, margin_mm=0)


def test_invalid_masks_are_rejected(write_and_load):
    image = sitk.Image(IMAGE)
    image.SetOrigin((-3, -2, -5))
    distant_mask = MASK[1:, :, :]
    distant_mask.SetOrigin((500, 0, 0))
    for expected_message, pair in {
        "is empty": (IMAGE, MASK * 0),
        "is not a mask": (MASK, IMAGE),
        "size but not its origin": (image, sitk.GetImageFromArray(to_array(MASK))),
        r"outside the image: it spans x 50\d.* and the image x -20.4": (IMAGE, distant_mask),
    }.items():
        with pytest.raises(InputError, match=expected_message):
            write_and_load(*pair)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_truncated_file_is_rejected(tmp_path, suffix):
    sitk.WriteImage(IMAGE, file := tmp_path / f"image{suffix}")
    file.write_bytes(file.read_bytes()[:-1000])
    with pytest.raises(InputError, match="truncated"):
        read_image(file)


def test_sheared_axes_are_rejected(tmp_path):
    sheared = sitk.Image(IMAGE)
    sheared.SetDirection((1, 0, 0, 0, 1, 0.28, 0, 0, 0.96))
    sitk.WriteImage(sheared, tmp_path / "tilted.nrrd")
    with pytest.raises(InputError, match="gantry tilt"):
        read_image(tmp_path / "tilted.nrrd")


def test_missing_file_is_reported(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_image(tmp_path / "absent.nii.gz")


def test_zero_vox_offset_defaults_to_end_of_header(tmp_path):
    sitk.WriteImage(IMAGE, file := tmp_path / "image.nii")
    data = file.read_bytes()
    file.write_bytes(data[:108] + bytes(4) + data[112:])
    assert_images_equal(read_image(file), IMAGE)
