"""NIfTI files whose header or compression departs from what ITK writes. Offsets are those of nifti1.h."""

import gzip

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.files import load_files, read_image
from tests.support.lesion_loading import IMAGE, MASK, assert_images_equal, to_array

FIELDS = {"pixdim": (80, "<f4"), "scaling": (112, "<f4"), "codes": (252, "<i2"), "srow": (280, "<f4")}
SROW = np.diag([-1, -1, 1]) @ np.column_stack([np.diag(IMAGE.GetSpacing()), IMAGE.GetOrigin()])
SHEAR = np.outer([1, 0, 0], [0, 1, 0, 0])
SHIFTED_SROW = SROW + np.array([[0, 0, 0, 4], [0, 0, 0, 3], [0, 0, 0, 0]])
FLIPPED_SROW = SROW * [-1, 1, 1, 1]
SKEWED_SROW = SROW + 5e-4 * SHEAR


def write_nifti(path, image, **fields):
    """Write `image`, and then overwrite header fields. `codes` is (qform_code, sform_code)."""
    sitk.WriteImage(image, path)
    data = bytearray(path.read_bytes())
    for name, values in fields.items():
        offset, dtype = FIELDS[name]
        encoded = np.array(values, dtype).tobytes()
        data[offset : offset + len(encoded)] = encoded
    path.write_bytes(data)
    return path


def load_pair(directory, image_fields, mask_fields, mask=MASK):
    image_path = write_nifti(directory / "image.nii", IMAGE, **image_fields)
    return load_files(image_path, write_nifti(directory / "mask.nii", mask, **mask_fields), lesion_id="a")


@pytest.mark.parametrize(
    ("image_fields", "mask_fields"),
    [
        ({"codes": (1, 2), "srow": SHIFTED_SROW}, {"codes": (0, 2), "srow": SHIFTED_SROW}),
        ({"codes": (1, 2), "srow": SHIFTED_SROW}, {}),
        ({"codes": (1, 1), "srow": SHIFTED_SROW}, {"codes": (1, 0)}),
        ({"codes": (1, 2), "srow": FLIPPED_SROW}, {"codes": (1, 1), "srow": FLIPPED_SROW}),
        ({"codes": (0, 2), "srow": SHIFTED_SROW}, {"codes": (1, 2), "srow": SHIFTED_SROW}),
        ({"codes": (0, 2), "pixdim": (1, 1, 1)}, {"codes": (0, 2), "pixdim": (1, 1, 1)}),
        ({}, {"codes": (0, 2), "pixdim": (1, 1, 1)}),
        ({}, {"codes": (1, 2), "pixdim": (1, 1, 1)}),
        ({"codes": (0, 1), "srow": SKEWED_SROW}, {"codes": (0, 1), "srow": SKEWED_SROW}),
        ({"codes": (0, 1), "srow": SKEWED_SROW}, {}),
        ({"scaling": (0, 100)}, {"scaling": (0, 100)}),
        ({"scaling": (np.nan, np.nan)}, {}),
    ],
)
def test_mask_selects_the_voxels_that_it_was_drawn_on(tmp_path, image_fields, mask_fields):
    lesion = load_pair(tmp_path, image_fields, mask_fields)
    expected_values = to_array(IMAGE)[to_array(MASK) > 0]
    np.testing.assert_array_equal(np.sort(to_array(lesion.image)[to_array(lesion.mask) > 0]), np.sort(expected_values))
    assert lesion.volume_mm3 == pytest.approx(2 * len(expected_values))


@pytest.mark.parametrize(
    ("image_fields", "mask", "expected_message"),
    [
        ({"codes": (0, 2), "pixdim": (2, 2, 2)}, MASK, "0.8 x 1 x 2.5 mm in its sform, but of 2 x 2 x 2 mm in pixdim"),
        ({"codes": (1, 2), "srow": SHIFTED_SROW}, MASK[2:, 2:, :], "qform and the sform of the image disagree"),
        ({"srow": SROW + 0.2 * SHEAR}, MASK, "sheared"),
    ],
)
def test_contradiction_that_the_mask_does_not_resolve_is_rejected(tmp_path, image_fields, mask, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_pair(tmp_path, image_fields, {}, mask)


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.nii.gz", bytes),
        ("a.nii", gzip.compress),
        ("a.nii.gz", lambda data: gzip.compress(data) + b"\r\n"),
        ("a.nii.gz", lambda data: gzip.compress(data) + bytes(70_000)),
        ("a.nii.gz", lambda data: gzip.compress(data[:100]) + gzip.compress(data[100:]) + gzip.compress(b"")),
    ],
    ids=["uncompressed", "compressed", "trailing bytes", "padding", "several members"],
)
def test_content_decides_the_compression(tmp_path, name, encode):
    (tmp_path / name).write_bytes(encode(write_nifti(tmp_path / "plain.nii", IMAGE).read_bytes()))
    assert_images_equal(read_image(tmp_path / name), IMAGE)


def test_header_extension_is_skipped(tmp_path):
    data = write_nifti(tmp_path / "a.nii", IMAGE).read_bytes()
    extension = np.array([1, 4000, 6], "<i4").tobytes() + b"x" * 3992
    (tmp_path / "a.nii").write_bytes(data[:108] + np.float32(4352).tobytes() + data[112:348] + extension + data[352:])
    assert_images_equal(read_image(tmp_path / "a.nii"), IMAGE)


@pytest.mark.parametrize(
    ("image_name", "mask_name", "roi"),
    [
        ("ct", "old_layers.seg.nrrd", "Tumor"),
        ("ct", "scaled_mask.nii.gz", None),
        *((f"{name}_ct", f"{name}_mask.nii.gz", None) for name in ("stale_qform", "pixdim_1", "nearly_orthogonal")),
        *((f"{name}_ct", "mask.nii.gz", None) for name in ("scl_slope_0", "uncompressed", "trailing_bytes")),
    ],
)
def test_reported_files(real_data, image_name, mask_name, roi):
    directory = real_data.parent / "cases" / "volumes"
    lesion = load_files(directory / f"{image_name}.nii.gz", directory / mask_name, lesion_id="a", roi=roi)
    values = to_array(lesion.image)[to_array(lesion.mask) > 0]
    assert (len(values), lesion.volume_mm3, values.mean()) == pytest.approx((1194, 2388, 31.5067), rel=1e-5)
