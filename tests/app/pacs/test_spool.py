import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from reliomics.app.pacs.associations import IdleState
from reliomics.app.pacs.instances import parse_instance
from reliomics.app.pacs.queries import list_entries
from reliomics.app.pacs.readiness import plan_study
from reliomics.app.pacs.spool import Spool
from reliomics.core.errors import InputError
from tests.support.pacs_studies import build_study, encode_dataset


def store_dataset(spool, dataset):
    spool.add_instance(parse_instance(file_bytes := encode_dataset(dataset)), file_bytes)


def build_study_with_fixed_uids():
    study = build_study(1)
    study.outline.SOPInstanceUID = "1.2.9"
    for dataset in study.datasets:
        dataset.StudyInstanceUID = "1.2"
    return study


def test_format_1_spool_opens_with_its_history(tmp_path):
    with closing(sqlite3.connect(tmp_path / "spool.db")) as database:
        database.executescript((Path(__file__).parent / "spool_format_1.sql").read_text())
    with closing(Spool(tmp_path)) as spool:
        assert spool.list_undelivered_jobs() == [list_entries(tmp_path)[0].job]
        for dataset in build_study_with_fixed_uids().datasets:
            store_dataset(spool, dataset)
        snapshot = spool.read_snapshot("1.2")
        assert plan_study(snapshot.outlines, snapshot.images, snapshot.previous_runs, IdleState.QUIET, None).unchanged


def test_newer_format_is_rejected(tmp_path):
    with closing(sqlite3.connect(tmp_path / "spool.db")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2"):
        Spool(tmp_path)


def test_spool_lock_is_exclusive(tmp_path):
    with closing(Spool(tmp_path)), pytest.raises(InputError, match="another service"):
        Spool(tmp_path)


def test_directory_with_unrelated_files_is_rejected_and_unchanged(tmp_path):
    (tmp_path / "scratch" / "thesis").mkdir(parents=True)
    with pytest.raises(InputError, match="is not a spool"):
        Spool(tmp_path)
    assert (tmp_path / "scratch" / "thesis").exists()


def test_file_and_directory_are_synced_before_commit(tmp_path, monkeypatch):
    study, fsync_calls = build_study(1), []
    with closing(Spool(tmp_path)) as spool:

        def record_fsync(descriptor):
            fsync_calls.append(
                (Path(f"/proc/self/fd/{descriptor}").readlink(), len(spool.read_snapshot(study.uid).files))
            )

        monkeypatch.setattr(os, "fsync", record_fsync)
        store_dataset(spool, study.images[0])
    (path,) = (tmp_path / "objects").iterdir()
    assert fsync_calls == [(path, 0), (path.parent, 0)]


def test_resent_image_survives_removal_from_older_snapshot(tmp_path):
    study = build_study(2)
    with closing(Spool(tmp_path)) as spool:
        for image in study.images:
            store_dataset(spool, image)
        original_files = spool.read_snapshot(study.uid).files
        store_dataset(spool, study.images[0])
        spool.remove_instances(original_files)
        assert [image.uid for image in spool.read_snapshot(study.uid).images] == [study.images[0].SOPInstanceUID]
    assert [path.read_bytes() for path in (tmp_path / "objects").iterdir()] == [encode_dataset(study.images[0])]
