"""Parsing and rasterisation of RTSTRUCT contours."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from pydicom import uid

from reliomics.imaging.dicom.contours import fill_polygons
from reliomics.imaging.inventory import find_outlines
from tests.support.dicom_builders import make_image_like, make_rtstruct, trace_contours, write_datasets
from tests.support.lesion_loading import IMAGE, MASK, assert_lesion_equal, get_load_error, load_single_lesion, to_array


def make_contours(*polygons):
    """Convert polygons in pixel indices into contours on slices 6 and 7."""
    to_mm = IMAGE.TransformContinuousIndexToPhysicalPoint
    return [np.array([to_mm((x, y, k)) for x, y in polygon]) for k in (6.0, 7.0) for polygon in polygons]


def make_square(low, high):
    return [(low - 0.5, low - 0.5), (high - 0.5, low - 0.5), (high - 0.5, high - 0.5), (low - 0.5, high - 0.5)]


def make_square_mask(*spans):
    voxels = np.zeros(to_array(MASK).shape, bool)
    for low, high in spans:
        voxels[6:8, low:high, low:high] ^= True
    return make_image_like(MASK, voxels)


@given(st.integers(0, 2**32), st.lists(st.integers(3, 12), min_size=1, max_size=4))
def test_fill_agrees_with_matplotlib(seed, vertex_counts):
    rng = np.random.default_rng(seed)
    polygons = [rng.uniform(-5, 25, (count, 2)) for count in vertex_counts]
    centres = np.indices((17, 21)).reshape(2, -1).T[:, ::-1]
    expected = np.logical_xor.reduce([Polygon(polygon).contains_points(centres) for polygon in polygons])
    assert np.array_equal(fill_polygons(polygons, 21, 17).ravel(), expected)


@pytest.mark.parametrize(
    ("polygons", "spans"),
    [
        ([make_square(5, 25), make_square(10, 20)], [(5, 25), (10, 20)]),
        ([make_square(10, 20)[::-1], make_square(13, 16), make_square(5, 25)], [(5, 25), (10, 20), (13, 16)]),
        ([[*make_square(5, 25), (4.5, 4.5), (9.5, 9.5), *make_square(10, 20)[::-1], (4.5, 4.5)]], [(5, 25), (10, 20)]),
        ([make_square(2, 8), make_square(20, 30)], [(2, 8), (20, 30)]),
        ([make_square(5, 25), make_square(5, 25)], [(5, 25)]),
        ([[*make_square(5, 25), (4.5, 4.5)], [(3, 3)], [(1, 1), (30, 30)]], [(5, 25)]),
    ],
    ids=["hole", "island in a hole", "keyhole", "two parts", "duplicate", "closed, with a point and a line"],
)
def test_polygon_topologies(tmp_path, ct_slices, polygons, spans):
    assert_lesion_equal(
        load_single_lesion(
            write_datasets(tmp_path, *ct_slices, make_rtstruct(ct_slices, {"GTV": make_contours(*polygons)}))
        ),
        IMAGE,
        make_square_mask(*spans),
    )


@pytest.mark.parametrize("name", ["GTV", "Region 1"])
def test_point_and_empty_rois_are_skipped(tmp_path, ct_slices, name):
    rtstruct = make_rtstruct(
        ct_slices, {"Tumour centre": [np.array([[0.0, 0, 110]])], "Unused": [], "Unlisted": [], name: MASK}
    )
    if name != "GTV":
        rtstruct.StructureSetROISequence[0].ROIName = "Point"
    del rtstruct.ROIContourSequence[2], rtstruct.ROIContourSequence[1].ContourSequence
    rtstruct.ROIContourSequence.reverse()
    with find_outlines(write_datasets(tmp_path, *ct_slices, rtstruct)) as inventory:
        (outline,) = inventory.outlines
        assert_lesion_equal(outline.load())
        assert len(inventory.skipped_roi_names) == 3
    assert "'Unused' is empty" in get_load_error(tmp_path, rois=["unused"])


def test_empty_tumour_is_not_replaced_by_organ(tmp_path, ct_slices):
    assert "'GTV' is empty" in get_load_error(
        write_datasets(tmp_path, *ct_slices, make_rtstruct(ct_slices, {"GTV": [], "Heart": MASK}))
    )


def test_rounded_contour_positions(tmp_path, ct_slices):
    contours = [points + np.array([0, 0, 0.3 * (-1) ** k]) for k, points in enumerate(trace_contours(MASK))]
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *ct_slices, make_rtstruct(ct_slices, {"GTV": contours})), 50)
    )


def test_contour_too_long_for_its_value_representation(tmp_path, ct_slices):
    side = [(x, 4.5) for x in np.linspace(4.5, 24.5, 4000)]
    rtstruct = make_rtstruct(ct_slices, {"GTV": make_contours([*side, *make_square(5, 25)[2:]])})
    rtstruct.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    with pytest.warns(UserWarning, match="UN"):
        write_datasets(tmp_path, *ct_slices, rtstruct)
    assert_lesion_equal(load_single_lesion(tmp_path), IMAGE, make_square_mask((5, 25)))


def test_open_and_truncated_contours_are_rejected(tmp_path, ct_slices):
    rtstruct = make_rtstruct(ct_slices, {"GTV": MASK})
    contour = rtstruct.ROIContourSequence[0].ContourSequence[2]
    contour.ContourGeometricType = "OPEN_PLANAR"
    assert "OPEN_PLANAR" in get_load_error(write_datasets(tmp_path / "open", *ct_slices, rtstruct))
    contour.ContourGeometricType, contour.ContourData = "CLOSED_PLANAR", contour.ContourData[:30]
    assert "ContourData has 10 points" in get_load_error(write_datasets(tmp_path / "short", *ct_slices, rtstruct))


def test_contour_between_pixel_centres(tmp_path, ct_slices):
    rtstruct = make_rtstruct(ct_slices, {"GTV": make_contours([(5.2, 5.2), (5.8, 5.2), (5.5, 5.8)])})
    assert "too small to contain a voxel centre" in get_load_error(write_datasets(tmp_path, *ct_slices, rtstruct))
