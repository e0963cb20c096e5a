"""Whatever the loader accepts, the writers write, in the unit of the image and with references to the right frames."""

import json
import shutil
from copy import deepcopy
from unittest.mock import Mock

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import example, given, settings
from hypothesis import strategies as st

from reliomics.pipeline.assessment import AssessmentOptions
from reliomics.pipeline.stages import assess
from reliomics.reports.case import writing
from tests.support.dicom_builders import (
    format_decimals,
    make_image_like,
    make_multiframe,
    make_rtstruct,
    make_seg,
    make_series,
    make_tumour,
    make_two_phase_multiframe,
    make_value_mapping,
    set_raw_value,
    write_datasets,
)
from tests.support.lesion_loading import to_array

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IMAGE, MASK = make_tumour(size=(24, 22, 10), radius_mm=5)
OPTIONS = {"profile": "generic-ct", "sampler": "geometric", "outlines": 3}


def perturb_orientation(slices):
    for index, dataset in enumerate(slices):
        dataset.ImageOrientationPatient = format_decimals(np.array(dataset.ImageOrientationPatient) + index * 1e-8)


def add_malformed_private_element(slices):
    for dataset in slices:
        dataset.private_block(0x0019, "GEMS_ACQU_01", create=True)
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian  # the dictionary's VR SL applies
        dataset.add_new(0x00191002, "OB", b"Secret")


def write_malformed_values(slices):
    values = {"PatientWeight": b"70,5", "PatientSize": b"tall", "PatientSex": b"unknown", "StudyDate": b"2024.01.02"}
    values |= {
        "SeriesNumber": b"1.5",
        "AccessionNumber": 40 * b"1",
        "StationName": b"a\\b",
        "PatientName": b"\xff^\xfe",
    }
    for dataset in slices:
        for keyword, value in values.items():
            set_raw_value(dataset, keyword, value)


def remove_optional_tags(slices):
    for dataset in slices:
        for keyword in ("PatientName", "PatientBirthDate", "StudyID", "Manufacturer", "FrameOfReferenceUID"):
            dataset.pop(keyword)


def use_private_sop_class(slices):
    for dataset in slices:
        dataset.SOPClassUID = "1.2.3.4"


QUIRKS = [
    perturb_orientation,
    add_malformed_private_element,
    write_malformed_values,
    remove_optional_tags,
    use_private_sop_class,
]


def encode_series(slices, encoding):
    """Return single-frame instances, one multi-frame instance, or two with per-frame orientation and spacing."""
    if encoding == "single-frame":
        return slices
    if encoding == "shared geometry":
        return [make_multiframe(slices)]
    instances = [make_multiframe(slices[::2]), make_multiframe(slices[1::2])]
    for instance in instances:
        shared_groups = instance.pop("SharedFunctionalGroupsSequence")[0]
        for group in instance.PerFrameFunctionalGroupsSequence:
            group.update(deepcopy(shared_groups))
    return instances


def assess_and_write(directory, **options):
    options = OPTIONS | options
    assessments = assess(directory / "in", **options)
    assessments = writing.write_dicom_results(assessments, directory, AssessmentOptions(**options))
    return assessments, directory / assessments[0].series_uid


