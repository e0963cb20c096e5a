import copy

import numpy as np
import pytest
from pydicom import uid

from reliomics.app.pacs.instances import parse_instance
from tests.support.dicom_builders import make_seg, make_series, make_tumour
from tests.support.pacs_studies import encode_dataset


def compute_digest(dataset):
    return parse_instance(encode_dataset(dataset)).digest


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_recompressed_seg_keeps_its_digest_and_a_corrected_one_does_not(syntax):
    image, mask = make_tumour(size=(41, 37, 16))
    original = make_seg(make_series(image), {"GTV": mask}, "FRACTIONAL")
    recompressed, corrected = copy.deepcopy(original), copy.deepcopy(original)
    recompressed.compress(syntax, generate_instance_uid=False)
    corrected.compress(syntax, np.roll(original.pixel_array, 1, axis=2), generate_instance_uid=False)
    assert recompressed.PixelData != original.PixelData
    assert compute_digest(recompressed) == compute_digest(original) != compute_digest(corrected)


def test_undecodable_seg_is_accepted_so_that_the_run_reports_it():
    image, mask = make_tumour()
    seg = make_seg(make_series(image), {"GTV": mask}, "FRACTIONAL")
    seg.compress(uid.RLELossless, generate_instance_uid=False)
    seg.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    assert len(compute_digest(seg)) == 64


def test_single_bit_seg_keeps_its_digest_under_rle():
    image, mask = make_tumour(size=(41, 37, 16))
    original = make_seg(make_series(image), {"GTV": mask})
    recompressed = copy.deepcopy(original)
    recompressed.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7})
    recompressed.compress(uid.RLELossless, original.pixel_array, generate_instance_uid=False)
    recompressed.update({"BitsAllocated": 1, "BitsStored": 1, "HighBit": 0})
    assert compute_digest(recompressed) == compute_digest(original)
