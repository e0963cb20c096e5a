"""Deep features, from the pooling of a feature map to a signature that `run` applies."""

import json
import pickle
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import torch
import yaml

from reliomics import assess, extract, validate
from reliomics.cohort.study import Study
from reliomics.core.errors import InputError
from reliomics.features.deep.extraction import extract_deep_features, load_encoder
from reliomics.features.deep.feature_map import FeatureMap, compute_cell_centres
from reliomics.imaging.masks import make_image_like
from reliomics.profiles.profile import Profile, load_profile
from tests.support.bundles import make_phantom, write_bundle, write_series
from tests.support.cli import run_command
from tests.support.ct_cohorts import SMALL_PROFILE_SETTINGS, write_case

transformers = pytest.importorskip("transformers")


def write_encoder(directory, seed=0):
    torch.manual_seed(seed)
    config = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=2, image_size=32, patch_size=4
    )
    transformers.Dinov2Model(config).save_pretrained(directory)
    return str(directory)


def resolve_settings(model):
    return load_profile("generic-ct").settings.with_deep_features(str(model)).deep_features


def test_pooling_equals_the_mean_of_the_upsampled_map():
    rng = np.random.default_rng(0)
    values, masks = rng.normal(size=(2, 3, 4, 5)), rng.random((6, 7, 11, 13)) < 0.3
    positions = tuple(map(compute_cell_centres, masks.shape[1:], values.shape[:3]))
    tensor = torch.tensor(values).permute(3, 0, 1, 2)[None]
    upsampled = torch.nn.functional.interpolate(tensor, masks.shape[1:], mode="trilinear")[0].numpy()
    expected = [upsampled[:, mask].mean(axis=1) for mask in masks]
    np.testing.assert_allclose(FeatureMap(values, positions).pool(masks), expected, atol=1e-5)


@pytest.mark.parametrize(("is_normalised", "expected"), [(True, 0.5), (False, 1.0)])
def test_input_is_normalised_as_the_model_specifies(tmp_path, is_normalised, expected):
    preprocessor = {"do_normalize": is_normalised, "image_mean": [0.75] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    settings, (image, masks) = resolve_settings(write_encoder(tmp_path)), make_phantom()
    maxima = []
    load_encoder(settings.model, None, "cpu", True)._network.register_forward_pre_hook(
        lambda _, __, arguments: maxima.append(arguments["pixel_values"].max().item()), with_kwargs=True
    )
    extract_deep_features(
        image, masks[0], np.array(masks[:1]), settings.model_copy(update={"window": (-3000, -2000)}), "cpu"
    )
    assert maxima == pytest.approx([expected])


def test_one_pass_serves_every_outline(tmp_path):
    settings, (image, masks) = resolve_settings(write_encoder(tmp_path)), make_phantom()
    calls = []
    load_encoder(settings.model, None, "cpu", True)._network.register_forward_hook(lambda *_: calls.append(1))
    outlines = np.array([np.roll(masks[0], shift, axis=2) for shift in range(101)])
    table = extract_deep_features(image, masks[0], outlines, settings, "cpu")
    assert (table.shape, len(calls)) == ((101, 8), 1)
    assert (table.std() > 0).all()
    pd.testing.assert_frame_equal(table[:1], extract_deep_features(image, masks[0], outlines[:1], settings, "cpu"))


@pytest.mark.parametrize("axes", ["RAS", "SPR"])
def test_feature_map_of_a_bundle_is_aligned_with_the_image(tmp_path, axes):
    identity = {"_target_": "torch.nn.Identity"}
    settings = resolve_settings(write_bundle(tmp_path, network=identity, weights={}, axes=axes))
    phantom, masks = make_phantom()
    ramp_hu = np.tensordot([11, 5, 3], np.indices(masks[0].shape), 1) - 800.0  # linear interpolation is exact on it
    table = extract_deep_features(make_image_like(ramp_hu, phantom), masks[0], np.array(masks), settings, "cpu")
    expected_hu = [ramp_hu[mask].mean() for mask in masks]
    np.testing.assert_allclose(table["original_deep_0000"] * 1200 - 1000, expected_hu, atol=0.01)


def test_bundle_of_a_profile_runs_only_if_the_user_names_it(tmp_path):
    marker = tmp_path / "marker"
    network = f"$(__import__('pathlib').Path({str(marker)!r}).touch(), torch.nn.Identity())[1]"
    bundle = write_bundle(tmp_path / "bundle", network=network, weights={})
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS))
    Profile(load_profile(tmp_path / "small.yaml").settings.with_deep_features(str(bundle))).save(tmp_path / "profile")
    (tmp_path / "short.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS | {"deep_features": str(bundle)}))
    (tmp_path / "cohort.csv").write_text(f"patient_id,image,mask\n{write_case(tmp_path, 'P0', 0)}")
    write_series(tmp_path / "in", with_outline=True)
    marker.unlink()
    load_encoder.cache_clear()

    for profile in (tmp_path / "profile", tmp_path / "short.yaml"):
        with pytest.raises(InputError, match="give its directory as --deep-features"):
            assess(tmp_path / "in", profile)
        with pytest.raises(InputError, match="give its directory as --deep-features"):
            extract(tmp_path / "cohort.csv", tmp_path / "study", profile=profile)
    assert not marker.exists()

    (assessment,) = assess(tmp_path / "in", tmp_path / "profile", outlines=2, deep_features=bundle)
    assert marker.exists() and np.isfinite(assessment.features.loc["original_deep_0000", "value"])
    options = {"profile": tmp_path / "profile", "deep_features": bundle, "outlines": 2, "jobs": 1}
    study = extract(tmp_path / "cohort.csv", tmp_path / "study", **options)
    assert study.given["original_deep_0000"].notna().all()
    assert pickle.loads(pickle.dumps(assessment.settings)).deep_features.allows_code  # as sent to a worker
    assert not Study.open(tmp_path / "study").settings.deep_features.allows_code


def test_dinov2_features_equal_its_patch_tokens():
    try:
        settings = resolve_settings("facebook/dinov2-small")
    except InputError as error:
        pytest.skip(str(error))
    hu = np.random.default_rng(0).uniform(-1000, 400, (1, 224, 224)).astype(np.float32)
    mask = np.zeros(hu.shape, bool)
    mask[:, :7, -7:] = True  # the outer quarter of the top right patch, where interpolation is constant
    table = extract_deep_features(sitk.GetImageFromArray(hu), mask, mask[None], settings, "cpu")
    mean, sd = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    pixels = torch.tensor(((hu + 1000) / 1400 - mean) / sd).float()[None]
    with torch.no_grad():
        tokens = transformers.AutoModel.from_pretrained("facebook/dinov2-small")(pixels).last_hidden_state
    np.testing.assert_allclose(table.iloc[0], tokens[0, 16], atol=1e-3)


def test_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"pip install 'reliomics\[deep\]'"):
        resolve_settings(tmp_path)


