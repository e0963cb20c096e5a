"""Input that exceeds a documented limit is rejected before it consumes memory or time."""

import gzip
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread, uid

from reliomics.imaging import limits
from tests.support.dicom_builders import make_multiframe, make_rtstruct, make_seg, make_series, write_datasets
from tests.support.lesion_loading import IMAGE, MASK, get_load_error

MEMORY_LIMITED_SCRIPT = """
import resource, sys
from pathlib import Path
from reliomics.core.errors import InputError
from reliomics.imaging.files import read_image
from reliomics.imaging.inventory import find_outlines

in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 300_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in map(Path, sys.argv[1:]):
    try:
        read_image(path) if ".nii" in path.name else [outline.load() for outline in find_outlines(path).outlines]
        print("loaded")
    except InputError as error:
        print(error)
"""


def update_tags(datasets, **tags):
    for dataset in datasets:
        dataset.update(tags)
    return datasets


def write_zip_with_declared_size(path, size):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("image", b"small")
        archive.filelist[0].file_size = size
    return path


def write_deflate_bomb(directory, ct_slices):
    """Write a slice whose dataset inflates to 1.1 GB."""
    (file,) = write_datasets(directory, ct_slices[0]).iterdir()
    ct_slices[0].file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    ct_slices[0].save_as(file, enforce_file_format=True)
    data = file.read_bytes()
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    block = deflater.compress(bytes(10_000_000)) + deflater.flush(zlib.Z_FULL_FLUSH)
    file.write_bytes(data[: 144 + struct.unpack_from("<I", data, 140)[0]] + block * 110)
    return directory


def write_oversized_slice(directory, ct_slices):
    """Write a slice followed by 5 GB of zeros, as a sparse file."""
    write_datasets(directory, *ct_slices, make_seg(ct_slices, {"GTV": MASK}))
    os.truncate(next(file for file in directory.iterdir() if dcmread(file).Modality == "CT"), 5 * 10**9)
    return directory


def write_nifti_with_declared_size(path, size):
    sitk.WriteImage(IMAGE, uncompressed_path := path.with_name("plain.nii"))
    data = bytearray(uncompressed_path.read_bytes())
    struct.pack_into("<3h", data, 42, *size)
    path.write_bytes(gzip.compress(data))
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS and /proc")
def test_limits_are_checked_before_allocation(tmp_path, ct_slices):
    outline = make_seg(ct_slices, {"GTV": MASK})
    huge = update_tags(make_series(IMAGE), Rows=60_000)
    tall = make_series(sitk.Image(2, 2, 40, sitk.sitkInt16))
    zigzag = np.column_stack([np.linspace(0, 4000, 3000), np.arange(3000) % 2 * 4000, np.full(3000, 5.0)])
    wide = [*update_tags(tall, Rows=4096, Columns=4096), make_rtstruct(tall, {"GTV": [zigzag]})]
    square = np.array([(0, 0, 5), (9, 0, 5), (9, 9, 5), (0, 9, 5)])
    cases = {
        "60,000 pixels along a side": write_datasets(tmp_path / "matrix", *huge, make_seg(huge, {"GTV": MASK})),
        "slices in one series": write_datasets(
            tmp_path / "frames", *update_tags([make_multiframe(ct_slices)], NumberOfFrames=10**9), outline
        ),
        "voxels in one volume": write_datasets(tmp_path / "voxels", *tall, make_rtstruct(tall, {"GTV": [square]})),
        "crossings of contours": write_datasets(tmp_path / "zigzag", *wide),
        "frames in one SEG": write_datasets(
            tmp_path / "seg", *ct_slices, *update_tags([make_seg(ct_slices, {"GTV": MASK})], NumberOfFrames=10**9)
        ),
        "1,001 ROIs in one file": write_datasets(
            tmp_path / "rois", *ct_slices, make_rtstruct(ct_slices, {f"GTV {n}": [] for n in range(1001)})
        ),
        "bytes extracted from zips": write_zip_with_declared_size(tmp_path / "bomb.zip", 10**12),
        "bytes inflated": write_deflate_bomb(tmp_path / "deflated", make_series(IMAGE)),
        "5,000,000,000 bytes in": write_oversized_slice(tmp_path / "large", ct_slices),
        "voxels in huge.nii.gz": write_nifti_with_declared_size(tmp_path / "huge.nii.gz", (4000, 4000, 4000)),
    }
    messages = subprocess.check_output(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, *cases.values()], text=True
    ).splitlines()
    for expected_message, message in zip(cases, messages, strict=True):
        assert expected_message in message
        assert "exceeds the limit of" in message


@pytest.mark.parametrize(
    ("limit_name", "quantity"),
    [
        ("MAX_FILES", "files in one input"),
        ("MAX_SLICES", "slices in one series"),
        ("MAX_OUTLINES", "outlines in one input"),
    ],
)
def test_count_limits(tmp_path, ct_slices, monkeypatch, limit_name, quantity):
    monkeypatch.setattr(limits, limit_name, 2)
    assert f"{quantity} exceeds the limit of 2" in get_load_error(
        write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, [("GTV", MASK)] * 3))
    )
