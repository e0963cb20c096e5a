import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

from reliomics.preprocessing.mr import bias, skull, susan
from reliomics.profiles.icc_tables import read_whitelist
from reliomics.reliability.preprocessing.comparison import compare_pipelines
from reliomics.reliability.preprocessing.config import PipelineExperiment, PipelinesConfig
from reliomics.reliability.preprocessing.extraction import INDEX_COLUMNS
from reliomics.stats.agreement import compute_ccc
from tests.support.cli import run_command
from tests.support.synthetic_heads import make_brain, make_image

MEAN, VOLUME = "original_firstorder_Mean", "original_shape_VoxelVolume"


@pytest.fixture
def cohort_directory(tmp_path):
    """Four patients with two sequences and BraTS labels. The first has no enhancing region."""
    rows = ["Patient ID,T1,T2,mask,grade"]
    for n in range(4):
        rng = np.random.default_rng(n)
        labels = np.zeros((18, 22, 20), np.uint8)
        labels[6:12, 7:14, 6 : 11 + n], labels[7:11, 8:13, 7 : 10 + n], labels[8:10, 9:12, 8 : 10 + n] = (
            2,
            4 if n else 1,
            1,
        )
        sitk.WriteImage(sitk.Cast(make_image(labels), sitk.sitkUInt8), tmp_path / f"{n}_seg.nrrd")
        for name, grey in (("t1", 70), ("t2", 130)):
            brain = make_brain(n, labels.shape, grey)
            voxels = (brain + rng.normal(0, 3, brain.shape) + 20 * n * (labels > 0)) * (brain > 0)
            sitk.WriteImage(make_image(voxels), tmp_path / f"{n}_{name}.nrrd")
        rows.append(f"{n},{n}_t1.nrrd,{n}_t2.nrrd,{n}_seg.nrrd,HGG")
    (tmp_path / "cohort.csv").write_text("\n".join(rows))
    (tmp_path / "params.yaml").write_text("featureClass: {firstorder: [Mean], shape: [VoxelVolume]}")
    return tmp_path


def run_comparison(directory, *options):
    paths = (directory / "cohort.csv", "-o", directory / "out", "--params", directory / "params.yaml")
    return run_command("compare-preprocessing", *paths, "--jobs", 1, *options)


@pytest.mark.parametrize("patient_count", [10, 30])
def test_icc_interval_covers_the_true_value(patient_count):
    rng, true_icc = np.random.default_rng(0), 0.9
    shape = (patient_count, 1000)  # each feature is an independent cohort
    values = rng.normal(0, np.sqrt(true_icc), shape) + rng.normal(0, np.sqrt(1 - true_icc), (2, *shape))
    keys = [("T1", "core", name, str(index), str(index)) for name in "ab" for index in range(patient_count)]
    features = pd.DataFrame(np.vstack(values), pd.MultiIndex.from_tuples(keys, names=INDEX_COLUMNS))
    experiment = PipelineExperiment({"T1": None}, {"a": (), "b": ()}, {"core": ""}, {})
    agreement = compare_pipelines(experiment, features, 0.9).agreement
    coverage = ((agreement["icc_low"] <= true_icc) & (true_icc <= agreement["icc_high"])).mean()

    assert 0.94 <= coverage <= 0.995


def test_second_run_measures_only_changed_inputs(cohort_directory, monkeypatch):
    (cohort_directory / "custom.yaml").write_text("pipelines: {plain: [], smooth: [{step: susan, sigma_mm: 3}]}")
    options, tables = ("--pipelines", cohort_directory / "custom.yaml"), ("agreement.csv", "left_out.csv")
    calls, denoise = [], susan.denoise_image
    monkeypatch.setattr(susan, "denoise_image", lambda *arguments: calls.append(1) or denoise(*arguments))
    assert run_comparison(cohort_directory, *options) == 0
    first_tables = [(cohort_directory / "out" / name).read_text() for name in tables]
    min((cohort_directory / "out").glob(".*/*.parquet")).write_bytes(b"corrupt")
    assert run_comparison(cohort_directory, *options) == 0
    assert [(cohort_directory / "out" / name).read_text() for name in tables] == first_tables
    assert "enhancement" in first_tables[1]
    assert len(calls) == 8 + 1

    sitk.WriteImage(sitk.ReadImage(cohort_directory / "2_t1.nrrd") * 2, cohort_directory / "2_t1.nrrd")
    assert run_comparison(cohort_directory, *options) == 0
    assert len(calls) == 8 + 1 + 1 and (cohort_directory / "out" / tables[0]).read_text() != first_tables[0]
    (cohort_directory / "custom.yaml").write_text("pipelines: {plain: [], smooth: [{step: susan, sigma_mm: 4}]}")
    assert run_comparison(cohort_directory, *options) == 0
    assert len(calls) == 8 + 1 + 1 + 8 and len(list((cohort_directory / "out").glob(".*/*.parquet"))) == 8


