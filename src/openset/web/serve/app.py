"""The routes."""

import asyncio
import json
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException as Refusal
from starlette.requests import ClientDisconnect

from openset import __version__
from openset.base.errors import cause_of
from openset.executors.executor import Executor
from openset.model.model import Model, Prediction
from openset.model.verdict import COLUMNS, Verdict
from openset.samples.files import Held
from openset.web.pages import embedded, render
from openset.web.pictures import ClosestExamples
from openset.web.serve.batching import Batcher
from openset.web.serve.gate import Gate, Limits
from openset.web.serve.metrics import Metrics
from openset.web.serve.rows import rows_in, with_map, with_view
from openset.workflows.drift import Drift, Stream

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "required": ["files"], "properties": {"files": _FILES}}
_BODY = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}}
_REFUSALS = {
    401: "No key, or a wrong one",
    403: "The server has no key, and was called by another name or from another site",
    408: "Too slow",
    413: "Too large, or too many files",
    429: "Queue full",
}


def make_app(
    model: Model,
    name: str,
    executor: Executor,
    false_alarm: float,
    key: str | None,
    limits: Limits,
    host: str = "localhost",
) -> FastAPI:
    """Without a ``key``, the routes answer only under the name ``host`` and those of loopback."""
    app = FastAPI(title="openset", version=__version__, redoc_url=None)
    stream = Stream(model, false_alarm)
    batcher = Batcher(model, executor, false_alarm, stream)
    metrics = Metrics(model.calibration.expected_rate(false_alarm), stream)
    app.add_middleware(Gate, key=key, host=host, limits=limits, metrics=metrics)
    closest = ClosestExamples(model)
    page = render(
        __package__,
        title=name,
        keyed=bool(key),
        noun="table" if model.schema else model.modality.noun,
        flagged="Faulty" if model.has_maps else "Unknown",
        columns=embedded([*COLUMNS]),
    )
    keyed = [Depends(HTTPBearer(auto_error=False))] * bool(key)  # for OpenAPI; the gate checks it

    @app.post(
        "/predict",
        response_model=list[Verdict],
        responses={status: {"description": words} for status, words in _REFUSALS.items()},
        dependencies=keyed,
        openapi_extra=_BODY,
    )
    async def predict(
        request: Request,
        maps: bool = False,
        pictures: Annotated[bool, Query(include_in_schema=False)] = False,
    ) -> Response:
        """Answer one row a file, in the order sent. An unreadable file gets an error row.

        A model of a table takes files of tables, and answers one row a sample.
        With `maps`, a model of method patch adds `anomaly_map`, `threshold` and `regions`.
        """

        def row(prediction: Prediction, file: Held) -> dict[str, Any]:
            more = with_map(model, false_alarm, prediction) if maps else {}
            more |= with_view(model, false_alarm, prediction, file, closest) if pictures else {}
            example = model.short_names.get(prediction.verdict.closest_example or "")
            return vars(prediction.verdict) | {"closest_example": example} | more

        if maps and not model.has_maps:
            raise HTTPException(422, "this model has no maps; fit one with --method patch")
        form = await _form_of(request, limits)
        try:
            uploads = [each for each in form.getlist("files") if isinstance(each, UploadFile)]
            if not uploads or len(uploads) < len(form.getlist("files")):
                raise HTTPException(422, "send each file as a multipart file named 'files'")
            files: list[Any] = [Held.of(each.filename or "", each.file) for each in uploads]
            if model.schema:
                files = await asyncio.to_thread(rows_in, files, model.schema)
            lazy = map(row, predictions := await batcher.predict(files), files)
            rows = await asyncio.to_thread(list, lazy) if maps or pictures else list(lazy)
        finally:
            await form.close()
        metrics.count(each.verdict for each in predictions)
        latest = stream.latest
        headers = {"Openset-Model": quote(name, errors="replace")}
        headers |= {"Openset-Warning": latest.message} if latest.drifted else {}
        return Response(json.dumps(rows), 200, headers, "application/json")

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
        return HTMLResponse(page, headers={"Cache-Control": "no-store"})

    return app


async def _form_of(request: Request, limits: Limits) -> FormData:
    try:
        return await request.form(max_files=limits.files)
    except Refusal as error:
        if not error.detail.startswith("Too many files"):
            raise
        raise HTTPException(413, f"a request may hold {limits.files} files; send fewer") from error
    except (ValueError, LookupError, ClientDisconnect) as error:
        raise HTTPException(400, f"not a whole multipart form: {cause_of(error)}") from error
