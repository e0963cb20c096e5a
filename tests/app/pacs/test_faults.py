"""Fault injection on real service processes: signals, an unreachable PACS and a full disk."""

import os
import random
import signal
import threading
import time

import pytest
from pydicom import uid

from reliomics.app.pacs.health import read_health_error
from tests.support.pacs_harness import open_association, send_datasets, wait_until
from tests.support.pacs_studies import build_study


def test_sigkill_at_each_stage_yields_exactly_one_report(pacs_factory, service_factory):
    pacs = pacs_factory().start()
    service = service_factory(destination=pacs.address, quiet_seconds=0.5).start()
    study = build_study(patient_id="SLOW")

    # During reception. Acknowledged instances are not resent.
    association = open_association(service.port, study.images)
    assert [association.send_c_store(image).Status for image in study.images[:3]] == [0, 0, 0]
    service.kill()
    association.abort()
    service.start().send(study.datasets[3:])

    # During the run. The worker must not outlive the service.
    service.wait_until(lambda: [entry.note for entry in service.list_entries(study.uid)] == ["running"])
    (worker,) = service.workers
    service.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == "zombie")

    # After the PACS has received the SR, but before it responds.
    pacs.on_store = lambda dataset: service.kill() or 0 if dataset.Modality == "SR" else 0
    service.start()
    wait_until(lambda: service.process.poll() is not None)
    pacs.on_store = lambda dataset: 0
    service.start().wait_for_state(study.uid, "done")

    assert [dataset.Modality for dataset in pacs.received] == ["SEG", "DOC", "SR", "SR"]
    assert pacs.received[2] == pacs.received[3]
    assert pacs.read_engine_inputs(study.uid)[0]["images"] == 5
    assert len(list((service.spool / "reports" / study.uid).iterdir())) == 1
    assert not list(service.spool.rglob("*.dcm"))


def test_sigkill_at_random_times_under_load_yields_exactly_one_report(pacs_factory, service_factory):
    pacs = pacs_factory().start()
    service = service_factory(destination=pacs.address, quiet_seconds=0.7, workers=2)
    studies, rng = [], random.Random(0)
    stop_sending = threading.Event()

    def send_continuously():
        while not stop_sending.is_set():
            studies.append(study := build_study(3))
            # Like a PACS, resend the whole study.
            while send_datasets(service.port, study.datasets, timeout_seconds=2) != [0] * 4:
                time.sleep(0.1)

    service.start()
    sender = threading.Thread(target=send_continuously, daemon=True)
    sender.start()
    for _ in range(4):
        received_count = len(pacs.received)
        service.wait_until(lambda received_count=received_count: len(pacs.received) > received_count + 3)
        time.sleep(rng.uniform(0, 0.3))
        service.kill()
        service.start()
    stop_sending.set()
    sender.join(30)
    service.wait_until(lambda: {entry.state for entry in service.list_entries()} == {"done"})
    for study in studies:
        assert [len(pacs.find_stored(study.uid, modality)) for modality in ("SR", "SEG", "DOC")] == [1, 1, 1]
        assert pacs.read_engine_inputs(study.uid)[0]["images"] == 3
        assert len(list((service.spool / "reports" / study.uid).iterdir())) == 1


def test_failed_delivery_is_retried_with_backoff(pacs_factory, service_factory):
    pacs, study = (
        pacs_factory(unsupported_classes=[uid.SegmentationStorage], syntaxes=uid.ImplicitVRLittleEndian),
        build_study(),
    )
    service = service_factory(destination=pacs.address, max_retry_seconds=2).start()
    service.send(study.datasets)
    service.wait_until(lambda: "retrying in 2 s" in service.log)
    assert "retrying in 1 s" in service.log
    assert service.wait_for_state(study.uid, "sending").note == f"cannot reach {pacs.address}"
    assert list((service.spool / "reports").rglob("report.csv"))

    pacs.on_store = lambda dataset: 0xA700 if dataset.Modality == "DOC" else 0
    pacs.start()
    service.wait_until(lambda: "status A700" in service.list_entries(study.uid)[0].note)
    assert "does not accept Segmentation Storage" in service.list_entries(study.uid)[0].note
    assert len(pacs.find_stored(study.uid)) == 1

    service.kill()
    pacs.on_store = lambda dataset: 0
    service.start(send=["sr", "pdf"]).wait_for_state(study.uid, "done")
    assert [dataset.Modality for dataset in pacs.received].count("SR") == 1
    assert len(pacs.find_stored(study.uid, "DOC")) == 1


