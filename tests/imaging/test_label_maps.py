"""Selection of 3D Slicer segments, and of labels that were rescaled."""

import numpy as np
import pytest
import SimpleITK as sitk

from reliomics.core.errors import InputError
from reliomics.imaging.label_maps import read_mask
from reliomics.imaging.volume_files import VolumeFile

OLD_SEGMENTS = [{"Name": "Lung", "ID": "Segment_1"}, {"Name": "Tumor", "ID": "Segment_2"}]
SHARED_SEGMENTS = [
    {"Name": "Tumor", "ID": "Segment_1", "Layer": 0, "LabelValue": 1},
    {"Name": "1", "ID": "Segment_2", "Layer": 0, "LabelValue": 2},
    {"Name": "Tumor", "ID": "Segment_3", "Layer": 1, "LabelValue": 1},
    {"Name": "Edema", "ID": "Segment_4", "Layer": 1, "LabelValue": 3},
]
OLD_LAYERS = [[1, 1, 1, 0], [0, 0, 255, 255]]
SHARED_LAYERS = [[1, 2, 0, 0], [0, 0, 1, 3]]


def select_voxels(directory, layers, roi=None, segments=(), dtype=np.uint8):
    """Write a row of voxels with one list of values per layer, and return the indices that `roi` selects."""
    array = np.array(layers, dtype).T[None, None]
    image = sitk.GetImageFromArray(array if len(layers) > 1 else array[..., 0], isVector=len(layers) > 1)
    for index, fields in enumerate(segments):
        for field, value in fields.items():
            image.SetMetaData(f"Segment{index}_{field}", str(value))
    sitk.WriteImage(image, directory / "mask.seg.nrrd")
    mask, _ = read_mask(VolumeFile.open(directory / "mask.seg.nrrd"), roi)
    return (np.flatnonzero(mask.voxels) + mask.start[0]).tolist()


@pytest.mark.parametrize(
    ("layers", "segments", "roi", "expected"),
    [
        (OLD_LAYERS, OLD_SEGMENTS, "Tumor", [2, 3]),
        (OLD_LAYERS, OLD_SEGMENTS, "lung", [0, 1, 2]),
        (OLD_LAYERS, OLD_SEGMENTS, "Segment_2", [2, 3]),
        (OLD_LAYERS, OLD_SEGMENTS, "all", [0, 1, 2, 3]),
        (OLD_LAYERS[1:], OLD_SEGMENTS[1:], None, [2, 3]),
        (SHARED_LAYERS, SHARED_SEGMENTS, "Segment_3", [2]),
        (SHARED_LAYERS, SHARED_SEGMENTS, "3", [3]),
        (SHARED_LAYERS, SHARED_SEGMENTS, "2+3", [1, 3]),
        (SHARED_LAYERS, SHARED_SEGMENTS, "Segment_1 + edema", [0, 3]),
        (SHARED_LAYERS, SHARED_SEGMENTS, "1@0", [0]),
        (SHARED_LAYERS, SHARED_SEGMENTS, "1@1", [2]),
        (SHARED_LAYERS, (), "3@1", [3]),
        (SHARED_LAYERS[:1], [{"Name": "A", "LabelValue": 1}, {"Name": "B", "LabelValue": 2}], "B", [1]),
    ],
)
def test_segment_is_resolved(tmp_path, layers, segments, roi, expected):
    assert select_voxels(tmp_path, layers, roi, segments) == expected


@pytest.mark.parametrize(
    ("layers", "segments", "roi", "expected_message"),
    [
        (OLD_LAYERS, OLD_SEGMENTS, "1", "several segments that fit '1'"),
        (OLD_LAYERS, OLD_SEGMENTS, "2", "set roi to one of 'Lung', 'Tumor'"),
        (OLD_LAYERS[:1], OLD_SEGMENTS, "Tumor", "no valid Segment1_Layer"),
        (SHARED_LAYERS, SHARED_SEGMENTS, "Tumor", "several segments that fit 'Tumor'.*'Segment_3'"),
        (SHARED_LAYERS[:1], SHARED_SEGMENTS[:2], "1", "several segments that fit '1'"),
        (SHARED_LAYERS, (), "1", "LABEL@LAYER"),
        (SHARED_LAYERS, (), "1@2", "no layer 2"),
    ],
)
def test_ambiguous_segment_is_rejected(tmp_path, layers, segments, roi, expected_message):
    with pytest.raises(InputError, match=expected_message):
        select_voxels(tmp_path, layers, roi, segments)


@pytest.mark.parametrize(
    ("values", "roi", "expected"),
    [
        ([0, 1 / 255, 1 / 255, 0], None, [1, 2]),
        ([0, 1 / 65535, 1 / 65535, 0], "1", [1, 2]),
        ([0, 0.3, 0.3, 0], None, [1, 2]),
        ([0, 127.5, 127.5, 0], None, [1, 2]),
        ([-1024, -1023, -1023, -1024], None, [1, 2]),
        ([0, -1, -1, 0], None, [1, 2]),
        ([0, 1 / 255, 2 / 255, 4 / 255], "2+4", [2, 3]),
        ([0, 1 / 3, 2 / 3, 1], "1", [1]),
        ([1e-5, 0.99998, 2.00002, 1e-5], "2", [2]),
        ([0, 0.13, 0.62, 1], None, [2, 3]),
        ([0, 30 / 255, 200 / 255, 1], None, [2, 3]),
    ],
)
def test_rescaled_labels_are_recovered(tmp_path, values, roi, expected):
    assert select_voxels(tmp_path, [values], roi, dtype=np.float32) == expected


def test_rescaled_labels_are_not_thresholded(tmp_path):
    with pytest.raises(InputError, match="has the labels 1, 2, 4"):
        select_voxels(tmp_path, [[0, 0.25, 0.5, 1]], dtype=np.float32)