def test_signature_of_deep_features_goes_from_train_to_run(tmp_path):
    encoder, rng = write_encoder(tmp_path / "encoder"), np.random.default_rng(0)
    rows = [f"{write_case(tmp_path, f'P{n}', n)},{rng.integers(100, 2000)},1" for n in range(30)]
    (tmp_path / "cohort.csv").write_text("\n".join(["patient_id,image,mask,time_days,event", *rows]))
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(SMALL_PROFILE_SETTINGS))
    options = ("--profile", tmp_path / "small.yaml", "--deep-features", encoder, "--outlines", 4, "--jobs", 1)
    assert run_command("extract", tmp_path / "cohort.csv", "-o", tmp_path / "study", *options) == 0
    assert run_command("train", tmp_path / "study", "-o", tmp_path / "model", "--recipe", "ridge") == 0
    profile = load_profile(tmp_path / "model")
    assert profile.settings.deep_features.sha256 == Study.open(tmp_path / "study").settings.deep_features.sha256
    assert any("deep" in name for name in profile.signature.feature_names)
    assert profile.reliability.filter(like="deep", axis=0)["icc"].notna().sum() == 8

    write_series(tmp_path / "in", with_outline=True)
    options = ("--profile", tmp_path / "model", "--outlines", 4, "--all-features")
    assert run_command("run", "-i", tmp_path / "in", "-o", tmp_path / "out", *options) == 0
    report = pd.read_csv(tmp_path / "out/report.csv")
    assert report["status"].tolist() == ["ok"], report["message"][0]
    (moved,) = assess(tmp_path / "in", tmp_path / "model", outlines=4, deep_features=write_encoder(tmp_path / "moved"))
    assert moved.risk.score == pytest.approx(report["risk_score"][0], abs=1e-4)
    options = {"outlines": 2, "jobs": 1, "where": "time_days>900", "deep_features": tmp_path / "moved"}
    shutil.rmtree(encoder)
    load_encoder.cache_clear()
    assert validate(tmp_path / "model", tmp_path / "cohort.csv", tmp_path / "validation", **options).metrics["n"] > 10
    with pytest.raises(InputError, match="digest"):
        assess(tmp_path / "in", tmp_path / "model", deep_features=write_encoder(tmp_path / "other", seed=1))
