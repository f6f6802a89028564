"""Reading a table of paths, as a spreadsheet or a data frame saved it."""

import csv
import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from openset.base.errors import OpensetError, cause_of, lacking, listed
from openset.samples.files import open_file, suffix_of
from openset.samples.headers import HEADER_WITHIN, Row, check_unique, header_in, places_in

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".jsonl")
MAX_WORKBOOK_BYTES = 2**28  # unpacked

_SEPARATORS = ",;\t|"
_AHEAD = 2 * HEADER_WITHIN  # rows that are looked at to find the header
_EXCEL_ROWS = 2**20

# The header and then each row below it, with their line numbers.
_Rows = Iterator[tuple[int, Row]]


class Entry(NamedTuple):
    line: int
    path: str
    label: str = ""
    group: str = ""
    others: Mapping[str, str] = {}  # the other named columns, where none holds the label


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
    reader, kind = _READERS.get(suffix_of(table), (_text_rows, "CSV UTF-8"))
    try:
        with open_file(table) as file:
            yield from _entries(reader(file))
    except _NoHeaderError as error:
        raise OpensetError(f"{table} has no header with the column 'path'; add one") from error
    except ImportError as error:
        raise lacking("Parquet", "parquet") from error
    except Exception as error:  # a damaged workbook raises anything
        cause = "it is not in UTF-8" if isinstance(error, UnicodeError) else cause_of(error)
        raise OpensetError(f"cannot read {table}: {cause}; give a table saved as {kind}") from error


def _entries(rows: _Rows) -> Iterator[Entry]:
    header = [name.strip() for name in next(rows, (0, ()))[1]]
    ahead = list(islice(rows, _AHEAD))
    if "path" not in (places := places_in(header, [row for _, row in ahead])):
        raise _NoHeaderError
    check_unique(header, places)
    spare = [at for at, name in enumerate(header) if name and at not in places.values()]
    for line, row in chain(ahead, rows):
        cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
        if any(cells[len(header) :]):
            raise ValueError(f"line {line} has more cells than the header")
        kept = {name: cells[at] for name, at in places.items()}
        if any("\n" in cell or "\r" in cell for cell in kept.values()):
            raise ValueError(f"a cell runs over several lines up to line {line}; close its quote")
        if kept["path"] and cells != header:  # tables that were joined repeat their header
            others = {} if "label" in places else {header[at]: cells[at] for at in spare}
            yield Entry(line, **kept, others=others)
        elif any(kept.values()) and not kept["path"]:
            raise ValueError(f"line {line} has no path")


def _text_rows(file: BinaryIO) -> _Rows:
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    lines = [text.readline(csv.field_size_limit()) for _ in range(_AHEAD)]
    forms = [csv.reader([], delimiter=s, skipinitialspace=s != "\t").dialect for s in _SEPARATORS]
    if found := header_in([[next(csv.reader([x], form), []) for x in lines] for form in forms]):
        way, above = found
        text.seek(0)
        reader = csv.reader(islice(text, above, None), forms[way])
        yield from ((above + reader.line_num, row) for row in reader)


def _workbook_rows(file: BinaryIO) -> _Rows:
    from openpyxl import load_workbook

    with zipfile.ZipFile(file) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"it unpacks to over {MAX_WORKBOOK_BYTES // 2**20} MiB")
    with closing(load_workbook(file, read_only=True, data_only=True)) as book:
        lists = {}
        for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = map(_texts, islice(sheet.values, _EXCEL_ROWS))
            if found := header_in([ahead := list(islice(rows, _AHEAD))]):
                lists[sheet.title] = islice(enumerate(chain(ahead, rows), 1), found[1], None)
        if len(lists) > 1:
            raise ValueError(f"several sheets list files ({listed(lists)})")
        yield from chain(*lists.values())


def _parquet_rows(file: BinaryIO) -> _Rows:
    from pyarrow import types
    from pyarrow.parquet import ParquetFile

    table, line = ParquetFile(file), 0
    header = [each.name for each in table.schema_arrow if not types.is_struct(each.type)]
    yield line, header
    for batch in table.iter_batches(1024, columns=header):
        columns = (
            each.to_pylist() if types.is_nested(each.type) else _cast(each)
            for each in batch.columns
        )
        for row in zip(*columns, strict=True):
            yield (line := line + 1), _texts(row)


def _cast(column: Any) -> list[object]:
    """Word a Parquet column as Arrow does. Bytes that are no text, such as pictures, stay empty."""
    try:
        return list(column.cast("string").to_pylist())
    except (ValueError, NotImplementedError):
        return [None] * len(column)


def _json_rows(file: BinaryIO) -> _Rows:
    lines = enumerate(io.TextIOWrapper(file, "utf-8-sig"), 1)
    records = [(line, _record(line, text)) for line, text in lines if text.strip()]
    header = list(dict.fromkeys(name for _, record in records for name in record))
    yield 0, header
    yield from ((line, _texts(map(record.get, header))) for line, record in records)


def _record(line: int, text: str) -> dict[str, object]:
    with suppress(ValueError):
        if isinstance(record := json.loads(text), dict):
            return record
    raise ValueError(f"line {line} is not a JSON object")


def _texts(values: Iterable[object]) -> list[str]:
    """Word typed cells as a CSV file would hold them. A list of one value is that value."""
    cells = (each[0] if isinstance(each, list) and len(each) == 1 else each for each in values)
    return [
        "" if cell in (None, []) else str(cell).removesuffix(".0" * isinstance(cell, float))
        for cell in cells
    ]


_READERS = {
    ".parquet": (_parquet_rows, "Parquet"),
    ".xlsx": (_workbook_rows, "one Excel sheet, or CSV UTF-8"),
    ".jsonl": (_json_rows, "JSON Lines in UTF-8"),
}
