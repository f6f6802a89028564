"""The routes."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from openset import __version__
from openset.base.errors import OpensetError, warn
from openset.model.model import Prediction
from openset.model.verdict import Verdict
from openset.web.serve.gate import Gate, Limits
from openset.web.serve.keeping import Keeper
from openset.web.serve.metrics import Metrics
from openset.web.serve.rows import Sample, samples_in, with_map, with_view
from openset.web.serve.service import ModelFile, Service
from openset.web.serve.uploads import refuse_others, uploads_in
from openset.workflows.decisions import DecisionLog
from openset.workflows.drift import Drift

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "required": ["files"], "properties": {"files": _FILES}}
_ROWS = {"type": "array", "items": {"type": "object"}, "description": "For a model of a table."}
_CONTENT = {"multipart/form-data": {"schema": _FORM}, "application/json": {"schema": _ROWS}}
_REFUSALS = {
    401: "No key, or a wrong one",
    403: "The server has no key, and was called by another name or from another site",
    408: "Too slow",
    413: "Too large, or too many files",
    429: "Queue full",
    503: "The decision could not be logged",
}


@dataclass(frozen=True)
class Records:
    """What the server keeps of its decisions. Each is optional."""

    log: DecisionLog | None = None
    keeper: Keeper | None = None


def make_app(
    served: ModelFile, records: Records, key: str | None, limits: Limits, host: str
) -> FastAPI:
    """Without a ``key``, the routes answer only under the name ``host`` and those of loopback."""
    app = FastAPI(title="openset", version=__version__, redoc_url=None)
    name = served.path.name
    metrics = Metrics(served)
    app.add_middleware(Gate, key=key, host=host, limits=limits, metrics=metrics)
    keyed = [Depends(HTTPBearer(auto_error=False))] * bool(key)  # for OpenAPI; the gate checks it

    @app.post(
        "/predict",
        response_model=list[Verdict],
        responses={status: {"description": words} for status, words in _REFUSALS.items()},
        dependencies=keyed,
        openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
    )
    async def predict(
        request: Request,
        maps: bool = False,
        pictures: Annotated[bool, Query(include_in_schema=False)] = False,
    ) -> Response:
        """Answer one row a file, in the order sent. An unreadable file gets an error row.

        A model of a table takes files of tables, or rows as JSON, and answers one row a sample.
        With `maps`, a model of method patch adds `anomaly_map`, `threshold` and `regions`.
        """
        service = served.current
        model = service.model
        false_alarm = service.judging.false_alarm

        def row(prediction: Prediction, sample: Sample) -> dict[str, Any]:
            more = with_map(model, false_alarm, prediction) if maps else {}
            if pictures:
                more |= with_view(model, false_alarm, prediction, sample.source, service.closest)
            example = model.short_names.get(prediction.verdict.closest_example or "")
            return vars(prediction.verdict) | {"closest_example": example} | more

        refuse_others(request.query_params, ["maps", "pictures"])
        if maps and not model.has_maps:
            raise HTTPException(422, "this model has no maps; fit one with --method patch")
        async with uploads_in(request, limits, model.schema) as uploads:
            samples = await asyncio.to_thread(samples_in, uploads, model.schema)
            scored = await service.batcher.predict([each.source for each in samples])
            predictions = await asyncio.to_thread(_decided, service, records, samples, scored)
            lazy = map(row, predictions, samples)
            rows = await asyncio.to_thread(list, lazy) if maps or pictures else list(lazy)
        metrics.count(each.verdict for each in predictions)
        latest = service.stream.latest
        headers = {"Openset-Model": quote(name, errors="replace")}
        headers |= {"Openset-Model-Id": model.file_id or ""}
        headers |= {"Openset-Warning": latest.message} if latest.drifted else {}
        return Response(json.dumps(rows), 200, headers, "application/json")

    @app.get("/drift", dependencies=keyed)
    async def drift(request: Request) -> Drift:
        """Say whether the latest files are still like the training files."""
        refuse_others(request.query_params, [])
        return served.current.stream.latest

    @app.get("/healthz")
    async def healthz() -> dict[str, str | None]:
        """Answer once the model is loaded, and say which one it is."""
        return {"status": "ok", "model_id": served.current.model.file_id}

    @app.get("/metrics", response_class=Response, dependencies=keyed)
    async def prometheus() -> Response:
        """Give the metrics, in Prometheus's format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    def home() -> Response:
        page = served.current.page(name, keyed=bool(key))
        return HTMLResponse(page, headers={"Cache-Control": "no-store"})

    return app


def _decided(
    service: Service, records: Records, samples: Sequence[Sample], scored: list[Prediction]
) -> list[Prediction]:
    """Come to the final verdicts, and record them before the client hears of any."""
    judged = service.judging.of(scored)
    if records.log:
        sources = [each.source for each in samples]
        judged = records.log.recording(judged, sources, service.model.file_id)
    try:
        predictions = list(judged.predictions)
    except OpensetError as error:
        warn(str(error))
        raise HTTPException(503, "the decision could not be logged; try again") from error
    if records.keeper:
        pairs = zip(samples, (each.verdict for each in predictions), strict=True)
        flagged = {id(s.upload): s.upload for s, v in pairs if v.is_unknown or v.needs_review}
        for upload in flagged.values():  # a table is kept once, however many rows are flagged
            records.keeper.keep(upload)
    return predictions
