"""Writing a table as CSV, JSON Lines or Parquet, without holding all its rows in memory."""

import csv
import json
from codecs import getwriter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from openset.base.atomic import check_writable, replacing
from openset.base.errors import OpensetError, missing_extra_error
from openset.base.file_kinds import check_replaceable, kind_of_table
from openset.base.streams import batched

# The type of each column, by its name: str, bool, int or float. Any cell may also be None.
Columns = Mapping[str, type]
Rows = Iterable[Mapping[str, Any]]

_FORMULA_STARTS = ("=", "+", "-", "@")  # a spreadsheet runs text that starts with one of these
_PARQUET_ROWS_AT_ONCE = 10_000


def write_csv(file: BinaryIO, columns: Columns, rows: Rows) -> None:
    """Write a table as CSV in UTF-8, with a header.

    Booleans become ``true`` and ``false``, and None an empty cell. Text that a spreadsheet would
    take for a formula gets an apostrophe in front.

    Parameters
    ----------
    file : binary file
        An open file to write to.
    columns : mapping of str to type
        The columns, in the order in which they are written.
    rows : iterable of mapping
        Each row's cells by column name. Keys that are not among the columns are ignored.
    """
    # With CRLF as the terminator the csv module quotes a cell that holds either character.
    writer = csv.writer(getwriter("utf-8")(file, "backslashreplace"))
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_csv_cell(row[name]) for name in columns)


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str) and value.lstrip("'").lstrip().startswith(_FORMULA_STARTS):
        # The apostrophe keeps a spreadsheet from running the text. openset's table reader takes
        # one apostrophe off again, so text such as "'=1" needs a further one too.
        return "'" + value
    return value


def _write_json_lines(file: BinaryIO, columns: Columns, rows: Rows) -> None:
    for row in rows:
        file.write(json.dumps({name: row[name] for name in columns}).encode() + b"\n")


def _write_parquet(file: BinaryIO, columns: Columns, rows: Rows) -> None:
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    except ImportError as error:
        raise missing_extra_error("Parquet", "parquet") from error

    types = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    text_columns = [name for name, kind in columns.items() if kind is str]
    with ParquetWriter(file, schema) as writer:
        for batch in batched(rows, _PARQUET_ROWS_AT_ONCE):
            cells = [{**row, **{name: _utf8(row[name]) for name in text_columns}} for row in batch]
            writer.write_table(pa.Table.from_pylist(cells, schema))


def _utf8(value: object) -> bytes | None:
    """Encode a text cell. A file's name that is not valid UTF-8 gets backslash escapes."""
    return None if value is None else str(value).encode(errors="backslashreplace")


_WRITERS: dict[str, Callable[[BinaryIO, Columns, Rows], None]] = {
    ".csv": write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}


def check_table_name(path: Path) -> None:
    """Refuse a path at which no table can be written.

    Parameters
    ----------
    path : Path
        Where the table is to go.

    Raises
    ------
    OpensetError
        If the path cannot be written, or does not end in .csv, .jsonl or .parquet.
    """
    check_writable(path)
    if path.suffix.lower() not in _WRITERS:
        raise OpensetError(f"cannot tell the format of {path}; end it in {', '.join(_WRITERS)}")


def check_table(path: Path, columns: Columns) -> None:
    """Refuse a path at which this table cannot be written, or would replace a file that matters.

    Parameters
    ----------
    path : Path
        Where the table is to go.
    columns : mapping of str to type
        The new table's columns, in order.

    Raises
    ------
    OpensetError
        If ``check_table_name`` refuses the path, or if the file there is not an earlier table
        of the same kind, or has columns that the new table lacks.
    """
    check_table_name(path)
    check_replaceable(path, kind_of_table(columns), columns)


def write_table(path: Path, columns: Columns, rows: Rows) -> None:
    """Write a table to a file, which replaces any earlier one only once it is complete.

    Parameters
    ----------
    path : Path
        Where to write. Its suffix chooses the format: .csv, .jsonl or .parquet. It is checked
        before the first row is taken.
    columns : mapping of str to type
        The type of each column by its name, in the order in which they are written.
    rows : iterable of mapping
        Each row's cells by column name. They may be made while the table is written.

    Raises
    ------
    OpensetError
        If ``check_table`` refuses the path, if the writing fails, or if Parquet is asked for
        and pyarrow is not installed.

    Examples
    --------
    >>> write_table(Path("parts.jsonl"), {"name": str, "good": bool}, [{"name": "a", "good": True}])
    >>> print(Path("parts.jsonl").read_text().strip())
    {"name": "a", "good": true}
    """
    check_table(path, columns)
    with replacing(path) as file:
        _WRITERS[path.suffix.lower()](file, columns, rows)
        check_table(path, columns)  # the user may have added a column during a long run
