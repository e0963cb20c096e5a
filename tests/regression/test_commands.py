"""Seeded outputs of every command, compared with expected/COMMAND.json. README.md explains how to update them."""

import json
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
import SimpleITK as sitk
import sklearn
import yaml
from packaging.version import Version

from tests.support.snapshots import convert_table, normalise, read_directory

CROSS_VALIDATION = "--folds 3 --rounds 2 --permutations 3"


def snapshot_scenarios(run_cli, scenarios, **options):
    """Run each command line with `-o out/NAME`, and return the snapshot of each output directory by NAME."""
    for name, command_line in scenarios.items():
        run_cli(f"{command_line} -o out/{name}")
    return {name: read_directory(Path("out", name), **options) for name in scenarios}


def test_demo(run_cli, check_snapshot):
    """A network's samples can differ by a voxel between CPUs, so statistics over them are pinned loosely or not."""
    run_cli("demo -o out/report")
    run_cli("demo --cohort 3 --seed 1 -o out/cohort")
    ignored_keys = {"lesion_id", "study_uid", "series_uid", "mean", "sd", "p05", "p95", "icc", "icc_volume_adjusted"}
    images = {path.name: sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in Path("out/cohort/cases").iterdir()}
    snapshot = {
        "report": read_directory(Path("out/report"), ["*.csv"], ignored_keys),
        "cohort": read_directory(Path("out/cohort")),
        "voxel_sums": {name: float(images[name].sum()) for name in sorted(images)},
    }
    check_snapshot("demo", snapshot, tolerance=2e-3)


def write_volume_settings():
    """Write settings for the 3D path, with a filter and subregions."""
    settings = yaml.safe_load(Path("settings.yaml").read_text()) | {
        "preprocessing": [],
        "region": "volume",
        "subregions": {"ring": {"ring_mm": [0, 4]}, "densest": {"percentile": [50, 100]}},
        "features": {
            "imageType": {"Original": {}, "LoG": {"sigma": [3.0]}},
            "featureClass": {"shape": ["MeshVolume"], "firstorder": ["Mean"], "ngtdm": ["Busyness"]},
        },
    }
    Path("volume.yaml").write_text(yaml.safe_dump(settings))


def test_run(run_cli, check_snapshot):
    write_volume_settings()
    run = "run -i case --outlines 8"
    covariates = "--covariate age=71 --covariate stage=II --covariate scanner=Y"
    scenarios = {
        "default": f"{run} --profile profile --pdf",
        "covariates": f"{run} --profile profile-covariates {covariates} --roi GTV --seed 3 --all-features",
        "volume": f"{run} --profile volume.yaml --roi GTV-2 --sampler erode-dilate",
    }
    check_snapshot("run", snapshot_scenarios(run_cli, scenarios))


def test_extract(run_cli, check_snapshot):
    write_volume_settings()
    table = pd.read_csv("readers/cohort.csv").head(6)
    table.to_csv("readers/two.csv", index=False)
    missing_image = table.head(1).assign(patient_id="R9", image="missing.nii")
    pd.concat([table, missing_image]).to_csv("readers/one-missing.csv", index=False)
    options = "--outlines 3 --jobs 1"
    run_cli(f"extract readers/one-missing.csv -o out/sampled --profile settings.yaml --seed 2 {options}", exit_code=3)
    run_cli(f"extract readers/two.csv -o out/readers --profile volume.yaml --sampler readers {options}")
    run_cli(f"extract case -o out/dicom --profile settings.yaml --roi GTV {options}")
    snapshot = {}
    for study in sorted(Path("out").iterdir()):
        files = read_directory(study, ["*.csv", "*.json", ".*"])
        # Files in outlines/ are named by a cache key that includes the code digest.
        snapshot[study.name] = {name: content for name, content in files.items() if not name.startswith("outlines/")}
        outlines = pd.read_parquet(study / "outlines").sort_values("lesion_id", kind="stable")
        snapshot[study.name]["outlines"] = convert_table(outlines)
    check_snapshot("extract", snapshot)


def write_icc_table():
    """Write a table with two columns of ICCs for the features of the stored study."""
    features = pd.read_csv("study/features.csv").columns[1:]
    ranks = pd.Series(range(len(features)), pd.Index(features, name="feature"))
    pd.DataFrame({"A": 1 - ranks / 64, "B": 0.75 + ranks % 5 / 16}).to_csv("iccs.csv")


