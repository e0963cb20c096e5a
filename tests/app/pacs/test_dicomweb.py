"""The DICOMweb client against scripted responses. test_orthanc.py covers a real server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from reliomics.app.pacs.dicomweb import WebClient
from reliomics.app.pacs.retry_queue import RetryableError
from reliomics.app.pacs.settings import PeerSettings
from tests.support.pacs_studies import build_item, build_study, encode_dataset

STUDY = build_study(2)
INSTANCE = STUDY.images[0]
JSON_TYPE = "application/dicom+json"
MULTIPART_TYPE = 'multipart/related; type="application/dicom"; boundary=part'
STORED = build_item(ReferencedSOPSequence=[build_item(ReferencedSOPInstanceUID=INSTANCE.SOPInstanceUID)]).to_json()
STORED_XML = f"""<NativeDicomModel>
<DicomAttribute tag="00081199" vr="SQ" keyword="ReferencedSOPSequence"><Item number="1">
<DicomAttribute tag="00081155" vr="UI" keyword="ReferencedSOPInstanceUID"><Value number="1">{INSTANCE.SOPInstanceUID}
</Value></DicomAttribute></Item></DicomAttribute></NativeDicomModel>"""
FOUND = (200, JSON_TYPE, json.dumps([build_item(SOPInstanceUID=INSTANCE.SOPInstanceUID).to_json_dict()]))
NOT_FOUND = (204, "", "")
LOGIN_PAGE = (200, "text/html", "<html>Log in</html>")


def format_failure(reason):
    return build_item(FailedSOPSequence=[build_item(FailureReason=reason)]).to_json()


def encode_multipart(datasets):
    parts = (b"--part\r\nContent-Type: application/dicom\r\n\r\n" + encode_dataset(item) + b"\r\n" for item in datasets)
    return b"".join(parts) + b"--part--\r\n"


@pytest.fixture
def create_client():
    """A function that returns a client of a loopback server with a fixed (status, media type, body) per method."""
    responses = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, media_type, body = responses[self.command]
            self.send_response(status)
            if media_type:
                self.send_header("Content-Type", media_type)
            self.end_headers()
            self.wfile.write(body.encode() if isinstance(body, str) else body)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    def create(**responses_by_method):
        responses.update(responses_by_method)
        return WebClient(PeerSettings(address=f"http://127.0.0.1:{server.server_port}/dicom-web"))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield create
        server.shutdown()


@pytest.fixture
def path(tmp_path):
    (tmp_path / "sr.dcm").write_bytes(encode_dataset(INSTANCE))
    return tmp_path / "sr.dcm"


@pytest.mark.parametrize(
    ("store_response", "search_response"),
    [
        ((200, JSON_TYPE, STORED), NOT_FOUND),
        ((200, "Application/DICOM+JSON; charset=utf-8", STORED), NOT_FOUND),
        ((202, "application/dicom+xml;charset=UTF-8", STORED_XML), NOT_FOUND),
        ((409, f"{JSON_TYPE}; charset=utf-8", format_failure(0x0111)), NOT_FOUND),
        ((409, JSON_TYPE, format_failure(0x0110)), FOUND),
        ((409, "text/plain", "already exists"), FOUND),
        ((200, "", ""), FOUND),
    ],
)
def test_confirmed_instance_counts_as_stored(create_client, path, store_response, search_response):
    assert list(create_client(POST=store_response, GET=search_response).store_files([path])) == [path]


@pytest.mark.parametrize(
    ("store_response", "search_response", "cause"),
    [
        ((409, JSON_TYPE, format_failure(0xA700)), NOT_FOUND, "failure reason A700"),
        ((409, "", ""), (404, "", ""), "did not confirm"),
        ((200, JSON_TYPE, "{truncated"), NOT_FOUND, "did not confirm"),
        (LOGIN_PAGE, LOGIN_PAGE, "did not confirm"),
        ((503, "", ""), FOUND, "HTTP 503"),
    ],
)
def test_unconfirmed_instance_is_retried(create_client, path, store_response, search_response, cause):
    with pytest.raises(RetryableError, match=cause):
        next(create_client(POST=store_response, GET=search_response).store_files([path]))


@pytest.mark.parametrize(
    ("response", "instance_count"),
    [((200, MULTIPART_TYPE, encode_multipart(STUDY.images)), 2), (NOT_FOUND, 0), ((404, "", ""), 0)],
    ids=["200", "204", "404"],
)
def test_retrieval_passes_every_instance(create_client, response, instance_count):
    received = []
    create_client(GET=response).retrieve_images(STUDY.uid, INSTANCE.SeriesInstanceUID, received.append)
    assert len(received) == instance_count


@pytest.mark.parametrize(
    ("response", "cause"),
    [((206, MULTIPART_TYPE, encode_multipart([INSTANCE])), "HTTP 206"), (LOGIN_PAGE, "did not respond with DICOM")],
    ids=["206", "login"],
)
@pytest.mark.parametrize("series_uid", [INSTANCE.SeriesInstanceUID, None], ids=["series", "study"])
def test_incomplete_retrieval_is_retried(create_client, response, cause, series_uid):
    received = []
    with pytest.raises(RetryableError, match=cause):
        create_client(GET=response).retrieve_images(STUDY.uid, series_uid, received.append)
    assert received == []
