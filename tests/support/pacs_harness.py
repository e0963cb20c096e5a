"""Runs the service in a subprocess, with a mock PACS as its peer. Both listen on loopback."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml
from pydicom import uid
from pynetdicom import AE, build_context, evt, sop_class

from reliomics.app.pacs.dimse import configure_connection, create_application_entity
from reliomics.app.pacs.health import read_health_error
from reliomics.app.pacs.queries import list_entries

REPOSITORY_ROOT = Path(__file__).parents[2]
SR_CLASSES = (uid.Comprehensive3DSRStorage, uid.ComprehensiveSRStorage, uid.EnhancedSRStorage)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout_seconds=40, get_diagnostics=lambda: ""):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s\n{get_diagnostics()}"
        time.sleep(0.02)
    return result


def open_association(port, datasets=(), *, calling_ae_title="PACS", called_ae_title="RELIOMICS", tls=None):
    class_syntax_pairs = {(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID) for dataset in datasets}
    return create_application_entity(calling_ae_title).associate(
        "127.0.0.1",
        port,
        [build_context(sop_class.Verification), *(build_context(*pair) for pair in class_syntax_pairs)],
        called_ae_title,
        tls_args=tls and (tls, "127.0.0.1"),
        evt_handlers=[(evt.EVT_CONN_OPEN, configure_connection)],
    )


def send_datasets(port, datasets, *, timeout_seconds=30, **options):
    """Send `datasets` over one association. Return the C-STORE status of each, or None where no response came."""
    association = open_association(port, datasets, **options)
    association.dimse_timeout = association.acse_timeout = timeout_seconds
    statuses = []
    for dataset in datasets:
        try:
            statuses.append(association.send_c_store(dataset).get("Status"))
        except RuntimeError:  # the association has ended
            statuses.append(None)
    association.release()
    return statuses


class ServiceProcess:
    """`reliomics serve` in a subprocess. It uses the stub engine unless `use_real_engine` is set."""

    def __init__(self, directory, *, use_real_engine=False, **settings):
        self.directory, self.use_real_engine = directory, use_real_engine
        self.settings = {"port": find_free_port(), "spool": str(directory / "spool"), "quiet_seconds": 1} | settings
        self.port, self.spool = self.settings["port"], Path(self.settings["spool"])
        self.process = None

    def start(self, **setting_overrides):
        """Launch the service, and wait until it listens."""
        self.settings |= setting_overrides
        start_count = self.log.count("listening as")
        self.launch()
        self.wait_until(lambda: self.log.count("listening as") > start_count)
        return self

    def launch(self):
        config_path = self.directory / "serve.yaml"
        config_path.write_text(yaml.safe_dump(self.settings))
        command = ["-m", "tests.support.pacs_stub_engine"]
        if self.use_real_engine:
            command = ["-c", "from reliomics.app.cli import main; main()", "serve", "--config"]
        with (self.directory / "log").open("a") as log_file:
            self.process = subprocess.Popen(
                [sys.executable, *command, config_path], cwd=REPOSITORY_ROOT, stdout=log_file, stderr=log_file
            )

    def wait_until(self, condition, timeout_seconds=None):
        def check_condition():
            result = condition()
            assert result or self.process.poll() is None, self.log
            return result

        return wait_until(check_condition, timeout_seconds or (400 if self.use_real_engine else 40), lambda: self.log)

    def wait_until_healthy(self):
        self.wait_until(lambda: not read_health_error(self.spool))
        return self

    def wait_for_state(self, study_uid, state, count=1):
        self.wait_until(lambda: len(self.list_entries(study_uid, state)) >= count)
        return self.list_entries(study_uid, state)[-1]

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def send(self, datasets, **options):
        assert send_datasets(self.port, datasets, **options) == [0] * len(datasets), self.log

    def list_entries(self, study_uid=None, state=None):
        return [
            entry
            for entry in list_entries(self.spool)
            if study_uid in (None, entry.study) and state in (None, entry.state)
        ]

    def has_file(self, dataset):
        """Return whether the spool directory contains a file of `dataset`, regardless of the database."""
        instance_uid = dataset.SOPInstanceUID.encode()
        try:
            return any(
                b"\x08\x00\x18\x00" in (header := path.read_bytes()[:600]) and instance_uid in header
                for path in self.spool.rglob("*.dcm")
            )
        except FileNotFoundError:
            return self.has_file(dataset)

    @property
    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if child.status() != "zombie" and "spawn_main" in " ".join(child.cmdline())]

    @property
    def log(self):
        return (self.directory / "log").read_text() if (self.directory / "log").exists() else ""


class MockPacs:
    """Appends stored instances to `received`, and serves C-MOVE and C-GET from `archive`."""

    def __init__(self, *, unsupported_classes=(), tls=None, syntaxes=None):
        self.port, self.received, self.archive, self.requested_study_uids = find_free_port(), [], [], []
        self.address = f"PACS@127.0.0.1:{self.port}"
        self.move_destination_port = None
        self.on_store = lambda dataset: 0
        self._unsupported_classes, self._tls, self._syntaxes, self._server = unsupported_classes, tls, syntaxes, None

    def start(self):
        ae = AE("PACS")
        for class_uid in (*SR_CLASSES, uid.SegmentationStorage, uid.EncapsulatedPDFStorage, uid.CTImageStorage):
            if class_uid not in self._unsupported_classes:
                ae.add_supported_context(class_uid, self._syntaxes, scu_role=True, scp_role=True)
        ae.add_supported_context(sop_class.StudyRootQueryRetrieveInformationModelMove)
        ae.add_supported_context(sop_class.StudyRootQueryRetrieveInformationModelGet)
        ae.add_requested_context(uid.CTImageStorage, uid.ExplicitVRLittleEndian)
        handlers = [
            (evt.EVT_CONN_OPEN, configure_connection),
            (evt.EVT_C_STORE, self._handle_c_store),
            (evt.EVT_C_MOVE, self._handle_c_move),
            (evt.EVT_C_GET, self._handle_c_get),
        ]
        self._server = ae.start_server(("127.0.0.1", self.port), False, self._tls, handlers)
        return self

    def stop(self):
        if self._server:
            self._server.ae.shutdown()
            self._server = None

    def _handle_c_store(self, event):
        self.received.append(event.dataset)
        return self.on_store(event.dataset)

    def _handle_c_move(self, event):
        options = {"ae_title": event.move_destination, "evt_handlers": [(evt.EVT_CONN_OPEN, configure_connection)]}
        yield ("127.0.0.1", self.move_destination_port, options) if self.move_destination_port else (None, None)
        yield from self._handle_c_get(event)

    def _handle_c_get(self, event):
        query = event.identifier
        self.requested_study_uids.append(query.StudyInstanceUID)
        matches = [
            dataset
            for dataset in self.archive
            if dataset.StudyInstanceUID == query.StudyInstanceUID
            and query.get("SeriesInstanceUID") in (None, dataset.SeriesInstanceUID)
        ]
        yield len(matches)
        for dataset in matches:
            yield 0xFF00, dataset

    def find_stored(self, study_uid, modality="SR"):
        """Return the received instances of a study and modality, deduplicated by SOP Instance UID."""
        matches = (
            dataset
            for dataset in list(self.received)
            if (dataset.StudyInstanceUID, dataset.Modality) == (study_uid, modality)
        )
        return list({dataset.SOPInstanceUID: dataset for dataset in matches}.values())

    def read_engine_inputs(self, study_uid):
        """Return the image count and outline UIDs that the stub engine recorded in each SR of a study."""
        return [json.loads(report.ImageComments) for report in self.find_stored(study_uid)]
