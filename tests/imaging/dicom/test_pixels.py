"""Pixel decoding, rescaling and padding."""

import shutil
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate

from reliomics.imaging.dicom import pixels
from reliomics.imaging.files import load_files
from tests.support.dicom_builders import (
    make_dataset,
    make_image_like,
    make_multiframe,
    make_seg,
    make_series,
    write_datasets,
)
from tests.support.lesion_loading import (
    IMAGE,
    MASK,
    assert_lesion_equal,
    get_load_error,
    load_single_lesion,
    to_array,
    write_and_load,
)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless], ids=lambda s: s.keyword)
@pytest.mark.parametrize("signed", [False, True])
def test_compressed_transfer_syntaxes(tmp_path, syntax, signed):
    slices = make_series(IMAGE, signed=signed, intercept=0 if signed else -1024)
    for dataset in slices:
        dataset.compress(syntax, generate_instance_uid=False)
    assert_lesion_equal(write_and_load(tmp_path, slices))


@pytest.mark.parametrize("command", ["dcmcjpeg +e1", "dcmcjpeg +el", "dcmconv +tb", "dcmconv +td", "dcmconv +ti -e"])
def test_files_encoded_by_dcmtk(tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip("needs dcmtk")
    slices = make_series(IMAGE, signed=True, intercept=0)
    write_datasets(tmp_path, *slices, make_seg(slices, {"GTV": MASK}))
    for file in sorted(tmp_path.glob("CT*"))[6:9]:
        subprocess.run([*command.split(), file, file], check=True)
    assert_lesion_equal(load_single_lesion(tmp_path))


def test_error_names_unsupported_transfer_syntax(tmp_path, ct_slices):
    ct_slices[7].file_meta.TransferSyntaxUID = uid.MPEG2MPML
    ct_slices[7].PixelData = encapsulate([ct_slices[7].PixelData])
    assert "MPEG2 Main Profile" in get_load_error(
        write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK}))
    )


def test_truncated_compressed_slice_is_rejected(tmp_path, ct_slices):
    ct_slices[7].compress(uid.JPEGLSLossless, generate_instance_uid=False)
    file = write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK})) / "CT-0007.dcm"
    file.write_bytes(file.read_bytes()[:-200])
    assert "CT-0007.dcm has no PixelData: it is only a header, or is truncated" in get_load_error(tmp_path)


@pytest.mark.parametrize("max_eager_bytes", [0, 10**9])
@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_multi_frame_in_any_order(tmp_path, make_outline, monkeypatch, max_eager_bytes, syntax):
    monkeypatch.setattr(pixels, "_MAX_EAGER_READ_BYTES", max_eager_bytes)
    slices = make_series(IMAGE, intercept=-1024 - np.arange(16))
    multiframe = make_multiframe([slices[k] for k in np.random.default_rng(0).permutation(16)])
    if syntax:
        multiframe.compress(syntax, generate_instance_uid=False)
    lesion = load_single_lesion(write_datasets(tmp_path, multiframe, make_outline([multiframe])))
    assert_lesion_equal(lesion)
    assert len(lesion.dicom.images) == 1


def test_unsigned_values_above_32767(tmp_path):
    bright = make_image_like(IMAGE, to_array(IMAGE).astype(np.int32) + 64_000)
    assert_lesion_equal(write_and_load(tmp_path, make_series(bright, "MR")), bright)


def test_rescale_different_on_each_slice_or_absent(tmp_path):
    slices = make_series(IMAGE, signed=True, slope=[1, 0.5, 0.25, -1] * 4, intercept=[0, -1024, 3.25, 100] * 4)
    for dataset in slices[::8]:
        del dataset.RescaleSlope, dataset.RescaleIntercept
    slices[4].RescaleSlope = slices[4].RescaleIntercept = None
    lesion = write_and_load(tmp_path, slices)
    assert_lesion_equal(lesion)
    assert lesion.image.GetPixelID() == sitk.sitkInt16


def test_float_values_are_preserved_when_first_slice_is_integer(tmp_path):
    values = to_array(IMAGE) + np.where(np.arange(16) > 0, 0.25, 0)[:, None, None]
    assert_lesion_equal(
        write_and_load(tmp_path, make_series(make_image_like(IMAGE, values), slope=0.25)),
        make_image_like(IMAGE, values),
    )


