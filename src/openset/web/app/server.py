"""The app's HTTP server, which only this machine can reach.

Every address starts with a secret token that only this user was shown, which keeps other users of
the machine out.
"""

import json
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from hmac import compare_digest
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from openset.base.errors import OpensetError, cause_of
from openset.web.app.news import plain_sentence
from openset.web.app.routes import JPEG, JSON, Reply, Routes
from openset.web.app.workspace import Workspace
from openset.web.origins import is_own_request

# The largest bodies that a request may have, and the size of the pieces in which they are read.
_MOST_JSON_BYTES = 2**24
_MOST_MODEL_BYTES = 2**32
_BYTES_AT_ONCE = 2**20
# These keep the token from other sites, and keep those from showing the app's page or pictures.
_HEADERS = {
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class AppServer(ThreadingHTTPServer):
    """Serves the app at 127.0.0.1, with a thread for each connection.

    Parameters
    ----------
    workspace : Workspace
        The projects that the page works on.
    port : int
        The port to listen on, or 0 for any free one.

    Attributes
    ----------
    root : Root
        The folder that the app was opened on.
    routes : Routes
        Answers the requests that are let through.
    token : str
        The secret with which every request's path must start.
    url : str
        The page's whole address, including the token.

    Raises
    ------
    OpensetError
        If the port cannot be used.
    """

    request_queue_size = 64
    # On Windows this option would let the app take a port that another program listens on.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, workspace: Workspace, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise OpensetError(
                f"cannot listen on port {port}: {cause_of(error)}; change --port"
            ) from error
        self.root = workspace.root
        self.routes = Routes(workspace)
        self.token = secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.token}/"


class _Handler(BaseHTTPRequestHandler):
    """Checks each request's token and origin, reads its body, and hands it to the routes."""

    server: AppServer
    protocol_version = "HTTP/1.1"
    timeout = 60
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._answer(self.server.routes.get)

    def do_POST(self) -> None:
        self._answer(self._post)

    def handle(self) -> None:
        with suppress(ConnectionError):  # as when the user scrolls past a picture
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since each line would hold the token."""

    def _post(self, route: list[str]) -> Reply | None:
        """Read the body and hand it on: a model's file for ``model/NAME``, and otherwise JSON."""
        if len(route) == 2 and route[0] == "model":
            length = self._checked_length("application/octet-stream", _MOST_MODEL_BYTES)
            return self.server.routes.open_model(unquote(route[1]), self._read_body(length))
        content = b"".join(self._read_body(self._checked_length(JSON, _MOST_JSON_BYTES)))
        try:
            return self.server.routes.post(route, json.loads(content))
        except (json.JSONDecodeError, UnicodeError, ValidationError, TypeError) as error:
            raise OpensetError(
                f"the app does not understand this request: {cause_of(error)}"
            ) from error

    def _checked_length(self, media: str, most: int) -> int:
        """Give the body's length, or refuse a body of another type or of over ``most`` bytes."""
        length = self.headers.get("Content-Length", "")
        is_within_limit = (
            length.isdecimal() and len(length) <= len(str(most)) and int(length) <= most
        )
        if not is_within_limit or self.headers.get_content_type() != media:
            raise OpensetError(f"send {media} of up to {most // 2**20:,} MiB")
        return int(length)

    def _read_body(self, length: int) -> Iterator[bytes]:
        while length:
            part = self.rfile.read(min(length, _BYTES_AT_ONCE))
            if not part:
                raise OpensetError("the request was cut short; try again")
            length -= len(part)
            yield part

    def _answer(self, respond: Callable[[list[str]], Reply | None]) -> None:
        """Check the caller, and send what ``respond`` gives for the route, or else a refusal."""
        path = self.path.partition("?")[0]
        token, _, route = path.removeprefix("/").partition("/")
        is_own = is_own_request(self.headers.get("Host"), self.headers.get("Origin"))
        if not (is_own and compare_digest(token.encode("latin-1"), self.server.token.encode())):
            words = b"Open the whole address that the app showed when it started."
            self._send(HTTPStatus.FORBIDDEN, Reply(words, "text/plain"))
            return
        try:
            reply = respond(route.split("/"))
        except (OpensetError, OSError) as error:
            refusal = {"error": plain_sentence(str(error), self.server.root)}
            self._send(HTTPStatus.BAD_REQUEST, Reply(json.dumps(refusal).encode(), JSON))
            return
        if reply:
            self._send(HTTPStatus.OK, reply)
        else:
            self._send(HTTPStatus.NOT_FOUND, Reply(b"", JSON))

    def _send(self, status: HTTPStatus, reply: Reply) -> None:
        # A picture's address stands for its content, so the browser may keep it.
        caching = "private, max-age=3600" if reply.media == JPEG else "no-store"
        headers = {
            "Content-Type": reply.media,
            "Content-Length": len(reply.content),
            "Cache-Control": caching,
        }
        self.send_response(status)
        for name, value in (_HEADERS | headers).items():
            self.send_header(name, str(value))
        if status != HTTPStatus.OK:  # the request's body may still be unread
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.content)
