"""Turning uploads into samples, and making the optional fields of the server's answers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from openset.base.errors import OpensetError
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.samples.features.rows import TableRequest, read_table
from openset.samples.files import NamedContent
from openset.samples.table import Source
from openset.samples.tabular.schema import Schema
from openset.web.pictures import (
    LARGE_SIDE,
    ClosestExamples,
    as_base64,
    describe_example,
    pack_map,
    sample_jpeg,
)

# The tables of one request may hold this many rows in all.
_MOST_ROWS = 100_000


class Sample(NamedTuple):
    """One thing to be judged, with the upload that it came from.

    Attributes
    ----------
    source : Source
        What the model reads: an uploaded file, or one row of an uploaded table.
    upload : NamedContent
        The whole uploaded file, which is what is kept if the sample is flagged.
    """

    source: Source
    upload: NamedContent


def samples_in(uploads: Sequence[NamedContent], schema: Schema | None) -> list[Sample]:
    """List the samples that a request's uploads hold.

    Parameters
    ----------
    uploads : sequence of NamedContent
        The uploaded files.
    schema : Schema or None
        The columns of a model that was fitted on a table. Each row of an upload is then a sample.
        With None, each upload is one sample.

    Returns
    -------
    list of Sample
        The samples, in the order of the uploads and of their rows.

    Raises
    ------
    HTTPException
        With status 413 if there are too many rows, or 422 if a table cannot be read. The whole
        request then fails, since a single error among the verdicts would look like one bad row.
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


def map_fields(model: Model, false_alarm: float, prediction: Prediction) -> dict[str, Any]:
    """Make the fields that ``maps=true`` adds to a verdict.

    Parameters
    ----------
    model : Model
        A model that makes anomaly maps.
    false_alarm : float
        The server's false-alarm rate, which sets the threshold.
    prediction : Prediction
        The model's prediction for one picture.

    Returns
    -------
    dict
        The ``anomaly_map`` as rows of novelty scores, or None for an unreadable file; the
        ``threshold`` above which a place is strange; and the defects' ``regions``, as COCO
        annotations.
    """
    anomaly_map = prediction.anomaly_map
    closest = prediction.verdict.closest_class
    threshold = model.map_threshold(false_alarm, model.classes[0] if closest is None else closest)
    regions = model.regions(prediction, false_alarm, 0)
    return {
        "anomaly_map": None if anomaly_map is None else anomaly_map.astype(float).round(4).tolist(),
        "threshold": threshold,
        "regions": [region.annotation() for region in regions],
    }


def view_fields(
    model: Model,
    false_alarm: float,
    prediction: Prediction,
    file: NamedContent,
    closest: ClosestExamples,
) -> dict[str, Any]:
    """Make the field from which the server's own page draws a verdict.

    Parameters
    ----------
    model : Model
        The model that is being served.
    false_alarm : float
        The server's false-alarm rate, which sets the threshold of the heatmap.
    prediction : Prediction
        The model's prediction for one sample.
    file : NamedContent
        The sample itself, from which its picture is drawn.
    closest : ClosestExamples
        Finds the model's example to show beside the sample.

    Returns
    -------
    dict
        The ``View`` of page/uploads.js under the key ``view``, or nothing for an unreadable sample.
    """
    if prediction.embedding is None:
        return {}
    regions = model.regions(prediction, false_alarm, 0)
    view = {
        "picture": as_base64(sample_jpeg(model.modality, file, LARGE_SIDE)),
        "examples": [describe_example(model, row) for row in closest.find(prediction, 1)],
        "map": pack_map(prediction.anomaly_map),
        "threshold": model.map_threshold(false_alarm, prediction.verdict.closest_class),
        "outlines": [line for region in regions for line in region.outline()],
        "size": prediction.size,
        "leastP": model.calibration.least_p_value,
        "classCount": len(model.classes),
        "inspecting": model.has_maps,
    }
    return {"view": view}