def test_reliability(run_cli, check_snapshot):
    write_icc_table()
    scenarios = {
        "default": "reliability study",
        "combined": "reliability study iccs.csv:A --compare iccs.csv:B --combine all --threshold 0.8 --resamples 50"
        " --seed 1 --save-profile whitelisted",
    }
    snapshot = snapshot_scenarios(run_cli, scenarios)
    check_snapshot("reliability", snapshot | {"profile": read_directory(Path("whitelisted"))})


def test_profile(run_cli, check_snapshot):
    write_icc_table()
    scenarios = {
        "whitelist": "profile settings.yaml --icc iccs.csv --column A --column B --threshold 0.85",
        "settings-only": "profile generic-ct",
    }
    check_snapshot("profile", snapshot_scenarios(run_cli, scenarios))


def test_train(run_cli, check_snapshot):
    train = f"train study {CROSS_VALIDATION}"
    scenarios = {
        "default": train,
        "paper": f"{train} --recipe paper --where site=A --ranking-only",
        "covariates": f"{train} --covariate age --covariate stage --combat scanner --volume-normalised --seed 1",
        "nested": f"{train} --recipe volume --recipe default --where split=train --strata scanner",
    }
    check_snapshot("train", snapshot_scenarios(run_cli, scenarios, pinned=["*.json", "*.csv", ".*"]))


def test_validate(run_cli, check_snapshot):
    scenarios = {
        "recalibrate": "validate profile study --where split=test --recalibrate recalibrated",
        "overlap": "validate profile-covariates study --where site=A --seed 1",
    }
    snapshot = snapshot_scenarios(run_cli, scenarios)
    check_snapshot("validate", snapshot | {"profile": read_directory(Path("recalibrated"), ["*.json", ".*"])})


@pytest.mark.skipif(
    Version(sklearn.__version__) < Version("1.9"),
    reason="scikit-learn before 1.9 chooses another split at one node of the pinned forest",
)
def test_classify(run_cli, check_snapshot):
    classify = "classify study --jobs 1 --rounds 1 --permutations 2"
    scenarios = {
        "default": f"{classify} --target grade --folds 3 --rounds 2",
        "hold-out": f"{classify} --target ki67 --cut 20 --hold-out split=test --folds 3 --model svm --selection rfe",
        "compare": f"{classify} --target subtype --compare --folds 2 --features 3 --across-sites --model lda --seed 1",
    }
    check_snapshot("classify", snapshot_scenarios(run_cli, scenarios))


def test_compare_preprocessing(run_cli, check_snapshot):
    run_cli("demo --cohort 3 --brain -o brains")
    classes = {"firstorder": ["Mean", "Variance"], "glcm": ["Contrast"]}
    Path("params.yaml").write_text(yaml.safe_dump({"featureClass": classes}))
    options = "--sequence flair --region whole=1+2+4 --region core=1+4 --params params.yaml --spacing-mm 5 --jobs 1"
    run_cli(f"compare-preprocessing brains/cohort.csv -o out {options}")
    files = read_directory(Path("out"), ["*.csv", "features.parquet", "settings.yaml", ".reliomics-kind"])
    public_files = {name: content for name, content in files.items() if not name.startswith(".") or content}
    check_snapshot("compare-preprocessing", public_files, tolerance=1e-3)  # N4 is iterative, in single precision


def test_sampler(run_cli, check_snapshot):
    train = "sampler train readers/cohort.csv --split all --threads 1"
    evaluate = "sampler evaluate readers/cohort.csv --split all --profile settings.yaml --outlines 6"
    scenarios = {
        "train-geometric": f"{train} --kind geometric --steps 4 --seed 1",
        "train-learned": f"{train} --steps 2 --width 4",
        "evaluate": f"{evaluate} --sampler sampler-geometric",
    }
    check_snapshot("sampler", snapshot_scenarios(run_cli, scenarios))


def test_spool(run_cli, check_snapshot, capsys):
    def list_entries(options=""):
        capsys.readouterr()
        run_cli(f"spool list spool --json {options}")
        entries = json.loads(capsys.readouterr().out)
        return [entry | {"time": int(datetime.fromisoformat(entry["time"]).timestamp())} for entry in entries]

    snapshot = {"all": list_entries(), "failed": list_entries("--state failed")}
    run_cli("spool health spool", exit_code=1)
    run_cli("spool retry spool --all")
    check_snapshot("spool", normalise(snapshot | {"after-retry": list_entries()}))
