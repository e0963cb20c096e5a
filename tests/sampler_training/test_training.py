import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from reliomics.core.errors import InputError
from reliomics.sampler_training import trainer
from reliomics.sampler_training.datasets import read_lesions
from reliomics.sampler_training.evaluation import SamplerEvaluationConfig, evaluate_sampler
from reliomics.sampler_training.lesions import extract_largest_slices
from reliomics.sampler_training.training import SamplerTrainingConfig, train_sampler
from reliomics.sampling import sample_outlines
from tests.support.cli import run_command
from tests.support.nodules import make_spherical_nodule, write_multi_reader_cohort

run_sampler_command = partial(run_command, "sampler")
train_on_nodules = partial(train_sampler, trained_on="synthetic nodules")


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    return write_multi_reader_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="module")
def lesions(table_path):
    return read_lesions(table_path)


def interrupt_at_step_two(completed_steps, stage, step, step_count):
    completed_steps.append(step)
    if step == 2:
        raise KeyboardInterrupt


def test_the_commands_train_and_evaluate_from_a_cohort_table(table_path, tmp_path, capsys):
    sampler_directory, report_directory = tmp_path / "custom", tmp_path / "report"
    options = ("-o", sampler_directory, "--split", "all", "--steps", 2, "--width", 4, "--threads", 1)
    assert run_sampler_command("train", table_path, *options) == 0
    assert sorted(path.name for path in sampler_directory.iterdir()) == ["sampler.json", "weights.safetensors"]
    assert run_sampler_command("train", table_path, *options) == 2 and "--replace" in capsys.readouterr().err

    options = ("-o", report_directory, "--sampler", sampler_directory, "--split", "ALL", "--outlines", 8)
    assert run_sampler_command("evaluate", table_path, *options) == 0
    metrics = json.loads((report_directory / "metrics.json").read_text())
    assert (metrics["slice"]["lesions"], metrics["volume"]["lesions"], metrics["features"]["count"]) == (8, 8, 439)
    features = pd.read_csv(report_directory / "features.csv", index_col="feature")
    assert features["coverage"]["original_shape2D_PixelSurface"] == pytest.approx(metrics["slice"]["size_coverage"])
    assert "learned (custom)" in (report_directory / "report.html").read_text()
    assert (report_directory / "outlines.png").exists() and (report_directory / "icc.png").exists()


@pytest.mark.parametrize("layout", ["table", "archive"])
def test_geometric_trains_and_is_evaluated_on_masks_without_images(layout, table_path, lesions, tmp_path, capsys):
    if layout == "table":
        data_path = table_path.with_name("masks.csv")
        pd.read_csv(table_path).drop(columns="image").to_csv(data_path, index=False)
    else:
        data_path, keys = tmp_path / "masks.npz", [f"lesion{index}" for index in range(len(lesions))]
        arrays = {f"{key}_spacing_mm": lesions[0].spacing_mm for key in keys}
        for key, lesion in zip(keys, lesions, strict=True):
            arrays[key] = np.packbits(lesion.masks, axis=0, bitorder="little")[0]
        np.savez(data_path, **arrays)
        patient_ids = [lesion.patient_id for lesion in lesions]
        pd.DataFrame({"key": keys, "patient_id": patient_ids}).to_csv(tmp_path / "lesions.csv", index=False)
    for actual, expected in zip(read_lesions(data_path), lesions, strict=True):
        assert np.array_equal(actual.masks, expected.masks) and not actual.has_image
        assert (actual.patient_id, actual.spacing_mm) == (expected.patient_id, expected.spacing_mm)

    sampler_directory, options = tmp_path / "custom", (data_path, "--split", "all", "-o")
    assert run_sampler_command("train", *options, sampler_directory) == 2
    assert run_sampler_command("evaluate", *options, tmp_path / "report") == 2
    assert capsys.readouterr().err.count("no images") == 2
    assert run_sampler_command("train", *options, sampler_directory, "--kind", "geometric", "--steps", 8) == 0
    assert run_sampler_command("evaluate", *options, tmp_path / "report", "--sampler", sampler_directory) == 0
    metrics = json.loads((tmp_path / "report" / "metrics.json").read_text())
    assert "features" not in metrics and metrics["volume"]["ged"] < metrics["volume"]["ged_given"]


@pytest.mark.parametrize(("kind", "width"), [("learned", 16), ("phiseg", 6)])
def test_interrupted_training_resumes_to_identical_weights(kind, width, lesions, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_SECONDS", 0)
    config = SamplerTrainingConfig(kind=kind, step_count=3, width=width, thread_count=1, device="cpu")
    interrupt = partial(interrupt_at_step_two, completed_steps := [])
    uninterrupted, resumed = tmp_path / "uninterrupted", tmp_path / "resumed"
    train_on_nodules(lesions, uninterrupted, config)
    with pytest.raises(KeyboardInterrupt):
        train_on_nodules(lesions, resumed, config, progress=interrupt)
    with pytest.raises(InputError, match="other data or settings"):
        train_on_nodules(lesions[1:], resumed, config)
    train_on_nodules(lesions, resumed, config, progress=interrupt)
    assert completed_steps == [1, 2, 3]
    assert (resumed / "weights.safetensors").read_bytes() == (uninterrupted / "weights.safetensors").read_bytes()


@pytest.mark.gpu
@pytest.mark.parametrize(("first_device", "second_device"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_training_resumes_on_another_device(first_device, second_device, lesions, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_SECONDS", 0)
    config = SamplerTrainingConfig(step_count=4, width=16, bfloat16=True, device=first_device)
    interrupt = partial(interrupt_at_step_two, completed_steps := [])
    with pytest.raises(KeyboardInterrupt):
        train_on_nodules(lesions, tmp_path, config, progress=interrupt)
    train_on_nodules(lesions, tmp_path, replace(config, device=second_device), progress=interrupt)
    assert completed_steps == [1, 2, 3, 4]
    image, mask, _ = make_spherical_nodule(single_slice=True)
    assert sample_outlines(image, mask, 5, sampler=tmp_path, device="cpu").any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize(
    ("options", "message"), [({"kind": "geometric", "spread": 2}, "apply to a network"), ({"width": 0}, "width")]
)
def test_an_option_that_cannot_take_effect_is_rejected(lesions, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train_on_nodules(lesions, tmp_path, SamplerTrainingConfig(step_count=1, **options))


def test_training_reduces_the_ged(lesions, tmp_path):
    slices, geds = extract_largest_slices(lesions), []
    for step_count in (1, 80):
        train_on_nodules(lesions, tmp_path, SamplerTrainingConfig(step_count=step_count, width=8, thread_count=1))
        evaluation = evaluate_sampler(slices, tmp_path, SamplerEvaluationConfig(outline_count=20))
        geds.append(evaluation.to_metrics()["slice"]["ged"])
    assert geds[1] < 0.9 * geds[0]


def test_the_calibrated_spread_increases_with_inter_reader_variability(tmp_path):
    image, mask, _ = make_spherical_nodule(12, single_slice=True)
    area_sds = []
    for reader_sd_mm in (0.2, 1.2):
        (directory := tmp_path / str(reader_sd_mm)).mkdir()
        slices = extract_largest_slices(read_lesions(write_multi_reader_cohort(directory, 12, reader_sd_mm)))
        train_on_nodules(slices, directory, SamplerTrainingConfig(kind="geometric", step_count=25))
        area_sds.append(sample_outlines(image, mask, sampler=directory).sum(axis=(1, 2, 3)).std())
    assert area_sds[1] > 1.5 * area_sds[0]
