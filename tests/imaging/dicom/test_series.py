"""Series geometry: slice order, orientation, spacing, gaps and phases."""

from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from tests.support.dicom_builders import (
    format_decimals,
    make_image_like,
    make_multiframe,
    make_rtstruct,
    make_seg,
    make_series,
    make_tumour,
    trace_contours,
    write_datasets,
)
from tests.support.lesion_loading import (
    IMAGE,
    MASK,
    assert_lesion_equal,
    get_load_error,
    load_lesions,
    load_single_lesion,
    to_array,
)

AXIS_ORDERS = ["".join(letters) for axes in permutations(["LR", "PA", "SI"]) for letters in product(*axes)]


def rotate_image(image, degrees=(12, -20, 7)):
    image = sitk.Image(image)
    image.SetDirection(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix().ravel().tolist())
    return image


def translate_slices(slices, offsets_mm):
    for dataset, offset in zip(slices, offsets_mm, strict=True):
        dataset.ImagePositionPatient = format_decimals(np.array(dataset.ImagePositionPatient, float) + offset)


def test_slices_are_sorted_by_position(tmp_path, ct_slices, make_outline):
    rng = np.random.default_rng(0)
    for dataset, number in zip(ct_slices, rng.permutation(16), strict=True):
        dataset.InstanceNumber = int(number) if number else None
    assert_lesion_equal(
        load_single_lesion(
            write_datasets(tmp_path, *(ct_slices[k] for k in rng.permutation(16)), make_outline(ct_slices))
        )
    )


@pytest.mark.parametrize(
    "order",
    [
        order if order in ("LPI", "RPI", "RAS", "PIR", "LIP", "SAL") else pytest.param(order, marks=pytest.mark.slow)
        for order in AXIS_ORDERS
    ],
)
def test_feet_first_prone_sagittal_and_coronal(tmp_path, order):
    slices, mask = make_series(sitk.DICOMOrient(IMAGE, order)), sitk.DICOMOrient(MASK, order)
    outlines = [
        build(slices, {"GTV": source_mask}) for build in (make_seg, make_rtstruct) for source_mask in (mask, MASK)
    ]
    lesions = load_lesions(write_datasets(tmp_path, *slices, *outlines))
    assert len(lesions) == 4
    for lesion in lesions:
        assert_lesion_equal(lesion)


def test_boundary_pixels_are_independent_of_axis_order(tmp_path):
    corners = [(10, 10), (20, 10), (26, 16), (20, 22), (10, 22)]
    contours = [np.array([IMAGE.TransformIndexToPhysicalPoint((*xy, k)) for xy in corners]) for k in (6, 7)]
    masks = []
    for order in ("LPS", "RAS", "PRS"):
        slices = make_series(sitk.DICOMOrient(IMAGE, order))
        masks.append(
            to_array(
                load_single_lesion(
                    write_datasets(tmp_path / order, *slices, make_rtstruct(slices, {"GTV": contours}))
                ).mask
            )
        )
    assert masks[0].sum() == 2 * (10 * 12 + 6 * 6)
    assert np.array_equal(masks[0], masks[1])
    assert np.array_equal(masks[0], masks[2])


def test_oblique_series(tmp_path, make_outline):
    image, mask = rotate_image(IMAGE), rotate_image(MASK)
    slices = make_series(image)
    outline = make_outline(slices, mask)
    for dataset in slices:
        dataset.ImageOrientationPatient = [f"{value:.4f}" for value in dataset.ImageOrientationPatient]
        dataset.ImagePositionPatient = [f"{value:.2f}" for value in dataset.ImagePositionPatient]
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *slices, outline)), image, mask, atol_mm=0.02)


def test_slice_spacing_is_computed_from_positions(tmp_path, make_outline):
    slices = make_series(IMAGE, SliceThickness=5, SpacingBetweenSlices=-7)
    lesion = load_single_lesion(write_datasets(tmp_path, *slices, make_outline(slices)))
    assert_lesion_equal(lesion)
    assert lesion.slice_thickness_mm == 5


@pytest.mark.parametrize(("spacing_mm", "digits"), [(0.625, 1), (0.625, 2), (1.25, 1), (3.27, 1)])
def test_rounded_positions(tmp_path, make_outline, spacing_mm, digits):
    image, mask = make_tumour(size=(24, 20, 80), spacing=(1, 1, spacing_mm), origin=(0, 0, -20.03), radius_mm=5)
    slices = make_series(image)
    outline = make_outline(slices, mask)
    for dataset in slices:
        dataset.ImagePositionPatient = [f"{value:.{digits}f}" for value in dataset.ImagePositionPatient]
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *slices, outline)), image, mask, atol_mm=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_jittered_positions(tmp_path, ct_slices, make_outline, seed):
    outline = make_outline(ct_slices)
    translate_slices(ct_slices, np.random.default_rng(seed).uniform(-0.04, 0.04, (16, 3)))
    assert_lesion_equal(load_single_lesion(write_datasets(tmp_path, *ct_slices, outline)), atol_mm=0.05)


