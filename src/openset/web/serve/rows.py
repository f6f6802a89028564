"""The rows that the server answers with, and what may be asked for beside the verdict."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from openset.base.errors import OpensetError
from openset.model.model import Model, Prediction
from openset.samples.files import Held
from openset.samples.table import Source
from openset.samples.tabular.rows import TableRequest, read_table
from openset.samples.tabular.schema import Schema
from openset.web.pictures import (
    LARGE,
    ClosestExamples,
    as_text,
    packed_map,
    sample_jpeg,
    shown_example,
)

_MOST_ROWS = 100_000


class Sample(NamedTuple):
    """What is to be judged, and the upload that it is or that it came from."""

    source: Source
    upload: Held


def samples_in(uploads: Sequence[Held], schema: Schema | None) -> list[Sample]:
    """Take each upload as a sample, or with a ``schema`` each row of its table.

    A bad table is refused, since it would look like one bad row.
    """
    if not schema:
        return [Sample(upload, upload) for upload in uploads]
    try:
        tables = [read_table(upload, TableRequest(schema=schema)) for upload in uploads]
    except OpensetError as error:
        raise HTTPException(422, str(error)) from error
    if sum(map(len, tables)) > _MOST_ROWS:
        raise HTTPException(413, f"a request may hold {_MOST_ROWS:,} rows; send fewer")
    pairs = zip(tables, uploads, strict=True)
    return [Sample(row, upload) for table, upload in pairs for row in table.sources]


def with_map(model: Model, false_alarm: float, prediction: Prediction) -> dict[str, Any]:
    """Give the anomaly map, the level at which it is strange, and the regions as COCO does."""
    anomaly_map = prediction.anomaly_map
    closest = prediction.verdict.closest_class
    threshold = model.map_threshold(false_alarm, model.classes[0] if closest is None else closest)
    return {
        "anomaly_map": None if anomaly_map is None else anomaly_map.astype(float).round(4).tolist(),
        "threshold": threshold,
        "regions": [each.annotation() for each in model.regions(prediction, false_alarm, 0)],
    }


def with_view(
    model: Model, false_alarm: float, prediction: Prediction, file: Held, closest: ClosestExamples
) -> dict[str, Any]:
    """Give what the server's own page draws: the ``View`` of page/uploads.js."""
    if prediction.embedding is None:
        return {}
    regions = model.regions(prediction, false_alarm, 0)
    view = {
        "picture": as_text(sample_jpeg(model.modality, file, LARGE)),
        "examples": [shown_example(model, row) for row in closest.of(prediction, 1)],
        "map": packed_map(prediction.anomaly_map),
        "threshold": model.map_threshold(false_alarm, prediction.verdict.closest_class),
        "outlines": [line for region in regions for line in region.outline()],
        "size": prediction.size,
        "leastP": model.calibration.least_p_value,
        "classCount": len(model.classes),
        "inspecting": model.has_maps,
    }
    return {"view": view}
