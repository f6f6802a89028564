"""Parquet files, as lines of text or as whole typed columns."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from openset.samples.tabular.frame import Frame, frame_of_columns
from openset.samples.tabular.lines import Line, text_of

_ROWS_AT_ONCE = 1024
_MOST_GROWTH = 20  # times a packed file's size
_ALWAYS_ALLOWED = 2**28  # bytes


def parquet_lines(file: BinaryIO) -> Iterator[Line]:
    """Give the names of the columns, and then each row. Columns of records are left out."""
    from pyarrow import types
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file)
    header = [each.name for each in table.schema_arrow if not types.is_struct(each.type)]
    yield Line(0, header)
    number = 0
    for batch in table.iter_batches(_ROWS_AT_ONCE, columns=header):
        for row in zip(*map(_values, batch.columns), strict=True):
            number += 1
            yield Line(number, [text_of(value) for value in row])


def _values(column: Any) -> list[object]:
    """Word a column as Arrow does. Bytes that are no text, such as pictures, stay empty."""
    from pyarrow import types

    if types.is_nested(column.type):
        return list(column.to_pylist())
    try:
        return list(column.cast("string").to_pylist())
    except (ValueError, NotImplementedError):
        return [None] * len(column)


def parquet_frame(file: BinaryIO) -> Frame:
    """Read all the columns with their types, which is far quicker than by way of text."""
    from pyarrow import types
    from pyarrow.parquet import ParquetFile

    source = ParquetFile(file)
    groups = map(source.metadata.row_group, range(source.metadata.num_row_groups))
    values = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
    check_growth(file, 4 * values)
    table = source.read()
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return frame_of_columns(
        table.column_names,
        [_typed(column) for column in table.columns],
        index=[name for name in index if isinstance(name, str)],
        categorical=[each.name for each in table.schema if types.is_dictionary(each.type)],
    )


def _typed(column: Any) -> Any:
    """Give a column as an array, or as text where NumPy has no type that is exact for it."""
    from pyarrow import types

    is_time = types.is_temporal(column.type) and not types.is_duration(column.type)
    return _values(column) if is_time or types.is_dictionary(column.type) else column.to_numpy()


def check_growth(file: BinaryIO, unpacked: int) -> None:
    """Refuse a small file that would fill the memory with so many bytes."""
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_GROWTH * file.seek(0, io.SEEK_END)):
        raise ValueError(f"it unpacks to over {_MOST_GROWTH} times its size")