@pytest.mark.parametrize("degrees", [1, 15])
def test_gantry_tilt_is_rejected(tmp_path, ct_slices, make_outline, degrees):
    outline = make_outline(ct_slices)
    translate_slices(ct_slices, np.outer(np.arange(16) * 2.5, [0, np.tan(np.radians(degrees)), 0]))
    assert f"sheared by {degrees}.0 degrees (gantry tilt)" in get_load_error(
        write_datasets(tmp_path, *ct_slices, outline), 5
    )


def test_in_plane_shift_is_rejected(tmp_path, ct_slices, make_outline):
    translate_slices(ct_slices[7:8], [(3, 0, 0)])
    assert "misaligned" in get_load_error(write_datasets(tmp_path, *ct_slices, make_outline(ct_slices)), 5)


@pytest.mark.parametrize(
    ("missing_index", "expected_range"), [(7, "115.0 and 120.0"), (4, "107.5 and 112.5"), (11, "125.0 and 130.0")]
)
def test_missing_slice_near_lesion_is_rejected(tmp_path, ct_slices, make_outline, missing_index, expected_range):
    write_datasets(tmp_path, *ct_slices[:missing_index], *ct_slices[missing_index + 1 :], make_outline(ct_slices))
    assert f"1 slice is missing between z = {expected_range} mm" in get_load_error(tmp_path, 0)


def test_non_uniform_spacing_near_lesion_is_rejected(tmp_path, ct_slices, make_outline):
    outline = make_outline(ct_slices)
    translate_slices(ct_slices[9:], [(0, 0, 0.8)] * 7)
    assert "non-uniform, from 2.5 to 3.3 mm" in get_load_error(write_datasets(tmp_path, *ct_slices, outline), 5)


def test_distant_gaps_affect_only_full_volume_loading(tmp_path, ct_slices, make_outline):
    translate_slices(ct_slices[15:], [(0, 0, 4)])
    write_datasets(tmp_path, ct_slices[0], *ct_slices[2:], make_outline(ct_slices))
    lesion = load_single_lesion(tmp_path, 2.5)
    assert_lesion_equal(lesion, IMAGE[:, :, 4:12], MASK[:, :, 4:12])
    assert not lesion.cut_by_field_of_view
    assert "non-uniform" in get_load_error(tmp_path)


def test_distant_in_plane_shift_is_not_reported_as_tilt(tmp_path, make_outline):
    image, mask = make_tumour(size=(40, 36, 40), spacing=(0.8, 1, 2.5))
    slices = make_series(image[:, :, 10:])
    translate_slices(slices[15:], [(4, 0, 0)] * 15)
    lesion = load_single_lesion(write_datasets(tmp_path, *slices, make_outline(slices, mask)), 2.5)
    assert_lesion_equal(lesion, image[:, :, 14:23], mask[:, :, 14:23])


@pytest.mark.parametrize("offset_mm", [(0, 0, 200), (-90, 0, 0)])
def test_outline_outside_image_reports_both_extents(tmp_path, ct_slices, make_outline, offset_mm):
    mask = sitk.Image(MASK)
    mask.SetOrigin(np.add(MASK.GetOrigin(), offset_mm).tolist())
    message = get_load_error(write_datasets(tmp_path, *ct_slices, make_outline(ct_slices, mask)), 5)
    assert "outside the image" in message
    assert "the image x -20.4 to 11.6, y -32.0 to 4.0, z 98.8 to 138.8 mm" in message
    assert ("z 31" if offset_mm[2] else "x -103") in message


@pytest.mark.parametrize("box", [np.s_[:, :, :9], np.s_[:, :, 7:], np.s_[15:, :, :], np.s_[:, :18, :]])
def test_lesion_cut_by_the_field_of_view(tmp_path, make_outline, box):
    slices = make_series(IMAGE[box])
    lesion = load_single_lesion(write_datasets(tmp_path, *slices, make_outline(slices)), 100)
    assert_lesion_equal(lesion, IMAGE[box], MASK[box])
    assert lesion.cut_by_field_of_view


def test_component_outside_image_sets_cut_by_field_of_view(tmp_path, make_outline):
    voxels = to_array(MASK)
    voxels[15, 5:9, 5:9] = 1
    slices = make_series(IMAGE[:, :, :14])
    lesion = load_single_lesion(
        write_datasets(tmp_path, *slices, make_outline(slices, make_image_like(MASK, voxels))), 100
    )
    assert_lesion_equal(lesion, IMAGE[:, :, :14], MASK[:, :, :14])
    assert lesion.cut_by_field_of_view


def test_single_slice(tmp_path, make_outline):
    slices = make_series(IMAGE[:, :, 7:8])
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *slices, make_outline(slices, MASK[:, :, 7:8])), 5),
        IMAGE[:, :, 7:8],
        MASK[:, :, 7:8],
    )


