"""Reading a table of paths, as a spreadsheet or a data frame saved it."""

import csv
import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from openset.base.errors import OpensetError, cause_of, lacking
from openset.samples.files import open_file, suffix_of

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 20  # lines: a title, or Excel's "sep=;", may stand above it
_COLUMNS = {
    **dict.fromkeys(("path", "file", "filename", "filepath"), "path"),
    **dict.fromkeys(("label", "class"), "label"),
    "group": "group",
}


class Entry(NamedTuple):
    line: int
    path: str
    label: str = ""
    group: str = ""


class _NoHeaderError(Exception):
    pass


def is_list(table: str) -> bool:
    """Tell whether the file has the header of a list of paths, which a table of calls has not."""
    try:
        next(read_sheet(table), None)
    except OpensetError as error:
        return not isinstance(error.__cause__, _NoHeaderError | UnicodeError)
    return True


def read_sheet(table: str) -> Iterator[Entry]:
    """Read the entries, passing over rows that are wholly empty."""
    parquet = suffix_of(table) == ".parquet"
    try:
        with open_file(table) as file:
            for line, cells in (_parquet_rows if parquet else _text_rows)(file):
                if cells.get("path"):
                    yield Entry(line, **cells)
                elif any(cells.values()):
                    raise ValueError(f"line {line} has no path")
    except _NoHeaderError as error:
        raise OpensetError(f"{table} has no header with the column 'path'; add one") from error
    except ImportError as error:
        raise lacking("Parquet", "parquet") from error
    except (OSError, ValueError, NotImplementedError, csv.Error) as error:
        kind = "Parquet" if parquet else "CSV UTF-8"
        cause = "it is not in UTF-8" if isinstance(error, UnicodeError) else cause_of(error)
        raise OpensetError(f"cannot read {table}: {cause}; give a table saved as {kind}") from error


def _places(header: list[str]) -> dict[str, int]:
    """Find the columns that mean something. 'path' goes before 'file', 'label' before 'class'."""
    names = [name.strip().lower() for name in header]
    if twice := [name for name in _COLUMNS if names.count(name) > 1]:
        raise ValueError(f"it has two columns named {twice[0]!r}")
    return {_COLUMNS[name]: names.index(name) for name in reversed(_COLUMNS) if name in names}


def _text_rows(file: BinaryIO) -> Iterator[tuple[int, dict[str, str]]]:
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    for above in range(1, _HEADER_WITHIN + 1):
        first = text.readline(csv.field_size_limit())
        for separator in _SEPARATORS:
            form = csv.reader([], delimiter=separator, skipinitialspace=separator != "\t").dialect
            header = next(csv.reader([first], form), [])
            if "path" not in (places := _places(header)):
                continue
            for row in (reader := csv.reader(text, form)):
                line, cells = above + reader.line_num, [cell.strip() for cell in row]
                if any(cells[len(header) :]):
                    raise ValueError(f"line {line} has more cells than the header")
                kept = {name: cells[at] for name, at in places.items() if at < len(cells)}
                if any("\n" in cell or "\r" in cell for cell in kept.values()):
                    raise ValueError(f"a quote before line {line} is not closed on its own line")
                yield line, kept
            return
    raise _NoHeaderError


def _parquet_rows(file: BinaryIO) -> Iterator[tuple[int, dict[str, str]]]:
    from pyarrow.parquet import ParquetFile

    table, line = ParquetFile(file), 0
    header = table.schema_arrow.names
    if "path" not in (places := _places(header)):
        raise _NoHeaderError
    for batch in table.iter_batches(columns=[header[at] for at in places.values()]):
        columns = (batch[header[at]].cast("string").to_pylist() for at in places.values())
        for row in zip(*columns, strict=True):
            yield (line := line + 1), {k: v or "" for k, v in zip(places, row, strict=True)}
