import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

from reliomics import phantom
from reliomics.cohort import runner, study_writer
from reliomics.cohort.lesion_task import LesionMeasurer
from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.core.workers import run_tasks
from reliomics.sampling.stored import SHIPPED_SAMPLERS_DIRECTORY
from tests.support.cli import run_command
from tests.support.ct_cohorts import SMALL_PROFILE_SETTINGS, write_case
from tests.support.dicom_builders import make_seg, make_series, make_tumour, write_datasets

MEAN, AREA = "original_firstorder_Mean", "original_shape2D_PixelSurface"


def run_extract(cohort_directory, *options, source="cohort.csv", output="study"):
    if not {"--params", "--profile"} & set(options):
        options = ("--profile", cohort_directory / "settings.yaml", *options)
    paths = (cohort_directory / source, "-o", cohort_directory / output)
    return run_command("extract", *paths, "--outlines", 6, "--jobs", 1, *options)


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def add_measurement_hook(monkeypatch, hook):
    """Call `hook(lesion_id)` before each lesion is measured."""
    measure_case = LesionMeasurer.measure_case

    def call_hook_and_measure(measurer, case):
        hook(case.lesion_id)
        return measure_case(measurer, case)

    monkeypatch.setattr(LesionMeasurer, "measure_case", call_hook_and_measure)


@pytest.fixture
def measured_ids(monkeypatch):
    """The IDs of the lesions that are measured rather than reused."""
    lesion_ids = []
    add_measurement_hook(monkeypatch, lesion_ids.append)
    return lesion_ids


@pytest.mark.parametrize(("jobs", "device"), [(1, "auto"), (8, "cpu")])
def test_auto_device_is_cpu_with_several_local_workers(cohort_directory, monkeypatch, jobs, device):
    requested_devices = set()

    def run_in_process(function, tasks, *_):
        requested_devices.update(task.measurer.device for task in tasks)
        return run_tasks(function, tasks, 1)

    monkeypatch.setattr(runner, "run_tasks", run_in_process)
    assert run_extract(cohort_directory, "--jobs", jobs) == 0
    assert requested_devices == {device}


def test_study_has_expected_values_and_is_readable_by_pandas(cohort_directory):
    assert run_extract(cohort_directory) == 0
    voxels, mask = (
        sitk.GetArrayFromImage(sitk.ReadImage(cohort_directory / f"02_{name}.nii"))[6] for name in ("ct", "mask")
    )
    study = Study.open(cohort_directory / "study")
    assert study.given.loc["02", [MEAN, AREA]].tolist() == pytest.approx([voxels[mask > 0].mean(), mask.sum()])
    assert study.lesions[["patient_id", "time_days"]].iloc[1].tolist() == ["02", "200"]
    assert study.shuffled[AREA].tolist() == study.given[AREA].tolist()
    assert study.shuffled[MEAN].mean() == pytest.approx(16 * 25, abs=60)  # the middle of 32 bins of width 25
    assert study.shifted.loc["02"].shape == (4, 4)

    rows = (
        pd.read_parquet(cohort_directory / "study" / "outlines")
        .set_index(["kind", "lesion_id", "outline"])
        .sort_index()
    )
    pd.testing.assert_frame_equal(rows.loc["draw"].drop(columns="size"), study.draws(), check_index_type=False)
    assert rows.loc["draw", "size"].tolist() == rows.loc["draw", AREA].tolist()
    assert pd.read_csv(cohort_directory / "study" / "features.csv")[MEAN].tolist() == pytest.approx(
        study.given[MEAN].tolist()
    )
    suffixes = {path.suffix for path in (cohort_directory / "study").rglob("[!.]*.*")}
    assert suffixes == {".json", ".csv", ".parquet", ".html"}


def test_failed_cases_are_listed_and_others_are_measured(cohort_directory, capsys):
    (cohort_directory / "01_ct.nii").unlink()
    sitk.WriteImage(sitk.ReadImage(cohort_directory / "02_mask.nii") * 0, cohort_directory / "02_mask.nii")
    write_case(cohort_directory, "03", 3, offset_hu=1500)
    assert run_extract(cohort_directory) == 3
    study = Study.open(cohort_directory / "study")
    assert study.lesions["lesion_id"].tolist() == ["04"]
    for reason, expected_message in zip(
        study.failures["reason"], ("01_ct.nii", "empty", "unlike Hounsfield"), strict=True
    ):
        assert expected_message in reason
    assert "02: the mask 02_mask.nii is empty" in capsys.readouterr().err


