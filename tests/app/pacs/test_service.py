"""End-to-end tests of one service process that uses the stub engine."""

import copy
import json
import time

import pytest
from pydicom import uid

from tests.support.cli import run_command
from tests.support.pacs_harness import MockPacs, ServiceProcess, open_association, send_datasets
from tests.support.pacs_studies import build_instance, build_study

QUIET_SECONDS = 1.5


@pytest.fixture(scope="module")
def pacs():
    pacs = MockPacs().start()
    yield pacs
    pacs.stop()


@pytest.fixture(scope="module")
def service(tmp_path_factory, pacs):
    service = ServiceProcess(
        tmp_path_factory.mktemp("service"),
        destination=pacs.address,
        quiet_seconds=QUIET_SECONDS,
        timeout_seconds=3,
        max_retry_seconds=0.1,
        allowed_callers=["PACS@127.0.0.1", "REMOTE@192.0.2.0/24"],
    )
    yield service.start().wait_until_healthy()
    service.kill()
    assert "zebedee" not in service.log.lower()
    assert "quentin" not in service.log.lower()


def test_c_echo_is_accepted_only_from_allowed_callers(service):
    association = open_association(service.port)
    assert association.send_c_echo().Status == 0
    association.release()
    for calling_ae_title, called_ae_title in (("UNLISTED", "RELIOMICS"), ("REMOTE", "RELIOMICS"), ("PACS", "OTHER")):
        assert open_association(
            service.port, calling_ae_title=calling_ae_title, called_ae_title=called_ae_title
        ).is_rejected
    assert "rejected UNLISTED@127.0.0.1: not in allowed_callers" in service.log


def test_results_are_delivered_and_inputs_are_deleted(service, pacs):
    study = build_study()
    service.send(study.datasets)
    entry = service.wait_for_state(study.uid, "done")
    assert [dataset.Modality for dataset in pacs.received if dataset.StudyInstanceUID == study.uid] == [
        "SEG",
        "DOC",
        "SR",
    ]
    assert pacs.read_engine_inputs(study.uid) == [{"images": 5, "outlines": [study.outline.SOPInstanceUID]}]
    job_directory = service.spool / "reports" / study.uid / entry.job
    assert [path.name for path in job_directory.rglob("*")] == ["report.csv"]
    assert not any(map(service.has_file, study.datasets))


def test_instances_may_arrive_in_any_order_over_several_associations(service, pacs):
    study = build_study()
    for index in (3, 5, 0, 4, 1):
        service.send([study.datasets[index]])
    service.wait_until(lambda: "waiting for 1 of the 5 images" in service.list_entries(study.uid)[0].note)
    assert service.has_file(study.images[0])
    service.send([study.images[2]])
    service.wait_for_state(study.uid, "done")
    assert [inputs["images"] for inputs in pacs.read_engine_inputs(study.uid)] == [5]


def test_outlines_received_together_share_one_report(service, pacs):
    study = build_study()
    second_outline = study.build_corrected_outline()
    service.send([study.outline, *study.images, second_outline])
    service.wait_for_state(study.uid, "done")
    assert [len(inputs["outlines"]) for inputs in pacs.read_engine_inputs(study.uid)] == [2]


def test_images_are_retained_for_outline_received_during_run(service, pacs):
    study = build_study(patient_id="SLOW")
    second_outline = study.build_corrected_outline()
    service.send(study.datasets)
    service.wait_until(lambda: service.list_entries(study.uid)[0].note == "running")
    service.send([second_outline])
    service.wait_for_state(study.uid, "done", 2)
    assert pacs.read_engine_inputs(study.uid)[1] == {"images": 5, "outlines": [second_outline.SOPInstanceUID]}


def test_stale_references_wait_for_quiet_period(service, pacs):
    study = build_study(stale_references=True)
    start_time = time.monotonic()
    service.send(study.datasets)
    service.wait_for_state(study.uid, "done")
    assert time.monotonic() - start_time > QUIET_SECONDS


def test_study_resent_with_results_is_not_rerun(service, pacs):
    study = build_study()
    service.send(study.datasets)
    service.wait_for_state(study.uid, "done")
    resent_datasets = copy.deepcopy(
        [*study.datasets, *(dataset for dataset in pacs.received if dataset.StudyInstanceUID == study.uid)]
    )
    for dataset in resent_datasets:  # a PACS may edit and transcode what it forwards
        dataset.PatientID = "MERGED"
        dataset.file_meta = copy.deepcopy(study.outline.file_meta)
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        dataset.set_original_encoding(None, None)
    service.send(resent_datasets)
    service.wait_until(lambda: not any(map(service.has_file, resent_datasets)))
    assert f"study {study.uid} was received again unchanged" in service.log
    assert [entry.state for entry in service.list_entries(study.uid)] == ["done"]
    assert len(pacs.find_stored(study.uid)) == 1


