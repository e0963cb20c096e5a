import pytest

from reliomics.cohort.manifest import read_manifest
from reliomics.cohort.sources import read_cohort
from reliomics.core.errors import InputError
from reliomics.modelling.baseline_scans import select_baseline_rows
from tests.support.dicom_builders import make_seg, make_series, write_datasets
from tests.support.lesion_loading import IMAGE, MASK
from tests.support.text_tables import build_rows


def select_rows(incomplete_ids=(), **columns):
    return select_baseline_rows(build_rows("aabbc", **columns), incomplete_ids, lambda note: None).tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"timepoint": "follow-up|Baseline|baseline|6 months|baseline"},
        {"Visit": "1|0|0|2|0"},
        {"remark": "after 3 cycles|baseline|baseline|after 3 cycles|"},
        {"ScanDate": "01/02/2021|31/12/2020|2019-01-01|2019-06-01|"},
        {"dicom_study_date": "20210201|20201231|20190101|20190601|20220101", "dicom_series": "x|y|x|y|z"},
    ],
)
def test_baseline_scan_is_selected(columns):
    assert select_rows(**columns) == [False, True, True, False, True]


def test_lesions_of_one_scan_are_all_retained():
    columns = {"scan_date": "2020-01-01|2020-01-01|2021-01-01|2021-01-01|", "lobe": "RUL|LLL|RUL|RML|RUL"}
    assert all(select_rows(**columns, glcm_contrast="1.5|2.5|3|4|5", lesion_id="a_1|a_2|b_1|b_2|c"))


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ({"sequence": "T2|ADC|T2|ADC|T2"}, "a, b: a patient's rows differ in sequence"),
        ({"visit": "1|2|1|2|1"}, "--where 'visit=VALUE'"),
        ({"kind": "arterial|venous|arterial|arterial|venous"}, "a: a patient's rows differ in kind"),
        ({"lesion_id": "a_pre-treatment|a_followup|b_1|b_2|c"}, "differ in lesion_id"),
        ({"visit": "baseline|later|baseline|later|later"}, "c: no measured row has visit 'baseline'"),
        ({"scan_date": "2020-01-01||2020-01-01|2020-01-01|"}, "differ in scan_date"),
    ],
)
def test_scans_without_a_clear_baseline_are_rejected(columns, expected_message):
    with pytest.raises(InputError, match=expected_message):
        select_rows(**columns)


def test_later_scan_does_not_replace_a_baseline_that_failed():
    with pytest.raises(InputError, match="c: a row could not be measured"):
        select_rows(["c"], date="2020-01-01|2021-01-01|2020-01-01|2021-01-01|2021-01-01")


def test_second_image_without_a_lesion_name_is_rejected(tmp_path):
    (tmp_path / "cohort.csv").write_text("id,image,mask\na,first.nii,m1.nii\na,second.nii,m2.nii")
    rows = read_manifest(tmp_path / "cohort.csv").columns.set_axis(["a", "a"])
    with pytest.raises(InputError, match="different images, and no column says why"):
        select_baseline_rows(rows, (), lambda note: None)


def test_patient_with_only_a_later_scan_is_rejected_even_without_repeats():
    assert select_baseline_rows(build_rows(cycles="0|4|6"), (), lambda note: None).all()
    with pytest.raises(InputError, match="b: no measured row has visit 'baseline'"):
        select_baseline_rows(build_rows(visit="baseline|follow-up|baseline"), (), lambda note: None)


def test_earliest_study_of_a_dicom_directory_is_the_baseline(tmp_path):
    def add_scan(name, study_date):
        slices = make_series(IMAGE, StudyDate=study_date)
        write_datasets(tmp_path / name, *slices, make_seg(slices, {"GTV": MASK}))
        columns = read_cohort(tmp_path).columns
        return columns.set_axis(["P001"] * len(columns))

    add_scan("a", "20240601")
    rows = add_scan("b", "20240102")
    assert rows[select_baseline_rows(rows, (), lambda note: None)]["dicom_study_date"].tolist() == ["20240102"]
    with pytest.raises(InputError, match="differ in dicom_series_uid"):
        select_baseline_rows(add_scan("c", "20240102"), (), lambda note: None)
