"""pynetdicom configuration and event handlers shared by the listener and the DIMSE client."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import AE, _config
from pynetdicom.dul import DULServiceProvider
from pynetdicom.events import Event

from reliomics import __version__
from reliomics.core.errors import InputError

TIMEOUT_SECONDS = 60
DUPLICATE_SOP_INSTANCE = 0x0111
RETRIEVAL_TIMEOUT_SECONDS = 600
"""Some PACS send no pending responses, and the series may first have to be restored from a slow archive."""
MAX_PDU_BYTES = 2**20

LOSSLESS_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.HTJ2KLossless,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000

StoreCallback = Callable[[bytes], object]
"""Stores a DICOM Part 10 file. Raises `InputError` if it is invalid, and `OSError` if it cannot be written."""


def create_application_entity(ae_title: str) -> AE:
    """Return an application entity with the service's timeouts and PDU size."""
    # These pynetdicom options are global only. Its default handlers would format every PDU for the log.
    _config.LOG_HANDLER_LEVEL = "none"
    _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
    ae = AE(ae_title)
    ae.implementation_version_name = f"RELIOMICS_{__version__}"[:16]
    ae.maximum_pdu_size = MAX_PDU_BYTES
    ae.connection_timeout = 10
    ae.acse_timeout = 30
    ae.dimse_timeout = ae.network_timeout = TIMEOUT_SECONDS
    return ae


def get_socket(association: Any) -> socket.socket:
    """Return the TCP or TLS socket of a pynetdicom association."""
    return association.dul.socket.socket


def abort_all_associations() -> None:
    """Close every association of this process. Otherwise an idle peer would keep pynetdicom's threads running."""
    for thread in threading.enumerate():
        if isinstance(thread, DULServiceProvider):
            with suppress(OSError, AttributeError):  # the socket may already be closed
                get_socket(thread.assoc).shutdown(socket.SHUT_RDWR)
            thread.kill_dul()


def configure_connection(event: Event) -> None:
    """Handle `EVT_CONN_OPEN` for an incoming or outgoing connection."""
    connection = get_socket(event.assoc)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Nagle's algorithm delays messages by 40 ms
    connection.settimeout(TIMEOUT_SECONDS)  # otherwise reading a truncated PDU blocks indefinitely
    if event.assoc.is_requestor:
        # Under load, pynetdicom's background poll can consume the response that a sender is blocked on, which then
        # times out. A requestor receives no unsolicited requests, so only blocking reads may return a message.
        dimse: Any = event.assoc.dimse
        get_message = dimse.get_msg
        dimse.get_msg = lambda block=False: get_message(block) if block else (None, None)


def handle_c_store(event: Event, store_instance: StoreCallback) -> Dataset:
    """Handle `EVT_C_STORE`. The response has a success status only after `store_instance` has returned."""
    response = Dataset()
    try:
        store_instance(event.encoded_dataset())
        response.Status = SUCCESS
    except InputError as error:
        response.Status, response.ErrorComment = CANNOT_UNDERSTAND, str(error)[:64]
    except OSError:
        response.Status, response.ErrorComment = OUT_OF_RESOURCES, "the spool is full or cannot be written"
    return response
