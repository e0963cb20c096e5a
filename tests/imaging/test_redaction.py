import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk

from reliomics.imaging.redaction import list_name_parts, redact_name_parts
from tests.support.cli import run_command
from tests.support.dicom_builders import make_dataset, make_rtstruct, make_seg, make_series, make_tumour, write_datasets


@pytest.mark.parametrize(
    ("patient_name", "roi_name", "expected"),
    [
        ("Müller^Jörg", "GTV MÜLLER Mueller_jorg", "GTV *** ***_***"),
        ("O'Neil^Anne-Marie", "GTV_oneil_marie", "GTV_o***_***"),
        ("Li^Na", "GTVLi Liver", "GTV*** Liver"),
        ("LUNG1-001", "Lung-Left", "Lung-Left"),
        ("", "GTV", "GTV"),
    ],
)
def test_each_spelling_of_the_name_is_redacted(patient_name, roi_name, expected):
    header = make_dataset(PatientName=patient_name, PatientID="LUNG1-001")
    assert redact_name_parts(roi_name, list_name_parts(header)) == expected


def write_case(directory, patient_name="Kowalski^Zofia", roi_name="GTV Kowalski"):
    image, mask = make_tumour(radius_mm=9)
    slices = make_series(image, PatientName=patient_name)
    masks = {roi_name: mask, "Heart_ZOFIA": mask}
    return write_datasets(directory, *slices, make_seg(slices, masks), make_rtstruct(slices, masks))


def read_all_text(directory):
    """Return the name and content of every file, except the PatientName that DICOM objects must carry."""
    texts = []
    for path in filter(lambda path: path.is_file(), directory.rglob("*")):
        if path.suffix == ".dcm":
            texts += [str(element) for element in pydicom.dcmread(path).iterall() if element.keyword != "PatientName"]
        elif path.suffix == ".parquet":
            texts.append(pd.read_parquet(path).to_csv())
        texts += [path.name, "" if path.suffix == ".dcm" else path.read_text("latin-1")]
    return " ".join(texts)


def test_no_output_of_run_or_extract_has_the_name(tmp_path, run, capfd):
    case = write_case(tmp_path / "in")
    result = run(case, "--roi", "gtv kowalski", output=tmp_path / "out" / "run")
    assert result.report[["roi", "status"]].to_numpy().tolist() == [["GTV ***", "ok"]] * 2
    error = run(case, "--roi", "Kowalski")
    assert "available: 'GTV ***', 'Heart_***'" in error.stderr
    assert run_command("extract", case, "-o", tmp_path / "out" / "study", "--outlines", 2, "--jobs", 1) == 0
    text = (read_all_text(tmp_path / "out") + result.stderr + error.stderr + capfd.readouterr().err).lower()
    assert "kowalski" not in text
    assert "zofia" not in text


def test_a_slicer_segment_on_a_dicom_series_is_redacted_and_flagged(tmp_path):
    image, mask = make_tumour(radius_mm=9)
    write_datasets(tmp_path / "ct", *make_series(image, PatientName="Kowalski^Zofia"))
    for field, value in {"Name": "Met Kowalski", "LabelValue": "1", "Layer": "0"}.items():
        mask.SetMetaData(f"Segment0_{field}", value)
    sitk.WriteImage(mask, tmp_path / "mask.seg.nrrd")
    (tmp_path / "cohort.csv").write_text("patient_id,image,mask\nP001,ct,mask.seg.nrrd\n")
    assert run_command("extract", tmp_path / "cohort.csv", "-o", tmp_path / "study", "--outlines", 2, "--jobs", 1) == 0
    lesion = pd.read_csv(tmp_path / "study" / "lesions.csv").iloc[0]
    assert lesion["roi"] == "Met ***"
    assert "a metastasis" in lesion["flags"]


def test_a_redacted_word_still_excludes_a_risk(tmp_path, run):
    result = run(write_case(tmp_path / "in", "Leber^Zofia", "GTV Leber"))
    assert set(result.report.status) == {"no-risk"}