def test_internal_error_fails_only_its_lesion(cohort_directory, monkeypatch):
    add_measurement_hook(monkeypatch, lambda lesion_id: 1 / 0 if lesion_id == "02" else None)
    assert run_extract(cohort_directory) == 3
    assert Study.open(cohort_directory / "study").failures["reason"].tolist() == [
        "unexpected ZeroDivisionError: division by zero"
    ]


def test_modality_mismatch_keeps_previous_study(cohort_directory, capsys):
    run_extract(cohort_directory)
    replace_in_file(cohort_directory / "settings.yaml", "modality: CT", "modality: MR")
    assert run_extract(cohort_directory) == 2
    assert "look like Hounsfield units" in capsys.readouterr().err
    assert Study.open(cohort_directory / "study").settings.modality == "CT"


def test_draws_depend_on_seed_but_not_on_other_rows(cohort_directory):
    run_extract(cohort_directory)
    header, *rows = (cohort_directory / "cohort.csv").read_text().split()
    (cohort_directory / "other.csv").write_text("\n".join([header, *rows[:0:-1]]))
    run_extract(cohort_directory, source="other.csv", output="other")
    run_extract(cohort_directory, "--seed", 1, output="reseeded")
    first, other, reseeded = (Study.open(cohort_directory / name).draws() for name in ("study", "other", "reseeded"))
    pd.testing.assert_frame_equal(first.drop("01"), other)
    assert (first[MEAN] != reseeded[MEAN]).mean() > 0.9


def test_edited_outcomes_and_moved_files_reuse_results(cohort_directory, measured_ids, tmp_path_factory):
    run_extract(cohort_directory)
    replace_in_file(cohort_directory / "cohort.csv", ",200", ",=250")
    moved_directory = shutil.copytree(
        cohort_directory, tmp_path_factory.mktemp("moved") / "cohort", copy_function=shutil.copy
    )
    assert run_extract(moved_directory) == 0
    assert len(measured_ids) == 4
    assert Study.open(moved_directory / "study").lesions["time_days"][1] == "=250"
    assert ",'=250" in (moved_directory / "study" / "lesions.csv").read_text()


@pytest.mark.parametrize("change", ["image", "corruption", "setting", "outlines", "sampler"])
def test_stale_results_are_recomputed(cohort_directory, measured_ids, change):
    options = ["--sampler", shutil.copytree(SHIPPED_SAMPLERS_DIRECTORY / "geometric", cohort_directory / "sampler")]
    run_extract(cohort_directory, *options)
    if change == "image":
        write_case(cohort_directory, "03", 33)
    elif change == "corruption":
        path = next((cohort_directory / "study" / "outlines").glob("03.*"))
        value = Study.open(cohort_directory / "study").given.at["03", MEAN]
        path.write_bytes(path.read_bytes().replace(value.tobytes(), (value + 1).tobytes()))
    elif change == "setting":
        replace_in_file(cohort_directory / "settings.yaml", "force2D: true", "force2D: true\n    voxelArrayShift: 1000")
    elif change == "outlines":
        options += ["--outlines", 7]
    else:
        sampler_settings = json.loads((cohort_directory / "sampler" / "sampler.json").read_text())
        sampler_settings["geometric"]["offset_sd_px"] *= 2
        (cohort_directory / "sampler" / "sampler.json").write_text(json.dumps(sampler_settings))
    measured_ids.clear()
    assert run_extract(cohort_directory, *options) == 0
    assert measured_ids == (["03"] if change in ("image", "corruption") else ["01", "02", "03", "04"])
    assert len(list((cohort_directory / "study" / "outlines").iterdir())) == 4


def test_input_modified_during_run_fails_its_lesion(cohort_directory, monkeypatch):
    add_measurement_hook(monkeypatch, lambda _: write_case(cohort_directory, "04", 44))
    assert run_extract(cohort_directory) == 3
    assert "changed during the run" in Study.open(cohort_directory / "study").failures["reason"].item()


