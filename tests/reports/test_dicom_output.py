"""Checks the SR, the SEG and the PDF with third-party validators and readers."""

import json
import os
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from reliomics.app.application import RunJob, run_job
from tests.support.dicom_builders import (
    make_image_like,
    make_multiframe,
    make_rtstruct,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)
from tests.support.tools import run_tool

PIXELMED = Path("/usr/share/java/pixelmed.jar")


@pytest.fixture(scope="module")
def series_results(tmp_path_factory, example_profile):
    """The results of one series with a SEG, an RTSTRUCT and a non-ASCII patient name."""
    directory = tmp_path_factory.mktemp("case")
    image, mask = make_tumour(radius_mm=9)
    slices = make_series(
        image, SpecificCharacterSet="ISO_IR 100", PatientName="Tëst^Ñame", PatientIdentityRemoved="YES"
    )
    outlines = make_seg(slices, {"GTV é": mask}), make_rtstruct(slices, {"GTV é": make_tumour(radius_mm=8)[1]})
    source = write_datasets(directory / "in", *slices, *outlines)
    job = RunJob(
        source, directory / "out", pdf=True, all_features=False, profile=example_profile(baseline=True), outlines=12
    )
    outcome = run_job(job)
    return outcome.dicom_files[0].parent, outcome.assessments, slices[0], outlines[0]


@pytest.mark.parametrize("name", ["sr.dcm", "outlines.dcm", "report.dcm"])
def test_instances_are_valid_and_belong_to_source_study(series_results, name):
    directory, _, image, _ = series_results
    dataset = pydicom.dcmread(directory / name)
    assert (dataset.PatientName, dataset.StudyInstanceUID) == ("Tëst^Ñame", image.StudyInstanceUID)
    tool_output = run_tool("dciodvfy", directory / name)
    assert any(kind in tool_output for kind in ("Comprehensive3DSR", "Segmentation", "EncapsulatedPDF"))
    assert not [line for line in tool_output.splitlines() if line.startswith("Error")]


