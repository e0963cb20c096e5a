"""TLS contexts for the listener and the clients: TLS 1.2 or later, with peer certificate verification."""

import ssl
from typing import Any

from reliomics.app.pacs.settings import TlsSettings
from reliomics.core.errors import InputError


class _DeferredHandshakeContext(ssl.SSLContext):
    """Skips the handshake in pynetdicom's single acceptor thread, where one stalled caller would block all others."""

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        options["do_handshake_on_connect"] = False
        return super().wrap_socket(*args, **options)


def create_server_context(tls: TlsSettings) -> ssl.SSLContext:
    """Return the listener's context. If `tls.trusted` is set, callers must present a certificate that it verifies.

    The connection's own thread must call `do_handshake`.
    """
    context = _DeferredHandshakeContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED if tls.trusted else ssl.CERT_NONE
    context.num_tickets = 0  # pynetdicom would treat a session ticket as the start of a PDU, and block
    return _load_certificates(context, tls)


def create_client_context(tls: TlsSettings) -> ssl.SSLContext:
    """Return a context that verifies the server's host name and certificate against `tls.trusted` or system CAs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not tls.trusted:
        context.load_default_certs()
    return _load_certificates(context, tls)


def _load_certificates(context: ssl.SSLContext, tls: TlsSettings) -> ssl.SSLContext:
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key, password="")
        if tls.trusted:
            context.load_verify_locations(tls.trusted)
    except OSError as error:
        paths = ", ".join(str(path) for path in (tls.certificate, tls.key, tls.trusted) if path)
        raise InputError(f"cannot use the TLS files {paths}: {error}; expected PEM, with an unencrypted key") from None
    return context
