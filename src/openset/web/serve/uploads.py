"""Reading the files, or the rows of JSON, that a request brings."""

import io
import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from openset.base.errors import cause_of, listed
from openset.samples.files import NamedContent
from openset.samples.tabular.schema import Schema
from openset.web.serve.gate import Limits


def refuse_other_parameters(given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse any parameter that would be ignored, since its sender expects it to have an effect.

    Parameters
    ----------
    given : iterable of str
        The names in a request's query, form or JSON object.
    known : iterable of str
        The names that the route understands there.

    Raises
    ------
    HTTPException
        With status 422, if any other name was given.
    """
    others = sorted(set(given) - set(known))
    if others:
        raise HTTPException(
            422,
            f"there is no parameter {listed(map(repr, others))}; leave it out, and set the "
            "false-alarm rate and the like where the server is started",
        )


@asynccontextmanager
async def uploads_in(
    request: Request, limits: Limits, schema: Schema | None
) -> AsyncIterator[list[NamedContent]]:
    """Read a request's body as files, which stay open while the ``async with`` block runs.

    Parameters
    ----------
    request : Request
        A request with a multipart form, or with rows of JSON for a model of a table.
    limits : Limits
        Says how many files the form may hold.
    schema : Schema or None
        The model's columns, or None if it was not fitted on a table and so takes no JSON.

    Yields
    ------
    list of NamedContent
        The files, in the order sent. Rows of JSON come as one file of JSON Lines.

    Raises
    ------
    HTTPException
        With status 400 if the body cannot be parsed, 413 if it holds too many files, or 422 if it
        does not hold the expected files or rows.
    """
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if schema and media_type == "application/json":
        yield [await _table_of(request, schema)]
        return
    form = await _form_of(request, limits)
    try:
        uploads = [part for part in form.getlist("files") if isinstance(part, UploadFile)]
        if not uploads or len(uploads) < len(form.getlist("files")):
            raise HTTPException(422, "send each file as a multipart file named 'files'")
        refuse_other_parameters(form, ["files"])
        yield [NamedContent.of(upload.filename or "", upload.file) for upload in uploads]
    finally:
        await form.close()


async def _form_of(request: Request, limits: Limits) -> FormData:
    try:
        return await request.form(max_files=limits.files)
    except HTTPException as error:
        if not error.detail.startswith("Too many files"):
            raise
        raise HTTPException(413, f"a request may hold {limits.files} files; send fewer") from error
    except (ValueError, LookupError, ClientDisconnect) as error:
        raise HTTPException(
            400, f"the body is not a complete multipart form: {cause_of(error)}"
        ) from error


async def _table_of(request: Request, schema: Schema) -> NamedContent:
    """Read the rows of a JSON body, and give them as one file of JSON Lines."""
    try:
        rows = await request.json()
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(400, f"the body is not valid JSON: {cause_of(error)}") from error
    if isinstance(rows, dict) and "rows" in rows:
        refuse_other_parameters(rows, ["rows"])
        rows = rows["rows"]
    if not (isinstance(rows, list) and rows):
        raise HTTPException(422, 'send a list of rows, or {"rows": [...]}')
    lines = (json.dumps(_name_values(row, schema)) + "\n" for row in rows)
    return NamedContent.of("rows.jsonl", io.BytesIO("".join(lines).encode()))


def _name_values(row: Any, schema: Schema) -> dict[str, Any]:
    """Give a row as a dictionary. A list of values is matched to the model's columns in order."""
    if isinstance(row, dict) and row:
        return row
    if isinstance(row, list) and len(row) == len(schema.used):
        return dict(zip(schema.used, row, strict=True))
    raise HTTPException(
        422, f"send each row as an object, or as a list of its {len(schema.used)} values"
    )
