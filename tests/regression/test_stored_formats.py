"""Files written by release 0.1.0 must always open and give the results that it gave. Nothing here is ever updated.

Only results that do not depend on newly sampled outlines are compared, so these tests hold across changes to the
samplers and the seeding. New columns and keys are allowed.
"""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
import yaml
from pynetdicom import AE, AllStoragePresentationContexts, evt

import reliomics
from tests.support.snapshots import assert_snapshots_match, read_file, read_table

SAMPLE_DEPENDENT_COLUMNS = r"risk_(low|high|outline_sd)|survival_\dy_(low|high)|mean|sd|p05|p95"


def assert_table_matches(actual_path, expected_path, excluded_pattern=""):
    """Compare the columns of the table at `expected_path`, except those that match `excluded_pattern`."""
    names = pd.read_csv(expected_path).columns
    actual, expected = (read_table(Path(path))["columns"] for path in (actual_path, expected_path))
    expected = {name: expected[name] for name in names[~names.str.fullmatch(excluded_pattern)]}
    assert_snapshots_match(actual, expected, allow_new_keys=True)


@pytest.mark.parametrize("profile", ["profile", "profile-covariates"])
def test_stored_profile_scores_stored_study(run_cli, profile):
    run_cli(f"validate {profile} study -o out --where split=test")
    released = Path(f"results/validate-{profile}")
    assert_table_matches("out/predictions.csv", released / "predictions.csv", "flags")
    actual, expected = (read_file(directory / "metrics.json") for directory in (Path("out"), released))
    for key in ("n", "events", "c_index", "c_index_volume"):
        assert actual[key] == pytest.approx(expected[key]), key


@pytest.mark.parametrize(("name", "profile"), [("run", "profile"), ("run-covariates", "profile-covariates")])
def test_stored_provenance_reproduces_the_results_of_the_given_outline(run_cli, name, profile):
    (provenance_path,) = Path("results", name).glob("*/provenance.json")
    provenance = json.loads(provenance_path.read_text())
    options = [f"--{option} {value}" for option, value in provenance["options"].items() if value is not None]
    options += [f"--covariate {covariate}={value}" for covariate, value in provenance["covariates"].items()]
    run_cli(f"run -i case -o out --profile {profile} {' '.join(options)}")

    for table in ("report.csv", "features.csv"):
        assert_table_matches(Path("out", table), Path("results", name, table), f"message|{SAMPLE_DEPENDENT_COLUMNS}")
    ignored_keys = {"format_version", "message", "rejected", "signature_sha256", "weights_sha256", "device"}
    actual = read_file(Path("out", provenance["series_uid"], "provenance.json"), ignored_keys)
    assert_snapshots_match(actual, read_file(provenance_path, ignored_keys), allow_new_keys=True)


@pytest.mark.parametrize(("sampler", "expected_dice"), [("sampler-geometric", 0.636), ("sampler-learned", 0.665)])
def test_stored_sampler_keeps_its_spread(sampler, expected_dice):
    image, mask = sitk.ReadImage("readers/0_ct.nii"), sitk.ReadImage("readers/0_A.nii")
    samples = reliomics.sample_outlines(image, mask, n=400, seed=0, sampler=sampler).reshape(400, -1)
    given = sitk.GetArrayFromImage(mask).ravel() != 0
    dice = 2 * (samples & given).sum(axis=1) / (samples.sum(axis=1) + given.sum())
    assert dice.mean() == pytest.approx(expected_dice, abs=0.025)  # over 3 standard errors, whatever the seed


@contextmanager
def start_storage_server():
    """Yield the port of a storage SCP on loopback, and the list to which it appends each data set."""
    received = []
    entity = AE("PACS")
    entity.supported_contexts = AllStoragePresentationContexts
    handlers = [(evt.EVT_C_STORE, lambda event: received.append(event.dataset) or 0)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        yield server.server_address[1], received
    finally:
        entity.shutdown()


@contextmanager
def start_service(destination_port):
    """Run `reliomics serve` on the stored spool. Yield its port and a function that waits for a condition."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {
        "port": port,
        "destination": f"PACS@127.0.0.1:{destination_port}",
        "spool": "spool",
        "output": "out",
        "profile": str(Path("profile").resolve()),
        "outlines": 2,
        "send": ["sr", "seg"],
        "quiet_seconds": 1,
        "keep_days": 36500,  # the stored objects must not expire
    }
    Path("serve.yaml").write_text(yaml.safe_dump(settings))
    process = subprocess.Popen([Path(sys.executable).with_name("reliomics"), "serve", "--config", "serve.yaml"])

    def wait_until(condition, timeout_seconds=400):
        deadline = time.monotonic() + timeout_seconds
        while not condition():
            assert process.poll() is None, f"the service exited with code {process.returncode}"
            assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
            time.sleep(0.05)

    try:
        yield port, wait_until
    finally:
        process.kill()
        process.wait()


def test_service_resumes_stored_spool():
    """The spool holds one undelivered SR, and the images of the stored case without its outline."""
    (pending_report,) = (pydicom.dcmread(path) for path in Path("spool/outbox").rglob("*sr.dcm"))
    outline = pydicom.dcmread("case/seg.dcm")
    with start_storage_server() as (destination_port, received), start_service(destination_port) as (port, wait_until):
        wait_until(lambda: pending_report.SOPInstanceUID in [dataset.SOPInstanceUID for dataset in received])
        sender = AE("PACS")
        sender.add_requested_context(outline.SOPClassUID, outline.file_meta.TransferSyntaxUID)
        association = sender.associate("127.0.0.1", port, ae_title="RELIOMICS")
        assert association.send_c_store(outline).Status == 0
        association.release()
        wait_until(lambda: sum(dataset.Modality == "SR" for dataset in received) == 2)
        wait_until(lambda: any(Path("out", outline.StudyInstanceUID).glob("[!.]*/report.csv")))

    (report_path,) = Path("out", outline.StudyInstanceUID).glob("[!.]*/report.csv")
    expected = pd.read_csv("results/run/report.csv").query("roi == 'GTV'")
    assert pd.read_csv(report_path)["risk_score"].item() == pytest.approx(expected["risk_score"].item(), rel=1e-5)
