import json

import pytest

from reliomics import InputError
from reliomics.core.output import KIND_FILE, MANIFEST_FILE, stage_output_directory


def publish_files(directory, **files):
    with stage_output_directory(directory) as staging_directory:
        for name, text in files.items():
            (staging_directory / name).parent.mkdir(exist_ok=True)
            (staging_directory / name).write_text(text)


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("[!.]*") if path.is_file()
    }


def test_only_the_earlier_output_is_replaced(tmp_path):
    publish_files(tmp_path, **{"a/1": "old", "b/1": "old", "top": "old"})
    (tmp_path / "a" / "mine").write_text("kept")
    publish_files(tmp_path, **{"c/1": "new", "top": "new"})
    assert read_files(tmp_path) == {"a/mine": "kept", "c/1": "new", "top": "new"}
    assert not (tmp_path / "b").exists()


def test_a_user_file_is_never_overwritten(tmp_path):
    (tmp_path / "top").write_text("mine")
    with pytest.raises(InputError, match="not an earlier output"):
        publish_files(tmp_path, top="new", other="new")
    assert read_files(tmp_path) == {"top": "mine"}


def test_output_of_another_kind_is_kept_until_the_user_deletes_it(tmp_path):
    with stage_output_directory(tmp_path, "a profile") as staging_directory:
        (staging_directory / "model").write_text("trained")
    with pytest.raises(InputError, match="holds a profile, which would be lost"):
        publish_files(tmp_path, top="new")
    assert read_files(tmp_path) == {"model": "trained"}
    (tmp_path / "model").unlink()
    publish_files(tmp_path, top="new")
    assert read_files(tmp_path) == {"top": "new"}


def test_a_failure_leaves_nothing(tmp_path):
    with pytest.raises(RuntimeError), stage_output_directory(tmp_path / "new" / "deeper") as staging_directory:
        (staging_directory / "part").write_text("staged")
        raise RuntimeError
    assert not list(tmp_path.iterdir())


def test_a_manifest_cannot_delete_outside_its_directory(tmp_path):
    publish_files(tmp_path / "out", top="old")
    (tmp_path / "outside").write_text("mine")
    (tmp_path / "out" / MANIFEST_FILE).write_text(json.dumps(["top", "../outside", str(tmp_path / "outside")]))
    publish_files(tmp_path / "out", top="new")
    assert read_files(tmp_path) == {"outside": "mine", "out/top": "new"}


def test_two_runs_cannot_write_to_one_directory_concurrently(tmp_path):
    with stage_output_directory(tmp_path) as staging_directory:
        (staging_directory / "top").write_text("first")
        with pytest.raises(InputError, match="another run"):
            publish_files(tmp_path, top="second")
    assert read_files(tmp_path) == {"top": "first"}


def test_stale_staged_files_are_not_published(tmp_path):
    with stage_output_directory(tmp_path) as staging_directory:
        pass
    staging_directory.mkdir()
    (staging_directory / "stale").write_text("half")
    publish_files(tmp_path, top="new")
    assert {path.name for path in tmp_path.iterdir()} == {"top", KIND_FILE, MANIFEST_FILE}
