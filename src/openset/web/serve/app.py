"""The routes."""

import json

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException as Refusal
from starlette.requests import ClientDisconnect

from openset import __version__
from openset.base.errors import cause_of
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.verdict import Verdict
from openset.samples.files import Held
from openset.web.pages import render
from openset.web.serve.batching import Batcher
from openset.web.serve.gate import Gate, Limits
from openset.web.serve.metrics import Metrics
from openset.workflows.drift import Drift, Stream

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "required": ["files"], "properties": {"files": _FILES}}
_BODY = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}}
_REFUSALS = {401: "No key, or a wrong one", 413: "Too large, or too many files", 429: "Queue full"}


def make_app(
    model: Model, name: str, executor: Executor, false_alarm: float, key: str | None, limits: Limits
) -> FastAPI:
    app = FastAPI(title="openset", version=__version__, redoc_url=None)
    stream = Stream(model, false_alarm)
    batcher = Batcher(model, executor, false_alarm, stream)
    metrics = Metrics(model.calibration.expected_rate(false_alarm), stream)
    app.add_middleware(Gate, key=key, limits=limits, metrics=metrics)
    page = render(__package__, title=name, noun=model.modality.noun, keyed=bool(key))
    keyed = [Depends(HTTPBearer(auto_error=False))] * bool(key)  # for OpenAPI; the gate checks it

    @app.post(
        "/predict",
        response_model=list[Verdict],
        responses={status: {"description": words} for status, words in _REFUSALS.items()},
        dependencies=keyed,
        openapi_extra=_BODY,
    )
    async def predict(request: Request) -> Response:
        """Answer one row a file, in the order sent. An unreadable file gets an error row."""
        form = await _form_of(request, limits, metrics)
        try:
            uploads = [each for each in form.getlist("files") if isinstance(each, UploadFile)]
            if not uploads or len(uploads) < len(form.getlist("files")):
                raise HTTPException(422, "send each file as a multipart file named 'files'")
            rows = await batcher.predict([Held.of(u.filename or "", u.file) for u in uploads])
        finally:
            await form.close()
        metrics.count(rows)
        latest = stream.latest
        headers = {"Openset-Warning": latest.message} if latest.drifted else None
        return Response(json.dumps([*map(vars, rows)]), 200, headers, "application/json")

    @app.get("/drift", dependencies=keyed)
    async def drift() -> Drift:
        """Say whether the latest files are still like the training files."""
        return stream.latest

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        """Answer once the model is loaded."""
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, dependencies=keyed)
    async def prometheus() -> Response:
        """Give the metrics, in Prometheus's format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page)

    return app


async def _form_of(request: Request, limits: Limits, metrics: Metrics) -> FormData:
    try:
        return await request.form(max_files=limits.files)
    except Refusal as error:
        if not error.detail.startswith("Too many files"):
            raise
        metrics.refused.labels(413).inc()
        raise HTTPException(413, f"a request may hold {limits.files} files; send fewer") from error
    except (ValueError, LookupError, ClientDisconnect) as error:
        raise HTTPException(400, f"not a whole multipart form: {cause_of(error)}") from error
