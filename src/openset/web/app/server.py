"""The app's routes, on loopback. They all lie under a token that only this user has been shown."""

import json
import secrets
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from hmac import compare_digest
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from pydantic import ValidationError

from openset.base.errors import OpensetError, cause_of
from openset.base.streams import usable_cores
from openset.executors.executor import Executor
from openset.web.app import views
from openset.web.app.project import Action
from openset.web.app.saving import NAMES, saved
from openset.web.app.session import Session
from openset.web.origins import is_own_request
from openset.web.pages import render
from openset.web.pictures import sample_jpeg

_MOST_BYTES = 2**24
_SIDES = {"small": 240, "large": 2048}
_JSON = "application/json"
_HEADERS = {
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}

_Answer = tuple[bytes, str]  # with its media type


class AppServer(ThreadingHTTPServer):
    request_queue_size = 64
    # On Windows this option would let the app take a port that another program listens on.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, session: Session, executor: Executor, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise OpensetError(
                f"cannot listen on port {port}: {cause_of(error)}; change --port"
            ) from error
        self.session, self.executor, self.token = session, executor, secrets.token_urlsafe(24)
        self.url = f"http://127.0.0.1:{self.server_port}/{self.token}/"
        self.page = render(__package__, title=session.root.path.name)
        self._decoding = threading.Semaphore(usable_cores())

    def get(self, route: list[str]) -> _Answer | None:
        session = self.session
        match route:
            case [""]:
                return self.page, "text/html; charset=utf-8"
            case ["status"]:
                return _json(views.status(session))
            case ["overview"]:
                return _json(views.overview(session))
            case [kind, text] if text.isascii() and text.isdecimal() and len(text) < 10:
                paths, number = session.paths, int(text)
                if number >= len(paths) or not session.root.holds(paths[number]):
                    return None
                with self._decoding:
                    if kind == "detail":
                        return _json(views.detail(session, number))
                    side, modality = _SIDES.get(kind), views.modality_of(session)
                    picture = side and sample_jpeg(modality, paths[number], side)
                return (picture, "image/jpeg") if picture else None
        return None

    def post(self, route: list[str], body: Any) -> _Answer | None:
        session = self.session
        match route:
            case ["folders"]:
                return _json(session.root.listing(str(body["name"])))
            case ["save", kind] if kind in NAMES:
                with session.lock:
                    if session.busy:
                        raise OpensetError("the model is still learning; save once that is done")
                    learned, state, paths = session.learned, session.state, session.paths
                if not all(session.root.holds(paths[number]) for number in state.results):
                    raise OpensetError("some files now lead outside the folder; put them back")
                content = saved(kind, learned, state, paths, self.executor, session.project.folder)
                return content, "application/octet-stream"
            case ["sort"]:
                session.sort(move=bool(body["move"]))
            case ["do"]:
                action = Action(**body)
                has_folder = action.kind in ("learn", "pile", "check")
                (session.add_folder if has_folder else session.answer)(action)
            case ["undo" | "redo" | "cancel" as name]:
                getattr(session, name)()
            case _:
                return None
        return _json(views.status(session))


class _Handler(BaseHTTPRequestHandler):
    server: AppServer
    protocol_version = "HTTP/1.1"
    timeout = 60
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._answer(self.server.get)

    def do_POST(self) -> None:
        def post(route: list[str]) -> _Answer | None:
            length = self.headers.get("Content-Length", "")
            fits = length.isdecimal() and len(length) < 10 and int(length) <= _MOST_BYTES
            if not fits or self.headers.get_content_type() != _JSON:
                raise OpensetError("send JSON of up to 16 MiB")
            try:
                return self.server.post(route, json.loads(self.rfile.read(int(length))))
            except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as e:
                raise OpensetError(f"not a request of this page: {cause_of(e)}") from e

        self._answer(post)

    def handle(self) -> None:
        with suppress(ConnectionError):  # as when the user scrolls past a picture
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since each line would hold the token."""

    def _answer(self, respond: Callable[[list[str]], _Answer | None]) -> None:
        _, token, *route = (self.path.partition("?")[0] + "/" * (self.path.count("/") < 2)).split(
            "/"
        )
        ours = is_own_request(self.headers.get("Host"), self.headers.get("Origin"))
        if not (ours and compare_digest(token.encode("latin-1"), self.server.token.encode())):
            words = b"Open the whole address that 'openset app' printed."
            self._send(HTTPStatus.FORBIDDEN, words, "text/plain")
            return
        try:
            found = respond(route)
        except (OpensetError, OSError) as error:
            words = json.dumps({"error": str(error)}).encode()
            self._send(HTTPStatus.BAD_REQUEST, words, _JSON)
            return
        self._send(*((HTTPStatus.OK, *found) if found else (HTTPStatus.NOT_FOUND, b"", _JSON)))

    def _send(self, status: HTTPStatus, content: bytes, media: str) -> None:
        keeping = "private, max-age=3600" if media == "image/jpeg" else "no-store"
        headers = {"Content-Type": media, "Content-Length": len(content), "Cache-Control": keeping}
        self.send_response(status)
        for name, value in (_HEADERS | headers).items():
            self.send_header(name, str(value))
        if status != HTTPStatus.OK:  # its body may be unread
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)


def _json(value: object) -> _Answer:
    return json.dumps(value, separators=(",", ":")).encode(), _JSON