def compute_dice(seg_path, segment_number, mask):
    """Compare a segment at 50% with `mask`, by the patient coordinates of its pixels."""
    seg = hd.seg.segread(seg_path)
    shared, inside = seg.SharedFunctionalGroupsSequence[0], []
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    measures = shared.PixelMeasuresSequence[0]
    for frame, group in zip(frames, seg.PerFrameFunctionalGroupsSequence, strict=True):
        identification = group.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        if identification[0].ReferencedSegmentNumber == segment_number:
            transform = hd.spatial.PixelToReferenceTransformer(
                image_position=group.PlanePositionSequence[0].ImagePositionPatient,
                image_orientation=shared.PlaneOrientationSequence[0].ImageOrientationPatient,
                pixel_spacing=measures.PixelSpacing,
            )
            points = transform(np.argwhere(frame > 127)[:, ::-1])
            inside += [mask[mask.TransformPhysicalPointToIndex(point.tolist())] for point in points]
    voxel_mm3 = np.prod(measures.PixelSpacing) * measures.SpacingBetweenSlices
    mask_mm3 = to_array(mask).sum() * np.prod(mask.GetSpacing())
    return 2 * sum(inside) * voxel_mm3 / (len(inside) * voxel_mm3 + mask_mm3)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    orientation=st.sampled_from(["LPS", "PIR", "LIP", "RAS"]),
    tilt_radians=st.sampled_from([0, 0.2]),
    encoding=st.sampled_from(["single-frame", "shared geometry", "per-frame geometry"]),
    quirks=st.lists(st.sampled_from(QUIRKS), unique=True),
    make_outline=st.sampled_from([make_seg, make_rtstruct]),
)
@example("LPS", 0.2, "single-frame", QUIRKS, make_rtstruct)
@example("PIR", 0, "per-frame geometry", QUIRKS, make_seg)
def test_every_loadable_series_is_written(tmp_path_factory, orientation, tilt_radians, encoding, quirks, make_outline):
    directory = tmp_path_factory.mktemp("series")
    image, mask = (sitk.DICOMOrient(volume, orientation) for volume in (IMAGE, MASK))
    rotation = np.reshape(sitk.Euler3DTransform((0, 0, 0), tilt_radians, 0, tilt_radians).GetMatrix(), (3, 3))
    direction = (rotation @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist()
    for volume in (image, mask):
        volume.SetDirection(direction)
    instances = encode_series(make_series(image), encoding)
    outline = make_outline(instances, {"GTV": mask})
    for quirk in quirks:
        if encoding == "single-frame" or quirk is not perturb_orientation:
            quirk(instances)
    write_datasets(directory / "in", *instances, outline)
    (assessment,), series_directory = assess_and_write(directory)
    assert not assessment.is_internal_error, assessment.message
    assert compute_dice(series_directory / "outlines.dcm", 1, mask) > 0.6
    for name in ("outlines.dcm", "sr.dcm"):
        result = pydicom.dcmread(series_directory / name)
        assert (result.PatientID, result.StudyInstanceUID) == ("P001", outline.StudyInstanceUID)
        assert result.get("PatientWeight") == (70.5 if write_malformed_values in quirks else None)
        assert not any(element.is_private for element in result.iterall())


def test_lesions_on_different_stacks_share_one_seg(tmp_path):
    images, masks = ([volume, sitk.DICOMOrient(volume, "PIR")] for volume in (IMAGE, MASK))
    for volume in (images[1], masks[1]):
        volume.SetOrigin(np.add(volume.GetOrigin(), 60).tolist())
    axial = make_series(images[0])
    shared_tags = {
        name: axial[0].get(name) for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    }
    sagittal = make_series(images[1], **shared_tags)
    outlines = make_seg(axial, {"GTV 0": masks[0]}), make_seg(sagittal, {"GTV 1": masks[1]})
    write_datasets(tmp_path / "in", *axial, *sagittal, *outlines)
    assessments, series_directory = assess_and_write(tmp_path)
    assert len(assessments) == 2
    for number, assessment in enumerate(assessments, 1):
        assert compute_dice(series_directory / "outlines.dcm", number, masks[int(assessment.roi[-1])]) > 0.6


@pytest.mark.parametrize("phase", [1, 2])
def test_seg_references_the_frames_of_the_measured_phase(tmp_path, phase):
    multiframe = make_two_phase_multiframe(IMAGE, IMAGE + 50)
    write_datasets(tmp_path / "in", multiframe, make_seg([multiframe], {"GTV": MASK}))
    seg = pydicom.dcmread(assess_and_write(tmp_path, phase=phase)[1] / "outlines.dcm")
    for group in seg.PerFrameFunctionalGroupsSequence:
        (reference,) = group.DerivationImageSequence[0].SourceImageSequence
        assert reference.ReferencedSOPInstanceUID == multiframe.SOPInstanceUID
        source_group = multiframe.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1]
        assert source_group.FrameContentSequence[0].TemporalPositionIndex == phase
        assert source_group.PlanePositionSequence == group.PlanePositionSequence


