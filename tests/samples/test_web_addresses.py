"""Files on a web server that the test runs on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from openset.base.errors import OpensetError, UnreadableError
from openset.samples import remote


@pytest.fixture
def answering(monkeypatch):
    """Give the address of a server that answers with these statuses, and then with the last."""
    statuses = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(statuses.pop(0) if statuses[1:] else statuses[0])
            self.send_header("Content-Length", "4")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"body")

    monkeypatch.setattr(remote, "_PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield lambda *some: statuses.extend(some) or f"http://127.0.0.1:{server.server_port}/a.png"
        server.shutdown()


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_asked_again(status, answering):
    assert remote.content_of(answering(status, status, 200)) == b"body"


@pytest.mark.parametrize(
    ("status", "words", "one_file"),
    [(403, "permission denied", True), (404, "no such object", True), (503, "503", False)],
)
def test_each_refusal_has_its_own_cause(status, words, one_file, answering):
    with pytest.raises(OpensetError, match=words) as refusal:
        remote.content_of(address := answering(status))
    assert isinstance(refusal.value, UnreadableError) == one_file
    with pytest.raises(OpensetError, match=words):
        remote.objects_under(address)
