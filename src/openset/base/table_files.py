"""Writing rows as CSV, JSON Lines or Parquet, as they come."""

import csv
import json
from codecs import getwriter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from openset.base.atomic import check_writable, replacing
from openset.base.errors import OpensetError, lacking
from openset.base.file_kinds import check_replaceable, kind_of_table
from openset.base.streams import batched

Columns = Mapping[str, type]  # each str, bool, int or float; any cell may be None
Rows = Iterable[Mapping[str, Any]]

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(file: BinaryIO, columns: Columns, rows: Rows) -> None:
    # With CRLF as the terminator the csv module quotes a cell that holds either character.
    writer = csv.writer(getwriter("utf-8")(file, "backslashreplace"))
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_cell(row[name]) for name in columns)


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str) and value.lstrip("'").lstrip().startswith(_FORMULA_STARTS):
        return "'" + value  # or a spreadsheet would run it; the table reader takes one off again
    return value


def _write_json_lines(file: BinaryIO, columns: Columns, rows: Rows) -> None:
    for row in rows:
        file.write(json.dumps({name: row[name] for name in columns}).encode() + b"\n")


def _write_parquet(file: BinaryIO, columns: Columns, rows: Rows) -> None:
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    except ImportError as error:
        raise lacking("Parquet", "parquet") from error

    types = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    texts = [name for name, kind in columns.items() if kind is str]
    with ParquetWriter(file, schema) as writer:
        for batch in batched(rows, 10_000):
            cells = [{**row, **{name: _utf8(row[name]) for name in texts}} for row in batch]
            writer.write_table(pa.Table.from_pylist(cells, schema))


def _utf8(value: object) -> bytes | None:
    return None if value is None else str(value).encode(errors="backslashreplace")


_WRITERS: dict[str, Callable[[BinaryIO, Columns, Rows], None]] = {
    ".csv": write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}


def check_table_name(path: Path) -> None:
    check_writable(path)
    if path.suffix.lower() not in _WRITERS:
        raise OpensetError(f"cannot tell the format of {path}; end it in {', '.join(_WRITERS)}")


def check_table(path: Path, columns: Columns) -> None:
    """Refuse a bad destination, and a file that a table of these ``columns`` may not replace."""
    check_table_name(path)
    check_replaceable(path, kind_of_table(columns), columns)


def write_table(path: Path, columns: Columns, rows: Rows) -> None:
    """Write in the format that the suffix names. The path is checked before any row is made."""
    check_table(path, columns)
    with replacing(path) as file:
        _WRITERS[path.suffix.lower()](file, columns, rows)
        check_table(path, columns)  # the user may have added a column during a long run
