import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from reliomics import InputError
from reliomics.imaging.lesion import Lesion
from reliomics.pipeline.measurement import measure_lesion
from reliomics.profiles.profile import Profile, find_profiles, load_profile
from reliomics.profiles.selection_rules import SelectionRule
from reliomics.sampling.stored import SHIPPED_SAMPLERS_DIRECTORY
from tests.support.dicom_builders import make_tumour


@pytest.fixture
def profile_directory(tmp_path):
    load_profile("lung-ct-paper").save(tmp_path / "mine")
    return tmp_path / "mine"


@pytest.mark.parametrize("name", find_profiles())
def test_a_shipped_profile_round_trips(name, tmp_path):
    profile = load_profile(name.upper())
    profile.save(tmp_path)
    reloaded = load_profile(tmp_path)
    assert (reloaded.name, reloaded.settings, reloaded.signature, reloaded.card) == (
        name,
        profile.settings,
        profile.signature,
        profile.card,
    )
    assert reloaded.reliability is None or reloaded.reliability.equals(profile.reliability)


def test_a_whitelist_saved_by_a_spreadsheet_is_the_same(profile_directory):
    table = pd.read_csv(profile_directory / "reliability.csv").rename(columns=str.upper)
    table["RELIABLE"] = table["RELIABLE"].map({True: "Yes", False: "NO"})
    table.to_csv(profile_directory / "reliability.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    pd.testing.assert_frame_equal(
        load_profile(profile_directory).reliability, load_profile("lung-ct-paper").reliability
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("profile.yaml", "sampler:", "samplr:", "samplr: unknown key"),
        ("profile.yaml", "format_version: 1", "format_version: 3", "upgrade Reliomics"),
        ("profile.yaml", "sampler:", "region: volume\nsampler:", "'region' is a duplicate key"),
        ("profile.yaml", "binWidth", "binwidht", "binwidht"),
        ("profile.yaml", "sampler:", "\tsampler:", "not valid YAML"),
        ("profile.yaml", "high: 200.0", "high: 0", "`preprocessing` is not what the signature was trained with"),
        ("profile.yaml", "binWidth: 17", "binWidth: 25", "`features` is not what"),
        ("reliability.csv", "True", "maybe", "must be true or false"),
        ("reliability.csv", "original_shape2D_Perimeter,", "perimeter,", "not among the features"),
        ("signature.json", "}", "", "not valid JSON"),
    ],
)
def test_an_invalid_profile_is_refused_with_the_cause(profile_directory, file, old, new, cause):
    (profile_directory / file).write_text((profile_directory / file).read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        load_profile(profile_directory)


def test_a_name_that_is_also_a_directory_is_ambiguous(profile_directory, monkeypatch):
    monkeypatch.chdir(profile_directory.parent)
    profile_directory.rename("liver-ct")
    with pytest.raises(InputError, match="both a local directory"):
        load_profile("liver-ct")
    assert (
        load_profile("./liver-ct").name
        == load_profile("liver-ct", models=profile_directory.parent).name
        == "lung-ct-paper"
    )


def test_spellings_of_lung_are_normalised(profile_directory):
    (profile_directory / "profile.yaml").write_text(
        (profile_directory / "profile.yaml").read_text().replace("anatomy: lung", "anatomy: Lungs")
    )
    assert load_profile(profile_directory).settings.anatomy == "lung"


def test_subregions_may_be_added_to_a_trained_profile_but_not_changed(profile_directory):
    file = profile_directory / "profile.yaml"
    file.write_text(file.read_text().replace("subregions: {}", "subregions: {ring: {ring_mm: [0, 5]}}"))
    load_profile(profile_directory).save(profile_directory)
    file.write_text(file.read_text().replace("[0.0, 5.0]", "[0, 6]"))
    with pytest.raises(InputError, match="`subregions` is not what"):
        load_profile(profile_directory)


def test_samplers_of_one_name_are_saved_separately(tmp_path):
    settings, samplers = load_profile("generic-ct").settings, {}
    for sequence, name in (("T1", "geometric"), ("T2", "learned")):
        samplers[sequence] = shutil.copytree(SHIPPED_SAMPLERS_DIRECTORY / name, tmp_path / sequence / "sampler")
    sequences = {sequence: settings.with_sampler(str(path)) for sequence, path in samplers.items()}
    rules = dict.fromkeys(sequences, SelectionRule(require={}))
    update = {"format_version": 2, "sequences": sequences, "selection_rules": rules}
    Profile(settings.model_copy(update=update)).save(tmp_path / "profile")
    for sequence, saved in load_profile(tmp_path / "profile").settings.sequences.items():
        assert Path(saved.sampler, "sampler.json").read_text() == (samplers[sequence] / "sampler.json").read_text()


def test_a_saved_profile_contains_its_sampler(tmp_path):
    sampler_directory = shutil.copytree(SHIPPED_SAMPLERS_DIRECTORY / "learned", tmp_path / "my-readers")
    profile = load_profile("lung-ct")
    replace(profile, settings=profile.settings.model_copy(update={"sampler": str(sampler_directory)})).save(
        tmp_path / "made"
    )
    shutil.rmtree(sampler_directory)
    moved = (tmp_path / "made").rename(tmp_path / "elsewhere")
    assert str(tmp_path) not in (moved / "profile.yaml").read_text()
    load_profile(moved).save(moved)
    image, mask = make_tumour()
    draws = measure_lesion(Lesion(image, mask, "x"), load_profile(moved).settings, outlines=2).draws
    assert draws.sampler == "learned (my-readers)" and draws.weights_sha256
