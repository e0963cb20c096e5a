"""Starts, monitors and stops the components of the service."""

import logging
import os
import signal
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

from reliomics.app.pacs import health
from reliomics.app.pacs.delivery import ResultDispatcher
from reliomics.app.pacs.dimse import abort_all_associations
from reliomics.app.pacs.listener import DicomListener
from reliomics.app.pacs.retry_queue import RetryableError
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.app.pacs.spool import Spool
from reliomics.app.pacs.study_processor import StudyProcessor
from reliomics.app.pacs.worker import WorkerEngine, WorkerProcess
from reliomics.core.errors import InputError

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.1
_HEARTBEAT_INTERVAL_SECONDS = 1
_MAX_EXPIRY_INTERVAL_SECONDS = 600
_REQUIRED_IDLE_POLL_COUNT = 3
"""A single poll can find every queue idle while a study is moving from one queue to the next."""


def run_service(settings: ServiceSettings, engine: WorkerEngine) -> None:
    """Run until SIGTERM or SIGINT, then drain for up to `settings.drain_seconds`. A second signal ends the drain.

    Raises:
        InputError: The port, spool, output directory or engine settings are unusable.
    """
    _configure_logging()
    received_signals: list[int] = []
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda number, _: received_signals.append(number))
    service = PacsService(settings, engine)
    try:
        while not received_signals:
            service.monitor_components()
            time.sleep(_POLL_INTERVAL_SECONDS)
        log.info("stopping: finishing complete studies for up to drain_seconds=%g", settings.drain_seconds)
        service.stop_accepting()
        deadline = time.monotonic() + settings.drain_seconds
        idle_poll_count = 0
        while idle_poll_count < _REQUIRED_IDLE_POLL_COUNT and len(received_signals) < 2 and time.monotonic() < deadline:
            idle_poll_count = idle_poll_count + 1 if service.is_idle() else 0
            time.sleep(_POLL_INTERVAL_SECONDS)
    finally:
        service.stop()
    log.info("stopped; unfinished studies remain in the spool until the next start")


def _configure_logging() -> None:
    for handler in logging.getLogger("reliomics").handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    # These libraries quote attribute values, including patient names. The service logs every rejection and failure.
    warnings.filterwarnings("ignore", module="pydicom")
    for library in ("pydicom", "pynetdicom", "dicomweb_client"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def _create_output_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from None
    if not os.access(directory, os.W_OK):
        raise InputError(f"cannot write to {directory}: Permission denied")


class PacsService:
    """Owns the spool, the listener, the queues and the workers. The constructor starts all of them."""

    def __init__(self, settings: ServiceSettings, engine: WorkerEngine) -> None:
        self._settings = settings
        self._spool = Spool(settings.spool, settings.min_free_mb)
        _create_output_directory(settings.output_directory)
        dispatcher = ResultDispatcher(settings, self._spool)
        processor = self._processor = StudyProcessor(settings, self._spool, dispatcher.queue.add)
        self._queues = (processor.review_queue, processor.retrieval_queue, processor.run_queue, dispatcher.queue)
        self._listener = DicomListener(
            settings, processor.association_tracker, processor.store_instance, processor.schedule_review
        )
        tls_suffix = " over TLS" if settings.tls else ""
        log.info("listening as %s on %s:%d%s", settings.ae_title, settings.host, settings.port, tls_suffix)

        self._workers = [WorkerProcess(engine) for _ in range(settings.workers)]
        self._has_started_worker = False
        self._fatal_error: Exception | None = None
        self._next_heartbeat_time = self._next_expiry_time = 0.0
        self._data_version: int | None = None
        processor.review_queue.start_consumer(processor.review_study)
        processor.retrieval_queue.start_consumer(processor.retrieve_missing_images)
        dispatcher.queue.start_consumer(dispatcher.deliver_job)
        for worker in self._workers:
            processor.run_queue.start_consumer(
                partial(processor.run_study, worker), ensure_ready=partial(self._ensure_worker_ready, worker)
            )

    def _ensure_worker_ready(self, worker: WorkerProcess) -> bool:
        try:
            if worker.ensure_started():
                log.info("a worker is ready")
                self._has_started_worker = True
        except RetryableError as error:
            if not worker.is_stopped:
                log.warning("worker warm-up failed: %s", error)
        except Exception as error:
            if self._has_started_worker:  # the cause may be transient, such as a full disk
                log.error("cannot start a worker: %s", error)
            else:  # the settings or the installation are invalid; `monitor_components` raises this in the main thread
                self._fatal_error = error
        return worker.is_ready

    def monitor_components(self) -> None:
        """Write the heartbeat, and schedule reviews after external database changes and for expired studies.

        Call it repeatedly from the main thread. It raises the error that prevented the first worker from starting.
        """
        if self._fatal_error:
            raise self._fatal_error
        now = time.monotonic()
        if now >= self._next_heartbeat_time:
            self._next_heartbeat_time = now + _HEARTBEAT_INTERVAL_SECONDS
            if self._data_version != (data_version := self._spool.read_data_version()):
                self._data_version = data_version
                self._processor.schedule_all_reviews()
            with suppress(OSError):  # on a full disk, the stale heartbeat reports the service as unhealthy
                health.write_heartbeat(self._settings.spool, self._find_health_error())
        if now >= self._next_expiry_time:
            self._next_expiry_time = now + min(_MAX_EXPIRY_INTERVAL_SECONDS, self._settings.retention_seconds / 2)
            self._processor.schedule_expired_reviews()

    def _find_health_error(self) -> str:
        if not self._listener.is_alive() or not all(queue.is_alive() for queue in self._queues):
            return "a service thread has terminated: restart the service"
        if not self._processor.can_store_images():
            return "the spool's disk is full, so new images are rejected: free space, or run `reliomics spool purge`"
        return "" if any(worker.is_ready for worker in self._workers) else "no worker is ready yet"

    def stop_accepting(self) -> None:
        """Close the listening socket and remove the heartbeat. Open associations continue."""
        self._listener.stop_accepting()
        health.remove_heartbeat(self._settings.spool)

    def is_idle(self) -> bool:
        """Return whether no instance is arriving and no queue has work that is in progress or due."""
        return self._processor.association_tracker.is_idle() and all(queue.is_idle() for queue in self._queues)

    def stop(self) -> None:
        """Stop immediately. Interrupted work is recovered at the next start, as after a crash."""
        for queue in self._queues:
            queue.stop()
        for worker in self._workers:
            worker.stop()
        abort_all_associations()
        health.remove_heartbeat(self._settings.spool)
