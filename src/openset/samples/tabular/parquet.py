"""Reading Parquet files, as lines of text or as whole typed columns."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from openset.samples.tabular.frame import Frame, frame_of_columns
from openset.samples.tabular.lines import Line, text_of

_ROWS_AT_ONCE = 1024
_MOST_GROWTH = 20  # a compressed file may unpack to this many times its size
_ALWAYS_ALLOWED = 2**28  # bytes that any file may unpack to, however small it is
_BYTES_PER_VALUE = 4  # to estimate the unpacked size of a Parquet file


def parquet_lines(file: BinaryIO) -> Iterator[Line]:
    """Read a Parquet file as lines of text. Columns of records, such as pictures, are left out.

    Parameters
    ----------
    file : binary file
        The open file.

    Yields
    ------
    Line
        The names of the columns as line 0, and then each row.
    """
    from pyarrow import types
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file)
    header = [field.name for field in table.schema_arrow if not types.is_struct(field.type)]
    yield Line(0, header)
    number = 0
    for batch in table.iter_batches(_ROWS_AT_ONCE, columns=header):
        for row in zip(*map(_cell_values, batch.columns), strict=True):
            number += 1
            yield Line(number, [text_of(value) for value in row])


def _cell_values(column: Any) -> list[object]:
    """Convert a column's cells to text, or all to None if that fails. Lists stay as they are."""
    from pyarrow import types

    if types.is_nested(column.type):
        return list(column.to_pylist())
    try:
        return list(column.cast("string").to_pylist())
    except (ValueError, NotImplementedError):
        return [None] * len(column)


def parquet_frame(file: BinaryIO) -> Frame:
    """Read all the columns with their types, which is far quicker than by way of text.

    Parameters
    ----------
    file : binary file
        The open file.

    Returns
    -------
    Frame
        The table, in which pandas's index and categorical columns are marked as such.

    Raises
    ------
    ValueError
        If the file unpacks to too much, or holds no usable table.
    """
    from pyarrow import types
    from pyarrow.parquet import ParquetFile

    source = ParquetFile(file)
    groups = map(source.metadata.row_group, range(source.metadata.num_row_groups))
    values = sum(
        group.column(column).num_values for group in groups for column in range(group.num_columns)
    )
    check_growth(file, _BYTES_PER_VALUE * values)
    table = source.read()
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return frame_of_columns(
        table.column_names,
        [_typed_cells(column) for column in table.columns],
        # pandas describes a plain range by a dictionary, and stores no column for it.
        index=[name for name in index if isinstance(name, str)],
        categorical=[field.name for field in table.schema if types.is_dictionary(field.type)],
    )


def _typed_cells(column: Any) -> Any:
    """Convert a column to an array, or to text where NumPy has no exact type for it."""
    from pyarrow import types

    is_time = types.is_temporal(column.type) and not types.is_duration(column.type)
    return (
        _cell_values(column) if is_time or types.is_dictionary(column.type) else column.to_numpy()
    )


def check_growth(file: BinaryIO, unpacked: int) -> None:
    """Refuse a small compressed file that would fill the memory when it is unpacked.

    Parameters
    ----------
    file : binary file
        The open file. Its position is moved to the end.
    unpacked : int
        How many bytes it would unpack to.

    Raises
    ------
    ValueError
        If that is both large in itself, and many times the file's size.
    """
    if unpacked > max(_ALWAYS_ALLOWED, _MOST_GROWTH * file.seek(0, io.SEEK_END)):
        raise ValueError(f"it unpacks to over {_MOST_GROWTH} times its size")
