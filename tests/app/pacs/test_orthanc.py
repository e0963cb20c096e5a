"""Integration tests against Debian's Orthanc, with the settings and Lua script from compose.yaml."""

import ctypes
import json
import os
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from pydicom import dcmread

from reliomics.app.pacs.dicomweb import WebClient
from reliomics.app.pacs.settings import PeerSettings
from reliomics.phantom import lung_phantom, write_dicom
from tests.support.bundles import write_bundle, write_series
from tests.support.pacs_harness import REPOSITORY_ROOT, find_free_port, wait_until
from tests.support.pacs_studies import build_study, encode_dataset
from tests.support.tools import run_tool

ORTHANC_EXECUTABLE = shutil.which("Orthanc", path=f"{os.environ['PATH']}:/usr/sbin")
DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
CLONE_NEWNET = 0x40000000


@pytest.fixture
def loopback_only():
    """A new network namespace for this thread and its subprocesses, because Orthanc binds every interface."""
    if not (ORTHANC_EXECUTABLE and DICOMWEB_PLUGIN.exists() and shutil.which("ip")):
        pytest.skip("needs Debian's orthanc, orthanc-dicomweb and iproute2")
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as original_namespace:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("creating a network namespace requires root")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
            assert [link["ifname"] for link in links if link] == ["lo"]
            yield
        finally:
            assert libc.setns(original_namespace.fileno(), CLONE_NEWNET) == 0


class OrthancServer:
    def __init__(self, directory):
        self.service_port, self.url = find_free_port(), f"http://127.0.0.1:{(http_port := find_free_port())}"
        settings = json.loads((REPOSITORY_ROOT / "deploy/orthanc.json").read_text()) | {
            "StorageDirectory": str(directory / "archive"),
            "IndexDirectory": str(directory / "archive"),
            "HttpPort": http_port,
            "RegisteredUsers": {"admin": "test"},
            "DicomModalities": {"reliomics": ["RELIOMICS", "127.0.0.1", self.service_port]},
            "LuaScripts": [str(REPOSITORY_ROOT / "deploy/forward.lua")],
            "StableAge": 1,
            "Plugins": [str(DICOMWEB_PLUGIN)],
        }
        self.address = f"ORTHANC@127.0.0.1:{settings['DicomPort']}"
        self.settings, self.directory, self.process = settings, directory, None

    def start(self, **setting_overrides):
        (self.directory / "orthanc.json").write_text(json.dumps(self.settings | setting_overrides))
        log_option = f"--logfile={self.directory / 'orthanc.log'}"
        self.process = subprocess.Popen([ORTHANC_EXECUTABLE, log_option, self.directory / "orthanc.json"])
        wait_until(self._is_responding, get_diagnostics=(self.directory / "orthanc.log").read_text)
        return self

    def _is_responding(self):
        with suppress(requests.RequestException):
            return self.request_json("GET", "/system")
        return None

    def request_json(self, method, path, **options):
        return self.send_request(method, path, **options).json()

    def send_request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            response = session.request(method, self.url + path, auth=("admin", "test"), timeout=30, **options)
        response.raise_for_status()
        return response

    def upload_datasets(self, datasets):
        for dataset in datasets:
            self.request_json("POST", "/instances", data=encode_dataset(dataset))

    def count_instances(self, study):
        """Return the number of instances of each modality in the study."""
        query = {"Level": "Series", "Expand": True, "Query": {"StudyInstanceUID": study}}
        series_list = self.request_json("POST", "/tools/find", json=query)
        return Counter(series["MainDicomTags"]["Modality"] for series in series_list for _ in series["Instances"])

    def list_forwarding_states(self):
        return [job["State"] for job in self.request_json("GET", "/jobs?expand") if job["Type"] == "DicomModalityStore"]


@pytest.fixture
def orthanc(loopback_only, tmp_path):
    orthanc = OrthancServer(tmp_path)
    yield orthanc
    if orthanc.process:
        orthanc.process.kill()
        orthanc.process.wait()


def test_forwarded_study_is_reported_once_without_forwarding_loop(orthanc, service_factory, tmp_path):
    service = service_factory(
        use_real_engine=True,
        port=orthanc.service_port,
        destination=orthanc.address,
        allowed_callers="ORTHANC@localhost",
        outlines=8,
    ).start()
    write_dicom(*lung_phantom(np.random.default_rng(1), 24, spacing_mm=(1.5, 1.5, 4)), tmp_path / "case", "P7")
    datasets = [dcmread(path) for path in (tmp_path / "case").iterdir()]
    study = datasets[0].StudyInstanceUID
    orthanc.start().upload_datasets(datasets)

    job = service.wait_for_state(study, "done").job
    service.wait_until(lambda: f"study {study} was received again unchanged" in service.log)
    assert orthanc.count_instances(study) == {"CT": len(datasets) - 1, "SEG": 2, "SR": 1, "DOC": 1}
    assert orthanc.list_forwarding_states() == ["Success", "Success"]
    assert [entry.state for entry in service.list_entries()] == ["done"]
    service.wait_until(lambda: not list(service.spool.rglob("*.dcm")))

    results_directory = service.spool / "reports" / study / job
    assert pd.read_csv(results_directory / "report.csv")[["patient_id", "roi"]].to_numpy().tolist() == [["P7", "GTV"]]
    assert len(pd.read_csv(results_directory / "features.csv")) > 10
    assert "Phantom" not in service.log
    service.process.terminate()
    assert service.process.wait(30) == 0


