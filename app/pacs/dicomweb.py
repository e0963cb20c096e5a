"""The DICOMweb client: STOW-RS and WADO-RS, with the status codes of PS3.18 sections 10.4 and 10.5."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset, dcmread
from pydicom.errors import InvalidDicomError

from reliomics.app.pacs.dimse import DUPLICATE_SOP_INSTANCE, RETRIEVAL_TIMEOUT_SECONDS, TIMEOUT_SECONDS, StoreCallback
from reliomics.app.pacs.retry_queue import RetryableError
from reliomics.app.pacs.settings import PeerSettings
from reliomics.app.pacs.tls import create_client_context

_PAYLOAD_ERRORS = (AttributeError, EOFError, InvalidDicomError, KeyError, ParseError, TypeError, ValueError)
"""What dicomweb-client raises for a response that is not DICOM, such as a login page."""


class WebClient:
    """Stores by STOW-RS, and retrieves by WADO-RS."""

    def __init__(self, peer: PeerSettings) -> None:
        self._peer = peer
        if peer.tls:
            create_client_context(peer.tls)  # validates the PEM files at startup

    @contextmanager
    def _open_client(self) -> Iterator[DICOMwebClient]:
        peer = self._peer
        with requests.Session() as session:
            # Proxy and CA variables in the environment would override the settings and could reroute patient data.
            session.trust_env = False
            session.headers["Accept"] = "application/dicom+json, application/dicom+xml;q=0.9"
            session.hooks["response"].append(_adapt_response)
            if peer.tls and peer.tls.trusted:
                session.verify = str(peer.tls.trusted)
            if peer.tls and peer.tls.certificate:
                session.cert = (str(peer.tls.certificate), str(peer.tls.key or peer.tls.certificate))
            if peer.username and peer.password_file:
                session.auth = (peer.username, peer.password_file.read_text().strip())
            if peer.token_file:
                session.headers["Authorization"] = f"Bearer {''.join(peer.token_file.read_text().split())}"
            timeout = (TIMEOUT_SECONDS, RETRIEVAL_TIMEOUT_SECONDS)
            client = DICOMwebClient(peer.address.rstrip("/"), session, permissive_uid=True, timeout=timeout)
            client.set_http_retry_params(retry=False)
            try:
                yield client
            except requests.HTTPError as error:
                raise RetryableError(f"{peer.address} responded with HTTP {_get_http_status(error)}") from None
            except requests.RequestException as error:
                raise RetryableError(f"cannot reach {peer.address} ({type(error).__name__})") from None

    def store_files(self, paths: Sequence[Path]) -> Iterator[Path]:
        """Send the files, and yield each path when the PACS confirms that it holds the instance.

        Raises:
            RetryableError: The PACS is unreachable or rejected a file. A rejected file does not block the others.
        """
        errors = []
        with self._open_client() as client:
            for path in paths:
                if error := _store_instance(client, dcmread(path)):
                    errors.append(error)
                else:
                    yield path
        if errors:
            raise RetryableError(f"{self._peer.address} {', and '.join(errors)}")

    def retrieve_images(self, study_uid: str, series_uid: str | None, store_instance: StoreCallback) -> None:
        """Retrieve a series, or the whole study if `series_uid` is None, and pass each instance to `store_instance`.

        Nothing is passed if the PACS has no such images (HTTP 204, 404 or 410).

        Raises:
            RetryableError: The PACS is unreachable, or its response is not DICOM or is partial (HTTP 206). No instance
                of a partial response is passed, since the missing slices could change the result.
        """
        with self._open_client() as client:
            for dataset in self._iter_instances(client, study_uid, series_uid):
                dataset.save_as(buffer := BytesIO())
                store_instance(buffer.getvalue())

    def _iter_instances(self, client: DICOMwebClient, study_uid: str, series_uid: str | None) -> Iterator[Dataset]:
        media_types = (("application/dicom", "*"),)  # any transfer syntax, so that the PACS does not transcode
        try:
            if series_uid:
                yield from client.iter_series(study_uid, series_uid, media_types)
            else:
                yield from client.iter_study(study_uid, media_types)
        except requests.HTTPError as error:
            if _get_http_status(error) not in (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise
        except _PAYLOAD_ERRORS as error:
            raise RetryableError(f"{self._peer.address} did not respond with DICOM ({type(error).__name__})") from None


def _adapt_response(response: requests.Response, **_: Any) -> None:
    """Correct dicomweb-client's handling of a response, before it reads it."""
    if response.request.method == "GET":
        if response.status_code in (HTTPStatus.NO_CONTENT, HTTPStatus.PARTIAL_CONTENT):
            raise requests.HTTPError(response=response)  # it would take either for a complete response
        return
    # It parses a store response only if the media type has no parameters, and discards the payload of a 409.
    response.headers["Content-Type"] = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if response.status_code == HTTPStatus.CONFLICT:
        response.status_code = HTTPStatus.ACCEPTED


def _store_instance(client: DICOMwebClient, dataset: Dataset) -> str:
    """Store one instance. Return "" if the PACS now holds it, and otherwise the reason."""
    class_name = dataset.SOPClassUID.name
    try:
        receipt = client.store_instances([dataset])
    except requests.HTTPError as error:
        return f"rejected {class_name} with HTTP {_get_http_status(error)}"
    except _PAYLOAD_ERRORS:
        receipt = Dataset()
    failure_reasons = [item.get("FailureReason") or 0 for item in receipt.get("FailedSOPSequence") or ()]
    # A login page also returns HTTP 200, so the status alone confirms nothing.
    if failure_reasons == [DUPLICATE_SOP_INSTANCE] or (not failure_reasons and receipt.get("ReferencedSOPSequence")):
        return ""
    # Servers report a duplicate with various reasons, or with none. Reliomics' UIDs are unique, so a search decides.
    if _has_instance(client, dataset):
        return ""
    if failure_reasons:
        return f"rejected {class_name} with failure reason {failure_reasons[0]:04X}"
    return f"did not confirm storage of {class_name}"


def _has_instance(client: DICOMwebClient, dataset: Dataset) -> bool:
    try:
        matches = client.search_for_instances(
            dataset.StudyInstanceUID,
            dataset.SeriesInstanceUID,
            search_filters={"SOPInstanceUID": dataset.SOPInstanceUID},
        )
        return any(Dataset.from_json(match).get("SOPInstanceUID") == dataset.SOPInstanceUID for match in matches)
    except (requests.HTTPError, *_PAYLOAD_ERRORS):
        return False


def _get_http_status(error: requests.HTTPError) -> int | None:
    return getattr(error.response, "status_code", None)