def test_mask_below_minimum_size_is_rejected(tmp_path, ct_slices, make_outline):
    voxels = np.zeros_like(to_array(MASK))
    voxels[7, 10, 10:12] = 1
    assert "too small to measure: 2 voxels" in get_load_error(
        write_datasets(tmp_path, *ct_slices, make_outline(ct_slices, make_image_like(MASK, voxels)))
    )


def make_dynamic_series(ct_slices, tag):
    """Create one series with three phases that differ in `tag`. Phase n is offset by 100 * n."""
    shared = {key: ct_slices[0][key].value for key in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    phases = [make_series(IMAGE + 100 * n, **shared) for n in (1, 2, 3)]
    for n, slices in enumerate(phases, 1):
        for k, dataset in enumerate(slices):
            dataset.InstanceNumber = 3 * k + n if tag == "InstanceNumber" else None
            if tag != "InstanceNumber":
                setattr(dataset, tag, f"10{n}0{k:02}" if tag == "AcquisitionTime" else 8 + n)
    return phases


@pytest.mark.parametrize("tag", ["TemporalPositionIdentifier", "AcquisitionTime", "EchoTime", "InstanceNumber"])
def test_phase_selection(tmp_path, ct_slices, tag):
    first, second, third = make_dynamic_series(ct_slices, tag)
    write_datasets(tmp_path, *third, *first, *second, make_seg(first + third, {"GTV": MASK}))
    assert "3 phases and the outline references phases 1 and 3: choose one with --phase (1 to 3)" in get_load_error(
        tmp_path
    )
    assert_lesion_equal(load_single_lesion(tmp_path, phase=2), IMAGE + 200)
    assert "no phase 4" in get_load_error(tmp_path, phase=4)


def test_referenced_phase_is_the_default(tmp_path, ct_slices, make_outline):
    first, second, third = make_dynamic_series(ct_slices, "AcquisitionNumber")
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *first, *second, *third, make_outline(third))), IMAGE + 300
    )


def test_phases_in_one_multi_frame_file(tmp_path, ct_slices):
    first, second, third = make_dynamic_series(ct_slices, "TemporalPositionIdentifier")
    multiframe = make_multiframe(third + first + second)
    assert "choose one with --phase" in get_load_error(
        write_datasets(tmp_path, multiframe, make_seg([multiframe], {"GTV": MASK}))
    )
    assert_lesion_equal(load_single_lesion(tmp_path, phase=3), IMAGE + 300)


def test_incomplete_or_unordered_phases_are_rejected(tmp_path, ct_slices):
    first, second, third = make_dynamic_series(ct_slices, "AcquisitionNumber")
    write_datasets(tmp_path / "gap", *first[:7], *first[8:], *second, *third, make_seg(first, {"GTV": MASK}))
    assert "up to 3 phases at one position, but 2 to 3" in get_load_error(tmp_path / "gap", phase=1)
    first, second, third = make_dynamic_series(ct_slices, "InstanceNumber")
    first[7].InstanceNumber = 99
    write_datasets(tmp_path / "unordered", *first, *second, *third, make_seg(first, {"GTV": MASK}))
    assert "nor InstanceNumber identify their phases" in get_load_error(tmp_path / "unordered", phase=1)


def test_phase_argument_on_single_phase_series(tmp_path, ct_slices):
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, {"GTV": MASK})), phase=1)
    )
    assert "no phase 2" in get_load_error(tmp_path, phase=2)


def test_two_orientations_in_one_series(tmp_path, ct_slices):
    shared = {key: ct_slices[0][key].value for key in ("SeriesInstanceUID", "FrameOfReferenceUID")}
    coronal = make_series(sitk.DICOMOrient(IMAGE + 100, "LIP"), **shared)
    assert_lesion_equal(
        load_single_lesion(write_datasets(tmp_path / "one", *ct_slices, *coronal, make_seg(ct_slices, {"GTV": MASK})))
    )
    assert "2 stacks" in get_load_error(
        write_datasets(tmp_path / "both", *ct_slices, *coronal, make_seg(ct_slices + coronal, {"GTV": MASK}))
    )


def test_contours_off_the_slice_grid_are_rejected(tmp_path, ct_slices):
    contours = trace_contours(MASK)
    cases = {
        "off the image's slices": [points + np.array([0, 0, 1.2]) for points in contours],
        "only one slice in 2": contours[::2],
        "not parallel": [points + np.outer(points[:, 0], [0, 0, 0.3]) for points in contours],
        "map to the same slice": contours + [points + np.array([0, 0, 0.5]) for points in contours],
    }
    for index, (expected_message, case_contours) in enumerate(cases.items()):
        assert expected_message in get_load_error(
            write_datasets(tmp_path / str(index), *ct_slices, make_rtstruct(ct_slices, {"GTV": case_contours}))
        )
