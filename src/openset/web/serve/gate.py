"""The key and the limits, checked before a request's body is read."""

import asyncio
from dataclasses import dataclass
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from openset.web.serve.metrics import Metrics

_OPEN = ("/", "/healthz", "/docs", "/openapi.json")
_PATIENCE = 30  # seconds that an upload may stall, since it holds a place in the queue


@dataclass(frozen=True)
class Limits:
    megabytes: int  # of one request
    files: int  # in one request
    queue: int  # requests that are being received, waiting or being answered


class Gate:
    def __init__(self, app: ASGIApp, key: str | None, limits: Limits, metrics: Metrics) -> None:
        self._app, self._key, self._limits, self._metrics = app, key, limits, metrics
        self._inside = 0
        metrics.queue.set_function(lambda: self._inside)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
        elif refusal := self._refusal(scope):
            self._metrics.refused.labels(refusal.status_code).inc()
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await answer(scope, receive, send)
        elif scope["method"] == "POST":
            self._inside += 1
            try:
                with self._metrics.seconds.time():
                    await self._app(scope, self._bounded(receive), send)
            finally:
                self._inside -= 1
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        if self._key and scope["path"] not in _OPEN:
            given = headers.get("x-api-key") or headers.get("authorization", "").partition(" ")[2]
            if not compare_digest(given.encode("latin-1"), self._key.encode()):
                words = "give the API key as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'"
                return HTTPException(401, words, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._limits.megabytes * 2**20:
            return self._too_large()
        if scope["method"] == "POST" and self._inside >= self._limits.queue:
            return HTTPException(429, "the queue is full; try again soon", {"Retry-After": "1"})
        return None

    def _bounded(self, receive: Receive) -> Receive:
        """Count a body's bytes as they come, since a chunked one declares no length."""
        left = self._limits.megabytes * 2**20

        async def bounded() -> Message:
            nonlocal left
            try:
                message = await asyncio.wait_for(receive(), _PATIENCE)
            except TimeoutError as error:
                raise HTTPException(408, "the upload stalled; send it again") from error
            if (left := left - len(message.get("body", b""))) < 0:
                self._metrics.refused.labels(413).inc()
                raise self._too_large()
            return message

        return bounded

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"a request may hold {self._limits.megabytes} MiB; send less")
