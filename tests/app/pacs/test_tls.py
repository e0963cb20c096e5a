import shutil
import socket
import ssl
import subprocess

import pytest

from tests.support.pacs_harness import open_association
from tests.support.pacs_studies import build_study

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make certificates")


def create_certificate(directory, name):
    """Write a self-signed certificate and its key to one PEM file, and return the path."""
    path = directory / f"{name}.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -addext subjectAltName=IP:127.0.0.1"
    path.write_bytes(subprocess.check_output(["openssl", "req", *options.split(), "-subj", f"/CN={name}"]))
    return str(path)


def create_tls_context(purpose, certificate_path, trusted_path):
    tls_context = ssl.create_default_context(purpose, cafile=trusted_path)
    tls_context.verify_mode = ssl.CERT_REQUIRED
    if certificate_path:
        tls_context.load_cert_chain(certificate_path)
    return tls_context


def test_listener_and_client_verify_peer_certificates(tmp_path, pacs_factory, service_factory):
    service_pem, pacs_pem, untrusted_pem = (
        create_certificate(tmp_path, name) for name in ("service", "pacs", "untrusted")
    )
    tls = {"certificate": service_pem, "trusted": pacs_pem}
    pacs = pacs_factory(
        tls=(pacs_context := create_tls_context(ssl.Purpose.CLIENT_AUTH, untrusted_pem, service_pem))
    ).start()
    service = service_factory(tls=tls, destination={"address": pacs.address, "tls": tls}, max_retry_seconds=0.2).start()

    assert not open_association(service.port).is_established
    for client_pem in (None, untrusted_pem):
        assert not open_association(
            service.port, tls=create_tls_context(ssl.Purpose.SERVER_AUTH, client_pem, service_pem)
        ).is_established
    study = build_study()
    with socket.create_connection(("127.0.0.1", service.port)):  # a stalled handshake must not block other callers
        service.send(study.datasets, tls=create_tls_context(ssl.Purpose.SERVER_AUTH, pacs_pem, service_pem))

    service.wait_until(lambda: "over TLS" in service.list_entries(study.uid)[0].note)
    assert not pacs.received
    pacs_context.load_cert_chain(pacs_pem)
    service.wait_for_state(study.uid, "done")
    assert len(pacs.find_stored(study.uid)) == 1
