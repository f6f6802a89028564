"""Checking who calls the server and how much they send, before and while the body is read."""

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

# This path is answered under any host name, since load balancers use any and it tells no secret.
_HEALTH_PATH = "/healthz"
_PATHS_WITHOUT_KEY = ("/", _HEALTH_PATH, "/docs", "/openapi.json")
_ONLY_LOCAL = (
    "without an API key this server answers only at localhost, and no other site's page; "
    "to reach it by another name or through a proxy, start it with OPENSET_API_KEY set"
)
# An upload holds a place in the queue, so its time is limited. It starts with GRACE_SECONDS, and
# earns one more second for each _BYTES_A_SECOND that arrive, up to _MOST_SECONDS in all.
GRACE_SECONDS = 10
_BYTES_A_SECOND = 2**15
_MOST_SECONDS = 300
# Even after the deadline, bytes that have already arrived get this long to be read.
_LEAST_WAIT_SECONDS = 0.1


@dataclass(frozen=True)
class Limits:
    """How much the server accepts.

    Attributes
    ----------
    megabytes : int
        The largest body of one request, in MiB.
    files : int
        The most files in one request.
    queue : int
        The most POST requests under way at once: being received, waiting or being answered.
    """

    megabytes: int
    files: int
    queue: int


class Gate:
    """ASGI middleware that refuses callers without the key, and requests beyond the limits.

    Parameters
    ----------
    app : ASGIApp
        The application that gets the requests that are let through.
    key : str or None
        The API key. Without one, only requests that pass ``is_own_request`` are let through.
    host : str
        The name or address that the server listens on.
    limits : Limits
        How large a request may be, and how many may be under way.
    metrics : Metrics
        Is told of refusals, of the length of the queue, and of the time that each POST takes.
    """

    def __init__(
        self, app: ASGIApp, key: str | None, host: str, limits: Limits, metrics: Metrics
    ) -> None:
        self._host = host
        self._app = app
        self._limits = limits
        self._metrics = metrics
        self._keys = _encodings_of(key) if key else set()
        self._requests_under_way = 0
        metrics.queue.set_function(lambda: self._requests_under_way)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_and_count(message: Message) -> None:
            """Send a message, and count it if it is a refusal. A wrong path or method is none."""
            if 400 <= message.get("status", 0) < 500 and message["status"] not in (404, 405):
                self._metrics.refused.labels(message["status"]).inc()
            await send(message)

        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        refusal = self._refusal(scope)
        if refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await answer(scope, receive, send_and_count)
        elif scope["method"] == "POST":
            self._requests_under_way += 1
            try:
                with self._metrics.seconds.time():
                    await self._app(scope, self._limit_body(scope, receive), send_and_count)
            finally:
                self._requests_under_way -= 1
        else:
            await self._app(scope, receive, send_and_count)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        """Give the reason to refuse a request before its body is read, or None if there is none."""
        headers = Headers(scope=scope)
        is_own = is_own_request(headers.get("host"), headers.get("origin"), self._host)
        if not (self._keys or is_own or scope["path"] == _HEALTH_PATH):
            return HTTPException(403, _ONLY_LOCAL)
        if self._keys and scope["path"] not in _PATHS_WITHOUT_KEY:
            given = headers.get("x-api-key") or headers.get("authorization", "").partition(" ")[2]
            if not any(compare_digest(given.encode("latin-1"), key) for key in self._keys):
                if given:
                    words = "the API key is wrong; check it"
                else:
                    words = "give the API key as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'"
                return HTTPException(401, words, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._limits.megabytes * 2**20:
            return self._too_large()
        if scope["method"] == "POST" and self._requests_under_way >= self._limits.queue:
            return HTTPException(429, "the queue is full; try again soon", {"Retry-After": "1"})
        return None

    def _limit_body(self, scope: Scope, receive: Receive) -> Receive:
        """Wrap ``receive``, so that it refuses a body that is too slow, too large or cut short."""
        _, options = parse_options_header(Headers(scope=scope).get("content-type"))
        boundary = options.get(b"boundary")
        # For a body that is not a form this is empty, and so is always found.
        end_of_form = b"--%b--" % boundary if boundary else b""
        began = time.monotonic()
        bytes_received = 0
        last_bytes = b""  # kept because the end of the form may be split between two messages
        has_ended = False

        async def receive_within_limits() -> Message:
            nonlocal bytes_received, last_bytes, has_ended
            deadline = began + min(GRACE_SECONDS + bytes_received / _BYTES_A_SECOND, _MOST_SECONDS)
            message = await _receive_before(deadline, receive)
            body = message.get("body", b"")
            bytes_received += len(body)
            if bytes_received > self._limits.megabytes * 2**20:
                raise self._too_large()
            searched = last_bytes + body
            has_ended = has_ended or end_of_form in searched
            last_bytes = searched[-len(end_of_form) - 1 :]
            if message["type"] == "http.request" and not (has_ended or message.get("more_body")):
                raise HTTPException(400, "the form was cut short; send it again")
            return message

        return receive_within_limits

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"a request may hold {self._limits.megabytes} MiB; send less")


async def _receive_before(deadline: float, receive: Receive) -> Message:
    """Receive the next part of a body, or refuse the upload if it has run out of time."""
    try:
        seconds_left = max(_LEAST_WAIT_SECONDS, deadline - time.monotonic())
        message = await asyncio.wait_for(receive(), seconds_left)
        # Without this, a client that never paused for long could go on far past the deadline.
        if message.get("more_body") and time.monotonic() > deadline + 1:
            raise TimeoutError
    except TimeoutError as error:
        words = "the upload was too slow; send it again, or send less at once"
        raise HTTPException(408, words, {"Connection": "close"}) from error
    return message


def _encodings_of(key: str) -> set[bytes]:
    """Give each sequence of bytes that a client may send for a key, which differ for accents."""
    encodings = set()
    for form in ("NFC", "NFD"):
        for encoding in ("utf-8", "latin-1"):
            with suppress(UnicodeEncodeError):
                encodings.add(unicodedata.normalize(form, key).encode(encoding, "surrogateescape"))
    return encodings
