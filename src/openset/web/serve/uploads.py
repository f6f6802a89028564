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
from openset.samples.files import Held
from openset.samples.tabular.schema import Schema
from openset.web.serve.gate import Limits


def refuse_others(given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a parameter that would be ignored, since its sender counts on it."""
    if others := sorted(set(given) - set(known)):
        raise HTTPException(
            422,
            f"there is no parameter {listed(map(repr, others))}; leave it out, and set the "
            "false-alarm rate and the like where the server is started",
        )


@asynccontextmanager
async def uploads_in(
    request: Request, limits: Limits, schema: Schema | None
) -> AsyncIterator[list[Held]]:
    """Give the uploaded files. Rows of JSON come as one file of JSON Lines."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if schema and media_type == "application/json":
        yield [await _table_of(request, schema)]
        return
    form = await _form_of(request, limits)
    try:
        uploads = [each for each in form.getlist("files") if isinstance(each, UploadFile)]
        if not uploads or len(uploads) < len(form.getlist("files")):
            raise HTTPException(422, "send each file as a multipart file named 'files'")
        refuse_others(form, ["files"])
        yield [Held.of(each.filename or "", each.file) for each in uploads]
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
        raise HTTPException(400, f"not a whole multipart form: {cause_of(error)}") from error


async def _table_of(request: Request, schema: Schema) -> Held:
    try:
        rows = await request.json()
    except (ValueError, RecursionError, ClientDisconnect) as error:
        raise HTTPException(400, f"not whole JSON: {cause_of(error)}") from error
    if isinstance(rows, dict) and "rows" in rows:
        refuse_others(rows, ["rows"])
        rows = rows["rows"]
    if not (isinstance(rows, list) and rows):
        raise HTTPException(422, 'send a list of rows, or {"rows": [...]}')
    lines = (json.dumps(_with_names(row, schema)) + "\n" for row in rows)
    return Held.of("rows.jsonl", io.BytesIO("".join(lines).encode()))


def _with_names(row: Any, schema: Schema) -> dict[str, Any]:
    if isinstance(row, dict) and row:
        return row
    if isinstance(row, list) and len(row) == len(schema.used):
        return dict(zip(schema.used, row, strict=True))
    raise HTTPException(
        422, f"send each row as an object, or as a list of its {len(schema.used)} values"
    )
