"""The server's routes, as a FastAPI application.

The docstrings of the routes are shown to callers on the OpenAPI page.
"""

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
from openset.model.prediction import Prediction
from openset.model.verdict import Verdict
from openset.web.serve.gate import Gate, Limits
from openset.web.serve.keeping import UploadKeeper
from openset.web.serve.metrics import Metrics
from openset.web.serve.rows import Sample, map_fields, samples_in, view_fields
from openset.web.serve.service import ModelFile, Service
from openset.web.serve.uploads import refuse_other_parameters, uploads_in
from openset.workflows.decisions import DecisionLog
from openset.workflows.drift import Drift

# The body of /predict is read by hand, so its two forms are described to OpenAPI here.
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "required": ["files"], "properties": {"files": _FILES}}
_ROWS = {"type": "array", "items": {"type": "object"}, "description": "For a model of a table."}
_CONTENT = {"multipart/form-data": {"schema": _FORM}, "application/json": {"schema": _ROWS}}
_REFUSALS = {
    401: "No key, or a wrong one",
    403: "The server has no key, and was called by another name or from another site",
    408: "The upload was too slow",
    413: "The request is too large, or holds too many files or rows",
    429: "The queue is full; try again soon",
    503: "The decision could not be logged",
}


@dataclass(frozen=True)
class Records:
    """What the server keeps of its decisions.

    Attributes
    ----------
    log : DecisionLog or None, default=None
        The log that gets every verdict before the caller does, or None for no log.
    keeper : UploadKeeper or None, default=None
        Saves the uploads that are unknown or need review, or None to save no uploads.
    """

    log: DecisionLog | None = None
    keeper: UploadKeeper | None = None


def make_app(
    served: ModelFile, records: Records, key: str | None, limits: Limits, host: str
) -> FastAPI:
    """Make the application that serves a model.

    Parameters
    ----------
    served : ModelFile
        The model's file. Each request is answered by the model that is current when it starts.
    records : Records
        Where verdicts are logged and flagged uploads are kept.
    key : str or None
        The API key that callers must give. Without one, the server answers only requests that are
        addressed to ``host`` or to a loopback name, and that come from no other site's page.
    limits : Limits
        How large requests may be, and how many may be under way.
    host : str
        The name or address that the server listens on.

    Returns
    -------
    FastAPI
        The application, with ``/predict``, ``/drift``, ``/healthz``, ``/metrics``, and at ``/`` a
        page to drop files on.

    Raises
    ------
    HTTPException
        Not here, but from a route that refuses a request. FastAPI makes it the response.
    """
    app = FastAPI(title="openset", version=__version__, redoc_url=None)
    model_name = served.path.name
    metrics = Metrics(served)
    app.add_middleware(Gate, key=key, host=host, limits=limits, metrics=metrics)
    # This only tells OpenAPI which routes need the key. The gate is what checks the key.
    needs_key = [Depends(HTTPBearer(auto_error=False))] if key else []

    @app.post(
        "/predict",
        response_model=list[Verdict],
        responses={status: {"description": words} for status, words in _REFUSALS.items()},
        dependencies=needs_key,
        openapi_extra={"requestBody": {"required": True, "content": _CONTENT}},
    )
    async def predict(
        request: Request,
        maps: bool = False,
        # Only the server's own page asks for pictures, so the parameter is not documented.
        pictures: Annotated[bool, Query(include_in_schema=False)] = False,
    ) -> Response:
        """Give a verdict for each uploaded file, in the order in which they were sent.

        Send the files in a multipart form, each under the name `files`. A file that cannot be read
        gets a row with an `error`, and the other files are still answered.

        A model that was fitted on a table takes files of tables, or rows as JSON, and gives a
        verdict for each row.

        With `maps=true`, a model that was fitted with `--method patch` also says where each picture
        is strange: `anomaly_map` is a grid of novelty scores, `threshold` is the score above which
        a place is strange, and `regions` lists the defects as COCO annotations.
        """
        service = served.current
        model = service.model
        false_alarm = service.judging.false_alarm

        def row_of(prediction: Prediction, sample: Sample) -> dict[str, Any]:
            """Make one sample's JSON: its verdict, and any maps and pictures asked for."""
            extra_fields = map_fields(model, false_alarm, prediction) if maps else {}
            if pictures:
                extra_fields |= view_fields(
                    model, false_alarm, prediction, sample.source, service.closest
                )
            example = model.short_names.get(prediction.verdict.closest_example or "")
            return vars(prediction.verdict) | {"closest_example": example} | extra_fields

        refuse_other_parameters(request.query_params, ["maps", "pictures"])
        if maps and not model.has_maps:
            raise HTTPException(
                422, "this model makes no anomaly maps; fit one with --method patch"
            )
        async with uploads_in(request, limits, model.schema) as uploads:
            samples = await asyncio.to_thread(samples_in, uploads, model.schema)
            scored = await service.batcher.predict([sample.source for sample in samples])
            predictions = await asyncio.to_thread(
                _decide_and_record, service, records, samples, scored
            )
            lazy_rows = map(row_of, predictions, samples)
            if maps or pictures:  # these are slow to make, and would hold up other requests
                rows = await asyncio.to_thread(list, lazy_rows)
            else:
                rows = list(lazy_rows)
        metrics.count(prediction.verdict for prediction in predictions)
        latest_drift = service.stream.latest
        headers = {
            "Openset-Model": quote(model_name, errors="replace"),
            "Openset-Model-Id": model.file_id or "",
        }
        if latest_drift.drifted:
            headers["Openset-Warning"] = latest_drift.message
        return Response(json.dumps(rows), 200, headers, "application/json")

    @app.get("/drift", dependencies=needs_key)
    async def drift(request: Request) -> Drift:
        """Say whether the latest samples are still like those that the model was trained on."""
        refuse_other_parameters(request.query_params, [])
        return served.current.stream.latest

    @app.get("/healthz")
    async def healthz() -> dict[str, str | None]:
        """Say that the server is ready, and give the id of its model. This needs no API key."""
        return {"status": "ok", "model_id": served.current.model.file_id}

    @app.get("/metrics", response_class=Response, dependencies=needs_key)
    async def prometheus() -> Response:
        """Give counts of verdicts and refusals, timings and drift, in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    def home() -> Response:
        page = served.current.page(model_name, keyed=bool(key))
        return HTMLResponse(page, headers={"Cache-Control": "no-store"})

    return app


def _decide_and_record(
    service: Service, records: Records, samples: Sequence[Sample], scored: list[Prediction]
) -> list[Prediction]:
    """Make the final verdicts, and record them before the client hears of any."""
    judged = service.judging.of(scored)
    if records.log:
        sources = [sample.source for sample in samples]
        judged = records.log.recording(judged, sources, service.model.file_id)
    try:
        predictions = list(judged.predictions)  # reading them is what writes the log
    except OpensetError as error:
        warn(str(error))
        raise HTTPException(503, "the decision could not be logged; try again") from error
    if records.keeper:
        flagged = {
            id(sample.upload): sample.upload
            for sample, prediction in zip(samples, predictions, strict=True)
            if prediction.verdict.is_unknown or prediction.verdict.needs_review
        }
        for upload in flagged.values():  # a table is kept once, however many rows are flagged
            records.keeper.keep(upload)
    return predictions
