"""Delivers finished results from the outbox to the destination PACS and the output directory."""

import logging
import shutil
from pathlib import Path

from reliomics.app.pacs.clients import create_pacs_client
from reliomics.app.pacs.graph_engine import RESULT_KINDS_BY_FILE_NAME
from reliomics.app.pacs.retry_queue import RetryableError, RetryQueue
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.app.pacs.spool import Spool, fsync_path, fsync_tree

log = logging.getLogger(__name__)


class ResultDispatcher:
    """Handles the queue of jobs to deliver, which starts with the spool's undelivered jobs.

    A DICOM file is deleted from the outbox when the PACS acknowledges it, so a retry sends only the remaining files.
    """

    def __init__(self, settings: ServiceSettings, spool: Spool) -> None:
        self._settings = settings
        self._spool = spool
        self._destination = create_pacs_client(settings.destination, settings.ae_title)
        self.queue = RetryQueue("delivery of job", settings.max_retry_seconds)
        for job_name in spool.list_undelivered_jobs():
            self.queue.add(job_name)

    def deliver_job(self, job_name: str) -> None:
        """Deliver a job to the output directory and to the PACS. A failure of one does not block the other.

        Raises:
            RetryableError: Either delivery failed. The cause is also recorded in the spool.
        """
        study_uid, results_directory = self._spool.locate_results(job_name)
        errors = []
        try:
            _publish_results(results_directory, self._settings.output_directory / study_uid / job_name)
        except OSError as error:
            errors.append(f"cannot write to {self._settings.output_directory}: {error.strerror or error}")
        try:
            self._send_dicom_results(results_directory)
        except (RetryableError, OSError) as error:
            errors.append(str(error))
        if errors:
            message = "; ".join(errors)
            self._spool.record_delivery_error(job_name, message)
            raise RetryableError(message)
        self._spool.mark_delivered(job_name)
        log.info("study %s: job %s delivered to %s", study_uid, job_name, self._settings.destination.address)

    def _send_dicom_results(self, results_directory: Path) -> None:
        file_names = [name for name, kind in RESULT_KINDS_BY_FILE_NAME.items() if kind in self._settings.send]
        if paths := [path for name in file_names for path in sorted(results_directory.rglob(name))]:
            for stored_path in self._destination.store_files(paths):
                stored_path.unlink()


def _publish_results(results_directory: Path, target_directory: Path) -> None:
    """Copy the non-DICOM results to `target_directory`, atomically and at most once."""
    marker_path = results_directory / ".published"
    if marker_path.exists():
        return
    if not target_directory.exists():
        staging_directory = target_directory.with_name(f".{target_directory.name}.partial")
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(parents=True)  # a job may have no files
        for path in results_directory.rglob("[!.]*"):
            if path.is_file() and path.name not in RESULT_KINDS_BY_FILE_NAME:
                staged_path = staging_directory / path.relative_to(results_directory)
                staged_path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, staged_path)
        fsync_tree(staging_directory)
        staging_directory.rename(target_directory)
        fsync_path(target_directory.parent)
        fsync_path(target_directory.parent.parent)
    marker_path.touch()  # a consumer may move `target_directory` away, and a retry must not create it again