@pytest.mark.parametrize("reserve_mb", [1, 0])
def test_full_disk_rejects_c_store_until_space_is_freed(small_disk, pacs_factory, service_factory, reserve_mb):
    pacs, study = pacs_factory().start(), build_study()
    service = service_factory(destination=pacs.address, spool=str(small_disk / "spool"), min_free_mb=reserve_mb).start()
    service.send(study.images[:2])
    disk_stats = os.statvfs(small_disk)
    # With reserve_mb=0 the file fits, and the database write fails instead.
    (small_disk / "filler").write_bytes(
        bytes(disk_stats.f_bavail * disk_stats.f_frsize - (500_000 if reserve_mb else 4096))
    )
    assert send_datasets(service.port, study.images[2:]) == [0xA700] * 3
    assert not any(map(service.has_file, study.images[2:]))
    if reserve_mb:
        service.wait_until(lambda: "disk is full" in read_health_error(service.spool))
    (small_disk / "filler").unlink()
    service.send(study.datasets[2:])
    service.wait_for_state(study.uid, "done")
    assert pacs.read_engine_inputs(study.uid)[0]["images"] == 5


def test_sigterm_drains_complete_studies_and_retains_incomplete_ones(pacs_factory, service_factory):
    pacs = pacs_factory().start()
    # quiet_seconds never elapses, so this also verifies that a complete case runs immediately.
    service = service_factory(destination=pacs.address, quiet_seconds=600).start()
    running, queued, arriving, unfinished = build_study(patient_id="SLOW"), build_study(), build_study(), build_study()
    service.send([*running.datasets, *queued.datasets, *unfinished.images])
    association = open_association(service.port, arriving.datasets)
    assert association.send_c_store(arriving.outline).Status == 0

    service.process.send_signal(signal.SIGTERM)
    wait_until(lambda: read_health_error(service.spool).startswith("no service") and "stopping" in service.log)
    assert [association.send_c_store(image).Status for image in arriving.images] == [0] * 5
    association.release()
    assert service.process.wait(30) == 0
    assert [len(pacs.find_stored(study.uid)) for study in (running, queued, arriving, unfinished)] == [1, 1, 1, 0]
    assert all(map(service.has_file, unfinished.images))


def test_expired_instances_are_deleted_and_second_signal_stops_immediately(pacs_factory, service_factory):
    pacs, respond = pacs_factory().start(), threading.Event()
    pacs.on_store = lambda dataset: respond.wait(30)  # blocks delivery until the end of the test
    service = service_factory(destination=pacs.address, quiet_seconds=0.3, keep_days=1 / 86_400).start()
    service.send(build_study().datasets)
    service.wait_until(lambda: pacs.received)
    no_outline, no_images, hanging = build_study(), build_study(), build_study(patient_id="HANGS")
    service.send([*no_outline.images, no_images.outline, *hanging.datasets])
    assert "while waiting for the images of series" in service.wait_for_state(no_images.uid, "failed").note
    service.wait_until(lambda: not any(map(service.has_file, [*no_outline.images, no_images.outline])))

    service.wait_until(lambda: service.list_entries(hanging.uid)[0].note == "running")
    service.process.send_signal(signal.SIGTERM)
    wait_until(lambda: "stopping" in service.log)
    service.process.send_signal(signal.SIGINT)
    assert service.process.wait(10) == 0
    assert all(map(service.has_file, hanging.datasets))
    respond.set()


def test_invalid_profile_terminates_service(pacs_factory, service_factory):
    service = service_factory(use_real_engine=True, destination=pacs_factory().address, profile="no-such-profile")
    service.launch()
    assert service.process.wait(120) == 2
    assert "error: no profile 'no-such-profile'" in service.log