@pytest.mark.parametrize("method", ["move", "get", "dicomweb"])
def test_missing_series_is_retrieved(orthanc, service_factory, tmp_path, method):
    pacs, settings = orthanc.address, {"retrieve": method}
    if method == "dicomweb":
        (tmp_path / "password").write_text("wrong\n")
        pacs, settings = {"address": f"{orthanc.url}/dicom-web/", "username": "admin", "password_file": "password"}, {}
    service = service_factory(
        port=orthanc.service_port, destination=pacs, source=pacs, quiet_seconds=600, max_retry_seconds=0.2, **settings
    ).start()
    study = build_study()
    orthanc.start(LuaScripts=[]).upload_datasets(study.datasets)
    service.send([study.outline])
    if method == "dicomweb":
        service.wait_until(lambda: "HTTP 401" in service.list_entries(study.uid)[0].note)
        (tmp_path / "password").write_text("test\n")
    service.wait_for_state(study.uid, "done")
    assert orthanc.count_instances(study.uid) == {"CT": 5, "RTSTRUCT": 1, "SEG": 1, "SR": 1, "DOC": 1}


def test_dicomweb_stores_a_duplicate_and_retrieves_an_unknown_series(orthanc, tmp_path):
    (tmp_path / "password").write_text("test")
    peer = PeerSettings(address=f"{orthanc.url}/dicom-web", username="admin", password_file=tmp_path / "password")
    client, study, path, received = WebClient(peer), build_study(), tmp_path / "image.dcm", []
    orthanc.start(LuaScripts=[])
    path.write_bytes(encode_dataset(study.images[0]))
    assert list(client.store_files([path, path])) == [path, path]
    assert orthanc.count_instances(study.uid) == {"CT": 1}

    client.retrieve_images(study.uid, "1.2.3", received.append)
    assert received == []
    client.retrieve_images(study.uid, None, received.append)
    assert [dcmread(BytesIO(file_bytes)) for file_bytes in received] == study.images[:1]


def test_series_without_outline_is_segmented_until_a_reader_outlines_it(
    orthanc, service_factory, tmp_path, monkeypatch
):
    monkeypatch.setenv("RELIOMICS_FORWARD_ALL", "1")
    rules = {"selections": [{"name": "lung", "conditions": {"Modality": "CT", "SeriesDescription": "Lung"}}]}
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    service = service_factory(
        use_real_engine=True,
        port=orthanc.service_port,
        destination=orthanc.address,
        profile="generic-ct",
        outlines=3,
        send=["sr", "seg"],
        segmenter=str(write_bundle(tmp_path / "bundle")),
        selection_rules=str(tmp_path / "rules.json"),
    ).start()
    orthanc.start()
    studies = {}
    for description in ("Lung", "Head"):
        write_series(tmp_path / description, patient_id=description, with_outline=True)
        images = [dcmread(path) for path in (tmp_path / description).glob("ct*")]
        for image in images:
            image.SeriesDescription = description
        orthanc.upload_datasets(images)
        studies[description] = images[0].StudyInstanceUID

    assert service.wait_for_state(studies["Head"], "done").note == "no series matches the selection rules"
    assert orthanc.count_instances(studies["Head"]) == {"CT": len(images)}
    service.wait_for_state(studies["Lung"], "done")
    assert orthanc.count_instances(studies["Lung"]) == {"CT": len(images), "SEG": 2, "SR": 1}
    query = {"Level": "Instance", "Query": {"SeriesDescription": "Reliomics*"}}
    paths = [tmp_path / identifier for identifier in orthanc.request_json("POST", "/tools/find", json=query)]
    assert len(paths) == 3
    for path in paths:
        path.write_bytes(orthanc.send_request("GET", f"/instances/{path.name}/file").content)
        assert b"unreviewed" in path.read_bytes()
        tool_output = run_tool("dciodvfy", path)
        assert "Segmentation" in tool_output or "Comprehensive3DSR" in tool_output
        assert not [line for line in tool_output.splitlines() if line.startswith("Error")]

    orthanc.upload_datasets([dcmread(tmp_path / "Lung" / "seg.dcm")])
    job = service.wait_for_state(studies["Lung"], "done", count=2).job
    service.wait_until(lambda: f"study {studies['Lung']} was received again unchanged" in service.log)
    assert orthanc.count_instances(studies["Lung"]) == {"CT": len(images), "SEG": 4, "SR": 2}
    assert pd.read_csv(service.spool / "reports" / studies["Lung"] / job / "report.csv")["roi"].tolist() == ["GTV"]