@pytest.mark.skipif(not PIXELMED.exists(), reason="PixelMed is not installed")
def test_pixelmed_validates_tid_1500(series_results):
    limits = [f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprGrp", "ExprOp", "TotalOp")]
    validator = ("-cp", PIXELMED, "com.pixelmed.validate.DicomSRValidator", "-donotmatchcase")
    tool_output = run_tool("java", *limits, *validator, series_results[0] / "sr.dcm")
    assert "Found Root Template TID_1500" in tool_output
    assert not [line for line in tool_output.splitlines() if line.startswith("Error") or "illegal" in line]


def test_dcmqi_reads_sr_measurements(series_results, tmp_path):
    directory, assessments, _, source_seg = series_results
    run_tool("tid1500reader", "--inputDICOM", directory / "sr.dcm", "--outputMetadata", tmp_path / "sr.json")
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    assert [group["TrackingIdentifier"] for group in groups] == [assessment.lesion_id for assessment in assessments]
    result_seg_uid = pydicom.dcmread(directory / "outlines.dcm").SOPInstanceUID
    assert [group["segmentationSOPInstanceUID"] for group in groups] == [result_seg_uid, source_seg.SOPInstanceUID]
    for group, assessment in zip(groups, assessments, strict=True):
        underived = [
            measurement for measurement in group["measurementItems"] if "derivationModifier" not in measurement
        ]
        values = {
            measurement["quantity"]["CodeValue"]: (float(measurement["value"]), measurement["units"]["CodeValue"])
            for measurement in underived
        }
        assert values["RISK"] == (pytest.approx(assessment.risk.score), "1")
        assert values["118565006"] == (pytest.approx(assessment.volume_mm3), "mm3")
        assert values["SURVIVAL_1Y"] == (pytest.approx(100 * assessment.risk.survival[1].value), "%")
        assert values["Q4LE"] == (pytest.approx(assessment.features.value["original_firstorder_Mean"]), "[hnsf'U]")


def test_all_features_have_unique_sr_codes(tmp_path, run):
    image, mask = make_tumour(radius_mm=9)
    slices = make_series(image)
    result = run(
        write_datasets(tmp_path / "in", *slices, make_seg(slices, {"GTV": mask})),
        "--all-features",
        "--profile",
        "lung-ct-paper",
    )
    group = pydicom.dcmread(result.series / "sr.dcm").ContentSequence[-1].ContentSequence[0]

    def get_code_value(sequence):
        return sequence[0].get("CodeValue") or sequence[0].LongCodeValue

    names = [
        (
            get_code_value(content_item.ConceptNameCodeSequence),
            *(get_code_value(modifier.ConceptCodeSequence) for modifier in content_item.get("ContentSequence", ())),
        )
        for content_item in group.ContentSequence
        if content_item.ValueType == "NUM"
    ]
    assert len(set(names)) == len(names) == 3 * 439 + 9
    assert ("ACUI", "wavelet-LH") in names


@pytest.mark.parametrize("layout", ["axial", "sagittal", "multi-frame", "missing tags"])
def test_fractional_seg_overlaps_lesion(tmp_path, run, layout):
    image, mask = make_tumour(radius_mm=9)
    oriented = [
        sitk.DICOMOrient(volume_image, "PIR" if layout == "sagittal" else "LPS") for volume_image in (image, mask)
    ]
    slices = make_series(oriented[0])
    files = [make_multiframe(slices)] if layout == "multi-frame" else slices
    outline = make_seg(files, {"GTV": oriented[1]})
    if layout == "missing tags":
        for image_slice in slices:
            image_slice.PatientSex = "U"
            del (
                image_slice.PatientBirthDate,
                image_slice.AccessionNumber,
                image_slice.StudyID,
                image_slice.SliceThickness,
                image_slice.StudyInstanceUID,
            )
    result = run(write_datasets(tmp_path / "in", *files, outline), "--profile", "generic-ct")
    volume = hd.seg.segread(result.series / "outlines.dcm").get_volume(rescale_fractional=True)
    probabilities = volume.array[..., 0]
    assert probabilities.max() == 1
    assert 0.1 < ((probabilities > 0) & (probabilities < 1)).sum() / (probabilities > 0).sum() < 0.99
    points = volume.map_indices_to_reference(np.argwhere(probabilities > 0.5))
    inside = [mask[mask.TransformPhysicalPointToIndex(point.tolist())] for point in points]
    assert 2 * sum(inside) / (len(points) + sitk.GetArrayViewFromImage(mask).sum()) > 0.8


def test_each_lesion_has_separate_segment_and_page(tmp_path, run):
    image, mask = make_tumour(size=(40, 36, 30), radius_mm=6)
    shifts = {"GTV a": (-7, 0, 8), "GTV 肿瘤": (0, 0, -8), "GTV 종양": (1, 8, 4)}
    masks = {name: np.roll(sitk.GetArrayFromImage(mask), shift, (0, 1, 2)) for name, shift in shifts.items()}
    slices = make_series(image)
    outline = make_seg(slices, {name: make_image_like(mask, voxels) for name, voxels in masks.items()})
    result = run(write_datasets(tmp_path / "in", *slices, outline), "--profile", "generic-ct", "--pdf")
    result_seg = hd.seg.segread(result.series / "outlines.dcm")
    probabilities = result_seg.get_pixels_by_source_instance(
        [image_slice.SOPInstanceUID for image_slice in slices], assert_missing_frames_are_empty=True
    )
    pages = run_tool("pdftotext", result.series / "report.pdf", "-").split("\f")
    for number, name in enumerate(result.report.roi, 1):
        assert result_seg.get_segment_description(number).segment_label == f"{name} (SEG)"
        predicted_mask = probabilities[..., number - 1] > 0.5
        assert 2 * (predicted_mask & (masks[name] > 0)).sum() / (predicted_mask.sum() + masks[name].sum()) > 0.7
        assert f"{number}. GTV" in pages[number]
        assert f"(lesion {number})" in pages[number]
    pdf_bytes = (result.series / "report.pdf").read_bytes()
    assert b"STSong-Light" in pdf_bytes
    assert b"HYGothic-Medium" in pdf_bytes


def test_dcmqi_reads_fractional_seg(series_results, tmp_path):
    run_tool("segimage2itkimage", "--inputDICOM", series_results[0] / "outlines.dcm", "--outputDirectory", tmp_path)
    arrays = [sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in sorted(tmp_path.glob("*.nrrd"))]
    seg = pydicom.dcmread(series_results[0] / "outlines.dcm")
    numbers = np.array(
        [
            frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
            for frame in seg.PerFrameFunctionalGroupsSequence
        ]
    )
    assert [array.sum() for array in arrays] == [seg.pixel_array[numbers == number].sum() for number in (1, 2)]
    assert max(array.max() for array in arrays) == 255


def test_pdf_text_matches_html(series_results, tmp_path):
    directory, assessments, *_ = series_results
    (tmp_path / "report.pdf").write_bytes(pydicom.dcmread(directory / "report.dcm").EncapsulatedDocument)
    text = run_tool("pdftotext", tmp_path / "report.pdf", "-")
    for expected_text in ("GTV é (SEG)", f"{assessments[0].risk.score:+.2f}", "For research use only"):
        assert expected_text in text
        assert expected_text in (directory / "report.html").read_text()


def test_html_is_self_contained_and_renders_in_browser(series_results, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync no-pdf-header-footer" + " no-sandbox" * (os.geteuid() == 0)
    page = series_results[0] / "report.html"
    path_options = f"--user-data-dir={tmp_path}", f"--print-to-pdf={tmp_path / 'page.pdf'}"
    run_tool("chromium", *(f"--{flag}" for flag in flags.split()), *path_options, page.as_uri())
    assert "Risk against the reference cohort" in run_tool("pdftotext", tmp_path / "page.pdf", "-")
    pictures = [line.split() for line in run_tool("pdfimages", "-list", tmp_path / "page.pdf").splitlines()[2:]]
    assert sum(kind == "image" and int(width) > 500 for _, _, kind, width, *_ in pictures) >= 4
    assert "://" not in page.read_text()
