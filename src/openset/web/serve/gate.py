"""The caller and the limits, checked before a request's body is read and while it comes."""

import asyncio
import time
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest

from python_multipart.multipart import parse_options_header
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from openset.web.origins import is_own_request
from openset.web.serve.metrics import Metrics

_HEALTH = "/healthz"  # which tells nothing, and which a load balancer asks for under any name
_OPEN = ("/", _HEALTH, "/docs", "/openapi.json")
_ONLY_LOCAL = (
    "without an API key this server answers only at localhost, and no other site's page; "
    "to reach it by another name or through a proxy, start it with OPENSET_API_KEY set"
)
# An upload holds a place in the queue, so it gets some seconds, and more only as its bytes come.
GRACE, _BYTES_A_SECOND, _MOST_SECONDS = 10, 2**15, 300


@dataclass(frozen=True)
class Limits:
    megabytes: int  # of one request
    files: int  # in one request
    queue: int  # requests that are being received, waiting or being answered


class Gate:
    def __init__(
        self, app: ASGIApp, key: str | None, host: str, limits: Limits, metrics: Metrics
    ) -> None:
        self._host = host
        self._app, self._limits, self._metrics = app, limits, metrics
        self._keys, self._inside = _spellings(key) if key else set(), 0
        metrics.queue.set_function(lambda: self._inside)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counting(message: Message) -> None:
            if 400 <= message.get("status", 0) < 500 and message["status"] not in (404, 405):
                self._metrics.refused.labels(message["status"]).inc()
            await send(message)

        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif refusal := self._refusal(scope):
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await answer(scope, receive, counting)
        elif scope["method"] == "POST":
            self._inside += 1
            try:
                with self._metrics.seconds.time():
                    await self._app(scope, self._bounded(scope, receive), counting)
            finally:
                self._inside -= 1
        else:
            await self._app(scope, receive, counting)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        is_own = is_own_request(headers.get("host"), headers.get("origin"), self._host)
        if not (self._keys or is_own or scope["path"] == _HEALTH):
            return HTTPException(403, _ONLY_LOCAL)
        if self._keys and scope["path"] not in _OPEN:
            given = headers.get("x-api-key") or headers.get("authorization", "").partition(" ")[2]
            if not any(compare_digest(given.encode("latin-1"), key) for key in self._keys):
                words = "give the API key as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'"
                words = "the API key is wrong; check it" if given else words
                return HTTPException(401, words, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._limits.megabytes * 2**20:
            return self._too_large()
        if scope["method"] == "POST" and self._inside >= self._limits.queue:
            return HTTPException(429, "the queue is full; try again soon", {"Retry-After": "1"})
        return None

    def _bounded(self, scope: Scope, receive: Receive) -> Receive:
        """Count and time a body's bytes as they come, and see that a form reaches its end."""
        boundary = parse_options_header(Headers(scope=scope).get("content-type"))[1].get(
            b"boundary"
        )
        end = b"--%b--" % boundary if boundary else b""
        began, received, tail, ended = time.monotonic(), 0, b"", False

        async def bounded() -> Message:
            nonlocal received, tail, ended
            deadline = began + min(GRACE + received / _BYTES_A_SECOND, _MOST_SECONDS)
            try:
                message = await asyncio.wait_for(receive(), max(0.1, deadline - time.monotonic()))
                if message.get("more_body") and time.monotonic() > deadline + 1:
                    raise TimeoutError
            except TimeoutError as error:
                words = "the upload was too slow; send it again, or send less at once"
                raise HTTPException(408, words, {"Connection": "close"}) from error
            body = message.get("body", b"")
            if (received := received + len(body)) > self._limits.megabytes * 2**20:
                raise self._too_large()
            ended, tail = ended or end in tail + body, (tail + body)[-len(end) - 1 :]
            if message["type"] == "http.request" and not (ended or message.get("more_body")):
                raise HTTPException(400, "the form was cut short; send it again")
            return message

        return bounded

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"a request may hold {self._limits.megabytes} MiB; send less")


def _spellings(key: str) -> set[bytes]:
    """Give the bytes that clients make of a key with accents."""
    found = set()
    for form in ("NFC", "NFD"):
        for encoding in ("utf-8", "latin-1"):
            with suppress(UnicodeEncodeError):
                found.add(unicodedata.normalize(form, key).encode(encoding, "surrogateescape"))
    return found