def test_interrupted_publishing_is_detected_and_resumed(cohort_directory, measured_ids, monkeypatch):
    run_extract(cohort_directory)
    run_command("reliability", cohort_directory / "study")
    assert (cohort_directory / "study" / "reliability" / "whitelist.csv").exists()
    with monkeypatch.context() as patch:
        patch.setattr(study_writer, "write_csv", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run_extract(cohort_directory, "--seed", 1)
    with pytest.raises(InputError, match="partly written"):
        Study.open(cohort_directory / "study")
    assert run_extract(cohort_directory, "--seed", 1) == 0
    assert len(measured_ids) == 8
    assert not (cohort_directory / "study" / "reliability" / "whitelist.csv").exists()


def test_unrelated_files_and_locked_study_are_not_overwritten(cohort_directory, capsys):
    (cohort_directory / "lesions.csv").write_text("mine")
    assert run_extract(cohort_directory, output=".") == 2
    assert (cohort_directory / "lesions.csv").read_text() == "mine"
    with study_writer.open_study_writer(cohort_directory / "study", []):
        assert run_extract(cohort_directory) == 2
    assert "another `reliomics extract`" in capsys.readouterr().err


def test_later_format_version_is_rejected(cohort_directory):
    run_extract(cohort_directory)
    replace_in_file(cohort_directory / "study" / "study.json", '{\n "format_version": 1', '{\n "format_version": 3')
    with pytest.raises(InputError, match="upgrade"):
        Study.open(cohort_directory / "study")


def test_reader_bias_lowers_agreement_icc_but_not_consistency_icc(cohort_directory):
    rows = [
        f"{n},{n}a_ct.nii,{write_case(cohort_directory, f'{n}{r}', n, grow_mm=g).split(',')[2]},{r}"
        for n in range(6)
        for r, g in (("a", 0), ("b", 2))
    ]
    (cohort_directory / "cohort.csv").write_text("\n".join(["patient_id,image,mask,reader", *rows]))
    assert run_extract(cohort_directory, "--sampler", "readers") == 0
    assert run_command("reliability", cohort_directory / "study") == 0
    area = pd.read_csv(cohort_directory / "study" / "reliability" / "reliability.csv", index_col=0).loc[AREA]
    assert area["icc"] < area["icc_agreement"] < 0.7 < 0.95 < area["icc_consistency"]


def test_disjoint_reader_masks_are_rejected(cohort_directory, capsys):
    sitk.WriteImage(sitk.ReadImage(cohort_directory / "01_mask.nii") == 0, cohort_directory / "elsewhere.nii")
    (cohort_directory / "cohort.csv").write_text(
        "id,image,mask,reader\n1,01_ct.nii,01_mask.nii,A\n1,01_ct.nii,elsewhere.nii,B\n"
    )
    assert run_extract(cohort_directory, "--sampler", "readers") == 2
    assert "readers A and B do not overlap" in capsys.readouterr().err


def test_format_1_study_opens():
    study = Study.open(Path(__file__).parent / "study-format-1")
    assert study.draws().loc["L0001", MEAN].tolist() == [4, 5]
    # The mean squares are 27 between lesions and 1 within.
    assert study.moments.drop_correction().icc().tolist() == pytest.approx([26 / 29])
    assert study.lesions["time_days"].tolist() == ["10", "20", "30"]


def test_unknown_lesion_or_time_point_is_rejected():
    study = Study.open(Path(__file__).parent / "study-format-1")
    with pytest.raises(InputError, match="no lesion 'L9'"):
        study.select_lesions(["L0001", "L9"])
    with pytest.raises(InputError, match="no time point 'week-6'"):
        study.read_timepoint("week-6")


def test_engines_agree_on_parameter_file(cohort_directory):
    pytest.importorskip("radiomics")
    (cohort_directory / "params.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS["features"]))
    for engine in ("reliomics", "pyradiomics"):
        assert (
            run_extract(
                cohort_directory, "--params", cohort_directory / "params.yaml", "--engine", engine, output=engine
            )
            == 0
        )
    settings = Study.open(cohort_directory / "reliomics").build_profile_settings("trained")
    assert (settings.modality, settings.anatomy) == ("CT", "lung")
    pd.testing.assert_frame_equal(
        Study.open(cohort_directory / "reliomics").draws(), Study.open(cohort_directory / "pyradiomics").draws()
    )


def test_default_profile_is_inferred_from_images(cohort_directory, capsys):
    arguments = (
        "extract",
        cohort_directory / "cohort.csv",
        "-o",
        cohort_directory / "study",
        "--sampler",
        "erode-dilate",
        "--jobs",
        1,
    )
    assert run_command(*arguments) == 0
    assert Study.open(cohort_directory / "study").settings.name == "lung-ct"
    for n in range(1, 5):
        write_case(cohort_directory, f"0{n}", n, offset_hu=1500)
    assert run_command(*arguments) == 2
    assert "--profile generic-mr" in capsys.readouterr().err


def test_dicom_directory_matches_equivalent_table(cohort_directory, measured_ids):
    for n in (1, 2, 3):
        phantom.write_dicom(
            *phantom.lung_phantom(np.random.default_rng(n)), cohort_directory / "dicom" / str(n), patient_id=f"00{n}"
        )
    (cohort_directory / "outcomes.csv").write_text("Patient ID;Time\n1;1,5\n002;2\n9;3\n")
    assert run_extract(cohort_directory, "--outcomes", cohort_directory / "outcomes.csv", source="dicom") == 3
    study = Study.open(cohort_directory / "study")
    assert study.lesions[["patient_id", "Time"]].to_numpy().tolist() == [["1", "1,5"], ["002", "2"], ["003", ""]]
    assert study.failures.to_numpy().tolist() == [["9", "9", "the directory has no DICOM file of this patient"]]
    run_extract(cohort_directory, "--outcomes", cohort_directory / "outcomes.csv", source="dicom")
    assert len(measured_ids) == 3

    (cohort_directory / "cohort.csv").write_text("patient_id,image\n1,dicom/1\n2,dicom/2\n3,dicom/3\n")
    assert run_extract(cohort_directory, output="table") == 0
    assert np.array_equal(Study.open(cohort_directory / "table").draws(), study.draws())


def test_step_reads_auxiliary_image_from_column(cohort_directory):
    settings = SMALL_PROFILE_SETTINGS | {
        "modality": None,
        "preprocessing": [{"step": "skull-strip", "column": "brain_mask"}],
    }
    (cohort_directory / "settings.yaml").write_text(yaml.safe_dump(settings))
    (cohort_directory / "cohort.csv").write_text(
        "id,image,mask,Brain mask\n1,01_ct.nii,01_mask.nii,01_mask.nii\n2,02_ct.nii,02_mask.nii,\n"
    )
    assert run_extract(cohort_directory) == 3
    study = Study.open(cohort_directory / "study")
    assert study.draws()[MEAN].min() > -100  # every voxel outside the lesion is zero, and not lung
    assert study.failures["reason"].item() == "its row names no brain_mask"


def test_dicom_directory_takes_auxiliary_image_from_outcomes(cohort_directory):
    image, mask = make_tumour()
    slices = make_series(image, PatientID="A")
    write_datasets(cohort_directory / "dicom", *slices, make_seg(slices, {"GTV": mask}))
    sitk.WriteImage(mask, cohort_directory / "brain.nii")
    (cohort_directory / "outcomes.csv").write_text("patient_id,brain_mask\nA,brain.nii\n")
    steps = {"modality": None, "preprocessing": [{"step": "skull-strip", "column": "brain_mask"}]}
    (cohort_directory / "settings.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS | steps))
    assert run_extract(cohort_directory, "--outcomes", cohort_directory / "outcomes.csv", source="dicom") == 0
    assert Study.open(cohort_directory / "study").draws()[MEAN].min() > -100


def test_wrong_kind_of_input_has_specific_error(cohort_directory, capsys):
    (cohort_directory / "params.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS["features"]))
    table, output_option = cohort_directory / "cohort.csv", ("-o", cohort_directory / "out")
    for arguments, expected_message in (
        (("extract", table, "--profile", cohort_directory / "params.yaml"), "takes it as --params"),
        (("extract", table, "--params", cohort_directory / "settings.yaml"), "give it as --profile"),
        (("extract", cohort_directory), "pass a cohort table to `reliomics extract`"),
        (("extract", table, "--sampler", "readers"), "a row per lesion and reader"),
        (("extract", table, "--sampler", "geometric", "--device", "cuda:99"), "no device"),
        (("train", table), "a study is a directory"),
        (("validate", table, "lung-ct"), "is not a profile"),
    ):
        assert run_command(*arguments, *output_option) == 2
        assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize("pixel_type", [sitk.sitkInt16, sitk.sitkFloat32], ids=["int16", "float32"])
def test_params_reproduce_pyradiomics_on_same_files(tmp_path, pixel_type):
    extractor = pytest.importorskip("radiomics.featureextractor").RadiomicsFeatureExtractor
    image, mask = phantom.lung_phantom(np.random.default_rng(0), 24, whole_chest=False)
    files = [str(tmp_path / name) for name in ("ct.nii.gz", "gtv.nii.gz")]
    sitk.WriteImage(sitk.Cast(image, pixel_type), files[0])
    sitk.WriteImage(mask, files[1])
    (tmp_path / "cohort.csv").write_text("patient_id,image,mask\n1,ct.nii.gz,gtv.nii.gz")
    params = {"setting": {"resampledPixelSpacing": [1, 1, 1]}, "featureClass": {"firstorder": [], "shape": []}}
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(params))
    options = ("--params", tmp_path / "params.yaml", "--outlines", 2, "--jobs", 1)
    assert run_command("extract", tmp_path / "cohort.csv", "-o", tmp_path / "study", *options) == 0
    actual, expected = Study.open(tmp_path / "study").given.iloc[0], extractor(params).execute(*files)
    assert actual.to_dict() == pytest.approx({name: float(expected[name]) for name in actual.index}, rel=1e-6)
