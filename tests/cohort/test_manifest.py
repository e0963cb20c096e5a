import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliomics.cohort.manifest import read_manifest
from reliomics.core.errors import InputError


def parse_manifest(directory, *lines):
    (directory / "cohort.csv").write_text("\n".join(lines))
    return read_manifest(directory / "cohort.csv")


ROWS = [
    "007,a.nii,a1.nii,left,Ann,12",
    "007,a.nii,a2.nii,left,Bob,",
    "007,a.nii,a3.nii,right,Bob,12",
    "7,b.nii,b2.nii,,Bob,3",
    "7,b.nii,b1.nii,,Ann,4",
]


@given(st.permutations(ROWS))
def test_rows_are_grouped_by_lesion_in_any_order(tmp_path_factory, rows):
    cohort = parse_manifest(tmp_path_factory.getbasetemp(), "Patient ID,Image,Mask,Lesion,Reader,Time (days)", *rows)
    assert [
        (case.lesion_id, case.patient_id, [mask_file.mask.name for mask_file in case.reader_masks])
        for case in cohort.cases
    ] == [
        ("007_left", "007", ["a1.nii", "a2.nii"]),
        ("007_right", "007", ["a3.nii"]),
        ("7", "7", ["b1.nii", "b2.nii"]),
    ]
    assert cohort.columns["Time (days)"].tolist() == ["12", "12", "4 | 3"]


def test_lesion_ids_are_unique_and_safe_as_file_names(tmp_path):
    rows = ["a/b,i,m.nii", "a:b,j,m.nii", "../..,k,m.nii", "c,i,1/m.nii", "c,i,2/m.nii", "d,i,x.nii.gz", "d,i,y.nii"]
    lesion_ids = [case.lesion_id for case in parse_manifest(tmp_path, "id,image,mask", *rows).cases]
    assert len(set(lesion_ids)) == 7
    assert not any("/" in name or ":" in name or name.startswith(".") for name in lesion_ids)
    assert lesion_ids[-2:] == ["d_x", "d_y"]


@pytest.mark.parametrize(
    "path_template",
    [r"scans\{}\ct.nii", r".\SCANS\{}\CT.nii", r"D:\Data\Study\scans\{}\ct.nii", r"\\nas\x\scans\{}\ct.nii"],
)
def test_windows_paths_are_resolved(tmp_path, path_template):
    (tmp_path / "scans" / "p1").mkdir(parents=True)
    for path in (tmp_path / "scans" / "p1" / "ct.nii", tmp_path / "ct.nii"):
        path.touch()
    existing_case, missing_case = parse_manifest(
        tmp_path, "id,image,mask", *(f"{p},{path_template.format(p)},m.nii" for p in ("p1", "p2"))
    ).cases
    assert existing_case.image == tmp_path / "scans" / "p1" / "ct.nii"
    assert not missing_case.image.exists()


def test_row_without_paths_invalidates_only_its_case(tmp_path):
    cases = parse_manifest(tmp_path, "id,image,mask", "a,,m.nii", "b,i.nii,", "c,i.nii,m.nii").cases
    assert [case.error_message for case in cases] == ["line 2 names no image", "line 3 names no mask", ""]


@pytest.mark.parametrize(
    ("lines", "expected_message"),
    [
        (["name,image,mask", "a,i,m"], "no column 'patient_id'; its columns are name, image, mask"),
        (["id,image,mask", "a,i,m", ",j,m"], "line 3: no patient ID"),
        (["id,image,mask", "a,i,m", "a,i,m"], "lines 2 and 3: the same lesion"),
        (["id,image,mask", "a,i,m", "A,j,m"], "differ only in letter case"),
        (["id,image,mask,lesion,reader", "a,i,m,1,x", "a,j,n,1,y"], "different images"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, lines, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_manifest(tmp_path, *lines)