@pytest.mark.parametrize("missing_keywords", [["RescaleIntercept"], ["RescaleSlope", "RescaleIntercept"]])
def test_slice_with_missing_rescale_is_rejected(tmp_path, ct_slices, missing_keywords):
    for keyword in missing_keywords:
        del ct_slices[7][keyword]
    assert "lacks the RescaleSlope or RescaleIntercept" in get_load_error(
        write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK}))
    )


def test_zero_rescale_slope_is_rejected(tmp_path, ct_slices):
    ct_slices[7].RescaleSlope = 0
    assert "RescaleSlope 0" in get_load_error(write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK})))


def test_modality_lookup_table(tmp_path, ct_slices):
    for dataset in ct_slices:
        del dataset.RescaleSlope, dataset.RescaleIntercept
        table = make_dataset(ModalityLUTType="US")
        table.add_new("LUTDescriptor", "US", [2048, 0, 16])
        table.add_new("LUTData", "OW", (np.arange(2048, dtype="<u2") * 2).tobytes())
        dataset.ModalityLUTSequence = [table]
    assert_lesion_equal(write_and_load(tmp_path, ct_slices), make_image_like(IMAGE, (to_array(IMAGE) + 1024) * 2))


def make_padded_series(column_count, stored, declared, **options):
    slices = make_series(IMAGE, **options)
    for dataset in slices:
        values = dataset.pixel_array.copy()
        values[:, :column_count] = np.array(stored).astype(values.dtype)
        dataset.PixelData = values.tobytes()
        if declared is not None:
            dataset.add_new("PixelPaddingValue", "SS" if declared < 0 else "US", declared)
    expected = to_array(IMAGE)
    expected[..., :column_count] = -1024
    return slices, make_image_like(IMAGE, expected)


@pytest.mark.parametrize(
    ("stored", "declared", "options"),
    [
        (-2000, -2000, {"signed": True}),
        (-2000, 63536, {"signed": True}),
        (-2000, None, {"signed": True}),
        (63536, 63536, {}),
        (63536, 63536, {"BitsStored": 12, "HighBit": 11}),  # decodes as bone unless detected
        (0, 0, {"signed": True, "intercept": 0}),  # equals water, which also occurs in the tumour
    ],
)
def test_padding_becomes_air(tmp_path, stored, declared, options):
    slices, expected = make_padded_series(3, stored, declared, **options)
    lesion = write_and_load(tmp_path, slices)
    assert (to_array(IMAGE)[to_array(MASK) > 0] == 0).any()
    assert_lesion_equal(lesion, expected)
    assert not lesion.cut_by_field_of_view


def test_padding_is_excluded_from_mask(tmp_path):
    slices, expected = make_padded_series(14, -2000, -2000, signed=True)
    lesion = write_and_load(tmp_path, slices)
    assert_lesion_equal(lesion, expected, make_image_like(MASK, to_array(MASK) * (np.arange(40) >= 14)))
    assert lesion.cut_by_field_of_view
    slices, _ = make_padded_series(36, -2000, -2000, signed=True)
    assert "only padding" in get_load_error(write_datasets(tmp_path / "all", *slices, make_seg(slices, {"GTV": MASK})))


def test_padding_in_nifti_is_filled(tmp_path):
    values = to_array(IMAGE)
    values[..., :3] = -3024
    sitk.WriteImage(make_image_like(IMAGE, values), tmp_path / "ct.nii")
    sitk.WriteImage(MASK, tmp_path / "mask.nii")
    lesion = load_files(tmp_path / "ct.nii", tmp_path / "mask.nii", lesion_id="a", modality="ct")
    assert_lesion_equal(lesion, make_padded_series(3, -2000, -2000, signed=True)[1])


def test_mosaic_is_rejected(tmp_path):
    slices = make_series(IMAGE + 1024, "MR", ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    assert "ImageType is MOSAIC" in get_load_error(write_datasets(tmp_path, *slices, make_seg(slices, {"GTV": MASK})))
