import shutil
import tarfile

import pytest

import reliomics
from reliomics.imaging.inventory import find_outlines
from reliomics.imaging.lesion import Lesion
from reliomics.imaging.roi_names import is_tumour_name
from reliomics.pipeline.primary_tumour import find_primary_tumour_mismatch
from tests.support.dicom_builders import (
    NEOPLASM,
    make_code_sequence,
    make_seg,
    make_series,
    make_tumour,
    write_datasets,
)

IMAGE, MASK = make_tumour(radius_mm=9)
PRIMARY_NAMES = (
    "GTV|GTV-1|GTVp|GTVp1|GTV_T|GTVprim|GTVprimary|gtvpre|GTV-1vis-2|GTV_RUL|GTVLung|GTV 4DCT|GTV_6000|GTV T2N0M0|"
    "Left lung tumour|Nodule 2|Lesion n°1|Neoplasm, Primary|Non-small cell lung cancer|Adenocarcinoma LLL|"
    "Primärtumor|Lungentumor rechts|Bronchialkarzinom|Tumor linker Oberlappen|Longtumor links|Tumeur du poumon droit|"
    "Lésion primitive|Tumor pulmonar izquierdo|Tumore polmonare|Tumor do pulmão|Lungtumör höger|Guz płuca prawego|"
    "Nádor plic|Όγκος|Опухоль"
)
EXCLUDED_NAMES = {
    "a metastasis": "Lung met|LungMets|GTVm|GTV_M1|GTV meta|Lungenmetastase|Métastase|Metástasis pulmonar|Metastasi|"
    "Uitzaaiing|Przerzut|Filia|Secondary tumour|Lesione secondaria|Метастаз",
    "a benign lesion": "Benign nodule|Nodule bénin|Nódulo benigno|Gutartiger Rundherd|Goedaardige tumor|Hamartoma|"
    "Granulom|Non-malignant nodule",
    "a lymph node": "GTV_4R|GTV4R|GTV 10L|GTV-11 R|GTV station 7|GTVn|GTV N2|GTV_LK|Lymphknoten|Ganglion|"
    "Adénopathie|Ganglio|Linfonodo|Lymfeklier|Węzeł",
    "a recurrence": "GTV recurrence|Lokalrezidiv|Récidive",
    "a lesion of another site": "GTVliver|Lebertumor|Tumor hígado|Tumeur du sein|GTV Thoraxwand|Lesione fegato",
}


def find_mismatch(name, anatomy="lung", primary_rois=()):
    lesion = Lesion(IMAGE, MASK, "x", roi=name, is_tumour=is_tumour_name(name))
    return find_primary_tumour_mismatch(lesion, anatomy, primary_rois)


def test_names_of_a_primary_lung_tumour_pass():
    assert {name: mismatch for name in PRIMARY_NAMES.split("|") if (mismatch := find_mismatch(name))} == {}


@pytest.mark.parametrize("meaning", EXCLUDED_NAMES)
def test_names_of_other_lesions_fail_even_if_confirmed(meaning):
    names = EXCLUDED_NAMES[meaning].split("|")
    assert [name for name in names if f"describe {meaning}," not in str(find_mismatch(name, "lung", [name]))] == []


@pytest.mark.parametrize("name", ["GTV xyz", "GTVxyz", "Tumor 転移", "GREEN", "Segment_1", "1"])
def test_an_uninterpretable_name_fails_until_it_is_confirmed(name):
    assert "--primary-roi" in find_mismatch(name, primary_rois=["another"])
    assert find_mismatch(name, primary_rois=[name.swapcase()]) is None


def test_a_model_of_another_anatomy_may_be_confirmed_for_metastases():
    assert find_mismatch("Liver tumour", "liver") is None
    assert "a metastasis" in find_mismatch("Liver met", "liver")
    assert find_mismatch("Liver met", "liver", ["Liver met"]) is None


@pytest.mark.parametrize(
    ("property_type", "modifier", "expected"),
    [
        (NEOPLASM, None, None),
        (("14799000", "SCT", "?"), None, "a metastasis"),
        (("1", "99LOCAL", "Néoplasme bénin"), None, "benign"),
        (NEOPLASM, ("2603003", "SCT", "Secondary"), "a metastasis"),
    ],
)
def test_segment_codes_can_contradict_the_name(tmp_path, property_type, modifier, expected):
    slices = make_series(IMAGE)
    seg = make_seg(slices, {"GTV": MASK}, property_type=property_type)
    if modifier:
        type_code = seg.SegmentSequence[0].SegmentedPropertyTypeCodeSequence[0]
        type_code.SegmentedPropertyTypeModifierCodeSequence = make_code_sequence(*modifier)
    lesion = find_outlines(write_datasets(tmp_path, *slices, seg)).outlines[0].load()
    mismatch = find_primary_tumour_mismatch(lesion, "lung", ())
    assert expected in mismatch if expected else mismatch is None


def test_roi_only_selects_and_primary_roi_confirms(tmp_path, run):
    slices = make_series(IMAGE)
    directory = write_datasets(tmp_path / "in", *slices, make_seg(slices, {"Grün": MASK, "Heart": MASK}))
    selected = run(directory, "--roi", "Grün")
    assert list(selected.report.status) == ["no-risk"]
    assert "Risk not estimated: the ROI" in (selected.series / "report.html").read_text()
    assert run(directory, "--primary-roi", "grün").report[["roi", "status"]].to_numpy().tolist() == [["Grün", "ok"]]


def test_an_identical_outline_under_another_name_does_not_share_the_risk(tmp_path):
    slices = make_series(IMAGE)
    directory = write_datasets(tmp_path, *slices, make_seg(slices, {"GTV": MASK, "GTV met": MASK}))
    statuses = {assessment.roi: assessment.status for assessment in reliomics.assess(directory, outlines=2)}
    assert statuses == {"GTV": "ok", "GTV met": "no-risk"}


def test_only_the_lung_tumour_of_a_real_chest_ct_gets_a_risk(tmp_path, real_data, dicom_case):
    if not (path := real_data.parent / "cases/dicom/scope_seg.tar.xz").exists():
        pytest.skip(f"no {path.name}")
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copytree(dicom_case("lung1_001") / "ct", tmp_path / "ct")
    expected_messages = {
        "GTV": "lies in the lung",
        "GTV2": "lies in the lung",
        "Lung met": "a metastasis",
        "Benign nodule": "benign",
        "GTV_4R": "a lymph node",
    }
    assessments = {assessment.roi: assessment for assessment in reliomics.assess(tmp_path, outlines=2)}
    assert assessments.pop("GTV-1").status == "ok"
    assert {name: assessment.status for name, assessment in assessments.items()} == dict.fromkeys(
        expected_messages, "no-risk"
    )
    assert all(message in assessments[name].message for name, message in expected_messages.items())