def test_paper_pipelines_compute_common_prefixes_once(cohort_directory, monkeypatch):
    calls = []
    for module, name in ((skull, "segment_brain_by_morphology"), (bias, "correct_bias"), (susan, "denoise_image")):
        monkeypatch.setattr(module, name, lambda image, *_, name=name: calls.append(name) or image)
    assert run_comparison(cohort_directory, "--spacing-mm", 3, "--sequence", "t2") == 0
    # Per patient, skull stripping runs once, and N4 and SUSAN twice each. The reference patient is stripped again.
    assert pd.Series(calls).value_counts().to_dict() == {
        "correct_bias": 8,
        "denoise_image": 8,
        "segment_brain_by_morphology": 5,
    }
    assert [[step.step for step in steps[2:-1]] for steps in PipelinesConfig.from_paper().pipelines.values()] == [
        [],
        ["n4"],
        ["n4", "susan"],
        ["susan"],
        ["susan", "n4"],
    ]
    executed_pipelines = yaml.safe_load((cohort_directory / "out" / "settings.yaml").read_text())["pipelines"]["T2"]
    assert len({tuple(steps[-1]["landmarks"]) for steps in executed_pipelines.values()}) == 1


def test_custom_pipelines_cover_all_sequences_and_regions(cohort_directory):
    (cohort_directory / "custom.yaml").write_text(
        "pipelines:\n  raw:\n  <i>smooth: [{step: susan}]\n  scaled: [{step: z-score}]\n"
    )
    (cohort_directory / "3_t1.nrrd").unlink()
    assert run_comparison(cohort_directory, "--pipelines", cohort_directory / "custom.yaml") == 3
    output_directory = cohort_directory / "out"
    features = (
        pd.read_parquet(output_directory / "features.parquet")
        .set_index(["sequence", "region", "pipeline"])
        .sort_index()
    )
    voxels, labels = (
        sitk.GetArrayFromImage(sitk.ReadImage(cohort_directory / f"2_{name}.nrrd")) for name in ("t2", "seg")
    )
    raw, scaled = (features.loc[("T2", "core", name), [MEAN]].to_numpy() for name in ("raw", "scaled"))
    assert raw[2].item() == pytest.approx(voxels[np.isin(labels, (1, 4))].mean())

    agreement = pd.read_csv(output_directory / "agreement.csv").set_index(["sequence", "region", "pipeline", "feature"])
    assert agreement.at[("T2", "core", "scaled", MEAN), "ccc"] == pytest.approx(compute_ccc(raw, scaled).item())
    assert agreement.at[("T2", "core", "<i>smooth", MEAN), "icc"] > 0.99
    assert agreement.at[("T2", "enhancement", "scaled", MEAN), "lesions"] == 3
    robust = pd.read_csv(output_directory / "robust_counts.csv").set_index(["region", "pipeline"]).loc["core"]
    assert robust[["of", "robust"]].to_numpy().tolist() == [[4, 4], [4, 2]]
    assert read_whitelist(output_directory / "whitelists" / "t2_core.csv").to_dict() == {VOLUME: True, MEAN: False}
    assert pd.read_csv(output_directory / "failures.csv")[["lesion_id", "sequence"]].to_numpy().tolist() == [[3, "T1"]]
    assert pd.read_csv(output_directory / "left_out.csv")[["lesion_id", "region"]].to_numpy().tolist() == [
        [0, "enhancement"]
    ]
    html = (output_directory / "report.html").read_text()
    assert "left out: T1, enhancement" in html
    assert "<i>" not in html


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("--sequence", "flair"), "no column 'flair'"),
        (("--region", "a=1", "--region", "a=2"), "a unique name"),
        (("--reference", "nobody"), "no patient nobody"),
        (("--region", "7"), "no label 7"),
    ],
)
def test_invalid_option_has_specific_error(cohort_directory, capsys, options, expected_message):
    assert run_comparison(cohort_directory, *options) == 2
    assert expected_message in capsys.readouterr().err
    assert not (cohort_directory / "out").exists()
