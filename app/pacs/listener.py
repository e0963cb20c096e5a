"""The Verification and Storage SCP."""

import logging
import ssl
import threading
from collections.abc import Callable, Hashable
from typing import Any

from pynetdicom import ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, build_context, evt, register_uid
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from reliomics.app.pacs.associations import AssociationTracker
from reliomics.app.pacs.dimse import (
    LOSSLESS_SYNTAXES,
    configure_connection,
    create_application_entity,
    get_socket,
    handle_c_store,
)
from reliomics.app.pacs.instances import OUTLINE_SOP_CLASSES
from reliomics.app.pacs.settings import ServiceSettings
from reliomics.app.pacs.tls import create_server_context
from reliomics.core.errors import InputError

log = logging.getLogger(__name__)

MAX_ASSOCIATIONS = 32

# The fields of A-ASSOCIATE-RJ, from PS3.8 table 9-21.
_REJECTED_PERMANENT = 1
_SOURCE_SERVICE_USER = 1
_CALLING_AE_TITLE_NOT_RECOGNISED = 3
_CALLED_AE_TITLE_NOT_RECOGNISED = 7


def _build_supported_contexts() -> dict[str, PresentationContext]:
    """Return a presentation context for Verification and for every storage SOP class, by SOP Class UID.

    A PACS forwards whole studies, so every SOP class is accepted. Lossy transfer syntaxes are listed last, so that a
    sender that offers both never applies lossy compression.
    """
    syntaxes = list(dict.fromkeys((*LOSSLESS_SYNTAXES, *ALL_TRANSFER_SYNTAXES)))
    registered_uids = {str(context.abstract_syntax) for context in AllStoragePresentationContexts}
    for index, unregistered_uid in enumerate(set(OUTLINE_SOP_CLASSES) - registered_uids):
        register_uid(unregistered_uid, f"OutlineStorage{index}", StorageServiceClass)
    class_uids = (Verification, *registered_uids, *OUTLINE_SOP_CLASSES)
    return {class_uid: build_context(class_uid, syntaxes) for class_uid in class_uids}


class DicomListener:
    """Accepts associations from the allowed callers. The constructor starts listening.

    Args:
        settings: The service settings.
        association_tracker: Notified when an association opens or closes.
        store_instance: Called with the bytes of each received file and its association. See `dimse.StoreCallback`.
        on_closed: Called with the UID of each study that an association carried, when that association ends.

    Raises:
        InputError: The address cannot be bound, or the TLS files are invalid.
    """

    def __init__(
        self,
        settings: ServiceSettings,
        association_tracker: AssociationTracker,
        store_instance: Callable[[bytes, Hashable], object],
        on_closed: Callable[[str], None],
    ) -> None:
        self._settings = settings
        self._association_tracker = association_tracker
        self._store_instance = store_instance
        self._on_closed = on_closed
        self._contexts = _build_supported_contexts()

        self._ae = create_application_entity(settings.ae_title)
        self._ae.maximum_associations = MAX_ASSOCIATIONS
        self._ae.add_supported_context(Verification)
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, self._handle_connection_open),
            (evt.EVT_REQUESTED, self._handle_association_request),
            (evt.EVT_C_STORE, self._handle_c_store),
            (evt.EVT_RELEASED, self._handle_association_end, [True]),
            (evt.EVT_ABORTED, self._handle_association_end, [False]),
            (evt.EVT_REJECTED, self._handle_association_end, [False]),
        ]
        tls_context = create_server_context(settings.tls) if settings.tls else None
        try:
            server: Any = self._ae.start_server(
                (settings.host, settings.port), block=False, ssl_context=tls_context, evt_handlers=handlers
            )
        except OSError as error:
            raise InputError(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
        server.daemon_threads = True
        server.socket.listen(MAX_ASSOCIATIONS)
        self._server = server

    def is_alive(self) -> bool:
        """Return whether pynetdicom's acceptor thread is running."""
        return any(thread.name.startswith("AcceptorServer") for thread in threading.enumerate())

    def stop_accepting(self) -> None:
        """Close the listening socket. Open associations continue."""
        self._server.shutdown()

    def _handle_connection_open(self, event: Event) -> None:
        configure_connection(event)
        connection = get_socket(event.assoc)
        if isinstance(connection, ssl.SSLSocket):
            try:
                connection.do_handshake()
            except OSError as error:
                log.warning("TLS handshake failed with %s: %s", event.assoc.requestor.address, error)
                connection.close()

    def _handle_association_request(self, event: Event) -> None:
        association = event.assoc
        request: Any = association.requestor.primitive
        calling_ae_title, called_ae_title = request.calling_ae_title, request.called_ae_title
        address = association.requestor.address
        # If this handler raises, pynetdicom still accepts the association, but only for Verification.
        allowed_callers = self._settings.allowed_callers
        if allowed_callers and not any(
            caller.matches_caller(calling_ae_title.strip(), address) for caller in allowed_callers
        ):
            log.warning("rejected %s@%s: not in allowed_callers", calling_ae_title, address)
            reason = _CALLING_AE_TITLE_NOT_RECOGNISED
        elif called_ae_title.strip() != self._settings.ae_title:
            log.warning(
                "rejected %s@%s: called AE title is %s, expected %s",
                calling_ae_title,
                address,
                called_ae_title,
                self._settings.ae_title,
            )
            reason = _CALLED_AE_TITLE_NOT_RECOGNISED
        else:
            # Set per association, because pynetdicom would deep-copy all of the server's contexts for each one.
            proposed_uids = {context.abstract_syntax for context in request.presentation_context_definition_list}
            association.acceptor.supported_contexts = [
                self._contexts[class_uid] for class_uid in proposed_uids & self._contexts.keys()
            ]
            self._association_tracker.record_open(association)
            return
        association.acse.send_reject(_REJECTED_PERMANENT, _SOURCE_SERVICE_USER, reason)
        association.kill()

    def _handle_c_store(self, event: Event) -> Any:
        return handle_c_store(event, lambda file_bytes: self._store_instance(file_bytes, event.assoc))

    def _handle_association_end(self, event: Event, is_released: bool) -> None:
        for study_uid in self._association_tracker.record_close(event.assoc, is_released=is_released):
            self._on_closed(study_uid)