@pytest.mark.parametrize("new_uid", [True, False])
def test_corrected_outline_gets_new_report(service, pacs, new_uid):
    study = build_study()
    service.send(study.datasets)
    service.wait_for_state(study.uid, "done")
    corrected = study.build_corrected_outline(new_uid=new_uid)
    service.send([*study.datasets, corrected])
    service.wait_for_state(study.uid, "done", 2)
    assert pacs.read_engine_inputs(study.uid)[1] == {"images": 5, "outlines": [corrected.SOPInstanceUID]}


def test_outline_in_other_study_is_matched_to_its_images(service, pacs):
    study = build_study()
    study.outline.StudyInstanceUID = uid.generate_uid()
    service.send([study.outline])
    service.send(study.images)
    service.wait_for_state(study.uid, "done")
    assert not service.list_entries(study.outline.StudyInstanceUID)


def test_other_sop_classes_are_acknowledged_but_not_stored(service):
    dose = build_instance(uid.RTDoseStorage, Modality="RTDOSE", StudyInstanceUID="1.2", SeriesInstanceUID="1.3", Rows=8)
    service.send([dose])
    assert not service.has_file(dose)


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
@pytest.mark.parametrize("keyword", ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"])
def test_invalid_uid_is_rejected(service, keyword):
    image = build_study(1).images[0]
    setattr(image, keyword, "../Zebedee")
    assert send_datasets(service.port, [image]) == [0xC000]
    assert f"{keyword} is missing or is not digits and dots" in service.log


@pytest.mark.parametrize(
    ("patient_id", "expected_note"),
    [
        ("INPUT-ERROR", "ROI 'GTV***' is outside the slice"),
        ("INTERNAL-ERROR", "internal error in Reliomics: KeyError: '***^***'"),
        ("HANGS", "exceeded timeout_seconds=3"),
        ("CRASHES", "interrupted 5 times"),
    ],
)
def test_failed_study_does_not_block_next_study(service, pacs, patient_id, expected_note):
    failing, valid = build_study(patient_id=patient_id), build_study()
    service.send(failing.datasets)
    service.send(valid.datasets)
    assert expected_note in service.wait_for_state(failing.uid, "failed").note
    service.wait_for_state(valid.uid, "done")
    assert not pacs.find_stored(failing.uid)
    assert all(map(service.has_file, failing.datasets))


@pytest.mark.parametrize(("patient_name", "expected_roi_name"), [("王^小明", "GTV***"), ("Li^Na", "GTVLI")])
def test_short_ascii_name_is_redacted_only_as_whole_word(service, patient_name, expected_roi_name):
    study = build_study(patient_id="INPUT-ERROR")
    for dataset in study.datasets:
        dataset.SpecificCharacterSet, dataset.PatientName = "ISO_IR 192", patient_name
    service.send(study.datasets)
    assert service.wait_for_state(study.uid, "failed").note == f"ROI '{expected_roi_name}' is outside the slice"


def test_worker_is_replaced_after_memory_growth(service):
    (original_worker,) = service.wait_until_healthy().workers
    study = build_study(patient_id="LEAKS")
    service.send(study.datasets)
    service.wait_for_state(study.uid, "done")
    service.wait_until(lambda: service.workers not in ([], [original_worker]))


def test_failed_study_is_rerun_when_missing_images_arrive(service, pacs):
    study = build_study(patient_id="NEEDS-5")
    service.send(study.datasets[1:])
    service.wait_for_state(study.uid, "failed")
    service.send(study.images[:1])
    service.wait_for_state(study.uid, "done")
    assert not service.list_entries(study.uid, "failed")


def test_spool_list_retry_and_health_commands(service, capsys):
    failed, waiting = build_study(patient_id="INPUT-ERROR"), build_study()
    service.send([*failed.datasets, *waiting.images])
    first_entry = service.wait_for_state(failed.uid, "failed")
    assert run_command("spool", "list", service.spool, "--json") == 0
    entries_by_study = {entry["study"]: entry for entry in json.loads(capsys.readouterr().out)}
    assert entries_by_study[failed.uid]["state"] == "failed"
    assert entries_by_study[waiting.uid]["note"].startswith("waiting for an outline: 5 images")
    assert run_command("spool", "list", service.spool, "--state", "waiting") == 0
    assert waiting.uid in (text := capsys.readouterr().out)
    assert failed.uid not in text

    assert run_command("spool", "retry", service.spool, "--study", failed.uid) == 0
    assert service.wait_for_state(failed.uid, "failed").job != first_entry.job
    assert run_command("spool", "retry", service.spool, "--study", waiting.uid) == 2
    service.wait_until_healthy()
    assert run_command("spool", "health", service.spool) == 0
    assert run_command("spool", "health", service.directory) == 1
    assert run_command("spool", "list", service.directory) == 2
