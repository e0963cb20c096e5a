import pytest

from reliomics.cohort.manifest import read_manifest
from reliomics.cohort.roles import parse_role_overrides
from reliomics.core.errors import InputError


def read_lines(directory, *lines, assignments=()):
    (directory / "cohort.csv").write_text("\n".join(lines))
    return read_manifest(directory / "cohort.csv", parse_role_overrides(assignments))


@pytest.mark.parametrize(
    ("header", "expected_message"),
    [
        ("ID,Patient,image,mask", "'Patient' and 'ID' could be patient_id"),
        ("patient_id,image_path,image_file,mask", "'image_path' and 'image_file' could be image"),
        ("patient_id,image,seg,rtstruct", "'seg' and 'rtstruct' could be mask"),
    ],
)
def test_two_candidates_for_one_role_are_rejected(tmp_path, header, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_lines(tmp_path, header, "a,b,c,d")


@pytest.mark.parametrize(
    ("header", "row", "assignments"),
    [
        ("patient_id,Patient,image,mask", "7,Jo Doe,i,m", ()),
        ("ID,Patient,image,mask", "7,7,i,m", ()),
        ("ID,Patient,image,mask", "7,Jo Doe,i,m", ["patient_id=id"]),
        ("MRN,patient_id,CT,GTV", "7,Jo Doe,i,m", ["patient=MRN", "image=CT", "mask=GTV"]),
    ],
)
def test_role_name_or_option_resolves_the_ambiguity(tmp_path, header, row, assignments):
    (case,) = read_lines(tmp_path, header, row, assignments=assignments).cases
    assert (case.patient_id, case.image.name, case.reader_masks[0].mask.name) == ("7", "i", "m")


def test_lesion_column_can_hold_a_diagnosis(tmp_path):
    lines = ("id,image,mask,lesion", "a,i,m1,benign", "a,i,m2,benign", "b,j,m,malignant")
    assert read_lines(tmp_path, *lines[::3]).columns["lesion"].tolist() == ["malignant"]
    cohort = read_lines(tmp_path, *lines, assignments=["lesion_id="])
    assert cohort.columns["lesion"].to_dict() == {"a_m1": "benign", "a_m2": "benign", "b": "malignant"}


@pytest.mark.parametrize("assignment", ["patient_id", "colour=red"])
def test_malformed_assignment_is_rejected(assignment):
    with pytest.raises(InputError, match="--column takes ROLE=COLUMN"):
        parse_role_overrides([assignment])


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["ID,Image,Mask,Label", "a,i,m,1", "a,i,m,2", "b,j,n,2"], [("a", "1"), ("a", "2"), ("b", "2")]),
        (["ID,Image,Mask,Label,Label_channel", "a,i,m,2,1"], [("a", "2@1")]),
        (["id,image,mask,label", "a,i,m,1", "a,i,m,2"], [("a", "1"), ("a", "2")]),
        (["id,image,mask,label", "a,i,m,1", "b,j,n,2"], [("a", ""), ("b", "")]),
        (["ID,Image,Mask,Label", "a,i,m,0", "b,j,n,1"], [("a", ""), ("b", "")]),
        (["Image,Mask", "x/a.nii.gz,m", "x/b.nii.gz,n"], [("a", ""), ("b", "")]),
        (["Image,Mask", "a/ct.nii,m", "b/ct.nii,n"], [("a/ct.nii", ""), ("b/ct.nii", "")]),
        (["patient ID,image path,segmentation path", "1,i,m"], [("1", "")]),
        (["case_ID,img_path,seg_path", "1,i,m"], [("1", "")]),
    ],
)
def test_batch_tables_of_other_tools_are_read(tmp_path, lines, expected):
    cases = read_lines(tmp_path, *lines).cases
    assert [(case.patient_id, case.reader_masks[0].roi) for case in cases] == expected
    assert not any(case.error_message for case in cases)
