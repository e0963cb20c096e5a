"""A spool that fills up with images that have no outline, and `reliomics spool purge`."""

import os

import numpy as np
import pytest

from reliomics.app.pacs.health import read_health_error
from reliomics.app.pacs.instances import parse_instance
from reliomics.app.pacs.spool import Spool
from tests.support.cli import run_command
from tests.support.pacs_harness import send_datasets
from tests.support.pacs_studies import build_study, encode_dataset


def build_large_study(slice_count):
    study = build_study(slice_count)
    for image in study.images:
        image.set_pixel_data(np.zeros((400, 400), np.int16), "MONOCHROME2", 16, generate_instance_uid=False)
    return study


@pytest.fixture
def service(small_disk, pacs_factory, service_factory):
    service = service_factory(
        destination=pacs_factory().start().address, spool=str(small_disk / "spool"), min_free_mb=1
    )
    return service.start().wait_until_healthy()


def test_full_spool_is_unhealthy_accepts_outlines_and_recovers_after_purge(service):
    outlined, unoutlined = build_study(), build_large_study(12)
    service.send(outlined.images)
    assert send_datasets(service.port, unoutlined.images)[-1] == 0xA700
    service.wait_until(lambda: "spool purge" in read_health_error(service.spool))

    service.send(outlined.datasets)
    service.wait_for_state(outlined.uid, "done")
    assert service.has_file(unoutlined.images[0]), "the reserve sufficed, so nothing was evicted"

    assert run_command("spool", "purge", service.spool) == 0
    service.wait_until_healthy().send((later := build_large_study(3)).datasets)
    service.wait_for_state(later.uid, "done")


def test_oldest_images_without_outline_are_evicted_once_the_reserve_is_gone(service, small_disk):
    outlined, older, newer = build_study(), build_large_study(3), build_large_study(2)
    service.send([*outlined.images, *older.images, *newer.images])
    disk_stats = os.statvfs(small_disk)
    (small_disk / "filler").write_bytes(bytes(disk_stats.f_bavail * disk_stats.f_frsize))

    service.send([outlined.outline])
    service.wait_for_state(outlined.uid, "done")
    assert "3 images without an outline were deleted" in service.wait_for_state(older.uid, "failed").note
    assert not service.has_file(older.images[0])
    assert all(map(service.has_file, newer.images))


@pytest.mark.parametrize(
    ("options", "expected_counts"),
    [((), [0, 6]), (("--all",), [0, 0]), (("--all", "--older-than", "1"), [5, 6]), (("--study", "{uid}"), [5, 0])],
)
def test_purge_deletes_only_the_selected_studies(tmp_path, options, expected_counts):
    spool, unoutlined, outlined = Spool(tmp_path), build_study(), build_study()
    for file_bytes in map(encode_dataset, [*unoutlined.images, *outlined.datasets]):
        spool.add_instance(parse_instance(file_bytes), file_bytes)
    assert run_command("spool", "purge", tmp_path, *(option.format(uid=outlined.uid) for option in options)) == 0
    assert [len(spool.read_snapshot(study.uid).files) for study in (unoutlined, outlined)] == expected_counts
    assert len(list((tmp_path / "objects").iterdir())) == sum(expected_counts)
    assert run_command("spool", "purge", tmp_path, "--study", "1.2.3") == 2
    spool.close()


def test_rows_without_a_file_are_removed_at_startup(tmp_path):
    spool, study = Spool(tmp_path), build_study()
    for file_bytes in map(encode_dataset, study.images):
        spool.add_instance(parse_instance(file_bytes), file_bytes)
    spool.close()
    next((tmp_path / "objects").iterdir()).unlink()
    spool = Spool(tmp_path)
    assert len(spool.read_snapshot(study.uid).images) == 4
    spool.close()
