import gzip
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nmtflow.corpus import http_transfer
from nmtflow.corpus.http_transfer import download_url
from nmtflow.utils.errors import UserError

BODY = random.Random(0).randbytes(500_000)


class RangeRequestHandler(BaseHTTPRequestHandler):
    """Applies one of `server.faults` to each request: a status code, or "drop" for a cut body."""

    def do_GET(self):
        server, body, headers = self.server, self.server.body, dict(self.server.headers)
        fault = server.faults.pop(0) if server.faults else None
        status, start = 200, int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(start)
        if isinstance(fault, int):
            status, body, headers = fault, b"", {"Retry-After": "7"}
        elif start and server.has_ranges and self.headers["If-Range"] in headers.values():
            span = f"{start}-{len(body) - 1}" if start < len(body) else "*"
            headers["Content-Range"] = f"bytes {span}/{len(body)}"
            status, body = 416 if span == "*" else 206, body[start:]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:70_000] if fault == "drop" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), RangeRequestHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/corpus.tsv?token=secret"
        server.body, server.headers, server.has_ranges = BODY, {"ETag": '"1"'}, True
        server.faults, server.starts, server.delays = [], [], []
        monkeypatch.setattr(http_transfer.time, "sleep", server.delays.append)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("headers", [{"ETag": '"1"'}, {"ETag": 'W/"1"', "Last-Modified": "date"}])
def test_dropped_connections_resume_as_long_as_the_file_grows(server, tmp_path, headers):
    server.headers, server.faults = headers, ["drop"] * 7
    assert download_url(server.url, tmp_path / "file") == "corpus.tsv"
    assert (tmp_path / "file").read_bytes() == BODY
    assert len(set(server.starts)) == 8 and server.starts == sorted(server.starts)


@pytest.mark.parametrize("limitation", ["no ranges", "no validator", "encoded"])
def test_transfer_restarts_if_it_cannot_be_resumed(server, tmp_path, limitation):
    server.faults, server.has_ranges = ["drop"], limitation != "no ranges"
    if limitation == "no validator":
        server.headers = {}
    if limitation == "encoded":
        server.body, server.headers["Content-Encoding"] = gzip.compress(BODY), "gzip"
    download_url(server.url, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == BODY


@pytest.mark.parametrize("is_changed", [False, True])
def test_later_call_resumes_only_an_unchanged_file(server, tmp_path, caplog, is_changed):
    server.faults = ["drop", *[503] * 5]
    with pytest.raises(UserError, match="HTTP 503") as failure:
        download_url(server.url, tmp_path / "file")
    assert server.delays == [1, 7, 7, 8, 16]
    assert "secret" not in caplog.text + str(failure.value)
    if is_changed:
        server.body, server.headers = BODY[::-1], {"ETag": '"2"'}
    for _ in range(2):
        download_url(server.url, tmp_path / "file")
        assert (tmp_path / "file").read_bytes() == server.body
    assert 0 < server.starts[-2] < server.starts[-1] == len(BODY)


def test_client_error_is_not_retried(server, tmp_path):
    server.faults = [401]
    with pytest.raises(UserError, match="HTTP 401"):
        download_url(server.url, tmp_path / "file")
    assert not server.delays
