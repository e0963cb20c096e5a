import pytest

from reliomics.app.pacs.redaction import redact_patient_names
from tests.support.pacs_studies import build_study, encode_dataset


@pytest.mark.parametrize(
    ("patient_name", "message", "expected"),
    [
        ("Smith^John", "ROI 'GTVSMITH' of john", "ROI 'GTV***' of ***"),
        ("Li^Na", "ROI 'GTV Li' is outside the slice", "ROI 'GTV ***' is outside the slice"),
        ("王^小明", "ROI 'GTV王'", "ROI 'GTV***'"),
    ],
)
def test_name_parts_are_redacted_and_unreadable_files_are_skipped(tmp_path, patient_name, message, expected):
    outline = build_study(1).outline
    outline.SpecificCharacterSet, outline.PatientName = "ISO_IR 192", patient_name
    (tmp_path / "outline.dcm").write_bytes(encode_dataset(outline))
    assert redact_patient_names(message, [tmp_path / "missing.dcm", tmp_path / "outline.dcm"]) == expected
