"""Seeded fuzzing: a truncated file yields the correct lesion or an InputError, and no input raises another exception.

A changed digit or pixel produces a valid file with different content, which no reader can detect. Files with random
byte changes are therefore checked only for other exceptions. Files with missing or invalid tags are checked for both.
"""

import shutil
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.dataelem import RawDataElement

from reliomics.core.errors import InputError
from reliomics.imaging.files import load_files
from reliomics.imaging.roi_names import infer_body_part, is_tumour_name
from tests.support.dicom_builders import (
    convert_to_becquerels,
    make_image_like,
    make_multiframe,
    make_rtstruct,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)
from tests.support.lesion_loading import assert_lesion_equal, load_lesions, to_array

IMAGE, MASK = make_tumour(size=(14, 13, 7), spacing=(1, 1.2, 2.5), radius_mm=4)
KINDS = [
    "slice",
    "compressed slice",
    "pet slice",
    "multi-frame",
    "seg",
    "label map",
    "rtstruct",
    "rtstruct, undefined length",
]
ITERATION_COUNTS = [10, pytest.param(400, marks=pytest.mark.slow)]
INVALID_VALUES = [b"", b"nan ", b"inf ", b"-1e300", b"abc ", b"1\\2\\3\\4\\5\\6\\7 ", b"\xff\xfe\xfd\xfc\xfb\xfa"]


def make_case(kind):
    """Return the datasets to leave intact, and the one to corrupt."""
    slices = make_series(IMAGE)
    if kind == "pet slice":
        slices = convert_to_becquerels(make_series(make_image_like(IMAGE, to_array(IMAGE) + 1024), "PT"))
    elif kind == "multi-frame":
        slices = [make_multiframe(slices)]
    elif kind == "compressed slice":
        slices[3].compress(uid.RLELossless, generate_instance_uid=False)
    if kind.startswith("rtstruct"):
        outline = make_rtstruct(slices, {"GTV": MASK})
        for element in outline.iterall() if "undefined length" in kind else ():
            element.is_undefined_length = element.VR == "SQ"
    else:
        outline = make_seg(slices, {"GTV": MASK}, "LABELMAP" if kind == "label map" else "BINARY")
    target = slices[len(slices) // 2] if "slice" in kind or kind == "multi-frame" else outline
    return [dataset for dataset in (*slices, outline) if dataset is not target], target


def write_case(directory, kind):
    others, target = make_case(kind)
    (file,) = write_datasets(write_datasets(directory, *others) / "target", target).iterdir()
    return file, target, load_lesions(directory)[0]


def corrupt_bytes(data, rng, header_bytes=None):
    data = bytearray(data)
    for offset in rng.integers(0, min(header_bytes or len(data), len(data)), rng.integers(1, 4)):
        data[offset : offset + rng.choice([1, 1, 1, 0, 4])] = (
            rng.bytes(1) if rng.random() < 0.7 else b"\xff\xff\xff\x7f"
        )
    return bytes(data)


@pytest.mark.parametrize("iteration_count", ITERATION_COUNTS)
@pytest.mark.parametrize("kind", KINDS)
def test_truncated_and_corrupted_dicom(tmp_path, kind, iteration_count):
    file, _, expected = write_case(tmp_path, kind)
    data, rng = file.read_bytes(), np.random.default_rng(iteration_count)
    for _ in range(iteration_count):
        file.write_bytes(data[: rng.integers(len(data))])
        with suppress(InputError):
            (lesion,) = load_lesions(tmp_path)
            assert_lesion_equal(lesion, expected.image, expected.mask)
        file.write_bytes(corrupt_bytes(data, rng))
        with suppress(InputError):
            load_lesions(tmp_path, 3)


def iterate_elements(dataset):
    for element in dataset:
        yield dataset, element
        for child in element.value if element.VR == "SQ" else ():
            yield from iterate_elements(child)


@pytest.mark.parametrize("iteration_count", ITERATION_COUNTS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore")
def test_missing_and_invalid_tags(tmp_path, kind, iteration_count):
    file, target, expected = write_case(tmp_path, kind)
    rng, written_count = np.random.default_rng(iteration_count), 0
    for _ in range(iteration_count):
        corrupted = deepcopy(target)
        all_elements = list(iterate_elements(corrupted))
        parent, element = all_elements[rng.integers(len(all_elements))]
        if element.VR in ("DS", "IS", "CS", "TM", "DA") and rng.random() < 0.7:
            if element.keyword == "SpecificCharacterSet":
                continue
            value = INVALID_VALUES[rng.integers(len(INVALID_VALUES))]
            parent[element.tag] = RawDataElement(element.tag, "LO", len(value), value, 0, False, True)
        else:
            del parent[element.tag]
        try:
            corrupted.save_as(file, enforce_file_format=True)
        except (AttributeError, TypeError, ValueError):  # pydicom cannot encode the dataset
            continue
        written_count += 1
        with suppress(InputError):
            (lesion,) = load_lesions(tmp_path)
            assert np.array_equal(to_array(lesion.mask), to_array(expected.mask)), element.keyword
            assert np.array_equal(to_array(lesion.image), to_array(expected.image)), element.keyword
    assert written_count > iteration_count / 2


@pytest.mark.parametrize("iteration_count", ITERATION_COUNTS)
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".zip"])
def test_truncated_and_corrupted_volume_files(tmp_path, suffix, iteration_count):
    image, mask = tmp_path / f"image{suffix}", tmp_path / "mask.nii"
    sitk.WriteImage(MASK, mask)
    if suffix == ".zip":
        shutil.make_archive(tmp_path / "image", "zip", write_datasets(tmp_path / "ct", *make_series(IMAGE)))
    else:
        sitk.WriteImage(IMAGE, image)
    data, rng = image.read_bytes(), np.random.default_rng(iteration_count)
    has_checksum = suffix in (".nii.gz", ".zip")
    for _ in range(iteration_count):
        image.write_bytes(data[: rng.integers(len(data))])
        with suppress(InputError):
            assert_lesion_equal(load_files(image, mask, lesion_id="a"), IMAGE, MASK)
        image.write_bytes(corrupt_bytes(data, rng, None if has_checksum else 352))
        with suppress(InputError):
            lesion = load_files(image, mask, lesion_id="a")
            if has_checksum:
                assert_lesion_equal(lesion, IMAGE, MASK)


@given(st.text(max_size=64) | st.text("GTVgtvLlun-_ +1/", max_size=64))
def test_decisive_word_classifies_a_name_with_any_suffix(suffix):
    assert is_tumour_name(f"PTV {suffix}") is False
    assert infer_body_part(f"lymph node {suffix}") == "LYMPH NODE"