@pytest.mark.parametrize(
    ("builder", "missing_name"),
    [("build_seg", "outlines.dcm"), ("build_sr", "sr.dcm"), ("build_series_report", "report.html")],
)
def test_other_outputs_survive_a_failing_one(tmp_path, run, monkeypatch, caplog, builder, missing_name):
    monkeypatch.setattr(writing, builder, Mock(side_effect=ValueError(b"Secret")))
    slices = make_series(IMAGE)
    write_datasets(tmp_path / "in", *slices, make_rtstruct(slices, {"GTV": MASK}))
    result = run(tmp_path / "in", "--profile", "generic-ct", "--sampler", "geometric")
    assert result.status == 1
    assert {path.name for path in result.series.iterdir()} == {
        "outlines.dcm",
        "sr.dcm",
        "report.html",
        "provenance.json",
    } - {missing_name}
    assert f"{missing_name} was not written" in result.report.message[0]
    assert len(result.features)
    assert "Secret" not in result.stderr + caplog.text + result.report.message[0]


def test_iodine_map_keeps_its_unit_and_gets_no_risk(tmp_path, run, example_profile):
    slices = make_series(IMAGE, RescaleType="MGML", LossyImageCompression="01")
    write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV": MASK}))
    result = run(tmp_path / "in", "--profile", example_profile(), "--all-features")
    row = result.report.iloc[0]
    assert (row.status, row.intensity_unit) == ("no-risk", "mg/ml")
    assert "mg/ml, not HU" in row.message
    assert "compressed with loss" in row.message
    assert result.features.set_index("feature").unit["original_firstorder_Mean"] == "mg/ml"
    sr_bytes = (result.series / "sr.dcm").read_bytes()
    assert b"hnsf" not in sr_bytes
    assert b"mg/ml" in sr_bytes
    assert pydicom.dcmread(result.series / "outlines.dcm").LossyImageCompression == "01"
    assert "(HU)" not in (result.series / "report.html").read_text()
    assert json.loads((result.series / "provenance.json").read_text())["lesions"][0]["intensity_unit"] == "mg/ml"


@pytest.mark.parametrize("unit", ["um2/s", "1"])
def test_generic_mr_keeps_the_values_and_unit_of_a_parametric_map(tmp_path, run, unit):
    image = make_image_like(IMAGE, np.round(to_array(IMAGE) / 20 + 1200))
    slices = make_series(image, "MR", RealWorldValueMappingSequence=[make_value_mapping(unit, 1.0)])
    result = run(write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV": MASK})))
    mean = result.features.set_index("feature").loc["original_firstorder_Mean"]
    assert mean.unit == (unit if unit == "um2/s" else "[arb'U]")
    assert (mean.value == pytest.approx(1200, abs=10)) == (unit == "um2/s")


def test_single_slice_gets_no_risk_from_a_volume_model(tmp_path):
    image, mask = (volume[:, :, 7:8] for volume in make_tumour(radius_mm=10))
    slices = make_series(image)
    write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV": mask}))
    (assessment,), series_directory = assess_and_write(tmp_path, profile="lung-ct")
    assert assessment.status == "no-risk"
    assert "single slice" in assessment.message
    assert compute_dice(series_directory / "outlines.dcm", 1, mask) > 0.6


@pytest.mark.parametrize(
    ("name", "expected_volume_mm3"),
    [
        ("per_frame_geometry", 8857.35),
        ("orientation_1e-8", 2388),
        ("private_length", 2388),
        ("pet_slope_0", 2388),
        ("referenced_frames", 2388),
        ("iodine_map", 2388),
    ],
)
def test_public_cases_are_written(tmp_path, run, real_data, name, expected_volume_mm3):
    shutil.unpack_archive(real_data.parent / "cases" / "dicom" / f"{name}.tar.xz", tmp_path, filter="data")
    result = run(tmp_path / name)
    assert result.status == 0
    assert result.report.volume_mm3[0] == pytest.approx(expected_volume_mm3, abs=0.01)
    assert {"outlines.dcm", "sr.dcm"} <= {path.name for path in result.series.iterdir()}
