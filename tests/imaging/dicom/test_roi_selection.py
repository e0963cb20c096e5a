"""Classification of ROI names, selection of ROIs, and lesion IDs."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliomics.imaging.dicom.roi_reference import make_lesion_id
from reliomics.imaging.inventory import find_outlines
from reliomics.imaging.roi_names import infer_body_part, is_tumour_name
from tests.support.dicom_builders import make_rtstruct, make_seg, write_datasets
from tests.support.lesion_loading import MASK, get_load_error, load_lesions, load_single_lesion

NAMES = {
    True: (
        "Oral cavity GTV|"
        "GTV-1|GTVp|gtv_mass|GTV70|GTVp1|GTV_T|GTV primary|gtvpre|GTV-1vis-2|GTV_Mass_MR_T1|GTVn|GTV_Lung|"
        "Lung_GTV|GTV-Lung|RUL-GTV|Tumor|tumour 2|TumorCore|WholeTumour|Lung tumor|Lung-nodule|nodule 2|"
        "Nodule_RUL|lesion|Lesion no. 2|Läsion|Tumeur|Tumore|met|Liver mets|BrainMet1|Metastasis|Mass|"
        "Neoplasm, Primary|Adenocarcinoma|NSCLC|non-enhancing tumor|Non-small cell lung cancer|"
        "sub-solid nodule|肿瘤|GTV 50%"
    ),
    False: (
        "Primary bronchus|Muscle mass|"
        "Lung-GTV|Lungs-GTV|Lung_L-GTV|Total Lung - GTV|Lungs minus GTV|LungsMinusGTV|Lungs_GTV|lung_sub_gtv|"
        "Liver-GTV|Body-GTV|Brain-GTVp|Lungs-tumor|Lung w/o GTV|Lung excl. GTV|PTV|PTV_6000|zPTV|CTV1|ITV|"
        "IGTV|iGTV_4D|PTV-GTV|GTV+5mm|GTV + 0.5|GTV_5mm|GTV_ring|Ring 2cm|GTV_Edema|Oedema|Ödem|peritumoral|"
        "Tumor bed|TumorBed|non-tumor|Normal liver|Tumor margin|Lung-Left|Lung_R|Spinal-Cord|SpinalCord|Heart|"
        "BODY|External|Esophagus|Kidney_L|Breast"
    ),
    None: ("Segment_1|ROI 3|GREEN|1||Masseter_L|Metal|Parametrium|Region"),
}


@pytest.mark.parametrize("expected", NAMES)
def test_is_tumour_name(expected):
    assert [name for name in NAMES[expected].split("|") if is_tumour_name(name) is not expected] == []


@pytest.mark.parametrize(
    ("body_part", "names"),
    [
        ("LYMPH NODE", "GTVn|GTV_N1|GTV-n|GTVn2_6000|gtv nodes|GTV_LN4R|GTVnd|Lymph node metastasis"),
        ("LUNG", "Lung nodule|GTV_RUL"),
        ("LIVER", "Liver met|HCC|Liver metastasis of lung cancer"),
        ("", "GTV-1|GTVp|nodule 2|GTV new|GTV_NSCLC"),
    ],
)
def test_infer_body_part(body_part, names):
    assert {infer_body_part(name) for name in names.split("|")} == {body_part}


def test_tumours_are_selected_and_others_listed_as_skipped(tmp_path, ct_slices):
    rtstruct = make_rtstruct(
        ct_slices, dict.fromkeys(["GTV-1", "GTVn", "Lung-GTV", "Target", "Other"], MASK), kind="ORGAN"
    )
    for observation in rtstruct.RTROIObservationsSequence[2:4]:
        observation.RTROIInterpretedType = "GTV"
    for dataset in ct_slices:
        dataset.BodyPartExamined = "CHEST"
    with find_outlines(write_datasets(tmp_path, *ct_slices, rtstruct)) as inventory:
        assert inventory.skipped_roi_names == ("Lung-GTV", "Other")
        lesions = [outline.load(0) for outline in inventory.outlines]
    assert {lesion.roi: lesion.body_part for lesion in lesions} == {
        "GTV-1": "CHEST",
        "GTVn": "LYMPH NODE",
        "Target": "CHEST",
    }
    assert all(lesion.is_tumour for lesion in lesions)


@pytest.mark.parametrize(("name", "is_tumour"), [("Heart", False), ("Segment_1", None)])
def test_single_roi_is_selected(tmp_path, ct_slices, make_outline, name, is_tumour):
    assert (
        load_single_lesion(write_datasets(tmp_path, *ct_slices, make_outline(ct_slices, name=name))).is_tumour
        is is_tumour
    )


def test_rois_by_name(tmp_path, ct_slices):
    write_datasets(tmp_path, *ct_slices, make_seg(ct_slices, dict.fromkeys(["GTV", "Left  Lung", "Heart"], MASK)))
    assert {lesion.roi for lesion in load_lesions(tmp_path, rois=["HEART", " left lung"])} == {"Heart", "Left  Lung"}
    message = get_load_error(tmp_path, rois=["heart", "Liver"])
    assert message == "no ROI is named 'Liver'; available: 'GTV', 'Heart', 'Left  Lung'"


@given(st.text(), st.text())
def test_lesion_ids_are_safe_file_names(patient, roi):
    assert re.fullmatch(r"[A-Za-z0-9][\w-]{9,60}", make_lesion_id(patient, roi, "1.2.3", 1), re.ASCII)
    assert make_lesion_id(patient, roi, "1.2.3", 1) != make_lesion_id(patient, roi + "/", "1.2.3", 1)


def test_lesion_id_is_stable():
    """Sites store lesion IDs in their own tables."""
    assert make_lesion_id("LUNG1-001", "GTV-1", "SEG", "1.2.3", 1) == "LUNG1-001_GTV-1_28605f44c6"
