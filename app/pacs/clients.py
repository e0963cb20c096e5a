"""The DIMSE client for a remote PACS, and the choice between it and the DICOMweb client."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydicom import Dataset, dcmread, uid
from pynetdicom import build_context, build_role, evt, sop_class
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import code_to_category

from reliomics.app.pacs.dicomweb import WebClient
from reliomics.app.pacs.dimse import (
    DUPLICATE_SOP_INSTANCE,
    LOSSLESS_SYNTAXES,
    MAX_PDU_BYTES,
    RETRIEVAL_TIMEOUT_SECONDS,
    StoreCallback,
    configure_connection,
    create_application_entity,
    handle_c_store,
)
from reliomics.app.pacs.retry_queue import RetryableError
from reliomics.app.pacs.settings import PeerSettings
from reliomics.app.pacs.tls import create_client_context

_IMAGE_SOP_CLASSES = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
    uid.PositronEmissionTomographyImageStorage,
    uid.EnhancedPETImageStorage,
    uid.LegacyConvertedEnhancedPETImageStorage,
)
_MOVE_DESTINATION_UNKNOWN = 0xA801


class DimseClient:
    """Stores by C-STORE, and retrieves by C-MOVE or C-GET (`retrieve_method` is "move" or "get")."""

    def __init__(self, peer: PeerSettings, calling_ae_title: str, retrieve_method: str = "move") -> None:
        self._peer = peer
        self._calling_ae_title = calling_ae_title
        self._retrieve_method = retrieve_method
        self._tls_context = create_client_context(peer.tls) if peer.tls else None

    @contextmanager
    def _open_association(
        self, contexts: list[PresentationContext], roles: Sequence[Any] = (), handlers: Sequence[Any] = ()
    ) -> Iterator[Association]:
        called_ae_title, host, port = self._peer.parse_dimse_address()
        try:
            association = create_application_entity(self._calling_ae_title).associate(
                host,
                port,
                contexts,
                called_ae_title,
                max_pdu=MAX_PDU_BYTES,
                ext_neg=list(roles),
                tls_args=(self._tls_context, host) if self._tls_context else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, configure_connection), *handlers],
            )
        except OSError as error:
            raise RetryableError(f"cannot reach {self._peer.address}: {error.strerror}") from None
        if association.is_rejected:
            reason = association.acceptor.primitive.reason_str  # type: ignore[union-attr]
            raise RetryableError(f"{self._peer.address} rejected {self._calling_ae_title}: {reason}")
        if association.rejected_contexts and not association.accepted_contexts:
            raise RetryableError(
                f"{self._peer.address} does not accept {uid.UID(str(contexts[0].abstract_syntax)).name}"
            )
        if not association.is_established:
            raise RetryableError(f"cannot reach {self._peer.address}{' over TLS' if self._tls_context else ''}")
        try:
            yield association
        finally:
            association.release()

    def store_files(self, paths: Sequence[Path]) -> Iterator[Path]:
        """Send the files, and yield each path when the PACS acknowledges it.

        Raises:
            RetryableError: The PACS is unreachable or rejected a file. A rejected file does not block the others.
        """
        datasets = {path: dcmread(path) for path in paths}
        # One context per transfer syntax, so that the files are not transcoded for a PACS that accepts both.
        syntaxes = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
        class_uids = dict.fromkeys(dataset.SOPClassUID for dataset in datasets.values())
        errors = []
        contexts = [build_context(class_uid, syntax) for class_uid in class_uids for syntax in syntaxes]
        with self._open_association(contexts) as association:
            accepted_class_uids = {context.abstract_syntax for context in association.accepted_contexts}
            for path, dataset in datasets.items():
                class_name = dataset.SOPClassUID.name
                if dataset.SOPClassUID not in accepted_class_uids:
                    errors.append(f"does not accept {class_name} (remove it from the `send` setting)")
                elif not association.is_established or "Status" not in (response := association.send_c_store(dataset)):
                    errors.append(f"aborted the association during C-STORE of {class_name}")
                    break
                elif _is_stored(response.Status):
                    yield path
                else:
                    errors.append(f"rejected {class_name} with status {response.Status:04X}")
        if errors:
            raise RetryableError(f"{self._peer.address} {', and '.join(errors)}")

    def retrieve_images(self, study_uid: str, series_uid: str | None, store_instance: StoreCallback) -> None:
        """Retrieve a series, or the whole study if `series_uid` is None.

        C-GET passes each instance to `store_instance`. With C-MOVE, the instances arrive through the listener instead.
        """
        query = Dataset()
        query.QueryRetrieveLevel = "SERIES" if series_uid else "STUDY"
        query.StudyInstanceUID = study_uid
        if series_uid:
            query.SeriesInstanceUID = series_uid
        query_model = getattr(sop_class, f"StudyRootQueryRetrieveInformationModel{self._retrieve_method.title()}")
        contexts, roles, handlers = [build_context(query_model)], [], []
        if self._retrieve_method == "get":
            # One context per transfer syntax, so that the PACS can send each image without transcoding.
            syntaxes = (*LOSSLESS_SYNTAXES, uid.JPEG2000, uid.JPEGExtended12Bit)
            contexts += [build_context(class_uid, syntax) for class_uid in _IMAGE_SOP_CLASSES for syntax in syntaxes]
            roles = [build_role(class_uid, scp_role=True) for class_uid in _IMAGE_SOP_CLASSES]
            handlers = [(evt.EVT_C_STORE, handle_c_store, [store_instance])]
        with self._open_association(contexts, roles, handlers) as association:
            if query_model not in {context.abstract_syntax for context in association.accepted_contexts}:
                raise RetryableError(
                    f"{self._peer.address} does not support C-{self._retrieve_method.upper()}: change `retrieve`"
                )
            association.dimse_timeout = association.network_timeout = RETRIEVAL_TIMEOUT_SECONDS
            if self._retrieve_method == "get":
                *_, (final_response, _) = association.send_c_get(query, query_model)
            else:
                *_, (final_response, _) = association.send_c_move(query, self._calling_ae_title, query_model)
        self._check_retrieval(final_response, is_study_level=series_uid is None)

    def _check_retrieval(self, response: Dataset, *, is_study_level: bool) -> None:
        if "Status" not in response:
            raise RetryableError(f"{self._peer.address} aborted the retrieval")
        if response.Status == _MOVE_DESTINATION_UNKNOWN:
            raise RetryableError(f"{self._peer.address} has no C-MOVE destination {self._calling_ae_title}")
        category = code_to_category(response.Status)
        # A study may contain SOP classes that C-GET did not negotiate, hence a warning. A series must be complete.
        if category != "Success" and not (category == "Warning" and is_study_level):
            raise RetryableError(f"{self._peer.address} ended the retrieval with status {response.Status:04X}")


def _is_stored(status: int) -> bool:
    return status == DUPLICATE_SOP_INSTANCE or code_to_category(status) in ("Success", "Warning")


def create_pacs_client(
    peer: PeerSettings, calling_ae_title: str, retrieve_method: str = "move"
) -> DimseClient | WebClient:
    """Return the client for the protocol of `peer.address`. The other arguments apply only to DIMSE."""
    return WebClient(peer) if peer.is_dicomweb else DimseClient(peer, calling_ae_title, retrieve_method)
