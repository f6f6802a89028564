"""Telling by content which of openset's outputs a file is, so that no other file is replaced."""

import json
import re
import zipfile
from contextlib import suppress
from enum import Enum
from pathlib import Path

from openset.base.errors import OpensetError


class Kind(Enum):
    """Each value is the kind's name in a message."""

    MODEL = "an openset model"
    EXPORT = "an exported openset model"
    REPORT = "an openset report"
    TABLE = "a table that openset wrote"
    HEATMAP = "a heatmap that openset drew"
    MASK = "a mask that openset drew"
    REGIONS = "a list of regions that openset wrote"
    FIGURE = "a figure that openset drew"
    OTHER = "not one of openset's outputs"


# The columns that each of openset's tables starts with: the findings of ``audit``, the suspects of
# ``fit``, and the verdicts of ``predict``.
FIRST_COLUMNS = (
    ("path", "label", "issue", "score", "related"),
    ("path", "label", "reason", "set_aside"),
    (
        *("path", "label", "is_unknown", "novelty", "p_value", "closest_class", "confidence"),
        *("closest_example", "error", "region_count", "largest_area"),
    ),
)
# Columns that openset itself writes after those. Any other column is one that a user added.
ADDED_COLUMNS: tuple[str, ...] = ()
MODEL_MEMBERS = {"manifest.json", "arrays.safetensors"}  # of the zip file, in every format
# The text under "Software" in each kind of PNG.
PNG_MARKS = {
    kind: f"openset {kind.name.lower()}" for kind in (Kind.HEATMAP, Kind.MASK, Kind.FIGURE)
}
REGIONS_MARK = "openset regions"

_HEAD_BYTES = 2**14  # how much of a file is read to tell its kind
# A PNG's signature and header chunk, then the start of a text chunk with the keyword "Software".
_PNG_SOFTWARE = rb"\x89PNG.{29}.{4}tEXtSoftware\0"
# A regular expression for the first bytes of each kind of file. Tables go by their columns instead.
_STARTS = {
    # A model that was cut short has no list of members, and may still be fitted again.
    Kind.MODEL: rb'PK\x03\x04.{26}manifest\.json\{[^{]*"written_by": "openset ',
    Kind.EXPORT: rb"\x08.\x12\x07openset\x1a",  # ONNX's ir_version and producer_name
    Kind.REPORT: "<!doctype html>.*<title>[^<]* · openset</title>".encode(),
    Kind.REGIONS: rb'\{"info": \{"description": "%b"' % REGIONS_MARK.encode(),
    **{kind: _PNG_SOFTWARE + mark.encode() for kind, mark in PNG_MARKS.items()},
}


def check_replaceable(path: Path | None, kind: Kind | None = None) -> None:
    """Refuse a file that holds anything but this ``kind``, or without one, any of openset's."""
    found = kind_of(path) if path else None
    if found is Kind.OTHER:
        raise not_replaced(path, f"is {found.value}")
    if found and kind and found is not kind:
        raise not_replaced(path, f"is {found.value}, not {kind.value}")


def not_replaced(path: Path | None, why: str) -> OpensetError:
    return OpensetError(
        f"{path} exists and {why}, so it is not replaced; choose another name, or delete it first"
    )


def kind_of(path: Path) -> Kind | None:
    """Tell what a file holds. One that is empty or missing gives None."""
    with suppress(OSError, ValueError, RuntimeError, zipfile.BadZipFile):
        if not path.is_file():
            return Kind.OTHER if path.exists() else None
        if not (head := _head(path)):
            return None
        for kind, start in _STARTS.items():
            if re.match(start, head, re.DOTALL):
                return kind
        if head.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                return Kind.MODEL if {*archive.namelist()} >= MODEL_MEMBERS else Kind.OTHER
        columns = columns_of(path)
        if any(columns[: len(first)] == first for first in FIRST_COLUMNS):
            return Kind.TABLE
    return Kind.OTHER


def columns_of(path: Path) -> tuple[str, ...]:
    """Read the column names of a table in CSV, JSON Lines or Parquet."""
    head = _head(path)
    if head.startswith(b"PAR1"):
        with suppress(ImportError), path.open("rb") as file:
            from pyarrow.parquet import read_schema

            return tuple(read_schema(file).names)
    line = head.splitlines()[0].decode()
    return tuple(json.loads(line) if line.startswith("{") else line.split(","))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
