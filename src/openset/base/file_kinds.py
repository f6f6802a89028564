"""Telling which of openset's outputs a file is, so that no other file is replaced by mistake.

The content decides, and never the name.
"""

import json
import re
import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from enum import Enum
from pathlib import Path

from openset.base.errors import OpensetError, listed
from openset.base.forcing import is_forced, is_protected


class Kind(Enum):
    """The kinds of file that openset writes. Each value is how a message names that kind."""

    MODEL = "an openset model"
    EXPORT = "an exported openset model"
    REPORT = "a report of predict or evaluate"
    AUDIT_REPORT = "a report of an audit"
    VERDICTS = "a table of predict's verdicts"
    FINDINGS = "a table of an audit's findings"
    SUSPECTS = "a table of fit's suspects"
    DIFFERENCES = "a table of compare's differences"
    LOG = "a log of openset's decisions"
    HEATMAP = "a heatmap that openset drew"
    MASK = "a mask that openset drew"
    REGIONS = "a list of regions that openset wrote"
    FIGURE = "a figure that openset drew"
    OTHER = "not one of openset's outputs"


# The columns that each kind of table starts with, by which it is recognised. A command may write
# more columns after them, which need not be listed here. It replaces an earlier table only if it
# writes every column that the table has.
FIRST_COLUMNS = {
    Kind.VERDICTS: (
        *("path", "label", "is_unknown", "novelty", "p_value", "closest_class", "confidence"),
        *("closest_example", "error", "region_count", "largest_area"),
    ),
    Kind.FINDINGS: ("path", "label", "issue", "score", "related"),
    Kind.SUSPECTS: ("path", "label", "reason", "set_aside"),
    Kind.DIFFERENCES: ("path", "old_label", "new_label", "old_p_value", "new_p_value"),
}
# The members that a model's zip file has in every version of the format.
MODEL_MEMBERS = {"manifest.json", "arrays.safetensors"}
# The text that marks each kind of PNG. It is stored under the keyword "Software".
PNG_MARKS = {
    kind: f"openset {kind.name.lower()}" for kind in (Kind.HEATMAP, Kind.MASK, Kind.FIGURE)
}
REGIONS_MARK = "openset regions"  # the description in a COCO file of regions

_HEAD_BYTES = 2**14  # how much of a file is read to tell its kind
# A PNG's signature and header chunk, then the start of a text chunk with the keyword "Software".
_PNG_SOFTWARE = rb"\x89PNG.{29}.{4}tEXtSoftware\0"
# A regular expression for the first bytes of each kind of file. The first that matches counts.
# Tables are recognised by their columns instead.
_STARTS = {
    # A model that was cut short has lost its list of members, but a new fit may still replace it.
    Kind.MODEL: rb'PK\x03\x04.{26}manifest\.json\{[^{]*"written_by": "openset ',
    Kind.EXPORT: rb"\x08.\x12\x07openset\x1a",  # ONNX's ir_version and producer_name
    Kind.AUDIT_REPORT: "<!doctype html>.*<title>Audit of [^<]* · openset</title>".encode(),
    Kind.REPORT: "<!doctype html>.*<title>[^<]* · openset</title>".encode(),
    Kind.LOG: rb'\{"time": "[^"]*", "model_id": ',
    Kind.REGIONS: rb'\{"info": \{"description": "%b"' % REGIONS_MARK.encode(),
    **{kind: _PNG_SOFTWARE + mark.encode() for kind, mark in PNG_MARKS.items()},
}


def check_replaceable(
    path: Path, kind: Kind | None, columns: Collection[str] | None = None
) -> None:
    """Refuse to replace a file that is not an earlier output of the same kind.

    A missing or empty file may always be replaced. A forced run may replace any file but its own
    inputs.

    Parameters
    ----------
    path : Path
        The file that is about to be written.
    kind : Kind or None
        The kind of the new file. With None, any of openset's outputs may be replaced.
    columns : collection of str, optional
        The columns of the new file, if it is a table. An earlier table that has any other
        column is kept, since the user may have added it.

    Raises
    ------
    OpensetError
        If the file may not be replaced, or the path is a folder or a device.
    """
    found = kind_of(path)
    if found is None:
        return
    if not path.is_file():
        raise OpensetError(f"cannot write {path}: it is a folder or a device; move that away")
    objection: str | None
    if found is Kind.OTHER:
        objection = f"is {found.value}"
    elif kind and found is not kind:
        objection = f"is {found.value}, not {kind.value}"
    else:
        objection = _objection_to_table(path, columns) if columns else None
    if not objection:
        return
    if is_protected(path):
        raise OpensetError(f"{path} is one of the inputs; give the output another name")
    if not is_forced():
        raise OpensetError(
            f"{path} exists and {objection}, so it is not replaced; choose another name, "
            "or add --force (force=True in Python)"
        )


def kind_of(path: Path) -> Kind | None:
    """Tell from a file's content which of openset's outputs it is.

    Parameters
    ----------
    path : Path
        The file to look at.

    Returns
    -------
    Kind or None
        None if the file is missing or empty. ``Kind.OTHER`` if it is not one of openset's
        outputs, or cannot be read.
    """
    with suppress(OSError, ValueError, RuntimeError, zipfile.BadZipFile):
        if not path.is_file():
            return Kind.OTHER if path.exists() else None
        head = _read_head(path)
        if not head:
            return None
        for kind, start in _STARTS.items():
            if re.match(start, head, re.DOTALL):
                return kind
        if head.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                return Kind.MODEL if set(archive.namelist()) >= MODEL_MEMBERS else Kind.OTHER
        return kind_of_table(_read_column_names(path))
    return Kind.OTHER


def kind_of_table(columns: Iterable[str]) -> Kind:
    """Tell from a table's first columns which of openset's outputs it is.

    Parameters
    ----------
    columns : iterable of str
        The names of the columns, in order.

    Returns
    -------
    Kind
        The kind in ``FIRST_COLUMNS`` that matches, or else ``Kind.OTHER``.
    """
    names = tuple(columns)
    for kind, first in FIRST_COLUMNS.items():
        if names[: len(first)] == first:
            return kind
    return Kind.OTHER


def _objection_to_table(path: Path, columns: Collection[str]) -> str | None:
    """Say what a user has added to one of openset's tables, if anything."""
    names = dict.fromkeys(_read_column_names(path))
    if _read_head(path).startswith(b"{"):  # in JSON Lines, any row may have keys of its own
        try:
            with path.open("rb") as lines:
                for line in filter(bytes.strip, lines):
                    names.update(dict.fromkeys(json.loads(line)))
        except (ValueError, TypeError):
            return "has lines that openset did not write"
    added = [name or "one with no name" for name in names if name not in columns]
    return f"has other columns ({listed(added)})" if added else None


def _read_column_names(path: Path) -> tuple[str, ...]:
    """Read the column names of a table in CSV, JSON Lines or Parquet."""
    head = _read_head(path)
    if head.startswith(b"PAR1"):
        # Without pyarrow, the file is not recognised as one of openset's tables.
        with suppress(ImportError), path.open("rb") as file:
            from pyarrow.parquet import read_schema

            return tuple(read_schema(file).names)
    line = head.splitlines()[0].decode()
    return tuple(json.loads(line) if line.startswith("{") else line.split(","))


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
