"""Several scans of a lesion as one case."""

import numpy as np
import pandas as pd
import pytest
import yaml

import reliomics
from reliomics import InputError
from reliomics.cohort.sources import read_cohort
from tests.support.ct_cohorts import SMALL_PROFILE_SETTINGS, write_case

MEAN = "original_firstorder_Mean"


@pytest.fixture
def extract(tmp_path):
    """Return a function that measures a table, given as a header and (cells, seed, offset in HU) per image."""
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS))

    def extract_rows(header, rows, **options):
        lines = [f"{header},image,mask"]
        for index, (cells, seed, offset_hu) in enumerate(rows):
            lines.append(f"{cells},{write_case(tmp_path, f'scan{index}', seed, offset_hu=offset_hu).partition(',')[2]}")
        (tmp_path / "cohort.csv").write_text("\n".join(lines))
        options = {"profile": tmp_path / "settings.yaml", "outlines": 4, "jobs": 1} | options
        return reliomics.extract(tmp_path / "cohort.csv", tmp_path / "study", **options)

    return extract_rows


def test_sequences_are_joined_and_may_be_missing(tmp_path, extract):
    rows = [
        ("A,native,1", 1, 0),
        ("A,venous,", 1, 40),
        ("B,Native,0", 2, 0),
        ("C,venous,1", 3, 0),
        ("D,native,0", 4, 0),
    ]

    study = extract("patient_id,sequence,label", rows)

    native, venous = (reliomics.Study.open(tmp_path / "study" / "scans" / name) for name in ("native", "venous"))
    assert study.lesions[["lesion_id", "label"]].to_numpy().tolist() == [["A", "1"], ["B", "0"], ["C", "1"], ["D", "0"]]
    assert study.given.loc["A", f"venous.{MEAN}"] - study.given.loc["A", f"native.{MEAN}"] == pytest.approx(40, abs=1)
    assert study.given[f"venous.{MEAN}"].isna().tolist() == [False, True, False, True]
    for name, scan in (("native", native), ("venous", venous)):
        np.testing.assert_array_equal(study.draws().loc["A", f"{name}.{MEAN}"], scan.draws().loc["A", MEAN])
    assert "Lesions with no venous, whose features from it are missing: 2." in study.notes


def test_each_sequence_has_its_own_settings(tmp_path, extract):
    clipped = SMALL_PROFILE_SETTINGS | {"preprocessing": [{"step": "clip", "low": -1000, "high": -900}]}
    (tmp_path / "clipped.yaml").write_text(yaml.safe_dump(clipped))
    profiles = [tmp_path / "settings.yaml", f"venous={tmp_path / 'clipped.yaml'}"]

    study = extract("patient_id,sequence", [("A,native", 1, 0), ("A,venous", 1, 0)], profile=profiles)

    assert study.given.loc["A", f"venous.{MEAN}"] == -900
    assert study.given.loc["A", f"native.{MEAN}"] > -200


def test_later_scan_gives_deltas_and_never_replaces_the_baseline(tmp_path, extract):
    rows = [("A,follow-up", 1, 30), ("A,baseline", 1, 0), ("B,baseline", 2, 0), ("C,follow-up", 3, 0)]

    default_study = extract("patient_id,timepoint", rows)
    baseline_values = default_study.given.copy()
    delta_study = extract("patient_id,timepoint", rows, delta=True)

    assert baseline_values.columns.tolist() == delta_study.given.columns[:3].tolist()
    pd.testing.assert_frame_equal(delta_study.given.iloc[:, :3], baseline_values)
    assert delta_study.given[f"delta-follow-up.{MEAN}"].tolist() == pytest.approx([30, np.nan], abs=1, nan_ok=True)
    assert delta_study.failures["lesion_id"].tolist() == ["C"]


def test_unreadable_baseline_fails_the_lesion(tmp_path, extract):
    extract("patient_id,timepoint", [("A,1", 1, 0), ("A,2", 1, 30), ("B,1", 2, 0)])
    (tmp_path / "scan0_ct.nii").write_text("corrupt")

    study = reliomics.extract(
        tmp_path / "cohort.csv", tmp_path / "new", profile=tmp_path / "settings.yaml", outlines=4, jobs=1
    )

    assert (study.lesions["lesion_id"].tolist(), study.failed_lesion_ids) == (["B"], ["A"])


def test_wide_table_has_a_scan_per_filled_cell(tmp_path):
    (tmp_path / "wide.csv").write_text(
        "patient_id,T2,ADC,mask,ADC_mask,grade\nA,a2.nii,a.nii,m.nii,ma.nii,1\nB,b2.nii,,n.nii,,2\n"
    )

    cohort = read_cohort(tmp_path / "wide.csv")

    scans = {
        (key.sequence, case.lesion_id): (
            case.image.name,
            case.reader_masks[0].mask.name,
            case.modality,
            case.is_quantitative,
        )
        for key, scan in cohort.scans.items()
        for case in scan.cases
    }
    assert scans == {
        ("T2", "A"): ("a2.nii", "m.nii", "MR", False),
        ("T2", "B"): ("b2.nii", "n.nii", "MR", False),
        ("ADC", "A"): ("a.nii", "ma.nii", "MR", True),
    }
    assert cohort.columns["grade"].tolist() == ["1", "2"]


def test_unnamed_lesions_are_not_paired_by_guessing(tmp_path):
    rows = [f"A,{sequence},{sequence}.nii,{sequence}{number}.nii" for sequence in ("T2", "ADC") for number in (1, 2)]
    (tmp_path / "cohort.csv").write_text("\n".join(["patient_id,sequence,image,mask", *rows]))

    with pytest.raises(InputError, match="column 'lesion_id'"):
        read_cohort(tmp_path / "cohort.csv")
